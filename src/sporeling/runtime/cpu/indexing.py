"""Kernels that go where an index tensor says. They clamp each index, so they never leave their buffers."""

from __future__ import annotations

from sporeling import primitives as p
from sporeling.ir import Node, dtypes
from sporeling.runtime.cpu.elementwise import cast
from sporeling.runtime.cpu.kernel import FAILED, Launch, Routine
from sporeling.runtime.cpu.schedule import Schedule
from sporeling.runtime.cpu.target import host
from sporeling.runtime.cpu.vector import Index, Value
from sporeling.runtime.cpu.views import View, around, unravel


def check_index(schedule: Schedule, node: Node, indices: View) -> View:
    check = node.prim
    assert isinstance(check, p.CheckIndex)
    indices, result = schedule.relaid(indices), View.new(dtypes.int64, node.shape)

    def emit(code: Launch) -> None:
        code.check = node, indices
        for position in code.range(0, result.size):
            index = cast((code.pointer(indices) + position).load(), dtypes.int64)
            if check.wraps and indices.dtype.family == "int":
                index = (index < 0).select(index + check.size, index)
            with code.when((index < 0) | (index >= check.size)):
                code.finish(FAILED)
            (code.pointer(result) + position).store(index)

    schedule.append(Routine("CheckIndex", [indices], [result], result.size, emit, node))
    return result


def _clamped(code: Launch, indices: View, position: Index, size: int) -> Value:
    return (code.pointer(indices) + position).load().at_least(0).at_most(size - 1)


def gather(schedule: Schedule, node: Node, table: View, indices: View) -> View:
    assert isinstance(node.prim, p.Gather)
    table, indices, result = schedule.relaid(table), schedule.relaid(indices), View.new(node.dtype, node.shape)
    outer, size, inner = around(table.shape, node.prim.axis)
    if size == 0:
        schedule.fill(result)
        return result

    def emit(code: Launch) -> None:
        for row in code.parallel(outer * indices.size):
            block, position = unravel(row, [outer, indices.size])
            source = code.pointer(table) + (block * size + _clamped(code, indices, position, size)) * inner
            for start, lanes in code.tiles(inner, host().lanes(node.dtype)):
                (code.pointer(result) + row * inner + start).store((source + start).load(lanes))

    schedule.append(Routine("Gather", [table, indices], [result], outer * indices.size * (inner + 8), emit, node.prim))
    return result


def scatter(schedule: Schedule, node: Node, base: View, indices: View, updates: View) -> View:
    """Each task owns some rows of the result and goes through all the indices, so sums keep their order."""
    assert isinstance(node.prim, p.ScatterAdd | p.ScatterUpdate)
    adds, (outer, size, inner) = isinstance(node.prim, p.ScatterAdd), around(node.shape, node.prim.axis)
    result = schedule.copy(base, View.new(node.dtype, node.shape))
    indices, updates = schedule.relaid(indices), schedule.relaid(updates)
    shares = max(1, min(size, inner // 32, 8)) if outer == 1 else 1

    def emit(code: Launch) -> None:
        for unit in code.parallel(outer * shares):
            block, share = unravel(unit, [outer, shares])
            for position in code.range(0, indices.size):
                index = _clamped(code, indices, position, size)
                with code.when((index * shares // size).equals(share)):
                    source = code.pointer(updates) + (block * indices.size + position) * inner
                    target = code.pointer(result) + (block * size + index) * inner
                    for start, lanes in code.tiles(inner, host().lanes(node.dtype)):
                        value = (source + start).load(lanes)
                        if adds:
                            old = (target + start).load(lanes)
                            value = old | value if node.dtype is dtypes.bool_ else old + value
                        (target + start).store(value)

    schedule.append(Routine(node.prim.name, [result, indices, updates], [result], 2 * updates.size, emit, node.prim))
    return result
