"""The base of the sources whose rows can be read by number."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sporeling.dataset import checks, samplers
from sporeling.dataset.base import Dataset
from sporeling.dataset.mapping import worker_count
from sporeling.dataset.samplers import Population, Sampler, Shuffle
from sporeling.dataset.stream import Crew, Row, Run, Stream
from sporeling.formats.atomic import StrPath
from sporeling.ir import Array


class MappableDataset(Dataset):
    def __init__(
        self,
        column_names: Sequence[str],
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        super().__init__()
        self.column_names = list(column_names)
        self.sampler = samplers.select(self, sampler, num_samples, shuffle, num_shards, shard_id)
        self._crew = Crew.builtin(worker_count(self, num_parallel_workers))

    def _total(self) -> int:
        raise NotImplementedError

    def _fetch(self, index: int) -> Row:
        raise NotImplementedError

    def _column(self, name: str) -> Array:
        (position,) = self._positions("sampler", [name])
        return np.array([self._fetch(index)[position] for index in range(self._total())])

    def use_sampler(self, new_sampler: Sampler) -> None:
        self.sampler = checks.instance("use_sampler", "new_sampler", new_sampler, Sampler)
        self.__dict__.pop("_counted_size", None)

    def add_sampler(self, new_sampler: Sampler) -> None:
        """Sample from what the present sampler chooses."""
        new_sampler.add_child(self.sampler)
        self.use_sampler(new_sampler)

    def get_col_names(self) -> list[str]:
        return list(self.column_names)

    @functools.cached_property
    def _counted_size(self) -> int:
        return self.sampler._count(Population(self._total(), self._column))

    def _stream(self, run: Run) -> Stream:
        indices, fetch = self.sampler._indices(Population(self._total(), self._column), run), self._fetch
        return Stream(run.keyed(indices), lambda _, index: fetch(index), self._crew, is_indexed=True)


class ArrayDataset(MappableDataset):
    """Columns that are whole arrays in memory, so that a batch is one gather from each."""

    def _load(self) -> Sequence[Array]:
        raise NotImplementedError

    @functools.cached_property
    def _arrays(self) -> Sequence[Array]:
        return self._load()

    def _total(self) -> int:
        return len(self._arrays[0])

    def _fetch(self, index: int) -> Row:
        return tuple([np.array(array[index]) for array in self._arrays])

    def _gather(self, indices: list[int]) -> Row:
        chosen = np.array(indices)
        return tuple([array[chosen] for array in self._arrays])

    def _stream(self, run: Run) -> Stream:
        stream = super()._stream(run)
        is_ragged = any(array.dtype == object for array in self._arrays)
        return Stream(stream.items, stream.work, Crew(), None if is_ragged else self._gather, is_indexed=True)


def existing_folder(owner: object, dataset_dir: StrPath) -> Path:
    folder = Path(dataset_dir).expanduser()
    checks.require(folder.is_dir(), owner, "dataset_dir", "an existing folder", str(dataset_dir))
    return folder.absolute()
