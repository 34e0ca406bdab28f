"""The one mechanism under every gradient transform: mark the tape, run the function, pull cotangents back."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from types import MethodType
from typing import Any, NamedTuple, Self

from sporeling import primitives as p
from sporeling.ir import Graph, Item, Node, UnknownValue, ancestry, dtypes
from sporeling.primitives.autodiff import dependents
from sporeling.tensor import Tensor, active, build, composite, node_of, tensor_of
from sporeling.tensor.tape import Body, Tape
from sporeling.transforms.trees import map_tensors

Rule = Callable[[list[Tensor]], Sequence[Tensor | None]]
Pullback = Callable[[Sequence[Tensor | None]], list[Tensor]]


class Interception(NamedTuple):
    """Python in the backward pass: `rule` takes the cotangents of `results`, and gives those of `targets` instead."""

    results: list[Node]
    targets: list[Node]
    rule: Rule

    @property
    def serial(self) -> int:
        return max(node.serial for node in self.results)

    def apply(self, douts: list[Tensor]) -> Sequence[Tensor | None]:
        try:
            return self.rule(douts)
        except Exception as error:  # the forward call is no longer on the stack
            error.add_note(f"This happened in the gradient of:\n{self.results[0].origin.render()}")
            raise


_innermost: ContextVar[Differentiation | None] = ContextVar("innermost", default=None)


class Differentiation:
    """Inside its `with` block, `track` the sources, compute with them, and then `pull` (any number of times)."""

    def __enter__(self) -> Self:
        self._tape = tape = active.tape
        self._after = tape.mark()
        self._sources: list[tuple[list[Node], int]] = []
        self._pinned: list[int] = []
        self._interceptions: dict[object, Interception] = {}
        self._token = _innermost.set(self)
        tape.differentiating += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._tape.differentiating -= 1
        for key in self._pinned:
            del self._tape.pinned[key]
        _innermost.reset(self._token)
        if self._interceptions and (outer := _innermost.get()) is not None:
            outer._interceptions.update(self._interceptions)

    def track(self, argument: Tensor) -> Tensor:
        """Add an argument as a source, and return the tensor to pass in its place."""
        if argument.is_weight:
            self.track_weight(argument)
            return argument
        tracked = distinct(argument)
        self._sources.append(([tracked._node], 0))
        if hooks := hooks_of(argument):
            watch(tracked, hooks)
        return tracked

    def track_weight(self, weight: Tensor) -> None:
        """Add a tensor that the function reaches by itself. Its gradient sums over every value it is given."""
        tape = self._tape
        node = tape.node_of(weight)
        if not getattr(weight, "requires_grad", True):
            self._sources.append(([distinct(weight)._node], 0))  # nothing uses this node, so its gradient is zero
            return
        if id(weight) not in tape.pinned:
            tape.pinned[id(weight)] = [node]
            self._pinned.append(id(weight))
        values = tape.pinned[id(weight)]
        self._sources.append((values, len(values) - 1))
        if hooks := hooks_of(weight):
            watch(weight, hooks)

    def pull(self, outputs: Sequence[Tensor], seeds: Sequence[Tensor | None]) -> list[Tensor]:
        """The gradient of each source, in the order of tracking. A seed of None means ones."""
        sources = [tensors_for(values[start:]) for values, start in self._sources]
        if self._interceptions:
            outputs, seeds, settled = self._pull_past_interceptions(outputs, seeds, sources)
            return _pull(outputs, seeds, sources, self._after, settled)
        return _pull(outputs, seeds, sources, self._after)

    def _pull_past_interceptions(
        self, outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], sources: list[list[Tensor]]
    ) -> tuple[list[Tensor], list[Tensor], list[tuple[Tensor, Tensor]]]:
        """Pull in stretches, and call each rule between two of them, on tensors whose values it may read."""
        _require_values()
        interceptions = sorted(self._interceptions.values(), key=lambda x: x.serial)
        origins = [x for values in sources for x in values]
        origins += tensors_for(node for interception in interceptions for node in interception.results)
        settled: list[tuple[Tensor, Tensor]] = []
        for interception in reversed(interceptions):
            cut = max(interception.serial, self._after)
            reached, parts = _pull_to(cut, outputs, seeds, origins, self._after)
            found = dict(zip(reached, parts, strict=True))
            settled += [(tensors_for([x])[0], found.pop(x)) for x, is_settled in reached.items() if is_settled]
            given: list[tuple[Node, Tensor | None]] = []
            if not found.keys().isdisjoint(interception.results):
                douts = [found[x] if x in found else _zeros_like(*tensors_for([x])) for x in interception.results]
                found = {x: part for x, part in found.items() if x not in interception.results}
                given = list(zip(interception.targets, interception.apply(douts), strict=True))
            pending = [(x, part) for x, part in (*found.items(), *given) if part is not None]
            outputs, seeds = ends, parts = tensors_for(x for x, _ in pending), [part for _, part in pending]
        return ends, parts, settled

    def pullback(self, outputs: Sequence[Tensor]) -> Pullback:
        """`pull` for after the block has ended. It keeps the function's graph and inputs, not what lies between."""
        ends = [self._tape.node_of(x) for x in outputs]
        sources, interceptions = [values[start:] for values, start in self._sources], [*self._interceptions.values()]
        marked = [x for nodes in (*sources, *(y.results + y.targets for y in interceptions)) for x in nodes]
        graph, operands = _cut(tensors_for(ends + marked), self._after)

        def pull(seeds: Sequence[Tensor | None]) -> list[Tensor]:
            with Differentiation() as again:
                copies = _replay(graph, operands)
                again._sources = [([copies[x] for x in nodes], 0) for nodes in sources]
                for results, targets, rule in interceptions:
                    copy = Interception([copies[x] for x in results], [copies[x] for x in targets], rule)
                    again._interceptions[object()] = copy
                return again.pull(tensors_for(copies[x] for x in ends), seeds)

        return pull


