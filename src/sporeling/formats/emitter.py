"""What the writers of MindIR and ONNX share: the walk over a graph, dynamic dimensions, and files of weights."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from sporeling import primitives as p
from sporeling.formats.lowering import LOWERINGS, widened
from sporeling.formats.staging import refusal
from sporeling.ir import Array, Dim, Graph, Item, Kind, Node, Origin, SymbolicDim, ancestry, originating
from sporeling.ir.dims import Symbol
from sporeling.primitives.library import Special

LARGEST_INLINE = 1 << 30  # bytes of weights; a protobuf message ends at 2 GiB
_ALIGNMENT = 64

# A rule takes the emitter and a node. It gives the result's name (a list of them for a tuple), or None to pass.
Rule = Callable[[Any, Any], Any]

# Written only when an operator asks for them, since some take them apart.
_ON_DEMAND = (Kind.SOURCE, Kind.VIEW, Kind.REDUCE)

# The functions of NumPy's that both formats have, under the same names.
_TRIGONOMETRY = {
    f"{arc}{name}{hyperbolic}": f"{arc[:1]}{name}{hyperbolic}".title()
    for arc in ("", "arc")
    for name in ("sin", "cos", "tan")
    for hyperbolic in ("", "h")
}


class Name(str):
    """A value in the file. Any other operand of `Emitter.op` is a constant."""


class Emitter:
    """Writes one function. A primitive without a rule, or whose rule passes, is lowered to others."""

    format: ClassVar[str]
    rules: Mapping[type, Rule]

    def __init__(self, serials: Iterator[int]) -> None:
        self.serials, self.origin = serials, Origin()
        self.names: dict[Node, Any] = {}
        self.sizes: dict[Symbol, tuple[Name, int]] = {}  # a tensor and its axis, for each dynamic dimension
        self._dims: dict[Dim, Any] = {}

    def op(self, operator: str, /, *operands: Any, **attributes: Any) -> Name:
        raise NotImplementedError

    def size_of(self, tensor: Name, axis: int) -> Name:
        raise NotImplementedError

    def arithmetic(self, operator: str, a: Any, b: Any) -> Name:
        """Add, Mul or FloorDiv, on sizes."""
        raise NotImplementedError

    def fresh(self, stem: str) -> Name:
        return Name(f"{stem}_{next(self.serials)}")

    def bind(self, node: Node, name: Any) -> None:
        self.names[node] = name
        for axis, n in enumerate(node.shape):
            if isinstance(n, SymbolicDim) and n.symbol:
                self.sizes.setdefault(n.symbol, (name, axis))

    def run(self, graph: Graph, operands: Sequence[Any]) -> list[Any]:
        for input, name in zip(graph.inputs, operands, strict=True):
            self.bind(input, name)
        return self.all(graph.outputs)

    def all(self, nodes: Sequence[Node]) -> list[Any]:
        """The names of the nodes, which are written first if need be."""
        for node in ancestry(nodes, self.names):
            if node not in self.names and (node.prim.kind not in _ON_DEMAND or node in nodes):
                outer, self.origin = self.origin, node.origin
                with originating(node.origin):
                    self.bind(node, self._write(node))
                self.origin = outer
        return [self.names[node] for node in nodes]

    def of(self, node: Node) -> Any:
        return self.all([node])[0]

    def _write(self, node: Node) -> Any:
        prim = node.prim
        if isinstance(prim, Item):
            return self.of(node.inputs[0])[prim.index]
        if isinstance(prim, p.Identity) or (prim.kind is Kind.REDUCE and not prim.options["axes"]):
            return self.of(node.inputs[0])
        if wide := widened(node):
            return self.of(wide)
        if isinstance(prim, Special) and prim.which in _TRIGONOMETRY:
            return self.op(_TRIGONOMETRY[prim.which], *self.all(node.inputs))
        if type(prim) in self.rules and (name := self.rules[type(prim)](self, node)) is not None:
            return name
        lowered = next((LOWERINGS[kind](node) for kind in type(prim).__mro__ if kind in LOWERINGS), None)
        if lowered is None:
            name = getattr(prim, "which", None) or getattr(getattr(prim, "function", None), "__name__", prim.name)
            reason = f"'{name.strip('_')}' cannot be written as {self.format}."
            raise refusal(reason, node.origin, "Use other operators there, or move that step out of the network.")
        return self.all(lowered) if isinstance(lowered, list) else self.of(lowered)

    def dim(self, dim: Any) -> Any:
        """A dimension as an int, or as the name of the nodes that compute it."""
        if isinstance(dim, int):
            return dim
        if dim not in self._dims:
            self._dims[dim] = self._computed(dim)
        return self._dims[dim]

    def _computed(self, dim: Any) -> Any:
        if isinstance(dim, Symbol):
            if dim not in self.sizes:
                reason = "a branch or a loop needs a dynamic dimension that none of its tensors has."
                raise refusal(reason, self.origin, "Export with a fixed size for it.")
            return self.size_of(*self.sizes[dim])
        if not isinstance(dim, SymbolicDim):
            return self.arithmetic("FloorDiv", self.dim(dim.dividend), self.dim(dim.divisor))
        add, multiply = (functools.partial(self.arithmetic, operator) for operator in ("Add", "Mul"))
        terms = [factors if n == 1 and factors else (*factors, n) for factors, n in sorted(dim.terms, key=str)]
        return functools.reduce(add, [functools.reduce(multiply, map(self.dim, factors)) for factors in terms])

    def target_shape(self, node: Node) -> tuple[Any, ...]:
        """A Reshape's operand. One size is left open if it can be: a dynamic one, or a batch that stays as it is."""
        shape = node.shape
        free = [k for k, n in enumerate(shape) if not isinstance(n, int)]
        if not free and len(shape) > 1 and shape[:1] == node.inputs[0].shape[:1]:
            free = [0]
        return tuple(-1 if [k] == free and 0 not in shape else self.dim(n) for k, n in enumerate(shape))


