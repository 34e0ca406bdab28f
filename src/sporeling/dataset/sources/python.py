"""Sources made of Python objects."""

from __future__ import annotations

import functools
import inspect
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.base import Names
from sporeling.dataset.batching import stack
from sporeling.dataset.sources.indexed import ArrayDataset, MappableDataset
from sporeling.dataset.sources.schema import Schema
from sporeling.dataset.stream import Crew, Row, Run, Stream
from sporeling.dataset.values import as_column, numpy_type
from sporeling.ir import Array

__all__ = ["GeneratorDataset", "NumpySlicesDataset", "PaddedDataset"]


class GeneratorDataset(MappableDataset):
    """Rows from a random-access object, an iterable, or a function that returns one."""

    def __init__(
        self,
        source: Any,
        column_names: Names | None = None,
        column_types: Sequence[Any] | None = None,
        schema: Schema | str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: Any = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        if schema is not None:
            columns = (schema if isinstance(schema, Schema) else Schema(schema)).columns
            column_names, column_types = [c["name"] for c in columns], [c["type"] for c in columns]
        names = checks.names(self, "column_names", column_names)
        checks.require(names, self, "column_names", "given, unless there is a schema", column_names)
        super().__init__(names, num_samples, num_parallel_workers, shuffle, sampler, num_shards, shard_id)
        self.source, self._batch_sampler, self._collate_fn = source, batch_sampler, collate_fn
        self._types = [numpy_type(kind) for kind in column_types or ()]
        self._crew = Crew.users(num_parallel_workers, python_multiprocessing)
        self._has_random_access = hasattr(source, "__getitem__") and hasattr(source, "__len__")
        if not (hasattr(source, "__getitem__") or isinstance(source, Iterable) or callable(source)):
            raise TypeError(f"For 'GeneratorDataset', 'source' must be iterable or callable, but got {source!r:.80}.")
        for name, value in (("sampler", sampler), ("num_shards", num_shards), ("batch_sampler", batch_sampler)):
            possible = self._has_random_access or value is None or (name == "num_shards" and value == 1)
            checks.require(possible, self, name, "None for a source without __getitem__ and __len__", value)
        if shuffle and not self._has_random_access:  # MindSpore keeps the order too, so programs pass this
            logging.getLogger("sporeling").warning("A source without __getitem__ keeps its order: use `.shuffle(n)`.")
        alone = batch_sampler is None or (num_samples, shuffle, sampler, num_shards) == (None,) * 4
        checks.require(alone, self, "batch_sampler", "the only argument that chooses rows", batch_sampler)
        checks.require(
            not collate_fn or batch_sampler is not None, self, "collate_fn", "used with 'batch_sampler'", collate_fn
        )

    def _total(self) -> int:
        return len(self.source)

    def _row(self, values: Any) -> Row:
        values = values if isinstance(values, tuple | list) else (values,)
        if len(values) != len(self.column_names):
            raise RuntimeError(
                f"For 'GeneratorDataset', the source gave {len(values)} columns, but the 'column_names' are "
                f"{self.column_names}."
            )
        row = tuple([as_column(value, True) for value in values])  # copied: a source may reuse or keep its arrays
        for name, value, kind in zip(self.column_names, row, self._types, strict=False):
            if value.dtype.type is not kind.type:
                raise RuntimeError(
                    f"For 'GeneratorDataset', '{name}' must be {kind}, but the source gave {value.dtype}."
                )
        return row

    def _fetch(self, index: int) -> Row:
        return self._row(self.source[index])

    def _fetch_batch(self, _: int, indices: Sequence[int]) -> Row:
        if self._collate_fn:
            return self._row(self._collate_fn([self.source[index] for index in indices]))
        return tuple(map(stack, self.column_names, zip(*map(self._fetch, indices), strict=True)))

    def _generated(self) -> Iterator[Row]:
        source = self.source
        if inspect.isgenerator(source) and inspect.getgeneratorstate(source) == inspect.GEN_CLOSED:
            raise RuntimeError("For 'GeneratorDataset', the generator is used up. Pass its function, without the call.")
        iterable = source() if callable(source) and not isinstance(source, Iterable) else source
        yield from map(self._row, itertools.islice(iterable, self.sampler.num_samples))

    def get_dataset_size(self) -> int:
        if self._has_random_access and self._batch_sampler is None:
            return self._counted_size
        sized: Any = self.source if self._batch_sampler is None else self._batch_sampler
        return min(len(sized), self.sampler.num_samples or len(sized)) if hasattr(sized, "__len__") else self._length

    @functools.cached_property
    def _length(self) -> int:
        if inspect.isgenerator(self.source):  # counting would use it up
            self.source = list(self.source)
        return sum(1 for _ in self._stream(Run.of(0)).items)

    def _stream(self, run: Run) -> Stream:
        if self._batch_sampler is not None:
            return Stream(run.keyed(self._batch_sampler), self._fetch_batch, self._crew, is_indexed=True)
        return super()._stream(run) if self._has_random_access else Stream(run.keyed(self._generated()))


class NumpySlicesDataset(ArrayDataset):
    """The slices along the first axis of an array, of each array in a tuple, or of each in a dict."""

    def __init__(
        self,
        data: Any,
        column_names: Names | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        checks.instance(self, "data", data, list, tuple, Mapping, np.ndarray)
        columns = list(data.values() if isinstance(data, Mapping) else data if isinstance(data, tuple) else [data])
        default = list(data) if isinstance(data, Mapping) else [f"column_{n}" for n in range(len(columns))]
        names = checks.names(self, "column_names", column_names) or default
        checks.require(len(names) == len(columns), self, "column_names", f"{len(columns)} names", column_names)
        super().__init__(names, num_samples, num_parallel_workers, shuffle, sampler, num_shards, shard_id)
        self._columns = [_whole_column(column) for column in columns]
        lengths = [len(column) if column.ndim else 0 for column in self._columns]
        checks.require(len(set(lengths)) == 1 and lengths[0], self, "data", "non-empty columns of one length", lengths)

    def _load(self) -> Sequence[Array]:
        return self._columns


def _whole_column(column: Any) -> Array:
    if isinstance(column, list | tuple) and len({np.shape(value) for value in column}) > 1:
        return np.fromiter(map(as_column, column), object)
    return np.asarray(as_column(column))


class PaddedDataset(GeneratorDataset):
    """Filler rows to concatenate to a dataset, so that it divides evenly among shards."""

    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        checks.require(
            checks.instance(self, "padded_samples", padded_samples, list), self, "padded_samples", "rows", []
        )
        names = list(checks.instance(self, "padded_samples", padded_samples[0], dict))
        super().__init__([tuple(sample[name] for name in names) for sample in padded_samples], names, shuffle=False)
