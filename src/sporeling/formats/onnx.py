"""Writing a staged network as ONNX."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sporeling import primitives as p
from sporeling.formats.atomic import StrPath, replacing
from sporeling.formats.emitter import (
    Emitter,
    Name,
    Rule,
    as_padding,
    bounds,
    by_dtype,
    is_large,
    layer_norm_axis,
    same_name,
    write_weights,
)
from sporeling.formats.lowering import gathered, output_padding, row_scatter
from sporeling.formats.models import stem_of
from sporeling.formats.staging import Exported, Port, description, leaves, mapped, refusal, stage, unique
from sporeling.ir import Abstract, Constant, DType, Graph, Origin, SymbolicDim, dtypes
from sporeling.nn import Cell
from sporeling.primitives.control import CONDITION, If, While
from sporeling.tensor import Tensor

_OPSET, _IR_VERSION = 18, 8
_FAR = 2**63 - 1  # a Slice's end, where it has none


def _code(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype.numpy)


def _value(name: str, type: Abstract, labels: Mapping[Any, str]) -> onnx.ValueInfoProto:
    shape = [n if isinstance(n, int) else labels.get(n) for n in type.shape]
    return helper.make_tensor_value_info(name, _code(type.dtype), shape)


class _Graph(Emitter):
    format = "ONNX"

    def __init__(self, outer: _Graph | None = None) -> None:
        super().__init__(outer.serials if outer else itertools.count())
        self.rules, self.sizes = _RULES, dict(outer.sizes if outer else {})  # a nested graph sees the outer one's names
        self.graph = onnx.GraphProto(name=self.fresh("graph"))

    def fresh(self, stem: str) -> Name:
        return super().fresh(f"/{stem}")  # the slash keeps it apart from the user's names

    def constant(self, value: Any) -> Name:
        """Python's ints are int64. A tuple of them may have the names of sizes in it."""
        if isinstance(value, Name):
            return value
        if isinstance(value, tuple) and Name in map(type, value):
            return self.op("Concat", *(self.op("Reshape", n, (1,)) for n in value), axis=0)
        array = value if isinstance(value, np.ndarray) else np.array(value, np.int64)
        self.graph.initializer.append(numpy_helper.from_array(array, name := self.fresh("constant")))
        return name

    def several(self, operator: str, count: int, /, *operands: Any, **attributes: Any) -> list[Name]:
        inputs, outputs = list(map(self.constant, operands)), [self.fresh(operator) for _ in range(count)]
        name = f"{self.origin.scope}{outputs[0]}"
        self.graph.node.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        return outputs

    def op(self, operator: str, /, *operands: Any, **attributes: Any) -> Name:
        return self.several(operator, 1, *operands, **attributes)[0]

    def size_of(self, tensor: Name, axis: int) -> Name:
        return self.op("Gather", self.op("Shape", tensor), axis)

    def arithmetic(self, operator: str, a: Any, b: Any) -> Name:
        return (
            self.op("Div", self.op("Sub", a, self.op("Mod", a, b)), b)
            if operator == "FloorDiv"
            else self.op(operator, a, b)
        )

    def input(self, type: Abstract, name: str = "", labels: Mapping[Any, str] | None = None) -> Name:
        self.graph.input.append(_value(name or self.fresh("input"), type, labels or {}))
        return Name(self.graph.input[-1].name)

    def output(self, value: Name, type: Abstract, name: str = "", labels: Mapping[Any, str] | None = None) -> None:
        self.graph.output.append(_value(name or self.fresh("output"), type, labels or {}))
        self.graph.node.append(helper.make_node("Identity", [value], [self.graph.output[-1].name]))

    def region(self, region: Graph, shared: Sequence[Name], unused: Sequence[Abstract] = ()) -> onnx.GraphProto:
        """A nested graph. The region's last inputs are `shared` with this one, and the others follow the `unused`."""
        inner, own = _Graph(self), region.inputs[: len(region.inputs) - len(shared)]
        inputs = [inner.input(type) for type in (*unused, *(x.type for x in own))][len(unused) :]
        for name, node in zip(inner.run(region, [*inputs, *shared]), region.outputs, strict=True):
            inner.output(name, node.type)
        return inner.graph


def _branch(e: _Graph, node: Any) -> list[Name]:
    condition, *operands = e.all(node.inputs)
    then, otherwise = (e.region(region, operands) for region in node.prim.regions)
    return e.several("If", len(node.type.items), condition, then_branch=then, else_branch=otherwise)


