"""TFRecord framing, which also carries TensorBoard's events."""

import struct
from collections.abc import Iterator
from io import BufferedIOBase

import google_crc32c

_HEAD = struct.Struct("<QI")


def _checksum(data: bytes) -> int:
    crc = int(google_crc32c.value(data))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frame(record: bytes) -> bytes:
    size = struct.pack("<Q", len(record))
    return size + struct.pack("<I", _checksum(size)) + record + struct.pack("<I", _checksum(record))


def records(file: BufferedIOBase) -> Iterator[bytes]:
    """The records of an open file. A damaged one raises ValueError."""
    while head := file.read(_HEAD.size):
        if len(head) < _HEAD.size or _HEAD.unpack(head)[1] != _checksum(head[:8]):
            raise ValueError("a record's length is corrupt, or this is no TFRecord file")
        record = file.read(_HEAD.unpack(head)[0])
        if file.read(4) != struct.pack("<I", _checksum(record)):
            raise ValueError("a record is corrupt or truncated")
        yield record
