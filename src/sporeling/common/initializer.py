"""Ways to fill a new weight. They work on NumPy arrays, so building a network records no operations."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporeling.common.seed import fresh_generator
from sporeling.ir import Abstract, Array, DType, dtypes
from sporeling.tensor import Buffer, Tensor

__all__ = [
    "Constant", "Dirac", "HeNormal", "HeUniform", "Identity", "Initializer", "Normal", "One", "Orthogonal", "Sparse",
    "TruncatedNormal", "Uniform", "VarianceScaling", "XavierNormal", "XavierUniform", "Zero", "initializer",
]  # fmt: skip

_INITIALIZER_ALIAS: dict[str, type[Initializer]] = {}


class Initializer:
    """A subclass writes `_initialize`, which fills an array in place."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs
        self.seed: int | None = None

    def _initialize(self, arr: Array) -> None:
        raise NotImplementedError(f"'{type(self).__name__}' must define '_initialize'.")

    def __call__(self, arr: Array) -> None:
        return self._initialize(arr)

    def _generator(self) -> np.random.Generator:
        return fresh_generator() if self.seed is None else np.random.default_rng(self.seed)

    def _normal(self, arr: Array, sigma: float, mean: float = 0.0) -> None:
        arr[...] = self._generator().standard_normal(arr.shape, _drawn_as(arr)) * sigma + mean

    def _uniform(self, arr: Array, bound: float) -> None:
        arr[...] = self._generator().random(arr.shape, _drawn_as(arr)) * (2 * bound) - bound

    def _truncated(self, arr: Array, sigma: float, mean: float, low: float, high: float) -> None:
        """Normal, within `low` and `high`. Inverting the distribution function takes any interval in one pass."""
        from scipy.special import ndtr, ndtri  # late: it is slow to import

        quantiles = self._generator().uniform(ndtr((low - mean) / sigma), ndtr((high - mean) / sigma), arr.shape)
        arr[...] = np.clip(ndtri(quantiles) * sigma + mean, low, high)

    def _need_rank(self, arr: Array, low: int, high: float = math.inf) -> None:
        if not low <= arr.ndim <= high:
            ranks = low if low == high else f"{low} or more" if high == math.inf else f"{low} to {high}"
            raise ValueError(f"For '{type(self).__name__}', the shape needs {ranks} dimensions, but got {arr.shape}.")


def _drawn_as(arr: Array) -> Any:
    return np.float64 if arr.dtype == np.float64 else np.float32


def _register(*aliases: str) -> Callable[[type[Initializer]], Any]:
    """Let strings name an initializer: its class name in lower case, and `aliases`."""

    def register(cls: type[Initializer]) -> type[Initializer]:
        _INITIALIZER_ALIAS.update(dict.fromkeys((cls.__name__.lower(), *aliases), cls))
        return cls

    return register


def _assignment(arr: Array, num: Any) -> Array:
    arr[...] = num
    return arr


def _calculate_fan_in_and_fan_out(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) < 2:
        raise ValueError(f"Fan-in and fan-out need two or more dimensions, but the shape is {tuple(shape)}.")
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


def _calculate_correct_fan(shape: Sequence[int], mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"The mode must be 'fan_in' or 'fan_out', but got {mode!r}.")
    return _calculate_fan_in_and_fan_out(shape)[mode.lower() == "fan_out"]


def _calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    gains = {
        "tanh": 5 / 3,
        "relu": math.sqrt(2),
        "leaky_relu": math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2)),
    }
    if nonlinearity in ("linear", "sigmoid") or nonlinearity.startswith("conv"):
        return 1.0
    if nonlinearity not in gains:
        raise ValueError(f"The nonlinearity must be linear, sigmoid, {', '.join(gains)}, but got {nonlinearity!r}.")
    return gains[nonlinearity]


@_register("zeros")
class Zero(Initializer):
    """All zeros."""

    def _initialize(self, arr: Array) -> None:
        arr[...] = 0


