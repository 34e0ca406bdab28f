"""Random tensors. A `seed` names a stream of its own, which moves on with each call; None is the default stream."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sporeling.composites import elementary, random, reductions, sorting
from sporeling.composites.arguments import Size, require, shape_argument, spread
from sporeling.composites.arithmetic import cast, stop_gradient, where
from sporeling.composites.creation import iota
from sporeling.composites.hosted import on_host
from sporeling.composites.indexing import gather
from sporeling.composites.padding import pad
from sporeling.composites.random import Generator, next_key
from sporeling.composites.shapes import stack
from sporeling.composites.subscripts import unravel
from sporeling.ir import Array, DType, Shape, dtypes
from sporeling.primitives.elementwise import common_shape
from sporeling.primitives.library import Ensure
from sporeling.tensor import Operand, Tensor, build, composite

__all__ = [
    "bernoulli", "choice_with_mask", "gamma", "laplace", "multinomial", "normal", "poisson", "rand", "rand_like",
    "randint", "randint_like", "randn", "randn_like", "random_categorical", "random_gamma", "random_poisson",
    "randperm", "shuffle", "standard_laplace", "standard_normal", "uniform",
]  # fmt: skip

Seed = Generator | int | None


def _joint_shape(size: Size, *parameters: Operand) -> Shape:
    types = [cast(x, dtypes.float32)._type for x in (0, *parameters)]
    return common_shape("random", types[0].with_shape(shape_argument("random", size)), *types)


@composite
def _uniform(key: Tensor, size: Size, low: Operand, high: Operand, dtype: DType) -> Tensor:
    shape = _joint_shape(size, low, high)
    if dtype.is_float:
        first, last = cast(low, dtype), cast(high, dtype)
        values = random.unit(key, shape, dtype) * (last - first) + first
        return where(values == last, first, values)  # rounding must not reach the open end
    upper, lower = (random.bits(key, shape, stream).astype(dtypes.uint64) for stream in (0, 1))
    span = (cast(high, int) - cast(low, int)).astype(dtypes.uint64)
    return (((upper << 32 | lower) % span).astype(int) + cast(low, int)).astype(dtype)


@composite
def _normal(key: Tensor, size: Size, mean: Operand, deviation: Operand, dtype: DType) -> Tensor:
    return random.gaussian(key, _joint_shape(size, mean, deviation), dtype) * cast(deviation, dtype) + cast(mean, dtype)


@composite
def _unit(key: Tensor, size: Size, dtype: DType) -> Tensor:
    return random.unit(key, shape_argument("rand", size), dtype)


def rand(*size: Any, dtype: DType | None = None, seed: Seed = None) -> Tensor:
    """Numbers spread evenly over [0, 1)."""
    return _unit(next_key(seed), spread(size), dtype or dtypes.float32)


def randn(*size: Any, dtype: DType | None = None, seed: Seed = None) -> Tensor:
    """Standard normal numbers."""
    return _normal(next_key(seed), spread(size), 0, 1, dtype or dtypes.float32)


def randint(low: int, high: int, size: Size, seed: Seed = None, *, dtype: DType | None = None) -> Tensor:
    """Integers spread evenly over [low, high)."""
    require("randint", low < high, "'low' must be less than 'high'", (low, high))
    return _uniform(next_key(seed), size, low, high, dtypes.int64).astype(dtype or dtypes.int64)


def rand_like(input: Tensor, seed: Seed = None, *, dtype: DType | None = None) -> Tensor:
    """`rand`, in the shape and (by default) the dtype of `input`."""
    return rand(input.shape, dtype=dtype or (input.dtype if input.dtype.is_float else None), seed=seed)


def randn_like(input: Tensor, seed: Seed = None, *, dtype: DType | None = None) -> Tensor:
    """`randn`, in the shape and (by default) the dtype of `input`."""
    return randn(input.shape, dtype=dtype or (input.dtype if input.dtype.is_float else None), seed=seed)


def randint_like(input: Tensor, low: int, high: int, seed: Seed = None, *, dtype: DType | None = None) -> Tensor:
    """`randint`, in the shape and (by default) the dtype of `input`."""
    return randint(low, high, input.shape, seed, dtype=dtype or input.dtype)


def uniform(shape: Size, minval: Operand, maxval: Operand, seed: Seed = None, dtype: DType = dtypes.float32) -> Tensor:
    """Floats or integers spread evenly over [minval, maxval)."""
    return _uniform(next_key(seed), shape, minval, maxval, dtype)


def standard_normal(shape: Size, seed: Seed = None) -> Tensor:
    """Standard normal numbers, as float32."""
    return randn(shape, seed=seed)


def normal(shape: Size, mean: Operand, stddev: Operand, seed: Seed = None) -> Tensor:
    """Normal numbers, as float32."""
    return _normal(next_key(seed), shape, mean, stddev, dtypes.float32)


def exponential(shape: Size, seed: Seed = None) -> Tensor:
    return -elementary.log1p(-rand(shape, seed=seed))


def standard_laplace(shape: Size, seed: Seed = None) -> Tensor:
    """Numbers from the standard Laplace distribution."""
    return exponential(shape, seed) - exponential(shape, seed)


def laplace(shape: Size, mean: Operand, lambda_param: Operand, seed: Seed = None) -> Tensor:
    """Numbers from the Laplace distribution with that mean and scale."""
    return standard_laplace(shape, seed) * lambda_param + mean


def truncated_normal(shape: Size, low: float, high: float, seed: Seed = None) -> Tensor:
    first, last = (math.erf(x / math.sqrt(2)) for x in (low, high))
    return (uniform(shape, first, last, seed).erfinv() * math.sqrt(2)).clamp(low, high)


def bernoulli(input: Tensor, p: Operand = 0.5, seed: Seed = None) -> Tensor:
    """Ones with probability `p` and otherwise zeros, in the shape and dtype of `input`."""
    require("bernoulli", isinstance(p, Tensor) or 0 <= p <= 1, "'p' must be in [0, 1]", p)
    return (rand(input.shape, seed=seed) < p).astype(input.dtype)


def randperm(n: int, seed: Seed = 0, offset: int = 0, dtype: DType = dtypes.int64) -> Tensor:
    """0 to n - 1 in a random order. The seeds 0 and -1 mean the default stream; `offset` varies the order."""
    keys = rand(n, dtype=dtypes.float64, seed=None if seed in (0, -1) else seed)
    return sorting.order(keys).roll(offset, 0).astype(dtype)


def shuffle(x: Tensor, seed: Seed = None) -> Tensor:
    """The entries of the first axis in a random order."""
    return gather(x, randperm(x.shape[0], seed), 0)


@composite
def _multinomial(key: Tensor, weights: Tensor, count: int, replacement: bool, dtype: DType) -> Tensor:
    fits = weights.ndim in (1, 2) and count > 0 and (replacement or count <= weights.shape[-1])
    require(
        "multinomial", fits, f"a vector or matrix that offers {count} samples is needed", f"the shape {weights.shape}"
    )
    is_usable = (weights >= 0) & elementary.isfinite(weights)
    is_usable &= reductions.sum(weights > 0, -1, True) >= (1 if replacement else count)
    problem = "For 'multinomial', the weights must be finite and not negative, and enough of them positive."
    wide = where(build(Ensure(problem), is_usable), weights, 0).astype(dtypes.float64)
    if not replacement:  # the winners of a race of exponential clocks
        times = -elementary.log1p(-random.unit(key, wide.shape, wide.dtype)) / wide
        return sorting.order(times)[..., :count].astype(dtype)
    totals = reductions.cumsum(wide, -1)
    marks = random.unit(key, (*wide.shape[:-1], count), wide.dtype) * totals[..., -1:]
    return sorting.searchsorted(totals, marks, right=True).clamp(0, wide.shape[-1] - 1).astype(dtype)


def multinomial(input: Tensor, num_samples: int, replacement: bool = True, seed: Seed = None) -> Tensor:
    """For each row of weights, int32 indices drawn in proportion to them."""
    return _multinomial(next_key(seed), input, num_samples, replacement, dtypes.int32)


def random_categorical(logits: Tensor, num_sample: int, seed: Seed = 0, dtype: DType = dtypes.int64) -> Tensor:
    """For each row of logits, indices drawn by their softmax. The seed 0 means the default stream."""
    weights = elementary.exp(logits - logits.amax(-1, True))
    return _multinomial(next_key(seed or None), weights, num_sample, True, dtype)


def _rejection_sample(key: Array, parameter: Array, distribution: str) -> Any:
    return getattr(np.random.default_rng(int(key)), distribution)(parameter.astype(np.float64))


@composite
def _by_rejection(key: Tensor, size: Size, parameter: Operand, distribution: str, dtype: DType) -> Tensor:
    values = cast(parameter, dtypes.float64).broadcast_to(_joint_shape(size, parameter))
    return on_host(_rejection_sample, [key, stop_gradient(values)], values.shape, dtype, distribution)


def gamma(shape: Size, alpha: Tensor, beta: Tensor, seed: Seed = None) -> Tensor:
    """Numbers from the gamma distribution with the shape `alpha` and the scale `beta`."""
    return _by_rejection(next_key(seed), shape, alpha + beta * 0, "standard_gamma", dtypes.float32) * beta


def poisson(shape: Size, mean: Tensor, seed: Seed = None) -> Tensor:
    """int32 counts from the Poisson distribution."""
    return _by_rejection(next_key(seed), shape, mean, "poisson", dtypes.int32)


def random_gamma(shape: Size, alpha: Tensor, seed: Seed = None) -> Tensor:
    """`shape` draws from the standard gamma distribution for each `alpha`, whose axes come last."""
    size = shape_argument("random_gamma", shape) + alpha.shape
    return _by_rejection(next_key(seed), size, alpha, "standard_gamma", alpha.dtype)


def random_poisson(shape: Size, rate: Tensor, seed: Seed = None, dtype: DType = dtypes.float32) -> Tensor:
    """`shape` draws from the Poisson distribution for each `rate`, whose axes come last."""
    return _by_rejection(next_key(seed), shape_argument("random_poisson", shape) + rate.shape, rate, "poisson", dtype)


@composite
def _choice_with_mask(key: Tensor, mask: Tensor, count: int) -> tuple[Tensor, Tensor]:
    is_real = iota((count,)) < reductions.sum(mask)
    flat = sorting.order(where(mask, random.unit(key, mask.shape), 2).ravel())
    flat = pad(flat, (0, count - mask.size)) * is_real
    return stack(unravel(flat, mask.shape), 1).astype(dtypes.int32), is_real


def choice_with_mask(input_x: Tensor, count: int = 256, seed: Seed = None) -> tuple[Tensor, Tensor]:
    """The indices of up to `count` random true elements, padded with zeros, and which rows are real."""
    return _choice_with_mask(next_key(seed), input_x, count)
