"""PyNative mode. A call is checked and typed at once, then recorded; reading a value runs what is pending."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Hashable
from typing import Any, ClassVar

from sporeling.compiler.pipeline import run_with_checks
from sporeling.context import settings
from sporeling.ir import Graph, Interpreter, Node, Origin, placeholder
from sporeling.ir.origin import caller
from sporeling.runtime.backend import Interrupted, Ownership
from sporeling.tensor import Buffer, Tensor
from sporeling.tensor.staging import operand_flags
from sporeling.tensor.tape import LOCK, Body, Tape
from sporeling.transforms import trie
from sporeling.transforms.tiers import Tiered, interpreting_cost
from sporeling.transforms.trie import Step

# Backstops for programs that never read a value, and for those that never repeat.
_MOST_PENDING_TENSORS = 1024  # few enough that a long loop soon repeats its recordings
_MOST_PENDING_BYTES = 256 << 20
_MOST_REMEMBERED_NODES = 200_000

_CONSTANT_VARIANTS = 2  # a call that comes with yet other numbers takes them as arguments
_CHEAP_CHECK = 3e5  # nanoseconds; an index that costs more to compute is not computed twice

_new_tensor = object.__new__


class Recorder(Tape):
    """One thread's pending operations. Their nodes live in a trie that all threads share."""

    is_staging = False
    _root, _remembered = Step(), 0
    _numbers: ClassVar[dict[Hashable, set[Hashable]]] = {}  # those that each call in the source has come with

    def __init__(self) -> None:
        super().__init__()
        self._restart()

    def _restart(self) -> None:
        if Recorder._remembered > _MOST_REMEMBERED_NODES:
            Recorder._root, Recorder._remembered, Recorder._numbers = Step(), 0, {}
        self._position = Recorder._root
        self._holders: list[weakref.ref[Tensor]] = []  # each tensor that was given a node
        self._captured: dict[int, tuple[Buffer, Node]] = {}  # by the id of a tensor that came with a value
        self._known: dict[Node, Buffer] = {}
        self._weights: set[Node] = set()
        self._captured_bytes = 0
        self._is_due = False

    def apply(self, body: Body, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with LOCK:
            if (self._is_due or len(self._holders) > _MOST_PENDING_TENSORS) and not self.differentiating:
                self.flush()
            if is_checking := settings.check_numerics:  # equal calls from other lines must not share their origin
                self._pass_marker(tuple([place.key for place in Origin.here().stack]))
            parts: list[Any] = [body, tuple(kwargs)]
            for x in (*args, *kwargs.values()) if kwargs else args:
                if type(x) is Tensor and x._tape is self:
                    parts.append(x._node)
                else:
                    parts.append(trie.freeze(x, self))
            key = tuple(parts)
            try:
                step = self._position.following[key]
            except KeyError:
                if (varied := self._vary(key, args, kwargs)) is not None:
                    return self.apply(body, *varied)
                step = self._remember(key, trie.learn(body, key[2:], key[1], self._position.mark))
            except TypeError as error:
                raise Origin.here().locate(TypeError(f"For '{body.__name__}', an argument has an {error}.")) from None
            if is_checking or not step.is_plain:
                return self._take(step, body, args, kwargs)
            self._position = step
            result = _new_tensor(Tensor)  # `_hold`, written out: this is the path that nearly every call takes
            result._node = node = step.result
            result._type, result._buffer, result._tape = node.type, None, self
            self._holders.append(weakref.ref(result))
            return result

    def _remember(self, key: Hashable, step: Step) -> Step:
        Recorder._remembered += 1 + step.size
        self._position.following[key] = step
        return step

    def _pass_marker(self, key: Hashable) -> None:
        """Take a step that makes no node, so that what follows is remembered apart for each key."""
        self._position = self._position.following.get(key) or self._remember(key, Step())

    def _vary(
        self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        """The arguments with tensors for their numbers, if this call keeps coming with other numbers."""
        flags = operand_flags(key[0], len(args), key[1])
        numbers = tuple(
            [number for x, flag in zip(key[2:], flags, strict=True) if flag for number in trie.numbers_in(x)]
        )
        if not numbers:
            return None
        # By the line of the call and not by its place in the trie, where each trip of a loop would start from nothing.
        place = caller()
        seen = Recorder._numbers.setdefault((key[0], place and place.key), set())
        if len(seen) <= _CONSTANT_VARIANTS:
            seen.add(numbers)
        if len(seen) <= _CONSTANT_VARIANTS:
            return None
        values = [trie.with_scalars(x) if flag else x for x, flag in zip((*args, *kwargs.values()), flags, strict=True)]
        return tuple(values[: len(args)]), dict(zip(kwargs, values[len(args) :], strict=True))

    def _take(self, step: Step, body: Body, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if step.checks and not self._check_indices(step):
            self.flush()
            return self.apply(body, args, kwargs)
        self._position = step
        unsized: list[Tensor] = []
        held = len(self._holders)
        result = self._hold(step.result, unsized)
        if unsized or settings.check_numerics:
            try:
                self.flush()
            except FloatingPointError:
                del self._holders[held:]  # or the next flush would meet the same error
                raise
            for tensor in unsized:
                tensor._tape = None  # later calls must see its real shape
        return result

    def _hold(self, result: Any, unsized: list[Tensor]) -> Any:
        if type(result) is Node:
            tensor = Tensor._standing_for(result, self)
            self._holders.append(weakref.ref(tensor))
            if not result.type.is_static:
                unsized.append(tensor)
            return tensor
        return type(result)([self._hold(x, unsized) for x in result]) if type(result) in (tuple, list) else result

    def _check_indices(self, step: Step) -> bool:
        """Check now, so that a bad index raises on its own line and a recording never fails half-way.

        False if the pending operations should run first.
        """
        if "check" not in step.plans:
            indices = Graph.cut([check.inputs[0] for check in step.checks], self._known.__contains__)
            earlier = Graph(indices.inputs, [x for x in indices.nodes if x.serial < self._position.mark and x.inputs])
            step.plans["check"] = Interpreter(indices) if interpreting_cost(earlier) < _CHEAP_CHECK else None
        if (compute := step.plans["check"]) is None:
            return False
        for check, array in zip(
            step.checks, compute(*[self._known[x].array for x in compute.graph.inputs]), strict=True
        ):
            try:
                check.prim.reference(array)
            except IndexError as error:
                raise Origin.here().locate(error).with_traceback(None) from None
        return True

    def node_of(self, tensor: Tensor) -> Node:
        if tensor._tape is self:
            return tensor._node
        with LOCK:
            buffer = tensor._buffer or self.read(tensor)
            seen = self._captured.get(id(tensor))
            if seen is not None and seen[0] is buffer and (buffer.lease is None or id(tensor) in self.pinned):
                return seen[1]
            key = (buffer.type, tensor.is_weight)
            step = self._position.following.get(key) or self._remember(key, Step(placeholder(buffer.type)))
            self._position, node = step, step.result
            self._captured[id(tensor)] = buffer, node
            if buffer.lease is not None and not buffer.is_lent:
                buffer.lease = None
            self._known[node] = buffer if buffer.lease is None else buffer.snapshot()
            if tensor.is_weight:
                self._weights.add(node)
            else:
                self._captured_bytes += buffer.array.nbytes
                self._is_due |= self._captured_bytes > _MOST_PENDING_BYTES
            return node  # type: ignore[no-any-return]

    def read(self, tensor: Tensor) -> Buffer:
        with LOCK:
            tape = tensor._tape
            if isinstance(tape, Recorder) and (tensor._buffer is None or not tape.differentiating):
                tape.flush()
            if tensor._buffer is None:
                problem = "This tensor has no value: it is symbolic, or was left over from compiling a function."
                raise Origin.here().locate(RuntimeError(problem))
            return tensor._buffer

    def assign(self, target: Tensor, value: Tensor) -> None:
        with LOCK:
            if (old := target._buffer) is not None and old.is_lent:
                old.array[...] = self.read(value).array  # the user's alias sees the write
                if not self.differentiating:
                    target._tape = None
                    return
            elif value._tape is not self and not self.differentiating:
                target._buffer, target._tape = self.read(value).snapshot(), None
                return
            else:
                target._buffer = None
            target._node, target._tape = self.node_of(value), self
            self._holders.append(weakref.ref(target))
            if id(target) in self.pinned:
                self.pinned[id(target)].append(target._node)

    def mark(self) -> int:
        if self._is_due and not self.differentiating:
            self.flush()
        return self._position.mark

    def end_step(self) -> None:
        # Not at once: by the next call or read, the caller has often dropped the gradients, which then never exist.
        self._is_due = True

    def flush(self) -> None:
        """Compute every live tensor. Inside `grad` the recording goes on afterwards, since it is also the tape."""
        with LOCK:
            held = {id(tensor): tensor for ref in self._holders if (tensor := ref()) is not None}
            live = [tensor for tensor in held.values() if tensor._tape is self]
            pending = [tensor for tensor in live if tensor._buffer is None]
            outputs = tuple([tensor._node for tensor in pending])
            interruption = None
            try:
                results = self._compute(outputs) if outputs else []
            except Interrupted as error:
                results, interruption = error.results, error
            for tensor, buffer in zip(pending, results, strict=True):
                tensor._buffer, tensor._type = buffer, buffer.type
            if not self.differentiating:
                for tensor in live:
                    tensor._tape = None
                self._restart()
            elif outputs:
                self._known.update(zip(outputs, results, strict=True))
                self._pass_marker(outputs)
                self._is_due = True
            if interruption:
                raise KeyboardInterrupt from None

    def _compute(self, outputs: tuple[Node, ...]) -> list[Buffer]:
        known = self._known
        spare: tuple[Node, ...] = ()
        if not self.differentiating:
            self._captured = {}
            # The dictionary and this call hold a buffer; if nothing else does, it can be overwritten.
            spare = tuple([node for node in known if sys.getrefcount(known[node]) == 2])
        if (plan := self._position.plans.get((outputs, spare))) is None:
            graph, donated = Graph.cut(outputs, known.__contains__, "recording"), set(spare)
            ownership = Ownership(
                donated=frozenset(k for k, x in enumerate(graph.inputs) if x in donated),
                weights=frozenset(k for k, x in enumerate(graph.inputs) if x in self._weights and x not in donated),
            )
            plan = self._position.plans[outputs, spare] = Tiered(graph, ownership)
        arguments = [known[x] for x in plan.graph.inputs]
        return run_with_checks(plan.graph, arguments) if settings.check_numerics else plan.run(arguments)
