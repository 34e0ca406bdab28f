"""Branches and loops, as normalised code drives them. On values that Python knows, they do what Python does."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator
from types import CellType
from typing import Any, NamedTuple

from sporeling import primitives as p
from sporeling.compiler.frontend.normalise import HELPER
from sporeling.compiler.frontend.numbers import Number, truth
from sporeling.compiler.frontend.regions import UNCHANGED, Merge, Outcome, Region, Unmergeable
from sporeling.compiler.frontend.tracer import BY_VALUE, PEELED, UNROLLED, WHOLE, Recursion, Restage, Tracer, current
from sporeling.compiler.state import ABSENT
from sporeling.ir import Node, Origin, constant, dtypes, originating, placeholder
from sporeling.ir.node import next_serial
from sporeling.primitives import control
from sporeling.tensor import Tensor

Thunk = Callable[[], Any]

_DEEPEST = 4  # a site that is open so often at once is recursing on a tensor
_MOST_PASSES = 12  # over a loop's body, in search of the state that it carries
_MOST_UNROLLED = 1024  # trips of a loop that Python could count by itself
_MOST_GUARDED = 16  # trips of a range, each behind a branch because the loop may have been left


class Taken(NamedTuple):
    """A branch whose condition is known."""

    condition: bool

    def first(self) -> bool:
        return self.condition

    def second(self) -> bool:
        return not self.condition

    def join(self) -> None:
        pass


class Fork:
    """A branch on a tensor. Both sides run, one after the other, and the states that they leave are merged."""

    def __init__(self, tracer: Tracer, site: int, condition: Number, roots: Iterable[Any]) -> None:
        self._condition, self._origin = tracer.node_of(condition), Origin.here()
        self.region = Region(tracer, site, BY_VALUE, roots)

    def first(self) -> bool:
        self.region.arm = True
        return True

    def second(self) -> bool:
        self._first, self.region.arm = self.region.undo(), False
        return True

    def join(self, *values: Any) -> Any:
        """Given the value of an expression on each side, returns their merger."""
        region = self.region
        with originating(self._origin):
            merge = Merge(region, self._first, region.undo())
            try:
                result = merge.value(*values) if values else None
            except Unmergeable:
                region.give_up()
            region.close()
            sides = [pair.first for pair in merge.pairs], [pair.second for pair in merge.pairs]
            merge.install(control.branch(self._condition, *sides, region.after))
        vars(self).clear()  # the frame keeps this object, which must not keep dead tensors alive
        return result


def fork(site: int, condition: Any, scope: Any) -> Fork | Taken:
    condition = truth(condition)
    tracer = None if type(condition) is bool else current()
    if tracer is None or tracer.plan.levels.get(site) == BY_VALUE:
        return Taken(bool(condition))
    if site in tracer.skipped_arms:
        return Taken(not tracer.skipped_arms[site])
    if (raises := tracer.plan.raising.get(site)) is not None:
        node = tracer.node_of(condition)
        return Taken(tracer.expect(p.Not()(node) if raises else node) != raises)
    if sum(region.site == site for region in tracer.regions) == _DEEPEST:
        code = next((x.code for x in Origin.here().stack if HELPER not in x.code.co_varnames), None)
        if code is None or code in tracer.plan.recursive:
            tracer.leave_regions()
        else:
            tracer.plan.recursive[code] = Recursion(site)
            tracer.fail(Restage())
    return Fork(tracer, site, condition, [scope])


def choose(site: int, condition: Any, then: Thunk, otherwise: Thunk, *also: Any) -> Any:
    """`then() if condition else otherwise()`."""
    branch = fork(site, condition, (then, otherwise, *also))
    if isinstance(branch, Taken):
        return then() if branch.condition else otherwise()
    branch.first()
    first = then()
    branch.second()
    return branch.join(first, otherwise())


def both(site: int, left: Any, right: Thunk) -> Any:
    return choose(site, left, right, lambda: left)


def either(site: int, left: Any, right: Thunk) -> Any:
    return choose(site, left, lambda: left, right)


def _conjunction(a: Any, b: Any) -> Any:
    return a and b if type(a) is bool else a & b


class Loop:
    """A `while` loop. Once its condition is a tensor, the body runs on placeholders for all that it changes.

    What it changes is found by trial: each pass may show more, and the pass that shows no more is the graph.
    """

    def __init__(self, site: int, scope: Any) -> None:
        self._site, self._roots, self._tracer = site, [scope], current()
        self._level = self._tracer.plan.levels.get(site, WHOLE) if self._tracer else BY_VALUE
        self._region: Region | None = None
        self._trips, self._has_peeled, self._began = 0, False, next_serial()

    def again(self, condition: Any) -> bool:
        condition = truth(condition)
        if self._region:
            return self._end_pass(self._region, condition)
        self._trips += 1
        is_long = (
            self._trips > _MOST_UNROLLED and self._level == WHOLE and next_serial() - self._began > 2 * self._trips
        )
        if self._level >= UNROLLED or condition is False or (condition is True and not is_long):
            return bool(condition)
        if self._level == PEELED and not self._has_peeled:  # the first trip changes a type, as in `total = 0`
            self._has_peeled = True
            return bool(condition)
        return self._roll(condition, UNROLLED if is_long else self._level + 1)

    def _node(self, condition: Any) -> Node:
        assert self._tracer
        return constant(condition, dtypes.bool_) if type(condition) is bool else self._tracer.node_of(condition)

    def _roll(self, condition: Any, retreat: int) -> bool:
        tracer = self._tracer
        assert tracer
        self._entry, self._retreat, self._origin, self._passes = self._node(condition), retreat, Origin.here(), 0
        if tracer.has_written(tracer.checks):  # never start on data that an assertion has refused
            checks = tracer.node_of(tracer.checks)
            self._entry = p.And()(self._entry, p.Equal()(checks, checks.like(0)))
        self._carried: dict[int, tuple[Tensor, Node]] = {}  # each tensor that stands for a state, and its first value
        return self._begin_pass()

    def _begin_pass(self) -> bool:
        assert self._tracer
        self._region = Region(self._tracer, self._site, self._retreat, self._roots)
        return True

    def _end_pass(self, region: Region, condition: Any) -> bool:
        tracer, carried = region.tracer, self._carried
        going = self._node(condition)
        with originating(self._origin):
            outcome: Outcome = region.undo()
            merge = Merge(region, UNCHANGED, outcome)
            sources = [id(pair.source) for pair in merge.pairs]
            is_settled = len(set(sources)) == len(sources) and carried.keys() >= set(sources) and not merge.changes_form
            self._passes += 1
            if self._passes > _MOST_PASSES:
                region.give_up()
            region.close()
            if not is_settled:
                starts = [carried.get(id(pair.source), (None, pair.first))[1] for pair in merge.pairs]
                merge.install([placeholder(start.type) for start in starts])
                carried.update({id(x.tensor): (x.tensor, start) for x, start in zip(merge.pairs, starts, strict=True)})
                return self._begin_pass()
            states = [tracer.node_of(tensor) for tensor, _ in carried.values()]
            following = {id(pair.source): pair.second for pair in merge.pairs}
            results = [going, *(following.get(key, state) for key, state in zip(carried, states, strict=True))]
            ends = control.loop(self._entry, [start for _, start in carried.values()], states, results, region.after)
        for (tensor, _), end in zip(carried.values(), ends, strict=True):
            tracer.rebind(tensor, end)
        vars(self).clear()
        return False


class Span(NamedTuple):
    """A `range` whose bounds may be unknown."""

    start: Any
    stop: Any
    step: int


class Each(Loop):
    """A `for` loop. `going` says whether no `break` or `return` has happened."""

    def __init__(self, site: int, scope: Any, items: Any, going: Thunk, is_private: bool) -> None:
        super().__init__(site, scope)
        self._going = going
        self._fork: Fork | None = None
        self._item: Any = None
        self._items: Iterator[Any] | None = None
        if type(items) is range:
            items = Span(items.start, items.stop, items.step)
        if type(items) is Span:
            self._span, self._index = items, CellType(items.start)
            self._roots.append(self._index)
        else:
            self._items = iter(items)
            # To go on taking items after the loop may have been left must make no difference to anyone.
            self._may_overrun = not isinstance(items, Iterator) or (is_private and _is_finite(items))

    def take(self) -> Any:
        item, self._item = self._item, None
        return item

    def advance(self) -> bool:
        if self._fork:
            self._fork.second()
            self._fork.join()
            self._fork = None
        going = self._going()
        if self._items is not None:
            if type(going) is not bool and not self._may_overrun:
                going = bool(going)
            self._item = next(self._items, ABSENT) if going is not False else ABSENT
            return self._item is not ABSENT and self._guarded(going)
        (_, stop, step), index = self._span, self._index.cell_contents
        inside = index < stop if step > 0 else index > stop
        left = (stop - index) // step if type(inside) is bool else None
        if self._region or left is None:
            running = self.again(_conjunction(going, inside))
        elif not inside or going is False:
            running = False
        elif self._level < UNROLLED and left > (_MOST_UNROLLED if going is True else _MOST_GUARDED):
            running = self._roll(going, UNROLLED)
        else:
            running = self._guarded(going)
        if running:
            self._item = self._index.cell_contents
            self._index.cell_contents = self._item + step
        return running

    def _guarded(self, going: Any) -> bool:
        if type(going) is bool or self._level == BY_VALUE or not self._tracer:
            return bool(going)
        self._fork = Fork(self._tracer, self._site, going, self._roots[:1])
        return True


def _is_finite(iterator: object) -> bool:
    """Whether it only walks over built-in containers."""
    if type(iterator) in (zip, enumerate, tuple):
        return all(map(_is_finite, (x for x in gc.get_referents(iterator) if isinstance(x, Iterator | tuple))))
    return type(iterator) is reversed or type(iterator).__name__.endswith("iterator")
