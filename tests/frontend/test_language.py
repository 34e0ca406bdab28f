"""Each function is compiled without falling back, and gives what it gives eagerly."""

import collections
import contextlib
import dataclasses
import functools
import heapq
import itertools
import math

import numpy as np
import pytest

import sporeling as ms
from sporeling import ops

INPUTS = [[3.0, 1.0], [-2.0, 0.5], [0.25, 0.5], [40.0, 2.0], [0.0, 0.0]]
Span = collections.namedtuple("Span", "low high")
ONE_GRAPH, SEVERAL_GRAPHS = [], []


def one_graph(function):
    ONE_GRAPH.append(function)
    return function


def several_graphs(function):
    SEVERAL_GRAPHS.append(function)
    return function


@dataclasses.dataclass
class Box:
    value: ms.Tensor
    label: str = "box"

    def __add__(self, other):
        return Box(self.value + other if self.value.sum() > 0 else self.value - other)


@one_graph
def early_returns(x):
    if x[0] < 0:
        return -x, 0
    elif x[0] > 10:
        return x / 10, 1
    y = x * 2
    return (y, 2) if y[0] > 1 else (y + 1, 3)


@one_graph
def boolean_operators(x):
    a, b = x
    return a and b, a or b, not a, 0 < b <= a, 1 if a > 0 and not b > 1 else 2


@one_graph
def containers_made_in_branches(x):
    if x[0] > 0:  # noqa: SIM108
        out = {"span": Span(x[0], 1), "boxes": [Box(x)]}
    else:
        out = {"span": Span(x[1], 2), "boxes": [Box(-x)]}
    return out["span"], (out["boxes"][0] + 1).value


@one_graph
def counters(x):
    steps, total = 0, 0.0
    while x.sum() > 1:
        x, steps = x / 2, steps + 1
        if steps % 2:
            continue
        total += steps / 4
        if steps > 4:
            break
    else:
        steps = -steps
    return x, steps, total, isinstance(steps, int), type(total) is float, max(steps, 2), abs(steps) ** 2


@one_graph
def range_of_a_tensor(x):
    out = ops.zeros(8, ms.float32)
    for i in range(1, int(x[0]) % 7, 2):
        out[i] = out[i - 1] + x[1] * i
    return out


@one_graph
def long_range_with_a_break(x):
    for _ in range(10**9):
        x = x + 1
        if x[0] > 50:
            break
    return x


@one_graph
def long_range(x):
    for i in range(5000):
        x = x * 0.5 + i
    return x


@one_graph
def return_from_nested_loops(x):
    for i, scale in enumerate((1, 2, 3)):
        while True:
            x = x + scale
            if x[0] > 41:
                return x, i
            if x[0] > 2:
                break
    return -x, -1


@one_graph
def constant_returned_on_a_later_trip(x):
    trips = 0
    while x[0] > 1:
        if x[1] < 0.3:
            break
        if trips == 1:
            return "second"
        x, trips = x / 2, trips + 1
    return "second"


@several_graphs
def closure_returned_from_a_loop(x):
    def find(v):
        while v[0] > 0.5:
            v = v / 2
            if v[0] < 3:
                return lambda: v + 1
        return lambda: v

    return find(x)()


@one_graph
def closures(x):
    total = x * 0

    def add(v):
        nonlocal total
        if v[0] > 0:
            total = total + v

    for v in (x, -x, x * 2):
        add(v)
    return functools.reduce(lambda a, b: a if a[1] > b[1] else b, [total, x, -x])


@one_graph
def context_managers(x):
    log = []

    @contextlib.contextmanager
    def scope():
        log.append("in")
        yield 2
        log.append("out")

    def inner():
        with scope() as gain:
            if x[0] > 0:
                return x * gain
        return x

    return inner(), log


@one_graph
def recursion(x):
    def halved(v, depth=0):
        return (v, depth) if v[0] < 1 else halved(v / (x[1] + 2), depth + 1)

    return halved(x)


