"""Where in the user's program a node came from, and errors that say so."""

from __future__ import annotations

import functools
import itertools
import linecache
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import NamedTuple, TypeVar

_Error = TypeVar("_Error", bound=BaseException)

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_DEEPEST = 8  # callers kept


def is_user_code(code: CodeType) -> bool:
    return _is_users(code.co_filename)


@functools.lru_cache(1024)
def _is_users(file: str) -> bool:
    return not file.startswith((_PACKAGE, "<frozen ")) and os.path.dirname(file) != _STANDARD_LIBRARY


class Place(NamedTuple):
    """An instruction of a user's function. Its line is looked up only when someone asks."""

    code: CodeType
    offset: int

    def _position(self) -> tuple[int | None, ...]:
        return next(itertools.islice(self.code.co_positions(), self.offset // 2, None))

    @property
    def key(self) -> tuple[int, int]:
        """Cheap to hash, which a code object is not."""
        return id(self.code), self.offset

    @property
    def file(self) -> str:
        return self.code.co_filename

    @property
    def line(self) -> int:
        return self._position()[0] or self.code.co_firstlineno

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def render(self) -> str:
        lines = [f'  File "{self.file}", line {self.line}, in {self.code.co_qualname}']
        if self.source:
            lines.append(f"    {self.source}")
            first, last, start, end = self._position()
            if first == last and start is not None and end is not None:
                text = linecache.getline(self.file, self.line).encode()  # columns count bytes
                before, marked = (part.decode(errors="replace") for part in (text[:start].lstrip(), text[start:end]))
                lines.append("    " + " " * len(before) + "^" * len(marked))
        return "\n".join(lines)


def _users_frames() -> Iterator[Place]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if _is_users(frame.f_code.co_filename):
            yield Place(frame.f_code, frame.f_lasti)
        frame = frame.f_back


def caller() -> Place | None:
    """Where the user's code is now."""
    return next(_users_frames(), None)


class Origin(NamedTuple):
    """The user's call stack, innermost first, and the path of Cells that was running."""

    stack: tuple[Place, ...] = ()
    scope: str = "Default"

    @staticmethod
    def here() -> Origin:
        return Origin(tuple(itertools.islice(_users_frames(), _DEEPEST)), current_scope.get())

    def of_gradient(self) -> Origin:
        """The origin of the nodes that differentiate a node from here."""
        return Origin(self.stack, f"Gradients/{self.scope}")

    def render(self) -> str:
        return "\n".join(place.render() for place in reversed(self.stack))

    def locate(self, error: _Error) -> _Error:
        """Add this origin to the error's message, once. In the message, because programs log `str(error)`."""
        if self.stack and not hasattr(error, "origin"):
            if error.args == (str(error),):
                error.args = (f"{error}\n{self.render()}",)
            else:  # its arguments are data, like the key of a KeyError
                error.add_note(self.render())
            error.origin = self  # type: ignore[attr-defined]
        return error


# New nodes take this origin. Whoever builds nodes on behalf of a call or of another node sets it.
current_origin: ContextVar[Origin] = ContextVar("current_origin", default=Origin())  # noqa: B039
current_scope: ContextVar[str] = ContextVar("current_scope", default="Default")


class originating:
    """A block whose new nodes have the given origin."""

    __slots__ = ("_origin", "_token")

    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def __enter__(self) -> None:
        self._token = current_origin.set(self._origin)

    def __exit__(self, *_: object) -> None:
        current_origin.reset(self._token)