def _loop(e: _Graph, node: Any) -> list[Name] | None:
    if node.prim.recorded:
        return None
    operands, count = e.all(node.inputs), node.prim.states
    body = e.region(node.prim.body, operands[count + 1 :], [Abstract((), dtypes.int64), CONDITION])
    return e.several("Loop", count, Name(""), *operands[: count + 1], body=body)


def _scan(e: _Graph, node: Any) -> list[Name] | None:
    scan, count = node.prim, len(node.type.items)
    if not scan.sequences:
        return None
    (states, sequences, invariants), way = scan.split(e.all(node.inputs)), [int(scan.reverse)]
    options = {
        "scan_input_directions": way * scan.sequences,
        "scan_output_directions": way * (count - scan.states) or None,
    }
    body = e.region(scan.body, invariants)
    return e.several("Scan", count, *states, *sequences, body=body, num_scan_inputs=scan.sequences, **options)


def _window(window: p.Window) -> dict[str, Any]:
    pads = [n for side in zip(*window.padding, strict=True) for n in side]
    return {"kernel_shape": window.size, "strides": window.stride, "dilations": window.dilation, "pads": pads}


def _convolution(e: _Graph, node: Any) -> Name | None:
    options = _window(node.prim.window) | {"group": node.prim.groups}
    if isinstance(node.prim, p.ConvTranspose):
        options["output_padding"] = output_padding(node)
        if not all(isinstance(n, int) for n in options["output_padding"]):
            return None
    return e.op(node.prim.name, *e.all(node.inputs), **options)


def _max_pool(e: _Graph, node: Any) -> Name | None:
    (keys, values), window = node.inputs, node.prim.window
    is_plain = keys is values and all(max(pads) < size for pads, size in zip(window.padding, window.size, strict=True))
    return e.op("MaxPool", e.of(keys), **_window(window)) if is_plain else None


def _slice(e: _Graph, node: Any) -> Name:
    starts, stops, steps = zip(*bounds(node), strict=True)
    stops = tuple(
        e.dim((_FAR if step > 0 else -_FAR) if n is None else n) for n, step in zip(stops, steps, strict=True)
    )
    return e.op("Slice", e.of(node.inputs[0]), tuple(map(e.dim, starts)), stops, tuple(range(node.ndim)), steps)


def _pad(e: _Graph, node: Any) -> Name | None:
    if (padding := as_padding(node)) is None:
        return None
    return e.op("Pad", e.of(node.inputs[1]), sum(zip(*padding[0], strict=True), ()), e.of(padding[1]))


def _modulo(e: _Graph, node: Any) -> Any:
    if node.dtype.is_integer:
        return e.op("Mod", *e.all(node.inputs))
    (a, b), zero = e.all(node.inputs), e.of(node.like(0))
    rest = e.op("Mod", a, b, fmod=1)  # which has the dividend's sign
    return e.op("Where", e.op("Less", e.op("Mul", rest, e.op("Sign", b)), zero), e.op("Add", rest, b), rest)


def _floor_divide(e: _Graph, node: Any) -> Name:
    a, b = node.inputs
    quotient = e.op("Div", e.of(a - p.Mod()(a, b)), e.of(b))
    return e.op("Round", quotient) if node.dtype.is_float else quotient


def _shift(direction: str) -> Rule:
    return lambda e, node: (
        e.op("BitShift", *e.all(node.inputs), direction=direction) if node.dtype.family == "uint" else None
    )


def _scatter(reduction: str) -> Rule:
    return lambda e, node: (operands := row_scatter(node)) and e.op("ScatterND", *e.all(operands), reduction=reduction)


def _argsort(e: _Graph, node: Any) -> Name:
    axis = node.prim.axis
    return e.several("TopK", 2, *e.all(node.inputs), (e.dim(node.shape[axis]),), axis=axis, largest=0)[1]


def _softmax(e: _Graph, node: Any) -> Name | None:
    return e.op(node.prim.name, *e.all(node.inputs), axis=node.prim.axes[0]) if len(node.prim.axes) == 1 else None


def _layer_norm(e: _Graph, node: Any) -> Name | None:
    if (axis := layer_norm_axis(node)) is None or node.dtype is dtypes.float64:
        return None
    return e.op("LayerNormalization", *e.all(node.inputs), axis=axis, epsilon=float(node.prim.epsilon))


