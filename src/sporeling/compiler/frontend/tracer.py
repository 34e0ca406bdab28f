"""The tape on which a whole function is staged."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from sporeling import primitives as p
from sporeling.compiler.frontend.effects import withheld
from sporeling.compiler.frontend.numbers import has_numbers, plain
from sporeling.compiler.frontend.reach import Reach
from sporeling.compiler.state import Snapshot, Unstageable
from sporeling.ir import Dim, Graph, Interpreter, Node, Origin, UnknownValue, dtypes, originating
from sporeling.ir.node import next_serial
from sporeling.runtime.executor import symbols_in
from sporeling.tensor import Buffer, Tensor, active
from sporeling.tensor.staging import USER_ERRORS, Staging, operand_flags
from sporeling.tensor.tape import Body, Tape

if TYPE_CHECKING:
    from sporeling.compiler.frontend.regions import Region

Levels = dict[int, int]  # for the site of a branch or loop: how far its staging has retreated

# The levels. A site that cannot be staged at one tries the next that applies to it.
WHOLE, PEELED, UNROLLED, BY_VALUE = range(4)


@dataclass(eq=False)
class Recursion:
    """What is known of a function that calls itself behind a branch on a tensor."""

    site: int  # of that branch
    recursing: dict[int, bool] = field(default_factory=dict)  # the arms to leave out, in the search for a base case
    result: Any = None  # as a base case returned it
    nodes: list[Node] = field(default_factory=list)


@dataclass
class Plan:
    """What earlier attempts to stage a function have shown."""

    levels: Levels = field(default_factory=dict)
    raising: dict[int, bool] = field(default_factory=dict)  # for a site: the condition under which it raises
    recursive: dict[CodeType, Recursion] = field(default_factory=dict)
    most_questions: int = 100  # on one path; each reruns the part of the graph that leads to it
    speculates: bool = True  # may assume that nothing raises, and check that as the graph runs
    is_symbolic: bool = True  # may leave the dimensions that were declared dynamic unknown

    def __copy__(self) -> Plan:
        return replace(self, levels=dict(self.levels), raising=dict(self.raising), recursive=dict(self.recursive))


class RaisesAnyway(Unstageable):
    """What cannot be staged is only the making of an exception, on the way that this call takes."""


class Restage(BaseException):
    """The plan has changed: start again."""


def current() -> Tracer | None:
    tape = active.tape
    return tape if isinstance(tape, Tracer) else None


class _Kin:
    """Tensors of which some are one object when Python runs, though the graph cannot say which."""

    def __init__(self) -> None:
        self.members: list[weakref.ref[Tensor]] = []
        self.levels: Levels = {}


class Tracer(Staging):
    """Adds regions, effects and questions to `Staging`.

    A question is a value that Python must know to go on. It is computed for the call at hand, and the graph is
    then good for the calls that give the same answer.
    """

    def __init__(self, plan: Plan, reach: Reach, outside: Tape) -> None:
        super().__init__()
        self.plan, self.reach, self._outside = plan, reach, outside
        self.arguments: dict[Node, Tensor] = {}  # each placeholder's value in the call at hand
        self.regions: list[Region] = []
        self.skipped_arms: dict[int, bool] = {}
        self.recursions: list[Any] = []  # the recursive functions that are being staged
        self.questions: list[tuple[Graph, bytes]] = []
        self.unbound: dict[str, Levels] = {}  # the variables that a merge had to drop
        self.touched: dict[int, Any] = {}  # Cells whose attributes were set
        self.results: list[Node] = []  # of the user's operations, used or not
        self.sized_by_data: list[Node] = []
        self.failed_operation = ""
        self.compares_inputs = False
        self.is_raising = False  # a `raise` statement has begun, and no handler has
        self.failure: BaseException | None = None  # kept, since the user's code may swallow it
        self.prepare: Callable[[Any], None] = reach.add  # called for code that only turns up as it is called
        self.token, self.checks = (Tensor._holding(Buffer.copy_of(np.zeros((), np.int64))) for _ in range(2))
        self._polled: tuple[int, list[Snapshot]] = (0, [])
        self._answers: dict[Node, Buffer] = {}
        self._kin: dict[int, tuple[weakref.ref[Tensor], _Kin]] = {}

    # Giving up

    def fail(self, error: BaseException) -> NoReturn:
        self.failure = self.failure or error
        raise error

    def refuse(self, reason: str) -> NoReturn:
        if self.is_raising:
            self.avoid_raising_arm()
            self.leave_regions()
        self.fail(Origin.here().locate((RaisesAnyway if self.is_raising else Unstageable)(reason)))

    def retreat(self, levels: Levels) -> NoReturn:
        self.plan.levels.update(levels)
        self.fail(Restage())

    def leave_regions(self) -> None:
        """Start again without the open regions, if there are any."""
        if self.regions:
            self.retreat({region.site: region.retreat for region in self.regions})

    def avoid_raising_arm(self) -> None:
        """Start again on the assumption that the open branch, which raises, is not taken."""
        for region in self.regions[-1:]:
            if region.arm is not None and self.plan.speculates:
                self.plan.raising[region.site] = region.arm
                self.fail(Restage())

    def review(self, error: BaseException | None) -> None:
        """Raise, if the error is an artefact of staging and none of the program's."""
        if self.failure:
            raise self.failure
        if isinstance(error, UnknownValue | RecursionError):
            self.fail(error)
        name = re.search(r"'(\w+)'", str(error)) if isinstance(error, NameError) else None
        if name and name[1] in self.unbound:
            self.retreat(self.unbound[name[1]])

    # Values

    def apply(self, body: Body, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._inside_composite:
            return body(*args, **kwargs)
        after = next_serial()
        if has_numbers((*args, *kwargs.values())):
            flags = operand_flags(body, len(args), tuple(kwargs))
            values = [x if flag else plain(x) for x, flag in zip((*args, *kwargs.values()), flags, strict=True)]
            args, kwargs = tuple(values[: len(args)]), dict(zip(kwargs, values[len(args) :], strict=True))
        try:
            result = super().apply(body, args, kwargs)
        except USER_ERRORS:
            types = ", ".join(str(x._type) for x in _tensors((*args, *kwargs.values())))
            self.failed_operation = f"{body.__name__.strip('_')}(...)\n      : ({types}) -> (?)"
            raise
        tensors = _tensors(result)
        if not all(x._type.is_static for x in tensors):
            self._note_sizes(tensors, after)
        if not self.regions:
            self.results += [x._node for x in tensors]
        return result

    def _note_sizes(self, tensors: list[Tensor], after: int) -> None:
        """Shapes that depend on the data stay symbolic, unless assumptions about them have proved wrong."""
        graph, sizes = Graph.cut([x._node for x in tensors], lambda x: x.serial < after), {}
        for node in graph.nodes:
            if isinstance(node.prim, p.NonZero):
                self.leave_regions()
                if self.plan.speculates:
                    self.sized_by_data.append(node)
                    continue
                mask = p.cast(node.inputs[0], dtypes.int64)
                count = Tensor._standing_for(p.ReduceSum(tuple(range(mask.ndim)))(mask), self)
                sizes[node.prim.count.symbol] = self.read(count).array.item()  # type: ignore[union-attr]
        if sizes:
            copies = graph.copy_onto(graph.inputs, sizes)
            for tensor in tensors:
                tensor._node = copies[tensor._node]
                tensor._type = tensor._node.type

    def read(self, tensor: Tensor) -> Buffer:
        node = self.node_of(tensor)
        if node not in self._answers:
            graph = Graph.cut([node], lambda _: False, "question")
            if not graph.inputs and not any(isinstance(x.prim, p.DimValue | p.NonZero) for x in graph.nodes):
                return Buffer.copy_of(np.asarray(Interpreter(graph)()[0]))
            if tensor._type.size != 1 or (tensor.dtype.is_inexact and not tensor.is_weak):
                self.refuse("Python needs the value of this tensor, which is not known until the graph runs.")
            self._answers[node] = self._ask(graph)
        return self._answers[node]

    def _ask(self, graph: Graph) -> Buffer:
        if self.is_raising:
            self.avoid_raising_arm()
        self.leave_regions()
        if self.plan.is_symbolic and not all(x.type.is_static for x in self.arguments):
            self.plan.is_symbolic = False
            self.fail(Restage())
        if len(self.questions) == self.plan.most_questions:
            self.refuse(f"Python needs the values of more than {len(self.questions)} tensors, one after another.")
        if self.sized_by_data:  # the question might need their sizes without depending on them
            graph = Graph.cut([*self.sized_by_data, *graph.outputs], lambda _: False, graph.name)
        sources = self.sources()
        if not all(x in sources for x in graph.inputs):
            raise UnknownValue("Python needs a value that differs within this call.")  # `vmap` can do without
        try:
            with withheld():
                *_, answer = Interpreter(graph)(*[self._outside.read(sources[x]).array for x in graph.inputs])
        except IndexError as error:
            is_assumption, self.plan.speculates = self.has_written(self.checks), False
            self.fail(Restage() if is_assumption else RaisesAnyway(str(error)))
        self.questions.append((graph, answer.tobytes()))
        return Buffer.copy_of(answer)

    def sources(self) -> dict[Node, Tensor]:
        return self.arguments | {capture.input: capture.tensor for capture in self.captures.values()}

    def expect(self, condition: Node) -> bool:
        """Whether the condition holds, which it nearly always does. If that is wrongly assumed, the graph stops."""
        if not self.plan.speculates:
            return bool(self.read(Tensor._standing_for(condition, self)).array)
        with originating(Origin.here()):
            checked = p.CheckIndex(1, False, "assert")(p.cast(p.Not()(condition), dtypes.int64))
            self.assign(self.checks, Tensor._standing_for(self.node_of(self.checks) + checked, self))
        return True

    def bindable(self, pairs: Iterable[tuple[Dim, Dim]]) -> list[tuple[Dim, Dim]]:
        """Those of the pairs of dimensions that the graph can evaluate, which leaves out the counts of loops."""
        nodes = [*self.arguments, *self.sized_by_data]
        symbols = symbols_in(tuple(x.shape for x in nodes))
        return sorted((pair for pair in pairs if symbols_in(pair) <= symbols), key=str)

    def has_written(self, tensor: Tensor) -> bool:
        capture = self.captures.get(id(tensor))
        return capture is not None and capture.node is not capture.input

    # State

    def assign(self, target: Tensor, value: Tensor) -> None:
        if target._tape is not None or target._buffer is not None:  # else it is being constructed
            if (kin := self._kin_of(target)) and sum(member() is not None for member in kin.members) > 1:
                self.retreat(kin.levels)
            if self.regions:
                self.regions[-1].note_write(target)
        super().assign(target, value)

    def rebind(self, tensor: Tensor, node: Node) -> None:
        """Set a tensor's value without that counting as a write."""
        if tensor._tape is self:
            tensor._node, tensor._buffer = node, None
        else:
            self._capture(tensor).node = node

    def _kin_of(self, tensor: Tensor) -> _Kin | None:
        entry = self._kin.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def relate(self, tensors: Sequence[Tensor], levels: Levels) -> None:
        """Note that the first is one of the others. A write to any could not be shown to the right ones."""
        kin = _Kin()
        links = filter(None, (x._staged_aliases for x in tensors))
        members = {id(x): x for x in (*tensors, *(view for link in links for view in link.family.living()))}
        for old in filter(None, map(self._kin_of, list(members.values()))):
            kin.levels |= old.levels
            members |= {id(x): x for member in old.members if (x := member()) is not None}
        kin.levels |= levels
        kin.members = [weakref.ref(x) for x in members.values()]
        self._kin.update({key: (ref, kin) for key, ref in zip(members, kin.members, strict=True)})

    def note_comparison(self, a: Tensor, b: Tensor) -> None:
        """Python asks whether two tensors are one object."""
        if a is not b and (kin := self._kin_of(a)) and kin is self._kin_of(b):
            self.retreat(kin.levels)
        given = [x._tape is self and x._node in self.arguments for x in (a, b)]
        if (
            a is not b
            and any(given)
            and all(x._tape is not self or is_given for x, is_given in zip((a, b), given, strict=True))
        ):
            self.compares_inputs = True  # they may be one in a call, so both must be among its inputs
            self.node_of(a), self.node_of(b)

    def note_change(self, owner: object) -> None:
        if active.tape is self:
            self.touched[id(owner)] = owner
            for region in self.regions:
                region.note_change(owner)

    def changing(self) -> Iterable[Snapshot]:
        """The snapshots of outside state that can change without notice, or have changed."""
        snapshots = self.reach.snapshots
        if self._polled[0] != len(snapshots):
            self._polled = len(snapshots), [x for x in snapshots.values() if x.owner is None]
        touched = [snapshots.get(id(vars(owner))) for key, owner in self.touched.items() if key in self.reach.seen]
        return [*self._polled[1], *filter(None, touched)]


def _tensors(result: Any) -> list[Tensor]:
    if isinstance(result, tuple | list):
        return [x for item in result for x in _tensors(item)]
    return [result] if isinstance(result, Tensor) else []