@_register("ones")
class One(Initializer):
    """All ones."""

    def _initialize(self, arr: Array) -> None:
        arr[...] = 1


class Constant(Initializer):
    """A number, or an array that broadcasts."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _initialize(self, arr: Array) -> None:
        arr[...] = self.value


@_register()
class Uniform(Initializer):
    """Uniform between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _initialize(self, arr: Array) -> None:
        self._uniform(arr, self.scale)


@_register()
class Normal(Initializer):
    """Normal, with the standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        super().__init__(sigma=sigma, mean=mean)
        self.sigma, self.mean = sigma, mean

    def _initialize(self, arr: Array) -> None:
        self._normal(arr, self.sigma, self.mean)


@_register()
class TruncatedNormal(Normal):
    """Normal, with every value between `a` and `b`."""

    def __init__(self, sigma: float = 0.01, mean: float = 0.0, a: float = -2.0, b: float = 2.0) -> None:
        super().__init__(sigma, mean)
        self.a, self.b = a, b

    def _initialize(self, arr: Array) -> None:
        self._truncated(arr, self.sigma, self.mean, self.a, self.b)


class _Xavier(Initializer):
    def __init__(self, gain: float = 1) -> None:
        super().__init__(gain=gain)
        self.gain = gain

    def _sigma(self, arr: Array) -> float:
        return self.gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(arr.shape)), 1))


class _He(Initializer):
    def __init__(self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> None:
        super().__init__(negative_slope=negative_slope, mode=mode, nonlinearity=nonlinearity)
        self.negative_slope, self.mode, self.nonlinearity = negative_slope, mode, nonlinearity

    def _sigma(self, arr: Array) -> float:
        fan = _calculate_correct_fan(arr.shape, self.mode)
        return _calculate_gain(self.nonlinearity, self.negative_slope) / math.sqrt(max(fan, 1))


@_register("xavier_uniform")
class XavierUniform(_Xavier):
    """Uniform, with the variance `2 * gain**2 / (fan_in + fan_out)`."""

    def _initialize(self, arr: Array) -> None:
        self._uniform(arr, math.sqrt(3) * self._sigma(arr))


@_register("xavier_normal")
class XavierNormal(_Xavier):
    """Normal, with the variance `2 * gain**2 / (fan_in + fan_out)`."""

    def _initialize(self, arr: Array) -> None:
        self._normal(arr, self._sigma(arr))


@_register("he_uniform")
class HeUniform(_He):
    """Uniform, with the variance that keeps a signal's size through `nonlinearity`."""

    def _initialize(self, arr: Array) -> None:
        self._uniform(arr, math.sqrt(3) * self._sigma(arr))


@_register("he_normal")
class HeNormal(_He):
    """Normal, with the variance that keeps a signal's size through `nonlinearity`."""

    def _initialize(self, arr: Array) -> None:
        self._normal(arr, self._sigma(arr))


