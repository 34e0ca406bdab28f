"""What a column may hold, and how it reaches the reader."""

from typing import Any

import numpy as np

from sporeling.ir import Abstract, Array, DType
from sporeling.tensor import Tensor
from sporeling.tensor.buffer import Buffer


class FileBytes(np.ndarray[Any, Any]):
    """The bytes of a file, which remember it so that `Decode` can name a corrupt one."""

    path: str | None = None


class Strings(np.ndarray[Any, Any]):
    """Stands in for a Tensor of strings."""

    def asnumpy(self) -> Array:
        return np.asarray(self)


def numpy_type(dtype: Any) -> np.dtype[Any]:
    if isinstance(dtype, DType):
        return np.dtype(str) if dtype.name == "String" else dtype.numpy
    if isinstance(dtype, str | type | np.dtype):
        return np.dtype(dtype)
    raise TypeError(f"A data type must be a mindspore.dtype or a NumPy type, but got {dtype!r}.")


def as_column(value: Any, copy: bool | None = None) -> Any:
    """What a user's function gave, as an array or a dict."""
    if isinstance(value, dict):
        return {key: np.array(item) if isinstance(item, np.ndarray) else item for key, item in value.items()}
    array = np.array(
        value._array() if isinstance(value, Tensor) else value, copy=copy or isinstance(value, Tensor) or None
    )
    if array.dtype.kind == "O":
        if not all(isinstance(item, str) for item in array.flat):
            raise TypeError(f"A column must hold numbers, strings or a dict, but got {value!r:.80}.")
        return array.astype(str)
    return array


def as_tensor(value: Any, is_fresh: bool) -> Any:
    if isinstance(value, dict):
        return {key: as_tensor(item, False) for key, item in value.items()}
    if isinstance(value, bool | int | float | np.generic):
        value = np.asarray(value)
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind in "SU":
        return value.view(Strings)
    if is_fresh and value.flags.carray and value.dtype.isnative:
        return Tensor._holding(Buffer(value, Abstract.of(value), value.ctypes.data))
    return Tensor(value)
