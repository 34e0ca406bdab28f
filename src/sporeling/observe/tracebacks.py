"""Tracebacks that show the user's program, and not the way through this package."""

from __future__ import annotations

import dis
import os
import sys
from collections.abc import Iterator
from types import TracebackType

from sporeling.ir.origin import Origin, is_user_code

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def hide_our_frames(error: BaseException) -> None:
    """Edit the traceback of an error that is about to be printed, and those of its causes."""
    if os.environ.get("SPORELING_TRACEBACK") == "full":
        return
    errors = [error]
    for current in errors:
        for linked in (current.__cause__, current.__context__):
            if linked is not None and not any(linked is x for x in errors):
                errors.append(linked)
        _hide(current)


def hide_our_frames_at_exit() -> None:
    """Whatever prints an uncaught error still does."""
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        hide_our_frames(error)
        report(kind, error, error.__traceback__)

    sys.excepthook = hook


def _entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback is not None:
        yield traceback
        traceback = traceback.tb_next


def _is_deliberate(error: BaseException, last: TracebackType) -> bool:
    """Whether it is a message for the user. If not, it may be our own fault, and our frames are the evidence."""
    is_raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return not isinstance(error, AssertionError) and (is_raised or hasattr(error, "origin"))


def _hide(error: BaseException) -> None:
    entries = list(_entries(error.__traceback__))
    if not entries:
        return
    end = len(entries)
    while end and not is_user_code(entries[end - 1].tb_frame.f_code) and not _is_deliberate(error, entries[-1]):
        end -= 1
    kept = [x for x in entries[:end] if not x.tb_frame.f_code.co_filename.startswith(_PACKAGE)] + entries[end:]
    error.__traceback__ = None
    for entry in reversed(kept):
        error.__traceback__ = TracebackType(error.__traceback__, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)

    # The message has the stack too, for logs. Once is enough.
    origin, shown = getattr(error, "origin", None), {(x.tb_frame.f_code.co_filename, x.tb_lineno) for x in kept}
    if isinstance(origin, Origin) and shown.issuperset((x.file, x.line) for x in origin.stack[: len(kept) or 1]):
        error.args = tuple(x.replace(f"\n{origin.render()}", "") if isinstance(x, str) else x for x in error.args)
