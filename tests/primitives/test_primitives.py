"""Every primitive against an outside oracle, compiled against interpreted, batched, and by finite differences."""

import itertools

import numpy as np
import pytest
from primitives.harness import assert_close, compiled, random_array, widest
from primitives.table import ROWS

from sporeling import primitives as p
from sporeling.ir import Abstract, Graph, Interpreter, Kind, dtypes, placeholder, verify
from sporeling.ir.node import PRIMITIVES
from sporeling.transforms.batching import Lane, batch, spread

rows = pytest.mark.parametrize("row", ROWS, ids=str)
AWKWARD = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-30, 3e4, -100.0]


def operands(row, call, dtype):
    rng, dtype = np.random.default_rng(0), getattr(dtypes, dtype)
    return [x if isinstance(x, np.ndarray) else random_array(rng, x, dtype, row.domain) for x in call]


def graph_of(row, arrays):
    return row.graph(map(Abstract.of, arrays))


def samples(row):
    """Every call in the first dtype, and in each other dtype the first call and the last."""
    first, *others = row.dtypes
    ends = row.calls[:1] + row.calls[1:][-1:]
    return [operands(row, call, first) for call in row.calls] + [
        operands(row, call, dtype) for dtype in others for call in ends
    ]


def side_by_side(row, calls):
    """One graph that makes all the calls, since one compilation is much quicker than many."""
    graphs = [graph_of(row, arrays) for arrays in calls]
    whole = Graph([x for graph in graphs for x in graph.inputs], [x for graph in graphs for x in graph.outputs])
    return whole, [array for arrays in calls for array in arrays]


def assert_compiles_alike(row, calls):
    graph, arrays = side_by_side(row, calls)
    for got, want in zip(compiled(graph)(*arrays), Interpreter(graph)(*arrays), strict=True):
        assert_close(got, want)


def primitives_in(graph):
    nested = [name for node in graph.nodes for region in node.prim.regions for name in primitives_in(region)]
    return {type(node.prim).__name__ for node in [*graph.inputs, *graph.nodes]}.union(nested)


def test_no_primitive_lacks_a_row():
    covered = {name for row in ROWS for name in primitives_in(graph_of(row, samples(row)[0]))}
    assert {name for name, kind in PRIMITIVES.items() if kind.__module__.startswith("sporeling.")} <= covered


@rows
def test_reference_matches_the_oracle(row):
    for arrays in samples(row):
        graph = graph_of(row, arrays)
        verify(graph)
        before = [array.copy() for array in arrays]
        with np.errstate(all="ignore"):
            expected = row.oracle(*map(widest, arrays))
        expected = expected if isinstance(expected, list) else [expected]
        for node, got, want in zip(graph.outputs, Interpreter(graph)(*arrays), expected, strict=True):
            assert Abstract.of(got) == node.type or not node.type.is_static
            assert_close(got, np.asarray(want).astype(node.dtype.numpy))
        assert all(map(np.array_equal, before, arrays))


@rows
def test_compiled_matches_interpreted(row):
    assert_compiles_alike(row, samples(row))


def is_elementwise(row):
    return getattr(row.build, "kind", None) is Kind.ELEMENTWISE and row.build.name != "Select"


@pytest.mark.parametrize("row", [row for row in ROWS if is_elementwise(row)], ids=str)
def test_compiled_matches_interpreted_on_awkward_numbers(row):
    """Each pair of them, for a binary primitive."""
    calls = []
    for dtype in (getattr(dtypes, name) for name in row.dtypes):
        if dtype.is_float:
            values = np.array(AWKWARD).astype(dtype.numpy)
        elif dtype.is_integer:
            limits = np.iinfo(dtype.numpy)
            values = np.array([limits.min, limits.max, 0, 1, 2, 70, limits.min and -1, limits.min and -3], dtype.numpy)
        else:
            continue
        calls.append([values] if len(row.calls[0]) == 1 else [values[:, None].copy(), values])
    assert_compiles_alike(row, calls)


