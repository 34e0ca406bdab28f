"""The CPU back end: fused vector kernels, generated through LLVM."""

from sporeling.ir import Graph
from sporeling.runtime.backend import Executable, Ownership
from sporeling.runtime.cpu.canonical import canonical
from sporeling.runtime.cpu.lowering import lower
from sporeling.runtime.cpu.lowering import supports as supports
from sporeling.runtime.cpu.program import Program
from sporeling.runtime.cpu.schedule import Schedule
from sporeling.runtime.cpu.views import Slot, View


def compile(graph: Graph, ownership: Ownership) -> Executable:
    arguments = [View.new(x.dtype, x.shape) for x in graph.inputs]
    schedule = Schedule([arguments[k].slot for k in ownership.weights - ownership.donated])
    outputs: list[View] = []
    taken: dict[Slot, View] = {view.slot: view for view in arguments}
    for view in lower(schedule, canonical(graph), arguments):
        if not ((view.slot in taken or schedule.is_own(view)) and taken.setdefault(view.slot, view) == view):
            view = schedule.copy(view, View.new(view.dtype, view.shape))
        outputs.append(view)
    return Program(schedule, arguments, outputs, ownership.donated)