@one_graph
def gradient_through_recursion(x):
    def power(v, n):
        return v * 0 + 1 if n <= 0 else v * power(v, n - 1)

    return ms.grad(ms.grad(power))(x[1], ops.minimum(x[0], 6))


@one_graph
def functional_loops(x):
    grown = ops.WhileLoop()(lambda v: v[1] < 9, lambda v: v + 2, x)
    summed = ops.ForiLoop()(0, int(x[0]), lambda i, v: v + i, x)
    return grown, summed, ops.Scan()(lambda carry, v: (carry + v, carry), x[0], x)


@one_graph
def data_dependent_shape(x):
    kept = x[x > 0.3]
    return kept * 2, kept.shape[0]


@several_graphs
def branches_of_different_types(x):
    y = x[:1] if x[0] > 1 else "none" if x[0] < 0 else 1.5
    return y, f"{int(x[0]):>4}"


@several_graphs
def growing_list(x):
    found = []
    while x[0] > 1:
        x = x / 3
        found.append(x)
    return found


@several_graphs
def zero_becomes_a_tensor(x):
    total = 0
    while x[0] > 1:
        total, x = total + x, x / 2
    return total


@several_graphs
def write_through_a_chosen_alias(x):
    a, b = x * 1, x * 2
    chosen = a if x[0] > 1 else b
    chosen[0] = 7
    return a, b


@several_graphs
def write_through_a_chosen_view(x):
    a = x * 1
    chosen = a[:1] if x[0] > 1 else a[1:]
    chosen[0] = 7
    return a


@several_graphs
def shared_iterator(x):
    numbers = itertools.count()
    if x[0] > 1:
        next(numbers)
    for k in numbers:
        if x[1] * k >= 1 or k > 3:
            break
    return next(numbers)


@several_graphs
def generator_with_a_branch(x):
    def positive(values):
        for v in values:
            if v > 0.3:
                yield v

    return list(positive(x))


@several_graphs
def caught_exception(x):
    try:
        if x[0] <= 0:
            raise ValueError(f"{int(x[0])} is too small")
        y = ops.log(x[0])
    except ValueError as error:
        y = str(error)
    finally:
        x = x + 1
    return x, y


@several_graphs
def loop_in_a_finally_block(x):
    try:
        if x[0] > 1:
            return x
    finally:
        for _ in range(2):
            break
    return -x


@several_graphs
def identity_of_a_chosen_tensor(x):
    other = -x
    return (x if x[0] > 1 else other) is x


@several_graphs
def library_changes_a_list_of_numbers(x):
    heap = [int(x[0])]
    heapq.heappush(heap, 2)
    return heap


@several_graphs
def dimension_as_a_key(x):
    count = x[x > 0.3].shape[0]
    return count in {0, 2}, {1: "one"}.get(count)


@several_graphs
def unbound_variable_under_suppress(x):
    with contextlib.suppress(NameError):
        if x[0] > 0:
            y = 1
        x = x + y
    return x


@several_graphs
def unbound_variable(x):
    if x[0] > 1:
        y = x
    try:
        return y
    except NameError:
        return None


@several_graphs
def python_needs_a_number(x):
    n = int(x[0]) % 3
    return ["a", "b", "c"][n], {0: 1}.get(n), math.sqrt(n), ops.ones((n,), ms.float32), [0] * n, (n == 0) is True


@several_graphs
def large_integers(x):
    n = 1
    for _ in range(int(x[0])):
        n = n * 1000
    return n


@several_graphs
def comparison_with_a_data_dependent_shape(x):
    kept = x[x > 0.3]
    return kept.squeeze(), kept.shape[0] == 0, len(kept)


def described(value):
    if isinstance(value, ms.Tensor):
        return str(value.dtype), value.shape, pytest.approx(value.asnumpy().ravel().tolist(), rel=1e-5)
    if isinstance(value, tuple | list):
        return type(value), [described(x) for x in value]
    return type(value), value


