"""Tensor: a type, and either a value or a node that will give one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sporeling.ir import Abstract, Array, Constant, Dim, DType, Node, Shape, SymbolicDim, dtypes
from sporeling.tensor.buffer import Buffer
from sporeling.tensor.tape import LOCK, Tape, active

if TYPE_CHECKING:  # the method table is built from composites, and copied onto the class when they are imported
    from sporeling.composites.methods import TensorMethods
    from sporeling.tensor.views import Link
else:
    TensorMethods = object

# NumPy would call the methods of these names, with arguments that only its own arrays take.
_NUMPY_REDUCTIONS = {"all", "amax", "amin", "any", "max", "mean", "min", "prod", "std", "sum", "var"}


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

    init: Callable[[Array], object] | None = None
    const_arg = False
    _is_unranked = False  # a description that fits tensors of every rank
    _aliases: Link | None = None  # ties it to the tensors that share its elements
    _staged_aliases: Link | None = None  # the same, while a function is being compiled

    def __init__(
        self,
        input_data: Any = None,
        dtype: DType | None = None,
        shape: Sequence[int | None] | None = None,
        init: Callable[[Array], object] | None = None,
        const_arg: bool = False,
        device: str | None = None,
    ) -> None:
        """Copy `input_data`, or fill a `shape` by `init`. A shape with None in it is a description with no value."""
        if dtype is not None and not isinstance(dtype, DType):
            raise TypeError(f"For 'Tensor', the dtype must be a mindspore.dtype, but got {dtype!r}.")
        if device not in (None, "CPU"):
            raise ValueError(f"For 'Tensor', 'device' must be None or 'CPU', but got {device!r}.")
        if const_arg is not False:
            self.set_const_arg(const_arg)
        self._buffer = self._tape = None
        if input_data is None:
            self._describe(dtype, shape, init)
        elif shape is not None or init is not None:
            raise ValueError("For 'Tensor', 'shape' and 'init' must be None when 'input_data' is given.")
        elif is_recorded(input_data):
            is_ready = isinstance(input_data, Tensor) and not input_data.is_weak and dtype in (None, input_data.dtype)
            source = input_data if is_ready else Tensor._packed(input_data, dtype)
            self._type = source._type
            active.tape.assign(self, source)
        else:
            self._hold(as_array(input_data, dtype))

    def _hold(self, array: Array) -> None:
        if array.dtype.kind in "SU":  # datasets carry text in tensors, on which no operator computes
            self._type = Abstract(array.shape, dtypes.named("String"))
            self._buffer = Buffer(array.copy(), self._type, 0)
            return
        self._buffer = Buffer.copy_of(array)
        self._type = self._buffer.type
        if active.tape.is_staging and not self.is_weight:
            self._node, self._tape = Constant(array.copy())(), active.tape

    def _describe(self, dtype: DType | None, shape: Any, init: Callable[[Array], object] | None) -> None:
        if dtype is None or (init is not None and (shape is None or not callable(init))):
            raise TypeError("For 'Tensor', give 'input_data', or else 'dtype', 'shape' and perhaps an initializer.")
        sizes = () if shape is None else (shape,) if isinstance(shape, int) else tuple(shape)
        known = [isinstance(n, int | np.integer) and n >= 0 for n in sizes]
        if shape is not None and all(known):
            array = np.zeros(sizes, dtype.numpy)
            if init is not None:
                init(array)
                self.init = init
            self._hold(array)
            return
        if init is not None:
            raise ValueError(f"For 'Tensor', an initializer needs a whole shape, but got {shape}.")
        self._is_unranked = shape is None or sizes == (-2,)
        dims = [int(n) if is_known else SymbolicDim.fresh() for n, is_known in zip(sizes, known, strict=True)]
        self._type = Abstract(() if self._is_unranked else tuple(dims), dtype)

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
        if self._buffer is None and self._tape is None:  # a description
            return (-2,) if self._is_unranked else tuple(n if isinstance(n, int) else -1 for n in self._type.shape)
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
        if self._type.dtype.family == "opaque" and self._buffer is not None:
            return self._buffer.array
        return active.tape.read(self).array

    def _assign(self, value: Tensor) -> None:
        """Take a new value of the same type. Every in-place operation ends here."""
        assert value._type == self._type, f"{value._type} assigned to {self._type}"
        tape = active.tape
        tape.assign(self, value)
        if link := self._staged_aliases if tape.is_staging else self._aliases:
            link.spread(self)

    @property
    def has_init(self) -> bool:
        return self.init is not None

    def init_data(self, slice_index: None = None, shape: None = None, opt_shard_group: None = None) -> Self:
        """An initializer runs when its tensor is made, so this returns the tensor."""
        if (slice_index, shape, opt_shard_group) != (None, None, None):
            raise ValueError("For 'init_data', initialising one shard is not supported.")
        return self

    def set_const_arg(self, const_arg: bool = True) -> Self:
        """Mark this tensor as a constant of the functions that it is passed to."""
        if not isinstance(const_arg, bool):
            raise TypeError(f"For 'Tensor', 'const_arg' must be a bool, but got {const_arg!r}.")
        self.const_arg = const_arg
        return self

    def asnumpy(self) -> Array:
        """The elements as a NumPy array that shares this tensor's memory."""
        with LOCK:
            if active.tape.is_staging or self._type.dtype.family == "opaque":
                return self._array().copy()
            active.tape.read(self)
            assert self._buffer is not None
            if sys.getrefcount(self._buffer) > 2:  # the slot and this call: a write must reach no other holder
                self._buffer = self._buffer if self._buffer.is_lent else Buffer.copy_of(self._buffer.array)
            return self._buffer.lend()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array(), dtype) if copy else np.array(self.asnumpy(), dtype, copy=copy)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function.__name__ in _NUMPY_REDUCTIONS and args and isinstance(args[0], Tensor):
            args = (np.asarray(args[0]), *args[1:])
        return getattr(function, "_implementation", function)(*args, **kwargs)

    def numpy(self) -> Array:
        """The same as `asnumpy`."""
        return self.asnumpy()

    def __dlpack__(self, **options: Any) -> Any:
        return self.asnumpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array().__dlpack_device__()

    def to_dlpack(self) -> Any:
        """A DLPack capsule that shares this tensor's memory."""
        return self.__dlpack__()

    @staticmethod
    def from_dlpack(source: Any) -> Tensor:
        """A tensor that shares the memory of a DLPack capsule, or of another library's array on the CPU."""
        if not hasattr(source, "__dlpack__"):
            source = SimpleNamespace(__dlpack__=lambda capsule=source, **_: capsule)
        return Tensor.from_numpy(np.from_dlpack(source))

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

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.dtype.is_inexact or self.size != 1:
            raise TypeError(f"An index must be one integer, but got {self.dtype} of shape {self.shape}.")
        return int(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d tensor has no len().")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self.shape:
            raise TypeError("A 0-d tensor cannot be iterated over.")
        return map(self.__getitem__, range(self.shape[0]))

    __hash__ = object.__hash__

    def __str__(self) -> str:
        return str(self._array()) if self._has_value() else repr(self)

    def _has_value(self) -> bool:
        tape = self._tape  # one that has finished compiling will never give a value
        return self._buffer is not None or (tape is not None and (not tape.is_staging or active.tape.is_staging))

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and self.size == 1 else format(str(self), spec)

    def __repr__(self) -> str:
        head = f"Tensor(shape={list(self.shape)}, dtype={self.dtype}"
        if not self._has_value():
            return f"{head})"
        array = self._array()
        style = "{:g}" if not self.ndim else "{: .4e}" if self.itemsize == 2 else "{: .8e}"
        formatter: Any = {"all": lambda x: style.format(float(x))} if self.dtype.is_float else None
        text = np.array2string(array, sys.maxsize, separator=", ", formatter=formatter) if self.size else ""
        return f"{head}, value={chr(10) if self.ndim > 1 else ' '}{text})"

    def __reduce__(self) -> tuple[Any, ...]:
        attributes = {name: value for name, value in vars(self).items() if not isinstance(value, Private)}
        if not self._has_value():
            return Tensor, (None, self.dtype, self.shape), attributes
        return _restore, (type(self), self._array().copy()), attributes


class Private:
    """An attribute that belongs to one tensor, and that its copies and pickles leave out."""

    __slots__ = ()


class Scalar(Tensor):
    """A Python number whose value is not fixed in the graph: a 0-d Bool, Int64 or Float64."""

    __slots__ = ()
    is_weak = True


# A parameter of a composite with this in its annotation takes a Scalar in place of a number that keeps changing.
Operand = Tensor | bool | int | float


def _restore(cls: type[Tensor], array: Array) -> Tensor:
    tensor = object.__new__(cls)
    tensor._tape = None
    tensor._hold(array)
    return tensor


def is_recorded(data: Any) -> bool:
    """Whether `data` has a tensor or a symbolic dimension in it, and so must not be read."""
    if not isinstance(data, tuple | list):
        return isinstance(data, Tensor | SymbolicDim)
    return not set(map(type, data)) <= {int, float, bool} and any(map(is_recorded, data))


def as_array(data: Any, dtype: DType | None = None) -> Array:
    """`data` as MindSpore reads it: NumPy's dtypes are kept, while Python's floats and lists of floats are float32."""
    try:
        array = np.asarray(data)
    except ValueError:
        raise TypeError(f"For 'Tensor', nested lists must have equal lengths, but got {data!r:.80}.") from None
    if array.dtype.kind in "SU" and isinstance(data, np.ndarray | np.generic) and str(dtype) in ("None", "String"):
        return array
    if array.dtype.kind in "OSU":
        raise TypeError(f"For 'Tensor', the data must be numbers, but got {data!r:.80}.")
    if dtype is None and array.dtype == np.float64 and type(data) in (float, list, tuple):
        dtype = dtypes.float32
    with np.errstate(all="ignore"):
        return array.astype(array.dtype.newbyteorder("=") if dtype is None else dtype.numpy, copy=False)
