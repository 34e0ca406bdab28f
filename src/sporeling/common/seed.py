"""The global seed."""

from __future__ import annotations

import numpy as np

__all__ = ["get_seed", "set_seed"]

_seed: int | None = None
_streams: np.random.SeedSequence | None = None


def set_seed(seed: int) -> None:
    """Make initial weights, random operators, shuffling and `np.random` repeat from run to run."""
    global _seed, _streams
    if not isinstance(seed, int | np.integer) or isinstance(seed, bool):
        raise TypeError(f"For 'set_seed', the seed must be an int, but got {type(seed).__name__}.")
    if seed < 0:
        raise ValueError(f"For 'set_seed', the seed must not be negative, but got {seed}.")
    _seed, _streams = int(seed), np.random.SeedSequence(seed)
    np.random.seed(seed % 2**32)


def get_seed() -> int | None:
    """The seed that `set_seed` was last given."""
    return _seed


def fresh_generator() -> np.random.Generator:
    """A generator for one initial weight. Without a global seed it follows `np.random`, which may have one."""
    return np.random.default_rng(_streams.spawn(1)[0] if _streams else np.random.randint(2**31, size=4))
