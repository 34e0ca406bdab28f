"""Writing a staged network as MindIR."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sporeling.formats.atomic import replacing
from sporeling.formats.emitter import Emitter, Name, is_large, write_weights
from sporeling.formats.mindir.rules import RULES
from sporeling.formats.mindir.schema import TYPE_IDS, VERSION, Code, Model, describe, encode
from sporeling.formats.staging import Exported, Port, Sparse, leaves
from sporeling.ir import Abstract, Graph, Node, dtypes
from sporeling.primitives.control_recursion import Recursive

_DENOTATIONS = {Code.TUPLE: "Tuple", Code.LIST: "List", Code.SCALAR: "Int"}


class _Function(Emitter):
    format, rules = "MindIR", RULES

    def __init__(self, model: Any, stem: str, outer: _Function | None = None) -> None:
        super().__init__(outer.serials if outer else itertools.count())
        self.model, self.name = model, self.fresh(stem)
        self.graph = model.functions.add() if outer else model.graph
        self.graph.name = self.name
        self.primitives: dict[str, str] = outer.primitives if outer else {}
        self.recursive: Name | None = outer.recursive if outer else None  # the innermost function that calls itself
        self._constants: dict[Any, Name] = {}

    def _node(self, op_type: str, inputs: Sequence[str]) -> Name:
        name = self.fresh(f"{self.name}:{op_type.removeprefix('REF::').partition(':')[0]}")
        self.graph.node.add(input=inputs, output=[name], name=name, op_type=op_type, domain=self.origin.scope)
        return name

    def constant(self, value: Any) -> Name:
        if isinstance(value, Name):
            return value
        if type(value) in (tuple, list) and Name in map(type, leaves(value)):
            return self.op("MakeTuple" if type(value) is tuple else "make_list", *value)
        key = (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)
        if key not in self._constants:
            self._constants[key] = self._node("Constant", ())
            encode(self.graph.node[-1].attribute.add(name="value"), value)
        return self._constants[key]

    def op(self, operator: str, /, *operands: Any, **attributes: Any) -> Name:
        if (key := f"{operator}{attributes}") not in self.primitives:
            self.primitives[key] = f"{operator}:{len(self.primitives)}"
            primitive = self.model.primitives.add(name=self.primitives[key], op_type=operator)
            for name, value in attributes.items():
                encode(primitive.attribute.add(name=name), value)
        return self.call(self.primitives[key], *operands)

    def call(self, callee: str, *operands: Any) -> Name:
        return self._node(f"REF::{callee}", list(map(self.constant, operands)))

    def bind(self, node: Node, name: Any) -> None:
        super().bind(node, name)
        if node.dtype is not dtypes.TUPLE and self.graph.node and self.graph.node[-1].name == name:
            self.typed(name, node.type)

    def typed(self, name: Name, type: Abstract) -> Name:
        """Give the latest node its type. MindSpore infers most types again, but not those of nodes with state."""
        if not (attributes := self.graph.node[-1].attribute):
            describe(attributes.add(name="shape", type=Code.TENSORS).tensors.add(), type)
        return name

    def after(self, token: Any, values: Any) -> Name:
        name = self.op("UpdateState", token, values)
        self.graph.node[-1].attribute.add(name="shape", type=Code.STATE)
        return name

    def size_of(self, tensor: Name, axis: int) -> Name:
        return self.op("TupleGetItem", self.op("Shape", tensor), axis)

    def arithmetic(self, operator: str, a: Any, b: Any) -> Name:
        return self.op(f"Scalar{operator}", a, b)

    def input(self, name: str, type: Abstract) -> Name:
        describe(self.graph.input.add(name=f"{self.name}:{name}").tensor.add(), type)
        return Name(self.graph.input[-1].name)

    # Control flow

    def _function(self, stem: str, inputs: Sequence[Node], body: Callable[[_Function, list[Name]], Any]) -> Name:
        inner = _Function(self.model, stem, self)
        result = body(inner, [inner.input(f"x{k}", x.type) for k, x in enumerate(inputs)])
        inner.graph.output.add(name=inner.constant(result))
        return inner.name

    def _region(self, region: Graph) -> Name:
        return self._function(region.name, region.inputs, lambda f, xs: tuple(f.run(region, xs)))

    def _switch(self, condition: Name, *arms: Sequence[Name]) -> Name:
        """Call one of two functions. An arm is a function and its arguments."""
        return self.call(self.op("Switch", condition, *(self.op("Partial", *arm) for arm in arms)))

    def _items(self, results: Name, node: Node) -> list[Name]:
        return [self.op("TupleGetItem", results, k) for k in range(len(node.type.items))]

    def branch(self, node: Node) -> list[Name]:
        condition, *operands = self.all(node.inputs)
        return self._items(self._switch(condition, *([self._region(x), *operands] for x in node.prim.regions)), node)

    def loop(self, node: Node) -> list[Name]:
        """The body ends as the loop begins: by choosing between the body and a function that returns the states."""
        (body,), count = node.prim.regions, len(node.type.items)

        def choose(f: _Function, trip: Name, condition: Name, *xs: Name) -> Name:
            after = f._function("after", body.inputs[:count], lambda _, ys: tuple(ys))
            return f._switch(condition, [trip, *xs], [after, *xs[:count]])

        trip = self._function("while", body.inputs, lambda f, xs: choose(f, f.name, *f.run(body, xs), *xs[count:]))
        return self._items(choose(self, trip, *self.all(node.inputs)), node)

    def recursion(self, node: Node) -> list[Name]:
        def body(f: _Function, xs: list[Name]) -> tuple[Name, ...]:
            f.recursive = f.name
            return tuple(f.run(node.prim.regions[0], xs))

        callee = self._function("recursive", node.inputs, body) if isinstance(node.prim, Recursive) else self.recursive
        return self._items(self.call(str(callee), *self.all(node.inputs)), node)


def _describe_tree(attribute: Any, tree: Any, nodes: Sequence[Node]) -> None:
    """Write the type of an argument or a result."""
    if isinstance(tree, Port) and not tree.is_number:
        attribute.type = Code.TENSORS
        describe(attribute.tensors.add(), nodes[tree.position].type)
    elif type(tree) in (tuple, list, Sparse):
        attribute.type = Code[tree.kind if type(tree) is Sparse else type(tree).__name__.upper()]
        for item in tree.parts if type(tree) is Sparse else tree:
            _describe_tree(attribute.values.add(), item, nodes)
    elif isinstance(tree, str):
        attribute.type = Code.STRING
    else:
        attribute.type = Code.SCALAR
        dtype = nodes[tree.position].dtype if isinstance(tree, Port) else dtypes.from_numpy(type(tree))
        describe(attribute.tensors.add(), Abstract((0,), dtypes.float32 if dtype.is_float else dtype))


def _declare(value: Any, tree: Any, nodes: Sequence[Node]) -> None:
    if isinstance(tree, Port) and not tree.is_number:
        describe(value.tensor.add(), nodes[tree.position].type)
    else:
        _describe_tree(value.attr_info, tree, nodes)
        value.attr_info.name, value.denotation = "shape", _DENOTATIONS.get(value.attr_info.type, "")


def _unpacked(f: _Function, name: Name, tree: Any, nodes: Sequence[Node]) -> list[Name]:
    """The tensors in an argument."""
    if isinstance(tree, Port):
        return [f.op("ScalarToTensor", name, TYPE_IDS[nodes[tree.position].dtype]) if tree.is_number else name]
    items = enumerate(tree) if type(tree) in (tuple, list) else ()
    return [x for k, item in items for x in _unpacked(f, f.op("TupleGetItem", name, k), item, nodes)]


def _packed(f: _Function, tree: Any, names: Sequence[Name], nodes: Sequence[Node]) -> Any:
    """The result, from the graph's outputs."""
    if isinstance(tree, Port):
        return f.op("TensorToScalar", names[tree.position]) if tree.is_number else names[tree.position]
    if type(tree) is Sparse:
        name = f.constant(_packed(f, tree.parts, names, nodes))
        _describe_tree(f.graph.node[-1].attribute.add(name="shape"), tree, nodes)  # only this makes it sparse
        return name
    return type(tree)(_packed(f, item, names, nodes) for item in tree) if type(tree) in (tuple, list) else tree


