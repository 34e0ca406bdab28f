"""Operations on each row by itself."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sporeling.dataset import checks, randomness
from sporeling.dataset.base import Dataset, Names
from sporeling.dataset.stream import Crew, Row, Run, Stream
from sporeling.dataset.transforms.base import Compose
from sporeling.dataset.values import as_column


def worker_count(owner: object, num_parallel_workers: int | None) -> int | None:
    if num_parallel_workers is None:
        return None
    return checks.integer(owner, "num_parallel_workers", num_parallel_workers, 1)


class Rewiring:
    """Which columns a function takes, and where its results go: in their place or, if their number differs, first."""

    def __init__(self, operation: str, dataset: Dataset, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.operation, self.outputs = operation, list(outputs or inputs)
        self.inputs, names = dataset._positions(operation, inputs), dataset.get_col_names()
        if len(self.inputs) == len(self.outputs):
            self.order = [len(names) + self.inputs.index(n) if n in self.inputs else n for n in range(len(names))]
        else:
            self.order = [len(names) + n for n in range(len(self.outputs))]
            self.order += [n for n in range(len(names)) if n not in self.inputs]
        self.names: list[str] = list(self.merge(names, self.outputs))
        if len(set(self.names)) < len(self.names):
            raise RuntimeError(f"For '{operation}', the result would have two columns of one name: {self.names}.")

    def merge(self, row: Sequence[Any], results: Sequence[Any]) -> Row:
        if len(results) != len(self.outputs):
            raise RuntimeError(
                f"For '{self.operation}', the function returned {len(results)} columns, but the 'output_columns' "
                f"are {self.outputs}."
            )
        both = (*row, *results)
        return tuple([both[n] for n in self.order])


class RowwiseDataset(Dataset):
    def get_dataset_size(self) -> int:
        return self.children[0].get_dataset_size()


class MapDataset(RowwiseDataset):
    def __init__(
        self,
        input_dataset: Dataset,
        operations: Any,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        num_parallel_workers: int | None = None,
        python_multiprocessing: bool = False,
    ) -> None:
        super().__init__(input_dataset)
        self._steps = Compose(operations if isinstance(operations, list | tuple) else [operations])
        self._inputs = checks.names("map", "input_columns", input_columns)
        self._outputs = checks.names("map", "output_columns", output_columns)
        workers = worker_count("map", num_parallel_workers)
        checks.instance("map", "python_multiprocessing", python_multiprocessing, bool)
        self._crew = Crew.builtin(workers) if self._steps.is_builtin else Crew.users(workers, python_multiprocessing)

    @functools.cached_property
    def _rewiring(self) -> Rewiring:
        return Rewiring("map", self.children[0], self._inputs or self.children[0].get_col_names()[:1], self._outputs)

    def get_col_names(self) -> list[str]:
        return list(self._rewiring.names)

    def _stream(self, run: Run) -> Stream:
        source, crew = self.children[0]._stream(run).then(run, self._crew)
        wiring, steps, fetch, fetch_many = self._rewiring, self._steps, source.work, source.bulk
        # The same random transforms on an image and, in another map, on its mask make the same choices.
        random_steps = [type(step).__name__ for step in steps.transforms if getattr(step, "is_random", True)]
        salt = zlib.crc32(" ".join(random_steps).encode()) << 64

        def work(key: int, payload: Any) -> Row:
            row = fetch(key, payload)
            with randomness.seeded(key + salt):
                results = steps.run(tuple([row[n] for n in wiring.inputs]))
            # The user's function may hand out one array again and again, or write to it later.
            return wiring.merge(row, [as_column(result, not steps.is_builtin) for result in results])

        def bulk(payloads: list[Any]) -> Row:
            assert fetch_many is not None
            batch = fetch_many(payloads)
            return wiring.merge(batch, [steps.on_batch(batch[wiring.inputs[0]])])

        in_bulk = fetch_many and steps.takes_batches and len(wiring.inputs) == 1
        return Stream(source.items, work, crew, bulk if in_bulk else None, source.is_indexed)


class FilterDataset(Dataset):
    def __init__(
        self,
        input_dataset: Dataset,
        predicate: Callable[..., Any],
        input_columns: Names | None = None,
        num_parallel_workers: int | None = None,
    ) -> None:
        super().__init__(input_dataset)
        self._predicate = checks.function("filter", "predicate", predicate)
        self._inputs = checks.names("filter", "input_columns", input_columns)
        worker_count("filter", num_parallel_workers)

    def _stream(self, run: Run) -> Stream:
        inputs = self._positions("filter", self._inputs or self.get_col_names())
        rows = self.children[0]._stream(run).rows(run)
        return Stream(run.keyed(row for row in rows if np.asarray(self._predicate(*[row[n] for n in inputs])).item()))


class ProjectDataset(RowwiseDataset):
    def __init__(self, input_dataset: Dataset, columns: Names) -> None:
        super().__init__(input_dataset)
        self._columns = checks.names(
            "project", "columns", checks.instance("project", "columns", columns, str, list, tuple)
        )

    def get_col_names(self) -> list[str]:
        return list(self._columns)

    def _stream(self, run: Run) -> Stream:
        source, kept = self.children[0]._stream(run), self.children[0]._positions("project", self._columns)

        def projected(make: Callable[..., Row]) -> Callable[..., Row]:
            return lambda *item: tuple(map(make(*item).__getitem__, kept))

        bulk = source.bulk and projected(source.bulk)
        return replace(source, work=projected(source.work), crew=source.crew or Crew(), bulk=bulk)


class RenameDataset(RowwiseDataset):
    def __init__(self, input_dataset: Dataset, input_columns: Names, output_columns: Names) -> None:
        super().__init__(input_dataset)
        self._old = checks.names("rename", "input_columns", input_columns)
        self._new = checks.names("rename", "output_columns", output_columns)
        checks.require(len(self._old) == len(self._new), "rename", "output_columns", "one for each input", self._new)

    @functools.cached_property
    def _names(self) -> list[str]:
        return Rewiring("rename", self.children[0], self._old, self._new).names

    def get_col_names(self) -> list[str]:
        return list(self._names)

    def _stream(self, run: Run) -> Stream:
        return self.children[0]._stream(run)
