"""Composites that stay one node until a late pass expands them.

Dumps and exports see them whole, and each can have a better derivative than its parts would give.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from sporeling.ir import Abstract, Graph, Interpreter, Kind, Node, Primitive, dtypes, primitive
from sporeling.primitives import elementwise as e
from sporeling.primitives.autodiff import gradients
from sporeling.primitives.reductions import ReduceMax, ReduceSum, mean


class Whole(Primitive):
    """A subclass writes `expand`. Its type, its value and, by default, its derivative follow from that."""

    def expand(self, *operands: Any, **_: Any) -> Node:
        raise NotImplementedError

    def infer(self, *operands: Abstract) -> Abstract:
        return _expansion(self, operands).graph.outputs[0].type

    def reference(self, *operands: Any) -> Any:
        return _expansion(self, tuple(map(Abstract.of, operands)))(*operands)[0]

    def vjp(self, dy: Node, y: Node, /, *operands: Any, **_: Any) -> Sequence[Node | None]:
        apart = [e.Identity()(operand) for operand in operands]
        return gradients([self.expand(*apart)], [dy], apart, after=apart[0].serial - 1)


@functools.lru_cache(maxsize=1024)
def _expansion(whole: Whole, types: tuple[Abstract, ...]) -> Interpreter:
    return Interpreter(Graph.trace(lambda *operands: [whole.expand(*operands)], types))


def _wide(name: str, x: Node) -> Node:
    return e.cast(x, dtypes.accumulator(e.common_dtype(name, e.FLOATS, x.type)))


def _shifted(name: str, x: Node, axes: tuple[int, ...]) -> Node:
    """Less its maximum, which keeps exp finite and cancels in a softmax."""
    x = _wide(name, x)
    return x if 0 in x.shape else x - e.StopGradient()(ReduceMax(axes)(x))


@primitive(Kind.COMPOSITE)
class Softmax(Whole):
    axes: tuple[int, ...]

    def expand(self, x: Node) -> Node:
        weights = e.Exp()(_shifted(self.name, x, self.axes))
        return e.cast(weights * (1 / ReduceSum(self.axes)(weights)), x.dtype)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (y * (dy - ReduceSum(self.axes)(dy * y)),)


@primitive(Kind.COMPOSITE)
class LogSoftmax(Whole):
    axes: tuple[int, ...]

    def expand(self, x: Node) -> Node:
        shifted = _shifted(self.name, x, self.axes)
        return e.cast(shifted - e.Log()(ReduceSum(self.axes)(e.Exp()(shifted))), x.dtype)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        return (
            dy - Softmax(self.axes)(x) * ReduceSum(self.axes)(dy),
        )  # its exponentials are those of the forward pass


def moments(x: Node, axes: tuple[int, ...]) -> tuple[Node, Node]:
    """The mean and the biased variance, computed so that a large mean does not swamp the variance."""
    if 0 in axes and len(axes) < x.ndim and x.dtype is dtypes.float32:
        # A batch is too large to read twice, so take both in one pass, with digits to spare.
        wide = e.cast(x, dtypes.float64)
        centre = mean(wide, axes)
        return e.cast(centre, x.dtype), e.cast(e.ReLU()(mean(wide * wide, axes) - centre * centre), x.dtype)
    centre = mean(x, axes)
    deviation = x - centre
    return centre, mean(deviation * deviation, axes)


@primitive(Kind.COMPOSITE)
class Normalize(Whole):
    """`(x - mean) / sqrt(variance + epsilon) * gain + offset`: layer, batch, group and instance normalisation."""

    axes: tuple[int, ...]
    epsilon: float

    def _standardised(self, x: Node) -> tuple[Node, Node]:
        centre, variance = moments(x, self.axes)
        scale = 1 / e.Sqrt()(variance + self.epsilon)
        return (x - centre) * scale, scale

    def expand(self, x: Node, gain: Node, offset: Node) -> Node:
        wide = _wide(self.name, x)
        return e.cast(self._standardised(wide)[0] * e.cast(gain, wide.dtype) + e.cast(offset, wide.dtype), x.dtype)

    def vjp(self, dy: Node, y: Node, x: Node, gain: Node, offset: Node) -> tuple[Node, Node, Node]:
        dy = _wide(self.name, dy)
        unit, scale = self._standardised(e.cast(x, dy.dtype))
        slope, wide_gain = dy, e.cast(gain, dy.dtype)
        if all(size == 1 for axis, size in enumerate(gain.shape, x.ndim - gain.ndim) if axis in self.axes):
            scale = scale * wide_gain  # outside the sums, which are then those that gain and offset need too
        else:
            slope = dy * wide_gain
        dx = (slope - mean(slope, self.axes) - unit * mean(slope * unit, self.axes)) * scale
        return e.cast(dx, x.dtype), e.cast(dy * unit, gain.dtype), e.cast(dy, offset.dtype)


@primitive(Kind.COMPOSITE)
class GeLU(Whole):
    approximate: bool  # the tanh form

    def _gate(self, x: Node) -> Node:
        if self.approximate:  # (1 + tanh(z)) / 2 is sigmoid(2 z), which is cheaper and exact in the left tail
            return e.Sigmoid()(x * (x * x * (_SLOPE * _CUBIC) + _SLOPE))
        return e.Erf()(x * math.sqrt(0.5)) * 0.5 + 0.5

    def expand(self, x: Node) -> Node:
        wide = _wide(self.name, x)
        return e.cast(wide * self._gate(wide), x.dtype)

    def vjp(self, dy: Node, y: Node, x: Node) -> tuple[Node]:
        x = _wide(self.name, x)
        gate = self._gate(x)
        if self.approximate:
            rise = gate * (1 - gate) * (x * x * (3 * _SLOPE * _CUBIC) + _SLOPE)
        else:
            rise = e.Exp()(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return (dy * e.cast(gate + x * rise, dy.dtype),)


_SLOPE, _CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715
