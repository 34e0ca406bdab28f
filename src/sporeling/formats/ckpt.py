"""The .ckpt format: protobuf entries one after another, and an optional CRC."""

import itertools
import math
import mmap
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from sporeling.formats.protos import message_classes
from sporeling.ir import Array, dtypes

Entry = Array | str

SLICE_BYTES = 512 << 20  # a protobuf message ends at 2 GiB, so large tensors are cut into several entries
_CRC_MARK, _CRC_BYTES = b"crc_num", 10
_ENTRY_KEY = 0x0A  # field 1, with a length
_TYPES = {name: dtype.numpy for name, dtype in dtypes.BY_NAME.items() if dtype.family != "opaque"}
_MESSAGES = message_classes(
    "checkpoint",
    {
        "Checkpoint": {1: "Value* value"},
        "Value": {1: "string tag", 2: "Tensor tensor"},
        "Tensor": {1: "int64* dims", 2: "string tensor_type", 3: "bytes tensor_content"},
    },
)


def write(path: Path, entries: Mapping[str, Entry], with_crc: bool) -> None:
    crc = 0
    with path.open("wb") as file:
        for name, entry in entries.items():
            for piece in _encode(name, entry):
                file.write(piece)
                crc = zlib.crc32(piece, crc) if with_crc else 0
        if with_crc:
            file.write(_CRC_MARK + crc.to_bytes(_CRC_BYTES, "big"))


def read(path: Path, check_crc: bool) -> Iterator[tuple[str, Entry]]:
    """The entries in file order. A damaged file raises ValueError."""
    with path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    trailer = len(_CRC_MARK) + _CRC_BYTES
    if data[-trailer:-_CRC_BYTES] == _CRC_MARK:
        data, crc = data[:-trailer], int.from_bytes(data[-_CRC_BYTES:], "big")
        if check_crc and zlib.crc32(data) != crc:
            raise ValueError("its CRC does not match its contents")
    for name, slices in itertools.groupby(_values(data), lambda value: value.tag):
        yield name, _decode(name, [value.tensor for value in slices])


def _encode(name: str, entry: Entry) -> Iterator[bytes]:
    dims: tuple[int, ...]
    if isinstance(entry, str):
        dims, kind, content = (0,), "str", np.frombuffer((entry or "\0").encode("utf-32-le"), np.uint8)
    else:
        dims, kind, content = entry.shape, dtypes.from_numpy(entry.dtype).name, entry.ravel().view(np.uint8)
    for start in range(0, content.size or 1, SLICE_BYTES):
        message = _MESSAGES["Checkpoint"]()
        tensor = message.value.add(tag=name).tensor
        tensor.dims.extend(dims)
        tensor.tensor_type, tensor.tensor_content = kind, content[start : start + SLICE_BYTES].tobytes()
        yield message.SerializeToString()


def _values(data: memoryview) -> Iterator[Any]:
    """Entries are parsed one by one: a whole file may be too large for one message."""
    position = 0
    while position < len(data):
        if data[position] != _ENTRY_KEY:
            raise ValueError(f"no entry starts at byte {position}, so it is corrupt, encrypted or in another format")
        size = 0
        for count, byte in enumerate(data[position + 1 : position + 11]):
            size |= (byte & 0x7F) << 7 * count
            position += 1
            if byte < 0x80:
                break
        start, position = position + 1, position + 1 + size
        if position > len(data) or not size:
            raise ValueError("it is truncated")
        try:
            yield _MESSAGES["Value"].FromString(data[start:position])
        except DecodeError:
            raise ValueError(f"the entry at byte {start} is corrupt") from None


def _decode(name: str, slices: list[Any]) -> Entry:
    kind, shape = slices[0].tensor_type, tuple(slices[0].dims)
    content = b"".join(piece.tensor_content for piece in slices)
    if kind == "str":
        return content.decode("utf-32-le").rstrip("\0")
    if kind not in _TYPES or not isinstance(name, str):
        raise ValueError(f"the entry {name!r} has the unsupported type {kind!r}")
    if shape == (0,) and content:  # how older versions wrote a scalar
        shape = ()
    if len(content) != math.prod(shape) * _TYPES[kind].itemsize:
        raise ValueError(f"the entry '{name}' is truncated: {len(content)} bytes cannot be {kind} of shape {shape}")
    return np.frombuffer(content, _TYPES[kind]).reshape(shape)
