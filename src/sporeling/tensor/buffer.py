"""The memory behind a tensor that has a value."""

from __future__ import annotations

import array
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from sporeling.ir import Abstract, Array

ALIGNMENT = 64  # a cache line, and the widest vector
_WORTH_ALIGNING = 1024


class Buffer:
    """A C-contiguous array that never changes, so tensors and recordings may share it.

    There are two exceptions. Its sole owner may donate it to a program, which overwrites it and returns it as a
    result. And while it is lent to NumPy, the user may write to it at any time.
    """

    __slots__ = ("address", "array", "derived", "lease", "type")

    def __init__(self, array: Array, type: Abstract, address: int) -> None:
        self.array, self.type, self.address = array, type, address
        self.derived: dict[Any, Buffer] | None = None  # repacked copies that a back end keeps with a weight
        self.lease: Callable[[], object] | None = None

    @staticmethod
    def empty(type: Abstract) -> Buffer:
        size = math.prod(type.shape) * type.dtype.itemsize
        if size < _WORTH_ALIGNING:
            small = array.array("b", bytes(size or 1))  # NumPy takes a microsecond to tell an array's address
            return Buffer(np.ndarray(type.shape, type.dtype.numpy, small), type, small.buffer_info()[0])
        memory = np.empty(size + ALIGNMENT, np.uint8)
        address = memory.ctypes.data
        skip = -address % ALIGNMENT
        return Buffer(np.ndarray(type.shape, type.dtype.numpy, memory, skip), type, address + skip)

    @staticmethod
    def copy_of(array: Array) -> Buffer:
        buffer = Buffer.empty(Abstract.of(array))
        buffer.array[...] = array
        return buffer

    @staticmethod
    def borrowing(array: Array) -> Buffer:
        """The user's own C-contiguous array, which stays theirs to write to."""
        buffer = Buffer(array, Abstract.of(array), array.ctypes.data)
        buffer.lease = lambda: array
        return buffer

    @property
    def is_lent(self) -> bool:
        return self.lease is not None and self.lease() is not None

    def lend(self) -> Array:
        """A writable alias. The buffer counts as lent until that and every view of it are gone."""
        lease = self.lease and self.lease()
        if lease is None:
            lease = _Lease(self.array, self.address)
            self.lease, self.derived = weakref.ref(lease), None
        return np.asarray(lease).view(self.array.dtype)

    def snapshot(self) -> Buffer:
        """A buffer that will keep the present value."""
        return Buffer.copy_of(self.array) if self.is_lent else self


class _Lease:
    """The base of the aliases that NumPy makes, so it lives exactly as long as they do."""

    __slots__ = ("__array_interface__", "__weakref__", "_owner")

    def __init__(self, owner: Array, address: int) -> None:
        self._owner = owner
        layout = {"shape": owner.shape, "typestr": f"|V{owner.itemsize}", "data": (address, False)}
        self.__array_interface__ = {"version": 3, **layout}
