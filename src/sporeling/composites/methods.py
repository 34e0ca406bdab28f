"""Tensor's method table. Type checkers see it as Tensor's base class; at run time it is copied onto Tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sporeling.composites import arithmetic as a
from sporeling.composites import (
    creation,
    diagonals,
    indexing,
    linalg,
    norms,
    products,
    sampling,
    shapes,
    sorting,
    special,
    spellings,
    subscripts,
    updates,
)
from sporeling.composites import elementary as e
from sporeling.composites import reductions as r
from sporeling.composites.arguments import require
from sporeling.composites.neural import activations, patches
from sporeling.composites.spellings import also, converter
from sporeling.composites.updates import in_place
from sporeling.ir import Dim, DType, SymbolicDim, dtypes
from sporeling.tensor import Parameter, Tensor, active, views

_COMPARABLE = (Tensor, int, float, complex, np.ndarray, np.generic, SymbolicDim)


def _reflected(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    return lambda self, other: function(other, self)


class _Operators:
    __add__ = __radd__ = a.add
    __mul__ = __rmul__ = a.mul
    __and__ = __rand__ = a.bitwise_and
    __or__ = __ror__ = a.bitwise_or
    __xor__ = __rxor__ = a.bitwise_xor
    __sub__, __rsub__ = a.sub, _reflected(a.sub)
    __truediv__, __rtruediv__ = a.div, _reflected(a.div)
    __floordiv__, __rfloordiv__ = a.floor_divide, _reflected(a.floor_divide)
    __mod__, __rmod__ = a.remainder, _reflected(a.remainder)
    __pow__, __rpow__ = a.pow, _reflected(a.pow)
    __matmul__, __rmatmul__ = products.matmul, _reflected(products.matmul)
    __lshift__, __rlshift__ = a.bitwise_left_shift, _reflected(a.bitwise_left_shift)
    __rshift__, __rrshift__ = a.bitwise_right_shift, _reflected(a.bitwise_right_shift)
    __lt__, __le__, __gt__, __ge__ = a.less, a.less_equal, a.greater, a.greater_equal
    __neg__, __pos__, __abs__, __invert__, __round__ = e.neg, a.identity, e.abs, a.logical_not, spellings.round
    __getitem__, __setitem__ = subscripts.getitem, updates.setitem

    def __eq__(self: Any, other: Any) -> Tensor:  # type: ignore[override]
        return a.equal(self, other) if isinstance(other, _COMPARABLE) else NotImplemented  # type: ignore[arg-type]

    def __ne__(self: Any, other: Any) -> Tensor:  # type: ignore[override]
        return a.not_equal(self, other) if isinstance(other, _COMPARABLE) else NotImplemented  # type: ignore[arg-type]

    def __contains__(self: Any, value: Any) -> bool:
        return bool(r.any(self == value))


class _Properties:
    device = property(lambda _: "CPU")
    data, T = property(shapes.alias), property(spellings.transpose)

    @property
    def mT(self: Any) -> Tensor:
        """The transpose of the last two axes."""
        return shapes.swapaxes(self, -2, -1)

    @property
    def mH(self: Any) -> Tensor:
        """The conjugate transpose of the last two axes."""
        return linalg.adjoint(self)

    @property
    def H(self: Any) -> Tensor:
        """The conjugate transpose of a matrix."""
        return e.conj(shapes.t(self))

    @property
    def itemsize(self: Any) -> int:
        """The bytes in one element."""
        return int(self.dtype.itemsize)

    @property
    def nbytes(self: Any) -> Dim:
        """The bytes in all elements."""
        return self._type.nbytes

    @property
    def strides(self: Any) -> tuple[Dim, ...]:
        """The bytes from one entry to the next along each axis. A view has its own storage, in C order."""
        return tuple(step * self.itemsize for step in self.stride())

    def stride(self: Any, dim: int | None = None) -> Any:
        """The elements from one entry to the next, along each axis or along `dim`."""
        steps = [math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim)]
        return steps if dim is None else steps[dim]

    def dim(self: Any) -> int:
        """The number of axes."""
        return len(self.shape)

    def numel(self: Any) -> Dim:
        """The number of elements."""
        return self.size

    def is_floating_point(self: Any) -> bool:
        return bool(self.dtype.is_float)

    def is_complex(self: Any) -> bool:
        return bool(self.dtype.family == "complex")

    def is_signed(self: Any) -> bool:
        return self.dtype.family not in ("bool", "uint")

    def is_pinned(self) -> bool:
        """No tensor is in page-locked memory."""
        return False

    def is_shared(self) -> bool:
        """No tensor is in memory that processes share."""
        return False

    def storage_offset(self) -> int:
        """Every tensor, view or not, starts its own storage."""
        return 0

    def get_bytes(self: Any) -> bytes:
        """The elements' bytes, in C order."""
        return bytes(self._array().tobytes())

    def flush_from_cache(self: Any) -> None:
        """Compute the value now."""
        self._array()

    def assign_value(self: Any, value: Tensor) -> Any:
        """Take the value of another tensor, with its shape and dtype, and return this one."""
        if value._type == self._type:
            return updates.assign(self, value)
        is_free = not active.tape.is_staging and not active.tape.differentiating
        require(
            "assign_value", is_free, f"compiled or differentiated code must keep the type {self._type}", value._type
        )
        self._buffer = active.tape.read(value).snapshot()
        self._type, self._tape, self._aliases = self._buffer.type, None, None
        return self

    def set_dtype(self: Any, dtype: DType) -> DType:
        """Convert this tensor itself."""
        self.assign_value(a.cast(self, dtype))
        return dtype

    def move_to(self: Any, to: str, blocking: bool = True) -> Tensor:
        """This tensor on a device, which must be "CPU"."""
        return spellings.to(self, device=to)

    def copy_(self: Any, src: Tensor, non_blocking: bool = False) -> Tensor:
        """Take the elements of `src`, converted and broadcast, and return this tensor."""
        return updates.overwrite(self, src)

    ndimension, nelement = dim, numel


