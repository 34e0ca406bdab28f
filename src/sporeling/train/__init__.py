"""High-level training."""

__all__: list[str] = []
