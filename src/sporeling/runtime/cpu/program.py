"""A compiled segment: a table of launches over one planned arena, run by one native call."""

from __future__ import annotations

import array
import ctypes
import functools
import time
from collections.abc import Hashable, Sequence
from typing import NoReturn

import numpy as np

from sporeling.ir import Abstract
from sporeling.ir.dtypes import uint8
from sporeling.runtime.backend import Interrupted, kernel_timers
from sporeling.runtime.cpu import linker, memory, pool
from sporeling.runtime.cpu.kernel import generate
from sporeling.runtime.cpu.schedule import Recipe, Schedule
from sporeling.runtime.cpu.views import Slot, View
from sporeling.tensor import Buffer

# Programs run one at a time, so one arena serves them all. It is taken out while in use, since a signal handler may
# run a program in the middle of another.
_arenas: list[Buffer] = []


def _type_of(view: View) -> Abstract:
    return Abstract(view.shape, view.dtype)


class Program:
    """`outputs` are each an argument, or the whole of a slot that the schedule writes."""

    def __init__(
        self,
        schedule: Schedule,
        arguments: Sequence[View],
        outputs: Sequence[View],
        donated: frozenset[int] = frozenset(),
    ) -> None:
        given = {view.slot: k for k, view in enumerate(arguments)}
        results = {view.slot: _type_of(view) for view in outputs if view.slot not in given}
        launches = generate(
            schedule.kernels, {view.slot for kernel in schedule.kernels for view in kernel.reads}.union(results)
        )
        lifetimes = memory.Lifetimes(launches)
        returned = {view.slot for view in outputs}
        spare = {
            arguments[k].slot: _type_of(arguments[k]) for k in sorted(donated) if arguments[k].slot not in returned
        }
        reused = memory.reuse_arguments(lifetimes, results, spare)
        fresh = [slot for slot in results if slot not in reused]

        # The entries of `bases`: the buffers of one call, then the arena, the constants and the loops' windows.
        bases = {slot: k for k, slot in enumerate([*given, *(x.slot for x in schedule.derivations), *fresh])}
        arena = len(bases)
        self._constants = {slot: Buffer.copy_of(slot.data) for slot in lifetimes.first if slot.data is not None}
        windows = [slot for slot in lifetimes.first if slot.parent]
        bases.update((slot, k) for k, slot in enumerate([*self._constants, *windows], arena + 1))
        bases.update((slot, bases[argument]) for slot, argument in reused.items())
        offsets, self.arena_bytes = memory.plan_arena(lifetimes, bases)
        self.unshared_bytes = sum(slot.nbytes for slot in offsets)
        places = {slot: (base, 0) for slot, base in bases.items()} | {slot: (arena, at) for slot, at in offsets.items()}

        self._functions = linker.link([launch.source for launch in launches])
        pairs = [(places[slot][0], places[slot][1] + skip) for launch in launches for slot, skip in launch.operands]
        self._operands = np.array(pairs, np.int64)
        starts = self._operands.ctypes.data + 16 * np.cumsum([0, *(len(launch.operands) for launch in launches)])
        rows = zip(self._functions, starts, launches, strict=False)
        self._table = np.array([(f.address, start, x.tasks, x.poll_cost) for f, start, x in rows], np.int64)
        self._table_address, self._length = self._table.ctypes.data, len(launches)
        self._is_parallel = any(launch.tasks > 1 for launch in launches)

        self._fixed_bases = [buffer.address for buffer in self._constants.values()] + [0] * len(windows)
        self._derived = [
            (
                given[x.source.slot],
                _deriver(x.source._replace(slot=_nothing), x.source.slot.nbytes, x.recipe, x.options),
            )
            for x in schedule.derivations
        ]
        self._fresh_types = [results[slot] for slot in fresh]
        self._overwritten = [given[slot] for slot in reused.values()]
        self._results = [bases[view.slot] for view in outputs]
        self._checks = {k: (*x.check, places[x.check[1].slot]) for k, x in enumerate(launches) if x.check}
        self.kernels = [launch.info for launch in launches]

    def __call__(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        buffers = [*arguments]
        for position, deriver in self._derived:
            kept = buffers[position].derived
            buffers.append((kept and kept.get(deriver)) or _derive(buffers[position], deriver))
        buffers += map(Buffer.empty, self._fresh_types)
        results = [buffers[k] for k in self._results]
        for position in self._overwritten:
            buffers[position].derived = None
        arena = _arenas.pop() if _arenas else None
        if arena is None or arena.array.size < self.arena_bytes:
            arena = None  # freed first
            arena = Buffer.empty(Abstract((self.arena_bytes,), uint8))
        bases = array.array("q", [*[buffer.address for buffer in buffers], arena.address, *self._fixed_bases])
        threads, stops = pool.shared_pool(), [0]
        try:
            if self._is_parallel:
                threads.rouse()
            self._run(threads, bases, stops)
            if stops[-1] < 0:
                self._raise_failure(~stops[-1], bases)
        except KeyboardInterrupt:
            if stops[-1] == self._length:
                raise Interrupted(results) from None
            raise
        finally:
            threads.rest()
            _arenas[:] = [arena]
        return results

    def _run(self, threads: pool.Pool, bases: array.array[int], stops: list[int]) -> None:
        """`stops[-1]` is always how far the program has come: C stores it, before any signal handler can run."""
        seconds, runs = ([0.0] * self._length, [0] * self._length) if kernel_timers else ([], [])
        while 0 <= (start := stops[-1]) < self._length:
            end, began = start + 1 if seconds else self._length, time.perf_counter()
            stops.extend(map(threads.drive, [self._table_address], [bases.buffer_info()[0]], [start], [end]))
            del stops[:-1]
            if seconds:
                seconds[start] += time.perf_counter() - began
                runs[start] += 1
        for timer in kernel_timers:
            timer(self.kernels, seconds, runs)

    def _raise_failure(self, launch: int, bases: array.array[int]) -> NoReturn:
        """Let the node's reference word the error."""
        node, view, (base, offset) = self._checks[launch]
        size = view.dtype.itemsize
        data = ctypes.string_at(bases[base] + offset + view.offset * size, view.size * size)
        try:
            node.prim.reference(np.frombuffer(data, view.dtype.numpy))
        except IndexError as error:
            raise node.origin.locate(error) from None
        raise AssertionError(f"{node} failed in its kernel, but not in its reference")

    def describe(self) -> str:
        """The kernels in the order of running, and the memory plan."""
        kernels = [f"kernel {k}: {x.name}, {x.bytes} bytes, in {x.tasks} tasks" for k, x in enumerate(self.kernels)]
        return "\n".join([*kernels, f"arena: {self.arena_bytes} bytes ({self.unshared_bytes} without reuse)\n"])


_nothing = Slot(0)


@functools.lru_cache(1024)
def _deriver(layout: View, nbytes: int, recipe: Recipe, options: tuple[Hashable, ...]) -> Program:
    """The program that rearranges a weight. It is also the key under which the weight keeps the result."""
    schedule, source = Schedule(), layout._replace(slot=Slot(nbytes))
    slot = recipe(schedule, source, *options).slot
    return Program(schedule, [source], [View(slot, uint8, (slot.nbytes,), (1,))])


def _derive(weight: Buffer, deriver: Program) -> Buffer:
    (result,) = deriver([weight])
    if not weight.is_lent:
        weight.derived = {**(weight.derived or {}), deriver: result}
    return result