def _write_main(f: _Function, exported: Exported) -> None:
    graph, operands = exported.graph, []
    for name, tree in exported.arguments.items():
        _declare(value := f.graph.input.add(name=f"{f.name}/input:{name}"), tree, graph.inputs)
        operands += _unpacked(f, Name(value.name), tree, graph.inputs)
    weights = {name: Name(f"{f.name}/weight:{name}") for name in exported.weights}
    for name, array in exported.weights.items():
        describe(f.graph.parameter.add(name=weights[name], ref_key=name), Abstract.of(array))
    # A weight that will be written is read into a copy, and written only once all else is computed.
    types = {name: Abstract.of(exported.weights[name]) for name in exported.written}
    loads = {name: f.typed(f.op("Load", weights[name], Code.STATE), type) for name, type in types.items()}
    copies = {name: f.typed(f.op("TensorMove", loads[name]), type) for name, type in types.items()}
    operands += (weights | copies).values()
    for _ in graph.inputs[len(operands) :]:
        draw = f.op("UniformInt", (1,), *(np.array(n, np.int32) for n in (0, 2**31 - 1)), seed=0, seed2=0)
        operands.append(f.op("Cast", f.op("Reshape", draw, ()), TYPE_IDS[dtypes.uint64]))

    outputs = f.run(graph, operands)
    result = f.constant(_packed(f, exported.result, outputs, graph.outputs))
    if exported.written:
        token = f.after(Code.STATE, (*copies.values(), *outputs))
        for name, value in zip(exported.written, outputs[-len(loads) :], strict=True):
            written = f.op("Assign", weights[name], value, token, side_effect_mem=True)
            token = f.after(token, f.typed(written, types[name]))
        result = f.op("Depend", result, token)
    _declare(f.graph.output.add(name=result), exported.result, graph.outputs)


def write(exported: Exported, stem: Path) -> None:
    """Write `<stem>.mindir` or, for a large network, `<stem>_graph.mindir` and `<stem>_variables/data_0`."""
    model = Model(ir_version="1.1", producer_name="sporeling", model_version="2.10.0", little_endian=True)
    model.mind_ir_version = VERSION
    _write_main(_Function(model, exported.graph.name.replace(":", "_")), exported)
    is_split, location = is_large(exported.weights), f"{stem.name}_variables/data_0"
    with contextlib.ExitStack() as files:
        scratch = files.enter_context(replacing(f"{stem}{'_graph' * is_split}.mindir"))
        if is_split:
            offsets = write_weights(files.enter_context(replacing(stem.parent / location)), exported.weights)
        for tensor, (name, array) in zip(model.graph.parameter, exported.weights.items(), strict=True):
            if is_split:
                where = tensor.external_data
                where.location, where.offset, where.length = location, offsets[name], array.nbytes
            else:
                tensor.raw_data = array.tobytes()
        scratch.write_bytes(model.SerializeToString())
