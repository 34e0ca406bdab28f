"""Ordered maps over threads and over processes."""

import collections
import concurrent.futures
import itertools
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable, Generator, Iterable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_THREAD_NAME = "sporeling-data"


def can_fork() -> bool:
    return hasattr(os, "fork") and not multiprocessing.current_process().daemon


def is_background() -> bool:
    return threading.current_thread().name.startswith(_THREAD_NAME)


def in_threads(work: Callable[[T], R], tasks: Iterable[T], workers: int, ahead: int) -> Generator[R, None, None]:
    pool, tasks = concurrent.futures.ThreadPoolExecutor(workers, _THREAD_NAME), iter(tasks)
    pending: collections.deque[concurrent.futures.Future[R]] = collections.deque()
    try:
        pending.extend(pool.submit(work, task) for task in itertools.islice(tasks, ahead))
        while pending:
            pending.extend(pool.submit(work, task) for task in itertools.islice(tasks, 1))
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        # The next pass must not meet this one inside the user's source. The limit is for a source that is stuck.
        concurrent.futures.wait([future for future in pending if future.running()], timeout=2)


def in_processes(work: Callable[[T], R], tasks: Iterable[T], workers: int) -> Generator[R, None, None]:
    """Workers are forked, so `work` may be any closure. Each has one task at a time, so no pipe can deadlock."""
    started: list[_Worker] = []
    busy: collections.deque[_Worker] = collections.deque()
    try:
        for task in tasks:
            if len(started) < workers:
                started.append(_Worker(work, started))
                busy.append(started[-1].give(task))
            else:
                result = busy[0].take()
                busy.append(busy.popleft().give(task))
                yield result
        while busy:
            yield busy.popleft().take()
    finally:
        for worker in started:
            worker.stop()


class _Worker:
    def __init__(self, work: Callable[[Any], Any], siblings: list["_Worker"]) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe: Connection
        self.pipe, theirs = context.Pipe()
        ours = [worker.pipe for worker in (self, *siblings)]
        self.process: BaseProcess = context.Process(target=_serve, args=(work, theirs, ours), daemon=True)
        self.process.start()
        self.owner = os.getpid()
        theirs.close()

    def give(self, task: Any) -> "_Worker":
        try:
            self.pipe.send(task)
        except OSError:
            raise self._death() from None
        return self

    def take(self) -> Any:
        try:
            result, failure = self.pipe.recv()
        except (EOFError, OSError):
            raise self._death() from None
        if failure is not None:
            raise RuntimeError(failure)
        return result

    def stop(self) -> None:
        if self.owner == os.getpid():  # a later fork inherits this object, but not the right to end the worker
            self.process.kill()
            self.process.join()
        self.pipe.close()

    def _death(self) -> RuntimeError:
        self.process.join(1)
        return RuntimeError(
            f"The dataset's worker process {self.process.pid} died with exit code {self.process.exitcode}. "
            "A code of -9 usually means that memory ran out."
        )


def _serve(work: Callable[[Any], Any], pipe: Connection, parent_ends: list[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the reader, which then ends its workers
    for end in parent_ends:  # with no other holder, the pipe reports the reader's death
        end.close()
    try:
        while True:
            task = pipe.recv()
            try:
                reply = pickle.dumps((work(task), None), pickle.HIGHEST_PROTOCOL)
            except Exception as error:
                reply = pickle.dumps((None, f"{error}\n\nIn a worker process:\n{traceback.format_exc()}"))
            print(end="", flush=True)  # the worker is killed when its rows are taken, and its prints must not be lost
            pipe.send_bytes(reply)
    except (EOFError, OSError):
        return