@pytest.mark.parametrize("row", [row for row in ROWS if "float32" in row.dtypes and not is_elementwise(row)], ids=str)
def test_compiled_spreads_nan_and_infinity_alike(row):
    graph = graph_of(row, operands(row, row.calls[0], "float32"))
    run = compiled(graph)
    for value in (np.nan, np.inf, -np.inf):
        arrays = operands(row, row.calls[0], "float32")
        spoilt = next(array for array in arrays if array.dtype == np.float32)
        spoilt.flat[spoilt.size // 2] = value
        for got, want in zip(run(*arrays), Interpreter(graph)(*arrays), strict=True):
            assert_close(got, want)


@pytest.mark.parametrize(
    "row", [row for row in ROWS if row.calls[0] and str(row) not in ("NonZero", "Effect")], ids=str
)
def test_batching_matches_a_loop(row):
    """With every choice of which operands are batched."""
    for call in row.calls[:4]:
        arrays = operands(row, call, row.dtypes[0])
        graph = graph_of(row, arrays)
        for flags in list(itertools.product((False, True), repeat=len(arrays)))[1:]:
            other = [np.asarray(np.flip(x)) if flag else x for x, flag in zip(arrays, flags, strict=True)]
            stacked = [np.stack([x, y, x]) if flag else x for x, y, flag in zip(arrays, other, flags, strict=True)]
            inputs = [placeholder(Abstract.of(x)) for x in stacked]
            batched = Graph(inputs, [spread(x, 3) for x in batch(graph, list(map(Lane, inputs, flags)), 3)])
            verify(batched)
            each = [Interpreter(graph)(*example) for example in (arrays, other, arrays)]
            for got, *wanted in zip(Interpreter(batched)(*stacked), *each, strict=True):
                assert_close(got, np.stack(wanted))


def pulled_back(graph, rng):
    """The gradient of a weighted sum of sines of the outputs. The sines give even a linear graph curvature."""
    ends = [x for x in graph.outputs if x.dtype.is_float]
    weights = [rng.uniform(-1, 1, x.shape) for x in ends]
    seeds = [p.Cos()(x) * x.like(w) for x, w in zip(ends, weights, strict=True)]
    sources = [x for x in graph.inputs if x.dtype.is_float]
    found = p.gradients(ends, seeds, sources)
    forward = Interpreter(Graph(graph.inputs, ends))

    def total(arrays):
        return sum(np.vdot(w, np.sin(y)) for w, y in zip(weights, forward(*arrays), strict=True))

    return total, Graph(graph.inputs, [part or p.zeros(x.type) for x, part in zip(sources, found, strict=True)])


@pytest.mark.parametrize("row", [row for row in ROWS if "float64" in row.dtypes and row.has_derivative], ids=str)
def test_derivatives_match_finite_differences(row):
    rng, step = np.random.default_rng(2), 1e-6
    for call in row.calls:
        arrays = operands(row, call, "float64")
        graph, moving = graph_of(row, arrays), [k for k, x in enumerate(arrays) if x.dtype == np.float64]
        for order in (1, 2):
            total, graph = pulled_back(graph, rng)
            verify(graph)
            for k, gradient in zip(moving, Interpreter(graph)(*arrays), strict=True):
                direction = rng.uniform(-1, 1, arrays[k].shape)
                ahead, behind = (
                    total([*arrays[:k], np.asarray(arrays[k] + h * direction), *arrays[k + 1 :]]) for h in (step, -step)
                )
                assert gradient.shape == arrays[k].shape
                slope = (ahead - behind) / (2 * step)
                assert np.vdot(gradient, direction) == pytest.approx(slope, rel=2e-5, abs=1e-6), f"order {order}"


@pytest.mark.parametrize("row", [row for row in ROWS if "float32" in row.dtypes and row.calls[0]], ids=str)
def test_compiled_derivative_matches_interpreted(row):
    arrays = operands(row, row.calls[0], "float32")
    _, graph = pulled_back(graph_of(row, arrays), np.random.default_rng(2))
    for got, want in zip(compiled(graph)(*arrays), Interpreter(graph)(*arrays), strict=True):
        assert_close(got, want, slack=5)


@pytest.mark.parametrize(
    ("build", "point", "slope"),
    [
        (p.ReLU(), [0.0], [0.0]),
        (p.Abs(), [0.0], [0.0]),
        (lambda x: p.Maximum()(x, x.like(1)), [1.0], [0.5]),
        (p.ReduceMax((0,)), [3.0, 1.0, 3.0], [0.5, 0.0, 0.5]),
        (p.ReduceProd((0,)), [2.0, 0.0, 3.0], [0.0, 6.0, 0.0]),
        (p.ReduceProd((0,)), [2.0, 0.0, 0.0], [0.0, 0.0, 0.0]),
        (lambda x: p.Pow()(x, x.like(0)), [0.0], [0.0]),
        (lambda x: p.Pow()(x.like(0), x), [2.0], [0.0]),
        (lambda x: p.StopGradient()(x) * x, [3.0], [3.0]),
        (lambda x: p.cast(p.cast(x, dtypes.float16), dtypes.float64), [3.0], [1.0]),
        (lambda x: p.cast(p.cast(x, dtypes.int32), dtypes.float64) * x, [3.5], [3.0]),
    ],
)
def test_derivatives_at_kinks(build, point, slope):
    def gradient(x):
        y = build(x)
        return p.gradients([y], [p.full(y.type, 1)], [x])

    x = np.array(point)
    assert Interpreter(Graph.trace(gradient, [Abstract.of(x)]))(x)[0].tolist() == slope


@pytest.mark.parametrize("index", [5, -6, 2**40])
def test_a_bad_index_raises_in_compiled_code(index):
    arrays = np.arange(5.0), np.array([1, index])
    graph = Graph.trace(lambda x, i: [p.Gather(0)(x, p.CheckIndex(5, True, "take")(i))], map(Abstract.of, arrays))
    with pytest.raises(IndexError, match=rf"'take', the index {index} is out of range"):
        compiled(graph)(*arrays)


@pytest.mark.parametrize("kind", [p.Gather, p.ScatterAdd, p.ScatterUpdate])
def test_unchecked_indices_stay_inside_their_tensor(kind):
    arrays = [np.arange(5.0), np.array([-(2**40), 2**40]), *[np.array([7.0, 9.0])] * (kind is not p.Gather)]
    graph = Graph.trace(lambda *operands: [kind(0)(*operands)], map(Abstract.of, arrays))
    assert_close(compiled(graph)(*arrays)[0], Interpreter(graph)(*arrays)[0])


def f32(*shape):
    return Abstract(shape, dtypes.float32)


WINDOW = p.Window((3, 3), (1, 1), ((0, 0), (0, 0)), (1, 1))


@pytest.mark.parametrize(
    ("prim", "types", "error", "words"),
    [
        (p.Add(), [f32(2, 3), f32(4)], ValueError, r"'Add'.*\(2, 3\) and \(4,\)"),
        (p.Add(), [f32(2), Abstract((2,), dtypes.int32)], TypeError, "'Add'.*Float32.*Int32"),
        (p.Exp(), [Abstract((2,), dtypes.int32)], TypeError, "'Exp'.*Int32"),
        (p.MatMul(), [f32(2, 3), f32(4, 5)], ValueError, r"'MatMul'.*\(2, 3\) and \(4, 5\)"),
        (p.MatMul(), [f32(2, 1, 3), f32(3, 3, 5)], ValueError, "batch"),
        (p.Reshape((4,)), [f32(2, 3)], ValueError, r"\(2, 3\).*\(4,\)"),
        (p.Transpose((0, 0)), [f32(2, 3)], ValueError, "order"),
        (p.BroadcastTo((3,)), [f32(2, 3)], ValueError, "broadcast"),
        (p.Slice(((1, 3, 1),)), [f32(3)], ValueError, "leave the shape"),
        (p.Concat(0), [f32(2, 3), f32(2, 4)], ValueError, r"\(2, 3\) and \(2, 4\)"),
        (p.ReduceMax((0,)), [f32(0, 3)], ValueError, "no element"),
        (p.Conv(WINDOW, 1), [f32(1, 2, 5, 5), f32(4, 3, 3, 3)], ValueError, "3 channels"),
        (p.Conv(WINDOW, 1), [f32(1, 3, 2, 5), f32(4, 3, 3, 3)], ValueError, "window"),
        (p.CheckIndex(3, True, "take"), [f32(2)], TypeError, "'take'.*integers"),
    ],
)
def test_operands_that_do_not_fit_are_named(prim, types, error, words):
    with pytest.raises(error, match=words):
        prim.infer(*types)


@pytest.mark.parametrize("spoiler", [0.5, np.nan, np.inf])
def test_a_large_convolution_spoils_only_the_windows_that_see_a_bad_number(spoiler):
    """Large enough for a fast algorithm, whose tiles mix their elements."""
    rng = np.random.default_rng(0)
    image, filters = (random_array(rng, x, dtypes.float32, (-0.5, 0.5)) for x in [(3, 48, 27, 30), (72, 48, 3, 3)])
    image[1, 5, 9, 29] = spoiler

    def trace(image, filters):
        y = p.Conv(WINDOW._replace(padding=((1, 1), (1, 1))), 1)(image, filters)
        return [y, *p.gradients([y], [p.Tanh()(y) * 0.1], [image, filters])]

    graph = Graph.trace(trace, map(Abstract.of, (image, filters)))
    got, want = compiled(graph)(image, filters), Interpreter(graph)(image, filters)
    for pair in zip(got, want, strict=True):
        assert_close(*pair, slack=10)
