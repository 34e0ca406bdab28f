"""Loops and branches as jumps among the launches of one program, so that they never return to Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sporeling import primitives as p
from sporeling.ir import Graph, Node, dtypes
from sporeling.primitives.control import If, While
from sporeling.runtime.cpu.kernel import Kernel, Launch, generate
from sporeling.runtime.cpu.schedule import Schedule
from sporeling.runtime.cpu.views import Slot, View

Lower = Callable[[Schedule, Graph, Sequence[View]], list[View]]


@dataclass(eq=False)
class _Block(Kernel):
    """Schedules, and the jumps around them."""

    name: str
    reads: list[View]
    bodies: list[Schedule]
    arrange: Callable[..., list[Launch]]  # takes the launches of each body

    def __post_init__(self) -> None:
        self.reads += [view for body in self.bodies for kernel in body.kernels for view in kernel.reads]

    def launches(self, needed: set[Slot]) -> Iterable[Launch]:
        return self.arrange(*(generate(body.kernels, needed) for body in self.bodies))


def _jump(distance: int, unless: View | None = None) -> Launch:
    code = Launch()
    code.skip = distance
    code.finish(distance if unless is None else code.pointer(unless).load().equals(0).select(distance, 0))
    return code


def _loop_body(schedule: Schedule, first: Sequence[View], invariants: Sequence[View]) -> tuple[Schedule, list[View]]:
    """A schedule for one trip, and the places of the loop's states."""
    states = [schedule.copy(view, View.new(view.dtype, view.shape)) for view in first]
    return Schedule([view.slot for view in invariants], schedule), states


def _advance(body: Schedule, states: Sequence[View], following: Sequence[View]) -> None:
    slots = {state.slot for state in states}
    changes = [(state, view) for state, view in zip(states, following, strict=True) if state != view]
    changes = [(state, body.copy(x, View.new(x.dtype, x.shape)) if x.slot in slots else x) for state, x in changes]
    for state, view in changes:
        body.copy(view, state, after=body.last_reader(state.slot))


def scan(schedule: Schedule, node: Node, operands: Sequence[View], lower: Lower) -> list[View]:
    loop = node.prim
    assert isinstance(loop, p.Scan)
    first, sequences, invariants = loop.split(operands)
    body, states = _loop_body(schedule, first, invariants)
    elements = [
        View(Slot(0, parent=x.slot), x.dtype, x.shape[1:], x.strides[1:]) for x in map(schedule.relaid, sequences)
    ]
    windows = dict(zip(elements, map(schedule.relaid, sequences), strict=True))
    outputs, records = lower(body, loop.body, [*states, *elements, *invariants]), []
    for view in outputs[loop.states :]:
        view = view if body.is_own(view) else body.copy(view, View.new(view.dtype, view.shape))
        windows[view] = record = View.new(view.dtype, (loop.length, *view.shape))
        view.slot.parent = record.slot
        records.append(record)
    _advance(body, states, outputs[: loop.states])
    schedule.fill(trips := View.new(dtypes.int64, ()))

    def arrange(launches: list[Launch]) -> list[Launch]:
        head, tail = Launch(), Launch()
        done = head.pointer(trips).load()
        index = loop.length - 1 - done if loop.reverse else done
        for window, whole in windows.items():
            head.move(window.slot, head.pointer(whole) + index * whole.strides[0])
        tail.pointer(trips).store(done := tail.pointer(trips).load() + 1)
        tail.skip = -len(launches) - 2
        tail.finish((done < loop.length).select(tail.skip, 0))
        return [head, *launches, tail] if loop.length else []

    schedule.append(_Block("Scan", [trips, *states, *windows, *windows.values()], [body], arrange), *states, *records)
    return states + records


def repeat(schedule: Schedule, node: Node, operands: Sequence[View], lower: Lower) -> list[View]:
    loop = node.prim
    assert isinstance(loop, While)
    invariants = operands[loop.states + 1 :]
    body, (going, *states) = _loop_body(schedule, operands[: loop.states + 1], invariants)
    _advance(body, [going, *states], lower(body, loop.body, [*states, *invariants]))

    def arrange(launches: list[Launch]) -> list[Launch]:
        tail = _jump(-len(launches) - 2)
        tail.poll_cost = sum(launch.work + 32 for launch in [*launches, tail])
        return [_jump(len(launches) + 1, unless=going), *launches, tail]

    schedule.append(_Block("While", [going, *states], [body], arrange), *states)
    return states


def branch(schedule: Schedule, node: Node, operands: Sequence[View], lower: Lower) -> list[View]:
    assert isinstance(node.prim, If)
    condition, results = schedule.relaid(operands[0]), [View.new(item.dtype, item.shape) for item in node.type.items]
    arms = [Schedule([x.slot for x in operands if schedule.is_weight(x)], schedule) for _ in node.prim.regions]
    for arm, region in zip(arms, node.prim.regions, strict=True):
        for view, result in zip(lower(arm, region, operands[1:]), results, strict=True):
            arm.copy(view, result)

    def arrange(then: list[Launch], otherwise: list[Launch]) -> list[Launch]:
        return [_jump(len(then) + 1, unless=condition), *then, _jump(len(otherwise)), *otherwise]

    schedule.append(_Block("If", [condition], arms, arrange), *results)
    return results