class TensorMethods(_Operators, _Properties):
    _packed = staticmethod(spellings.packed)

    # Conversion and creation
    astype, to, type, type_as = spellings.astype, spellings.to, spellings.type_, spellings.type_as
    half, bfloat16, float = converter(dtypes.float16), converter(dtypes.bfloat16), converter(dtypes.float32)
    double, bool, byte = converter(dtypes.float64), converter(dtypes.bool_), converter(dtypes.uint8)
    short, int, long = converter(dtypes.int16), converter(dtypes.int32), converter(dtypes.int64)
    copy = clone = positive = a.identity
    value, contiguous, is_contiguous = shapes.alias, views.contiguous, views.is_contiguous
    fill = fills = spellings.fill
    new_zeros = new_empty = spellings.new_zeros
    new_ones, new_full = spellings.new_ones, spellings.new_full

    # Arithmetic, comparison and logic
    add, pow, floor_divide, fmod, remainder = a.add, a.pow, a.floor_divide, a.fmod, also(a.remainder, divisor="other")
    sub = subtract = also(a.sub, y="other")
    mul = multiply = a.mul
    div = divide = true_divide = a.div
    clamp = clip = a.clamp
    eq = equal = a.equal
    ne = not_equal = a.not_equal
    lt = less = a.less
    le = less_equal = a.less_equal
    gt = greater = a.greater
    ge = greater_equal = a.greater_equal
    bitwise_not = invert = a.bitwise_not
    maximum, minimum, addcmul, addcdiv, lerp = a.maximum, a.minimum, a.addcmul, a.addcdiv, a.lerp
    bitwise_and, bitwise_or, bitwise_xor = a.bitwise_and, a.bitwise_or, a.bitwise_xor
    bitwise_left_shift, bitwise_right_shift = a.bitwise_left_shift, a.bitwise_right_shift
    logical_and, logical_or, logical_xor, logical_not = a.logical_and, a.logical_or, a.logical_xor, a.logical_not
    masked_fill, where, allclose = a.masked_fill, spellings.where, spellings.allclose

    # Elementwise functions
    abs = absolute = e.abs
    neg = negative = e.neg
    reciprocal = inv = e.reciprocal
    exp, expm1, log, log1p, sqrt, rsqrt, square, sign = (
        e.exp,
        e.expm1,
        e.log,
        e.log1p,
        e.sqrt,
        e.rsqrt,
        e.square,
        e.sign,
    )
    sin, cos, tanh, sigmoid, erf, relu = e.sin, e.cos, e.tanh, e.sigmoid, e.erf, e.relu
    floor, ceil, trunc, round, real, imag, conj = e.floor, e.ceil, e.trunc, spellings.round, e.real, e.imag, e.conj
    isnan, isinf, isfinite = e.isnan, e.isinf, e.isfinite
    asin = arcsin = special.asin
    acos = arccos = special.acos
    atan = arctan = special.atan
    atan2 = arctan2 = special.atan2
    asinh = arcsinh = special.asinh
    acosh = arccosh = special.acosh
    atanh = arctanh = special.atanh
    tan, sinh, cosh, sinc, log2, log10 = (
        special.tan,
        special.sinh,
        special.cosh,
        special.sinc,
        special.log2,
        special.log10,
    )
    erfc, erfinv, lgamma, digamma, i0 = special.erfc, special.erfinv, special.lgamma, special.digamma, special.i0
    igamma, igammac, mvlgamma, logit = special.igamma, special.igammac, special.mvlgamma, special.logit
    hypot, nextafter, gcd, lcm, ldexp = special.hypot, special.nextafter, special.gcd, special.lcm, special.ldexp
    logaddexp, logaddexp2, xlogy, xdivy = special.logaddexp, special.logaddexp2, special.xlogy, special.xdivy
    frac, deg2rad, rad2deg, angle, sgn = special.frac, special.deg2rad, special.rad2deg, special.angle, special.sgn
    signbit, copysign, heaviside, nan_to_num = special.signbit, special.copysign, special.heaviside, special.nan_to_num
    fmax, fmin, float_power = special.fmax, special.fmin, also(special.float_power, other="exponent")
    isposinf, isneginf, isreal, isclose = special.isposinf, special.isneginf, special.isreal, special.isclose
    approximate_equal = special.approximate_equal
    log_softmax, hardshrink, gelu = also(activations.log_softmax), activations.hardshrink, activations.gelu
    fold, unfold = patches.fold, patches.unfold

    def softmax(self: Any, axis: Any = -1, dtype: Any = None, *, dim: Any = None) -> Tensor:
        """Exponentiate, and scale to sum to one along `axis`."""
        return activations.softmax(self, axis if dim is None else dim, dtype=dtype)

    # Reductions and order
    sum, mean, prod, all, any = also(spellings.sum), also(spellings.mean), also(r.prod), also(r.all), also(r.any)
    max, min, var, std, ptp = spellings.max, spellings.min, spellings.var, spellings.std, spellings.ptp
    amax, amin, aminmax, argmax, argmin = also(r.amax), also(r.amin), also(r.aminmax), also(r.argmax), also(r.argmin)
    argmax_with_value, argmin_with_value = spellings.argmax_with_value, spellings.argmin_with_value
    nansum, nanmean, logsumexp, diff, cov = also(r.nansum), also(r.nanmean), also(r.logsumexp), also(r.diff), r.cov
    cumsum, cumprod, cummax, cummin = also(spellings.cumsum), also(r.cumprod), also(r.cummax), also(r.cummin)
    logcumsumexp, count_nonzero, sum_to_size = r.logcumsumexp, also(spellings.count_nonzero), spellings.sum_to_size
    sort, argsort, topk, top_k = also(spellings.sort), also(spellings.argsort), sorting.topk, sorting.top_k
    median, nanmedian, kthvalue, msort = also(sorting.median), also(sorting.nanmedian), sorting.kthvalue, sorting.msort
    quantile, nanquantile, searchsorted = also(sorting.quantile), also(sorting.nanquantile), spellings.searchsorted
    unique, unique_consecutive, unique_with_pad = sorting.distinct, sorting.unique_consecutive, sorting.unique_with_pad
    bincount, histc = sorting.bincount, sorting.histc

    # Shapes
    reshape, view, flatten, ravel = spellings.reshape, spellings.view, spellings.flatten, shapes.ravel
    reshape_as = view_as = spellings.reshape_as
    expand = broadcast_to = spellings.expand
    expand_dims = unsqueeze = also(shapes.expand_dims)
    swapaxes = swapdims = also(shapes.swapaxes, dim0="axis0", dim1="axis1")
    movedim = moveaxis = shapes.movedim
    flip = reverse = also(shapes.flip, axis="dims")
    expand_as, squeeze, resize = also(spellings.expand_as, x="other"), also(spellings.squeeze), spellings.resize
    transpose, permute, t, narrow = spellings.transpose, spellings.permute, shapes.t, also(shapes.narrow)
    tile, repeat, repeat_interleave = (
        also(spellings.tile, reps="dims"),
        spellings.repeat,
        also(spellings.repeat_interleave),
    )
    split, chunk = also(shapes.split, split_size="split_size_or_sections"), also(shapes.chunk)
    unbind, tensor_split = also(shapes.unstack), also(shapes.tensor_split)
    vsplit, hsplit, dsplit = shapes.vsplit, shapes.hsplit, shapes.dsplit
    fliplr, flipud, roll, rot90 = shapes.fliplr, shapes.flipud, shapes.roll, shapes.rot90
    tril, triu, diag, diagflat = diagonals.tril, diagonals.triu, spellings.diag, diagonals.diagflat
    diagonal, trace = also(diagonals.diagonal, axis1="dim1", axis2="dim2"), spellings.trace
    diagonal_scatter, fill_diagonal = diagonals.diagonal_scatter, diagonals.fill_diagonal

    # Indexing
    select, gather, choose, itemset = spellings.select, spellings.gather, spellings.choose, spellings.itemset
    take, index_select, index_fill = (
        also(spellings.take, index="indices"),
        also(indexing.index_select),
        also(indexing.index_fill),
    )
    gather_elements, gather_nd, reverse_sequence = (
        indexing.gather_elements,
        indexing.gather_nd,
        indexing.reverse_sequence,
    )
    nonzero, argwhere, masked_select = indexing.nonzero, indexing.argwhere, indexing.masked_select
    scatter, scatter_add = (
        also(spellings.scatter, value="src"),
        also(spellings.scatter_add, indices="dim", updates="index"),
    )
    scatter_sub, scatter_mul = indexing.tensor_scatter_sub, indexing.tensor_scatter_mul
    scatter_div, scatter_max = indexing.tensor_scatter_div, indexing.tensor_scatter_max
    scatter_min, masked_scatter = indexing.tensor_scatter_min, indexing.masked_scatter
    select_scatter, slice_scatter = indexing.select_scatter, indexing.slice_scatter
    index_add, index_put, inplace_update = spellings.index_add, spellings.index_put, indexing.inplace_update
    unsorted_segment_max, unsorted_segment_min = indexing.unsorted_segment_max, indexing.unsorted_segment_min
    unsorted_segment_prod = indexing.unsorted_segment_prod

    # Linear algebra
    outer = ger = products.outer
    det = matrix_determinant = linalg.det
    slogdet = log_matrix_determinant = linalg.slogdet
    matmul, mm, bmm, dot = also(products.matmul, tensor2="other"), products.mm, products.bmm, products.dot
    inner, cross, addmm, addmv, addr = products.inner, products.cross, products.addmm, products.addmv, products.addr
    addbmm, baddbmm, norm, renorm = products.addbmm, products.baddbmm, also(norms.norm, p="ord"), norms.renorm
    adjoint, inverse, logdet, matrix_power = linalg.adjoint, linalg.inverse, linalg.logdet, linalg.matrix_power
    cholesky, cholesky_inverse, cholesky_solve = linalg.cholesky, linalg.cholesky_inverse, linalg.cholesky_solve
    svd, eigvals, lstsq, lu_solve = linalg.svd, linalg.eigvals, linalg.lstsq, linalg.lu_solve
    geqrf, orgqr, ormqr, triangular_solve = linalg.geqrf, linalg.orgqr, linalg.ormqr, linalg.triangular_solve

    def qr(self: Any, some: Any = True) -> tuple[Tensor, Tensor]:
        """The thin QR decomposition or, without `some`, the complete one."""
        return linalg.qr(self, "reduced" if some else "complete")

    # Randomness
    bernoulli, uniform, cauchy, log_normal = (
        spellings.bernoulli,
        spellings.uniform,
        spellings.cauchy,
        spellings.log_normal,
    )
    multinomial, random_categorical = sampling.multinomial, sampling.random_categorical

    # In place
    add_, sub_, mul_, div_, pow_ = in_place(a.add), in_place(a.sub), in_place(a.mul), in_place(a.div), in_place(a.pow)
    floor_divide_, remainder_, clamp_ = in_place(a.floor_divide), in_place(a.remainder), in_place(a.clamp)
    addcmul_, addcdiv_, lerp_ = in_place(a.addcmul), in_place(a.addcdiv), in_place(a.lerp)
    exp_, log_, sqrt_, neg_, abs_ = in_place(e.exp), in_place(e.log), in_place(e.sqrt), in_place(e.neg), in_place(e.abs)
    floor_, sign_, tanh_, sigmoid_ = in_place(e.floor), in_place(e.sign), in_place(e.tanh), in_place(e.sigmoid)
    erfinv_, addmm_, masked_fill_ = in_place(special.erfinv), in_place(products.addmm), in_place(a.masked_fill)
    zero_, fill_, fill_diagonal_ = in_place(creation.zeros_like), in_place(fill), in_place(fill_diagonal)
    scatter_, scatter_add_, masked_scatter_ = in_place(scatter), in_place(scatter_add), in_place(masked_scatter)
    index_add_, index_fill_, index_put_ = in_place(index_add), in_place(index_fill), in_place(index_put)
    index_copy_, put_ = in_place(spellings.index_copy), in_place(spellings.put)
    uniform_, normal_, random_ = in_place(uniform), in_place(spellings.normal), in_place(spellings.random)
    bernoulli_, exponential_ = in_place(spellings.coin_flips), in_place(spellings.exponential)


def install() -> None:
    for table in TensorMethods.__mro__[-2::-1]:
        for name, method in vars(table).items():
            if callable(method) or isinstance(method, property):
                setattr(Tensor, name, method)
    # On a Tensor `y += 1` only rebinds the name, while on a Parameter it is an update.
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
        setattr(Parameter, f"__i{name}__", _updating(getattr(Tensor, f"__{name}__")))


def _updating(function: Callable[[Tensor, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: updates.assign(self, function(self, other))
