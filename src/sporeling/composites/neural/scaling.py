"""The arithmetic of loss scaling."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from sporeling import primitives as p
from sporeling.composites.neural import support as s
from sporeling.ir import constant, dtypes
from sporeling.tensor import Tensor, composite, node_of, tensor_of


@composite
def all_finite(inputs: Sequence[Tensor]) -> Tensor:
    """Whether no tensor holds an infinity or a NaN."""
    # x - x is zero for finite x and NaN otherwise, so its sum cannot overflow.
    sums = [p.cast(s.total(x - x), dtypes.float32) for x in map(node_of, inputs) if x.dtype.is_float]
    return tensor_of(s.equal(functools.reduce(p.Add(), sums, constant(0, dtypes.float32)), 0))


@composite
def rescaled(inputs: Sequence[Tensor], scale: Tensor, inverse: bool) -> list[Tensor]:
    """Each tensor times `scale` or its reciprocal. The scale itself may be beyond the range of half precision."""
    factor = p.reshape(p.cast(node_of(scale), dtypes.float32), ())
    factor = 1 / factor if inverse else factor
    return [tensor_of(p.cast((x := s.wide(node_of(input))) * p.cast(factor, x.dtype), input.dtype)) for input in inputs]


@composite
def chosen(condition: Tensor, these: Sequence[Tensor], others: Sequence[Tensor]) -> list[Tensor]:
    """`these` if the condition holds, and otherwise `others`."""
    holds = p.reshape(node_of(condition), ())
    return [tensor_of(s.select(holds, node_of(a), node_of(b))) for a, b in zip(these, others, strict=True)]


@composite
def adjusted(scale: Tensor, overflow: Tensor, is_due: Tensor, factor: float) -> Tensor:
    """The scale: less by `factor` (down to one) after an overflow, and more by it when that is due."""
    x = node_of(scale)
    failed, grows = (p.reshape(p.cast(node_of(flag), dtypes.bool_), ()) for flag in (overflow, is_due))
    grown = s.select(p.And()(grows, x * factor < float("inf")), x * factor, x)
    return tensor_of(s.select(failed, s.at_least(x / factor, 1), grown))
