"""The fields of a MindRecord set, and how a row becomes its two records."""

import struct
from collections.abc import Collection, Mapping
from typing import Any

import msgpack
import numpy as np

from sporeling.ir import Array

NUMBERS = ("int32", "int64", "float32", "float64")
_LENGTH = struct.Struct(">Q")
_SHIFTS = np.array([6, 4, 2, 0], np.uint8)


class Schema:
    """Scalars and strings go into a MessagePack map, and arrays and bytes into a blob."""

    def __init__(self, fields: Mapping[str, Mapping[str, Any]], blob_fields: list[str] | None = None) -> None:
        if not isinstance(fields, Mapping) or not fields:
            raise ValueError(f"A MindRecord schema must be a dict of fields, but got {fields!r}.")
        for name, field in fields.items():
            if not (isinstance(name, str) and name.isascii() and name.replace("_", "a").isalnum()):
                raise ValueError(f"A field's name must consist of letters, digits and '_', but got {name!r}.")
            kinds = NUMBERS if "shape" in field else (*NUMBERS, "string", "bytes")
            if not isinstance(field, Mapping) or field.get("type") not in kinds or set(field) - {"type", "shape"}:
                raise ValueError(f"The field '{name}' must have a 'type' among {kinds}, but got {field!r}.")
        self.fields = {name: dict(fields[name]) for name in sorted(fields)}
        blobs = [name for name, field in self.fields.items() if "shape" in field or field["type"] == "bytes"]
        self.blob_fields = blobs if blob_fields is None else blob_fields
        self.scalar_fields = [name for name in self.fields if name not in blobs]

    def encode(self, row: Mapping[str, Any]) -> tuple[dict[str, Any], bytes, bytes]:
        """The checked scalars, the raw record and the blob record."""
        values = {name: self._checked(name, row) for name in self.fields}
        scalars = {name: values[name] for name in self.scalar_fields}
        parts = [values[name] for name in self.blob_fields] or [bytes(4)]
        blob = parts[0] if len(parts) == 1 else b"".join(_LENGTH.pack(len(part)) + part for part in parts)
        return scalars, msgpack.packb(scalars or {"id": 0}), blob

    def decode(self, raw: bytes, blob: bytes | None, columns: Collection[str]) -> dict[str, Any]:
        row, position = msgpack.unpackb(raw), 0
        if blob is None:
            return {name: row[name] for name in columns}
        for name in self.blob_fields:
            size = len(blob)
            if len(self.blob_fields) > 1:
                (size,), position = _LENGTH.unpack_from(blob, position), position + _LENGTH.size
            content, position = blob[position : position + size], position + size
            if len(content) != size:
                raise ValueError(f"the field '{name}' is cut short")
            if name in columns:
                row[name] = _decode_blob(self.fields[name], content)
        return {name: row[name] for name in columns}

    def _checked(self, name: str, row: Mapping[str, Any]) -> Any:
        if name not in row:
            raise ValueError(f"the field '{name}' is missing")
        value, field = row[name], self.fields[name]
        kind = field["type"]
        if kind == "string" and isinstance(value, str):
            return str(value)
        if kind == "bytes" and isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        given = np.asarray(value)
        if kind not in NUMBERS or given.dtype.kind not in "biuf" or (given.ndim and "shape" not in field):
            raise ValueError(f"the field '{name}' must be {kind}, but got {value!r:.60}")
        with np.errstate(invalid="ignore"):
            array = given.astype(kind)
        if array.dtype.kind == "i" and not np.array_equal(array, given):
            raise ValueError(f"the field '{name}' is {kind}, which cannot hold {value!r:.60}")
        if "shape" not in field:
            return array.item()
        try:
            array = array.reshape(field["shape"])
        except ValueError:
            raise ValueError(f"the field '{name}' has the shape {field['shape']}, but got {array.shape}") from None
        return _pack(array.ravel()) if array.dtype.kind == "i" else array.tobytes()


def _decode_blob(field: Mapping[str, Any], content: bytes) -> bytes | Array:
    if "shape" not in field:
        return content
    flat = _unpack(content) if field["type"].startswith("int") else np.frombuffer(content, field["type"])
    return flat.astype(field["type"]).reshape(field["shape"])


def _pack(values: Array) -> bytes:
    """A count, two bits for the width of each integer, then each in 1, 2, 4 or 8 bytes."""
    wide = values.astype("<i8")
    codes = np.searchsorted([1 << 7, 1 << 15, 1 << 31], np.where(wide < 0, ~wide, wide), side="right")
    bitmap = (np.pad(codes, (0, -codes.size % 4)).reshape(-1, 4) << _SHIFTS).sum(1).astype(np.uint8)
    content = wide.view(np.uint8).reshape(-1, 8)[np.arange(8) < (1 << codes)[:, None]]
    return b"".join([struct.pack(">I", values.size), bitmap.tobytes(), content.tobytes()])


def _unpack(content: bytes) -> Array:
    (count,) = struct.unpack_from(">I", content)
    bitmap = np.frombuffer(content, np.uint8, (count + 3) // 4, 4)
    widths = 1 << (bitmap[:, None] >> _SHIFTS & 3).ravel()[:count].astype(np.int64)
    wide = np.zeros((count, 8), np.uint8)
    wide[np.arange(8) < widths[:, None]] = np.frombuffer(content, np.uint8, int(widths.sum()), 4 + bitmap.size)
    spare = 64 - 8 * widths
    return np.asarray(wide.view("<i8").ravel() << spare >> spare)  # which extends the sign
