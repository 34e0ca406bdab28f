"""Counter-based randomness. A draw is a pure, elementwise function of a key, so it fuses and runs on every back end.

Plain Python takes a key with `next_key`; a composite turns that into numbers with `bits`, `unit` or `gaussian`.
"""

from __future__ import annotations

import math
import os
from typing import Self

import numpy as np

from sporeling import primitives as p
from sporeling.composites import elementary
from sporeling.composites.arguments import integer, require
from sporeling.composites.creation import iota
from sporeling.ir import DType, Node, Shape, dtypes
from sporeling.tensor import Buffer, Tensor, composite, node_of, tensor_of

_GOLDEN = 0x9E3779B97F4A7C15  # odd, so the counter visits every value


class Generator:
    """A stream of random keys. Its state is a tensor, so compiled code advances it as eager code does."""

    def __init__(self) -> None:
        self._seed, self.state = 0, _state_for(0)

    def manual_seed(self, seed: int) -> Self:
        """Restart the stream from `seed`."""
        self._seed = integer("manual_seed", "seed", seed)
        self.state._assign(_state_for(self._seed))
        return self

    def seed(self) -> Tensor:
        """Restart the stream from a seed that the operating system picks, and return that."""
        return self.manual_seed(_entropy()).initial_seed()

    def initial_seed(self) -> Tensor:
        """The seed that the stream started from."""
        return Tensor(self._seed)

    def get_state(self) -> Tensor:
        """The seed and the position in the stream, as bytes."""
        return Tensor(np.array([self._seed % 2**64, self.state.item()], "<u8").view(np.uint8))

    def set_state(self, state: Tensor) -> None:
        """Return to what `get_state` gave."""
        fits = isinstance(state, Tensor) and state.dtype is dtypes.uint8 and state.shape == (16,)
        require("set_state", fits, "the state must come from 'get_state'", repr(state))
        seed, position = state._array().view("<u8")
        self._seed = int(seed)
        self.state._assign(Tensor(position))


def _entropy() -> int:
    return int.from_bytes(os.urandom(8)) >> 1


def _state_for(seed: int) -> Tensor:
    # Multiplied by another constant than the counter's, so that neighbouring seeds are far apart in the sequence.
    return Tensor._holding(Buffer.copy_of(np.array(seed * 0xD1342543DE82EF95 % 2**64, np.uint64)))


default_generator = Generator()
default_generator._seed = _entropy()
default_generator.state = _state_for(default_generator._seed)
_seeded: dict[int, Generator] = {}  # the streams of operators that were given a seed of their own


def manual_seed(seed: int) -> Generator:
    """Restart the default stream from `seed`, and each operator's own stream from its own seed."""
    for own, generator in _seeded.items():
        generator.manual_seed(own)
    return default_generator.manual_seed(seed)


def next_key(source: Generator | int | None = None) -> Tensor:
    """A fresh key: from a generator, from the stream that an operator's seed names, or from the default stream."""
    if source is None:
        source = default_generator
    elif not isinstance(source, Generator):
        require("seed", integer("random", "seed", source) >= 0, "the seed must not be negative", source)
        if source not in _seeded:
            _seeded[source] = Generator()
            _seeded[source].state = _state_for(source)
        source = _seeded[source]
    key = _advanced(source.state)
    source.state._assign(key)
    return key


@composite
def _advanced(state: Tensor) -> Tensor:
    return tensor_of(node_of(state) + _GOLDEN)


def _mixed(x: Node, *rounds: tuple[int, int]) -> Node:
    for shift, factor in rounds:
        x = p.Xor()(x, p.ShiftRight()(x, x.like(shift)))
        x = x if factor == 1 else x * factor
    return x


def bits(key: Tensor, shape: Shape, stream: int = 0) -> Tensor:
    """Inside a composite: random uint32. One key gives independent numbers for each `stream`."""
    # SplitMix64's finaliser spreads the key; two keyed rounds of a 32-bit multiply-xorshift hash spread the position.
    wide = node_of(key) + stream * 0xA0761D6478BD642F % 2**64
    wide = _mixed(wide, (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
    low, high = p.cast(wide, dtypes.uint32), p.cast(p.ShiftRight()(wide, wide.like(32)), dtypes.uint32)
    x = p.cast(node_of(iota((math.prod(shape),))), dtypes.uint32)
    x = _mixed(x + low, (16, 0x7FEB352D), (15, 0x846CA68B))
    x = _mixed(p.Xor()(x, high), (16, 0x7FEB352D), (15, 0x846CA68B), (16, 1))
    return tensor_of(p.reshape(x, shape))


def unit(key: Tensor, shape: Shape, dtype: DType = dtypes.float32, stream: int = 0) -> Tensor:
    """Inside a composite: numbers spread evenly over [0, 1), with as many random bits as `dtype` holds exactly."""
    require("rand", dtype.is_float, "the dtype must be a float", dtype)
    if dtype is dtypes.float64:
        high, low = (bits(key, shape, 2 * stream + k) >> shift for k, shift in enumerate((5, 6)))
        return (high.astype(dtype) * 2.0**26 + low.astype(dtype)) * 2.0**-53
    kept = {dtypes.float32: 24, dtypes.float16: 11, dtypes.bfloat16: 8}[dtype]
    whole = (bits(key, shape, 2 * stream) >> (32 - kept)).astype(dtypes.int32)
    return (whole.astype(dtypes.float32) * 2.0**-kept).astype(dtype)


def gaussian(key: Tensor, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:
    """Inside a composite: standard normal numbers, by the Box-Muller transform."""
    require("randn", dtype.is_float, "the dtype must be a float", dtype)
    u, v = (unit(key, shape, dtypes.accumulator(dtype), stream) for stream in (0, 1))
    return (elementary.sqrt(elementary.log(1 - u) * -2) * elementary.cos(v * math.tau)).astype(dtype)
