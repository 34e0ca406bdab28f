"""What a transform is, and the transforms that are made of others."""

from collections.abc import Callable, Sequence
from typing import Any

from sporeling.dataset import checks
from sporeling.dataset.randomness import rng
from sporeling.dataset.values import as_column
from sporeling.ir import Array

__all__ = ["Compose", "PyTensorOperation", "RandomApply", "RandomChoice", "RandomOrder", "TensorOperation"]

Step = Callable[..., Any]


class Transform:
    """A function of columns, for `map` or to call directly. Several results are a tuple."""

    is_random = False
    takes_batches = False  # `on_batch` gives the stacked results for stacked inputs

    @property
    def is_builtin(self) -> bool:
        """Whether only our code runs, which is safe in any number of threads."""
        return type(self).__module__.startswith("sporeling.")

    def __call__(self, *columns: Any) -> Any:
        return self._apply(*[as_column(column) for column in columns])

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def on_batch(self, batch: Array) -> Array:
        return self(batch)  # type: ignore[no-any-return]

    def _refuse(self, wanted: str, got: object) -> RuntimeError:
        return RuntimeError(f"For '{type(self).__name__}', the input must be {wanted}, but got {got}.")


TensorOperation = PyTensorOperation = Transform


class Compose(Transform):
    """The transforms or functions in turn."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        checks.instance(self, "transforms", transforms, list, tuple)
        checks.require(transforms, self, "transforms", "a list that is not empty", transforms)
        self.transforms = [checks.function(self, "transforms", step) for step in transforms]
        self.is_random = type(self) is not Compose or any(getattr(step, "is_random", True) for step in transforms)
        self._has_only_builtins = all(isinstance(step, Transform) and step.is_builtin for step in transforms)
        batched = all(getattr(step, "takes_batches", False) for step in transforms)
        self.takes_batches = batched and self._has_only_builtins and not self.is_random

    @property
    def is_builtin(self) -> bool:
        return self._has_only_builtins and super().is_builtin

    def _chosen(self) -> Sequence[Step]:
        return self.transforms

    def run(self, columns: tuple[Any, ...]) -> tuple[Any, ...]:
        for step in self._chosen():
            result = step(*columns)
            columns = result if isinstance(result, tuple) else (result,)
        return columns

    def __call__(self, *columns: Any) -> Any:
        results = self.run(columns)
        return results[0] if len(results) == 1 else results

    def on_batch(self, batch: Array) -> Array:
        for step in self.transforms:
            assert isinstance(step, Transform)
            batch = step.on_batch(batch)
        return batch


class RandomApply(Compose):
    """All of the transforms with probability `prob`, and otherwise none."""

    def __init__(self, transforms: Sequence[Step], prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = checks.number(self, "prob", prob, 0, 1)

    def _chosen(self) -> Sequence[Step]:
        return self.transforms if rng().random() < self.prob else ()


class RandomChoice(Compose):
    def _chosen(self) -> Sequence[Step]:
        return [rng().choice(self.transforms)]


class RandomOrder(Compose):
    def _chosen(self) -> Sequence[Step]:
        return rng().sample(self.transforms, len(self.transforms))
