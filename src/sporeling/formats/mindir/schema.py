"""MindIR's messages, and how values are encoded in them."""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np

from sporeling.formats.protos import message_classes
from sporeling.ir import Abstract, Array, DType, dtypes

VERSION = 3  # options are operands
Model = message_classes(
    "mindir",
    {
        "Model": {
            1: "string ir_version", 2: "string producer_name", 5: "string model_version", 7: "Graph graph",
            8: "Graph* functions", 10: "bool little_endian", 12: "Primitive* primitives", 13: "int64 mind_ir_version",
        },
        "Graph": {1: "Node* node", 2: "string name", 3: "Tensor* parameter", 5: "Value* input", 6: "Value* output"},
        "Node": {
            1: "string* input", 2: "string* output", 3: "string name", 4: "string op_type", 5: "Attribute* attribute",
            7: "string domain",
        },
        "Primitive": {1: "string name", 2: "string op_type", 3: "Attribute* attribute"},
        "Value": {1: "string name", 2: "Tensor* tensor", 4: "string denotation", 5: "Attribute attr_info"},
        "Tensor": {
            1: "int64* dims", 2: "int32 data_type", 7: "string name", 9: "bytes raw_data",
            12: "ExternalData external_data", 13: "string ref_key",
        },
        "ExternalData": {1: "string location", 2: "int64 offset", 3: "int64 length"},
        "Attribute": {
            1: "string name", 2: "float f", 3: "int64 i", 4: "double d", 5: "bytes s", 8: "float* floats",
            9: "double* doubles", 10: "int64* ints", 11: "bytes* strings", 12: "Tensor* tensors",
            15: "string ref_attr_name", 16: "int32 type", 17: "Attribute* values",
        },
    },
)["Model"]  # fmt: skip

# Each dtype's code in a tensor, and its code as an operand.
_DTYPE_CODES = {
    dtypes.float32: (1, 43), dtypes.uint8: (2, 37), dtypes.int8: (3, 32), dtypes.uint16: (4, 38),
    dtypes.int16: (5, 33), dtypes.int32: (6, 34), dtypes.int64: (7, 35), dtypes.bool_: (9, 30),
    dtypes.float16: (10, 42), dtypes.float64: (11, 44), dtypes.uint32: (12, 39), dtypes.uint64: (13, 40),
    dtypes.complex64: (14, 51), dtypes.complex128: (15, 52), dtypes.bfloat16: (16, 45),
}  # fmt: skip
TYPE_IDS = {dtype: type_id for dtype, (_, type_id) in _DTYPE_CODES.items()}
BY_TYPE_ID = {type_id: dtype for dtype, type_id in TYPE_IDS.items()}
_BY_CODE = {code: dtype for dtype, (code, _) in _DTYPE_CODES.items()} | {17: dtypes.float64}


class Code(enum.IntEnum):
    """The types of attributes."""

    FLOAT, INT, STRING, BOOL, DOUBLE = 1, 7, 8, 9, 11
    TENSORS, TUPLE, LIST, STATE, IO_STATE, NONE = 19, 20, 21, 23, 24, 25
    CSRTensor, COOTensor, SCALAR = 30, 31, 39


# A number or a string has one field when it stands alone, and another as an item of a sequence.
_FIELDS: dict[int, tuple[str, str, Any]] = {
    **dict.fromkeys((2, 3, 4, 5, 6, Code.INT, 12, 13), ("i", "ints", int)),
    Code.BOOL: ("i", "ints", bool),
    Code.FLOAT: ("f", "floats", float),
    Code.DOUBLE: ("d", "doubles", float),
    Code.STRING: ("s", "strings", bytes.decode),
}
_CODES = {int: Code.INT, bool: Code.BOOL, float: Code.FLOAT, str: Code.STRING, tuple: Code.TUPLE, list: Code.LIST}


def describe(tensor: Any, type: Abstract) -> None:
    tensor.data_type = _DTYPE_CODES[type.dtype][0]
    tensor.dims.extend(n if isinstance(n, int) else -1 for n in type.shape)


def dtype_of(tensor: Any) -> DType:
    if tensor.data_type not in _BY_CODE:
        raise ValueError(f"a tensor has the unsupported data type {tensor.data_type}")
    return _BY_CODE[tensor.data_type]


def array_of(tensor: Any, content: Any) -> Array:
    dtype, shape = dtype_of(tensor), tuple(tensor.dims[:65])
    if min(shape, default=0) < 0 or len(content) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{len(content)} bytes cannot be {dtype} of shape {shape}")
    array = np.frombuffer(content, dtype.numpy).reshape(shape)
    return array.view(np.uint8) != 0 if dtype is dtypes.bool_ else array  # kernels rely on true being 1


def encode(attribute: Any, value: Any, is_item: bool = False) -> None:
    if isinstance(value, Code):  # a value that is nothing but its type
        attribute.type = value
    elif isinstance(value, np.ndarray):
        attribute.type = Code.TENSORS
        describe(attribute.tensors.add(raw_data=value.tobytes()), Abstract.of(value))
    elif isinstance(value, tuple | list):
        attribute.type = _CODES[type(value)]
        for item in value:
            encode(attribute.values.add(), item, is_item=True)
    else:
        attribute.type = _CODES[type(value)]
        alone, among, _ = _FIELDS[attribute.type]
        value = value.encode() if isinstance(value, str) else +value
        if is_item:
            getattr(attribute, among).append(value)
        else:
            setattr(attribute, alone, value)


def decode(attribute: Any) -> Any:
    """The value of a constant or an option. A token, which only orders effects, is None."""
    if attribute.ref_attr_name:
        raise ValueError("it has the encoding of an early MindSpore, and must be exported again")
    if attribute.type in _FIELDS:
        alone, among, convert = _FIELDS[attribute.type]
        return convert(next(iter(getattr(attribute, among)), getattr(attribute, alone)))
    if attribute.type in (Code.TUPLE, Code.LIST):
        return (tuple if attribute.type == Code.TUPLE else list)(map(decode, attribute.values))
    if attribute.type == Code.TENSORS and len(attribute.tensors) == 1:
        (tensor,) = attribute.tensors
        return array_of(tensor, tensor.raw_data) if tensor.HasField("raw_data") or tensor.dims else dtype_of(tensor)
    if attribute.type in (Code.STATE, Code.IO_STATE, Code.NONE):
        return None
    raise ValueError(f"a value has the unsupported type {attribute.type}")
