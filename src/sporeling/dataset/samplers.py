"""Samplers choose which rows of a random-access source make an epoch, and in what order."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sporeling.dataset import checks, config
from sporeling.dataset.stream import Run
from sporeling.ir import Array

__all__ = [
    "DistributedSampler",
    "PKSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Shuffle",
    "SubsetRandomSampler",
    "SubsetSampler",
    "WeightedRandomSampler",
]


class Shuffle(enum.Enum):
    FALSE = "false"
    ADAPTIVE = "adaptive"
    GLOBAL = "global"
    PARTIAL = "partial"
    FILES = "files"
    INFILE = "infile"


@dataclass(frozen=True)
class Population:
    size: int
    column: Callable[[str], Array]


class Sampler:
    """Subclasses define `__iter__`, and may read `self.dataset_size` in it."""

    num_samples: int | None = None
    child_sampler: Sampler | None = None
    dataset_size = 0

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = None if num_samples is None else checks.integer(self, "num_samples", num_samples) or None

    def __iter__(self) -> Iterator[int]:
        raise NotImplementedError(f"'{type(self).__name__}' must define __iter__.")

    def add_child(self, sampler: Sampler) -> None:
        """Choose among the rows that `sampler` chooses."""
        if self.child_sampler is not None:
            raise RuntimeError("This sampler has a child already.")
        self.child_sampler = sampler

    def get_child(self) -> Sampler | None:
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        return self.num_samples

    def _choose(self, population: Population, run: Run) -> Iterable[int]:
        self.dataset_size = population.size
        return iter(self)

    def _count(self, population: Population) -> int:
        if self.child_sampler is None and hasattr(self, "__len__"):
            return min(len(self), self.num_samples or len(self))
        return sum(1 for _ in self._indices(population, Run.of(0)))

    def _indices(self, population: Population, run: Run) -> Iterator[int]:
        if self.child_sampler is not None:
            rows, whole = list(self.child_sampler._indices(population, run)), population
            population = Population(len(rows), lambda name: whole.column(name)[rows])
        chosen = self._choose(population, run)
        if isinstance(chosen, np.ndarray):  # in slices, since a list of Python ints is five times the size
            chosen = itertools.chain.from_iterable(
                map(np.ndarray.tolist, np.array_split(chosen, chosen.size // 4096 + 1))
            )
        limited = itertools.islice(chosen, self.num_samples or None)
        return limited if self.child_sampler is None else (rows[index] for index in limited)


class SequentialSampler(Sampler):
    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = checks.integer(self, "start_index", start_index or 0)

    def _choose(self, population: Population, run: Run) -> Iterable[int]:
        if self.start_index and self.start_index >= population.size:
            raise RuntimeError(f"'start_index' is {self.start_index}, but there are only {population.size} rows.")
        return range(self.start_index, population.size)


class RandomSampler(Sampler):
    def __init__(
        self, replacement: bool = False, num_samples: int | None = None, shuffle: Shuffle = Shuffle.GLOBAL
    ) -> None:
        super().__init__(num_samples)
        self.replacement = checks.instance(self, "replacement", replacement, bool)
        checks.choice(self, "shuffle", shuffle, [mode for mode in Shuffle if mode is not Shuffle.FALSE])

    def _choose(self, population: Population, run: Run) -> Iterable[int]:
        if self.replacement:
            return run.ordering().integers(population.size, size=population.size)
        return run.ordering().permutation(population.size)


class DistributedSampler(Sampler):
    """Every `num_shards`-th row. Short shards start over, so that all are equally long."""

    def __init__(
        self, num_shards: int, shard_id: int, shuffle: bool = True, num_samples: int | None = None, offset: int = -1
    ) -> None:
        super().__init__(num_samples)
        self.num_shards = checks.integer(self, "num_shards", num_shards, 1)
        self.shard_id = checks.integer(self, "shard_id", shard_id, 0, num_shards - 1)
        self.shuffle = checks.instance(self, "shuffle", shuffle, bool, Shuffle) not in (False, Shuffle.FALSE)
        self.offset = checks.integer(self, "offset", offset, -1, num_shards)

    def _choose(self, population: Population, run: Run) -> Iterable[int]:
        size = population.size
        if self.offset < 0:
            places = np.arange(self.shard_id, size + -size % self.num_shards, self.num_shards) % max(size, 1)
        else:
            places = np.arange((self.shard_id - self.offset) % self.num_shards, size, self.num_shards)
        # The shards are in different processes, and must agree on the order even where no seed is set.
        shared = replace(run, order=run.order or (config.DEFAULT_SEED, run.epoch))
        return shared.ordering().permutation(size)[places] if self.shuffle else places


class SubsetSampler(Sampler):
    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices = [checks.integer(self, "indices", index) for index in indices]

    def _choose(self, population: Population, run: Run) -> Iterable[int]:
        if max(self.indices, default=-1) >= population.size:
            raise RuntimeError(f"The sampler's index {max(self.indices)} is out of range for {population.size} rows.")
        return self.indices


class SubsetRandomSampler(SubsetSampler):
    def _choose(self, population: Population, run: Run) -> Iterable[int]:
        return run.ordering().permutation(list(super()._choose(population, run)))


class WeightedRandomSampler(Sampler):
    def __init__(self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True) -> None:
        super().__init__(num_samples)
        self.weights = np.atleast_1d(np.asarray(weights, np.float64))
        usable = (self.weights >= 0).all() and 0 < self.weights.sum() < np.inf
        checks.require(usable, self, "weights", "non-negative, finite and not all zero", weights)
        self.replacement = checks.instance(self, "replacement", replacement, bool)

    def _choose(self, population: Population, run: Run) -> Iterable[int]:
        if self.weights.size > population.size:
            raise RuntimeError(f"The sampler has {self.weights.size} weights, but there are {population.size} rows.")
        count = population.size if self.replacement else np.count_nonzero(self.weights)
        return run.ordering().choice(self.weights.size, count, self.replacement, self.weights / self.weights.sum())


class PKSampler(Sampler):
    """`num_val` rows of each class."""

    def __init__(
        self,
        num_val: int,
        num_class: None = None,
        shuffle: bool = False,
        class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(num_samples)
        if num_class is not None:
            raise NotImplementedError("For 'PKSampler', 'num_class' is unsupported: every class is sampled.")
        self.num_val, self.class_column = checks.integer(self, "num_val", num_val, 1), class_column
        self.shuffle = checks.instance(self, "shuffle", shuffle, bool)

    def _choose(self, population: Population, run: Run) -> Iterable[int]:
        labels, generator = population.column(self.class_column), run.ordering()
        classes = generator.permutation(np.unique(labels)) if self.shuffle else np.unique(labels)
        members = [np.flatnonzero(labels == label) for label in classes]
        return np.concatenate([generator.choice(rows, self.num_val, rows.size < self.num_val) for rows in members])


class _IterableSampler(Sampler):
    def __init__(self, indices: Iterable[int], num_samples: int | None) -> None:
        super().__init__(num_samples)
        self._source: Any = (
            list(indices) if isinstance(indices, Iterator) and not hasattr(indices, "__len__") else indices
        )

    def __iter__(self) -> Iterator[int]:
        yield from self._source

    def _count(self, population: Population) -> int:
        if self.child_sampler is None and hasattr(self._source, "__len__"):
            return min(len(self._source), self.num_samples or len(self._source))
        return super()._count(population)


def checked_shard(owner: object, num_shards: int | None, shard_id: int | None) -> tuple[int, int] | None:
    if num_shards is None and shard_id is None:
        return None
    if num_shards is None or shard_id is None:
        raise RuntimeError(f"For '{type(owner).__name__}', 'num_shards' and 'shard_id' must be given together.")
    count = checks.integer(owner, "num_shards", num_shards, 1)
    return count, checks.integer(owner, "shard_id", shard_id, 0, count - 1)


def select(
    owner: object,
    sampler: Any,
    num_samples: int | None,
    shuffle: bool | Shuffle | None,
    num_shards: int | None,
    shard_id: int | None,
) -> Sampler:
    """The sampler that a source's arguments describe."""
    if sampler is not None:
        if shuffle is not None or num_shards is not None or shard_id is not None:
            raise RuntimeError(f"For '{type(owner).__name__}', 'sampler' excludes 'shuffle' and sharding.")
        if isinstance(sampler, Sampler):
            checks.require(num_samples is None, owner, "num_samples", "left to the sampler", num_samples)
            return sampler
        if isinstance(sampler, list | int):
            return SubsetSampler([sampler] if isinstance(sampler, int) else sampler, num_samples)
        return _IterableSampler(checks.instance(owner, "sampler", sampler, Iterable), num_samples)
    shuffles = checks.instance(owner, "shuffle", shuffle, bool, Shuffle, type(None)) not in (False, Shuffle.FALSE)
    if shard := checked_shard(owner, num_shards, shard_id):
        return DistributedSampler(*shard, shuffles, num_samples)
    return RandomSampler(num_samples=num_samples) if shuffles else SequentialSampler(num_samples=num_samples)
