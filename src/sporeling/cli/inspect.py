"""Show the inputs, outputs, operators and parameters of a MindIR file, or the entries of a checkpoint."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sporeling.ir import DType, dtypes


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a .mindir, .ckpt or .safetensors file")
    parser.set_defaults(command=functools.partial(_inspect, parser))


def _inspect(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    from sporeling.formats import load_checkpoint
    from sporeling.formats.mindir.reader import Contents, reading

    try:
        if options.file.suffix != ".mindir":
            return _show_parameters(load_checkpoint(options.file))
        with reading(options.file) as path:
            contents = Contents(path)
    except (ValueError, RuntimeError, OSError) as error:
        parser.exit(1, f"{error}\n")
    _show("Written by", [(contents.producer,)])
    for title, slots in {"Inputs": contents.inputs, "Outputs": contents.outputs}.items():
        names = [x.name for x in slots] if title == "Inputs" else range(len(slots))
        _show(
            title,
            [
                (name, x.dtype or "not a tensor", x.shape if x.dtype else "")
                for name, x in zip(names, slots, strict=True)
            ],
        )
    _show("Operators", contents.operators.most_common())
    _show_parameters(contents.parameters)


def _show_parameters(entries: Mapping[str, Any]) -> None:
    total = sum(x.size for x in entries.values() if not isinstance(x, str))
    rows = [(name, "str", x) if isinstance(x, str) else (name, _dtype(x), x.shape) for name, x in entries.items()]
    _show(f"Parameters ({total:,} elements)", rows)


def _dtype(value: Any) -> DType:
    return value.dtype if isinstance(value.dtype, DType) else dtypes.from_numpy(value.dtype)


def _show(title: str, rows: Iterable[Iterable[object]]) -> None:
    # Names come from the file, which must not be able to send the terminal escape codes.
    table = [[text if (text := str(cell)).isprintable() else ascii(text) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print(title)
    for row in table:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