_SAME_NAMES = (
    p.Neg, p.Abs, p.Sign, p.Floor, p.Round, p.Sqrt, p.Exp, p.Log, p.Sin, p.Cos, p.Tanh, p.Sigmoid, p.Erf, p.Add, p.Sub,
    p.Mul, p.Div, p.Pow, p.Equal, p.Less, p.MatMul,
)  # fmt: skip
_RULES: dict[type, Rule] = {
    **{kind: same_name(kind.__name__) for kind in _SAME_NAMES},
    **{kind: by_dtype(kind.__name__, f"Bitwise{kind.__name__}") for kind in (p.Not, p.And, p.Or, p.Xor)},
    p.Maximum: same_name("Max"),
    p.Minimum: same_name("Min"),
    p.LessEqual: same_name("LessOrEqual"),
    p.Select: same_name("Where"),
    p.ReLU: lambda e, node: e.op("Relu", *e.all(node.inputs)) if node.dtype.is_float else None,
    p.Mod: _modulo,
    p.FloorDiv: _floor_divide,
    p.ShiftLeft: _shift("LEFT"),
    p.ShiftRight: _shift("RIGHT"),
    p.Cast: lambda e, node: e.op("Cast", *e.all(node.inputs), to=_code(node.dtype)),
    Constant: lambda e, node: e.constant(node.prim.value),
    p.Iota: lambda e, node: e.op("Range", 0, e.dim(node.prim.length), 1),
    p.DimValue: lambda e, node: e.constant(e.dim(node.prim.dim)),
    p.Reshape: lambda e, node: e.op(
        "Reshape", *e.all(node.inputs), e.target_shape(node), allowzero=int(0 in node.shape)
    ),
    p.Transpose: lambda e, node: e.op("Transpose", *e.all(node.inputs), perm=node.prim.perm),
    p.BroadcastTo: lambda e, node: e.op("Expand", *e.all(node.inputs), tuple(map(e.dim, node.shape))),
    p.Slice: _slice,
    p.UpdateSlice: _pad,
    p.Concat: lambda e, node: e.op("Concat", *e.all(node.inputs), axis=node.prim.axis),
    p.Gather: lambda e, node: e.op("Gather", *e.all(gathered(node)), axis=node.prim.axis),
    p.ScatterAdd: _scatter("add"),
    p.ScatterUpdate: _scatter("none"),
    p.ArgSort: _argsort,
    p.NonZero: lambda e, node: e.op("Reshape", e.op("NonZero", e.op("Reshape", *e.all(node.inputs), (-1,))), (-1,)),
    **dict.fromkeys(
        (p.ReduceSum, p.ReduceProd, p.ReduceMax, p.ReduceMin),
        lambda e, node: e.op(node.prim.name, *e.all(node.inputs), node.prim.axes),
    ),
    p.CumSum: lambda e, node: e.op("CumSum", *e.all(node.inputs), node.prim.axis),
    p.Conv: _convolution,
    p.ConvTranspose: _convolution,
    p.MaxPool: _max_pool,
    p.Softmax: _softmax,
    p.LogSoftmax: _softmax,
    p.Normalize: _layer_norm,
    If: _branch,
    While: _loop,
    p.Scan: _scan,
}


def _names(argument: str, given: Sequence[str] | None, defaults: list[str]) -> list[str]:
    if given is not None and (isinstance(given, str) or len(given) != len(defaults) or len(set(given)) < len(given)):
        raise ValueError(
            f"For 'export', '{argument}' must be a list of {len(defaults)} different names, but got {given!r}."
        )
    return defaults if given is None else list(given)


