"""The thread pool, and the native loop that takes a program through its launches.

Each thread has a range of a launch's tasks, and takes from others when its own are done. A launch ends when its tasks
do, not when every thread has reported, so a thread that is asleep or has lost its core holds nobody up.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import functools
import os
import queue
import threading
from collections.abc import Iterator

import numpy as np

from sporeling.ir.dtypes import int64
from sporeling.runtime.cpu import linker
from sporeling.runtime.cpu.kernel import FAILED, SCRATCH_BYTES
from sporeling.runtime.cpu.target import host, thread_count
from sporeling.runtime.cpu.vector import Code, Index, Pointer, Value, Variable, least

# A launch, in a program's table.
FIELDS = _FUNCTION, _OPERANDS, _TASKS, _POLL_COST = range(4)

# A call's record starts with these, and goes on with the addresses that the operands are relative to.
HEADER = POSITION, END, _TABLE, _SHARED, _SCRATCH = range(5)

# The shared words, with those that different threads write on different cache lines.
_LINE = 16
_LAUNCH, _BASES, _DONE, _RUNNING, _CLAIMS = 0, 1, _LINE, 2 * _LINE, 3 * _LINE

_IDLE_SPINS = 1 << 15  # about a millisecond, before a worker goes to sleep
_POLL_WORK = 1 << 25  # an unbounded loop returns to Python after this much, so that signals are handled


def _argument(code: Code, name: str) -> Pointer:
    return Pointer(code, f"%{name}", int64)


def _load(word: Pointer) -> Value:
    return word.code.emit(int64, 1, f"load atomic i64, ptr {word.name} acquire, align 8")


def _store(word: Pointer, value: Index) -> None:
    word.code.line(f"store atomic {word.code.index(value)}, ptr {word.name} release, align 8")


def _add(word: Pointer, amount: Index) -> Value:
    return word.code.emit(int64, 1, f"atomicrmw add ptr {word.name}, {word.code.index(amount)} acq_rel")


def _as_pointer(address: Value) -> Pointer:
    return Pointer(address.code, address.code.assign(f"inttoptr {address} to ptr"), int64)


def _call(launch: Pointer, bases: Pointer, task: Index, scratch: Pointer) -> Value:
    code, (function, operands) = launch.code, (_as_pointer((launch + k).load()) for k in (_FUNCTION, _OPERANDS))
    arguments = f"ptr {operands.name}, ptr {bases.name}, {code.index(task)}, ptr {scratch.name}"
    return code.emit(int64, 1, f"call i64 {function.name}({arguments})")


def _has_tasks(claim: Value) -> Value:
    """A claim word holds the end of a range in its upper half, and the next task in its lower."""
    return (claim & 0xFFFFFFFF) < (claim >> 32)


def _serve(shared: Pointer, scratch: Pointer, thread: Index, ranges: Index) -> None:
    """Run tasks from `ranges` ranges, starting with the thread's own."""
    code, done = shared.code, Variable(shared.code.index(0))
    for k in code.range(0, ranges):
        word = shared + _CLAIMS + code.index(thread + k) % thread_count() * _LINE
        with code.forever() as finished:
            with code.when(~_has_tasks(_load(word))):
                code.jump(finished)
            with code.when(~_has_tasks(claim := _add(word, 1))):
                code.jump(finished)
            # Read only now: the launch cannot change while this task is not done.
            launch, bases = (_as_pointer(_load(shared + k)) for k in (_LAUNCH, _BASES))
            _call(launch, bases, claim & 0xFFFFFFFF, scratch)
            done.value += 1
    with code.when(done.value > 0):
        _add(shared + _DONE, done.value)


@contextlib.contextmanager
def _spinning(code: Code) -> Iterator[tuple[str, Value]]:
    """A busy wait, which gives (the label to leave by, how long it has lasted)."""
    spins = Variable(code.index(0))
    with code.forever() as leave:
        yield leave, spins.value
        spins.value += 1
        if host().triple.startswith("x86"):
            code.line("call void @llvm.x86.sse2.pause()")
        if os.name == "posix":
            with code.when((spins.value % 1024).equals(0)):
                code.assign("call i32 @sched_yield()")


