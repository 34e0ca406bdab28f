"""What a metric is."""

import abc
import functools
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np

from sporeling.ir import Array
from sporeling.tensor import Tensor

Update = TypeVar("Update", bound=Callable[..., Any])


def rearrange_inputs(func: Update) -> Update:
    """Decorates `update`, so that it gets the inputs that `set_indexes` chose."""

    @functools.wraps(func)
    def update(self: Any, *inputs: Any) -> Any:
        return func(self, *([inputs[n] for n in self.indexes] if self.indexes else inputs))

    return cast(Update, update)


class Metric(abc.ABC):
    """`update` takes batch after batch, `eval` gives the result so far, and `clear` starts again."""

    _indexes: list[int] | None = None

    def __init__(self) -> None:  # noqa: B027  (subclasses call it)
        pass

    @property
    def indexes(self) -> list[int] | None:
        return self._indexes

    def set_indexes(self, indexes: list[int]) -> Self:
        """Choose and order the inputs of `update`."""
        if not isinstance(indexes, list) or not all(isinstance(n, int) for n in indexes):
            raise ValueError(f"For 'set_indexes', 'indexes' must be a list of int, but got {indexes!r}.")
        self._indexes = indexes
        return self

    def _convert_data(self, data: Any) -> Array:
        if not isinstance(data, Tensor | list | np.ndarray):
            raise TypeError(
                f"For '{type(self).__name__}', an input must be a Tensor, a list or an array, but got {data!r:.60}."
            )
        array = np.array(data)
        return array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array

    def __call__(self, *inputs: Any) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()

    @abc.abstractmethod
    def clear(self) -> None: ...

    @abc.abstractmethod
    def update(self, *inputs: Any) -> None: ...

    @abc.abstractmethod
    def eval(self) -> Any: ...


class SummedMetric(Metric):
    """A metric whose state is a sum over batches of what `_measure` returns. Lists add up too."""

    _inputs = 2
    _totals: tuple[Any, ...] | None = None

    @abc.abstractmethod
    def _measure(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]: ...

    def _result(self, *totals: Any) -> Any:
        total, count = totals
        return np.float64(total / count)

    def _require(self, condition: object, wanted: str, got: object) -> None:
        if not condition:
            raise ValueError(f"For '{type(self).__name__}', {wanted}, but got {got!s:.100}.")

    def _require_one_shape(self, y_pred: Array, y: Array) -> None:
        self._require(y_pred.shape == y.shape, "predictions and labels must have one shape", (y_pred.shape, y.shape))

    def clear(self) -> None:
        self._totals = None

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        self._require(len(inputs) == self._inputs, f"'update' needs {self._inputs} inputs", len(inputs))
        parts = self._measure(*map(self._convert_data, inputs))
        self._totals = parts if self._totals is None else tuple(a + b for a, b in zip(self._totals, parts, strict=True))

    def eval(self) -> Any:
        if self._totals is None:
            raise RuntimeError(f"For '{type(self).__name__}', there are no samples: call 'update' before 'eval'.")
        return self._result(*self._totals)
