"""Cells: layers, losses and optimizers."""

__all__: list[str] = []
