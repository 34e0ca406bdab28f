"""Random small graphs, compiled against interpreted. SPORELING_TEST_EXAMPLES sets how many."""

import math
import os

import numpy as np
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from primitives.harness import compiled, random_array

from sporeling import primitives as p
from sporeling.ir import Abstract, Graph, Interpreter, constant, dtypes, placeholder
from sporeling.ir.printer import render
from sporeling.runtime.backend import Ownership

EXAMPLES = int(os.environ.get("SPORELING_TEST_EXAMPLES", "100"))
SIZES = (1, 2, 3, 5, 7, 16, 17, 33, 70)
LARGEST = 40_000  # elements; enough for a back end to use its threads


class Builder:
    """Grows a graph one operation at a time.

    The operations are continuous or act on exact inputs, so rounding cannot flip a result, and tanh keeps values small.
    """

    def __init__(self, rng):
        self.rng, self.inputs, self.arrays, self.values = rng, [], [], []
        self.dtype = self.pick([dtypes.float32] * 4 + [dtypes.float64, dtypes.int32])

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def size(self):
        return 0 if self.rng.random() < 0.02 else self.pick(SIZES)

    def input(self, shape, dtype=None, domain=(-2, 2)):
        array = random_array(self.rng, shape, dtype or self.dtype, domain)
        if array.size < 50 and self.rng.random() < 0.15:
            return constant(array, dtype or self.dtype)
        self.arrays.append(array)
        self.inputs.append(placeholder(Abstract.of(array)))
        return self.inputs[-1]

    def partner(self, x):
        """A value that broadcasts to the shape of `x`: an earlier one, or a new input."""
        fitting = [y for y in self.values if y.ndim <= x.ndim and all(
            m in (1, n) for m, n in zip(y.shape[::-1], x.shape[::-1], strict=False)
        )]  # fmt: skip
        if fitting and self.rng.random() < 0.6:
            return self.pick(fitting)
        return self.input([self.pick([n, n, 1]) for n in x.shape[self.rng.integers(x.ndim + 1) :]])

    def axes(self, x):
        return tuple(k for k in range(x.ndim) if self.rng.random() < 0.5) or (x.ndim - 1,)

    def spans(self, x):
        spans = []
        for n in x.shape:
            step = self.pick([1, 1, 1, 2, -1, -3])
            taken = range(n)[self.pick([None, None, 1]) : self.pick([None, None, -1])][::step]
            spans.append((taken[0] if taken else 0, len(taken), step))
        return tuple(spans)

    def tamed(self, x):
        return p.Tanh()(x * 0.25) if x.dtype.is_float else x

    def unary(self, x):
        smooth = [p.Sin(), p.Cos(), p.Tanh(), p.Sigmoid(), p.Erf(), p.GeLU(True)] if x.dtype.is_float else []
        return self.pick([p.Neg(), p.Abs(), p.ReLU(), p.Identity(), *smooth])(x)

    def binary(self, x):
        prim = self.pick([p.Add(), p.Sub(), p.Mul(), p.Maximum(), p.Minimum()])
        result = prim(*(x, self.partner(x))[:: self.pick([1, -1])])
        return self.tamed(result) if isinstance(prim, p.Mul) else result

    def select(self, x):
        keep = self.pick([self.input(x.shape, dtypes.bool_), self.input(x.shape[-1:]) > 0])
        return p.Select()(keep, x, self.partner(x))

    def transpose(self, x):
        return p.Transpose(tuple(self.rng.permutation(x.ndim).tolist()))(x)

    def reshape(self, x):
        k = int(self.rng.integers(x.ndim))
        merged = (*x.shape[:k], math.prod(x.shape[k : k + 2]), *x.shape[k + 2 :])
        return p.Reshape(self.pick([merged, x.shape[::-1], (*x.shape[:k], 1, *x.shape[k:])]))(x)

    def broadcast(self, x):
        return p.BroadcastTo((*[2] * self.pick([0, 1]), *(self.pick([1, 3]) if n == 1 else n for n in x.shape)))(x)

    def slice(self, x):
        return p.Slice(self.spans(x))(x)

    def update(self, x):
        part = p.Slice(spans := self.spans(x))(x)
        return p.UpdateSlice(spans)(x, self.pick([-part, p.broadcast_to(self.partner(part), part.shape)]))

    def pad(self, x):
        base = p.zeros(x.type.with_shape(n + 2 for n in x.shape))
        return p.UpdateSlice(tuple((self.pick([0, 1, 2]), n, 1) for n in x.shape))(base, x)

    def concat(self, x):
        other = p.broadcast_to(self.partner(x), x.shape)
        return p.Concat(int(self.rng.integers(x.ndim)))(*(x, other)[:: self.pick([1, -1])])

    def reduce(self, x):
        kind = self.pick([p.ReduceSum] + [p.ReduceMax, p.ReduceMin] * (0 not in x.shape))
        return self.tamed(kind(self.axes(x))(x))

    def normalise(self, x):
        return self.pick([p.Softmax, p.LogSoftmax])(self.axes(x))(x) if x.dtype.is_float else x

    def matmul(self, x):
        if x.ndim < 2:
            return x
        batch = self.pick([(), x.shape[:-2]])
        plain, swapped = (*batch, x.shape[-1], self.size()), (*batch, self.size(), x.shape[-1])
        match self.rng.integers(4):
            case 0:
                other = p.swap_axes(self.input(swapped))
            case 1:
                other = p.swap_axes(x)
            case _:
                other = self.input(plain)
        return self.tamed(p.MatMul()(x, other))

    def index(self, x):
        axis = int(self.rng.integers(x.ndim))
        if not x.shape[axis]:
            return x
        indices = self.input([self.size()], dtypes.int64, (0, x.shape[axis] - 1))
        picked = p.Gather(axis)(x, indices)
        return self.pick([picked, p.ScatterAdd(axis)(x, indices, picked), p.ScatterUpdate(axis)(x, indices, -picked)])

    def convolve(self, x):
        if x.ndim != 4 or not x.dtype.is_float or 0 in x.shape[1:]:
            return x
        size, stride = self.pick([1, 3]), self.pick([1, 2])
        window = p.Window((size, size), (stride, stride), ((size // 2,) * 2,) * 2, (1, 1))
        groups = self.pick([1, 1, x.shape[1]])
        filters = self.input((groups * self.pick(SIZES[: 1 if groups > 1 else None]), x.shape[1] // groups, size, size))
        return self.tamed(p.Conv(window, groups)(x, filters))

    def graph(self, length):
        shape = [self.size() for _ in range(self.rng.integers(1, 5))]
        while math.prod(shape) > LARGEST:
            shape[int(np.argmax(shape))] = 3
        self.values.append(self.input(shape))
        steps = [self.unary, self.binary, self.binary, self.binary, self.select, self.transpose, self.reshape]
        steps += [self.broadcast, self.slice, self.update, self.pad, self.concat, self.reduce, self.reduce]
        steps += [self.normalise, self.matmul, self.matmul, self.index, self.convolve]
        for _ in range(length):
            x = self.pick([self.values[-1], self.values[-1], self.pick(self.values)])
            if x.ndim and (y := self.pick(steps)(x)).ndim <= 5 and y.type.size <= 4 * LARGEST:
                self.values.append(y)
        outputs = [self.values[-1], *(self.pick(self.values) for _ in range(self.rng.integers(3)))]
        return Graph(self.inputs, outputs)


CHANNELS = (1, 3, 8, 16, 24, 33, 64)


class NetworkBuilder(Builder):
    """The patterns that a back end looks for: convolutions with their epilogues, pooling, norms and attention."""

    def weights(self, *shape):
        scale = math.prod(shape[1:]) ** -0.5
        return self.input(shape, domain=(-scale, scale))

    def window(self, x, sizes):
        size = (
            tuple(min(n, self.pick(sizes)) for n in x.shape[2:]) if self.rng.random() < 0.2 else (self.pick(sizes),) * 2
        )
        stride, dilation = self.pick([1, 1, 1, 2]), self.pick([1] * 7 + [2])
        reach = [(n - 1) * dilation + 1 for n in size]
        is_padded = self.rng.random() < 0.7 or any(r > n for r, n in zip(reach, x.shape[2:], strict=True))
        padding = tuple(((r - 1) // 2, r // 2) if is_padded else (0, 0) for r in reach)
        return p.Window(size, (stride, stride), padding, (dilation, dilation))

    def convolve(self, x):
        window, channels = self.window(x, [1, 3, 3, 3, 5]), x.shape[1]
        groups = self.pick([1, 1, 1, channels, math.gcd(channels, 2)])
        count = groups * self.pick(CHANNELS[: None if groups < 3 else 1])
        y = p.Conv(window, groups)(x, self.weights(count, channels // groups, *window.size))
        return self.pick([y, y + self.input((count, 1, 1))])

    def pool(self, x):
        # The keys are exact, since rounding could otherwise choose another of two nearly equal ones.
        window = self.window(x, [2, 3])._replace(dilation=(1, 1), padding=((0, 0), (0, 0)))
        return p.MaxPool(window)(self.input(x.shape), x) if min(x.shape[2:]) >= 3 else x

    def normalise(self, x):
        axes, along = self.pick([((0, 2, 3), (x.shape[1], 1, 1)), ((3,), x.shape[3:]), ((1, 2, 3), x.shape[1:])])
        return p.Normalize(axes, 0.1)(x, self.input(along), self.input(along))

    def activate(self, x):
        return self.pick([p.Tanh(), p.GeLU(True), p.Sigmoid(), lambda x: p.ReLU()(x) * x])(x)

    def residual(self, x):
        return x + self.pick([y for y in self.values if y.shape == x.shape])

    def dense(self, x):
        width = self.pick(SIZES)
        return p.MatMul()(x, p.swap_axes(self.weights(width, x.shape[-1]))) + self.input((width,))

    def attend(self, x):
        x = self.pick([x, p.swap_axes(x, 1, 2)])
        scores = p.MatMul()(x, p.swap_axes(p.Sin()(x))) * x.shape[-1] ** -0.5
        if self.rng.random() < 0.5:
            place = p.Iota(x.shape[2])()
            scores = scores + p.cast(p.reshape(place, (x.shape[2], 1)) < place, x.dtype) * -1e9
        return p.MatMul()(p.Softmax((3,))(scores), x)

    def graph(self, length):
        self.dtype = self.pick([dtypes.float32] * 4 + [dtypes.float64])
        extent = [self.pick([1, 4, 7, 8, 13, 16, 28])] * 2 if self.rng.random() < 0.7 else self.rng.integers(1, 20, 2)
        self.values.append(self.input((self.pick([1, 2, 5]), self.pick(CHANNELS), *map(int, extent))))
        steps = [self.convolve] * 4 + [self.activate] * 2
        steps += [self.pool, self.normalise, self.residual, self.dense, self.attend]
        for _ in range(length):
            self.values.append(self.pick(steps)(self.values[-1]))
        outputs = self.values[-1:]
        if self.rng.random() < 0.6:
            outputs += filter(None, p.gradients(outputs, [self.input(outputs[0].shape)], self.inputs[:-1]))
        return Graph(self.inputs, outputs)


def assert_near(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    tolerance = {"float32": 1e-3, "float64": 1e-10}.get(got.dtype.name, 0)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max(initial=1))


def assert_compiles_alike(builder, length):
    graph = builder.graph(length)
    roles = [builder.pick(["plain", "donated", "weight"]) for _ in graph.inputs]
    note(f"{render(graph)}{roles}")
    donated, weights = (frozenset(k for k, x in enumerate(roles) if x == role) for role in ("donated", "weight"))
    run = compiled(graph, Ownership(donated, weights))
    # The second call has other values, so nothing may be left over from the first: not even a packed weight.
    for arrays in (builder.arrays, [np.flip(array).copy() for array in builder.arrays]):
        for got, want in zip(run(*arrays), Interpreter(graph)(*arrays), strict=True):
            assert_near(got, want)


@settings(phases=[Phase.generate], max_examples=EXAMPLES)
@given(length=st.integers(1, 12), seed=st.integers(0, 2**32))
def test_random_graphs(length, seed):
    assert_compiles_alike(Builder(np.random.default_rng([seed, length])), length)


@settings(phases=[Phase.generate], max_examples=EXAMPLES // 4)
@given(length=st.integers(1, 6), seed=st.integers(0, 2**32))
def test_random_networks_and_their_gradients(length, seed):
    assert_compiles_alike(NetworkBuilder(np.random.default_rng([seed, length])), length)
