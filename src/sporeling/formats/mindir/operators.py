"""MindSpore's operators, as a loaded graph calls ours. A file can call nothing that is not listed here."""

from __future__ import annotations

import functools
import importlib
import inspect
import operator
from collections.abc import Callable
from typing import Any

from sporeling.common.sparse_tensor import COOTensor, CSRTensor
from sporeling.compiler.frontend.numbers import converted
from sporeling.compiler.frontend.tracer import current
from sporeling.formats.mindir.schema import BY_TYPE_ID
from sporeling.tensor import Tensor
from sporeling.transforms.jacobians import vjp

Attributes = dict[str, Any]
Operator = Callable[..., Any]  # takes the primitive's attributes, and then its operands

ops, mint = (importlib.import_module(f"sporeling.{name}") for name in ("ops", "mint"))  # the tables hold names
_FORMATS, _PAD_MODES = {0: "NCHW", 1: "NHWC", 14: "NCDHW"}, {0: "pad", 1: "same", 2: "valid"}
_REDUCTIONS = {0: "sum", 1: "mean", 2: "none"}


def _dtype(value: Any) -> Any:
    return BY_TYPE_ID[value] if isinstance(value, int) else value


# Options that a file encodes otherwise than the operator classes take them.
_DECODED: dict[str, Callable[[Any], Any]] = {
    "data_format": lambda x: _FORMATS.get(x, x),
    "pad_mode": lambda x: _PAD_MODES.get(x, x).lower().replace("calculated", "pad"),
    "reduction": lambda x: _REDUCTIONS.get(x, x),
    **dict.fromkeys(("dtype", "output_type", "argmax_type"), _dtype),
    **dict.fromkeys(
        ("kernel_size", "ksize", "stride", "strides", "dilation", "pads", "output_padding"),
        lambda x: x[2:] if isinstance(x, tuple | list) and len(x) > 3 else x,
    ),
}
_ATTRIBUTE_NAMES = {"data_format": "format"}


def _by_class(name: str, count: int | None, writes: bool = False) -> Operator:
    """The class of that name, called on the first `count` operands. Its options are the others, or attributes."""

    def apply(attributes: Attributes, *operands: Any) -> Any:
        kind = getattr(ops, name)
        if writes or (count is None and attributes.get("side_effect_mem")):
            operands = operands[:-1] if operands and operands[-1] is None else operands  # the token
        names = _option_names(kind)
        options = {x: attributes[key] for x in names for key in (x, _ATTRIBUTE_NAMES.get(x)) if key in attributes}
        options.update(zip(names, () if count is None else operands[count:], strict=False))
        return kind(**{x: _DECODED.get(x, lambda x: x)(value) for x, value in options.items()})(*operands[:count])

    return apply


@functools.cache
def _option_names(kind: Any) -> list[str]:
    return [name for name in inspect.signature(kind).parameters if name != "name"]


def _by_function(function: Callable[..., Any]) -> Operator:
    """A function of the operands. Operators that make a view also take a token, which it is not given."""
    return lambda attributes, *xs: function(*(xs[:-1] if attributes.get("side_effect_mem") else xs))


# For each count of operands, the operator classes that take so many. With None, all their options are attributes.
_CLASSES = {
    None: """
        Abs ACos Acosh AdaptiveAvgPool2D AdaptiveAvgPool3D Add AddN Asin Asinh Atan Atan2 Atanh
        AvgPool3D BitwiseAnd BitwiseOr BitwiseXor Ceil Conv2D Conv2DBackpropInput Conv2DTranspose Conv3D Conv3DTranspose
        Cos Cosh Digamma Div DivNoNan Equal Erf Erfc Erfinv Exp ExpandDims Expm1 FastGeLU FillV2 Flatten Floor FloorDiv
        FloorMod GatherD GatherNd GeLU Greater GreaterEqual HSigmoid HSwish Invert IsFinite IsInf IsNan L2Normalize
        LeftShift Less LessEqual Lgamma Log Log1p LogicalAnd LogicalNot LogicalOr LogicalXor LRN LSTM MaskedFill
        MaskedSelect Maximum MaxPool MaxPool3D MaxPool3DWithArgmax MaxPoolWithArgmaxV2 Minimum MirrorPad Mish Mod Mul
        Neg NonZero NotEqual OnesLike Pad PadV3 Pow PReLU RealDiv Reciprocal ReLU ReLU6 Reshape RightShift Rint Rsqrt
        ScatterNd Select SeLU Shape Sigmoid SigmoidCrossEntropyWithLogits Sign Sin Sinh Size Slice
        SoftmaxCrossEntropyWithLogits Softplus Softsign Sort SparseSoftmaxCrossEntropyWithLogits Sqrt Square
        SquaredDifference Stack StandardNormal StopGradient Sub Tan Tanh TensorScatterAdd TensorScatterUpdate
        TensorShape Tile TopK Transpose Trunc UniformInt UniformReal UnsortedSegmentSum Unstack Xlogy ZerosLike
    """,
    1: """
        Argmax ArgMaxWithValue Argmin ArgMinWithValue AvgPool BroadcastTo CeLU Concat Dropout Elu HShrink
        LogSoftmax ResizeNearestNeighbor ReverseV2 Roll Softmax SoftShrink Split Squeeze Tril Triu
    """,
    2: """
        BatchMatMul BiasAdd CumProd CumSum MatMul ReduceAll ReduceAny ReduceMax ReduceMean ReduceMin ReduceProd
        ReduceSum ResizeBilinearV2 ResizeNearestNeighborV2
    """,
    3: "BinaryCrossEntropy Gather LayerNorm NLLLoss Range",
    4: "OneHot StridedSlice",
    5: "BatchNorm",
}
_WRITING = (
    "Adam ApplyAdagrad ApplyGradientDescent ApplyMomentum Assign AssignAdd AssignSub ScatterAdd ScatterUpdate SGD"
)

