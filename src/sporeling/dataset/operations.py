"""Operations that select, reorder and join rows."""

from __future__ import annotations

import itertools
import math
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sporeling.dataset import checks, config
from sporeling.dataset.base import Dataset
from sporeling.dataset.mapping import RowwiseDataset
from sporeling.dataset.samplers import DistributedSampler
from sporeling.dataset.stream import Item, Row, Run, Stream

T = TypeVar("T")


def shuffled(values: Iterable[T], buffer_size: int, generator: np.random.Generator) -> Iterator[T]:
    """Each value is drawn at random from a buffer that the next one refills."""
    values = iter(values)
    buffer = list(itertools.islice(values, buffer_size))
    draws = itertools.chain.from_iterable(
        generator.integers(buffer_size, size=1024).tolist() for _ in itertools.count()
    )
    for value, slot in zip(values, draws, strict=False):
        yield buffer[slot]
        buffer[slot] = value
    generator.shuffle(buffer)
    while buffer:
        yield buffer.pop()


class ShuffleDataset(RowwiseDataset):
    def __init__(self, input_dataset: Dataset, buffer_size: int) -> None:
        super().__init__(input_dataset)
        self._buffer_size = checks.integer("shuffle", "buffer_size", buffer_size, 2)

    def _stream(self, run: Run) -> Stream:
        source = self.children[0]._stream(run).in_order(run)
        return replace(source, items=shuffled(source.items, self._buffer_size, run.ordering(1)))


class SliceDataset(Dataset):
    def __init__(self, input_dataset: Dataset, start: int, stop: int | None) -> None:
        super().__init__(input_dataset)
        self._start, self._stop = start, stop

    def get_dataset_size(self) -> int:
        if self._stop is not None:  # counted, since what it takes from may be endless
            return self._counted_size
        return max(0, self.children[0].get_dataset_size() - self._start)

    def _stream(self, run: Run) -> Stream:
        source = self.children[0]._stream(run)
        source = source.in_order(run) if self._start else source
        return replace(source, items=itertools.islice(source.items, self._start, self._stop))


class RepeatDataset(Dataset):
    def __init__(self, input_dataset: Dataset, count: int | None) -> None:
        super().__init__(input_dataset)
        self._count = -1 if count is None else checks.integer("repeat", "count", count, -1)
        checks.require(self._count, "repeat", "count", "-1 or positive", count)

    def get_repeat_count(self) -> int:
        return self._count * self.children[0].get_repeat_count() if self._count > 0 else -1

    def get_dataset_size(self) -> int:
        """For an endless repeat, the size of one pass."""
        return abs(self._count) * self.children[0].get_dataset_size()

    def _stream(self, run: Run) -> Stream:
        first = self.children[0]._stream(run)

        def items() -> Iterator[Item]:
            for number in range(self._count) if self._count > 0 else itertools.count():
                item = None
                for item in (self.children[0]._stream(run.repetition(number)) if number else first).items:
                    yield item
                if item is None:  # nothing, however often it is repeated
                    return

        return replace(first, items=items(), is_indexed=first.is_indexed and self._count > 0)


class ZipDataset(Dataset):
    def __init__(self, datasets: Sequence[Dataset]) -> None:
        super().__init__(*datasets)
        checks.require(len(datasets) > 1, "zip", "datasets", "at least two datasets", datasets)

    def get_col_names(self) -> list[str]:
        names = [name for child in self.children for name in child.get_col_names()]
        if len(set(names)) < len(names):
            raise RuntimeError(f"For 'zip', the columns must have different names, but got {names}. Use 'rename'.")
        return names

    def get_dataset_size(self) -> int:
        return min(child.get_dataset_size() for child in self.children)

    def _stream(self, run: Run) -> Stream:
        rows = zip(*[child._stream(run).rows(run) for child in self.children], strict=False)
        return Stream(run.keyed(sum(parts, ()) for parts in rows))


class ConcatDataset(Dataset):
    def __init__(self, datasets: Sequence[Dataset]) -> None:
        super().__init__(*datasets)
        self._shard = (0, 1)

    def use_sampler(self, sampler: DistributedSampler) -> None:
        """Keep one shard's rows. The shards are equally long only if a PaddedDataset makes them so."""
        checks.instance("use_sampler", "sampler", sampler, DistributedSampler)
        plain = not sampler.shuffle and not sampler.num_samples
        checks.require(plain, "use_sampler", "sampler", "made with shuffle=False and no 'num_samples'", sampler)
        self._shard = sampler.shard_id, sampler.num_shards

    def get_dataset_size(self) -> int:
        return len(range(self._shard[0], sum(child.get_dataset_size() for child in self.children), self._shard[1]))

    def _rows(self, run: Run) -> Iterator[Row]:
        names = self.get_col_names()
        for child in self.children:
            if sorted(child.get_col_names()) != sorted(names):
                raise RuntimeError(
                    f"For 'concat', the columns must agree, but got {names} and {child.get_col_names()}."
                )
            yield from child.project(names)._stream(run).rows(run)

    def _stream(self, run: Run) -> Stream:
        return Stream(run.keyed(itertools.islice(self._rows(run), self._shard[0], None, self._shard[1])))


class _Part(Dataset):
    """The rows at some positions of its dataset, whose order is pinned so that the positions keep their meaning."""

    def __init__(self, dataset: Dataset, is_member: np.ndarray[Any, Any], seed: int, reshuffles: bool) -> None:
        super().__init__(dataset)
        self._is_member, self._seed, self._reshuffles = is_member, seed, reshuffles

    def get_dataset_size(self) -> int:
        return int(self._is_member.sum())

    def _stream(self, run: Run) -> Stream:
        pinned = replace(run, order=(self._seed,))
        source = self.children[0]._stream(pinned)
        source = source if source.is_indexed else source.in_order(pinned)
        items: Iterator[Item] = itertools.compress(source.items, self._is_member)
        if self._reshuffles and source.is_indexed:
            items = shuffled(items, self._is_member.size, run.ordering(2))
        return replace(source, items=items)


def split(dataset: Dataset, sizes: Sequence[float], randomize: bool) -> tuple[Dataset, ...]:
    checks.require(checks.instance("split", "sizes", sizes, list, tuple), "split", "sizes", "a non-empty list", sizes)
    checks.instance("split", "randomize", randomize, bool)
    total = dataset.get_dataset_size()
    if all(isinstance(size, int | np.integer) for size in sizes):
        counts = [checks.integer("split", "sizes", size, 1) for size in sizes]
    else:
        whole = math.isclose(sum(checks.positive("split", "sizes", size) for size in sizes), 1, abs_tol=1e-5)
        checks.require(whole, "split", "sizes", "counts, or fractions that sum to 1", sizes)
        counts = [round(size * total) for size in sizes]
        spare = total - sum(counts)
        counts[next((n for n, count in enumerate(counts) if count + spare > 0), 0)] += spare
    if sum(counts) != total or min(counts) < 1:
        raise RuntimeError(f"For 'split', {total} rows cannot be divided into non-empty parts of {list(sizes)}.")
    seed = secrets.randbits(63) if (chosen := config.chosen_seed()) is None else chosen
    owners = np.repeat(np.arange(len(counts)), counts)
    if randomize:
        np.random.default_rng([seed, total]).shuffle(owners)
    return tuple(_Part(dataset, owners == number, seed, randomize) for number in range(len(counts)))
