"""Further names of the functions, and the small ones that only look at a tensor's type."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

from sporeling.common.dtype import get_py_obj_dtype
from sporeling.composites import arithmetic as a
from sporeling.composites import (
    creation,
    elementary,
    indexing,
    linalg,
    products,
    reductions,
    shapes,
    sorting,
    special,
    spellings,
)
from sporeling.composites.arguments import Axes, float_info, require, tensor_argument
from sporeling.composites.methods import TensorMethods
from sporeling.ir import Dim, DType, Shape, dtypes
from sporeling.tensor import Operand, Tensor, composite

__all__ = [
    "ReduceOp", "absolute", "accumulate_n", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "bernoulli_", "bincount", "cat", "check_valid", "clamp_", "clip", "clip_by_value", "deepcopy", "divide", "dtype",
    "dyn_shape", "eps", "eq", "erfinv_", "expand", "expand_as", "exponential_", "fills", "floor_div", "floor_mod",
    "floordiv", "floormod", "gather_d", "ge", "ger", "gt", "inv", "invert", "is_complex", "is_floating_point",
    "is_nonzero", "is_tensor", "le", "list_len", "log_matrix_determinant", "lt", "make_range", "make_tuple",
    "matrix_determinant", "mixed_precision_cast", "moveaxis", "multiply", "ne", "negative", "normal_", "numel",
    "permute", "positive", "pows", "put_", "random_", "range", "rank", "reduce_max", "reduce_mean", "reduce_min",
    "reduce_sum", "reverse", "row_stack", "scalar_cast", "scalar_to_array", "scalar_to_tensor", "select", "shape",
    "size", "slice", "subtract", "swapdims", "tanh_", "tensor_add", "tensor_div", "tensor_exp", "tensor_expm1",
    "tensor_floordiv", "tensor_ge", "tensor_gt", "tensor_le", "tensor_lt", "tensor_mod", "tensor_mul", "tensor_muls",
    "tensor_pow", "tensor_sub", "true_divide", "truncate_mod", "tuple_len", "tuple_to_array", "type_as", "typeof",
    "unbind", "uniform_", "view_as", "zero_",
]  # fmt: skip

tensor_add = a.add
subtract = tensor_sub = a.sub
multiply = tensor_mul = tensor_muls = a.mul
divide = true_divide = tensor_div = a.div
floor_div = floordiv = tensor_floordiv = a.floor_divide
floor_mod = floormod = tensor_mod = a.remainder
pows = tensor_pow = a.pow
lt = tensor_lt = a.less
le = tensor_le = a.less_equal
gt = tensor_gt = a.greater
ge = tensor_ge = a.greater_equal
eq, ne, select, clip, invert, truncate_mod = a.equal, a.not_equal, a.where, a.clamp, a.bitwise_not, a.fmod
deepcopy, positive, accumulate_n = a.identity, a.identity, a.addn
absolute, negative, tensor_exp, tensor_expm1 = elementary.abs, elementary.neg, elementary.exp, elementary.expm1
arcsin, arccos, arctan, arctan2 = special.asin, special.acos, special.atan, special.atan2
arcsinh, arccosh, arctanh = special.asinh, special.acosh, special.atanh
cat, row_stack, moveaxis, expand = shapes.concat, shapes.vstack, shapes.movedim, shapes.broadcast_to
swapdims = spellings.also(shapes.swapaxes, dim0="axis0", dim1="axis1")
ger, matrix_determinant, log_matrix_determinant = products.outer, linalg.det, linalg.slogdet
expand_as, view_as, type_as, fills = spellings.expand_as, spellings.reshape_as, spellings.type_as, spellings.fill
slice, tuple_len, list_len, make_range = indexing.tensor_slice, len, len, builtins.range
clamp_, zero_, put_ = TensorMethods.clamp_, TensorMethods.zero_, TensorMethods.put_
tanh_, erfinv_ = TensorMethods.tanh_, TensorMethods.erfinv_
normal_, uniform_, random_ = TensorMethods.normal_, TensorMethods.uniform_, TensorMethods.random_
bernoulli_, exponential_ = TensorMethods.bernoulli_, TensorMethods.exponential_


def inv(x: Tensor) -> Tensor:
    """`1 / x`."""
    return elementary.reciprocal(x)


def gather_d(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """The same as `gather_elements`."""
    return indexing.gather_elements(x, dim, index)


def reverse(x: Tensor, axis: Axes) -> Tensor:
    """The same as `flip`."""
    return shapes.flip(x, axis)


def permute(input: Tensor, axis: Sequence[int]) -> Tensor:
    """The same as `transpose`."""
    return shapes.transpose(input, axis)


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The same as `unstack`."""
    return shapes.unstack(input, dim)


