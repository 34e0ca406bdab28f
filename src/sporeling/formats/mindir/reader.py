"""Reading a MindIR file into plain data. All that the file says is checked here, and nothing in it is run."""

from __future__ import annotations

import contextlib
import mmap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from sporeling.formats.atomic import StrPath
from sporeling.formats.mindir import schema
from sporeling.formats.mindir.schema import Code
from sporeling.ir import Array, DType

_LARGEST_FILE = 2**31  # bytes, which is protobuf's limit
_ORDERING = ("Depend", "UpdateState")


class Operator(NamedTuple):
    name: str
    attributes: dict[str, Any]


class Step(NamedTuple):
    result: str
    callee: Any  # an Operator, or the name of a function, or of an earlier result
    operands: tuple[str, ...]


class Slot(NamedTuple):
    """An input or an output. Only a tensor has a dtype and a shape, in which -1 is unknown."""

    name: str
    dtype: DType | None
    shape: tuple[int, ...]


@dataclass(eq=False)
class Function:
    inputs: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    output: str = ""
    tail: Step | None = None  # the last call, if the function only passes on its result
    is_loop: bool = False  # a chain of calls leads back here


class Contents:
    """What a file holds. Raises ValueError, with the cause, if it is damaged."""

    def __init__(self, path: Path) -> None:
        model = _parsed(path)
        self.producer = f"{model.producer_name} {model.model_version}"
        self._operators = {x.name: _operator(x) for x in model.primitives}
        graphs = [model.graph, *model.functions]
        functions = {graph.name: Function() for graph in graphs}
        if len(functions) < len(graphs):
            raise ValueError("two of its graphs have one name")
        self.functions, self.constants = list(functions.values()), dict[str, Any](functions)
        self.parameter_names = {x.name: str(x.name).split(":", 1)[-1] for x in model.graph.parameter}
        self.parameters = _parameters(model.graph.parameter, self.parameter_names, path.parent.resolve())
        for graph, function in zip(graphs, self.functions, strict=True):
            self._read_function(graph, function)
        self._mark_loops(self.functions[0], [], set())
        self.inputs = [slot for value in model.graph.input for slot in _slots(value, nested=False)]
        self.outputs = [slot for value in model.graph.output for slot in _slots(value, nested=True)]

    @property
    def operators(self) -> Counter[str]:
        callees = (step.callee for function in self.functions for step in function.steps)
        return Counter(callee.name for callee in callees if isinstance(callee, Operator))

    def _read_function(self, graph: Any, function: Function) -> None:
        function.inputs = [value.name for value in graph.input]
        known = set(function.inputs)

        def add(step: Step) -> None:
            for name in (*step.operands, *[step.callee] * (not isinstance(step.callee, Operator))):
                if name not in known and name not in self.constants and name not in self.parameter_names:
                    raise ValueError(f"it uses {name!r:.80}, which it has not defined")
            function.steps.append(step)
            known.add(step.result)

        for node in graph.node:
            if len(node.output) != 1 or not isinstance(node.op_type, str):
                raise ValueError("one of its nodes is corrupt")
            if node.op_type == "Constant" and node.attribute:
                self.constants[node.output[0]] = schema.decode(node.attribute[0])
                continue
            name = node.op_type.removeprefix("REF::")
            callee = self._operators.get(name, name) if name != node.op_type else _operator(node)
            if sparse := [x.type for x in node.attribute if x.type in (Code.COOTensor, Code.CSRTensor)]:
                is_made_here = isinstance(callee, Operator) and callee.name == "MakeTuple"
                callee = Operator(f"Make{Code(sparse[0]).name}", {}) if is_made_here else callee
            add(Step(node.output[0], callee, tuple(node.input)))
        if not graph.output:
            raise ValueError("one of its graphs has no output, so it is truncated or corrupt")
        outputs = tuple(value.name for value in graph.output)
        add(Step("", Operator("MakeTuple", {}), outputs))
        function.output = function.steps.pop().operands[0] if len(outputs) == 1 else ""
        _find_tail(function)

    def _mark_loops(self, function: Function, callers: list[Function], done: set[Function]) -> None:
        if function in callers:
            function.is_loop = True
        elif function not in done:
            done.add(function)
            for step in (*function.steps, *filter(None, [function.tail])):
                for name in (step.callee, *step.operands):
                    if isinstance(name, str) and isinstance(callee := self.constants.get(name), Function):
                        self._mark_loops(callee, [*callers, function], done)


