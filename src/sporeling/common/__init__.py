"""Dtypes, initializers and parameters."""

__all__: list[str] = []
