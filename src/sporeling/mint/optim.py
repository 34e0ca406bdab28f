"""Optimizers with `param_groups`. They are those of `experimental.optim`."""

from sporeling.experimental.optim import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW", "FusedAdamW"]

FusedAdamW = AdamW  # every update is fused
