"""Fourier transforms under NumPy's signatures."""

from __future__ import annotations

from sporeling.composites import spectral
from sporeling.composites.spellings import also

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

fft, ifft = also(spectral.fft, a="input"), also(spectral.ifft, a="input")
rfft, irfft = also(spectral.rfft, a="input"), also(spectral.irfft, a="input")
hfft, ihfft = also(spectral.hfft, a="input"), also(spectral.ihfft, a="input")
fft2, ifft2 = also(spectral.fft2, a="input", axes="dim"), also(spectral.ifft2, a="input", axes="dim")
fftn, ifftn = also(spectral.fftn, a="input", axes="dim"), also(spectral.ifftn, a="input", axes="dim")
rfft2, irfft2 = also(spectral.rfft2, a="input", axes="dim"), also(spectral.irfft2, a="input", axes="dim")
rfftn, irfftn = also(spectral.rfftn, a="input", axes="dim"), also(spectral.irfftn, a="input", axes="dim")
fftshift = also(spectral.fftshift, x="input", axes="dim")
ifftshift = also(spectral.ifftshift, x="input", axes="dim")
fftfreq, rfftfreq = spectral.fftfreq, spectral.rfftfreq
