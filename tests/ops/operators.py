"""One table for the operators: a call, and how NumPy or SciPy spell it.

Operands are shapes, to be filled with random float64 from the domain, or arrays, to be passed as they are.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.spatial
from scipy import signal, special

import sporeling as ms
from sporeling import Tensor, mint, ops
from sporeling import numpy as mnp


@dataclass
class Case:
    name: str
    call: Callable
    oracle: Callable
    operands: tuple
    domain: tuple = (-2, 2)
    has_gradient: bool = True

    def __str__(self):
        return self.name


def case(name, call, oracle, *operands, **options):
    return Case(name, call, oracle, operands or ((3, 4),), **options)


def alike(names, *operands, library=np, **options):
    """Operators that NumPy or SciPy have too, given as "ours" or "ours=theirs"."""
    pairs = [name.split("=") for name in names.split()]
    return [case(x[0], getattr(ops, x[0]), getattr(library, x[-1]), *operands, **options) for x in pairs]


def numpy_like(name, call, *operands, **options):
    """`call(module, ...)` gives the same with `sporeling.numpy` as with NumPy."""
    return case(f"numpy.{name}", lambda *xs: call(mnp, *xs), lambda *xs: call(np, *xs), *operands, **options)


def scattered(combine, axis):
    def oracle(x, index, updates):
        key = list(np.indices(index.shape))
        key[axis] = index
        combine.at(x := x.copy(), tuple(key), updates)
        return x

    return oracle


def written(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def spd(a):
    return a @ a.T + np.eye(3) if isinstance(a, np.ndarray) else a @ a.T + ops.eye(3)


def parts(z):
    return ops.view_as_real(z) if isinstance(z, Tensor) else np.stack([z.real, z.imag], -1)


PAIR, CUBE, SQUARE, POSITIVE = ((3, 4), (4,)), (2, 3, 4), (3, 3), (0.3, 3)
AWKWARD = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -2.5, 3.0])
INTS, DIVISORS = np.array([7, -7, 9, -9, 0, 2**60 + 1]), np.array([2, 2, -4, -4, 3, 10])
ROWS, PLACES = np.array([2, 0, 2, -1]), np.array([[0, 2, 2], [3, 1, 0]])
POINTS, MASK = np.array([[0, 1], [2, 3], [0, 1]]), np.arange(12).reshape(3, 4) % 3 == 0
REPEATS, WITH_NAN = np.array([3, 1, 3, 3, 0, 1]), np.array([[1, np.nan, 4, 2], [3, 0, 3, -1.0]])

ELEMENTWISE = [
    *alike("exp expm1 exp2 sin cos tan sinh cosh tanh asinh atan abs neg=negative square sinc deg2rad rad2deg"),
    *alike(
        "floor ceil trunc round sign isnan isinf isfinite isposinf isneginf signbit nan_to_num",
        AWKWARD,
        has_gradient=False,
    ),
    *alike("log log1p log2 log10 sqrt reciprocal", domain=POSITIVE),
    *alike("sigmoid=expit erf erfc i0 bessel_j1=j1", library=special),
    *alike("lgamma=gammaln digamma erfinv logit", library=special, domain=(0.1, 0.9)),
    *alike("add sub=subtract mul=multiply div=divide maximum minimum atan2 hypot logaddexp logaddexp2", *PAIR),
    *alike("remainder fmod floor_divide copysign", *PAIR),
    *alike("pow", *PAIR, domain=POSITIVE),
    *alike("xlogy", *PAIR, domain=POSITIVE, library=special),
    *alike("fmax fmin copysign logaddexp heaviside isclose", AWKWARD[1:, None], AWKWARD, has_gradient=False),
    *alike("equal not_equal less less_equal greater greater_equal logical_and logical_xor", AWKWARD[:, None], AWKWARD),
    *alike("floor_divide remainder fmod gcd bitwise_and bitwise_or bitwise_xor", INTS, DIVISORS),
    case("fmod of infinities", ops.fmod, np.fmod, AWKWARD[:, None], AWKWARD, has_gradient=False),
    case("truncate_div", ops.truncate_div, lambda a, b: (a - np.fmod(a, b)) // b, INTS, DIVISORS),
    case("reflected", lambda x: (1 - x, 2 / x, 2**x, 7 // x, 7 % x), lambda x: (1 - x, 2 / x, 2**x, 7 // x, 7 % x)),
    case("alpha", lambda a, b: ops.sub(a, b, alpha=3), lambda a, b: a - 3 * b, *PAIR),
    case("narrow comparison", lambda x: (x < 300, x > -1), lambda x: (x < 300, x > -1), np.uint8([0, 44, 255])),
    case("clamp", lambda x: x.clamp(-1, 0.5), lambda x: x.clip(-1, 0.5)),
    case("where", lambda m, x: ops.where(m, x, 2), lambda m, x: np.where(m, x, 2), MASK, (3, 4)),
    case("polygamma", lambda x: ops.polygamma(2, x), lambda x: special.polygamma(2, x), domain=POSITIVE),
    case("mvlgamma", lambda x: ops.mvlgamma(x, 3), lambda x: special.multigammaln(x, 3), domain=(2, 4)),
    case("polar", lambda r, t: parts(ops.polar(r, t)), lambda r, t: parts(r * np.exp(1j * t)), *PAIR),
    case("complex abs", lambda a, b: abs(ops.Complex()(a, b)), np.hypot, *PAIR),
    case("population_count", ops.population_count, lambda x: np.bitwise_count(x.view(np.uint64)), INTS),
]

REDUCTIONS = [
    *alike("sum mean prod amax amin argmax var std all any nansum nanmean diff cov trace"),
    *alike("sum prod all any", (0, 3)),
    case("axes", lambda x: x.sum((0, -1), keepdims=True), lambda x: x.sum((0, -1), keepdims=True), CUBE),
    case(
        "keyword spellings",
        lambda x: (x.mean(dim=1, keepdim=True), x.mean(1, keep_dims=True)),
        lambda x: [x.mean(1)[:, None]] * 2,
    ),
    case("max with index", lambda x: x.max(1), lambda x: (x.max(1), x.argmax(1))),
    case(
        "max with initial",
        lambda m, x: ops.max(x, 1, initial=0, where=m)[0],
        lambda m, x: x.max(1, initial=0, where=m),
        MASK,
        (3, 4),
    ),
    case("max by axis", lambda x: x.max(axis=1), lambda x: x.max(1)),
    case("argmax of NaN", lambda x: (x.argmax(1), x.argmin(1)), lambda x: (x.argmax(1), x.argmin(1)), WITH_NAN),
    case(
        "initial",
        lambda m, x: ops.amax(x, 1, initial=0, where=m),
        lambda m, x: x.max(1, initial=0, where=m),
        MASK,
        (3, 4),
    ),
    case(
        "correction",
        lambda x: (x.var(1), x.var(dim=1), mint.std(x)),
        lambda x: (x.var(1), x.var(1, ddof=1), x.std(ddof=1)),
    ),
    case("logsumexp", lambda x: ops.logsumexp(x * 500, 1), lambda x: special.logsumexp(x * 500, 1)),
    case("cumsum", lambda x: ops.CumSum(True, True)(x, 1), lambda x: np.flip(np.flip(x, 1).cumsum(1), 1) - x),
    case("cumprod", lambda x: x.cumprod(0), lambda x: x.cumprod(0), np.array([2, 3, 0, 5, 0, 7.0])),
    case("cummax", lambda x: ops.cummax(x, 1)[0], lambda x: np.maximum.accumulate(x, 1), (2, 7)),
    case("logcumsumexp", lambda x: ops.logcumsumexp(x, 0), lambda x: np.logaddexp.accumulate(x), (5,)),
    case("trapz", ops.trapz, np.trapezoid, *PAIR),
    case("sort", lambda x: ops.sort(x, 0, True), lambda x: (-np.sort(-x, 0), np.argsort(-x, 0))),
    case("stable sort", lambda x: ops.argsort(x, 0, True), lambda x: np.argsort(-x, stable=True), REPEATS),
    case("topk", lambda x: ops.topk(x, 2)[0], lambda x: np.sort(x)[:, :-3:-1]),
    case(
        "topk of ties and NaN",
        lambda x: ops.topk(x, 8)[1],
        lambda x: np.array([0, 1, 2, 3, 6, 4, 5, 7]),
        np.array([np.nan, np.nan, np.inf, 1, -np.inf, -np.inf, 1, -np.inf]),
    ),
    case("least k", lambda x: ops.topk(x, 2, 0, False)[0], lambda x: np.sort(x, 0)[:2]),
    case("median", lambda x: ops.median(x, 0)[0], lambda x: np.median(x, 0)),
    case("quantile", lambda x: ops.quantile(x, Tensor([0.25, 1.0]), 1), lambda x: np.quantile(x, [0.25, 1], 1)),
    case(
        "nanquantile",
        lambda x: ops.nanquantile(x, 0.25, 1),
        lambda x: np.nanquantile(x, 0.25, 1),
        WITH_NAN,
        has_gradient=False,
    ),
    case("quantile of integers", lambda x: ops.quantile(x, 0.3), lambda x: np.quantile(x, 0.3), REPEATS),
    case("unique", ops.unique, lambda x: ([3, 1, 0], [0, 1, 0, 0, 2, 1]), REPEATS),
    case("mint.unique", lambda x: mint.unique(x, True, True, True), lambda x: np.unique(x, False, True, True), REPEATS),
    case("unique rows", lambda x: mint.unique(x, dim=0), lambda x: np.unique(x, axis=0), POINTS),
    case("histc", lambda x: ops.histc(x, 3, -1, 2), lambda x: np.histogram(x, 3, (-1, 2))[0]),
    case(
        "searchsorted",
        lambda a, v: ops.searchsorted(a.sort()[0], v),
        lambda a, v: np.searchsorted(np.sort(a), v),
        (5,),
        (2, 3),
    ),
]

SHAPES = [
    *alike("ravel fliplr flipud rot90 tril triu diagonal diagflat atleast_3d"),
    case("reshape", lambda x: x.reshape(4, -1), lambda x: x.reshape(4, -1), CUBE),
    case("shape as a tensor", lambda x: ops.reshape(x, Tensor([4, 3])), lambda x: x.reshape(4, 3)),
    case(
        "transpose",
        lambda x: (x.transpose(0, 2), x.transpose(1, 2, 0), x.T),
        lambda x: (x.T, x.transpose(1, 2, 0), x.T),
        CUBE,
    ),
    case(
        "flatten",
        lambda x: (x.flatten(), ops.flatten(x), x.flatten("F")),
        lambda x: (x.ravel(), x.reshape(2, 12), x.ravel("F")),
        CUBE,
    ),
    case("movedim", lambda x: x.movedim((0, 1), (2, 0)), lambda x: np.moveaxis(x, (0, 1), (2, 0)), CUBE),
    case("concat", lambda a, b: ops.cat([a, b, a], -1), lambda a, b: np.hstack([a, b, a]), (3, 4), (3, 0)),
    case("stack", lambda a: ops.Stack(1)([a, -a]), lambda a: np.stack([a, -a], 1)),
    case(
        "split",
        lambda x: x.split(3, 1) + x.chunk(2) + x.tensor_split(3, 1),
        lambda x: [*np.split(x, [3], 1), *np.split(x, [2]), *np.array_split(x, 3, 1)],
    ),
    case("tile", lambda x: ops.tile(x, (2, 1, 2)), lambda x: np.tile(x, (2, 1, 2))),
    case("repeat_interleave", lambda x: x.repeat_interleave([2, 0, 1], 0), lambda x: x.repeat([2, 0, 1], 0)),
    case("roll", lambda x: ops.roll(x, (1, -6), (0, 1)), lambda x: np.roll(x, (1, -6), (0, 1))),
    case("meshgrid", ops.meshgrid, np.meshgrid, (2,), (3,), (4,)),
    case(
        "pad",
        lambda x: ops.pad(x, (1, -1, 0, 2), value=5),
        lambda x: np.pad(x[:, :-1], [(0, 2), (1, 0)], constant_values=5),
    ),
    *[
        numpy_like(f"pad {mode}", lambda n, x, mode=mode: n.pad(x, ((1, 7), (9, 2)), mode))
        for mode in ("edge", "wrap", "reflect", "symmetric", "mean", "maximum", "linear_ramp")
    ],
    case(
        "space and batch",
        lambda x: ops.batch_to_space_nd(ops.space_to_batch_nd(x, 2, [[1, 0], [0, 0]]), 2, [[1, 0], [0, 0]]),
        np.copy,
        (2, 1, 3, 4),
    ),
    case("space and depth", lambda x: ops.DepthToSpace(2)(ops.SpaceToDepth(2)(x)), np.copy, (2, 3, 2, 4)),
    case("diag_embed", lambda x: ops.diag_embed(x, -1), lambda x: np.diag(x, -1), (3,)),
    case("block_diag", ops.block_diag, scipy.linalg.block_diag, *PAIR),
    Case(
        "arange",
        lambda: (ops.arange(5, 0, -2), ops.arange(0, 1, 0.3), ops.arange(3, 1)),
        lambda: ([5, 3, 1], [0, 0.3, 0.6, 0.9], []),
        (),
    ),
    Case("linspace", lambda: (ops.linspace(1, 2, 4), ops.linspace(1, 2, 1)), lambda: (np.linspace(1, 2, 4), [1]), ()),
]

INDEXING = [
    case("gather", lambda x, i: ops.gather(x, i, 1), lambda x, i: x[:, i], CUBE, ROWS.reshape(2, 2)),
    case(
        "batched gather",
        lambda x, i: ops.gather(x, i, 2, 1),
        lambda x, i: np.stack([a[:, k] for a, k in zip(x, i, strict=True)]),
        CUBE,
        PLACES,
    ),
    case("gather_elements", lambda x, i: x.gather(1, i), lambda x, i: np.take_along_axis(x[:2], i, 1), (3, 4), PLACES),
    case("gather_nd", ops.gather_nd, lambda x, i: x[tuple(i.T)], (3, 4, 2), POINTS),
    *[
        case(
            f"scatter {name}",
            lambda x, i, u, name=name: ops.tensor_scatter_elements(x, i, u, 1, name),
            scattered(f, 1),
            (3, 4),
            PLACES,
            (2, 3),
        )
        for name, f in [("add", np.add), ("mul", np.multiply), ("max", np.maximum), ("div", np.divide)]
    ],
    case(
        "scatter_nd",
        lambda i, u: ops.scatter_nd(i, u, (3, 4)),
        lambda i, u: written(np.zeros((3, 4)), ([0, 2], [1, 3]), [u[0] + u[2], u[1]]),
        POINTS,
        (3,),
    ),
    case("masked_select", ops.masked_select, lambda x, m: x[m], (3, 4), MASK),
    case("masked_scatter", ops.masked_scatter, lambda x, m, s: written(x, m, s[:4]), (3, 4), MASK, (5,)),
    case("nonzero", ops.nonzero, np.argwhere, MASK),
    case("one_hot", lambda i: ops.one_hot(i, 3, axis=0), lambda i: np.arange(3)[:, None] == i, ROWS),
    case(
        "segment sum",
        lambda x, i: ops.unsorted_segment_sum(x, i, 3),
        lambda x, i: [x[i == k].sum(0) for k in range(3)] + np.zeros(2),
        (4, 2),
        ROWS,
    ),
    case(
        "strided_slice",
        lambda x: ops.strided_slice(x, (1, 9, 3), (0, 2, 0), (1, 1, -2), 2, 0, 0, 0, 1),
        lambda x: x[1, :2, 3:0:-2],
        CUBE,
    ),
    case(
        "reverse_sequence",
        lambda x: ops.reverse_sequence(x, Tensor([2, 3]), 1),
        lambda x: x[[[0], [1]], [[1, 0, 2], [2, 1, 0]]],
        (2, 3),
    ),
]

EQUATIONS = {
    "ij,jk": [(2, 3), (3, 4)],
    "ii->i": [SQUARE],
    "bhqd,bhkd->bhqk": [(2, 1, 3, 4), (2, 3, 2, 4)],
    "...i,...i->...": [CUBE, (3, 4)],
    "i,ij,j": [(3,), (3, 4), (4,)],
    "ijk,l->lj": [CUBE, (2,)],
    "iij,j->": [(2, 2, 3), (3,)],
}
ALGEBRA = [
    *[
        case(f"matmul {a} {b}", ops.matmul, np.matmul, a, b)
        for a, b in [((4,), (4,)), (CUBE, (4,)), ((3,), CUBE), (CUBE, (1, 4, 2))]
    ],
    *[
        case(e, lambda *xs, e=e: ops.einsum(e, *xs), lambda *xs, e=e: np.einsum(e, *xs), *shapes)
        for e, shapes in EQUATIONS.items()
    ],
    case("einsum by lists", lambda a, b: ops.einsum(a, [0, 1], b, [1], [0]), np.matmul, *PAIR),
    *alike("dot inner kron", CUBE, (2, 4, 4)),
    *alike("outer cross", (3,), (3,)),
    case(
        "tensor_dot",
        lambda a, b: ops.tensor_dot(a, b, [(2, 0), (0, 1)]),
        lambda a, b: np.tensordot(a, b, [(2, 0), (0, 1)]),
        CUBE,
        (4, 2),
    ),
    case("MatMul", ops.MatMul(True, True), lambda a, b: a.T @ b.T, (3, 4), (2, 3)),
    *[
        case(f"norm {p}", lambda x, p=p: ops.norm(x, p), lambda x, p=p: np.linalg.norm(x, p))
        for p in (None, 1, -np.inf, 2, "nuc")
    ],
    case("vector norm", lambda x: ops.norm(x, 3, 1, True), lambda x: np.linalg.norm(x, 3, 1, True)),
    case("cdist", ops.cdist, scipy.spatial.distance.cdist, (3, 4), (2, 4)),
    *alike("inverse=inv det slogdet pinv cond", SQUARE, library=np.linalg),
    case("matrix_power", lambda a: ops.matrix_power(a, -3), lambda a: np.linalg.matrix_power(a, -3), SQUARE),
    case("matrix_exp", ops.matrix_exp, scipy.linalg.expm, SQUARE, has_gradient=False),
    case(
        "cholesky_solve",
        lambda b, a: ops.cholesky_solve(b, spd(a).cholesky(True), True),
        lambda b, a: np.linalg.solve(spd(a), b),
        (3, 2),
        SQUARE,
    ),
    case("complete qr", lambda a: ops.matmul(*ops.qr(a, "complete")), np.copy, (4, 2), has_gradient=False),
    case("orgqr", lambda a: ops.orgqr(*ops.geqrf(a)), lambda a: np.linalg.qr(a)[0], (4, 2), has_gradient=False),
    case("rfft", lambda x: parts(ops.rfft(x, 5, 0, "ortho")), lambda x: parts(np.fft.rfft(x, 5, 0, "ortho"))),
    case("ifftn", lambda x: parts(ops.ifftn(x)), lambda x: parts(np.fft.ifftn(x))),
    case("irfft2", lambda x: ops.irfft2(ops.rfft2(x), x.shape), np.copy, (4, 5)),
    case("hfft", ops.hfft, np.fft.hfft),
    case(
        "stft",
        lambda x: ops.stft(x, 4, 2, center=False),
        lambda x: parts(np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 4)[::2]).T),
        (9,),
    ),
    case("window", lambda x: x * ops.hann_window(4), lambda x: x * signal.get_window("hann", 4)),
]

NUMPY = [
    numpy_like("average", lambda n, x, w: n.average(x, 1, w), *PAIR, domain=POSITIVE),
    numpy_like("corrcoef", lambda n, x: n.corrcoef(x)),
    numpy_like("nanstd", lambda n, x: (n.nanstd(x, 1), n.nanmin(x, 1)), WITH_NAN, has_gradient=False),
    numpy_like(
        "convolve",
        lambda n, a, b: [f(a, b, m) for f in (n.convolve, n.correlate) for m in ("full", "same", "valid")],
        (2,),
        (5,),
    ),
    numpy_like("interp", lambda n, x, y: n.interp(x, [-1, 0, 0.5, 1], y), *PAIR),
    numpy_like("gradient", lambda n, x: n.gradient(x, 0.5, 2)),
    numpy_like("cross", lambda n, a, b: n.cross(a, b, axis=0), (3, 4), (3, 4)),
    numpy_like("histogram", lambda n, x: n.histogram(x, 3, (-1, 2), density=True)),
    numpy_like("polynomials", lambda n, p, x: n.polyval(n.polyder(n.polyint(p, 2, [1, 2])), x), (3,), (4,)),
    numpy_like("take_along_axis", lambda n, x, i: n.take_along_axis(x, i[:1], 1), (3, 4), PLACES),
    numpy_like(
        "sets",
        lambda n, a, b: (n.isin(a, b), n.setdiff1d(a, b), *n.intersect1d(a, b, return_indices=True)),
        REPEATS,
        ROWS,
    ),
    numpy_like("linspace", lambda n, x: n.linspace(x, 2, 3, False, axis=1)),
    numpy_like("apply_along_axis", lambda n, x: n.apply_along_axis(n.diag, 1, x), (2, 3, 1)),
    numpy_like("vander", lambda n, x: (n.vander(x), n.vander(x, 2, True)), (3,)),
    numpy_like("unravel_index", lambda n, i: n.unravel_index(i, (2, 3), "F"), REPEATS),
    case("bits", lambda x: x.view(ms.int32), lambda x: x.view(np.int32), INTS),
]

CASES = [*ELEMENTWISE, *REDUCTIONS, *SHAPES, *INDEXING, *ALGEBRA, *NUMPY]
