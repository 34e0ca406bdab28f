"""The one mechanism under every gradient transform: mark the tape, run the function, pull cotangents back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from sporeling import primitives as p
from sporeling.ir import Node
from sporeling.tensor import Tensor, active, build, composite, node_of, tensor_of
from sporeling.transforms.trees import map_tensors


class Differentiation:
    """Inside its `with` block, `track` the sources, compute with them, and then `pull` (any number of times)."""

    def __enter__(self) -> Self:
        self._tape = tape = active.tape
        self._after = tape.mark()
        self._sources: list[tuple[list[Node], int]] = []
        self._pinned: list[int] = []
        tape.differentiating += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._tape.differentiating -= 1
        for key in self._pinned:
            del self._tape.pinned[key]

    def track(self, argument: Tensor) -> Tensor:
        """Add an argument as a source, and return the tensor to pass in its place."""
        tracked = _distinct(argument)
        self._sources.append(([tracked._node], 0))
        return tracked

    def track_weight(self, weight: Tensor) -> None:
        """Add a tensor that the function reaches by itself. Its gradient sums over every value it is given."""
        tape = self._tape
        node = tape.node_of(weight)
        if id(weight) not in tape.pinned:
            tape.pinned[id(weight)] = [node]
            self._pinned.append(id(weight))
        values = tape.pinned[id(weight)]
        self._sources.append((values, len(values) - 1))

    def pull(self, outputs: Sequence[Tensor], seeds: Sequence[Tensor | None]) -> list[Tensor]:
        """The gradient of each source, in the order of tracking. A seed of None means ones."""
        tape = self._tape
        sources = [[Tensor._standing_for(node, tape) for node in values[start:]] for values, start in self._sources]
        return _pull(outputs, seeds, sources, self._after)


@composite
def _distinct(x: Tensor) -> Tensor:
    return build(p.Identity(), x)


@composite
def _pull(
    outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], sources: list[list[Tensor]], after: int
) -> list[Tensor]:
    ends = [node_of(output) for output in outputs]
    starts = [
        p.full(end.type, 1) if seed is None else p.broadcast_to(p.cast(node_of(seed), end.dtype), end.shape)
        for end, seed in zip(ends, seeds, strict=True)
    ]
    nodes = [node_of(x) for values in sources for x in values]
    found = dict(zip(nodes, p.gradients(ends, starts, nodes, after), strict=True))
    results = []
    for values in sources:
        parts = [part for x in values if (part := found[node_of(x)]) is not None]
        results.append(tensor_of(sum(parts[1:], parts[0]) if parts else p.zeros(values[0]._type)))
    return results


def detached(tree: Any) -> Any:
    """The same values, as constants to any `grad` that is open or may later be applied."""
    tape = active.tape
    return map_tensors(stop_gradient, tree) if tape.differentiating or tape.is_staging else tree


@composite
def stop_gradient(x: Tensor) -> Tensor:
    return build(p.StopGradient(), x)