@contextlib.contextmanager
def reading(file_name: StrPath) -> Iterator[Path]:
    """A block that reads the file. Its errors are made to name it."""
    if not isinstance(file_name, str | Path) or not Path(file_name).is_file():
        raise ValueError(f"For 'load', the file '{file_name}' does not exist.")
    try:
        yield Path(file_name)
    except (ValueError, OSError, RecursionError) as error:
        cause = "its functions are nested too deeply" if isinstance(error, RecursionError) else error
        raise RuntimeError(f"For 'load', '{file_name}' cannot be read: {cause}.") from None


def _parsed(path: Path) -> Any:
    if not 0 < (size := path.stat().st_size) < _LARGEST_FILE:
        raise ValueError("it is larger than 2 GiB" if size else "it is empty")
    try:
        model = schema.Model.FromString(path.read_bytes())
    except DecodeError:
        raise ValueError("it is truncated, corrupt, encrypted or in another format") from None
    if not model.HasField("graph") or not model.producer_name:
        raise ValueError("it has no graph, so it is truncated or in another format")
    if model.mind_ir_version > schema.VERSION:
        raise ValueError(f"it has the format's version {model.mind_ir_version}, and {schema.VERSION} is the latest")
    if model.HasField("little_endian") and not model.little_endian:
        raise ValueError("it is big-endian")
    return model


def _operator(message: Any) -> Operator:
    attributes = {}
    for attribute in message.attribute:
        with contextlib.suppress(ValueError):  # the compiler's leftovers come in types of their own
            attributes[str(attribute.name)] = schema.decode(attribute)
    return Operator(str(message.op_type), attributes)


def _find_tail(function: Function) -> None:
    """A call counts as the last even if nodes that only order effects follow it."""
    result, steps = function.output, function.steps
    for position in reversed(range(len(steps))):
        step = steps[position]
        if not isinstance(step.callee, Operator):
            if step.result == result:
                function.steps, function.tail = steps[:position], step
            return
        if step.callee.name not in (*_ORDERING, "MakeTuple"):
            return
        if step.result == result and step.callee.name == "Depend" and step.operands:
            result = step.operands[0]


def _parameters(tensors: Any, names: dict[str, str], folder: Path) -> dict[str, Array]:
    if len(set(names.values())) < len(tensors):
        raise ValueError("two of its parameters have one name")
    files: dict[Path, memoryview] = {}
    used: Counter[Path] = Counter()  # so that overlapping claims cannot make a small file into a huge model
    arrays = {}
    for tensor in tensors:
        name, where, content = names[tensor.name], tensor.external_data, tensor.raw_data
        if tensor.HasField("external_data"):
            path = (folder / str(where.location)).resolve()
            if not path.is_relative_to(folder) or not path.is_file():
                raise ValueError(f"its weights are in {where.location!r:.200}, which is no file in the model's folder")
            if path not in files:
                with path.open("rb") as file:
                    files[path] = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            used[path] += where.length
            if min(where.offset, where.length) < 0 or max(used[path], where.offset + where.length) > len(files[path]):
                raise ValueError(f"{where.location!r:.200} is too short for its weights")
            content = files[path][where.offset : where.offset + where.length]
        try:
            arrays[name] = schema.array_of(tensor, content)
        except ValueError as error:
            raise ValueError(f"the parameter {name!r:.200} is corrupt: {error}") from None
    return arrays


def _slots(value: Any, nested: bool) -> list[Slot]:
    name = str(value.name).split(":", 1)[-1]

    def parts(tensors: Any, attribute: Any) -> list[Slot]:
        if tensors:
            return [Slot(name, schema.dtype_of(tensors[0]), tuple(tensors[0].dims))]
        found = [x for item in attribute.values for x in parts(item.type == Code.TENSORS and item.tensors, item)]
        return found if nested and found else [Slot(name, None, ())]

    return parts(value.tensor, value.attr_info)
