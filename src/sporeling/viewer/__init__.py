"""One page that shows what the compiler did with a program, made from the files that `save_graphs` wrote."""

from sporeling.viewer.page import make_page

__all__ = ["make_page"]
