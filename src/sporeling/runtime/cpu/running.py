"""Running sums."""

from __future__ import annotations

from sporeling import primitives as p
from sporeling.ir import Node
from sporeling.runtime.cpu.kernel import Launch, Routine
from sporeling.runtime.cpu.schedule import Schedule
from sporeling.runtime.cpu.target import host
from sporeling.runtime.cpu.vector import Variable
from sporeling.runtime.cpu.views import View, around


def cumulative_sum(schedule: Schedule, node: Node, x: View) -> View:
    """In order, so the sums are those of the reference. Vectors lie along the axes that follow."""
    assert isinstance(node.prim, p.CumSum)
    x, result = schedule.relaid(x), View.new(node.dtype, node.shape)
    outer, length, inner = around(node.shape, node.prim.axis)

    def emit(code: Launch) -> None:
        for block in code.parallel(outer):
            source, target = (code.pointer(view) + block * (length * inner) for view in (x, result))
            for start, lanes in code.tiles(inner, 4 * host().lanes(node.dtype)):
                total = Variable(code.constant(-0.0, node.dtype, lanes))
                for step in code.range(0, length):
                    total.value += (source + start + step * inner).load(lanes)
                    (target + start + step * inner).store(total.value)

    schedule.append(Routine("CumSum", [x], [result], 4 * result.size, emit, node.prim))
    return result