def _with_dynamic_axes(inputs: tuple[Any, ...], names: list[str], axes: Mapping[str, Mapping[int, str]]) -> list[Any]:
    """The inputs with one symbol for each label."""
    symbols: dict[str, SymbolicDim] = {}
    remaining = iter(names)

    def described(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        shape, name = list(x._type.shape), next(remaining)
        for axis, label in axes.get(name, {}).items():
            if not -x.ndim <= axis < x.ndim:
                raise ValueError(f"For 'export', 'dynamic_axes' names axis {axis} of '{name}', which has {x.ndim}.")
            shape[axis] = symbols.setdefault(label, SymbolicDim.fresh())
        return description(x, shape)

    return list(mapped(described, inputs))


def _stage_for_inference(net: Any, inputs: Sequence[Any]) -> Exported:
    training = [cell for _, cell in net.cells_and_names() if cell.training] if isinstance(net, Cell) else []
    with contextlib.ExitStack() as restore:
        for cell in training:
            restore.callback(cell.add_flags(training=False).add_flags, training=True)
        exported = stage(net, tuple(inputs))
    if exported.written:
        origin = exported.graph.outputs[-len(exported.written)].origin
        raise refusal(f"ONNX cannot hold the update of '{exported.written[0]}'.", origin, "Export as MINDIR.")
    return exported


def export(
    net: Any,
    *inputs: Any,
    file_name: StrPath,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    export_params: bool = True,
    keep_initializers_as_inputs: bool = False,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
) -> None:
    """Write `net`, in inference mode, as ONNX. `dynamic_axes` gives, by input or output, labels for some axes."""
    stem, count = stem_of(file_name, ".onnx"), sum(isinstance(x, Tensor) for x in leaves(inputs))
    input_names = _names("input_names", input_names, [f"input{k}" for k in range(count)])
    axes = {
        name: dict(x) if isinstance(x, Mapping) else {axis: f"{name}_{axis}" for axis in x}
        for name, x in (dynamic_axes or {}).items()
    }
    exported = _stage_for_inference(net, _with_dynamic_axes(inputs, input_names, axes))
    graph, results = exported.graph, list(leaves(exported.result))
    ports = [x for x in leaves(list(exported.arguments.values())) if type(x) is Port]
    output_names = _names("output_names", output_names, [f"output{k}" for k in range(len(results))])
    if strays := axes.keys() - {*input_names, *output_names}:
        raise ValueError(f"For 'export', 'dynamic_axes' has '{min(strays)}', which is neither an input nor an output.")

    e, tensors, labels = _Graph(), iter(input_names), dict[Any, str]()
    operands = []
    for port, node in zip(ports, graph.inputs, strict=False):
        name = f"number{port.position}" if port.is_number else next(tensors)
        labels |= {node.shape[axis]: label for axis, label in axes.get(name, {}).items()}
        labels = {n: f"{name}_{axis}" for axis, n in enumerate(node.shape)} | labels
        operands.append(e.input(node.type, name, labels))
    weights: dict[str, Any] = {}
    for name, array in exported.weights.items():
        weights[name := unique(name, {*weights, *operands, *output_names})] = array
        is_input = keep_initializers_as_inputs or not export_params
        operands.append(e.input(Abstract.of(array), name) if is_input else Name(name))
    for _ in graph.inputs[len(operands) :]:
        draw = e.op("RandomUniform", shape=[1], high=2.0**53, dtype=_code(dtypes.float64))
        operands.append(e.op("Cast", e.op("Reshape", draw, ()), to=_code(dtypes.uint64)))
    outputs = e.run(graph, operands)
    for name, result in zip(output_names, results, strict=True):
        if isinstance(result, str):
            raise refusal(f"ONNX cannot hold the result {result!r:.80}.", Origin(), "Return tensors and numbers.")
        node = graph.outputs[result.position] if type(result) is Port else Constant(np.array(result))()
        own = {node.shape[axis]: label for axis, label in axes.get(name, {}).items()}
        e.output(outputs[result.position] if type(result) is Port else e.of(node), node.type, name, labels | own)
    _write(e.graph, weights if export_params else {}, stem)


def _write(graph: onnx.GraphProto, weights: Mapping[str, Any], stem: Path) -> None:
    model = helper.make_model(graph, producer_name="sporeling", opset_imports=[helper.make_opsetid("", _OPSET)])
    model.ir_version, location = _IR_VERSION, f"{stem.name}.onnx.data"
    with contextlib.ExitStack() as files:
        scratch = files.enter_context(replacing(f"{stem}.onnx"))
        offsets = is_large(weights) and write_weights(files.enter_context(replacing(stem.parent / location)), weights)
        for name, array in weights.items():
            tensor = model.graph.initializer.add(name=name, dims=array.shape, data_type=_code(Abstract.of(array).dtype))
            if offsets:
                tensor.data_location = tensor.EXTERNAL
                for key, value in {"location": location, "offset": offsets[name], "length": array.nbytes}.items():
                    tensor.external_data.add(key=key, value=str(value))
            else:
                tensor.raw_data = array.tobytes()
        scratch.write_bytes(model.SerializeToString())
