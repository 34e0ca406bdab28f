"""Gradient transforms."""

__all__: list[str] = []
