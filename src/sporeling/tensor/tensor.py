"""Tensor: a type, and either a value or a node that will give one."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sporeling.ir import Abstract, Array, Constant, Dim, DType, Node, Shape, dtypes
from sporeling.tensor.buffer import Buffer
from sporeling.tensor.tape import LOCK, Tape, active

if TYPE_CHECKING:  # the method table is built from composites, and copied onto the class when they are imported
    from sporeling.composites.methods import TensorMethods
else:
    TensorMethods = object


class Tensor(TensorMethods):
    """An n-dimensional array whose operations are recorded, differentiated and compiled."""

    __slots__ = ("__dict__", "__weakref__", "_buffer", "_node", "_tape", "_type")

    _type: Abstract
    _buffer: Buffer | None  # None until the value is computed
    _node: Node  # its value on `_tape`, while that is not None
    _tape: Tape | None

    is_weight: ClassVar[bool] = False  # long-lived, so a back end may keep a repacked copy
    is_weak: ClassVar[bool] = False  # stands for a Python number, and promotes like one
    __array_priority__ = 100  # `array + tensor` is ours to compute

    def __init__(self, input_data: Any, dtype: DType | None = None) -> None:
        if isinstance(input_data, Tensor):
            self._type, self._buffer, self._tape = input_data._type, None, None
            source = input_data if dtype is None else input_data.astype(dtype)
            self._type = source._type
            active.tape.assign(self, source)
            return
        buffer = Buffer.copy_of(as_array(input_data, dtype))
        self._type, self._buffer, self._tape = buffer.type, buffer, None
        if active.tape.is_staging and not self.is_weight:
            self._node, self._tape = Constant(buffer.array.copy())(), active.tape

    @classmethod
    def _holding(cls, buffer: Buffer) -> Self:
        tensor = object.__new__(cls)
        tensor._type, tensor._buffer, tensor._tape = buffer.type, buffer, None
        return tensor

    @classmethod
    def _standing_for(cls, node: Node, tape: Tape) -> Self:
        tensor = object.__new__(cls)
        tensor._type, tensor._buffer, tensor._node, tensor._tape = node.type, None, node, tape
        return tensor

    @staticmethod
    def from_numpy(array: Array) -> Tensor:
        """A tensor that shares the memory of `array`, if that is contiguous and writable."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"For 'from_numpy', the input must be a NumPy array, but got {type(array).__name__}.")
        shareable = array.flags.carray and array.dtype.isnative
        return Tensor._holding(Buffer.borrowing(array)) if shareable else Tensor(array)

    @property
    def shape(self) -> Shape:
        return self._type.shape

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return len(self._type.shape)

    @property
    def size(self) -> Dim:
        return self._type.size

    def _array(self) -> Array:
        """The elements, to look at now: neither write to them nor keep them."""
        return active.tape.read(self).array

    def _assign(self, value: Tensor) -> None:
        """Take a new value of the same type. Every in-place operation ends here."""
        assert value._type == self._type, f"{value._type} assigned to {self._type}"
        active.tape.assign(self, value)

    def asnumpy(self) -> Array:
        """The elements as a NumPy array that shares this tensor's memory."""
        with LOCK:
            if active.tape.is_staging:
                return self._array().copy()
            active.tape.read(self)
            assert self._buffer is not None
            if sys.getrefcount(self._buffer) > 2:  # the slot and this call: a write must reach no other holder
                self._buffer = self._buffer if self._buffer.is_lent else Buffer.copy_of(self._buffer.array)
            return self._buffer.lend()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array(), dtype) if copy else np.array(self.asnumpy(), dtype, copy=copy)

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise ValueError(f"Only a tensor with one element is a number, but this one has the shape {self.shape}.")
        return self._array().item()

    def tolist(self) -> Any:
        return self._array().tolist()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"The truth value of a tensor of shape {self.shape} is ambiguous: use any() or all().")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.dtype.is_inexact or self.size != 1:
            raise TypeError(f"An index must be one integer, but got {self.dtype} of shape {self.shape}.")
        return int(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d tensor has no len().")
        return self.shape[0]

    __hash__ = object.__hash__

    def __str__(self) -> str:
        return str(self._array())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and self.size == 1 else format(str(self), spec)

    def __repr__(self) -> str:
        head = f"Tensor(shape={list(self.shape)}, dtype={self.dtype}"
        return f"{head})" if active.tape.is_staging else f"{head}, value={chr(10) if self.ndim > 1 else ' '}{self})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._array().copy()), self.__dict__


class Scalar(Tensor):
    """A Python number whose value is not fixed in the graph: a 0-d Bool, Int64 or Float64."""

    __slots__ = ()
    is_weak = True


# A parameter of a composite with this in its annotation takes a Scalar in place of a number that keeps changing.
Operand = Tensor | bool | int | float


def _restore(cls: type[Tensor], array: Array) -> Tensor:
    return cls._holding(Buffer.copy_of(array))


def as_array(data: Any, dtype: DType | None = None) -> Array:
    """`data` as MindSpore reads it: NumPy's dtypes are kept, while Python floats are float32."""
    if dtype is not None and not isinstance(dtype, DType):
        raise TypeError(f"For 'Tensor', the dtype must be a mindspore.dtype, but got {dtype!r}.")
    array = np.asarray(data)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if array.dtype.kind in "OSU":
        raise TypeError(f"For 'Tensor', the data must be numbers, but got {data!r:.80}.")
    if dtype is None and _is_plain_python(data):
        dtype = {"f": dtypes.float32, "c": dtypes.complex64}.get(array.dtype.kind)
    return array if dtype is None else array.astype(dtype.numpy, copy=False)


def _is_plain_python(data: Any) -> bool:
    while isinstance(data, Sequence) and len(data):
        data = data[0]
    return not isinstance(data, np.ndarray | np.generic | Tensor)
