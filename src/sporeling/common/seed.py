"""The global seed."""

from __future__ import annotations

import numpy as np

from sporeling.composites.random import Generator, default_generator, manual_seed

__all__ = [
    "Generator", "default_generator", "get_rng_state", "get_seed", "initial_seed", "manual_seed", "set_rng_state",
    "set_seed",
]  # fmt: skip

initial_seed, get_rng_state, set_rng_state = (
    default_generator.initial_seed,
    default_generator.get_state,
    default_generator.set_state,
)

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
    manual_seed(_seed)


def get_seed() -> int | None:
    """The seed that `set_seed` was last given."""
    return _seed


def fresh_generator() -> np.random.Generator:
    """A generator for one initial weight. Without a global seed it follows `np.random`, which may have one."""
    return np.random.default_rng(_streams.spawn(1)[0] if _streams else np.random.randint(2**31, size=4))
