"""The abstract_specialize stage: Python runs the normalised code on symbolic tensors, and out comes a typed graph.

Whatever the code does to Python's state is noted and undone, so staging can fail, or start again, unseen.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from sporeling import primitives as p
from sporeling.compiler.frontend import hooks
from sporeling.compiler.frontend.arguments import Call
from sporeling.compiler.frontend.guards import Guards, Slot
from sporeling.compiler.frontend.numbers import Number, dtype_of
from sporeling.compiler.frontend.purity import SUSPECT_NAMES, is_impure
from sporeling.compiler.frontend.reach import Reach, names_in
from sporeling.compiler.frontend.source import normalised, normalised_codes
from sporeling.compiler.frontend.templates import Template
from sporeling.compiler.frontend.tracer import Plan, Restage, Tracer
from sporeling.compiler.frontend.variability import leaves_in, sort_of
from sporeling.compiler.state import Changes, Snapshot, Unstageable, apply
from sporeling.ir import Abstract, Graph, Node, dtypes, placeholder
from sporeling.ir.dims import assumed_unequal
from sporeling.tensor import Buffer, Tensor, active


@dataclass
class Staged:
    """The graph's inputs are the call's leaves, the values in `slots`, and the `captured` tensors.

    Its outputs are the template's, then a value for each input that is `written`, then some that nobody reads.
    """

    graph: Graph
    slots: list[Slot]
    captured: list[Tensor]
    written: list[int]
    template: Template
    result: int  # among the template's values
    stores: list[tuple[Snapshot, dict[Any, int]]]  # the writes to Python's state, to be repeated after each run
    guards: Guards
    questions: list[tuple[Graph, list[int], bytes]]  # each with the positions of its inputs, and the answer
    speculates: bool  # the graph may stop, although the function would go on
    may_catch: bool  # the function may handle an error from the graph
    has_effects: bool
    takes_numbers: bool
    compares_inputs: bool  # by identity


def as_tensor(leaf: Any) -> Tensor:
    return leaf if isinstance(leaf, Tensor) else Tensor._holding(Buffer.copy_of(np.asarray(leaf)))


def specialise(
    function: Callable[..., Any],
    call: Call,
    plan: Plan,
    varying: Container[tuple[int, Any]],
    types: Sequence[Abstract | None] | None = None,
    on_failure: Callable[[Tracer], None] = lambda _: None,
) -> Staged:
    """Stage one call. `varying` are the slots to pass as arguments, and `types` may give the leaves symbolic shapes.

    Raises UnknownValue if the function cannot be staged. Any other error may be the program's own.
    """
    while True:
        attempt = _Attempt(function, call, plan, varying, types if plan.is_symbolic else None)
        try:
            return attempt.run()
        except Restage:
            continue
        except Exception:
            if types and plan.is_symbolic:
                plan.is_symbolic = False
            elif attempt.tracer.sized_by_data:
                plan.speculates = False
            else:
                on_failure(attempt.tracer)
                raise


class _Attempt:
    def __init__(
        self,
        function: Callable[..., Any],
        call: Call,
        plan: Plan,
        varying: Container[tuple[int, Any]],
        types: Sequence[Abstract | None] | None,
    ) -> None:
        self.function, self.call, self.varying, self.types = function, call, varying, types
        self.reach = Reach(by_name=True)
        self.tracer = Tracer(plan, self.reach, active.tape)
        self.tracer.prepare = self.prepare
        self.originals: dict[FunctionType, CodeType] = {}
        self.given: list[Tensor] = []
        self.slots: dict[Slot, Any] = {}  # with their real values

    def prepare(self, *roots: Any) -> None:
        """Find what the roots can get at, and give the user's functions among that their normalised code."""
        self.reach.add(*roots)
        for function in self.reach.functions[len(self.originals) :]:
            code = self.originals[function] = function.__code__
            if code in normalised_codes:
                continue
            if replacement := normalised(code, hooks):
                function.__code__ = replacement
                continue
            for name in sorted(names_in(code)):
                if name in SUSPECT_NAMES or is_impure(function.__globals__.get(name)):
                    self.tracer.refuse(f"'{code.co_qualname}' uses '{name}', and its source is not available.")

    def tolerates_numbers(self) -> bool:
        readers = [x for x in self.originals if not x.__name__.startswith("__")]  # `dataclass` writes those
        if any(map(dtype_of, self.call.leaves)):
            readers.append(entry_of(self.function))
        return all(map(hooks.takes_numbers, readers))

    def stand_in(self, value: Any, label: str, type: Abstract | None = None) -> Tensor:
        real = as_tensor(value)
        node = placeholder(type or real._type, label)
        self.tracer.arguments[node] = real
        self.given.append((Tensor if real is value else Number)._standing_for(node, self.tracer))
        return self.given[-1]

    def free_slots(self) -> None:
        for snapshot in list(self.reach.snapshots.values()) if self.varying else ():
            for key, value in snapshot.saved.items():
                if (slot := Slot(snapshot, key)).place in self.varying and sort_of(value):
                    self.slots[slot] = value
                    stand_ins = [self.stand_in(leaf, str(slot)) for leaf in leaves_in([value])]
                    snapshot.saved[key] = tuple(stand_ins) if type(value) is tuple else stand_ins[0]
                    apply(snapshot.holder, {key: snapshot.saved[key]})

    @contextlib.contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        Changes.listener = self.tracer.note_change
        try:
            yield
        finally:
            Changes.listener = None
            for function, code in self.originals.items():
                function.__code__ = code
            for (snapshot, key), value in self.slots.items():
                snapshot.saved[key] = value
            for snapshot in self.reach.snapshots.values():
                snapshot.restore()

    def run(self) -> Staged:
        tracer, call = self.tracer, self.call
        with self.leaving_no_trace(), tracer:
            self.prepare(self.function, *call.objects)
            labels = _labels(self.function, call)
            types = self.types or [None] * len(call.leaves)
            args, kwargs = call.rebuilt(lambda k: self.stand_in(call.leaves[k], labels[k], types[k]))
            self.free_slots()
            if Number in map(type, self.given) and not self.tolerates_numbers():
                raise Unstageable("Code that was not normalised would see a Number.")  # the caller then passes none
            passed = Reach(by_name=False, known=self.reach.seen)
            passed.add(args, *kwargs.values())
            result = self.invoke(args, kwargs)

            def is_outside(value: Any) -> bool:
                if isinstance(value, Tensor):
                    return value._tape is not tracer and (value.is_weight or id(value) in self.reach.seen)
                return id(value) in self.reach.seen

            template = Template(tracer, self.given, is_outside)
            root, stores = template.add(result), self.stores(template)
            if any(snapshot.restore() for snapshot in passed.snapshots.values()):
                raise Unstageable("The function changes a list, dict or dataclass that it was given.")
            template.seal()
        return self.finish(template, root, stores)

    def invoke(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tracer = self.tracer
        token = assumed_unequal.set(unequal := set[Any]())
        try:
            result = self.function(*args, **kwargs)
        except Exception as error:
            tracer.review(error)
            tracer.avoid_raising_arm()
            tracer.leave_regions()
            raise
        finally:
            assumed_unequal.reset(token)
        tracer.review(None)
        tracer.leave_regions()
        for a, b in tracer.bindable(unequal):
            tracer.expect(p.Not()(p.Equal()(p.dim_value(a, dtypes.int64), p.dim_value(b, dtypes.int64))))
        for key, cell in tracer.touched.items():
            if key not in self.reach.seen and any(getattr(x, "is_weight", False) is True for x in vars(cell).values()):
                raise Unstageable(f"The function makes a {type(cell).__name__}, with new parameters on each call.")
        return result

    def stores(self, template: Template) -> list[tuple[Snapshot, dict[Any, int]]]:
        stores = []
        # The template copies what is new, and names what is old. So it does not matter that this is being undone.
        for snapshot in self.reach.snapshots.values():
            changes = snapshot.restore()
            if snapshot.was_reordered:
                raise Unstageable(f"The function changes the order of '{snapshot.name}'.")
            changes.pop("_staged_aliases", None)  # the views that were taken of a Parameter while staging
            if changes:
                stores.append((snapshot, {key: template.add(value) for key, value in changes.items()}))
        return stores

    def finish(self, template: Template, root: int, stores: list[tuple[Snapshot, dict[Any, int]]]) -> Staged:
        tracer = self.tracer
        captures = list(tracer.captures.values())
        inputs = [*tracer.arguments, *(x.input for x in captures)]
        finals = [*(x._node for x in self.given), *(x.node for x in captures)]
        written = [k for k, (before, after) in enumerate(zip(inputs, finals, strict=True)) if before is not after]
        for capture in captures:
            buffer, is_new = capture.tensor._buffer, id(capture.tensor) not in self.reach.seen
            if capture.node is not capture.input and is_new and buffer and buffer.is_lent:
                raise Unstageable("The function writes to a tensor that it made from a NumPy array.")
        outputs: list[Node] = [*template.outputs, *(finals[k] for k in written), *tracer.sized_by_data]
        positions = {x: k for k, x in enumerate(inputs)}
        return Staged(
            Graph(inputs, outputs, name_of(self.function), tracer.results),
            list(self.slots),
            [x.tensor for x in captures],
            written,
            template,
            root,
            stores,
            Guards(self.reach, self.slots, {snapshot for snapshot, _ in stores}),
            [(graph, [positions[x] for x in graph.inputs], answer) for graph, answer in tracer.questions],
            speculates=tracer.has_written(tracer.checks),
            may_catch=any(_may_catch(code) for code in self.originals.values()),
            has_effects=tracer.has_written(tracer.token),
            takes_numbers=Number in map(type, self.given),
            compares_inputs=tracer.compares_inputs,
        )


def _may_catch(code: CodeType) -> bool:
    return bool(code.co_exceptiontable) and not code.co_flags & inspect.CO_GENERATOR


def entry_of(function: Any) -> Any:
    """The function whose source the user would look at."""
    is_cell = getattr(function, "__name__", "") in ("_forward_with_hooks", "_forward_in_precision")
    return function.__self__.construct if is_cell else function


def name_of(function: Any) -> str:
    name = getattr(entry_of(function), "__qualname__", type(function).__name__)
    return name.rpartition("<locals>.")[2].replace(".", "_").strip("<>")


def _labels(function: Any, call: Call) -> list[str]:
    """For each leaf, the parameter that it arrives in."""
    try:
        parameters = list(inspect.signature(entry_of(function)).parameters)
    except ValueError:
        parameters = []
    names = [*parameters, *(parameters[-1:] or [""]) * len(call.args)][: len(call.args)]
    labels = [
        name
        for name, value in zip([*names, *call.kwargs], [*call.args, *call.kwargs.values()], strict=True)
        for _ in Call((value,), {}, ()).leaves or [value] * any(value is leaf for leaf in call.leaves)
    ]
    return labels + [""] * len(call.leaves)
