"""Dataset: a description of rows. Its methods return new datasets, and nothing is read until it is iterated."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.iterators import DictIterator, TupleIterator
from sporeling.dataset.stream import Row, Run, Stream
from sporeling.formats.atomic import StrPath

Names = str | Sequence[str]


class Dataset:
    def __init__(self, *children: Dataset) -> None:
        self.children = [checks.instance(self, "dataset", child, Dataset) for child in children]
        self._init_step = 0

    def _stream(self, run: Run) -> Stream:
        raise NotImplementedError

    def _positions(self, operation: str, columns: Sequence[str]) -> list[int]:
        names = self.get_col_names()
        if unknown := [name for name in columns if name not in names]:
            raise RuntimeError(f"For '{operation}', the dataset has the columns {names}, and not {unknown}.")
        return [names.index(name) for name in columns]

    @functools.cached_property
    def _counted_size(self) -> int:
        return sum(1 for _ in self._stream(Run.of(0)).items)

    @functools.cached_property
    def _first_row(self) -> Row:
        return tuple(next(TupleIterator(self, 1, output_numpy=True), ()))

    # What the dataset is like

    def get_col_names(self) -> list[str]:
        return self.children[0].get_col_names()

    def get_dataset_size(self) -> int:
        """The rows in an epoch. Where they have to be counted, that is done once."""
        return self._counted_size

    def __len__(self) -> int:
        return self.get_dataset_size()

    def __bool__(self) -> bool:
        return True  # `if dataset:` must not count its rows

    def output_shapes(self, estimate: bool = False) -> list[list[int | None]]:
        """The shapes of the first row. With `estimate`, a dimension that varies over the first rows is None."""
        rows = list(TupleIterator(self.take(16), 1, output_numpy=True)) if estimate else [self._first_row]
        return [
            [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*map(np.shape, column), strict=True)]
            for column in zip(*rows, strict=True)
        ]

    def output_types(self) -> list[np.dtype[Any]]:
        return [np.asarray(value).dtype for value in self._first_row]

    def get_batch_size(self) -> int:
        return self.children[0].get_batch_size() if self.children else 1

    def get_repeat_count(self) -> int:
        return self.children[0].get_repeat_count() if self.children else 1

    def num_classes(self) -> int | None:
        return self.children[0].num_classes() if self.children else None

    def get_class_indexing(self) -> dict[str, Any]:
        return self.children[0].get_class_indexing() if self.children else {}

    # Reading

    def create_tuple_iterator(
        self, columns: Names | None = None, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> TupleIterator:
        return TupleIterator(self if columns is None else self.project(columns), num_epochs, output_numpy)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> DictIterator:
        return DictIterator(self, num_epochs, output_numpy)

    def __iter__(self) -> TupleIterator:
        return TupleIterator(self, 1)

    def set_init_step(self, init_step: int) -> None:
        """Make new iterators start at that row, counted over all epochs."""
        self._init_step = checks.integer("set_init_step", "init_step", init_step)

    def get_init_step(self) -> int:
        return self._init_step or (self.children[0].get_init_step() if len(self.children) == 1 else 0)

    def reset(self) -> None:
        """A dataset keeps no position, so each new iterator starts afresh as it is."""

    def save(self, file_name: StrPath, num_files: int = 1, file_type: str = "mindrecord") -> None:
        """Write the rows as MindRecord files."""
        from sporeling.dataset.sources.records import save

        checks.choice("save", "file_type", file_type, ["mindrecord"])
        save(self, file_name, num_files)

    # Operations

    def map(
        self,
        operations: Any,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        num_parallel_workers: int | None = None,
        *,
        python_multiprocessing: bool = False,
        column_order: Names | None = None,
        max_rowsize: Any = None,
        cache: Any = None,
        offload: bool | None = None,
    ) -> Dataset:
        """Apply functions or transforms in turn to some columns, by default the first."""
        mapped = mapping.MapDataset(
            self, operations, input_columns, output_columns, num_parallel_workers, python_multiprocessing
        )
        return mapped if column_order is None else mapped.project(column_order)

    def batch(
        self,
        batch_size: int | Callable[[batching.BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        **kwargs: Any,
    ) -> Dataset:
        """Stack consecutive rows. The keyword arguments are those of `BatchDataset`."""
        return batching.BatchDataset(self, batch_size, drop_remainder, num_parallel_workers, **kwargs)

    def padded_batch(
        self,
        batch_size: int | Callable[[batching.BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: batching.PadInfo | None = None,
    ) -> Dataset:
        """Stack rows after padding the columns of `pad_info`, or all if it is empty, to one shape."""
        return batching.PaddedBatchDataset(self, batch_size, drop_remainder, num_parallel_workers, pad_info)

    def bucket_batch_by_length(
        self,
        column_names: Names,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        element_length_function: Callable[..., int] | None = None,
        pad_info: batching.PadInfo | None = None,
        pad_to_bucket_boundary: bool = False,
        drop_remainder: bool = False,
    ) -> Dataset:
        """Make padded batches of rows that are about equally long."""
        buckets = (column_names, bucket_boundaries, bucket_batch_sizes, element_length_function)
        return batching.BucketBatchByLengthDataset(self, *buckets, pad_info, pad_to_bucket_boundary, drop_remainder)

    def filter(
        self, predicate: Callable[..., Any], input_columns: Names | None = None, num_parallel_workers: int | None = None
    ) -> Dataset:
        return mapping.FilterDataset(self, predicate, input_columns, num_parallel_workers)

    def flat_map(self, func: Callable[..., Dataset]) -> Dataset:
        """The rows of the datasets that `func` makes of each row."""
        return operations.ConcatDataset([func(row) for row in TupleIterator(self, 1, output_numpy=True)])

    def project(self, columns: Names) -> Dataset:
        return mapping.ProjectDataset(self, columns)

    def rename(self, input_columns: Names, output_columns: Names) -> Dataset:
        return mapping.RenameDataset(self, input_columns, output_columns)

    def shuffle(self, buffer_size: int) -> Dataset:
        return operations.ShuffleDataset(self, buffer_size)

    def repeat(self, count: int | None = None) -> Dataset:
        """That many passes as one epoch, or endlessly many for None and -1."""
        return operations.RepeatDataset(self, count)

    def skip(self, count: int) -> Dataset:
        return operations.SliceDataset(self, checks.integer("skip", "count", count), None)

    def take(self, count: int = -1) -> Dataset:
        checks.require(checks.integer("take", "count", count, -1), "take", "count", "-1 or positive", count)
        return operations.SliceDataset(self, 0, None if count == -1 else count)

    def split(self, sizes: Sequence[float], randomize: bool = True) -> tuple[Dataset, ...]:
        """Disjoint parts, by counts or by fractions. Each keeps its rows from epoch to epoch."""
        return operations.split(self, sizes, randomize)

    def concat(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        return operations.ConcatDataset([self, *(datasets if isinstance(datasets, Sequence) else [datasets])])

    def __add__(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        return self.concat(datasets)

    def zip(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        return operations.ZipDataset([self, *(datasets if isinstance(datasets, Sequence) else [datasets])])

    def apply(self, apply_func: Callable[[Dataset], Dataset]) -> Dataset:
        return checks.instance("apply", "the result", checks.function("apply", "apply_func", apply_func)(self), Dataset)


from sporeling.dataset import batching, mapping, operations  # noqa: E402  (they subclass Dataset)
