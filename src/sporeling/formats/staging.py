"""Staging a network for export: one graph that needs no Python, with names for what goes in and out."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sporeling import primitives as p
from sporeling.compiler.diagnostics import origin_of
from sporeling.compiler.frontend.arguments import Call
from sporeling.compiler.frontend.numbers import Number
from sporeling.compiler.frontend.specialise import Staged, specialise
from sporeling.compiler.frontend.tracer import Plan, Tracer, current
from sporeling.compiler.frontend.variability import mutable_numbers
from sporeling.compiler.passes.prune import prune
from sporeling.compiler.passes.simplify import broadcast_last, drop_neutral_operations, fold_constants, merge_views
from sporeling.compiler.state import Sealed
from sporeling.context import STRICT, settings
from sporeling.ir import (
    Abstract,
    Array,
    Constant,
    Dim,
    Graph,
    Kind,
    Node,
    Origin,
    Rules,
    SymbolicDim,
    UnknownValue,
    dtypes,
)
from sporeling.ir.dims import Symbol, assumed_unequal, substitute
from sporeling.ir.origin import Place, is_user_code
from sporeling.nn import Cell
from sporeling.tensor import Tensor

SPARSE_PARTS = {"COOTensor": ("indices", "values", "shape"), "CSRTensor": ("indptr", "indices", "values", "shape")}
_KEY = Abstract((), dtypes.uint64)  # the state of a random generator
_MINT_DRAWS = ("rand", "randn", "randint", "randperm")

# The simplifications that keep derivatives as they are, since a loaded graph may be trained.
_tidy = Rules("tidy")
_tidy.rule(Kind.ELEMENTWISE, Kind.REDUCE, p.Reshape, p.Transpose, p.Slice, p.Concat, p.CheckIndex)(fold_constants)
_tidy.rule(Kind.VIEW, p.Cast, p.Concat)(merge_views)
_tidy.rule(Kind.ELEMENTWISE)(broadcast_last)
_tidy.rule(p.Mul, p.Div, p.Sub, p.Pow, p.Neg)(drop_neutral_operations)


class ExportError(RuntimeError):
    """The network cannot be put in a file."""


def refusal(reason: str, origin: Origin, fix: str) -> ExportError:
    return ExportError("\n".join(filter(None, [f"For 'export', {reason}", origin.render(), fix])))


class Port(NamedTuple):
    """Among the arguments or the results: an input or an output of the graph."""

    position: int
    is_number: bool  # a Python number, which the graph holds as a 0-d tensor


class Sparse(NamedTuple):
    kind: str
    parts: tuple[Any, ...]


@dataclass
class Exported:
    """The graph's inputs are the arguments' ports, the weights, and some random keys to be drawn on each call.

    Its outputs are the result's ports, and then a new value for each weight that is `written`.
    """

    graph: Graph
    arguments: dict[str, Any]  # ports, or tuples and lists with ports in them
    weights: dict[str, Array]
    written: list[str]
    result: Any


def leaves(tree: Any) -> Iterator[Any]:
    if type(tree) in (tuple, list, Sparse):
        for item in tree.parts if type(tree) is Sparse else tree:
            yield from leaves(item)
    else:
        yield tree


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    return type(tree)(mapped(function, item) for item in tree) if type(tree) in (tuple, list) else function(tree)


def description(example: Tensor, shape: Sequence[Dim]) -> Tensor:
    """A tensor without a value, like the example but for its shape."""
    if example._is_unranked:
        raise ValueError("For 'export', an input may have unknown dimensions, but its rank must be known.")
    tensor = Tensor(shape=[None], dtype=example.dtype)
    tensor._type = example._type.with_shape(shape)
    return tensor


class _Comparisons(set[tuple[Dim, Dim]]):
    """Sees each dynamic dimension that is taken to differ from another. A file could not check that it does."""

    latest: tuple[Any, ...] = ()

    def add(self, pair: tuple[Dim, Dim]) -> None:
        self.latest = pair
        if is_user_code(sys._getframe(2).f_code) and (tracer := current()):
            self.latest = ()
            tracer.refuse("Python compares a dynamic dimension, whose size is not known until the graph runs.")


class _Entry(Sealed):
    """The function that is staged. It calls the network, and takes the result apart."""

    def __init__(self, net: Any) -> None:
        self.net, self.comparisons = net, _Comparisons()
        self.function = inspect.unwrap(getattr(net, "construct", net))
        self.returns = _returns(self.function)

    def parts(self) -> list[Any]:
        return [self.net]

    def __call__(self, *args: Any) -> None:
        tracer = current()
        assert tracer
        self.tracer: Tracer = tracer
        self.outputs: list[Node] = []
        if settings.jit_syntax_level == STRICT:
            vars(tracer)["assign"] = self._assign_strictly
        token = assumed_unequal.set(self.comparisons)
        try:
            result = self.net(*args)
        finally:
            assumed_unequal.reset(token)
        self.result = self._taken_apart(result)

    def _assign_strictly(self, target: Tensor, value: Tensor) -> None:
        for frame in inspect.stack(0) if value._type == _KEY else ():
            if frame.function in _MINT_DRAWS and frame.frame.f_globals["__name__"].startswith("sporeling.mint"):
                reason = f"'mint.{frame.function}' cannot be exported under jit_syntax_level=STRICT."
                self.tracer.fail(refusal(reason, Origin.here(), f"Use 'ops.{frame.function}'."))
        Tracer.assign(self.tracer, target, value)

    def _taken_apart(self, value: Any) -> Any:
        kind = type(value).__name__
        value = Number.of(p.dim_value(value, dtypes.int64)) if isinstance(value, SymbolicDim) else value
        if isinstance(value, Tensor):
            self.outputs.append(self.tracer.node_of(value))
            return Port(len(self.outputs) - 1, value.is_weak)
        if isinstance(value, tuple | list):
            return (list if isinstance(value, list) else tuple)(map(self._taken_apart, value))
        if kind in SPARSE_PARTS:
            return Sparse(kind, self._taken_apart(tuple(getattr(value, part) for part in SPARSE_PARTS[kind])))
        value = value.item() if isinstance(value, np.generic) else value
        if type(value) in (int, float, bool, str):
            return value
        fix = "Return an int, float, bool, str, tuple, list, Tensor, Parameter, COOTensor or CSRTensor."
        raise refusal(f"the result cannot hold a {kind.lower()}, but got {value!r:.80}.", self.returns, fix)


def _returns(function: Any) -> Origin:
    """The function's `return` statements."""
    if (code := getattr(function, "__code__", None)) is None or not is_user_code(code):
        return Origin()
    found = [x for x in dis.get_instructions(code) if x.opname.startswith("RETURN_")]
    return Origin(tuple(Place(code, x.offset) for x in reversed(found)))


