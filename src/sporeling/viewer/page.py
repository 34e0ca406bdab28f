"""Puts histories, styles and scripts into one HTML file."""

from __future__ import annotations

import base64
import hashlib
import json
from importlib import resources
from pathlib import Path
from typing import Any

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from sporeling.formats.atomic import StrPath
from sporeling.observe.history import FORMAT

MOST_BYTES = 256 << 20  # of histories in one page
_SCRIPTS = ("dagre/dagre.min.js", "model.js", "drawing.js", "page.js")
_STYLES = {
    Comment: "comment", Keyword: "keyword", Operator.Word: "keyword", Name.Decorator: "keyword", String: "string",
    Number: "number", Name.Function: "name", Name.Class: "name",
}  # fmt: skip
_PARTS = {"name", "files", "sites", "stages", "graphs", "fates", "kernels", "hosted"}


def make_page(folder: StrPath) -> str:
    """The page for every compilation in the folder, or for one `history_*.json`. Raises ValueError if there is none."""
    source = Path(folder)
    paths = [source] if source.is_file() else sorted(source.glob("history_*.json"))
    if not paths:
        raise ValueError(
            f"'{folder}' has no history_*.json. Run a program that compiles (GRAPH_MODE or jit) with "
            f"MS_DEV_SAVE_GRAPHS=1 and MS_DEV_SAVE_GRAPHS_PATH={folder}."
        )
    if (size := sum(path.stat().st_size for path in paths)) > MOST_BYTES:
        raise ValueError(f"A page holds {MOST_BYTES >> 20} MiB of histories, but got {size >> 20}. Name one file.")
    histories = list(map(_read, paths))
    texts: dict[str, int] = {}  # compilations mostly share their files
    for file in (file for history in histories for file in history["files"]):
        file["text"] = texts.setdefault(file["text"], len(texts))
    data = json.dumps({"histories": histories, "texts": list(map(_coloured, texts))}, separators=(",", ":"))

    script = f"/* The layout library, dagre:\n\n{_asset('dagre/LICENSE')}*/\n" + "\n".join(map(_asset, _SCRIPTS))
    script = script.replace("//# sourceMappingURL=", "// ")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With no "<" in the data, nothing that a program's source says can end its element.
    parts = {"digest": digest, "style": _asset("page.css"), "script": script, "data": data.replace("<", "\\u003c")}
    return _asset("page.html").format_map(parts)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", *name.split("/")).read_text("utf-8")


def _read(path: Path) -> dict[str, Any]:
    try:
        history: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"'{path}' is not a history: {error}.") from None
    if not isinstance(history, dict) or history.get("format") != FORMAT or not history.keys() >= _PARTS:
        raise ValueError(f"'{path}' is not a history of this version of sporeling. Run the program again.")
    return history


def _coloured(text: str) -> list[list[list[str]]]:
    """For each line, its runs of text with their styles."""
    lines: list[list[list[str]]] = [[]]
    for token, value in PythonLexer(stripnl=False).get_tokens(text):
        style = next((style for kind, style in _STYLES.items() if token in kind), "")
        for k, part in enumerate(value.split("\n")):
            if k:
                lines.append([])
            if lines[-1] and lines[-1][-1][0] == style:
                lines[-1][-1][1] += part
            elif part:
                lines[-1].append([style, part])
    return lines[:-1]
