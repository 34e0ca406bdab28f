"""Map a function over an axis of its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sporeling.composites.shapes import stack
from sporeling.ir import Dim, UnknownValue
from sporeling.tensor import Tensor, active, composite, node_of, tensor_of
from sporeling.transforms.batching import Lane, batch, move_axis, spread
from sporeling.transforms.gradients import Function, derived
from sporeling.transforms.recording import Recording, record
from sporeling.transforms.trees import map_tensors, tensors_in, with_tensors

__all__ = ["vmap"]

Axis = int | None
_NOT_SHARED = "For 'vmap', 'out_axes' is None for a result that differs between the slices."


def vmap(fn: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """A function that gives what calling `fn` on each slice along `in_axes`, and stacking along `out_axes`, would.

    Either is an int, or a tuple that mirrors the arguments or results, in which None means "one for all slices".
    If `fn` is a list of Cells, each takes its own slice.
    """
    if not callable(fn) and not _is_ensemble(fn):
        raise TypeError(f"For 'vmap', 'fn' must be a function, a Cell or a CellList, but got {type(fn).__name__}.")

    def mapped(*args: Any) -> Any:
        tensors = tensors_in(args)
        axes = [
            _inside("in_axes", axis, x.ndim) for axis, x in zip(_each("in_axes", in_axes, args), tensors, strict=True)
        ]
        sizes = {x.shape[axis] for x, axis in zip(tensors, axes, strict=True) if axis is not None}
        sizes |= {len(fn)} if _is_ensemble(fn) else set()  # type: ignore[arg-type]
        if len(sizes) != 1:
            got = " and ".join(sorted(map(str, sizes))) or "none"
            raise RuntimeError(f"For 'vmap', the mapped axes must have one size, but got {got}.")
        (size,) = sizes
        if _is_ensemble(fn):
            return _in_turn(list(fn), args, axes, out_axes)  # type: ignore[call-overload]
        try:
            return _at_once(fn, args, axes, size, out_axes)
        except UnknownValue:
            if active.tape.is_staging:
                raise
        return _in_turn([fn] * size, args, axes, out_axes)

    return derived("vmap", fn, (repr(in_axes), repr(out_axes)), mapped)


def _is_ensemble(fn: object) -> bool:
    return isinstance(fn, list | tuple) or any(kind.__name__ == "CellList" for kind in type(fn).__mro__)


def _each(name: str, axes: Any, tree: Any) -> list[Axis]:
    """One axis for each tensor of the tree."""
    if axes is None or type(axes) is int:
        return [axes] * len(tensors_in(tree))
    if not isinstance(axes, tuple | list):
        raise TypeError(f"For 'vmap', '{name}' must be made of ints and None, but got {axes!r}.")
    parts = tree if isinstance(tree, tuple | list) else (tree,)
    if len(axes) != len(parts):
        raise RuntimeError(f"For 'vmap', '{name}' needs an entry for each of {len(parts)} values, but got {axes}.")
    return [axis for entry, part in zip(axes, parts, strict=True) for axis in _each(name, entry, part)]


def _inside(name: str, axis: Axis, ndim: int) -> Axis:
    if axis is not None and not -ndim <= axis < ndim:
        raise RuntimeError(f"For 'vmap', the axis {axis} in '{name}' is out of range [{-ndim}, {ndim}).")
    return None if axis is None else axis % ndim


def _destinations(out_axes: Any, example: Any) -> list[Axis]:
    pairs = zip(_each("out_axes", out_axes, example), tensors_in(example), strict=True)
    return [_inside("out_axes", axis, x.ndim + 1) for axis, x in pairs]


def _at_once(fn: Function, args: tuple[Any, ...], axes: list[Axis], size: Dim, out_axes: Any) -> Any:
    tensors = tensors_in(args)
    mapped = [(x, axis) for x, axis in zip(tensors, axes, strict=True) if axis is not None]

    def on_example(*slices: Tensor) -> Any:
        before, remaining = list(map(node_of, slices)), iter(slices)
        given = [x if axis is None else next(remaining) for x, axis in zip(tensors, axes, strict=True)]
        result = fn(*with_tensors(args, given))
        if before != list(map(node_of, slices)):
            raise UnknownValue("The mapped function writes to its argument.")
        return result

    types = [x._type.with_shape(x.shape[:axis] + x.shape[axis + 1 :]) for x, axis in mapped]
    recording, free, example = record(on_example, types)
    if not all(x.type.is_static for x in recording.graph.outputs):
        raise UnknownValue("The shape of the mapped function's result is not known.")
    return with_tensors(example, _batched(recording, mapped, free, size, _destinations(out_axes, example)))


@composite
def _batched(
    recording: Recording, mapped: list[tuple[Tensor, int]], free: list[Tensor], size: Dim, destinations: list[Axis]
) -> list[Tensor]:
    lanes = [Lane(move_axis(node_of(x), axis, 0), True) for x, axis in mapped] + [Lane(node_of(x), False) for x in free]
    results = []
    for lane, axis in zip(batch(recording.graph, lanes, size), destinations, strict=True):
        if axis is None and lane.is_batched:
            raise RuntimeError(_NOT_SHARED)
        results.append(tensor_of(lane.node if axis is None else move_axis(spread(lane, size), 0, axis)))
    return results


def _in_turn(functions: Sequence[Function], args: tuple[Any, ...], axes: list[Axis], out_axes: Any) -> Any:
    """The definition itself, for functions that read values or have effects."""
    if not functions:
        raise RuntimeError("For 'vmap', this function must be called on a slice, but the mapped axis is empty.")
    tensors = tensors_in(args)
    results = []
    for k, fn in enumerate(functions):
        views = [x if axis is None else x[*[slice(None)] * axis, k] for x, axis in zip(tensors, axes, strict=True)]
        results.append(fn(*with_tensors(args, views)))
    if len({repr(map_tensors(lambda _: None, result)) for result in results}) > 1:
        raise RuntimeError("For 'vmap', a result that differs between the slices must be a Tensor.")
    columns = zip(*map(tensors_in, results), strict=True)
    return with_tensors(results[0], map(_joined, columns, _destinations(out_axes, results[0])))


def _joined(parts: Sequence[Tensor], axis: Axis) -> Tensor:
    if axis is not None:
        return stack(parts, axis)
    if len({part._array().tobytes() for part in parts}) > 1:
        raise RuntimeError(_NOT_SHARED)
    return parts[0]
