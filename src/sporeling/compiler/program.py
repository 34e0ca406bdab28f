"""The execute stage: one compiled graph, with what has to be done in Python before and after it."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

from sporeling.compiler.dumps import Dump
from sporeling.compiler.frontend.effects import withheld
from sporeling.compiler.frontend.specialise import Staged, as_tensor
from sporeling.compiler.pipeline import compile_graph, run_with_checks
from sporeling.compiler.state import apply, note_change
from sporeling.context import settings
from sporeling.ir import Graph
from sporeling.runtime.backend import Executable, Interrupted, Ownership
from sporeling.tensor import Buffer, Tensor, active

_type, _aliases = map(operator.attrgetter, ("_type", "_aliases"))


class Stopped(Exception):
    """The graph did not run to its end, and nothing has changed. The function can be called another way."""


def _may_fail(graph: Graph) -> bool:
    return any(x.prim.may_fail or any(map(_may_fail, x.prim.regions)) for x in graph.nodes)


def buffers_of(tensors: Sequence[Tensor]) -> list[Buffer]:
    """The values, in memory that NumPy cannot write to."""
    buffers = []
    for tensor in tensors:
        buffer = tensor._buffer or active.tape.read(tensor)
        buffers.append(buffer if buffer.lease is None else buffer.snapshot())
    return buffers


class Program:
    def __init__(self, staged: Staged, dump: Dump | None) -> None:
        graph, self.captured, self.speculates = staged.graph, staged.captured, staged.speculates
        self._template, self._result, self._stores = staged.template, staged.result, staged.stores
        self._takes_numbers = staged.takes_numbers
        self._types = list(map(_type, self.captured))
        first = len(graph.inputs) - len(self.captured)
        weights = {k for k, x in enumerate(self.captured, first) if x.is_weight}
        outputs = dict(enumerate(staged.written, len(staged.template.outputs)))
        self._updates = [(self.captured[k - first], j) for j, k in outputs.items() if k in weights]
        self._writes = [(k, j) for j, k in outputs.items() if k not in weights]
        self._unshared = range(len(graph.inputs)) if staged.compares_inputs else staged.written
        self._always_checks = staged.compares_inputs or bool(self._writes)

        # A run that fails has overwritten nothing. If Python would go on after that, it must not have printed either.
        self._withholds = staged.has_effects and (staged.speculates or (staged.may_catch and _may_fail(graph)))
        self._is_repeatable = self._withholds or not staged.has_effects
        self._donated = sorted(weights.intersection(staged.written))
        ownership = Ownership(
            frozenset(self._donated), frozenset(range(first, len(graph.inputs))).difference(staged.written)
        )
        self._run = compile_graph(graph, ownership, dump)
        self._run_with_checks: Executable = functools.partial(run_with_checks, graph)

    def fits(self) -> bool:
        """Whether the captured tensors have kept their types, which `set_data` can change."""
        return list(map(_type, self.captured)) == self._types

    def run(self, leaves: list[Any]) -> Any:
        tensors = [*map(as_tensor, leaves), *self.captured] if self._takes_numbers else leaves + self.captured
        if self._unshared and (self._always_checks or any(map(_aliases, tensors))):
            self._refuse_aliases(tensors)
        buffers = buffers_of(tensors)
        for k in self._donated:
            if sys.getrefcount(buffers[k]) > 3:  # the tensor, the list and this call
                buffers[k] = Buffer.copy_of(buffers[k].array)
        interruption = None
        run = self._run_with_checks if settings.check_numerics else self._run
        try:
            results = self._run_withholding(run, buffers) if self._withholds else run(buffers)
        except Interrupted as error:
            results, interruption = error.results, KeyboardInterrupt()
        except (IndexError, ValueError, RecursionError) as error:
            if self._is_repeatable:
                raise Stopped from error
            raise
        del buffers
        for weight, j in self._updates:
            old = weight._buffer
            if old is None or old.lease is not None or weight._tape is not None or weight._aliases:
                weight._assign(Tensor._holding(results[j]))
            else:
                weight._buffer = results[j]
        for k, j in self._writes:
            tensors[k]._assign(Tensor._holding(results[j]))
        values = self._template.build(leaves, results)
        for snapshot, positions in self._stores:
            if snapshot.owner is not None:
                note_change(snapshot.owner, snapshot.name)
            apply(snapshot.holder, {key: values[k] for key, k in positions.items()})
        if interruption:
            raise interruption
        return values[self._result]

    def _run_withholding(self, run: Executable, buffers: list[Buffer]) -> list[Buffer]:
        with withheld() as effects:
            results = run(buffers)
        for effect in effects:
            effect()
        return results

    def _refuse_aliases(self, tensors: list[Tensor]) -> None:
        owners = [id(x._aliases.family if x._aliases else x) for x in tensors]
        if len(set(owners)) < len(owners) and any(owners.count(owners[k]) > 1 for k in self._unshared):
            raise Stopped("The function writes to a tensor, or uses `is` on it, and is given it or a view of it twice.")
