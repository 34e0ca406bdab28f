"""Random programs with branches, loops, jumps and mutation give the same compiled as they do eagerly."""

import contextlib
import io
import linecache
import os
import random
import types

import numpy as np
import pytest

import sporeling as ms
from sporeling import ops

EXAMPLES = int(os.environ.get("SPORELING_TEST_EXAMPLES", "24"))
FIRST = int(os.environ.get("SPORELING_TEST_SEED", "0"))


class Writer:
    """`a`, `b` and `c` are vectors, `n` and `m` Python ints, `w` a Parameter, `box` an object and `log` a list."""

    def __init__(self, seed, has_effects):
        self.random, self.has_effects, self.loops = random.Random(seed), has_effects, 0

    def pick(self, *options):
        return self.random.choice(options)

    def name(self):
        return self.pick("a", "b", "c")

    def tensor(self, depth=2):
        if not depth:
            return self.pick("a", "b", "c", "a", "b", "w", "pair[0]", "box.value")
        x, y, k = self.tensor(depth - 1), self.tensor(0), round(self.random.uniform(-1, 1), 2)
        return self.pick(
            y, f"ops.sin({x})", f"({x} * {k} + {y})", f"ops.tanh({x} * {y})", f"({x} - n * 0.125)",
            f"({x} if {self.test(0)} else {y})", f"squash({x})", f"({x} + {y}[m % 2])",
        )  # fmt: skip

    def test(self, depth=1):
        simple = self.pick(
            f"{self.name()}.sum() > {round(self.random.uniform(-1, 1), 3)}", f"{self.name()}[0] < {self.name()}[1]",
            f"-0.51 < {self.name()}[1] < 0.73", "n % 2 == 0", "n > m",
        )  # fmt: skip
        if not depth:
            return simple
        return self.pick(simple, simple, f"not {simple}", f"{simple} and {self.test(0)}", f"{simple} or {self.test(0)}")

    def simple(self):
        name, other = self.name(), self.name()
        options = [f"{name} = {self.tensor()}"] * 6 + [
            f"{name}, {other} = {other}, {name}", f"{name} += {self.tensor(1)}", "n += 1", "m = n * 2 - m % 5",
            "n = m = 1", f"pair[0] = {self.tensor(1)}", f"bump({other})",
            f"t = {other} * 0.5; t[m % 2] = {name}[0]; {name} = t",
        ]  # fmt: skip
        if self.has_effects:
            options += [
                f"ops.assign(w, ops.sin({self.tensor(1)}))", f"{name}[1] = {other}[0] * 0.5", "box.count += 1",
                f"box.value = {self.tensor(1)}", f"print('at', n, {name}.sum() > 0)", "log.append(n)",
                f"view = {name}[:1]; view[0] = 0.25", f"assert {name}[0] < 1.2, 'large'",
            ]  # fmt: skip
        return self.pick(*options)

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)]
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        kind = self.pick("simple", "simple", "if", "if", "jump", "while", "for", "try") if depth else "simple"
        if kind == "simple":
            return [self.simple()]
        if kind == "jump":
            jump = self.pick(f"return {self.tensor(1)}, n", *["break", "continue"] * in_loop)
            return [f"if {self.test()}:", f"    {self.simple()}", f"    {jump}"]
        orelse = ["else:", *self.block(depth - 1, in_loop)] if self.random.random() < 0.3 else []
        if kind == "if":
            return [f"if {self.test()}:", *self.block(depth - 1, in_loop), *orelse]
        if kind == "try":
            body = [*self.block(depth - 1, in_loop), f"    if {self.test(0)}:", "        raise KeyError(n)"]
            return ["try:", *body, "except KeyError:", *self.block(0, in_loop), *orelse]
        self.loops += 1
        i, body = f"i{self.loops}", self.block(depth - 1, True)
        if kind == "while":
            return [f"{i} = 0", f"while {i} < 3 and ({self.test()}):", f"    {i} += 1", *body, *orelse]
        items = self.pick("range(2)", "(0, 1)", "range(n % 3)", "range(trips)")
        return [f"for {i} in {items}:", f"    m = m + {i}", *body, *orelse]

    def source(self):
        body = [line for _ in range(2) for line in self.block(self.pick(1, 2, 2, 3), False)]
        return "\n".join([
            "def squash(v):", "    if v[0] > 0.3:", "        return v * 0.5", "    return v",
            "def program(a, b, trips):", "    c, n, m, pair = a * b, 0, 1, [a * 2]",
            "    def bump(v):", "        nonlocal c", "        c = ops.cos(c + v)",
            *body, "    return a * b + c + pair[0], n + m", "",
        ])  # fmt: skip


def load(source, seed):
    file = f"<generated {seed} {hash(source)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    box = types.SimpleNamespace(count=0, value=ms.Tensor(np.array([0.2, -0.4])))
    scope = {"__name__": "generated", "ops": ops, "w": ms.Parameter(np.array([0.5, -0.3])), "box": box, "log": []}
    exec(compile(source, file, "exec"), scope)
    return scope


def flat(value):
    if isinstance(value, tuple | list):
        return [x for item in value for x in flat(item)]
    return value.tolist() if isinstance(value, ms.Tensor) else [value]


def observe(scope, function, seed):
    """All that can be seen of a series of calls."""
    seen, generator = [], np.random.default_rng(seed)
    for trips in (2, 0, 3, 1):
        a, b = (ms.Tensor(generator.uniform(-1, 1, 2)) for _ in range(2))
        with contextlib.redirect_stdout(io.StringIO()) as output:
            try:
                result = function(a, b, ms.Tensor(trips))
            except AssertionError as error:
                result = str(error)
        seen += flat(
            [result, a, b, scope["w"], scope["box"].count, scope["box"].value, scope["log"], output.getvalue()]
        )
    return seen


def assert_same(source, seed, transform):
    eager, compiled = load(source, seed), load(source, seed)
    expected = observe(eager, transform(eager), seed)
    got = observe(compiled, ms.jit(transform(compiled), fullgraph=True), seed)
    assert list(map(type, got)) == list(map(type, expected)), source
    assert got == [x if isinstance(x, str) else pytest.approx(x, rel=1e-7, abs=1e-9) for x in expected], source


@pytest.mark.parametrize("seed", range(FIRST, FIRST + EXAMPLES))
def test_values_and_effects(seed):
    assert_same(Writer(seed, has_effects=True).source(), seed, lambda scope: scope["program"])


@pytest.mark.parametrize("seed", range(FIRST, FIRST + EXAMPLES // 2))
def test_gradients(seed):
    def slopes(scope):
        program = scope["program"]
        first = ms.grad(lambda *args: program(*args)[0], (0, 1), scope["w"])
        return ms.grad(lambda *args: first(*args)[0][0] ** 2, (0, 1)) if seed % 4 == 0 else first

    assert_same(Writer(seed, has_effects=seed % 3 == 0).source(), seed, slopes)
