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
_ARENA = len(pool.HEADER)


def _take_arena(size: int) -> Buffer:
    if _arenas and _arenas[0].array.size >= size:
        return _arenas.pop()
    _arenas.clear()
    return Buffer.empty(Abstract((size,), uint8))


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

        # A call's record: the header, the arena, the constants, the loops' windows, and the buffers of that call.
        self._constants = {slot: Buffer.copy_of(slot.data) for slot in lifetimes.first if slot.data is not None}
        windows = [slot for slot in lifetimes.first if slot.parent]
        passed = [*given, *(x.slot for x in schedule.derivations), *fresh]
        bases = {slot: k for k, slot in enumerate([*self._constants, *windows, *passed], _ARENA + 1)}
        bases.update((slot, bases[argument]) for slot, argument in reused.items())
        offsets, self.arena_bytes = memory.plan_arena(lifetimes, bases)
        self.unshared_bytes = sum(slot.nbytes for slot in offsets)
        places = {slot: (base, 0) for slot, base in bases.items()} | {
            slot: (_ARENA, at) for slot, at in offsets.items()
        }

        self._functions = linker.link([launch.source for launch in launches])
        pairs = [(places[slot][0], places[slot][1] + skip) for launch in launches for slot, skip in launch.operands]
        self._operands = np.array(pairs, np.int64)
        starts = self._operands.ctypes.data + 16 * np.cumsum([0, *(len(launch.operands) for launch in launches)])
        rows = zip(self._functions, starts, launches, strict=False)
        self._table = np.array([(f.address, start, x.tasks, x.poll_cost) for f, start, x in rows], np.int64)
        self._is_parallel = any(launch.tasks > 1 for launch in launches)

        self._pool, constants = pool.shared_pool(), [buffer.address for buffer in self._constants.values()]
        header = self._pool.header(self._table.ctypes.data, len(launches))
        self._record = array.array("q", [*header, 0, *constants, *[0] * len(windows)])
        self._derived = [
            (
                given[x.source.slot],
                _deriver(x.source._replace(slot=_nothing), x.source.slot.nbytes, x.recipe, x.options),
            )
            for x in schedule.derivations
        ]
        self._fresh_types = [results[slot] for slot in fresh]
        self._overwritten = [given[slot] for slot in reused.values()]
        self._results = [bases[view.slot] - len(self._record) for view in outputs]
        self._checks = {k: (*x.check, places[x.check[1].slot]) for k, x in enumerate(launches) if x.check}
        self.kernels = [launch.info for launch in launches]

    def __call__(self, arguments: Sequence[Buffer]) -> list[Buffer]:
        buffers = [*arguments]
        for position, deriver in self._derived:
            kept = buffers[position].derived
            buffers.append((kept and kept.get(deriver)) or _derive(buffers[position], deriver))
        for type in self._fresh_types:
            buffers.append(Buffer.empty(type))
        for position in self._overwritten:
            buffers[position].derived = None
        record, arena, results = self._record[:], None, []
        for buffer in buffers:
            record.append(buffer.address)
        for position in self._results:
            results.append(buffers[position])
        if self.arena_bytes:
            record[_ARENA] = (arena := _take_arena(self.arena_bytes)).address
        try:
            if kernel_timers:
                self._run_timed(record)
            while 0 <= record[pool.POSITION] < record[pool.END]:  # a long loop comes back, for signals to be handled
                if self._is_parallel:
                    self._pool.rouse()
                self._pool.drive(record.buffer_info()[0])
            if record[pool.POSITION] < 0:
                self._raise_failure(~record[pool.POSITION], record)
        except KeyboardInterrupt:
            if record[pool.POSITION] == len(self.kernels):
                raise Interrupted(results) from None
            raise
        finally:
            if arena:
                _arenas[:] = [arena]
        return results

    def _run_timed(self, record: array.array[int]) -> None:
        seconds, runs = [0.0] * len(self.kernels), [0] * len(self.kernels)
        while 0 <= (position := record[pool.POSITION]) < len(self.kernels):
            record[pool.END] = position + 1
            if self._is_parallel:
                self._pool.rouse()
            began = time.perf_counter()
            self._pool.drive(record.buffer_info()[0])
            seconds[position] += time.perf_counter() - began
            runs[position] += 1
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
