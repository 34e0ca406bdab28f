"""Where transforms get random numbers: from the row's key, so it does not matter which worker has the row."""

import contextlib
import random
import threading
import zlib
from collections.abc import Iterator
from typing import cast

import numpy as np


class _Scope(threading.local):
    seed: int | None = None
    generator: random.Random | None = None


_scope = _Scope()


def rng() -> random.Random:
    """The generator of the row being mapped. Outside a pipeline it is the `random` module's."""
    if _scope.generator is None:
        if _scope.seed is None:
            return cast(random.Random, random)
        _scope.generator = random.Random(_scope.seed)  # only now: seeding costs more than most transforms
    return _scope.generator


def numpy_rng() -> np.random.Generator:
    return np.random.default_rng(rng().getrandbits(64))


class seeded:
    """Within the block, `rng()` starts from the seed. A class, because it is entered for every row."""

    __slots__ = ("_outer", "_seed")

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def __enter__(self) -> None:
        self._outer = _scope.seed, _scope.generator
        _scope.seed, _scope.generator = self._seed, None

    def __exit__(self, *_: object) -> None:
        _scope.seed, _scope.generator = self._outer


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)


def numpy_state() -> int:
    """A number that changes whenever `np.random` is drawn from."""
    _, key, position, has_spare_normal, _ = np.random.get_state()
    return hash((zlib.crc32(np.asarray(key).tobytes()), position, has_spare_normal))


def global_state() -> object:
    return random.getstate(), numpy_state()


@contextlib.contextmanager
def globals_restored() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
