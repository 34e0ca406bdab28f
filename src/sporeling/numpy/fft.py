"""Fourier transforms under NumPy's signatures."""

from __future__ import annotations

from sporeling.composites import spectral
from sporeling.composites.spellings import also

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

fft, ifft, rfft = also(spectral.fft), also(spectral.ifft), also(spectral.rfft)
irfft, hfft, ihfft = also(spectral.irfft), also(spectral.hfft), also(spectral.ihfft)
fft2, ifft2 = also(spectral.fft2, axes="dim"), also(spectral.ifft2, axes="dim")
fftn, ifftn = also(spectral.fftn, axes="dim"), also(spectral.ifftn, axes="dim")
rfft2, irfft2 = also(spectral.rfft2, axes="dim"), also(spectral.irfft2, axes="dim")
rfftn, irfftn = also(spectral.rfftn, axes="dim"), also(spectral.irfftn, axes="dim")
fftshift, ifftshift = also(spectral.fftshift, axes="dim"), also(spectral.ifftshift, axes="dim")
fftfreq, rfftfreq = spectral.fftfreq, spectral.rfftfreq
