"""Compile a function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from sporeling.compiler.pipeline import compile_graph
from sporeling.ir import Graph, placeholder
from sporeling.runtime.backend import Ownership
from sporeling.tensor import Tensor, active
from sporeling.tensor.staging import Staging
from sporeling.tensor.tape import LOCK

__all__ = ["jit"]


def jit(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.cache
    def specialise(*types: Any) -> Any:
        with Staging() as staging:
            inputs = [placeholder(type) for type in types]
            result = staging.node_of(function(*[Tensor._standing_for(x, staging) for x in inputs]))
        captures = list(staging.captures.values())
        written = [x for x in captures if x.node is not x.input]
        graph = Graph(inputs + [x.input for x in captures], [result] + [x.node for x in written])
        return compile_graph(graph, Ownership()), [x.tensor for x in captures], [x.tensor for x in written]

    def call(*args: Tensor) -> Tensor:
        tape = active.tape
        if tape.is_staging or tape.differentiating:
            return function(*args)
        with LOCK:
            run, read, written = specialise(*[x._type for x in args])
            result, *values = map(Tensor._holding, run([tape.read(x) for x in (*args, *read)]))
            for tensor, value in zip(written, values, strict=True):
                tensor._assign(value)
            return result

    return call
