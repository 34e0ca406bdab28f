"""Object code on disk, by digest. The cache only ever saves time: whatever is wrong with it counts as a miss."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
from pathlib import Path

_MOST_BYTES = 256 << 20


@functools.cache
def _folder() -> Path | None:
    """SPORELING_CACHE_DIR (empty for no cache), or the user's. What it holds is run, so it must be private."""
    setting = os.environ.get("SPORELING_CACHE_DIR")
    if setting == "":
        return None
    try:
        folder = (
            Path(setting or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sporeling") / "kernels"
        )
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    is_shared = hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022)
    return None if is_shared else folder


def _seal(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> bytes | None:
    with contextlib.suppress(OSError):
        content = (folder / key).read_bytes() if (folder := _folder()) else b""
        if content[:32] == _seal(key, content[32:]):
            return content[32:]
    return None


def save(key: str, code: bytes) -> None:
    if folder := _folder():
        with contextlib.suppress(OSError):
            if key.endswith("00"):  # now and then
                _trim(folder)
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                file.write(_seal(key, code) + code)
            os.replace(file.name, folder / key)


def _trim(folder: Path) -> None:
    """Delete the oldest entries beyond the limit."""
    total = 0
    for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime):
        total += max(entry.stat().st_size, 4096)
        if total > _MOST_BYTES:
            os.unlink(entry)