# Arithmetic on Python's numbers, as in shapes.
_SCALAR = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod", "Pow": "pow",
    "Eq": "eq", "Lt": "lt", "Le": "le", "Gt": "gt", "Ge": "ge", "Usub": "neg", "Uadd": "pos",
}  # fmt: skip
_MINT = {
    "MatMulExt": "matmul", "BatchMatMulExt": "bmm", "Muls": "mul", "Divs": "div", "EqScalar": "eq",
    "GreaterEqualScalar": "greater_equal", "RemainderTensorScalar": "remainder", "RemainderTensorTensor": "remainder",
    "PowTensorScalar": "pow", "ClampScalar": "clamp", "ClampTensor": "clamp", "Max": "max", "Min": "min",
    "ArgMaxExt": "argmax", "ArgMinExt": "argmin", "TransposeView": "permute", "TransposeExtView": "transpose",
    "ExpandDimsView": "unsqueeze", "FlattenExt": "flatten", "SplitTensor": "split", "SplitWithSize": "split",
    "Chunk": "chunk", "StackExt": "stack", "IndexSelect": "index_select", "Narrow": "narrow", "NarrowView": "narrow",
    "TrilExt": "tril", "SiLU": "nn.functional.silu", "LeakyReLUExt": "nn.functional.leaky_relu",
    "LessScalar": "less", "SplitTensorView": "split", "SplitWithSizeView": "split", "ChunkView": "chunk",
    "Dense": "nn.functional.linear",
}  # fmt: skip


def _reduction(name: str) -> Callable[..., Any]:
    return lambda x, axes, keep, dtype: getattr(ops, name)(x if dtype is None else x.astype(_dtype(dtype)), axes, keep)


def _on_numbers(name: str) -> Callable[..., Any]:
    def apply(*numbers: Any) -> Any:
        # Python's ints have no limit, and its sequences multiply.
        limits = (2**64, 1024 if name == "pow" else 2**64)
        if any(
            isinstance(x, str | tuple | list) or (type(x) is int and abs(x) > n)
            for x, n in zip(numbers, limits, strict=False)
        ):
            raise ValueError("The operands must be numbers that fit in 64 bits.")
        return getattr(operator, name)(*numbers)

    return apply


def _number(x: Tensor) -> Any:
    return converted(x, {"bool": bool, "float": float}.get(x.dtype.family, int)) if current() else x.item()


def _pulled_back(function: Callable[..., Any], dy: Tensor, *primals: Tensor) -> Any:
    """MindSpore has an operator for each derivative. Ours follow from the forward operators."""
    parts = vjp(function, *primals)[1](dy)
    return parts if len(parts) > 1 else parts[0]


def _layer_norm_grad(x: Tensor, dy: Tensor, variance: Tensor, mean: Tensor, gamma: Tensor, *axes: int) -> Any:
    # The operator is not told epsilon, and MindSpore's takes this one.
    return _pulled_back(lambda *xs: ops.LayerNorm(*axes, 1e-12)(*xs)[0], dy, x, gamma, gamma * 0)


def _batch_norm_grad(dy: Tensor, x: Tensor, gamma: Tensor, mean: Tensor, variance: Tensor, *options: Any) -> Any:
    _, is_training, epsilon, layout = options
    if _FORMATS.get(layout, layout) == "NHWC":
        raise ValueError("For 'BatchNormGrad', the format NHWC is not supported.")
    statistics = (None, None) if is_training else (mean, variance)
    return _pulled_back(
        lambda x, *affine: ops.batch_norm(x, *statistics, *affine, is_training, eps=epsilon),
        dy,
        x,
        gamma + 0,
        gamma * 0,
    )