def tensors_for(nodes: Iterable[Node]) -> list[Tensor]:
    """Arguments for a composite. The tape does not hold them, so they cause nothing to be computed."""
    tape = active.tape
    return [Tensor._standing_for(node, tape) for node in nodes]


def _require_values() -> None:
    if active.tape.is_staging:
        raise UnknownValue("A backward hook sees the values of gradients, which compiled code does not have.")


def intercept(results: Sequence[Tensor], targets: Sequence[Tensor], rule: Rule, key: object = None) -> None:
    """Add an Interception to the open `grad`, unless that has one under the same key."""
    _require_values()
    if results and (differentiation := _innermost.get()) is not None:
        interception = Interception(list(map(node_of, results)), list(map(node_of, targets)), rule)
        differentiation._interceptions.setdefault(key or object(), interception)


def interception_count() -> int:
    return len(differentiation._interceptions) if (differentiation := _innermost.get()) else 0


Hook = Callable[[Tensor], Tensor | None]


def hooks_of(tensor: Tensor) -> dict[object, Hook] | None:
    return getattr(tensor, "_hooks", None)


def watch(tensor: Tensor, hooks: dict[object, Hook]) -> None:
    """Pass the gradient of the tensor's present value through the hooks that there are by then."""

    def rule(douts: list[Tensor]) -> list[Tensor]:
        for hook in list(hooks.values()):
            if (changed := hook(douts[0])) is not None:
                douts = checked_gradients("register_hook", [changed], douts)
        return douts

    intercept([tensor], [tensor], rule, key=(node_of(tensor), id(hooks)))


def checked_gradients(name: str, given: Sequence[Any], values: Sequence[Tensor]) -> list[Tensor]:
    """What a user's function returned as the gradients of `values`, in their types. None means zero."""
    if len(given) != len(values):
        raise TypeError(f"For '{name}', {len(values)} gradients must be returned, but got {len(given)}.")
    return [_zeros_like(x) if part is None else fitted(name, part, x) for part, x in zip(given, values, strict=True)]


@composite
def fitted(name: str, part: Tensor | float, value: Tensor) -> Tensor:
    """A cotangent or tangent of `value`, in its type."""
    if not isinstance(part, Tensor | int | float):
        raise TypeError(f"For '{name}', a gradient must be a Tensor, but got {type(part).__name__}.")
    node = p.cast(node_of(part), value.dtype) if isinstance(part, Tensor) else node_of(value).like(part)
    if node.type.size == 1:
        node = p.reshape(node, ())
    try:
        return tensor_of(p.broadcast_to(node, value.shape))
    except ValueError:
        shapes = f"a value of shape {value.shape} has the shape {node.shape}"
        raise ValueError(f"For '{name}', the gradient given for {shapes}.") from None


