"""Run a MindIR file on arrays from .npy files."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path
from typing import Any

import numpy as np

from sporeling import Tensor, nn


def register(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.mindir")
    parser.add_argument("inputs", type=Path, nargs="*", metavar="INPUT.npy", help="one for each of the model's inputs")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.npz", help="save the results, and do not print them")
    parser.set_defaults(command=functools.partial(_predict, parser))


def _predict(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    from sporeling.formats import load
    from sporeling.formats.atomic import replacing

    try:
        graph = load(options.model)
        if len(slots := graph.contents.inputs) != len(options.inputs):
            names = ", ".join(repr(slot.name) for slot in slots)
            raise ValueError(f"'{options.model}' takes {len(slots)} inputs ({names}), but got {len(options.inputs)}.")
        results = _arrays(nn.GraphCell(graph)(*map(_input, options.inputs, slots)))
        if options.output:
            with replacing(options.output) as scratch, scratch.open("wb") as file:
                np.savez(file, allow_pickle=False, **{f"output{k}": x for k, x in enumerate(results)})
    except (ValueError, TypeError, LookupError, RuntimeError, OSError) as error:
        parser.exit(1, f"{error}\n")
    for k, array in enumerate(() if options.output else results):
        print(f"output{k}: {array.dtype} {array.shape}\n{array if array.dtype.kind != 'U' else repr(array.item())}")


def _input(path: Path, slot: Any) -> Any:
    """NumPy saves float64 and int64 unless it is told otherwise, so the array takes the dtype that the model has."""
    try:
        array = np.lib.format.open_memmap(path, "r")  # which believes no size that the file does not have
    except (ValueError, EOFError) as error:
        raise ValueError(f"'{path}' is not an array of numbers in NumPy's .npy format: {error}") from None
    if slot.dtype is None:
        return array.tolist()
    fits = slot.shape == (-2,) or (
        len(slot.shape) == array.ndim and all(m in (-1, n) for m, n in zip(slot.shape, array.shape, strict=True))
    )
    converted = array.astype(slot.dtype.numpy) if array.dtype.kind in "biuf" or slot.dtype.family == "complex" else None
    if not fits or converted is None or not (slot.dtype.is_inexact or np.array_equal(converted, array)):
        want, got = f"{slot.dtype} of shape {slot.shape}", f"{array.dtype} of shape {array.shape}"
        raise ValueError(f"The input {slot.name!r} must be {want}, but '{path}' holds {got}.")
    return Tensor(np.asarray(converted))


def _arrays(result: Any) -> list[Any]:
    if isinstance(result, tuple | list):
        return [array for item in result for array in _arrays(item)]
    result = result.to_dense() if hasattr(result, "values") and hasattr(result, "to_dense") else result
    return [result.asnumpy() if isinstance(result, Tensor) else np.asarray(result)]
