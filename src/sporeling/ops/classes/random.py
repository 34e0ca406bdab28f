"""Operator classes that draw random numbers."""

from __future__ import annotations

import functools

from sporeling.composites import (
    creation,
    padding,
    sampling,
    spellings,
)
from sporeling.composites.arguments import Size, require
from sporeling.ir import DType, dtypes
from sporeling.ops.primitive import Call, configured
from sporeling.tensor import Tensor

__all__ = [
    "Bernoulli", "Cauchy", "Gamma", "LogNormalReverse", "Multinomial", "Poisson", "RandomCategorical",
    "RandomChoiceWithMask", "RandomGamma", "RandomPoisson", "RandomShuffle", "Randperm", "StandardLaplace",
    "StandardNormal", "TruncatedNormal", "UniformInt", "UniformReal",
]  # fmt: skip


def _seed(seed: int, seed2: int) -> int | None:
    """Two zeros mean the default stream."""
    return (seed2 << 32) + seed or None


@configured
def UniformReal(seed: int = 0, seed2: int = 0) -> Call:
    """Numbers spread evenly over [0, 1)."""
    return lambda shape: sampling.rand(shape, seed=_seed(seed, seed2))


@configured
def UniformInt(seed: int = 0, seed2: int = 0) -> Call:
    """int32 numbers spread evenly over [minval, maxval)."""
    return functools.partial(sampling.uniform, seed=_seed(seed, seed2), dtype=dtypes.int32)


@configured
def StandardNormal(seed: int = 0, seed2: int = 0) -> Call:
    """Standard normal numbers."""
    return functools.partial(sampling.standard_normal, seed=_seed(seed, seed2))


@configured
def StandardLaplace(seed: int = 0, seed2: int = 0) -> Call:
    """Numbers from the standard Laplace distribution."""
    return functools.partial(sampling.standard_laplace, seed=_seed(seed, seed2))


@configured
def TruncatedNormal(dtype: DType = dtypes.float32, seed: int = 0, seed2: int = 0) -> Call:
    """Standard normal numbers within [-2, 2]."""
    return lambda shape: sampling.truncated_normal(shape, -2, 2, _seed(seed, seed2)).astype(dtype)


@configured
def Cauchy(size: Size, median: float = 0.0, sigma: float = 1.0) -> Call:
    """Numbers from a Cauchy distribution."""
    return lambda: spellings.cauchy(creation.zeros(size), median, sigma)


@configured
def LogNormalReverse(mean: float = 1.0, std: float = 2.0) -> Call:
    """Numbers whose logarithm is normal."""
    return lambda input: spellings.log_normal(input, mean, std)


@configured
def Gamma(seed: int = 0, seed2: int = 0) -> Call:
    """Numbers from a gamma distribution."""
    return functools.partial(sampling.gamma, seed=_seed(seed, seed2))


@configured
def RandomGamma(seed: int = 0, seed2: int = 0) -> Call:
    """Numbers from standard gamma distributions."""
    return functools.partial(sampling.random_gamma, seed=_seed(seed, seed2))


@configured
def Poisson(seed: int = 0, seed2: int = 0) -> Call:
    """Counts from a Poisson distribution."""
    return functools.partial(sampling.poisson, seed=_seed(seed, seed2))


@configured
def RandomPoisson(seed: int = 0, seed2: int = 0, dtype: DType = dtypes.int64) -> Call:
    """Counts from Poisson distributions."""
    return functools.partial(sampling.random_poisson, seed=_seed(seed, seed2), dtype=dtype)


@configured
def Bernoulli(seed: int = -1, offset: int = 0) -> Call:
    """Ones with probability `p`. The seed -1 means the default stream."""
    return lambda x, p=0.5: sampling.bernoulli(x, p, None if seed == -1 else (offset << 32) + seed)


@configured
def Multinomial(seed: int = 0, seed2: int = 0, dtype: DType = dtypes.int32) -> Call:
    """Indices drawn in proportion to weights."""
    return lambda x, num_samples: sampling.multinomial(x, num_samples, True, _seed(seed, seed2)).astype(dtype)


@configured
def RandomCategorical(dtype: DType = dtypes.int64) -> Call:
    """Indices drawn by the softmax of logits."""
    return functools.partial(sampling.random_categorical, dtype=dtype)


@configured
def RandomShuffle(seed: int = 0, seed2: int = 0) -> Call:
    """The entries of the first axis in a random order."""
    return functools.partial(sampling.shuffle, seed=_seed(seed, seed2))


@configured
def Randperm(max_length: int = 1, pad: int = -1, dtype: DType = dtypes.int32) -> Call:
    """0 to n - 1 in a random order, padded to `max_length`."""

    def call(n: Tensor) -> Tensor:
        require("Randperm", int(n) <= max_length, f"'n' may be at most {max_length}", int(n))
        return padding.pad(sampling.randperm(int(n), dtype=dtype), (0, max_length - int(n)), value=pad)

    return call


@configured
def RandomChoiceWithMask(count: int = 256, seed: int = 0, seed2: int = 0) -> Call:
    """The indices of up to `count` random true elements, and which of them are real."""
    return lambda input_x: sampling.choice_with_mask(input_x, count, _seed(seed, seed2))
