"""Optimizers with `param_groups`. They are those of `experimental.optim`."""

from sporeling.experimental.optim import AdamW

__all__ = ["FusedAdamW"]

FusedAdamW = AdamW  # every update is fused