def same_name(operator: str, *options: Any) -> Rule:
    """The rule for an operator that takes the primitive's operands, and then fixed options."""
    return lambda e, node: e.op(operator, *e.all(node.inputs), *options)


def by_dtype(logical: str, bitwise: str) -> Rule:
    return lambda e, node: e.op(logical if node.dtype.family == "bool" else bitwise, *e.all(node.inputs))


def bounds(node: Any) -> list[tuple[Dim, Dim | None, int]]:
    """A Slice as Python's (start, stop, step) for each axis. The stop is None where the axis ends."""
    found: list[tuple[Dim, Dim | None, int]] = []
    for (start, count, step), size in zip(node.prim.spans, node.inputs[0].shape, strict=True):
        stop = start + (count - 1) * step + (1 if step > 0 else -1)
        found.append((0, 0, 1) if count == 0 else (start, None if stop in (size, -1) else stop, step))
    return found


def as_padding(node: Any) -> tuple[list[tuple[int, int]], Node] | None:
    """The widths and the 0-d value, if an UpdateSlice pads its operand by fixed amounts."""
    base = node.inputs[0]
    if not isinstance(base.prim, p.BroadcastTo) or base.inputs[0].shape or any(x[2] != 1 for x in node.prim.spans):
        return None
    widths = [(start, n - start - count) for (start, count, _), n in zip(node.prim.spans, node.shape, strict=True)]
    return (widths, base.inputs[0]) if all(isinstance(n, int) for pair in widths for n in pair) else None


def layer_norm_axis(node: Any) -> int | None:
    """The first axis of a Normalize that is a layer normalisation."""
    (x, gain, offset), axes = node.inputs, node.prim.axes
    is_trailing = axes and axes == tuple(range(axes[0], x.ndim))
    return axes[0] if is_trailing and gain.type == offset.type == x.type.with_shape(x.shape[axes[0] :]) else None


def is_large(weights: Mapping[str, Array]) -> bool:
    return sum(array.nbytes for array in weights.values()) > LARGEST_INLINE


def write_weights(path: Path, weights: Mapping[str, Array]) -> dict[str, int]:
    """Put the weights in a file of their own, and give the offset of each."""
    offsets = {}
    with path.open("wb") as file:
        file.write(b"\1".ljust(_ALIGNMENT, b"\0"))  # little-endian
        for name, array in sorted(weights.items()):
            offsets[name] = file.tell()
            file.write(array.ravel().view("u1").data)
            file.write(bytes(-array.nbytes % _ALIGNMENT))
    return offsets
