"""The graphs of one function: which of them a call gets, when to make another, and when to leave it to PyNative."""

from __future__ import annotations

import copy
import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sporeling.compiler import diagnostics
from sporeling.compiler.dumps import Dump
from sporeling.compiler.frontend.arguments import Call, split
from sporeling.compiler.frontend.effects import withheld
from sporeling.compiler.frontend.guards import Guards, Slot
from sporeling.compiler.frontend.signatures import Signature
from sporeling.compiler.frontend.specialise import Staged, as_tensor, entry_of, name_of, specialise
from sporeling.compiler.frontend.tracer import Plan, RaisesAnyway
from sporeling.compiler.frontend.variability import Variability, leaves_in, sort_of
from sporeling.compiler.program import Program, Stopped, buffers_of
from sporeling.compiler.state import Sealed
from sporeling.context import STRICT, settings
from sporeling.ir import Graph, UnknownValue
from sporeling.observe import compilations
from sporeling.runtime.backend import Ownership
from sporeling.tensor import active
from sporeling.tensor.tape import LOCK
from sporeling.transforms.tiers import Tiered

Function = Callable[..., Any]
_Ready = tuple[Program, list[Any]]  # and its arguments

_MOST_SIGNATURES = 64  # kinds of arguments
_MOST_VARIANTS = 16  # graphs for one kind of arguments, which differ in what Python read
_MOST_QUESTIONS = 8  # past which PyNative mode is faster, if it may be used
_log = logging.getLogger("sporeling.compiler")

is_falling_back: ContextVar[bool] = ContextVar("is_falling_back", default=False)  # Cells then stay uncompiled


class Options(NamedTuple):
    fullgraph: bool = False
    syntax_level: int | None = None  # the context's, if None
    signature: Signature | None = None


class _Question:
    """A value that Python needed while staging. Which graph is right depends on the answer."""

    def __init__(self, staged: Staged, number: int) -> None:
        graph, positions, _ = staged.questions[number]
        first = len(staged.graph.inputs) - len(staged.captured)
        self._sources = [k if k < first else staged.captured[k - first] for k in positions]
        self._graph = Tiered(graph, Ownership())

    def fits(self) -> bool:
        pairs = zip(self._sources, self._graph.graph.inputs, strict=True)
        return all(isinstance(source, int) or source._type == x.type for source, x in pairs)

    def ask(self, leaves: list[Any]) -> bytes:
        if not self.fits():
            return b""
        buffers = buffers_of([as_tensor(leaves[x]) if isinstance(x, int) else x for x in self._sources])
        with withheld():
            return self._graph.run(buffers)[-1].array.tobytes()


@dataclass(eq=False)
class _Entry:
    """The graphs for one kind of arguments and one state of Python."""

    guards: Guards
    plan: Plan
    slots: list[tuple[Slot, Hashable]]  # with the type that each must hold
    steps: dict[tuple[bytes, ...], _Question | Program] = field(default_factory=dict)  # by the answers so far

    @property
    def recipe(self) -> Any:
        return self.plan, len(self.guards), [(slot.place, sort) for slot, sort in self.slots]

    def inputs(self, leaves: list[Any]) -> list[Any] | None:
        """What to pass, if this entry applies."""
        if not self.guards.hold():
            return None
        if not self.slots:
            return leaves
        values = [slot.value for slot, _ in self.slots]
        return leaves + leaves_in(values) if list(map(sort_of, values)) == [sort for _, sort in self.slots] else None

    def program(self, leaves: list[Any]) -> Program | None:
        answers: tuple[bytes, ...] = ()
        while type(step := self.steps.get(answers)) is _Question:
            answers += (step.ask(leaves),)
        return step if step and (not step.captured or step.fits()) else None  # type: ignore[return-value,union-attr]


@dataclass
class _Eager:
    """The call is to run in PyNative mode."""

    reason: Exception
    report: Callable[[Exception], None] | None = None  # if the program itself seems to be at fault


