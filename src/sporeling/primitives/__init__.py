"""The operator set. Each primitive's type rule, NumPy reference and derivative stand together in one class."""

from sporeling.primitives.autodiff import gradients
from sporeling.primitives.contractions import Conv, ConvFilter, ConvTranspose, MatMul
from sporeling.primitives.elementwise import (
    Abs,
    Add,
    And,
    Cast,
    Cos,
    DimValue,
    Div,
    Equal,
    Erf,
    Exp,
    Expm1,
    Floor,
    FloorDiv,
    Identity,
    Iota,
    Less,
    LessEqual,
    Log,
    Log1p,
    Maximum,
    Minimum,
    Mod,
    Mul,
    Neg,
    Not,
    Or,
    Pow,
    ReLU,
    Round,
    Select,
    ShiftLeft,
    ShiftRight,
    Sigmoid,
    Sign,
    Sin,
    Sqrt,
    StopGradient,
    Sub,
    Tanh,
    Xor,
    cast,
    dim_value,
    masked,
)
from sporeling.primitives.indexing import ArgSort, CheckIndex, Gather, NonZero, ScatterAdd, ScatterUpdate
from sporeling.primitives.reductions import CumSum, ReduceMax, ReduceMin, ReduceProd, ReduceSum, mean, sum_to
from sporeling.primitives.scan import Scan, scan
from sporeling.primitives.views import (
    BroadcastTo,
    Concat,
    Reshape,
    Slice,
    Transpose,
    UpdateSlice,
    broadcast_to,
    flip,
    full,
    narrow,
    reshape,
    swap_axes,
    transpose,
    zeros,
)
from sporeling.primitives.wholes import GeLU, LogSoftmax, Normalize, Softmax, Whole, moments
from sporeling.primitives.windows import MaxPool, MaxUnpool, Window

__all__ = [
    "Abs", "Add", "And", "ArgSort", "BroadcastTo", "Cast", "CheckIndex", "Concat", "Conv", "ConvFilter",
    "ConvTranspose", "Cos", "CumSum", "DimValue", "Div", "Equal", "Erf", "Exp", "Expm1", "Floor", "FloorDiv", "Gather",
    "GeLU", "Identity", "Iota", "Less", "LessEqual", "Log", "Log1p", "LogSoftmax", "MatMul", "MaxPool", "MaxUnpool",
    "Maximum", "Minimum", "Mod", "Mul", "Neg", "NonZero", "Normalize", "Not", "Or", "Pow", "ReLU", "ReduceMax",
    "ReduceMin", "ReduceProd", "ReduceSum", "Reshape", "Round", "Scan", "ScatterAdd", "ScatterUpdate", "Select",
    "ShiftLeft", "ShiftRight", "Sigmoid", "Sign", "Sin", "Slice", "Softmax", "Sqrt", "StopGradient", "Sub", "Tanh",
    "Transpose", "UpdateSlice", "Whole", "Window", "Xor", "broadcast_to", "cast", "dim_value", "flip", "full",
    "gradients", "masked", "mean", "moments", "narrow", "reshape", "scan", "sum_to", "swap_axes", "transpose", "zeros",
]  # fmt: skip
