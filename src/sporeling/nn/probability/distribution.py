"""Distributions. Each method also takes the distribution's arguments, which then replace those it was made with."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from sporeling import ops
from sporeling.composites.arguments import require
from sporeling.ir import DType, dtypes
from sporeling.nn.cell import Cell
from sporeling.nn.probability.bijector import Bijector
from sporeling.tensor import Tensor

__all__ = ["Bernoulli", "Categorical", "Distribution", "Exponential", "Normal", "TransformedDistribution", "Uniform"]

_TINY = 1.1920929e-07  # probabilities stay this far from 0 and 1, so that their logarithms are finite


def _as_tensor(value: Any) -> Any:
    return (
        value
        if value is None or (isinstance(value, Tensor) and value.dtype.is_float)
        else Tensor(value, dtypes.float32)
    )


def _statistic(name: str, doc: str) -> Any:
    def method(self: Distribution, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, f"_{name}")(*self.get_dist_args(*args, **kwargs))

    method.__name__, method.__doc__ = name, doc
    return method


class Distribution(Cell):
    """A subclass names its arguments, and writes `_sample`, `_log_prob` and the other methods with an underscore."""

    _argument_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, seed: int | None, dtype: DType, name: str, param: dict[str, Any]) -> None:
        super().__init__()
        self.seed, self.dtype, self.name = seed, dtype, name
        self.parameters = {key: _as_tensor(param[key]) for key in self._argument_names}

    def get_dist_type(self) -> str:
        return self.cls_name

    def get_dist_args(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The arguments: those given here, and otherwise those that the distribution was made with."""
        names, given = self._argument_names, dict(zip(self._argument_names, args, strict=False)) | kwargs
        require(
            self.name,
            len(args) <= len(names) and set(given) <= set(names),
            f"the arguments are {names}",
            list(given),
            TypeError,
        )
        values = {key: self.parameters[key] if given.get(key) is None else _as_tensor(given[key]) for key in names}
        for key, value in values.items():
            require(self.name, value is not None, f"'{key}' must be given to the distribution or to the call", None)
        return tuple(values.values())

    mean = _statistic("mean", "The mean.")
    mode = _statistic("mode", "The most likely value.")
    var = _statistic("var", "The variance.")
    entropy = _statistic("entropy", "The entropy.")

    def sd(self, *args: Any, **kwargs: Any) -> Tensor:
        """The standard deviation."""
        return ops.sqrt(self.var(*args, **kwargs))

    def sample(self: Any, shape: Sequence[int] = (), *args: Any, **kwargs: Any) -> Any:
        """Samples, with the axes `shape` before those of the arguments."""
        return self._sample(tuple(shape), *self.get_dist_args(*args, **kwargs)).astype(self.dtype)

    def log_prob(self: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The logarithm of the density, or of the probability, at `value`."""
        return self._log_prob(_as_tensor(value), *self.get_dist_args(*args, **kwargs))

    def prob(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        """The density, or the probability, at `value`."""
        return ops.exp(self.log_prob(value, *args, **kwargs))

    def cdf(self: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The probability of at most `value`."""
        return self._cdf(_as_tensor(value), *self.get_dist_args(*args, **kwargs))

    def log_cdf(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return ops.log(self.cdf(value, *args, **kwargs))

    def survival_function(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The probability of more than `value`."""
        return 1 - self.cdf(value, *args, **kwargs)

    def log_survival(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return ops.log(self.survival_function(value, *args, **kwargs))

    def kl_loss(self: Any, dist: str, *args: Any, **kwargs: Any) -> Any:
        """The Kullback-Leibler divergence from another distribution of this type, whose arguments come first."""
        require(
            self.name,
            dist == self.cls_name,
            f"the other distribution must be a {self.cls_name}",
            repr(dist),
            NotImplementedError,
        )
        count = len(self._argument_names)
        return self._kl_loss(*map(_as_tensor, args[:count]), *self.get_dist_args(*args[count:], **kwargs))

    def cross_entropy(self, dist: str, *args: Any, **kwargs: Any) -> Any:
        """The entropy plus `kl_loss`."""
        return self.kl_loss(dist, *args, **kwargs) + self.entropy(*args[len(self._argument_names) :], **kwargs)

    def construct(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, name)(*args, **kwargs)

    def _unit(self, shape: tuple[int, ...], like: Tensor) -> Tensor:
        return ops.rand(shape + like.shape, seed=self.seed)


class Normal(Distribution):
    """The normal distribution."""

    _argument_names = ("mean", "sd")

    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        seed: int | None = None,
        dtype: DType = dtypes.float32,
        name: str = "Normal",
    ) -> None:
        super().__init__(seed, dtype, name, {"mean": mean, "sd": sd})

    def _sample(self, shape: tuple[int, ...], mean: Any, sd: Any) -> Any:
        return mean + sd * ops.randn(shape + (mean + sd).shape, seed=self.seed)

    def _log_prob(self, x: Any, mean: Any, sd: Any) -> Any:
        return ops.square((x - mean) / sd) * -0.5 - ops.log(sd) - math.log(math.tau) / 2

    def _cdf(self, x: Any, mean: Any, sd: Any) -> Any:
        return ops.erfc((mean - x) / (sd * math.sqrt(2))) * 0.5

    def _mean(self, mean: Any, sd: Any) -> Any:
        return mean + ops.zeros_like(sd)

    _mode = _mean

    def _var(self, mean: Any, sd: Any) -> Any:
        return sd * sd + ops.zeros_like(mean)

    def _entropy(self, mean: Any, sd: Any) -> Any:
        return ops.log(self._var(mean, sd) * (math.tau * math.e)) * 0.5

    def _kl_loss(self, other_mean: Any, other_sd: Any, mean: Any, sd: Any) -> Any:
        return (ops.square((mean - other_mean) / other_sd) + ops.square(sd / other_sd) - 1) * 0.5 - ops.log(
            sd / other_sd
        )


class Uniform(Distribution):
    """The uniform distribution between `low` and `high`."""

    _argument_names = ("low", "high")

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        seed: int | None = None,
        dtype: DType = dtypes.float32,
        name: str = "Uniform",
    ) -> None:
        super().__init__(seed, dtype, name, {"low": low, "high": high})

    def _sample(self, shape: tuple[int, ...], low: Any, high: Any) -> Any:
        return low + (high - low) * self._unit(shape, high - low)

    def _log_prob(self, x: Any, low: Any, high: Any) -> Any:
        return ops.where((x >= low) & (x <= high), -ops.log(high - low), -math.inf)

    def _cdf(self, x: Any, low: Any, high: Any) -> Any:
        return ops.clamp((x - low) / (high - low), 0, 1)

    def _mean(self, low: Any, high: Any) -> Any:
        return (low + high) / 2

    def _var(self, low: Any, high: Any) -> Any:
        return ops.square(high - low) / 12

    def _entropy(self, low: Any, high: Any) -> Any:
        return ops.log(high - low)

    def _kl_loss(self, other_low: Any, other_high: Any, low: Any, high: Any) -> Any:
        is_within = (other_low <= low) & (high <= other_high)
        return ops.where(is_within, ops.log((other_high - other_low) / (high - low)), math.inf)


class Exponential(Distribution):
    """The waiting time for an event that happens at `rate`."""

    _argument_names = ("rate",)

    def __init__(
        self, rate: Any = None, seed: int | None = None, dtype: DType = dtypes.float32, name: str = "Exponential"
    ) -> None:
        super().__init__(seed, dtype, name, {"rate": rate})

    def _sample(self, shape: tuple[int, ...], rate: Any) -> Any:
        return -ops.log1p(-self._unit(shape, rate)) / rate

    def _log_prob(self, x: Any, rate: Any) -> Any:
        return ops.where(x >= 0, ops.log(rate) - rate * x, -math.inf)

    def _cdf(self, x: Any, rate: Any) -> Any:
        return -ops.expm1(-rate * ops.relu(x))

    _mean, _mode = staticmethod(ops.reciprocal), staticmethod(ops.zeros_like)

    def _var(self, rate: Any) -> Any:
        return 1 / (rate * rate)

    def _entropy(self, rate: Any) -> Any:
        return 1 - ops.log(rate)

    def _kl_loss(self, other: Any, rate: Any) -> Any:
        return ops.log(rate / other) + other / rate - 1


def _log(probs: Any) -> Any:
    return ops.log(ops.clamp(probs, _TINY, 1 - _TINY))


class Categorical(Distribution):
    """The classes 0, 1, ..., with the probabilities along the last axis of `probs`."""

    _argument_names = ("probs",)

    def __init__(
        self, probs: Any = None, seed: int | None = None, dtype: DType = dtypes.int32, name: str = "Categorical"
    ) -> None:
        super().__init__(seed, dtype, name, {"probs": probs})

    def _sample(self, shape: tuple[int, ...], probs: Any) -> Any:
        edges = ops.cumsum(probs, -1)
        return (edges[..., :-1] <= self._unit(shape, probs[..., :1]) * edges[..., -1:]).sum(-1)

    def _log_prob(self, x: Any, probs: Any) -> Any:
        return ops.amax(ops.where(x[..., None] == ops.arange(probs.shape[-1]), _log(probs), -math.inf), -1)

    def _cdf(self, x: Any, probs: Any) -> Any:
        return ops.where(x[..., None] >= ops.arange(probs.shape[-1]), probs, 0).sum(-1)

    def _mean(self, probs: Any) -> Any:
        return ops.sum(probs * ops.arange(probs.shape[-1]), -1, True)

    def _mode(self, probs: Any) -> Any:
        return probs.argmax(-1).astype(self.dtype)

    def _var(self, probs: Any) -> Any:
        return ops.sum(probs * ops.square(ops.arange(probs.shape[-1]) - self._mean(probs)), -1, True)

    def _entropy(self, probs: Any) -> Any:
        return -(probs * _log(probs)).sum(-1)

    def _kl_loss(self, other: Any, probs: Any) -> Any:
        return (probs * (_log(probs) - _log(other))).sum(-1)


class Bernoulli(Distribution):
    """One with the probability `probs`, and otherwise zero."""

    _argument_names = ("probs",)

    def __init__(
        self, probs: Any = None, seed: int | None = None, dtype: DType = dtypes.int32, name: str = "Bernoulli"
    ) -> None:
        super().__init__(seed, dtype, name, {"probs": probs})

    def _sample(self, shape: tuple[int, ...], probs: Any) -> Any:
        return self._unit(shape, probs) < probs

    def _log_prob(self, x: Any, probs: Any) -> Any:
        return x * _log(probs) + (1 - x) * _log(1 - probs)

    def _cdf(self, x: Any, probs: Any) -> Any:
        return (x >= 0) * (1 - probs) + (x >= 1) * probs

    def _mean(self, probs: Any) -> Any:
        return probs

    def _mode(self, probs: Any) -> Any:
        return (probs > 0.5).astype(self.dtype)

    def _var(self, probs: Any) -> Any:
        return probs * (1 - probs)

    def _entropy(self, probs: Any) -> Any:
        return -self._log_prob(probs, probs)

    def _kl_loss(self, other: Any, probs: Any) -> Any:
        return self._log_prob(probs, probs) - self._log_prob(probs, other)


class TransformedDistribution(Distribution):
    """The distribution of `bijector.forward(x)`, where `x` follows `distribution`."""

    def __init__(
        self,
        bijector: Bijector,
        distribution: Distribution,
        seed: int | None = None,
        name: str = "transformed_distribution",
    ) -> None:
        super().__init__(seed, distribution.dtype, name, {})
        require(name, seed in (None, distribution.seed), "the seed belongs to the inner distribution", seed)
        self.bijector, self.distribution = bijector, distribution

    def get_dist_args(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return self.distribution.get_dist_args(*args, **kwargs)

    def _sample(self, shape: tuple[int, ...], *args: Any) -> Any:
        return self.bijector.forward(self.distribution.sample(shape, *args))

    def _log_prob(self, x: Any, *args: Any) -> Any:
        return self.distribution.log_prob(self.bijector.inverse(x), *args) + self.bijector.inverse_log_jacobian(x)

    def _mean(self, *args: Any) -> Any:
        require(
            self.name,
            self.bijector.is_constant_jacobian,
            "the mean needs an affine bijector",
            self.bijector.name,
            NotImplementedError,
        )
        return self.bijector.forward(self.distribution.mean(*args))
