"""Writes that either happen whole or leave the old file as it was."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

StrPath = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path to write. It takes the place of `path` if the block ends without an exception."""
    target = Path(path).resolve()  # through a link, so that the link survives
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
