"""The .safetensors format, with MindSpore's metadata."""

import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from sporeling.formats.ckpt import Entry
from sporeling.ir import Array

_ZEROS = bytes(1 << 20)


def write(path: Path, entries: Mapping[str, Entry], with_crc: bool) -> None:
    arrays = {}
    for name, entry in entries.items():
        if isinstance(entry, str):
            raise TypeError(f"The safetensors format holds only tensors, but '{name}' is a string: use format='ckpt'.")
        arrays[name] = np.asarray(entry, order="C")
    metadata = {"format": "ms"} | ({"crc_num": str(_crc(arrays))} if with_crc else {})
    try:
        safetensors.numpy.save_file(arrays, path, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(f"The checkpoint could not be written: {error}") from None


def read(path: Path, check_crc: bool) -> Iterator[tuple[str, Entry]]:
    """The entries, sorted by name. A damaged file raises ValueError."""
    try:
        with safetensors.safe_open(path, "np") as file:
            arrays = {name: file.get_tensor(name) for name in sorted(file.keys())}
            crc = (file.metadata() or {}).get("crc_num")
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is corrupt or in another format ({error})") from None
    if check_crc and crc is not None and crc != str(_crc(arrays)):
        raise ValueError("its CRC does not match its contents")
    yield from arrays.items()


def _crc(arrays: Mapping[str, Array]) -> int:
    crc = 0
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(name.encode(), crc)
        if array.ndim == 0 and array.dtype.kind in "iu" and 0 <= int(array) < 1 << 32:
            # MindSpore counts a 0-d integer n as n zero bytes, and can check only files that agree with it.
            for start in range(0, int(array), len(_ZEROS)):
                crc = zlib.crc32(_ZEROS[: int(array) - start], crc)
        else:
            crc = zlib.crc32(array.ravel().view(np.uint8).data, crc)
    return crc
