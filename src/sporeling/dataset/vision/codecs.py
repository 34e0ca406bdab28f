"""Pictures to and from the bytes of their files."""

import enum
import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from sporeling.dataset import checks
from sporeling.dataset.transforms.base import Transform
from sporeling.dataset.values import FileBytes
from sporeling.dataset.vision.base import Picture, to_pillow
from sporeling.formats.atomic import StrPath, replacing
from sporeling.ir import Array

__all__ = [
    "Decode",
    "ImageReadMode",
    "encode_jpeg",
    "encode_png",
    "read_file",
    "read_image",
    "write_file",
    "write_jpeg",
    "write_png",
]


class ImageReadMode(enum.IntEnum):
    UNCHANGED, GRAYSCALE, COLOR = range(3)


def _undecodable(encoded: Any, reason: object) -> RuntimeError:
    path = getattr(encoded, "path", None)
    return RuntimeError(f"{f'The picture in {path!r}' if path else 'A picture'} cannot be decoded: {reason}.")


def decode(encoded: Any, flags: int = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION) -> Array:
    content = np.frombuffer(encoded, np.uint8) if isinstance(encoded, bytes) else np.asarray(encoded)
    content = content.ravel().view(np.uint8) if content.dtype.kind == "S" and content.size == 1 else content
    if content.ndim != 1 or content.dtype != np.uint8:
        raise _undecodable(encoded, f"it must be a file's bytes, but is {content.dtype} of shape {content.shape}")
    try:
        image = cv2.imdecode(content, flags) if content.size else None
    except cv2.error as error:
        raise _undecodable(encoded, error.err) from None
    if image is None:
        raise _undecodable(encoded, "it is corrupt, truncated, or of an unknown format")
    return image


class Decode(Transform):
    """A file's bytes as RGB pixels [H, W, 3], or as a Pillow image. As in MindSpore, EXIF rotation is not applied."""

    def __init__(self, to_pil: bool = False) -> None:
        self.to_pil = checks.instance(self, "to_pil", to_pil, bool)

    def __call__(self, *columns: Any) -> Picture:
        (encoded,) = columns
        return Image.fromarray(decode(encoded)) if self.to_pil else decode(encoded)


def read_file(filename: StrPath) -> Array:
    if not Path(filename).is_file():
        raise RuntimeError(f"The file '{filename}' does not exist.")
    content = np.fromfile(filename, np.uint8).view(FileBytes)
    content.path = str(filename)
    return content


def write_file(filename: StrPath, data: Array) -> None:
    if checks.instance("write_file", "data", data, np.ndarray).dtype != np.uint8 or data.ndim != 1:
        raise RuntimeError(f"For 'write_file', 'data' must be 1-d uint8, but got {data.dtype} of shape {data.shape}.")
    with replacing(filename) as scratch:
        scratch.write_bytes(data.tobytes())


def read_image(filename: StrPath, mode: ImageReadMode = ImageReadMode.UNCHANGED) -> Array:
    """The pixels [H, W, C] of a file."""
    checks.choice("read_image", "mode", mode, list(ImageReadMode))
    flags = (cv2.IMREAD_ANYCOLOR, cv2.IMREAD_GRAYSCALE, cv2.IMREAD_COLOR)[mode]
    return np.atleast_3d(decode(read_file(filename), flags))[..., ::-1].copy()


def _encode(image: Picture, format: str, **options: int) -> Array:
    pixels = np.asarray(checks.instance(f"encode_{format}", "image", image, np.ndarray, Image.Image))
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,)):
        raise RuntimeError(f"A picture must be uint8 with 1 or 3 channels, but got {pixels.dtype} {pixels.shape}.")
    to_pillow(pixels).save(content := io.BytesIO(), format, **options)
    return np.frombuffer(content.getbuffer(), np.uint8).copy()


def encode_jpeg(image: Picture, quality: int = 75) -> Array:
    return _encode(image, "jpeg", quality=checks.integer("encode_jpeg", "quality", quality, 1, 100))


def encode_png(image: Picture, compression_level: int = 6) -> Array:
    level = checks.integer("encode_png", "compression_level", compression_level, 0, 9)
    return _encode(image, "png", compress_level=level)


def write_jpeg(filename: StrPath, image: Picture, quality: int = 75) -> None:
    write_file(filename, encode_jpeg(image, quality))


def write_png(filename: StrPath, image: Picture, compression_level: int = 6) -> None:
    write_file(filename, encode_png(image, compression_level))