@_register()
class VarianceScaling(Initializer):
    """Values with the variance `scale / fan`."""

    def __init__(self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal") -> None:
        super().__init__(scale=scale, mode=mode, distribution=distribution)
        modes, distributions = ("fan_in", "fan_out", "fan_avg"), ("uniform", "truncated_normal", "untruncated_normal")
        if scale <= 0 or mode not in modes or distribution not in distributions:
            raise ValueError(
                f"For 'VarianceScaling', 'scale' must be positive, 'mode' one of {modes} and 'distribution' one of "
                f"{distributions}, but got {scale}, {mode!r} and {distribution!r}."
            )
        self.scale, self.mode, self.distribution = scale, mode, distribution

    def _initialize(self, arr: Array) -> None:
        fans = _calculate_fan_in_and_fan_out(arr.shape)
        sigma = math.sqrt(
            self.scale / max(1, sum(fans) / 2 if self.mode == "fan_avg" else fans[self.mode == "fan_out"])
        )
        if self.distribution == "uniform":
            self._uniform(arr, math.sqrt(3) * sigma)
        elif self.distribution == "untruncated_normal":
            self._normal(arr, sigma)
        else:
            sigma /= 0.87962566103423978  # the spread that is left of a unit normal cut at two
            self._truncated(arr, sigma, 0, -2 * sigma, 2 * sigma)


@_register()
class Identity(Initializer):
    """The identity matrix."""

    def _initialize(self, arr: Array) -> None:
        self._need_rank(arr, 2, 2)
        arr[...] = np.eye(*arr.shape)


@_register()
class Sparse(Initializer):
    """Normal, with the share `sparsity` of each column zero."""

    def __init__(self, sparsity: float, sigma: float = 0.01) -> None:
        super().__init__(sparsity=sparsity, sigma=sigma)
        self.sparsity, self.sigma = sparsity, sigma

    def _initialize(self, arr: Array) -> None:
        self._need_rank(arr, 2, 2)
        self._normal(arr, self.sigma)
        arr[self._generator().permuted(np.indices(arr.shape)[0], axis=0) < math.ceil(self.sparsity * len(arr))] = 0


@_register()
class Dirac(Initializer):
    """Filters with which a convolution passes its input on unchanged."""

    def __init__(self, groups: int = 1) -> None:
        super().__init__(groups=groups)
        self.groups = groups

    def _initialize(self, arr: Array) -> None:
        self._need_rank(arr, 3, 5)
        if len(arr) % self.groups:
            raise ValueError(f"For 'Dirac', {self.groups} groups must divide the first axis of the shape {arr.shape}.")
        arr[...] = 0
        centre = tuple(n // 2 for n in arr.shape[2:])
        arr[:, :, *centre] = np.tile(np.eye(len(arr) // self.groups, arr.shape[1]), (self.groups, 1))


@_register()
class Orthogonal(Initializer):
    """A random matrix with orthonormal rows or columns, times `gain`. Axes after the first count as one."""

    def __init__(self, gain: float = 1.0) -> None:
        super().__init__(gain=gain)
        self.gain = gain

    def _initialize(self, arr: Array) -> None:
        self._need_rank(arr, 2)
        rows, columns = len(arr), math.prod(arr.shape[1:])
        q, r = np.linalg.qr(self._generator().standard_normal((max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diag(r)) * self.gain  # the signs make every such matrix equally likely
        arr[...] = (q.T if rows < columns else q).reshape(arr.shape)


Init = Tensor | Initializer | str | float


def initializer(init: Init, shape: int | Sequence[int] | None = None, dtype: DType = dtypes.float32) -> Tensor:
    """A tensor filled by an Initializer, the name of one, or a number. A Tensor is returned as it is."""
    sizes = None if shape is None else tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if isinstance(init, Tensor):
        if sizes not in (None, init.shape):
            raise ValueError(f"For 'initializer', 'init' must have the shape {sizes}, but got {init.shape}.")
        return init
    if isinstance(init, str):
        if init.lower() not in _INITIALIZER_ALIAS:
            raise ValueError(f"For 'initializer', 'init' must be one of {list(_INITIALIZER_ALIAS)}, but got {init!r}.")
        init = _INITIALIZER_ALIAS[init.lower()]()
    elif isinstance(init, numbers.Number):
        init = Constant(init)
    if not isinstance(init, Initializer):
        raise TypeError(
            f"For 'initializer', 'init' must be a Tensor, Initializer, str or number, but got {init!r:.80}."
        )
    if sizes is None or not all(isinstance(n, int | np.integer) and n >= 0 for n in sizes):
        raise ValueError(f"For 'initializer', the shape must be integers that are not negative, but got {shape}.")
    buffer = Buffer.empty(Abstract(tuple(map(int, sizes)), dtype))
    buffer.array[...] = 0  # a user's initializer may fill only a part
    init(buffer.array)
    return Tensor._holding(buffer)
