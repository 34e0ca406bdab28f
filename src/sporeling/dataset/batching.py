"""Operations that stack rows."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sporeling.dataset import checks, randomness
from sporeling.dataset.base import Dataset, Names
from sporeling.dataset.mapping import Rewiring, worker_count
from sporeling.dataset.stream import Crew, Item, Row, Run, Stream
from sporeling.dataset.transforms.arrays import pad_end
from sporeling.dataset.values import as_column
from sporeling.ir import Array

PadInfo = Mapping[str, tuple[Sequence[int | None] | None, Any] | None]  # for a column: its shape and the filling


@dataclass(frozen=True)
class BatchInfo:
    batch_num: int = 0
    epoch_num: int = 0

    def get_batch_num(self) -> int:
        return self.batch_num

    def get_epoch_num(self) -> int:
        return self.epoch_num


def stack(name: str, values: Sequence[Any]) -> Any:
    if isinstance(values[0], dict):
        return {key: stack(f"{name}.{key}", [value[key] for value in values]) for key in values[0]}
    try:
        return np.array(values, order="C")
    except ValueError:
        shapes = list(dict.fromkeys(np.shape(value) for value in values))
        raise RuntimeError(
            f"For 'batch', the rows of the column '{name}' must have one shape, but got {shapes[:4]}. "
            "Resize or pad them, or use 'padded_batch'."
        ) from None


def _pad_and_stack(names: list[str], rows: Sequence[Row], pad_info: PadInfo, unknown: int | None = None) -> Row:
    """A dimension given as None becomes `unknown`, or else the largest in the batch."""

    def padded(name: str, values: Sequence[Array]) -> Sequence[Array]:
        if pad_info and name not in pad_info:
            return values
        shape, filling = pad_info.get(name) or (None, None)
        largest = [max(sizes) for sizes in zip(*(value.shape for value in values), strict=True)]
        if shape is not None and len(shape) != len(largest):
            raise RuntimeError(f"The column '{name}' has rank {len(largest)}, so it cannot be padded to {shape}.")
        sizes = [
            size if size not in (None, -1) else unknown or most
            for size, most in zip(shape or [None] * len(largest), largest, strict=True)
        ]
        return [pad_end(value, sizes, filling) for value in values]

    return tuple(stack(name, padded(name, values)) for name, values in zip(names, zip(*rows, strict=True), strict=True))


class BatchDataset(Dataset):
    """`per_batch_map` takes a list for each input column and a BatchInfo, and returns a list for each output."""

    def __init__(
        self,
        input_dataset: Dataset,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: Any = None,
    ) -> None:
        super().__init__(input_dataset)
        self.batch_size = batch_size if callable(batch_size) else checks.integer("batch", "batch_size", batch_size, 1)
        self.drop_remainder = checks.instance("batch", "drop_remainder", drop_remainder, bool)
        self._per_batch_map = per_batch_map and checks.function("batch", "per_batch_map", per_batch_map)
        self._inputs = checks.names("batch", "input_columns", input_columns)
        self._outputs = checks.names("batch", "output_columns", output_columns)
        unused = not per_batch_map and (self._inputs or self._outputs)
        checks.require(not unused, "batch", "per_batch_map", "given along with input or output columns", None)
        workers = worker_count("batch", num_parallel_workers)
        self._crew = Crew.users(workers, python_multiprocessing) if per_batch_map else Crew()

    def get_batch_size(self) -> int:
        return -1 if callable(self.batch_size) else self.batch_size

    def get_dataset_size(self) -> int:
        if callable(self.batch_size):
            return self._counted_size
        whole, rest = divmod(self.children[0].get_dataset_size(), self.batch_size)
        return whole + bool(rest and not self.drop_remainder)

    def get_col_names(self) -> list[str]:
        return list(self._rewiring.names)

    @functools.cached_property
    def _rewiring(self) -> Rewiring:
        return Rewiring("batch", self.children[0], self._inputs or self.children[0].get_col_names(), self._outputs)

    def _only_stacks(self) -> bool:
        return self._per_batch_map is None

    def _groups(self, items: Iterator[Item], epoch: int) -> Iterator[Item]:
        for number in itertools.count():
            info = BatchInfo(number, epoch)
            if callable(size := self.batch_size):
                size = checks.integer("batch", "batch_size", size(info), 1)
            group = list(itertools.islice(items, size))
            if len(group) < (size if self.drop_remainder else 1):
                return
            yield group[0][0], (info, group)

    def _collate(self, wiring: Rewiring, rows: list[Row], info: BatchInfo) -> Row:
        columns: Sequence[Any] = list(zip(*rows, strict=True))
        if self._per_batch_map:
            results = self._per_batch_map(*[list(columns[n]) for n in wiring.inputs], info)
            results = results if isinstance(results, tuple) else (results,)
            columns = wiring.merge(columns, [_listed(result) for result in results])
        return tuple(
            as_column(values, True) if isinstance(values, dict | np.ndarray) else stack(name, values)
            for name, values in zip(wiring.names, columns, strict=True)
        )

    def _stream(self, run: Run) -> Stream:
        source, crew = self.children[0]._stream(run).then(run, self._crew)
        wiring, fetch, fetch_many = self._rewiring, source.work, source.bulk if self._only_stacks() else None

        def work(key: int, payload: tuple[BatchInfo, list[Item]]) -> Row:
            info, group = payload
            if fetch_many:
                return fetch_many([item[1] for item in group])
            rows = list(itertools.starmap(fetch, group))
            with randomness.seeded(key):
                return self._collate(wiring, rows, info)

        return Stream(self._groups(source.items, run.epoch), work, crew, is_indexed=source.is_indexed, is_fresh=True)


def _listed(values: Any) -> Any:
    return [as_column(value) for value in values] if isinstance(values, list | tuple) else as_column(values)


class PaddedBatchDataset(BatchDataset):
    def __init__(
        self,
        input_dataset: Dataset,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: PadInfo | None = None,
    ) -> None:
        super().__init__(input_dataset, batch_size, drop_remainder, num_parallel_workers)
        self._pad_info = checks.instance("padded_batch", "pad_info", pad_info or {}, dict)

    def _only_stacks(self) -> bool:
        return False

    def _collate(self, wiring: Rewiring, rows: list[Row], info: BatchInfo) -> Row:
        return _pad_and_stack(wiring.names, rows, self._pad_info)

    def _stream(self, run: Run) -> Stream:
        self._positions("padded_batch", list(self._pad_info))
        return super()._stream(run)


class BucketBatchByLengthDataset(Dataset):
    def __init__(
        self,
        input_dataset: Dataset,
        column_names: Names,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        element_length_function: Callable[..., int] | None,
        pad_info: PadInfo | None,
        pad_to_bucket_boundary: bool,
        drop_remainder: bool,
    ) -> None:
        super().__init__(input_dataset)
        name = "bucket_batch_by_length"
        self._columns = checks.names(name, "column_names", column_names)
        self._bounds = [checks.integer(name, "bucket_boundaries", bound, 1) for bound in bucket_boundaries]
        self._sizes = [checks.integer(name, "bucket_batch_sizes", size, 1) for size in bucket_batch_sizes]
        increasing = self._bounds and self._bounds == sorted(set(self._bounds))
        checks.require(increasing, name, "bucket_boundaries", "strictly increasing", self._bounds)
        fits = len(self._sizes) == len(self._bounds) + 1
        checks.require(fits, name, "bucket_batch_sizes", "one longer than 'bucket_boundaries'", self._sizes)
        measurable = element_length_function or len(self._columns) == 1
        checks.require(measurable, name, "column_names", "one column, unless a length function is given", column_names)
        self._length = element_length_function or len
        self._pad_info = checks.instance(name, "pad_info", pad_info or {}, dict)
        self._to_boundary = checks.instance(name, "pad_to_bucket_boundary", pad_to_bucket_boundary, bool)
        self._drop_remainder = checks.instance(name, "drop_remainder", drop_remainder, bool)

    def _batches(self, rows: Iterator[Row]) -> Iterator[Row]:
        names, inputs = self.get_col_names(), self._positions("bucket_batch_by_length", self._columns)
        buckets: list[list[Row]] = [[] for _ in self._sizes]

        def emptied(number: int) -> Row:
            if self._to_boundary and number == len(self._bounds):
                raise RuntimeError(f"A row is at least {self._bounds[-1]} long, so it has no boundary to be padded to.")
            bucket, buckets[number] = buckets[number], []
            return _pad_and_stack(
                names, bucket, self._pad_info, self._bounds[number] - 1 if self._to_boundary else None
            )

        for row in rows:
            number = bisect.bisect_right(self._bounds, int(self._length(*[row[n] for n in inputs])))
            buckets[number].append(row)
            if len(buckets[number]) == self._sizes[number]:
                yield emptied(number)
        yield from (emptied(number) for number, bucket in enumerate(buckets) if bucket and not self._drop_remainder)

    def _stream(self, run: Run) -> Stream:
        return Stream(run.keyed(self._batches(self.children[0]._stream(run).rows(run))), is_fresh=True)
