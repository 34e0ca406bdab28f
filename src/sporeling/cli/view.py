"""Make one HTML page that shows what the compiler did, from the folder that save_graphs wrote to."""

from __future__ import annotations

import argparse
import functools


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the save_graphs_path, or one history_*.json in it")
    parser.add_argument(
        "-o", dest="page", metavar="PAGE", default="graphs.html", help="the file to write (graphs.html)"
    )
    parser.set_defaults(command=functools.partial(_view, parser))


def _view(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    from sporeling.formats.atomic import replacing
    from sporeling.viewer import make_page

    if not options.page.lower().endswith((".html", ".htm")):  # a slip must not overwrite a program or a history
        parser.error(f"the page's name must end in .html, but got '{options.page}'")
    try:
        page = make_page(options.folder)
        with replacing(options.page) as scratch:
            scratch.write_bytes(page.encode())
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"Wrote {options.page}.")
