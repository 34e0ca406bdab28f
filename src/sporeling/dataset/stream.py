"""One pass over a pipeline: cheap items in order, and the work that turns each into a row, kept apart.

Operations that only select or reorder act on the items. `map` and `batch` add to the work. So a worker makes a whole
batch, from file to array, in one task, and rows that nobody asks for are never decoded.
"""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from sporeling.dataset import config, randomness, workers

Row = tuple[Any, ...]  # an array, or a dict of them, for each column
Item = tuple[int, Any]  # a key that seeds the item's randomness, and what the work needs to know

_WORTH_A_THREAD = 200e-6  # seconds; handing over a quicker row costs about as much as making it
_PREFETCH_BYTES = 256 << 20


@dataclass(frozen=True)
class Run:
    """Which pass this is. Orders and transforms have separate seeds, because `split` must pin only the order."""

    order: tuple[int, ...] | None  # None when no seed is set
    transforms: tuple[int, ...] | None
    epoch: int
    salt: int = 0  # for users' functions, whose draws go on from one iterator to the next as they would unseeded
    # Where a user's function was seen to draw from `random` or `np.random`. Here, threads would race for them.
    draws: set[Literal["here", "in workers"]] = field(default_factory=set)

    @staticmethod
    def of(epoch: int, salt: int = 0) -> Run:
        seed = None if (chosen := config.chosen_seed()) is None else (chosen, epoch)
        return Run(seed, seed, epoch, salt)

    def repetition(self, number: int) -> Run:
        order, transforms = (seed and (*seed, number + 1) for seed in (self.order, self.transforms))
        return replace(self, order=order, transforms=transforms, epoch=self.epoch + number)

    def ordering(self, purpose: int = 0) -> np.random.Generator:
        return np.random.default_rng(self.order and (purpose, *self.order))

    def keyed(self, payloads: Iterable[Any]) -> Iterator[Item]:
        return enumerate(payloads, int(np.random.SeedSequence(self.transforms).generate_state(1, np.uint64)[0]))


@dataclass(frozen=True)
class Crew:
    """Who may do some work."""

    workers: int = 1
    processes: bool = False
    is_users: bool = False  # it runs the user's code, which may be unsafe with more workers than they asked for

    @staticmethod
    def builtin(workers: int | None = None) -> Crew:
        return Crew(min(workers or config.get_num_parallel_workers(), config.cores()))

    @staticmethod
    def users(count: int | None, processes: bool = False) -> Crew:
        return Crew(count or 1, processes and (count or 1) > 1 and workers.can_fork(), is_users=True)

    def joined(self, other: Crew) -> Crew | None:
        """A crew that can do both jobs in one task without slowing either, if there is one."""
        if self.is_users and other.is_users:
            return self if self == other else None
        larger, smaller = sorted((self, other), key=lambda crew: (crew.workers, crew.is_users), reverse=True)
        return None if smaller.is_users else larger


@dataclass(frozen=True)
class Stream:
    items: Iterator[Item]
    work: Callable[[int, Any], Row] = lambda _, row: row  # it must not depend on the Run: `repeat` reuses it
    crew: Crew | None = None  # None when the items are rows already
    bulk: Callable[[list[Any]], Row] | None = None  # the stacked rows of many items at once, where that is quicker
    is_indexed: bool = False  # the items are row numbers, so they may be listed and done in any order
    is_fresh: bool = False  # nothing else refers to the rows' arrays

    def then(self, run: Run, crew: Crew) -> tuple[Stream, Crew]:
        """The stream to add work for `crew` to, and the crew that will then do all of its work."""
        if joined := crew if self.crew is None else self.crew.joined(crew):
            return self, joined
        return Stream(run.keyed(self.rows(run))), crew

    def in_order(self, run: Run) -> Stream:
        """A stream whose items may be reordered: the user's code, which may have state, has run by then."""
        return Stream(run.keyed(self.rows(run))) if self.crew and self.crew.is_users else self

    def rows(self, run: Run) -> Iterator[Row]:
        work, crew = self.work, self.crew or Crew()

        def do(item: Item) -> Row:
            return work(*item)

        def do_seeded(item: Item) -> tuple[Row, bool]:
            randomness.seed_globals(item[0] + run.salt)
            before = randomness.global_state()
            return work(*item), randomness.global_state() != before

        if crew.processes:
            for row, has_drawn in workers.in_processes(do_seeded, self.items, crew.workers):
                if has_drawn:
                    run.draws.add("in workers")
                yield row
        elif crew.is_users and run.transforms is not None and not workers.is_background():
            # Seeded as in a worker process, so that the number of workers makes no difference.
            for item in self.items:
                with randomness.globals_restored():
                    row, has_drawn = do_seeded(item)
                if has_drawn:
                    run.draws.add("here")
                yield row
                if "here" not in run.draws:
                    break
        if crew.workers > 1:
            yield from _while_quick(map(do, self.items), run)
            yield from workers.in_threads(do, self.items, crew.workers, 2 * crew.workers)
        yield from itertools.starmap(work, self.items)

    def prefetched(self, run: Run) -> Generator[Row, None, None]:
        """The rows, made in the background while the reader computes, where that pays."""
        rows, size = self.rows(run), None
        try:
            for row in _while_quick(rows, run):
                if size is None and run.draws:
                    np.random.random()  # which changes the salt of the next iterator
                size = sum(getattr(value, "nbytes", 0) for value in row)
                yield row
            ahead = max(1, min(config.get_prefetch_size(), _PREFETCH_BYTES // (size or 1)))
            if (last := next(rows, None)) is not None:
                background = workers.in_threads(lambda _: next(rows, None), itertools.count(), 1, ahead)
                with contextlib.closing(background):
                    yield last
                    yield from itertools.takewhile(lambda row: row is not None, background)
        except RuntimeError:
            raise
        except Exception as error:
            raise RuntimeError(f"The dataset pipeline failed with {type(error).__name__}: {error}") from error


def _while_quick(rows: Iterator[Row], run: Run) -> Iterator[Row]:
    """Take rows in this thread, and stop when threads would both pay and be safe."""
    before, first = randomness.global_state(), list(itertools.islice(rows, 1))
    if randomness.global_state() != before:
        run.draws.add("here")
    yield from first
    overrun, started = 0, time.perf_counter()
    for row in rows:
        # Counted, not summed: one slow row is more likely a pause of the whole process.
        overrun = overrun + 1 if time.perf_counter() - started > _WORTH_A_THREAD else 0
        yield row
        if overrun > 1 and "here" not in run.draws:
            return
        started = time.perf_counter()
