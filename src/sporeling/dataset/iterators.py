"""Reading a dataset, one epoch after another."""

from __future__ import annotations

import itertools
from collections.abc import Generator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from sporeling.dataset import checks, randomness
from sporeling.dataset.stream import Row, Run
from sporeling.dataset.values import as_tensor

if TYPE_CHECKING:
    from sporeling.dataset.base import Dataset


class TupleIterator:
    """Yields each row as a list. It stops at the end of an epoch, and then goes on with the next."""

    def __init__(self, dataset: Dataset, num_epochs: int = -1, output_numpy: bool = False) -> None:
        checks.require(checks.integer(self, "num_epochs", num_epochs, -1), self, "num_epochs", "-1 or positive", 0)
        self._dataset, self._epochs_left = dataset, num_epochs
        self._wants_arrays = checks.instance(self, "output_numpy", output_numpy, bool)
        self._names = dataset.get_col_names()
        self._rows: Generator[Row, None, None] | None = None
        self._is_fresh, self._salt = False, randomness.numpy_state()
        self._epoch = self._skipped = 0
        if dataset.get_init_step():
            self.seek(*divmod(dataset.get_init_step(), dataset.get_dataset_size()))

    def seek(self, epoch: int, row: int = 0) -> None:
        """Go on from there, with the order and the random transforms that an unbroken run would have."""
        self.stop()
        self._epoch, self._skipped = epoch, row

    def stop(self) -> None:
        """Abandon this epoch, and end its workers."""
        if self._rows is not None:
            self._rows.close()
        self._rows = None

    def get_col_names(self) -> list[str]:
        return self._names

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._rows is None:
            self._rows = self._start()
        try:
            row = next(self._rows)
        except BaseException:
            self._rows = None
            raise
        return list(row) if self._wants_arrays else [as_tensor(value, self._is_fresh) for value in row]

    def _start(self) -> Generator[Row, None, None]:
        if not self._epochs_left:
            raise RuntimeError("This iterator has given all of its epochs: create it with a larger 'num_epochs'.")
        run = Run.of(self._epoch, self._salt)
        stream = self._dataset._stream(run)
        if self._skipped:
            stream = replace(stream, items=itertools.islice(stream.items, self._skipped, None))
        self._epochs_left, self._epoch, self._skipped = self._epochs_left - 1, self._epoch + 1, 0
        self._is_fresh = stream.is_fresh
        return stream.prefetched(run)


class DictIterator(TupleIterator):
    """Yields each row as a dict."""

    def __next__(self) -> Any:
        return dict(zip(self._names, super().__next__(), strict=True))
