"""MindSpore's name, module paths and old spellings, none of which shape sporeling's own tree."""

from sporeling.compat.alias import stand_in_for_mindspore
from sporeling.compat.layout import add_module_paths

__all__ = ["add_module_paths", "stand_in_for_mindspore"]