@pytest.mark.parametrize("function", ONE_GRAPH + SEVERAL_GRAPHS, ids=lambda function: function.__name__)
def test_compiled_gives_what_eager_gives(function, tmp_path, monkeypatch):
    monkeypatch.setenv("MS_DEV_SAVE_GRAPHS", "1")
    monkeypatch.setenv("MS_DEV_SAVE_GRAPHS_PATH", str(tmp_path))
    compiled, code = ms.jit(function, fullgraph=True), function.__code__
    for values in INPUTS:
        x = ms.Tensor(np.array(values, np.float32))
        assert repr(described(compiled(x))) == repr(described(function(x)))
    graphs = len(list(tmp_path.glob("*_execute_*.ir")))
    assert graphs == 1 if function in ONE_GRAPH else graphs > 1
    assert function.__code__ is code


def test_prints_keep_their_order(capsys):
    @ms.jit(fullgraph=True)
    def count(n):
        print("start", [1], sep="|")
        while n > 0:
            ops.print_(n) if n == 2 else print("other", int(n))
            n = n - 1

    count(ms.Tensor(3)), count(ms.Tensor(0))
    assert capsys.readouterr().out == "start|[1]\nother 3\n2\nother 1\nstart|[1]\n"


def test_a_raise_comes_after_the_effects_before_it(capsys):
    total = ms.Parameter(0.0)

    @ms.jit(fullgraph=True)
    def add(x):
        ops.assign_add(total, x)
        print("added")
        if x < 0:
            raise OverflowError(f"got {x}")
        ops.assign_add(total, 100)

    add(ms.Tensor(1.0))
    with pytest.raises(OverflowError, match=r"^got -4.0$"):
        add(ms.Tensor(-4.0))
    add(ms.Tensor(2.0))
    assert total.item() == 199
    assert capsys.readouterr().out == "added\n" * 3


def test_a_bad_index_can_be_caught():
    @ms.jit
    def lookup(table, index):
        try:
            return table[index]
        except IndexError:
            return table[0] * -1

    table = ms.Tensor([1.0, 2.0])
    assert [lookup(table, ms.Tensor(k)).item() for k in (1, 5, 0)] == [2, -1, 1]


def test_recursion_goes_as_deep_as_python_lets_it():
    def total(n):
        return n if n <= 0 else n + total(n - 1)

    assert ms.jit(total, fullgraph=True)(ms.Tensor(900)).item() == 900 * 901 // 2


def test_tensordump_and_assert_run_with_the_graph(tmp_path):
    @ms.jit(fullgraph=True)
    def run(x):
        ops.tensordump(str(tmp_path / "seen"), x * 2)
        ops.Assert()(x.sum() > 0, [x])

    run(ms.Tensor([1.0]))
    with pytest.raises(RuntimeError, match=r"\[-3.0\]"):
        run(ms.Tensor([-3.0]))
    assert sorted(np.load(path).item() for path in tmp_path.glob("seen_float32_*.npy")) == [-6, 2]


def test_maps_dispatch_on_types():
    scale = ops.MultitypeFuncGraph("scale")
    scale.register("Number", "Tensor")(lambda k, x: x * k)
    scale.register("Number", "Number")(lambda k, x: x + k)
    got = ms.jit(lambda x: ops.HyperMap()(ops.partial(scale, 3), (x, [4, {"a": 0.5}])), fullgraph=True)(ms.Tensor(2))
    assert (got[0].item(), got[1]) == (6, [7, {"a": 3.5}])
    with pytest.raises(ValueError, match="'scale'"):
        scale(1, "text")
    with pytest.raises(ValueError, match="one length"):
        ops.Map(scale)((1, 2), (3,))


def test_a_dataclass_of_tensors_is_passed_like_a_dict(tmp_path, monkeypatch):
    monkeypatch.setenv("MS_DEV_SAVE_GRAPHS", "1")
    monkeypatch.setenv("MS_DEV_SAVE_GRAPHS_PATH", str(tmp_path))
    run = ms.jit(lambda box: box + 1, fullgraph=True)
    assert [run(Box(ms.Tensor(k))).value.item() for k in (1, -1, 5)] == [2, -2, 6]
    assert len(list(tmp_path.glob("*_execute_*.ir"))) == 1
