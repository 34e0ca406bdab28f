"""What the optimizer removes, and that it changes no result."""

import numpy as np
import pytest

from sporeling import primitives as p
from sporeling.compiler.passes.expand import expand
from sporeling.compiler.passes.prune import prune
from sporeling.compiler.passes.simplify import simplify
from sporeling.ir import Abstract, Constant, Graph, Interpreter, dtypes, verify

X = np.array([[np.nan, np.inf, -0.0, 0.0], [1.5, -2, 3, -np.inf]], np.float32)


def gradient_of_halves(x):
    left, right = p.narrow(x, 1, 0, 2), p.narrow(x, 1, 2, 2)
    return p.gradients([left, right], [right, left], [x])[0]


def gradient_of_overlapping_slices(x):
    left, right = p.narrow(x, 1, 0, 3), p.narrow(x, 1, 1, 3)
    return p.gradients([left, right], [right, left], [x])[0]


SIMPLIFICATIONS = {
    "markers": (lambda x: p.StopGradient()(p.Identity()(x)), []),
    "two transposes": (lambda x: p.swap_axes(p.swap_axes(x)), []),
    "two reshapes": (lambda x: p.reshape(p.reshape(x, (8,)), (4, 2)), ["Reshape"]),
    "whole slice": (lambda x: p.narrow(x, 1, 0, 4), []),
    "reversed slice": (lambda x: p.flip(x, [1]), ["Slice"]),
    "two negations": (lambda x: p.Neg()(-x), []),
    "neutral operands": (lambda x: (x * 1 - 0) / p.full(x.type, 1), []),
    "square": (lambda x: p.Pow()(x, x.like(2)), ["Mul"]),
    "constants": (lambda x: x * p.Exp()(x.like(1) - 1), []),
    "broadcast": (lambda x: -p.broadcast_to(x, (3, 2, 4)), ["Neg", "BroadcastTo"]),
    "times zero, which keeps NaN": (lambda x: x * 0, ["Mul"]),
    "minus itself, which keeps NaN": (lambda x: x - x, ["Sub"]),
    "plus zero, which changes -0": (lambda x: x + 0, ["Add"]),
    "minus minus zero, which changes -0": (lambda x: x - -0.0, ["Sub"]),
    "a cast that rounds": (lambda x: p.cast(p.cast(x, dtypes.int32), dtypes.float32), ["Cast", "Cast"]),
    "the gradient of a split": (gradient_of_halves, ["Slice", "Slice", "Concat"]),
}


@pytest.mark.parametrize(("build", "left"), SIMPLIFICATIONS.values(), ids=SIMPLIFICATIONS)
def test_simplify(build, left):
    graph = Graph.trace(lambda x: [build(x)], [Abstract.of(X)])
    simpler = simplify(graph)
    verify(simpler)
    assert [node.prim.name for node in simpler.nodes if not isinstance(node.prim, Constant)] == left
    (got,), (want,) = Interpreter(simpler)(X), Interpreter(graph)(X)
    np.testing.assert_array_equal(got, want)
    if "Concat" not in left:  # there, the sum with padding would have lost the sign of a zero
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def test_overlapping_slices_are_still_summed():
    graph = simplify(Graph.trace(lambda x: [gradient_of_overlapping_slices(x)], [Abstract((1, 4), dtypes.float32)]))
    assert Interpreter(graph)(np.array([[1, 2, 4, 8]], np.float32))[0].tolist() == [[2, 5, 10, 4]]


def test_a_bad_constant_index_is_left_for_run_time():
    graph = simplify(Graph([], [p.CheckIndex(2, False, "pick")(Constant(np.array(7))())]))
    with pytest.raises(IndexError):
        Interpreter(graph)()


def test_half_precision_sums_are_wide():
    x = np.ones(5000, np.float16)
    graph = expand(Graph.trace(lambda x: [p.ReduceSum((0,))(x)], [Abstract.of(x)]))
    assert [node.dtype for node in graph.nodes if node.prim.name == "ReduceSum"] == [dtypes.float32]
    assert Interpreter(graph)(x)[0].tolist() == [5000]


def test_a_loop_keeps_only_the_records_that_are_read():
    def run(start, steps):
        return p.scan(lambda total, x: [p.Tanh()(total * x), total + x, total - x], [start], [steps])[2:]

    arrays = np.ones(4, np.float32), np.arange(8, dtype=np.float32).reshape(2, 4)
    graph = Graph.trace(run, map(Abstract.of, arrays))
    pruned = prune(graph)
    verify(pruned)
    assert len(pruned.nodes[0].prim.body.outputs) == 2
    np.testing.assert_array_equal(Interpreter(pruned)(*arrays), Interpreter(graph)(*arrays))
