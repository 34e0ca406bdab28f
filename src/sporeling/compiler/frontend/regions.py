"""Running the body of a branch or loop as a trial, and merging the states that trials leave."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from types import CellType
from typing import Any, NamedTuple

from sporeling import primitives as p
from sporeling.compiler.frontend.numbers import Number, dtype_of, number_node
from sporeling.compiler.frontend.reach import Reach, is_users
from sporeling.compiler.frontend.tracer import Tracer
from sporeling.compiler.state import (
    ABSENT,
    ATOMS,
    Contents,
    Snapshot,
    Tracked,
    Unstageable,
    apply,
    contents,
    differences,
    same,
    slots_of,
)
from sporeling.ir import Node
from sporeling.ir.node import next_serial
from sporeling.tensor import Tensor

NOTHING: Any = object()  # the result of a function that has not returned yet; it merges with anything


class Outcome(NamedTuple):
    """What a trial changed."""

    changes: dict[Snapshot, Contents]
    nodes: dict[int, tuple[Tensor, Node]]  # of the tensors that were written to, by id


UNCHANGED = Outcome({}, {})


class Unmergeable(Exception):
    """No one value of the graph can stand for both."""


class Region:
    """The state that a body can get at, saved so that each trial starts from it."""

    def __init__(self, tracer: Tracer, site: int, retreat: int, roots: Iterable[Any]) -> None:
        self.tracer, self.site, self.retreat = tracer, site, retreat
        self.arm: bool | None = None  # which side of an `if` is on trial
        self._before: dict[int, tuple[Tensor, Node]] = {}
        self._pinned = set(tracer.pinned)
        self._reach = reach = Reach(by_name=False, known=tracer.reach.seen)
        tracer.regions.append(self)
        try:
            reach.add(*roots)
            for outside in tracer.changing():
                self._save(outside.holder, outside)
        except Unstageable:
            tracer.leave_regions()
        self.after = next_serial()  # the nodes of its trials come later

    def _save(self, holder: Any, outside: Snapshot) -> None:
        snapshot = self._reach.snapshots[id(holder)] = Snapshot(holder, outside.name, None, outside.keys)
        snapshot.writable = outside.writable
        self._reach.add(*differences(outside.saved, snapshot.saved).values())

    def note_change(self, cell: object) -> None:
        outside = self.tracer.reach.snapshots.get(id(vars(cell)))
        if outside and id(outside.holder) not in self._reach.snapshots:
            self._save(outside.holder, outside)

    def is_old(self, value: Any) -> bool:
        """Whether the object was there before the trial."""
        outside = isinstance(value, Tensor) and value._tape is not self.tracer
        return outside or id(value) in self._reach.seen or id(value) in self.tracer.reach.seen

    def note_write(self, tensor: Tensor) -> None:
        if id(tensor) in self._pinned:  # its gradient sums over the values that it had, and those would vary
            self.tracer.leave_regions()
        if id(tensor) not in self._before and (self.is_old(tensor) or tensor._node.serial < self.after):
            self._before[id(tensor)] = tensor, self.tracer.node_of(tensor)

    def undo(self) -> Outcome:
        tracer = self.tracer
        if tracer.regions[-1] is not self:  # an exception left an inner one, and was caught
            tracer.leave_regions()
        nodes = {key: (tensor, tracer.node_of(tensor)) for key, (tensor, _) in self._before.items()}
        for tensor, node in self._before.values():
            tracer.rebind(tensor, node)
        self._before = {}
        snapshots = self._reach.snapshots.values()
        changes = {snapshot: changed for snapshot in snapshots if (changed := snapshot.restore())}
        if any(snapshot.was_reordered for snapshot in snapshots):
            self.give_up()
        return Outcome(changes, nodes)

    def give_up(self) -> Any:
        self.tracer.retreat({self.site: self.retreat})

    def close(self) -> None:
        self.tracer.regions.pop()


class Pair(NamedTuple):
    """A tensor of the merged state, and its value on each side."""

    tensor: Tensor
    first: Node
    second: Node
    source: Any  # what stood in its place on the first side


class Merge:
    """One state for two outcomes. Its tensors have yet to be given their nodes."""

    def __init__(self, region: Region, first: Outcome, second: Outcome) -> None:
        self._region, self._tracer, self._sides = region, region.tracer, (first, second)
        self._merged: dict[tuple[int, int], Any] = {}
        self._partners: dict[int, int] = {}
        self._levels = {region.site: region.retreat}
        self.pairs: list[Pair] = []
        self.changes: dict[Snapshot, Contents] = {}
        self.changes_form = False  # whether the first side's state would not do, even with other values
        self.written = [tensor for tensor, _ in (first.nodes | second.nodes).values()]
        for tensor in self.written:
            self.pairs.append(Pair(tensor, self._node(tensor, 0), self._node(tensor, 1), tensor))
        for snapshot in first.changes | second.changes:
            a, b = (side.changes.get(snapshot, {}) for side in self._sides)
            self.changes[snapshot] = {key: self._slot(snapshot, key, a, b) for key in a | b}

    def _slot(self, snapshot: Snapshot, key: Any, first: Contents, second: Contents) -> Any:
        old = snapshot.saved.get(key, ABSENT)
        count = len(self.pairs)
        try:
            return self.value(first.get(key, old), second.get(key, old))
        except Unmergeable:
            if type(snapshot.holder) is not CellType or id(snapshot.holder) in self._tracer.reach.seen:
                self._region.give_up()
        # Most such variables are never read again. One that is raises NameError, and then this site retreats.
        dropped = {id(pair.tensor) for pair in self.pairs[count:]}
        del self.pairs[count:]
        self._merged = {key: x for key, x in self._merged.items() if isinstance(x, Tensor) and id(x) not in dropped}
        self._tracer.unbound[snapshot.name] = self._levels
        self.changes_form |= old is not ABSENT
        return ABSENT

    def _node(self, value: Any, side: int) -> Node:
        if not isinstance(value, Tensor):
            return number_node(value, dtype_of(value))  # type: ignore[arg-type]
        written = self._sides[side].nodes.get(id(value))
        return written[1] if written else self._tracer.node_of(value)

    def value(self, a: Any, b: Any) -> Any:
        if same(a, b):
            return a
        if dtype_of(a) or dtype_of(b):  # numbers have no identity to keep
            return self._leaf(a, b)
        if (key := (id(a), id(b))) not in self._merged:
            self._merged[key] = self._distinct(a, b)
        return self._merged[key]

    def _distinct(self, a: Any, b: Any) -> Any:
        model = b if a is NOTHING else a
        if isinstance(model, Tensor) and not model.is_weight:
            return self._leaf(a, b)
        if NOTHING is a or NOTHING is b:
            self.changes_form = True
            if (
                model is None
                or isinstance(model, ATOMS)
                or (self._region.is_old(model) and not isinstance(model, tuple))
            ):
                return model
            if not self._is_fresh(model) and not isinstance(model, tuple):
                raise Unmergeable
        elif type(a) is not type(b) or not (isinstance(a, tuple) or (self._is_fresh(a) and self._is_fresh(b))):
            raise Unmergeable
        elif not isinstance(a, tuple):
            for x, y in ((a, b), (b, a)):
                if self._partners.setdefault(id(x), id(y)) != id(y):
                    raise Unmergeable  # two names for one list on one side, and two lists on the other
        blank = dict.fromkeys(_members(model), NOTHING)
        first, second = (blank if x is NOTHING else _members(x) for x in (a, b))
        if list(first) != list(second):
            raise Unmergeable
        members = {key: self.value(first[key], second[key]) for key in first}
        if isinstance(model, tuple):
            return tuple.__new__(type(model), members.values())
        result = copy.copy(model)
        apply(result if isinstance(result, list | dict) else vars(result), members)
        return result

    def _is_fresh(self, value: Any) -> bool:
        """Whether it is a mutable object that the trial made, of a sort that can be copied."""
        kind = type(value)
        is_record = is_users(kind.__module__) and hasattr(value, "__dict__") and not slots_of(kind)
        is_simple = isinstance(value, list | dict) or (is_record and not isinstance(value, Tracked | type))
        return is_simple and not self._region.is_old(value)

    def _leaf(self, a: Any, b: Any) -> Tensor:
        given = [(x, side) for side, x in enumerate((a, b)) if x is not NOTHING]
        # No tensor can stand for a Parameter, which `+=` and `grad` treat in ways of their own.
        if not all(not x.is_weight if isinstance(x, Tensor) else dtype_of(x) for x, _ in given):
            raise Unmergeable
        nodes = [self._node(x, side) for x, side in given]
        is_number = {dtype_of(x) is not None for x, _ in given}
        if len(is_number) > 1 or nodes[0].type != nodes[-1].type:
            raise Unmergeable
        if len(given) == 1:
            nodes.insert(1 - given[0][1], p.zeros(nodes[0].type))
        result = (Number if True in is_number else Tensor)._standing_for(nodes[0], self._tracer)
        if type(result) is not Number:
            self._tracer.relate([result, *(x for x, _ in given)], self._levels)
        self.pairs.append(Pair(result, nodes[0], nodes[1], a))
        return result

    def install(self, nodes: Iterable[Node]) -> None:
        """Make this the present state, with a node for each pair."""
        tracer = self._tracer
        for tensor in self.written if tracer.regions else ():
            tracer.regions[-1].note_write(tensor)
        for pair, node in zip(self.pairs, nodes, strict=True):
            tracer.rebind(pair.tensor, node)
        for snapshot, changes in self.changes.items():
            apply(snapshot.holder, changes)


def _members(value: Any) -> Contents:
    if isinstance(value, tuple):
        return dict(enumerate(value))
    return contents(value if isinstance(value, list | dict) else vars(value))
