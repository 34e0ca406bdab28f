"""The part of a Cell that surrounds `construct`: hooks, a custom gradient, recomputation."""

from __future__ import annotations

from typing import Any


class Hookable:
    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"'{type(self).__name__}' must define 'construct'.")

    def _forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.construct(*args, **kwargs)
