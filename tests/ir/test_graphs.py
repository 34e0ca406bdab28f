"""Graphs, the interpreter, the verifier and the rewrite engine."""

import numpy as np
import pytest

from sporeling import primitives as p
from sporeling.ir import (
    Abstract,
    Graph,
    Interpreter,
    Node,
    Origin,
    Rules,
    SymbolicDim,
    constant,
    dtypes,
    originating,
    placeholder,
    verify,
)
from sporeling.ir.verify import InvalidGraph
from sporeling.primitives.control import Effect

VECTOR = Abstract((3,), dtypes.float32)
X = np.array([1, 2, 3], np.float32)


def names(graph):
    return [node.prim.name for node in graph.nodes]


def test_a_cut_ends_at_the_nodes_outside():
    x = placeholder(VECTOR)
    middle = p.Exp()(x)
    graph = Graph.cut([-middle * x], lambda node: node is middle)
    assert graph.inputs == (x, middle)
    assert names(graph) == ["Neg", "Mul"]


def test_symbols_are_bound_by_the_arguments():
    n = SymbolicDim.fresh()
    graph = Graph.trace(lambda x: [p.mean(p.reshape(x, (2 * n,)), (0,))], [VECTOR.with_shape((n, 2))])
    for rows in (1, 4):
        x = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
        assert Interpreter(graph)(x) == Interpreter(graph.bind({n.symbol: rows}))(x) == [x.mean()]


def test_long_graphs_need_no_recursion():
    def chain(x):
        y = x
        for _ in range(5000):
            y = -y
        return [y, *p.gradients([y], [x], [x])]

    graph = Rules("none")(Graph.trace(chain, [VECTOR]))
    verify(graph)
    np.testing.assert_array_equal(Interpreter(graph)(X), [X, X])


def test_an_error_in_the_data_names_the_line_that_made_the_node():
    with originating(Origin.here()):  # this very line
        graph = Graph.trace(lambda i: [p.CheckIndex(2, False, "pick")(i)], [VECTOR.with_dtype(dtypes.int32)])
    with pytest.raises(IndexError, match=r"(?s)index 2 is out of range.*test_graphs.py.*this very line"):
        Interpreter(graph)(X.astype(np.int32))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda x: Graph([x], [x + placeholder(VECTOR)]), "not among the inputs"),
        (lambda x: Graph([x, x], [x]), "twice"),
        (lambda x: Graph([x], [Node(p.Neg(), (x,), VECTOR.with_shape((4,)), Origin())]), "should have the type"),
        (lambda x: Graph([x], [Node(p.Not(), (x,), VECTOR, Origin())]), "do not fit"),
        (lambda x: Graph([x], [p.Softmax((0,))(x)]), "not expanded"),
        (lambda x: Graph([x], p.scan(lambda step: [step * x], [], [x])), "not among the inputs"),
    ],
)
def test_the_verifier_finds(make, words):
    with pytest.raises(InvalidGraph, match=words):
        verify(make(placeholder(VECTOR)), executable=True)


@pytest.fixture
def lowering():
    rules = Rules("lowering")
    rules.rule(p.Sub)(lambda node: node.inputs[0] + -node.inputs[1])
    rules.rule(p.Neg)(lambda node: node.inputs[0] * -1)
    return rules


def test_rules_apply_to_what_other_rules_made(lowering):
    graph = lowering(Graph.trace(lambda a, b: [a - b], [VECTOR] * 2))
    assert names(graph) == ["Constant", "Mul", "Add"]
    np.testing.assert_array_equal(Interpreter(graph)(X, 3 * X), [-2 * X])


def test_rules_reach_into_regions(lowering):
    graph = lowering(Graph.trace(lambda x: p.scan(lambda step: [-step], [], [x]), [VECTOR]))
    assert names(graph.nodes[0].prim.body) == ["Constant", "Mul"]


def test_a_replacement_inherits_the_origin(lowering):
    with originating(origin := Origin.here()):
        graph = Graph.trace(lambda a, b: [a - b], [VECTOR] * 2)
    assert {node.origin for node in lowering(graph).nodes} == {origin}


def test_a_rule_may_not_change_the_type():
    rules = Rules("wrong")
    rules.rule(p.Neg)(lambda node: p.cast(node.inputs[0], dtypes.int32))
    with pytest.raises(AssertionError, match="turned"):
        rules(Graph.trace(lambda x: [-x], [VECTOR]))


def test_equal_nodes_merge_and_dead_ones_go():
    x = placeholder(VECTOR)
    graph = Rules("none")(Graph([x], [p.Exp()(x) + p.Exp()(x)], unused=[p.Sin()(x)]))
    assert names(graph) == ["Exp", "Add"]


def test_zeros_of_different_sign_do_not_merge():
    graph = Rules("none")(Graph([], [constant(0.0, dtypes.float32), constant(-0.0, dtypes.float32)]))
    assert np.signbit(Interpreter(graph)()).tolist() == [False, True]


def test_equal_effects_do_not_merge():
    seen = []
    effect = Effect(seen.append, "Append")
    Interpreter(Rules("none")(Graph.trace(lambda x: [effect(x, x), effect(x, x)], [VECTOR])))(X)
    assert len(seen) == 2