def _worker() -> str:
    code = Code()
    shared, thread = _argument(code, "shared"), Value(code, "%thread", int64, 1)
    with code.forever():
        with _spinning(code) as (leave, spins):
            with code.when(_has_tasks(_load(shared + _CLAIMS + thread * _LINE))):
                code.jump(leave)
            with code.when(spins > _IDLE_SPINS), code.when(_load(shared + _RUNNING).equals(0)):
                _store(_argument(code, "awake") + thread, 0)
                code.finish(0)
        _serve(shared, _argument(code, "scratch"), thread, min(thread_count(), 4))
    return code.text("ptr %shared, ptr %scratch, ptr %awake, i64 %thread")


def _driver() -> str:
    """Runs a record's launches. It leaves the position at the next, or at the complement of one that failed."""
    code = Code()
    bases = _argument(code, "record")
    start, end = (bases + POSITION).load(), (bases + END).load()
    table, shared, scratch = (_as_pointer((bases + k).load()) for k in (_TABLE, _SHARED, _SCRATCH))
    position, credit = Variable(start), Variable(code.index(_POLL_WORK))

    def stop(where: Value) -> None:
        (bases + POSITION).store(where)
        _store(shared + _RUNNING, 0)
        code.finish(0)

    _store(shared + _BASES, code.emit(int64, 1, f"ptrtoint ptr {bases.name} to i64"))
    with code.forever():
        with code.when((position.value < start) | (position.value >= end) | (credit.value < 0)):
            stop(position.value)
        launch = table + position.value * len(FIELDS)
        tasks = (launch + _TASKS).load()
        with code.when(tasks.equals(1)):
            skip = _call(launch, bases, 0, scratch)
            with code.when(skip.equals(FAILED)):
                stop(~position.value)
            position.value += skip
            credit.value -= (launch + _POLL_COST).load()
        with code.when(tasks > 1):
            _store(shared + _LAUNCH, code.emit(int64, 1, f"ptrtoint ptr {launch.name} to i64"))
            _store(shared + _DONE, 0)
            ranges = least(tasks, thread_count())
            for k in code.range(0, ranges):
                _store(shared + _CLAIMS + k * _LINE, ((tasks * (k + 1) // ranges) << 32) | (tasks * k // ranges))
            _serve(shared, scratch, 0, ranges)
            with _spinning(code) as (leave, _), code.when(_load(shared + _DONE).equals(tasks)):
                code.jump(leave)
        position.value += 1
    return code.text("ptr %record")


class Pool:
    def __init__(self) -> None:
        self._functions = linker.link(["declare i32 @sched_yield()\n" + text for text in (_driver(), _worker())])
        self._functions[0].library._owned = True  # never unloaded: a worker may be inside when Python exits
        self.drive, self._work = (
            ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * count)(function.address)
            for function, count in zip(self._functions, (1, 4), strict=True)
        )
        self._memory = np.zeros(thread_count() * SCRATCH_BYTES + 8 * (_CLAIMS + (thread_count() + 1) * _LINE), np.uint8)
        skip = -self._memory.ctypes.data % (8 * _LINE)
        self._scratch = self._memory.ctypes.data + skip
        self._shared = self._memory.data[skip + thread_count() * SCRATCH_BYTES :][: 8 * _CLAIMS].cast("q")
        self._shared_address = self._scratch + thread_count() * SCRATCH_BYTES
        self._forget_workers()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    def _forget_workers(self) -> None:
        self._awake = array.array("q", [1] + [0] * (thread_count() - 1))
        self._bells: dict[int, queue.SimpleQueue[None]] = {}

    def header(self, table: int, launches: int) -> list[int]:
        return [0, launches, table, self._shared_address, self._scratch]

    def rouse(self) -> None:
        """Keep the workers spinning until the driver next stops."""
        self._shared[_RUNNING] = 1
        while 0 in self._awake:
            thread = self._awake.index(0)
            self._awake[thread] = 1
            if thread not in self._bells:
                self._bells[thread] = queue.SimpleQueue()
                threading.Thread(target=self._attend, args=(thread,), name=f"sporeling-{thread}", daemon=True).start()
            self._bells[thread].put(None)

    def _attend(self, thread: int) -> None:
        while True:
            self._bells[thread].get()
            self._work(
                self._shared_address, self._scratch + thread * SCRATCH_BYTES, self._awake.buffer_info()[0], thread
            )


shared_pool = functools.cache(Pool)