class Compiled(Sealed):
    """A function's cache of graphs. A copy, or a pickled one, starts empty."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()
        self.derived: dict[Hashable, tuple[Compiled, Function]] = {}  # its gradients
        self._entries: dict[Hashable, list[_Entry]] = {}
        self._refused: dict[Hashable, Exception] = {}
        self._compiles: Counter[Hashable] = Counter()
        self._variability = Variability()

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.options,)

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tape = active.tape
        if tape.is_staging or tape.differentiating:
            return function(*args, **kwargs)
        with LOCK:
            key, leaves = split(args, kwargs, self._variability.loose)
            found = self._find(key, leaves) or self._prepare(function, self._call(args, kwargs))
            while not isinstance(found, _Eager):
                program, leaves = found
                try:
                    return program.run(leaves)
                except Stopped as stop:
                    found = self._recover(function, self._call(args, kwargs), program, stop)
        return self._run_eagerly(function, args, kwargs, found)

    def compile(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Make the graph for these arguments, and run nothing."""
        with LOCK:
            found = self._prepare(function, self._call(args, kwargs))
        if isinstance(found, _Eager) and (found.report or self._is_strict):
            if found.report:
                found.report(found.reason)
            raise found.reason if found.report else diagnostics.refusal(name_of(function), found.reason)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return Call(args, kwargs, self._variability.loose)

    def _find(self, key: Hashable, leaves: list[Any]) -> _Ready | None:
        for entry in self._entries.get(key, ()):
            if (inputs := entry.inputs(leaves)) is not None:
                try:
                    program = entry.program(inputs)
                except (IndexError, ValueError):
                    return None  # staging meets the same error, and knows what to do
                return (program, inputs) if program else None
        return None

    @property
    def _is_strict(self) -> bool:
        level = settings.jit_syntax_level if self.options.syntax_level is None else self.options.syntax_level
        return self.options.fullgraph or level == STRICT or os.environ.get("SPORELING_FULLGRAPH") == "1"

    def _prepare(self, function: Function, call: Call, is_careful: bool = False) -> _Ready | _Eager:
        """Find or make a graph for a call that the first look found none for. A careful one assumes nothing."""
        variability, signature = self._variability, self.options.signature
        if variability.note_numbers(call.numbers):
            call = self._call(call.args, call.kwargs)
        static = (call.key, "careful") if is_careful else call.key
        symbolic = signature.generalise(call) if signature and not is_careful else None
        key, types = symbolic if symbolic and symbolic[0] not in self._refused else (static, None)
        if found := self._find(key, call.leaves):
            return found
        if not self._is_strict and (reason := self._refused.get(static) or self._exhausted(function, key, call)):
            return _Eager(reason)

        entry = self._entry_or_lesson(key, call)
        plan = copy.copy(entry.plan) if entry else Plan(speculates=not is_careful)
        plan.most_questions = Plan.most_questions if self._is_strict else _MOST_QUESTIONS
        failure, began = diagnostics.Failure(name_of(function)), time.perf_counter()
        try:
            staged = specialise(function, call, plan, variability.slots, types, failure.note)
        except Exception as error:
            if (variability.slots or variability.loose) and (
                found := self._with_real_values(function, call, is_careful)
            ):
                return found
            if isinstance(error, UnknownValue | RecursionError) and not isinstance(error, RaisesAnyway):
                return _Eager(self._give_up(function, static, error))
            return _Eager(error, failure.report)
        if types and not plan.is_symbolic:
            self._refused[key], key = UnknownValue("It needs static shapes."), static

        if dump := Dump.begin():
            dump.front_end(entry_of(function), staged.graph)
        program = Program(staged, dump)
        if compilations.compile_timers:
            changed = [] if entry else self._changed(key)
            compilations.report(
                staged.graph, began, compilations.reason_for(key, [*self._entries], changed, is_careful)
            )
        self._keep(key, entry, plan, staged, program)
        return program, call.leaves + leaves_in(slot.value for slot in staged.slots)

    def _entry_or_lesson(self, key: Hashable, call: Call) -> _Entry | None:
        """The entry that lacks only a graph for this path. If there is none, learn from what has changed."""
        entry = next((x for x in self._entries.get(key, ()) if x.inputs(call.leaves) is not None), None)
        if not entry:
            self._variability.note_changes(changed := self._changed(key))
            if any(isinstance(x.snapshot.holder, list) and x.key not in x.snapshot.saved for x in changed):
                self._compiles[key] += _MOST_VARIANTS // 2 - 1  # a list that grows will go on growing
        return entry

    def _changed(self, key: Hashable) -> list[Slot]:
        """What differs from the state that the latest graph for these arguments was made in."""
        return self._entries[key][0].guards.changed() if self._entries.get(key) else []

    def _keep(self, key: Hashable, old: _Entry | None, plan: Plan, staged: Staged, program: Program) -> None:
        new = _Entry(staged.guards, plan, [(slot, sort_of(slot.value)) for slot in staged.slots])
        if old and old.recipe == new.recipe:
            new.steps = old.steps  # staged alike, so it asks the same questions
        answers = tuple(answer for _, _, answer in staged.questions)
        for number in range(len(answers)):
            if not isinstance(question := new.steps.get(answers[:number]), _Question) or not question.fits():
                new.steps[answers[:number]] = _Question(staged, number)
        new.steps[answers] = program
        self._entries[key] = [new, *(x for x in self._entries.get(key, ()) if x is not old)][:_MOST_VARIANTS]
        self._compiles[key] += 1

    def _exhausted(self, function: Function, key: Hashable, call: Call) -> Exception | None:
        if self._compiles[key] >= _MOST_VARIANTS:
            changed = self._changed(key)
            cause = f"'{changed[0]}' keeps changing" if changed else "Python needs values that keep changing"
            return self._give_up(function, key, UnknownValue(f"It was compiled again and again, as {cause}."))
        most = _MOST_VARIANTS if call.objects or self._variability.is_rigid else _MOST_SIGNATURES
        if key not in self._entries and len(self._entries) + len(self._refused) >= most:
            return UnknownValue(f"It was compiled for {most} kinds of arguments.")
        return None

    def _with_real_values(self, function: Function, call: Call, is_careful: bool) -> _Ready | None:
        """Try again with nothing passed in place of a constant. If that was the trouble, keep it so."""
        learned, self._variability = self._variability, Variability(is_rigid=True)
        found = self._prepare(function, self._call(call.args, call.kwargs), is_careful)
        if not isinstance(found, _Eager):
            return found
        self._variability = learned
        return None

    def _give_up(self, function: Function, key: Hashable, reason: Exception) -> Exception:
        if not self._is_strict:
            self._entries.pop(key, None)
            self._refused[key] = UnknownValue(str(reason))  # without the frames
            _log.info("'%s' runs in PyNative mode. %s", name_of(function), reason)
            compilations.report(Graph([], [], name_of(function)), time.perf_counter(), f"not compiled: {reason}")
        return reason

    def _recover(self, function: Function, call: Call, program: Program, stop: Stopped) -> _Ready | _Eager:
        """The graph assumed too much, or the data are bad."""
        if program.speculates:
            found = self._prepare(function, call, is_careful=True)
            return _Eager(found.reason, lambda _: None) if isinstance(found, _Eager) and found.report else found
        return _Eager(stop.__cause__, lambda _: None) if isinstance(stop.__cause__, Exception) else _Eager(stop)

    def _run_eagerly(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any], why: _Eager) -> Any:
        """PyNative mode is also the judge of errors: it raises them as the user's own, after the right effects."""
        if not why.report and self._is_strict:
            raise diagnostics.refusal(name_of(function), why.reason) from None
        token = is_falling_back.set(True)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            if why.report:
                why.report(error)
            raise
        finally:
            is_falling_back.reset(token)
        if why.report:
            with LOCK:
                self._give_up(function, self._call(args, kwargs).key, why.reason)
            if self._is_strict:
                raise diagnostics.refusal(name_of(function), why.reason) from why.reason
        return result
