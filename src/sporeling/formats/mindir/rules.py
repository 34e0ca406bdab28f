"""Our primitives as MindSpore's operators."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sporeling import primitives as p
from sporeling.formats.emitter import Rule, as_padding, bounds, by_dtype, layer_norm_axis, same_name
from sporeling.formats.lowering import gathered, output_padding, padded, row_scatter
from sporeling.formats.mindir.schema import TYPE_IDS
from sporeling.ir import Constant, Node, dtypes
from sporeling.primitives.control import If, While
from sporeling.primitives.control_recursion import Recur, Recursive
from sporeling.primitives.library import Special

_LONGEST_RANGE = 2**31 - 1


def _divide(e: Any, node: Any) -> Any:
    match node:
        case Node(_, [Node(p.ReduceSum(axes), [x]), Node(Constant(count))]) if axes and not count.shape:
            if count.item() == math.prod(x.shape[k] for k in axes):
                return e.op("ReduceMean", e.of(x), axes, True)
    return e.op("RealDiv", *e.all(node.inputs))


def _matmul(e: Any, node: Any) -> Any:
    a, b = node.inputs
    if a.ndim > 2 and b.ndim == 2:
        return e.of(p.reshape(p.MatMul()(p.reshape(a, (math.prod(a.shape[:-1]), a.shape[-1])), b), node.shape))
    operands = [p.broadcast_to(x, (*node.shape[:-2], *x.shape[-2:])) for x in (a, b)]
    flags = [x.prim == p.Transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)) for x in operands]
    operands = [x.inputs[0] if flag else x for x, flag in zip(operands, flags, strict=True)]
    return e.op("MatMul" if node.ndim == 2 else "BatchMatMul", *e.all(operands), *flags)


def _convolution(e: Any, node: Any) -> Any:
    window, groups, filters = node.prim.window, node.prim.groups, node.inputs[1]
    pads, steps = sum(window.padding, ()), {"stride": (1, 1, *window.stride), "dilation": (1, 1, *window.dilation)}
    options = {"out_channel": filters.shape[0], "kernel_size": window.size, "mode": 1, "group": groups, **steps}
    options |= {"groups": groups, "pad_mode": "pad", "pad": pads, "pad_list": pads}
    operands, is_transposed = e.all(node.inputs), isinstance(node.prim, p.ConvTranspose)
    if node.ndim == 4:
        shape = [tuple(map(e.dim, node.shape))] * is_transposed
        return e.op("Conv2DTranspose" if is_transposed else "Conv2D", *operands, *shape, format="NCHW", **options)
    options |= {"strides": steps["stride"], "dilations": steps["dilation"], "format": "NCDHW", "offset_x": 0}
    if not is_transposed:
        return e.op("Conv3D", *operands, **options)
    options |= {"in_channel": filters.shape[0], "out_channel": node.shape[1]}
    return e.op("Conv3DTranspose", *operands, output_padding=(0, 0, *output_padding(node)), **options)


def _max_pool(e: Any, node: Any) -> Any:
    (keys, values), window = node.inputs, node.prim.window
    if keys is not values or max(window.dilation) > 1 or node.ndim != 4:
        return None
    sizes = {"kernel_size": (1, 1, *window.size), "strides": (1, 1, *window.stride)}
    return e.op("MaxPool", e.of(padded(window, keys, -math.inf)), pad_mode="VALID", format="NCHW", **sizes)


def _slice(e: Any, node: Any) -> Any:
    starts, stops, steps = zip(*bounds(node), strict=True)
    end_mask = sum(1 << axis for axis, stop in enumerate(stops) if stop is None)
    starts, stops = (tuple(0 if n is None else e.dim(n) for n in row) for row in (starts, stops))
    return e.op("StridedSlice", e.of(node.inputs[0]), starts, stops, steps, 0, end_mask, 0, 0, 0)


def _pad(e: Any, node: Any) -> Any:
    if (padding := as_padding(node)) is None or not node.dtype.is_float:
        return None
    widths, value = padding
    while len(widths) > 1 and widths[0] == (0, 0):
        del widths[0]
    operands = e.of(node.inputs[1]), sum(reversed(widths), ()), e.of(value)
    return e.op("PadV3", *operands, mode="constant", paddings_contiguous=True)


def _scatter(operator: str) -> Rule:
    def rule(e: Any, node: Any) -> Any:
        return (operands := row_scatter(node)) and e.op(operator, *e.all(operands))

    return rule


def _layer_norm(e: Any, node: Any) -> Any:
    if (axis := layer_norm_axis(node)) is None or node.dtype is dtypes.float64:  # epsilon would be rounded
        return None
    return e.op("TupleGetItem", e.op("LayerNorm", *e.all(node.inputs), axis, axis, float(node.prim.epsilon)), 0)


def _iota(e: Any, node: Any) -> Any:
    length = node.prim.length
    return (
        e.constant(np.arange(length)) if isinstance(length, int) else e.op("Range", 0, e.dim(length), 1, _LONGEST_RANGE)
    )


def _reduction(operator: str, *options: Any) -> Rule:
    return lambda e, node: e.op(operator, e.of(node.inputs[0]), node.prim.axes, True, *options)


def _softmax(e: Any, node: Any) -> Any:
    axes = node.prim.axes
    return (
        e.op(node.prim.name, *e.all(node.inputs), axes if type(node.prim) is p.Softmax else axes[0])
        if len(axes) == 1
        else None
    )


def _argsort(e: Any, node: Any) -> Any:
    order = e.op("TupleGetItem", e.op("Sort", *e.all(node.inputs), axis=node.prim.axis, descending=False), 1)
    return e.op("Cast", order, TYPE_IDS[dtypes.int64])


_SAME_NAMES = (
    p.Neg, p.Abs, p.Sign, p.Floor, p.Sqrt, p.Exp, p.Expm1, p.Log, p.Log1p, p.Sin, p.Cos, p.Tanh, p.Sigmoid, p.Erf,
    p.ReLU, p.Add, p.Sub, p.Mul, p.FloorDiv, p.Pow, p.Maximum, p.Minimum, p.Equal, p.Less, p.LessEqual, p.Select,
)  # fmt: skip
_SPECIAL = {"arctan2": "Atan2", "erfc": "Erfc", "erfinv": "Erfinv", "gammaln": "Lgamma", "psi": "Digamma"}

RULES: dict[type, Rule] = {
    **{kind: same_name(kind.__name__) for kind in _SAME_NAMES},
    p.Round: same_name("Rint"),
    p.Mod: same_name("FloorMod"),
    p.ShiftLeft: same_name("LeftShift"),
    p.ShiftRight: same_name("RightShift"),
    p.Not: by_dtype("LogicalNot", "Invert"),
    p.And: by_dtype("LogicalAnd", "BitwiseAnd"),
    p.Or: by_dtype("LogicalOr", "BitwiseOr"),
    p.Xor: by_dtype("LogicalXor", "BitwiseXor"),
    p.Div: _divide,
    # MindSpore has no kernel for a StopGradient in a file. Only our loader reads the attribute.
    p.StopGradient: lambda e, node: e.op("Identity", *e.all(node.inputs), stops_gradient=True),
    Special: lambda e, node: same_name(_SPECIAL[node.prim.which])(e, node) if node.prim.which in _SPECIAL else None,
    p.Cast: lambda e, node: e.op("Cast", *e.all(node.inputs), TYPE_IDS[node.dtype]),
    Constant: lambda e, node: e.constant(node.prim.value),
    p.Iota: _iota,
    p.DimValue: lambda e, node: e.op("ScalarToTensor", e.dim(node.prim.dim), TYPE_IDS[dtypes.int64]),
    p.Reshape: lambda e, node: e.op("Reshape", *e.all(node.inputs), e.target_shape(node)),
    p.Transpose: lambda e, node: e.op("Transpose", *e.all(node.inputs), node.prim.perm),
    p.BroadcastTo: lambda e, node: e.op("BroadcastTo", *e.all(node.inputs), tuple(map(e.dim, node.shape))),
    p.Slice: _slice,
    p.UpdateSlice: _pad,
    p.Concat: lambda e, node: e.op("Concat", tuple(e.all(node.inputs)), node.prim.axis),
    p.Gather: lambda e, node: e.op("Gather", *e.all(gathered(node)), node.prim.axis, 0),
    p.ScatterAdd: _scatter("TensorScatterAdd"),
    p.ScatterUpdate: _scatter("TensorScatterUpdate"),
    p.ArgSort: _argsort,
    p.NonZero: lambda e, node: e.op("Reshape", e.op("NonZero", e.op("Reshape", *e.all(node.inputs), (-1,))), (-1,)),
    p.ReduceSum: _reduction("ReduceSum", False),
    **{kind: _reduction(kind.__name__) for kind in (p.ReduceMax, p.ReduceMin, p.ReduceProd)},
    p.CumSum: lambda e, node: e.op("CumSum", *e.all(node.inputs), node.prim.axis, False, False),
    p.MatMul: _matmul,
    p.Conv: _convolution,
    p.ConvTranspose: _convolution,
    p.MaxPool: _max_pool,
    p.Softmax: _softmax,
    p.LogSoftmax: _softmax,
    p.Normalize: _layer_norm,
    p.GeLU: lambda e, node: e.op("GeLU", *e.all(node.inputs)) if node.prim.approximate else None,
    If: lambda e, node: e.branch(node),
    While: lambda e, node: None if node.prim.recorded else e.loop(node),
    Recursive: lambda e, node: e.recursion(node),
    Recur: lambda e, node: e.recursion(node),
}
