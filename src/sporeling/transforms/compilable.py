"""The part of a Cell that GRAPH_MODE compiles."""

from __future__ import annotations

from typing import Any

from sporeling.compiler.frontend.signatures import Signature
from sporeling.compiler.frontend.tracer import current
from sporeling.compiler.state import Tracked, note_change
from sporeling.context import GRAPH_MODE, settings
from sporeling.ir.origin import current_scope
from sporeling.tensor import active
from sporeling.transforms.compiled import Compiled, is_falling_back
from sporeling.transforms.hookable import Hookable
from sporeling.transforms.jit import Caches, JitConfig

__all__ = ["Compilable", "note_change"]


class Compilable(Hookable, Tracked):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tape = active.tape
        if tape.is_staging:
            return self.__stage(args, kwargs)
        if settings.mode == GRAPH_MODE and not tape.differentiating and not is_falling_back.get():
            return self._compiled_forward.call(self._forward_with_hooks, args, kwargs)
        return self._forward_with_hooks(*args, **kwargs)

    def __stage(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        label = tracer.reach.labels.get(id(self)) if (tracer := current()) else None
        token = current_scope.set(f"{current_scope.get()}/{f'{label}-' if label else ''}{type(self).__name__}")
        try:
            return self._forward_with_hooks(*args, **kwargs)
        finally:
            current_scope.reset(token)

    @property
    def _compiled_forward(self) -> Compiled:
        caches = Caches.of(self)
        return caches[None] if None in caches else caches.setdefault(None, Compiled())

    def __configure(self, **options: Any) -> None:
        chosen, caches = self._compiled_forward.options._replace(**options), Caches.of(self)
        caches.clear()
        caches[None] = Compiled(chosen)

    def set_inputs(self, *inputs: Any, **kwargs: Any) -> None:
        """Declare example inputs. Where a dimension is None, one graph serves every size."""
        if inputs and kwargs:
            raise ValueError("For 'set_inputs', give the inputs by position or by name, but not both.")
        self.__configure(signature=Signature(inputs, kwargs, self.construct) if inputs or kwargs else None)

    def get_inputs(self) -> tuple[Any, ...] | None:
        """What `set_inputs` was given."""
        signature = self._compiled_forward.options.signature
        return (signature.args or tuple(signature.kwargs.values())) if signature else None

    def set_jit_config(self, jit_config: JitConfig) -> None:
        """Set the options for compiling this Cell."""
        if not isinstance(jit_config, JitConfig):
            raise TypeError(f"For 'set_jit_config', the argument must be a JitConfig, but got {jit_config!r:.80}.")
        self.__configure(syntax_level=jit_config.syntax_level)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Compile for these inputs now, and run nothing."""
        self._compiled_forward.compile(self._forward_with_hooks, args, kwargs)

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        """Call this Cell compiled, whatever the mode."""
        return self._compiled_forward.call(self._forward_with_hooks, args, kwargs)
