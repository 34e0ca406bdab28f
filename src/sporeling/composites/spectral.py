"""Fourier transforms and windows. `norm` says which direction divides by n: "backward", "forward" or "ortho"."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporeling.composites import elementary, shapes
from sporeling.composites.arguments import Axes, as_tuple, axis_list, one_of, reduced_axes, require, shape_argument
from sporeling.composites.creation import iota
from sporeling.composites.indexing import gather
from sporeling.composites.padding import pad, padded
from sporeling.ir import Array, DType, dtypes
from sporeling.primitives.library import FFT
from sporeling.tensor import Tensor, build, composite
from sporeling.tensor.promotion import promote_types

__all__ = [
    "bartlett_window", "blackman_window", "fft", "fft2", "fftfreq", "fftn", "fftshift", "hamming_window", "hann_window",
    "hfft", "hfft2", "hfftn", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2",
    "irfftn", "kaiser_window", "rfft", "rfft2", "rfftfreq", "rfftn", "stft", "view_as_real",
]  # fmt: skip

Sizes = Sequence[int] | None


@composite
def _transform(x: Tensor, sizes: Sizes, dims: Axes, norm: str | None, inverse: bool, real: str | None) -> Tensor:
    """`real` says which side is real. The other holds only the non-negative frequencies of the last axis."""
    axes = axis_list("fft", range(-(len(sizes) if sizes else x.ndim), 0) if dims is None else dims, x.ndim)
    require("fft", axes and x.ndim, "an axis to transform is needed", f"the shape {x.shape}")
    last = axes[-1]
    lengths = [x.shape[k] if k != last or real != "output" else 2 * (x.shape[k] - 1) for k in axes]
    lengths = lengths if sizes is None else list(sizes)
    require("fft", len(lengths) == len(axes) and min(lengths) > 0, "each axis needs a positive length", lengths)
    require("fft", real != "input" or x.dtype.family != "complex", "the input must be real", x.dtype, TypeError)
    half = lengths[-1] // 2 + 1
    wanted = dict(zip(axes, lengths, strict=True)) | ({last: half} if real == "output" else {})
    x = padded(x, [(0, wanted.get(k, n) - n) for k, n in enumerate(x.shape)]).astype(
        promote_types(x.dtype, dtypes.complex64)
    )
    if real == "output":  # the real part of the transform of a half spectrum, whose paired frequencies count twice
        frequency = iota(x.shape, last)
        x = x * (1 + ((frequency > 0) & (2 * frequency < lengths[-1])))
        x = padded(x, [(0, lengths[-1] - half if k == last else 0) for k in range(x.ndim)])
    y = build(FFT(tuple(axes), inverse), x)
    norm = one_of("fft", "norm", norm or "backward", ("backward", "forward", "ortho"))
    y = y * math.prod(lengths) ** -(0.5 if norm == "ortho" else float(inverse == (norm == "backward")))
    return elementary.real(y) if real == "output" else y.narrow(last, 0, half) if real else y


def _family(inverse: bool, real: str | None) -> tuple[Callable[..., Tensor], ...]:
    def one(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
        """As in NumPy: the transform along one axis, whose signal is cut or padded to `n`."""
        return _transform(input, None if n is None else (n,), dim, norm, inverse, real)

    def two(input: Tensor, s: Sizes = None, dim: Axes = (-2, -1), norm: str | None = None) -> Tensor:
        """As in NumPy: the transform along two axes, whose signal is cut or padded to `s`."""
        return _transform(input, s, dim, norm, inverse, real)

    def many(input: Tensor, s: Sizes = None, dim: Axes = None, norm: str | None = None) -> Tensor:
        """As in NumPy: the transform along several axes, whose signal is cut or padded to `s`."""
        return _transform(input, s, dim, norm, inverse, real)

    return one, two, many


fft, fft2, fftn = _family(False, None)
ifft, ifft2, ifftn = _family(True, None)
rfft, rfft2, rfftn = _family(False, "input")
irfft, irfft2, irfftn = _family(True, "output")
hfft, hfft2, hfftn = _family(False, "output")
ihfft, ihfft2, ihfftn = _family(True, "input")


def fftshift(input: Tensor, dim: Axes = None) -> Tensor:
    """Move frequency zero to the middle."""
    axes = reduced_axes("fftshift", dim, input.ndim)
    return shapes.roll(input, [input.shape[k] // 2 for k in axes], axes)


def ifftshift(input: Tensor, dim: Axes = None) -> Tensor:
    """Undo `fftshift`."""
    axes = reduced_axes("ifftshift", dim, input.ndim)
    return shapes.roll(input, [-(input.shape[k] // 2) for k in axes], axes)


def fftfreq(n: int, d: float = 1.0, dtype: DType | None = None) -> Tensor:
    """The frequencies of `fft`, for `n` samples that lie `d` apart."""
    return Tensor(np.fft.fftfreq(n, d), dtype or dtypes.float32)


def rfftfreq(n: int, d: float = 1.0, dtype: DType | None = None) -> Tensor:
    """The frequencies of `rfft`, for `n` samples that lie `d` apart."""
    return Tensor(np.fft.rfftfreq(n, d), dtype or dtypes.float32)


@composite
def view_as_real(input: Tensor) -> Tensor:
    """The real and the imaginary parts, along a new last axis."""
    return shapes.stack([elementary.real(input), elementary.imag(input)], -1)


@composite
def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "REFLECT",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """The spectra of overlapping frames, as (..., frequency, frame), and for a real signal by default (..., 2)."""
    window = x.new_ones(win_length or n_fft) if window is None else window
    spare, hop = n_fft - window.shape[0], hop_length or max(n_fft // 4, 1)
    require(
        "stft",
        spare >= 0 and win_length in (None, window.shape[0]),
        "the window must fit 'win_length' and 'n_fft'",
        window.shape,
    )
    x = padded(x, [*[(0, 0)] * (x.ndim - 1), (n_fft // 2,) * 2], pad_mode.lower()) if center else x
    places = iota((1 + (x.shape[-1] - n_fft) // hop, 1)) * hop + iota((n_fft,))
    frames = gather(x, places, -1) * pad(window, (spare // 2, spare - spare // 2))
    is_complex = frames.dtype.family == "complex"
    transform = rfft if (not is_complex if onesided is None else onesided) else fft
    spectra = transform(frames, norm="ortho" if normalized else None).mT
    return spectra if (is_complex if return_complex is None else return_complex) else view_as_real(spectra)


def _window(shape: Callable[[int], Array], length: Any, periodic: bool, dtype: DType | None) -> Tensor:
    (size,) = shape_argument("window", as_tuple(length))
    return Tensor(shape(size + (periodic and size > 1))[:size], dtype or dtypes.float32)


def bartlett_window(window_length: int, periodic: bool = True, *, dtype: DType | None = None) -> Tensor:
    """A triangle. A periodic window is a symmetric one that is one longer, less its last element."""
    return _window(np.bartlett, window_length, periodic, dtype)


def blackman_window(window_length: int, periodic: bool = True, *, dtype: DType | None = None) -> Tensor:
    """Blackman's window."""
    return _window(np.blackman, window_length, periodic, dtype)


def hann_window(window_length: int, periodic: bool = True, *, dtype: DType | None = None) -> Tensor:
    """A raised cosine, by default as float64."""
    return _window(np.hanning, window_length, periodic, dtype or dtypes.float64)


def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *, dtype: DType | None = None
) -> Tensor:
    """`alpha` less `beta` times one period of a cosine."""
    return _window(lambda n: alpha - beta + 2 * beta * np.hanning(n), window_length, periodic, dtype)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, *, dtype: DType | None = None
) -> Tensor:
    """Kaiser's window, by default as float64."""
    return _window(lambda n: np.kaiser(n, beta), window_length, periodic, dtype or dtypes.float64)