@composite
def distinct(x: Tensor) -> Tensor:
    return build(p.Identity(), x)


@composite
def _zeros_like(x: Tensor) -> Tensor:
    return tensor_of(p.zeros(x._type))


def _gradients(
    outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], sources: Sequence[Node], after: int
) -> dict[Node, Node]:
    ends = [node_of(output) for output in outputs]
    starts = [
        p.full(end.type, 1) if seed is None else node_of(fitted("grad", seed, output))
        for end, output, seed in zip(ends, outputs, seeds, strict=True)
    ]
    return {x: part for x, part in zip(sources, p.gradients(ends, starts, sources, after), strict=True) if part}


@composite
def _pull(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    sources: list[list[Tensor]],
    after: int,
    settled: Sequence[tuple[Tensor, Tensor]] = (),
) -> list[Tensor]:
    found: defaultdict[Node, list[Node]] = defaultdict(list)
    pulled = _gradients(outputs, seeds, [node_of(x) for values in sources for x in values], after)
    for source, part in (*pulled.items(), *((node_of(x), node_of(part)) for x, part in settled)):
        found[source].append(part)
    results = []
    for values in sources:
        parts = [part for x in values for part in found[node_of(x)]]
        results.append(tensor_of(sum(parts[1:], parts[0]) if parts else p.zeros(values[0]._type)))
    return results


@composite
def _pull_to(
    cut: int, outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], origins: list[Tensor], after: int
) -> tuple[dict[Node, bool], list[Tensor]]:
    """Pull back through the nodes after the serial `cut`.

    Gives the nodes reached and their cotangents. Those marked true are origins, beyond which the pull went on.
    """
    sources = set(map(node_of, origins))
    varying = dependents(ancestry(map(node_of, outputs), after=after), sources)
    waiting = {x for x in varying if (x.inputs[0] if isinstance(x.prim, Item) else x).serial <= cut}
    nodes = sorted((x for x in waiting | sources if x.dtype is not dtypes.TUPLE), key=lambda x: x.serial)
    found = _gradients(outputs, seeds, nodes, cut)
    return {x: x not in waiting for x in found}, list(map(tensor_of, found.values()))


@composite
def _cut(outputs: list[Tensor], after: int) -> tuple[Graph, list[Tensor]]:
    graph = Graph.cut(list(map(node_of, outputs)), lambda x: x.serial <= after)
    return graph, list(map(tensor_of, graph.inputs))


@composite
def _replay(graph: Graph, operands: list[Tensor]) -> dict[Node, Node]:
    return graph.copy_onto([p.Identity()(node_of(x)) for x in operands])


def _stop_gradient(x: Tensor) -> Tensor:
    return build(p.StopGradient(), x)


def detached(tree: Any) -> Any:
    """The same values, as constants to every `grad` that is open."""
    return map_tensors(composite(_stop_gradient), tree) if active.tape.differentiating else tree


def is_suspended() -> bool:
    """Whether a `_no_grad` block is the innermost of what is open."""
    tape = active.tape
    return getattr(tape.apply, "depth", None) == tape.differentiating


@contextlib.contextmanager
def _no_grad() -> Iterator[None]:
    """A block whose results are constants to the `grad` calls around it."""
    tape = active.tape
    if not tape.differentiating:
        yield
        return
    apply, depth = tape.apply, tape.differentiating

    def detaching(body: Body, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = apply(body, args, kwargs)
        if tape.differentiating > depth:  # a `grad` inside the block still works
            return result
        return map_tensors(lambda x: apply(_stop_gradient, (x,), {}) if x.dtype.is_inexact else x, result)

    detaching.depth = depth  # type: ignore[attr-defined]
    with shadowing(tape, "apply", detaching):
        yield


@contextlib.contextmanager
def shadowing(tape: Tape, name: str, function: Callable[..., Any]) -> Iterator[None]:
    """Put `function` in place of one of the tape's methods, so that calls outside the block pay for no test."""
    outer = getattr(tape, name)
    setattr(tape, name, function)
    try:
        yield
    finally:
        delattr(tape, name)
        if not isinstance(outer, MethodType):  # that of a block around this one
            setattr(tape, name, outer)
