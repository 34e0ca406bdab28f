"""Exporting a network to a file, and loading one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sporeling.formats.atomic import StrPath

if TYPE_CHECKING:
    from sporeling.formats.mindir.graph import FuncGraph

__all__ = ["export", "load"]


def stem_of(file_name: StrPath, suffix: str) -> Path:
    if not isinstance(file_name, str | Path) or not Path(file_name).name:
        raise ValueError(f"For 'export', 'file_name' must be the name of a file, but got {file_name!r}.")
    return Path(str(file_name).removesuffix(suffix))


def _refuse_options(caller: str, options: dict[str, Any]) -> None:
    names = options.keys() - {"enc_mode", "dec_mode"}  # which mean nothing without a key
    if given := sorted(name for name in names if options[name] is not None and options[name] is not False):
        raise ValueError(f"For '{caller}', '{given[0]}' is not supported.")


def export(net: Any, *inputs: Any, file_name: StrPath, file_format: str, **kwargs: Any) -> None:
    """Write a Cell or a function, with its weights, as "MINDIR" or "ONNX". Of `inputs`, only the types count."""
    # The writers are imported late, since saving a checkpoint needs none of them.
    _refuse_options("export", kwargs)
    if file_format == "MINDIR":
        from sporeling.formats.mindir.writer import write
        from sporeling.formats.staging import stage

        stem = stem_of(file_name, ".mindir")
        write(stage(net, inputs), stem)
    elif file_format == "ONNX":
        from sporeling.formats.onnx import export

        export(net, *inputs, file_name=file_name)
    else:
        raise ValueError(f"For 'export', 'file_format' must be 'MINDIR' or 'ONNX', but got {file_format!r}.")


def load(file_name: StrPath, **kwargs: Any) -> FuncGraph:
    """Read a MindIR file, for `nn.GraphCell` to run."""
    from sporeling.formats.mindir.graph import FuncGraph
    from sporeling.formats.mindir.reader import Contents, reading

    _refuse_options("load", kwargs)
    with reading(file_name) as path:
        return FuncGraph(path, Contents(path))
