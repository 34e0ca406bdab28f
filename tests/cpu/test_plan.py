"""What is fused, and what memory is used."""

import numpy as np
import pytest

from sporeling import primitives as p
from sporeling.compiler.pipeline import compile_graph
from sporeling.ir import Abstract, Graph, dtypes
from sporeling.runtime.backend import Ownership
from sporeling.tensor import Buffer


def program(function, *shapes, **ownership):
    types = [shape if isinstance(shape, Abstract) else Abstract(shape, dtypes.float32) for shape in shapes]
    return compile_graph(Graph.trace(function, types), Ownership(**{k: frozenset(v) for k, v in ownership.items()}))


def buffers(*arrays):
    return [Buffer.copy_of(array) for array in arrays]


def test_softmax_and_layer_norm_are_one_kernel_and_need_no_arena():
    def both(x, gain):
        return [p.Softmax((1,))(p.Normalize((1,), 1e-5)(x, gain, gain))]

    compiled = program(both, (300, 200), (200,))
    assert (len(compiled.kernels), compiled.arena_bytes) == (1, 0)


def test_fusion_sees_through_reshapes():
    def layer(x, w, residual):
        return [p.Tanh()(p.reshape(p.MatMul()(x, w), (4, 8, 16))) + residual]

    assert [x.name for x in program(layer, (32, 9), (9, 16), (4, 8, 16)).kernels] == ["MatMul_Tanh_Add"]


def test_a_chain_needs_two_buffers_however_long_it_is():
    def chain(x, w):
        for _ in range(20):
            x = p.Tanh()(p.MatMul()(x, w))
        return [x]

    assert program(chain, (64, 16), (16, 16)).arena_bytes == 2 * 64 * 16 * 4


def test_a_donated_weight_is_updated_in_place_after_its_last_use():
    def step(w, x):
        return [w - p.MatMul()(p.swap_axes(x), x), p.MatMul()(x, w)]

    w, x = np.arange(36, dtype=np.float32).reshape(6, 6), np.ones((4, 6), np.float32)
    for order in (1, -1):
        arguments = buffers(w, x)
        new, y = program(lambda w, x, order=order: step(w, x)[::order], w.shape, x.shape, donated=[0])(arguments)[
            ::order
        ]
        np.testing.assert_array_equal(new.array, w - 4)
        np.testing.assert_array_equal(y.array, x @ w)
    arguments = buffers(w, x)
    assert program(lambda w, x: step(w, x)[:1], w.shape, x.shape, donated=[0])(arguments)[0] is arguments[0]


def test_a_bad_index_leaves_donated_buffers_alone():
    def step(w, x):
        doubled = w * 2
        rows = p.CheckIndex(4, False, "pick")(p.cast(p.MatMul()(x, doubled), dtypes.int32))
        return [doubled, p.Gather(0)(x, rows)]

    arguments = buffers(np.ones((4, 4), np.float32), np.ones((4, 4), np.float32))
    with pytest.raises(IndexError, match="index 8 is out of range"):
        program(step, (4, 4), (4, 4), donated=[0])(arguments)
    assert (arguments[0].array == 1).all()


def test_a_weight_is_packed_once_and_again_after_it_is_overwritten():
    x, w = buffers(np.ones((8, 40), np.float32), np.ones((40, 40), np.float32))
    dense = program(lambda x, w: [p.MatMul()(x, p.swap_axes(w))], (8, 40), (40, 40), weights=[1])
    assert [kernel.name for kernel in dense.kernels] == ["MatMul"]
    assert (dense([x, w])[0].array == 40).all()
    (w,) = program(lambda w: [w * 3], (40, 40), donated=[0])([w])
    assert (dense([x, w])[0].array == 120).all()


def test_equal_layers_with_different_constants_keep_their_own():
    def layers(x, w):
        return [p.MatMul()(x * 0 + k, w) * k for k in (2.0, 3.0, 2.5)]

    got = program(layers, (5, 4), (4, 3))(buffers(np.ones((5, 4), np.float32), np.ones((4, 3), np.float32)))
    assert [np.unique(x.array).item() for x in got] == [16, 36, 25]
