"""Feeding a dataset's rows to a network. "Sinking" them to the device is, here, just reading them ahead."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from sporeling.ir import dtypes
from sporeling.transforms.jit import jit

__all__ = ["DatasetHelper", "connect_network_with_dataset", "data_sink"]


class DatasetHelper:
    """Each iteration over it is an epoch: one pass, or in sink mode `sink_size` rows, going on where the last ended."""

    def __init__(self, dataset: Any, dataset_sink_mode: bool = True, sink_size: int = -1, epoch_num: int = 1) -> None:
        if not isinstance(dataset_sink_mode, bool) or not isinstance(sink_size, int):
            raise TypeError(
                f"The sink mode must be a bool and its size an int, but got {dataset_sink_mode!r} and {sink_size!r}."
            )
        if sink_size < 1 and sink_size != -1:
            raise ValueError(f"'sink_size' must be -1 or positive, but got {sink_size}.")
        if not hasattr(dataset, "create_tuple_iterator"):
            raise TypeError(f"The dataset must be a mindspore.dataset.Dataset, but got {type(dataset).__name__}.")
        self.dataset, self._steps = dataset, sink_size if dataset_sink_mode and sink_size > 0 else None
        if not dataset.get_dataset_size():
            raise ValueError("The dataset has no rows. Is it smaller than one batch with drop_remainder=True?")
        self._iterator = dataset.create_tuple_iterator(num_epochs=-1)
        self._endless = itertools.chain.from_iterable(itertools.repeat(self._iterator))

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self._endless, self._steps) if self._steps else iter(self._iterator)

    def skip_epochs(self, count: int) -> None:
        """Go on as a run would that has done so many."""
        if count and hasattr(self._iterator, "seek") and not self.dataset.get_init_step():
            self._iterator.seek(*divmod(count * self.sink_size(), self.dataset.get_dataset_size()))

    def sink_size(self) -> int:
        return self._steps or int(self.dataset.get_dataset_size())

    def types_shapes(self) -> tuple[list[Any], list[Any]]:
        return list(map(dtypes.from_numpy, self.dataset.output_types())), self.dataset.output_shapes()

    def release(self) -> None:
        """End the workers of an epoch that was left unfinished."""
        if hasattr(self._iterator, "stop"):
            self._iterator.stop()

    def stop_send(self) -> None:
        """Reading ahead pauses by itself when nobody takes the rows."""

    def continue_send(self) -> None:
        """Reading ahead resumes by itself."""


def connect_network_with_dataset(network: Any, dataset_helper: DatasetHelper) -> Any:
    """The helper yields the rows themselves, so the network takes them as it is."""
    return network


def data_sink(
    fn: Callable[..., Any], dataset: Any, sink_size: int = 1, jit_config: Any = None, input_signature: Any = None
) -> Callable[[], Any]:
    """A function that calls `fn` on the next `sink_size` rows, and returns the last result."""
    if sink_size == -1:
        raise ValueError("For 'data_sink', 'sink_size' must be positive, but got -1.")
    helper = DatasetHelper(dataset, True, sink_size)
    step = fn if jit_config is None else jit(fn)

    def run() -> Any:
        for row in helper:
            result = step(*row)
        return result

    return run