def _filter_grad(attributes: Attributes, dy: Tensor, x: Tensor, shape: tuple[int, ...]) -> Any:
    return _pulled_back(functools.partial(OPERATORS["Conv2D"], attributes, x), dy, ops.zeros(shape, x.dtype))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"Scalar{name}": _on_numbers(function) for name, function in _SCALAR.items()},
    **{name: operator.attrgetter(function)(mint) for name, function in _MINT.items()},
    **{f"{name.title()}Ext": _reduction(name) for name in ("sum", "mean", "prod")},
    **dict.fromkeys(("MakeTuple", "RealMakeTuple"), lambda *items: items),
    **dict.fromkeys(("TupleGetItem", "RealTupleGetItem", "list_getitem"), operator.getitem),
    "make_list": lambda *items: list(items),
    "MakeCOOTensor": COOTensor,
    "MakeCSRTensor": CSRTensor,
    "ListToTuple": tuple,
    "sequence_len": len,
    # Nodes run in the order of the file, which respects every token.
    "Depend": lambda value, *_: value,
    "UpdateState": lambda *_: None,
    "Load": lambda parameter, *_: Tensor(parameter),
    "TensorMove": Tensor,
    "Print": lambda *values: ops.print_(*(x for x in values if x is not None)),
    "Cast": lambda x, dtype: ops.cast(x, _dtype(dtype)),
    "ScalarToTensor": lambda x, dtype: ops.cast(x, _dtype(dtype)),
    "TupleToTensor": lambda x, dtype: Tensor(x, _dtype(dtype)),
    "TensorToScalar": _number,
    "Zeros": lambda shape, dtype: ops.zeros(shape, _dtype(dtype)),
    "Ones": lambda shape, dtype: ops.ones(shape, _dtype(dtype)),
    "Round": lambda x, decimals=0: ops.round(x, decimals=decimals),
    "AddExt": lambda x, y, alpha: x + y * alpha,
    "SubExt": lambda x, y, alpha: x - y * alpha,
    "AddScalar": lambda x, y, alpha: x + y * alpha,
    "SubScalar": lambda x, y, alpha: x - y * alpha,
    "MaskedFillScalar": lambda x, mask, value: ops.masked_fill(x, mask, value),
    "GroupNorm": lambda x, groups, *rest: (ops.group_norm(x, groups, *rest), None, None),
    **{f"Inplace{name}": lambda x, y, alpha: x.add_(y * alpha) for name in ("AddExt", "AddsExt")},
    **{f"Inplace{name}": lambda x, y, alpha: x.sub_(y * alpha) for name in ("SubExt", "SubScalar")},
    **{f"Inplace{name}": lambda x, y: x.mul_(y) for name in ("Mul", "Muls")},
    **{f"Inplace{name}": lambda x, y: x.div_(y) for name in ("Div", "Divs")},
    "AdaptiveMaxPool2D": lambda x, size: ops.adaptive_max_pool2d(x, size, return_indices=True),
    "InplaceCopy": lambda x, y, *_: x.copy_(y),
    "GeLUGrad": lambda dy, x, y: _pulled_back(ops.GeLU(), dy, x),
    "LogSoftmaxGrad": lambda y, dy, axis: dy - y.exp() * dy.sum(axis, keepdims=True),
    "GatherDGradV2": lambda x, axis, indices, dy: _pulled_back(lambda x: ops.GatherD()(x, axis, indices), dy, x),
    "LayerNormGrad": _layer_norm_grad,
    "BatchNormGrad": _batch_norm_grad,
    "ReluGrad": lambda dy, y: ops.select(y > 0, dy, ops.zeros_like(dy)),
    "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
    "TanhGrad": lambda y, dy: dy * (1 - y * y),
    "BiasAddGrad": lambda dy, layout=0: dy.sum([k for k in range(dy.ndim) if k != (dy.ndim - 1 if layout == 1 else 1)]),
}

OPERATORS: dict[str, Operator] = {
    **{name: _by_class(name, count) for count, names in _CLASSES.items() for name in names.split()},
    **{name: _by_class(name, None, writes=True) for name in _WRITING.split()},
    **{name: _by_function(function) for name, function in _FUNCTIONS.items()},
    "Conv2DBackpropFilter": _filter_grad,
    "MaxPoolGrad": lambda attributes, x, y, dy: _pulled_back(
        functools.partial(OPERATORS["MaxPool"], attributes), dy, x
    ),
    "Identity": lambda attributes, x: ops.stop_gradient(x) if attributes.get("stops_gradient") else x,
}
