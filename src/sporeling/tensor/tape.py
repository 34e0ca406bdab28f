"""The protocol through which a tensor reaches upward: whoever records operations on this thread."""

from __future__ import annotations

import abc
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sporeling.ir import Node
from sporeling.tensor.buffer import Buffer

if TYPE_CHECKING:
    from sporeling.tensor.tensor import Tensor

Body = Callable[..., Any]


class Tape(abc.ABC):
    """PyNative's recorder, or the staging of a function for the compiler."""

    is_staging: bool

    def __init__(self) -> None:
        self.differentiating = 0  # how many `grad` calls are open
        self.pinned: dict[int, list[Node]] = {}  # id of a weight being differentiated: each value it has had

    @abc.abstractmethod
    def apply(self, body: Body, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Record a call of a composite."""

    @abc.abstractmethod
    def node_of(self, tensor: Tensor) -> Node:
        """The tensor's present value on this tape."""

    @abc.abstractmethod
    def read(self, tensor: Tensor) -> Buffer:
        """The tensor's elements. Raises UnknownValue if they will exist only when a graph runs."""

    @abc.abstractmethod
    def assign(self, target: Tensor, value: Tensor) -> None:
        """Give `target` the value of `value`, which has its type."""

    @abc.abstractmethod
    def mark(self) -> int:
        """A serial that parts the nodes recorded so far from those recorded later."""

    def end_step(self) -> None:  # noqa: B027
        """A hint that a training step ends here, so that recordings repeat."""


class _Active(threading.local):
    make_default: Callable[[], Tape]  # set by the recorder, which lives in a higher layer
    tape: Tape

    def __getattr__(self, name: str) -> Tape:
        if name != "tape":
            raise AttributeError(name)
        self.tape = _Active.make_default()
        return self.tape


active = _Active()

# Held to record and to run. Tensors pass between threads, and a running program uses every core anyway.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK._at_fork_reinit)  # type: ignore[attr-defined]


def record_by_default(factory: Callable[[], Tape]) -> None:
    _Active.make_default = staticmethod(factory)
