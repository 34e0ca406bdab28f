"""One table for every primitive: how to call it, and what NumPy or SciPy say that it gives."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, signal, special

from sporeling import primitives as p
from sporeling.ir import Abstract, Constant, Graph, Node, SymbolicDim, constant, dtypes, items, placeholder
from sporeling.ir.node import next_serial
from sporeling.primitives import control, custom, library
from sporeling.primitives.control_recursion import Recur, Recursive

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int32", "int64", "int8", "int16", "uint8", "uint16", "uint32", "uint64")
BITS = (*INTEGERS, "bool_")
REALS = FLOATS + INTEGERS
INEXACT = (*FLOATS, "complex64")
NUMBERS = (*REALS, "complex64")
ORDERED = (*REALS, "bool_")
ANY = (*NUMBERS, "bool_", "complex128")


@dataclass
class Row:
    """Each call lists the operands: a shape, to be filled at random, or an array, to be passed as it is."""

    build: Callable  # a primitive, or a function on nodes that gives a node or a list
    oracle: Callable  # on arrays, with floats as float64
    calls: list
    dtypes: tuple = FLOATS
    domain: tuple = (-2, 2)
    has_derivative: bool = True
    label: str = ""

    def __str__(self):
        return self.label or self.build.name

    def graph(self, types):
        def trace(*operands):
            result = self.build(*operands)
            if isinstance(result, Node):
                return items(result) if result.dtype is dtypes.TUPLE else [result]
            return result

        return Graph.trace(trace, types)


ONE = [[(3, 5)], [()], [(0, 3)], [(131,)]]
TWO = [[(3, 5), (3, 5)], [(), ()], [(0, 3), (3,)], [(2, 1, 3), (4, 1)], [(67,), ()], [(5, 1), (5, 19)]]
POSITIVE = (0.25, 3)


def unary(prim, oracle, kinds=INEXACT, **options):
    return Row(prim, oracle, ONE, kinds, **options)


def binary(prim, oracle, kinds=NUMBERS, **options):
    return Row(prim, oracle, TWO, kinds, **options)


def mask(*shape):
    return np.random.default_rng(1).random(shape) < 0.5


def cast(name):
    dtype = getattr(dtypes, name)
    exact = dtype.is_float and dtype.itemsize < 8  # rounding swamps a finite difference
    return unary(
        p.Cast(dtype), lambda x: x.astype(dtype.numpy), ORDERED, domain=(0, 100), label=f"Cast-{name}",
        has_derivative=not exact and dtype.family != "complex",
    )  # fmt: skip


ELEMENTWISE = [
    unary(p.Identity(), np.copy, ANY),
    unary(p.StopGradient(), np.copy, ANY, has_derivative=False),
    *map(cast, (*ORDERED, "complex64")),
    unary(p.Neg(), np.negative, NUMBERS),
    unary(p.Abs(), np.abs, REALS),
    unary(p.Sign(), np.sign, REALS),
    unary(p.Floor(), np.floor, FLOATS),
    unary(p.Round(), np.round, FLOATS),
    unary(p.ReLU(), lambda x: x * (x > 0), REALS),
    unary(p.Sqrt(), np.sqrt, domain=POSITIVE),
    unary(p.Exp(), np.exp),
    unary(p.Expm1(), special.expm1),
    unary(p.Log(), np.log, domain=POSITIVE),
    unary(p.Log1p(), special.log1p, domain=(-0.7, 9)),
    unary(p.Sin(), np.sin),
    unary(p.Cos(), np.cos),
    unary(p.Tanh(), np.tanh),
    unary(p.Sigmoid(), special.expit, FLOATS),
    unary(p.Erf(), special.erf, FLOATS),
    unary(p.Not(), np.invert, BITS),
    binary(p.Add(), np.add),
    binary(p.Sub(), np.subtract),
    binary(p.Mul(), np.multiply),
    binary(p.Div(), np.divide, INEXACT, domain=POSITIVE),
    binary(p.FloorDiv(), np.floor_divide, REALS, domain=(-9, 9), has_derivative=False),  # small divisors jump often
    binary(p.Mod(), np.mod, REALS, domain=(-9, 9), has_derivative=False),
    binary(p.FloorDiv(), np.floor_divide, ("float64",), domain=POSITIVE),
    binary(p.Mod(), np.mod, ("float64",), domain=POSITIVE),
    binary(p.Pow(), np.power, domain=POSITIVE),
    binary(p.Maximum(), np.maximum, ORDERED),
    binary(p.Minimum(), np.minimum, ORDERED),
    binary(p.Equal(), np.equal, ANY),
    binary(p.Less(), np.less, ORDERED),
    binary(p.LessEqual(), np.less_equal, ORDERED),
    binary(p.And(), np.bitwise_and, BITS, domain=(-99, 99)),
    binary(p.Or(), np.bitwise_or, BITS, domain=(-99, 99)),
    binary(p.Xor(), np.bitwise_xor, BITS, domain=(-99, 99)),
    binary(p.ShiftLeft(), np.left_shift, INTEGERS, domain=(0, 7)),
    binary(p.ShiftRight(), np.right_shift, INTEGERS, domain=(0, 7)),
    Row(p.Select(), np.where, [[mask(3, 5), (3, 5), (5,)], [mask(37, 1), (), (37, 9)], [mask(0), (), (0,)]], ANY),
]

SOURCES = [
    Row(Constant(np.arange(6.0).reshape(2, 3)), lambda: np.arange(6.0).reshape(2, 3), [[]], ("float64",)),
    Row(p.Iota(37), lambda: np.arange(37), [[]], ("int64",)),
    Row(p.DimValue(7), lambda: np.int64(7), [[]], ("int64",)),
]


def updated(key):
    def update(base, part):
        result = base.copy()
        result[key] = part
        return result

    return update


MOVES = [
    Row(p.Reshape((5, 1, 6)), lambda x: x.reshape(5, 1, 6), [[(2, 3, 5)], [(30,)]], ANY),
    Row(p.Transpose((2, 0, 1)), lambda x: np.moveaxis(x, 2, 0), [[(2, 3, 5)], [(3, 0, 2)], [(3, 17, 35)]], ANY),
    Row(p.BroadcastTo((2, 3, 19)), lambda x: x + np.zeros((2, 3, 19), x.dtype), [[(3, 1)], [()], [(19,)]], ANY),
    Row(p.Slice(((1, 2, 1), (6, 3, -2))), lambda x: x[1:3, 6:0:-2], [[(3, 7)], [(5, 19)]], ANY),
    Row(p.Slice(((0, 0, 1),)), lambda x: x[:0], [[(3,)], [(0,)]], ANY),
    Row(p.UpdateSlice(((1, 2, 1), (6, 3, -2))), updated(np.s_[1:3, 6:0:-2]), [[(3, 7), (2, 3)]], ANY),
    Row(p.UpdateSlice(((1, 2, 1), (2, 33, 1))), updated(np.s_[1:3, 2:35]), [[(4, 37), (2, 33)]], ANY),
    Row(p.Concat(1), lambda *parts: np.hstack(parts), [[(2, 3), (2, 0), (2, 19)], [(0, 2), (0, 1)], [(3, 1, 2)]], ANY),
    Row(p.Concat(0), lambda *parts: np.vstack(parts), [[(2, 3), (1, 3)]], ANY),
]


def reductions(kind, oracle, kinds, empty, **options):
    shapes = [[(2, 3, 4)], [(1, 1, 1)], [(5, 3, 37)], *[[(0, 2, 0)]] * empty]
    return [
        Row(kind(axes), lambda x, axes=axes: oracle(x, axes, keepdims=True), shapes, kinds, **options)
        for axes in [(2,), (0,), (0, 2), (0, 1, 2)]
    ]


REDUCTIONS = [
    *reductions(p.ReduceSum, np.sum, NUMBERS, empty=True),
    *reductions(p.ReduceProd, np.prod, NUMBERS, empty=True, domain=(0.8, 1.2)),
    *reductions(p.ReduceMax, np.max, ORDERED, empty=False),
    *reductions(p.ReduceMin, np.min, ORDERED, empty=False),
    Row(p.CumSum(1), lambda x: np.cumsum(x, 1), [[(2, 5)], [(2, 0)], [(3, 19, 2)]], NUMBERS),
]


def scattered(axis, combine):
    def scatter(base, indices, updates):
        result = np.moveaxis(base.copy(), axis, 0)
        for place in np.ndindex(indices.shape):
            result[indices[place]] = combine(result[indices[place]], updates[(slice(None),) * axis + place])
        return np.moveaxis(result, 0, axis)

    return scatter


INDICES, NO_INDICES = np.array([[2, 0], [2, 3]]), np.zeros(0, np.int64)
GATHERS = [[(2, 4, 3), INDICES], [(2, 4), np.array(1)], [(2, 4), NO_INDICES], [(1, 5, 37), INDICES]]
SCATTERS = [[(2, 4, 3), INDICES, (2, 2, 2, 3)], [(2, 4), np.array(1), (2,)], [(2, 4), NO_INDICES, (2, 0)]]
INDEXING = [
    Row(p.CheckIndex(5, True, "test"), lambda x: x.astype(np.int64) % 5, ONE, INTEGERS, domain=(-5, 4)),
    Row(p.Gather(1), lambda x, indices: x[:, indices], GATHERS, ANY),
    Row(p.Gather(0), lambda x, indices: x[indices], [[(4, 19), INDICES], [(4,), INDICES]], ANY),
    Row(p.ScatterAdd(1), scattered(1, np.add), SCATTERS, NUMBERS),
    Row(p.ScatterAdd(0), scattered(0, np.add), [[(4, 19), INDICES, (2, 2, 19)]], NUMBERS),
    Row(p.ScatterUpdate(1), scattered(1, lambda old, new: new), SCATTERS, ANY),
    Row(p.ArgSort(1), lambda x: np.argsort(x, 1, stable=True), [[(2, 9)], [(2, 0)]], ORDERED),
    Row(p.NonZero(SymbolicDim.fresh()), np.flatnonzero, ONE, ("bool_",)),
]


def convolution(window, groups):
    """Cross-correlation, one pair of channels at a time."""

    def convolve(image, filters):
        image = np.pad(image, ((0, 0), (0, 0), *window.padding))
        spread = np.zeros(filters.shape[:2] + window.reach, filters.dtype)
        spread[:, :, *(slice(None, None, step) for step in window.dilation)] = filters
        count, width = filters.shape[:2]
        extent = [n - reach + 1 for n, reach in zip(image.shape[2:], window.reach, strict=True)]
        result = np.zeros((len(image), count, *extent))
        for n, k in itertools.product(range(len(image)), range(count)):
            first = k // (count // groups) * width
            result[n, k] = signal.correlate(image[n, first : first + width], spread[k], "valid", "direct")[0]
        return result[:, :, *(slice(None, None, step) for step in window.stride)]

    return convolve


def adjoint(linear, shape, cotangent):
    """The transpose of a linear function, from what it does to each unit vector."""
    units = np.eye(np.prod(shape, dtype=int)).reshape(np.prod(shape, dtype=int), *shape)
    return np.array([np.vdot(linear(unit), cotangent) for unit in units]).reshape(shape)


def convolutions(image, filters, stride, padding, dilation, groups=1):
    window = p.Window(filters[2:], stride, padding, dilation)
    convolve = convolution(window, groups)
    response = convolve(np.zeros(image), np.zeros(filters)).shape
    return [
        Row(p.Conv(window, groups), convolve, [[image, filters], [(0, *image[1:]), filters]]),
        Row(
            p.ConvTranspose(window, groups, image[2:]),
            lambda y, w: adjoint(lambda x: convolve(x, w), image, y),
            [[response, filters]],
        ),
        Row(
            p.ConvFilter(window, groups),
            lambda x, y: adjoint(lambda w: convolve(x, w), filters, y),
            [[image, response]],
        ),
    ]


PRODUCTS = [
    [(3, 4), (4, 5)], [(1, 1), (1, 1)], [(2, 1, 3, 4), (3, 4, 2)], [(2, 3, 4), (4, 2)], [(3, 0), (0, 2)],
    [(0, 3), (3, 2)], [(13, 67), (67, 71)], [(1, 33), (33, 65)], [(35, 9), (9, 1)],
]  # fmt: skip
CONTRACTIONS = [
    Row(p.MatMul(), lambda a, b: np.einsum("...ik,...kj", a, b), PRODUCTS, (*INEXACT, "int32", "int64")),
    *convolutions((2, 2, 5, 4), (3, 2, 3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)),
    *convolutions((1, 4, 6, 5), (6, 2, 2, 3), (2, 1), ((0, 1), (2, 0)), (1, 2), groups=2),
    *convolutions((1, 3, 5, 5), (3, 1, 3, 3), (2, 2), ((1, 1), (1, 1)), (1, 1), groups=3),
    *convolutions((2, 3, 3, 3), (5, 3, 1, 1), (2, 2), ((0, 0), (0, 0)), (1, 1)),
    *convolutions((2, 2, 9), (3, 2, 3), (3,), ((1, 2),), (2,)),
    *convolutions((1, 2, 3, 4, 3), (2, 2, 2, 2, 2), (1, 2, 1), ((0, 0), (1, 0), (0, 1)), (1, 1, 1)),
]


def poolings(image, size, stride, padding):
    window = p.Window(size, stride, padding, (1,) * len(size))

    def windows(x, fill):
        padded = np.pad(x, ((0, 0), (0, 0), *padding), constant_values=fill)
        views = np.lib.stride_tricks.sliding_window_view(padded, size, tuple(range(2, x.ndim)))
        views = views[:, :, *(slice(None, None, step) for step in stride)]
        return views.reshape(*views.shape[: x.ndim], -1)

    def pool(keys, values):
        return np.take_along_axis(windows(values, 0), windows(keys, -np.inf).argmax(-1, keepdims=True), -1)[..., 0]

    pooled = pool(np.zeros(image), np.zeros(image)).shape
    return [
        Row(p.MaxPool(window), pool, [[image, image]]),
        Row(lambda x: p.MaxPool(window)(x, x), lambda x: windows(x, -np.inf).max(-1), [[image]], label="MaxPool-plain"),
        Row(p.MaxUnpool(window), lambda keys, y: adjoint(lambda x: pool(keys, x), image, y), [[image, pooled]]),
    ]


WINDOWS = [
    *poolings((2, 3, 4, 5), (2, 2), (2, 2), ((0, 0), (0, 0))),
    *poolings((1, 2, 5, 6), (3, 3), (2, 1), ((1, 1), (0, 1))),
    *poolings((1, 2, 7), (3,), (2,), ((1, 0),)),
]


def normalize(axes):
    return lambda x, gain, offset: (
        (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-3) * gain + offset
    )


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


WHOLES = [
    Row(p.Softmax((1,)), lambda x: special.softmax(x, 1), [[(3, 5)], [(2, 37, 3)], [(0, 4)]]),
    Row(p.LogSoftmax((1,)), lambda x: special.log_softmax(x, 1), [[(3, 5)], [(2, 37, 3)], [(0, 4)]]),
    Row(p.Normalize((1,), 1e-3), normalize(1), [[(3, 5), (5,), (5,)], [(2, 37), (37,), ()]]),
    Row(p.Normalize((0, 2), 1e-3), normalize((0, 2)), [[(2, 3, 5), (3, 1), (3, 1)]]),
    unary(p.GeLU(False), lambda x: x * special.ndtr(x), FLOATS),
    unary(p.GeLU(True), tanh_gelu, FLOATS),
]


def recurrence(reverse):
    def step(state, x, weight):
        following = p.Tanh()(p.MatMul()(state, weight) + x)
        return following, following * x

    def oracle(state, xs, weight):
        records = np.zeros_like(xs)
        for t in range(len(xs))[:: -1 if reverse else 1]:
            state = np.tanh(state @ weight + xs[t])
            records[t] = state * xs[t]
        return [state, records]

    calls = [[(2, 3), (4, 2, 3), (3, 3)], [(2, 3), (0, 2, 3), (3, 3)]]
    return Row(
        lambda state, xs, weight: p.scan(step, [state], [xs], [weight], reverse), oracle, calls, FLOATS[:2], (-1, 1),
        label="Scan",
    )  # fmt: skip


def branching(flag, a, b):
    after = next_serial()
    return control.branch(flag, [p.Sin()(a) * b], [a + p.Exp()(b)], after)


def power(count, x):
    """x ** count, by a loop that learns its length when it runs."""
    starts, after = [count, p.full(x.type, 1)], next_serial()
    left, total = (placeholder(start.type) for start in starts)
    return control.loop(count > 0, starts, [left, total], [left > 1, left - 1, total * x], after)[1]


def recursive_power(count, x):
    def body(count, x):
        after = next_serial()
        (lower,) = items(Recur(Abstract.tuple_of([x.type]))(count - 1, x))
        return control.branch(count > 0, [lower * x], [p.full(x.type, 1)], after)

    return Recursive(Graph.trace(body, [count.type, x.type]))(count, x)


def custom_sine(x):
    """The forward part hides its derivative, so only the custom one can be right."""
    backward = Graph.trace(lambda y, dy, x: [dy * p.Cos()(x)], [x.type] * 3)
    return custom.CustomGradient(backward, 1)(p.StopGradient()(p.Sin()(x)), x, x)


def foreign(x):
    return custom.Foreign(lambda x: (np.asarray(x * x),), (x.type,))(x)


def effect(x):
    seen = []
    return control.Effect(seen.append, "Effect")(constant(True, dtypes.bool_), x)


TRUE, FALSE = np.array(True), np.array(False)
POWERS = [[np.array(3), (2, 3)], [np.array(0), (5,)]]
CONTROL = [
    recurrence(False),
    recurrence(True),
    Row(
        branching,
        lambda flag, a, b: np.sin(a) * b if flag else a + np.exp(b),
        [[TRUE, (2, 3), (3,)], [FALSE, (2, 3), (3,)]],
        FLOATS[:2],
        label="If",
    ),
    Row(power, lambda n, x: x**n, POWERS, FLOATS[:2], label="While"),
    Row(recursive_power, lambda n, x: x**n, POWERS, FLOATS[:2], label="Recursive"),
    Row(control.Recall(), lambda stack, trip: stack[trip], [[(3, 2), np.array(1)]]),
    Row(effect, lambda x: True, [[(2,)]], ("int32",), label="Effect"),
    unary(custom.Afresh(), np.copy, ANY),
    unary(custom_sine, np.sin, FLOATS, label="CustomGradient"),
    unary(foreign, np.square, INTEGERS, label="Foreign"),
]


def named(name, operands=1, domain=(0.2, 0.8)):
    calls = [[(2, 3)] * operands]
    oracle = getattr(special, name, None) or getattr(np, name)
    return Row(library.Special(name), oracle, calls, FLOATS[:2], domain, label=f"Special-{name}")


def with_first(name, first):
    """A function that has a derivative only by its second operand."""
    prim, oracle = library.Special(name), getattr(special, name)
    return Row(lambda x: prim(x.like(first), x), lambda x: oracle(first, x), ONE[:1], FLOATS[:2], POSITIVE, label=name)


def dominant(a):
    """Far from singular, whatever `a` is."""
    return a + a.like(SHIFT)


def squares(results):
    """A factor's sign is the library's choice."""
    return [x * x for x in results]


def factorisation(prim, oracle, shapes):
    return Row(lambda a: squares(items(prim(a))), oracle, [[shape] for shape in shapes], ("float64",), label=prim.name)


def thin_svd(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return u, s[None], vh


UNARY_SPECIALS = """
tan sinh cosh arcsin arccos arctan arcsinh arctanh log2 log10 cbrt erfc erfinv gammaln psi
i0 i1 i0e i1e j0 j1 y0 y1 k0 k1 k0e k1e
"""
SHIFT = 8 * np.eye(3)
LIBRARY = [
    Row(library.Ensure("false"), np.copy, [[np.ones(3, bool)]], ("bool_",)),
    *map(named, UNARY_SPECIALS.split()),
    named("arccosh", domain=(1.2, 3)),
    named("arctan2", 2),
    named("hypot", 2),
    with_first("zeta", 2.5),
    with_first("gammainc", 2.5),
    with_first("gammaincc", 2.5),
    unary(lambda x: library.HostFunction(np.add, x.type, (1,))(x), lambda x: x + 1, INTEGERS, label="HostFunction"),
    *(
        Row(library.ScatterReduce(1, name), scattered(1, getattr(np, name)), SCATTERS, REALS)
        for name in ("multiply", "maximum", "minimum")
    ),
    Row(library.FFT((1,), False), lambda x: x @ linalg.dft(5), [[(2, 5)]], ("complex128", "complex64")),
    Row(library.FFT((1,), True), lambda x: x @ linalg.dft(5).conj(), [[(2, 5)]], ("complex128", "complex64")),
    Row(
        lambda a, b: library.Solve()(dominant(a), b),
        lambda a, b: linalg.inv(a + SHIFT) @ b,
        [[(3, 3), (3, 2)], [(3, 3), (2, 3, 1)]],
        FLOATS[:2],
        label="Solve",
    ),
    Row(
        library.Determinant(),
        lambda a: [np.sign([[linalg.det(a)]]), np.log(np.abs([[linalg.det(a)]]))],
        [[(3, 3)], [(1, 1)]],
        FLOATS[:2],
    ),
    Row(
        lambda a: library.Cholesky()(dominant(a + p.swap_axes(a))),
        lambda a: linalg.cholesky(a + a.T + SHIFT, lower=True),
        [[(3, 3)]],
        ("float64",),
        label="Cholesky",
    ),
    factorisation(library.Qr(), lambda a: squares(linalg.qr(a, mode="economic")), [(3, 3), (4, 2)]),
    factorisation(library.Svd(), lambda a: squares(thin_svd(a)), [(3, 3), (4, 2), (2, 4)]),
]

ROWS = [*ELEMENTWISE, *SOURCES, *MOVES, *REDUCTIONS, *INDEXING, *CONTRACTIONS, *WINDOWS, *WHOLES, *CONTROL, *LIBRARY]
