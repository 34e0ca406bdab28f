"""Each way to convolve, at sizes that reach its blocking and its threads, against the interpreter."""

import numpy as np
import pytest
from primitives.harness import compiled

from sporeling import primitives as p
from sporeling.compiler.pipeline import compile_graph
from sporeling.ir import Abstract, Graph, Interpreter, dtypes
from sporeling.runtime.backend import Ownership

# (image, output channels, size, stride, padding, dilation, groups)
CASES = {
    "first layer": ((5, 3, 19, 23), 10, 5, 1, (2, 2), 1, 1),
    "few channels out": ((3, 40, 12, 13), 2, 3, 1, (1, 1), 1, 1),
    "few channels in, strided": ((3, 3, 18, 16), 70, 4, 2, (1, 1), 1, 1),
    "strided": ((3, 20, 17, 16), 37, 3, 2, (1, 1), 1, 1),
    "stride past the window": ((2, 9, 14, 11), 5, 2, 3, (0, 1), 1, 1),
    "pointwise": ((16, 24, 16, 16), 50, 1, 1, (0, 0), 1, 1),
    "pointwise, strided": ((4, 33, 9, 9), 17, 1, 2, (0, 0), 1, 1),
    "dilated": ((2, 8, 15, 15), 8, 3, 2, (3, 2), 2, 1),
    "grouped": ((3, 12, 10, 10), 18, 3, 1, (1, 1), 1, 3),
    "depthwise": ((6, 45, 13, 12), 45, 3, 2, (1, 1), 1, 45),
    "depthwise, wide window": ((2, 7, 12, 12), 7, 5, 1, (2, 1), 2, 7),
    "channel multiplier": ((2, 5, 8, 8), 10, 3, 1, (0, 0), 1, 5),
    "long sum": ((2, 700, 5, 5), 70, 3, 2, (1, 1), 1, 1),
    "one axis": ((4, 6, 50), 9, 4, 2, (1, 2), 1, 1),
    "three axes": ((2, 4, 6, 7, 5), 6, 3, 1, (1, 1), 1, 2),
    "winograd": ((6, 64, 16, 16), 64, 3, 1, (1, 1), 1, 1),
    "winograd, ragged": ((3, 43, 23, 18), 150, 3, 1, (0, 3), 1, 1),
    "winograd, deep": ((2, 300, 8, 8), 141, 3, 1, (1, 1), 1, 1),
}


def problem(image, outputs, size, stride, padding, dilation, groups):
    rank, rng = len(image) - 2, np.random.default_rng(0)
    conv = p.Conv(p.Window(*((x,) * rank for x in (size, stride, padding, dilation))), groups)
    shapes = [image, (outputs, image[1] // groups, *[size] * rank)]
    shapes.append(conv.response_shape(*shapes))
    return conv, [rng.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize("case", CASES)
def test_convolution_and_gradients_with_epilogues(case):
    conv, arrays = problem(*CASES[case])

    def layer(x, w, dy):
        y, pixels = conv(x, w), (0, *range(2, x.ndim))
        dx, dw = conv.vjp(dy, y, x, w)
        return [p.ReLU()(y + dy), p.ReduceSum(pixels)(y * y), p.masked(dx, x > 0), p.ReduceSum(pixels)(dx * dx), w - dw]

    graph = Graph.trace(layer, map(Abstract.of, arrays))
    for ownership in (Ownership(donated=frozenset({1, 2})), Ownership(weights=frozenset({1}))):
        for got, want in zip(compiled(graph, ownership)(*arrays), Interpreter(graph)(*arrays), strict=True):
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())


def test_winograd_keeps_an_infinity_to_its_own_windows():
    conv, (x, w, _) = problem(*CASES["winograd, ragged"])
    x[0, 5, 7, 8], x[1, 0, 0, 0], x[2, 42, 22, 17] = np.inf, np.nan, -np.inf
    graph = Graph.trace(lambda x, w: [conv(x, w)], map(Abstract.of, (x, w)))
    np.testing.assert_allclose(compiled(graph)(x, w)[0], Interpreter(graph)(x, w)[0], atol=1e-3)


def test_winograd_can_be_turned_off(monkeypatch):
    conv, arrays = problem(*CASES["winograd"])
    x, w = (np.round(3 * array) for array in arrays[:2])
    graph = Graph.trace(lambda x, w: [conv(x, w)], map(Abstract.of, (x, w)))
    (exact,) = Interpreter(graph)(x, w)
    assert not np.array_equal(compiled(graph)(x, w)[0], exact)
    monkeypatch.setenv("SPORELING_WINOGRAD", "0")
    np.testing.assert_array_equal(compiled(graph)(x, w)[0], exact)


def test_bias_and_relu_are_part_of_the_convolution():
    conv, (x, w, _) = problem(*CASES["strided"])
    types = [Abstract.of(x), Abstract.of(w), Abstract((len(w), 1, 1), dtypes.float32)]
    graph = Graph.trace(lambda x, w, bias: [p.ReLU()(conv(x, w) + bias)], types)
    kernels = [kernel.name for kernel in compile_graph(graph, Ownership()).kernels]
    assert [name for name in kernels if name not in ("Copy", "Transpose")] == ["Conv_Add_ReLU"]