def _staged(entry: _Entry, inputs: tuple[Any, ...]) -> tuple[Staged, Call]:
    """Dynamic dimensions start apart. Those that an operator needs to be equal are made so, and staging restarts."""
    sizes: dict[Symbol, Dim] = {}

    def example(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return description(value, substitute(value._type.shape, sizes))

    while True:
        inputs = mapped(example, inputs)
        numbers = Call(inputs, {}, ()).numbers
        call = Call(inputs, {}, {k for k, x in enumerate(numbers) if any(x is marked for marked in mutable_numbers)})
        entry.comparisons.latest = ()
        try:
            return specialise(entry, call, Plan(most_questions=0, is_symbolic=False), ()), call
        except UnknownValue as error:
            pair: tuple[Any, ...] = entry.comparisons.latest or (0, 0)
            a, b = sorted(pair, key=lambda n: not getattr(n, "symbol", None))
            if "are equal" in str(error) and getattr(a, "symbol", None) and (type(b) is int or b.symbol):
                sizes[a.symbol] = b
                continue
            cause = str(error).partition("\n  File")[0].replace("more than 0 tensors, one after another", "tensors")
            fix = "Use tensor operators there, or move that code out of the network."
            raise refusal(f"the network needs the Python interpreter. {cause}", origin_of(error), fix) from None


def _within(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        yield node
        for region in node.prim.regions:
            yield from _within(region)


def _first_use(graph: Graph, input: Node) -> Origin:
    return next((node.origin for node in graph.nodes if input in node.inputs), Origin())


def _check(entry: _Entry, staged: Staged, graph: Graph) -> None:
    """Refuse what staging allows, but a file cannot hold."""
    tracer = entry.tracer
    if staged.has_effects:
        node = next(x for x in _within(staged.graph) if x.prim.has_effect)
        raise refusal(f"'{node.prim.name}' needs the Python interpreter.", node.origin, "Remove that call.")
    if tracer.plan.raising:
        checks = [x for x in _within(staged.graph) if getattr(x.prim, "caller", "") == "assert"]
        reason = "an exception that depends on a tensor needs the Python interpreter."
        raise refusal(reason, checks[0].origin if checks else entry.returns, "Make that check outside the network.")
    for snapshot, changes in staged.stores:
        for key in changes:
            if type(old := snapshot.saved.get(key)) in (int, float) or id(old) in tracer.captures:
                name = snapshot.name if key == "cell_contents" else key
                reason = f"the network keeps state in '{name}', which needs the Python interpreter."
                raise refusal(reason, entry.returns, "Keep it in a Parameter.")
    if settings.jit_syntax_level == STRICT:
        cells = [x for x in tracer.reach.seen.values() if isinstance(x, Cell)]
        owned = {id(x) for cell in cells for x in cell.get_parameters(expand=False)}
        for key, capture in tracer.captures.items():
            if capture.tensor.is_weight and key not in owned:
                name = getattr(capture.tensor, "name", "")
                reason = f"the Parameter '{name}' is outside every Cell, which jit_syntax_level=STRICT does not allow."
                raise refusal(reason, _first_use(graph, capture.input), "Define it in __init__, or pass it in.")


def unique(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


def _arguments(entry: _Entry, call: Call) -> dict[str, Any]:
    """The arguments that have ports, by the names of the network's parameters. The others are now constants."""
    parameters = inspect.signature(entry.function).parameters.values()
    names = [x.name for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD and x.name != "self"]
    trees = call.rebuilt(lambda k: Port(k, not isinstance(call.leaves[k], Tensor)))[0]
    names += [f"input{k}" for k in range(len(names), len(trees))]
    arguments = {name: x for name, x in zip(names, trees, strict=False) if Port in map(type, leaves(x))}
    if sum(type(x) is Port for x in leaves(list(arguments.values()))) < len(call.leaves):
        raise TypeError("For 'export', tensors must be given directly, or in tuples and lists.")
    return arguments


def stage(net: Any, inputs: tuple[Any, ...]) -> Exported:
    """The graph of `net` for inputs of these types. Nothing is computed, and `net` is left as it was."""
    if not callable(net):
        raise ValueError(f"For 'export', 'net' must be a Cell or a function, but got {type(net).__name__}.")
    if isinstance(net, Cell):
        net.check_names_and_refresh_name()
    entry = _Entry(net)
    staged, call = _staged(entry, inputs)
    tracer, given = entry.tracer, list(entry.tracer.arguments)
    whole = Graph(staged.graph.inputs, [*entry.outputs, *(x.node for x in tracer.captures.values())])
    _check(entry, staged, whole)

    weights: dict[str, Any] = {}
    operands, keys = {x: x for x in given}, []
    for capture in tracer.captures.values():
        tensor = capture.tensor
        is_state = capture.node is not capture.input and tensor is not tracer.checks
        operands[capture.input] = capture.input
        if is_state and tensor._type == _KEY and not tensor.is_weight:
            keys.append(capture.input)
        elif is_state or tensor.is_weight:
            weights[unique(getattr(tensor, "name", "state"), weights)] = capture
        else:
            operands[capture.input] = Constant(tensor._array().copy())()
    written = [name for name, capture in weights.items() if capture.node is not capture.input]
    outputs = Graph(operands, [*entry.outputs, *(weights[name].node for name in written)]).inline(*operands.values())
    name = getattr(net, "__name__", type(net).__name__)
    graph = Graph([*given, *(x.input for x in weights.values()), *keys], outputs, name)
    values = {name: capture.tensor._array() for name, capture in weights.items()}
    return Exported(_tidy(prune(graph)), _arguments(entry, call), values, written, entry.result)
