"""Operators that act while a function is compiled."""

__all__: list[str] = []
