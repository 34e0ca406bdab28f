"""Gradient transforms, as operators."""

__all__: list[str] = []