def range(start: Operand, end: Operand, step: Operand, maxlen: int = 1000000) -> Tensor:
    """`arange`, of at most `maxlen` numbers."""
    numbers = creation.arange(start, end, step)
    is_short = not isinstance(numbers.size, int) or numbers.size <= maxlen
    require("range", is_short, f"at most 'maxlen' = {maxlen} numbers are allowed", numbers.size)
    return numbers


@composite
def clip_by_value(x: Any, clip_value_min: Operand | None = None, clip_value_max: Operand | None = None) -> Any:
    """Limit a tensor, or each of several, keeping its dtype. An element on a limit gets half of its gradient."""
    if isinstance(x, tuple | list):
        return type(x)(clip_by_value(item, clip_value_min, clip_value_max) for item in x)
    require("clip_by_value", clip_value_min is not None or clip_value_max is not None, "a limit is needed", "none")
    raised = x if clip_value_min is None else a.maximum(x, clip_value_min)
    return (raised if clip_value_max is None else a.minimum(raised, clip_value_max)).astype(x.dtype)


def mixed_precision_cast(dst_dtype: DType, x: Any) -> Any:
    """Convert the floating-point tensors in `x`, which may be nested tuples and lists."""
    if isinstance(x, tuple | list):
        return type(x)(mixed_precision_cast(dst_dtype, item) for item in x)
    return a.cast(x, dst_dtype) if isinstance(x, Tensor) and x.dtype.is_float else x


@composite
def reduce_sum(x: Tensor, axis: Axes = ()) -> Tensor:
    """The sum, in the dtype of `x`."""
    return reductions.sum(x, axis, dtype=x.dtype)


def reduce_mean(x: Tensor, axis: Axes = ()) -> Tensor:
    """The same as `mean`."""
    return reductions.mean(x, axis)


def reduce_max(x: Tensor, axis: Axes = ()) -> Tensor:
    """The greatest element."""
    return reductions.amax(x, axis)


def reduce_min(x: Tensor, axis: Axes = ()) -> Tensor:
    """The least element."""
    return reductions.amin(x, axis)


def shape(input_x: Tensor) -> Shape:
    """The sizes of the axes."""
    return tensor_argument("shape", input_x).shape


def dyn_shape(input_x: Tensor) -> Tensor:
    """The sizes of the axes, as an int64 tensor."""
    return Tensor(shape(input_x), dtypes.int64)


def rank(input_x: Tensor) -> int:
    """The number of axes."""
    return len(shape(input_x))


def size(input_x: Tensor) -> Dim:
    """The number of elements."""
    return tensor_argument("size", input_x).size


numel = size


def dtype(x: Tensor) -> DType:
    """The type of the elements."""
    return tensor_argument("dtype", x).dtype


def typeof(value: Any) -> DType:
    """A tensor's dtype, or the type of another value."""
    return value.dtype if isinstance(value, Tensor) else get_py_obj_dtype(value)


def is_tensor(obj: object) -> bool:
    """Whether `obj` is a Tensor."""
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> bool:
    """Whether the elements are real floats."""
    return input.is_floating_point()


def is_complex(input: Tensor) -> bool:
    """Whether the elements are complex."""
    return input.is_complex()


def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(input)


def eps(x: Tensor) -> Tensor:
    """A tensor like `x`, filled with the gap between 1 and the next float."""
    return creation.full_like(x, float(float_info(x.dtype).eps))


def scalar_to_tensor(input_x: Operand, dtype: DType = dtypes.float32) -> Tensor:
    """A number as a 0-d tensor."""
    return a.cast(input_x, dtype)


def scalar_to_array(input_x: Operand) -> Tensor:
    """A number as a 0-d tensor of int32 or float32."""
    return tuple_to_array((input_x,))[0]


def tuple_to_array(input_x: Sequence[Any]) -> Tensor:
    """Numbers as a vector of int32 or float32."""
    x = Tensor(input_x)
    return x.astype(dtypes.float32 if x.dtype.is_float else dtypes.int32)


def scalar_cast(input_x: Any, input_y: DType) -> Any:
    """A number as the Python number that stands for that dtype."""
    return a.cast(input_x, input_y).item()


def make_tuple(*items: Any) -> tuple[Any, ...]:
    """The arguments."""
    return items


@composite
def check_valid(bboxes: Tensor, img_metas: Tensor) -> Tensor:
    """Which boxes (x1, y1, x2, y2) lie within an image, given as (height, width, scale)."""
    return reductions.all((bboxes[:, :2] >= 0) & (bboxes[:, 2:] <= img_metas[:2].flip(0) * img_metas[2] - 1), 1)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs, as float32, or the sum of its weights."""
    return sorting.bincount(input, weights, minlength) * 1.0


class ReduceOp:
    """The ways in which a collective combines the values of several devices."""

    SUM, MAX, MIN, PROD = "sum", "max", "min", "prod"
