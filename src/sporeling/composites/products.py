"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import Any

from sporeling import primitives as p
from sporeling.composites import diagonals, elementary, reductions, shapes
from sporeling.composites.arguments import as_tuple, axis_index, axis_list, require, tensor_argument, tensor_arguments
from sporeling.composites.creation import iota
from sporeling.ir import Dim
from sporeling.ir.dims import same_shape
from sporeling.tensor import Operand, Tensor, composite, promoted, tensor_of

__all__ = [
    "addbmm", "addmm", "addmv", "addr", "baddbmm", "batch_dot", "bmm", "cross", "dot", "einsum", "inner", "kron",
    "matmul", "mm", "mv", "outer", "tensor_dot", "vander", "vecdot",
]  # fmt: skip


@composite
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, by NumPy's rules: leading axes broadcast, and a vector is a row or column as needed."""
    a, b = promoted(tensor_argument("matmul", input), tensor_argument("matmul", other))
    require("matmul", a.ndim and b.ndim, "neither operand may be a scalar", f"the shapes {a.shape} and {b.shape}")
    c = p.MatMul()(a if a.ndim > 1 else p.reshape(a, (1, *a.shape)), b if b.ndim > 1 else p.reshape(b, (*b.shape, 1)))
    return tensor_of(p.reshape(c, c.shape[:-2] + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())))


@composite
def bmm(input_x: Tensor, mat2: Tensor) -> Tensor:
    """The products of two batches of matrices."""
    require("bmm", min(input_x.ndim, mat2.ndim) > 1, "matrices are needed", f"{input_x.shape} and {mat2.shape}")
    return matmul(input_x, mat2)


@composite
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    require("mm", input.ndim == mat2.ndim == 2, "two matrices are needed", f"{input.shape} and {mat2.shape}")
    return matmul(input, mat2)


@composite
def mv(mat: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    require("mv", (mat.ndim, vec.ndim) == (2, 1), "a matrix and a vector are needed", f"{mat.shape} and {vec.shape}")
    return matmul(mat, vec)


@composite
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of the products of two vectors' elements."""
    require("outer", input.ndim == vec2.ndim == 1, "two vectors are needed", f"{input.shape} and {vec2.shape}")
    return input[:, None] * vec2


def _blended(input: Tensor, product: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    """A `beta` of zero leaves `input` out, even if it holds NaN."""
    return (input.masked_fill(input.new_full((), beta) == 0, 0) * beta + product * alpha).astype(product.dtype)


@composite
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Operand = 1, alpha: Operand = 1) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`."""
    return _blended(input, matmul(mat1, mat2), beta, alpha)


@composite
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Operand = 1, alpha: Operand = 1) -> Tensor:
    """`beta * input + alpha * (mat @ vec)`."""
    return _blended(input, mv(mat, vec), beta, alpha)


@composite
def addr(x: Tensor, vec1: Tensor, vec2: Tensor, beta: Operand = 1, alpha: Operand = 1) -> Tensor:
    """`beta * x + alpha * outer(vec1, vec2)`."""
    return _blended(x, outer(vec1, vec2), beta, alpha)


@composite
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, beta: Operand = 1, alpha: Operand = 1) -> Tensor:
    """`beta * input + alpha * (batch1 @ batch2)`."""
    return _blended(input, bmm(batch1, batch2), beta, alpha)


@composite
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Operand = 1, alpha: Operand = 1) -> Tensor:
    """`beta * input + alpha * (batch1 @ batch2).sum(0)`."""
    return _blended(input, reductions.sum(bmm(batch1, batch2), 0, dtype=batch1.dtype), beta, alpha)


def _contracted(a: Tensor, b: Tensor, batch: Sequence[Sequence[int]], summed: Sequence[Sequence[int]]) -> Tensor:
    """One matrix product, whose axes are the paired `batch` axes, then the free axes of `a`, then those of `b`."""
    matrices, sizes = list[Tensor](), []
    for x, paired, inner in zip((a, b), batch, summed, strict=True):
        free = [axis for axis in range(x.ndim) if axis not in (*paired, *inner)]
        lead, rest, depth = ([x.shape[axis] for axis in axes] for axes in (paired, free, inner))
        groups = [(free, rest), (inner, depth)][:: -1 if matrices else 1]
        ordered = shapes.transpose(x, [*paired, *groups[0][0], *groups[1][0]])
        matrices.append(ordered.reshape(*lead, *(math.prod(dims) for _, dims in groups)))
        sizes.append((rest, tuple(depth)))
    fits = same_shape(sizes[0][1], sizes[1][1])
    require(
        "tensor_dot", fits, f"the summed axes {summed} must have equal sizes", f"the shapes {a.shape} and {b.shape}"
    )
    product = matmul(*matrices)
    return product.reshape((*product.shape[:-2], *sizes[0][0], *sizes[1][0]))


@composite
def tensor_dot(x1: Tensor, x2: Tensor, axes: int | Sequence[int | Sequence[int]]) -> Tensor:
    """Sum the products over pairs of axes: the listed ones, or the last `axes` of `x1` and the first of `x2`."""
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    return _contracted(
        x1, x2, [(), ()], [axis_list("tensor_dot", left, x1.ndim), axis_list("tensor_dot", right, x2.ndim)]
    )


@composite
def dot(input: Tensor, other: Tensor) -> Tensor:
    """Sum the products over the last axis of `input` and the last but one (or the only one) of `other`."""
    if not tensor_argument("dot", input).ndim or not tensor_argument("dot", other).ndim:
        return input * other
    return tensor_dot(input, other, (-1, max(other.ndim - 2, 0)))


@composite
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sum the products over the last axes."""
    return tensor_dot(input, other, (-1, -1)) if input.ndim and other.ndim else input * other


@composite
def batch_dot(x1: Tensor, x2: Tensor, axes: int | Sequence[int] | None = None) -> Tensor:
    """`dot` for each entry of the first axes, over the given pair of axes."""
    left, right = (-1, max(x2.ndim - 2, 1)) if axes is None else (as_tuple(axes) * 2)[:2]
    summed = [[axis_index("batch_dot", left, x1.ndim)], [axis_index("batch_dot", right, x2.ndim)]]
    require("batch_dot", [0] not in summed, "the batch axis cannot be summed", axes)
    product = _contracted(x1, x2, [[0], [0]], summed)
    return product if product.ndim > 1 else product[:, None]


@composite
def vecdot(x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
    """The inner products along `axis`, with `x` conjugated."""
    products = elementary.conj(x) * y
    return reductions.sum(products, axis, dtype=products.dtype)


@composite
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross products along `dim`, by default the first axis of size 3."""
    a, b = shapes.broadcast_tensors(input, other)
    fits = 3 in a.shape if dim is None else a.shape[axis_index("cross", dim, a.ndim)] == 3
    require("cross", fits, "an axis of size 3 is needed", f"the shape {a.shape}")
    axis = a.shape.index(3) if dim is None else dim
    return a.roll(-1, axis) * b.roll(1, axis) - a.roll(1, axis) * b.roll(-1, axis)


@composite
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product."""
    rank = max(input.ndim, other.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (input, other))
    product = input.reshape([k for n in left for k in (n, 1)]) * other.reshape([k for n in right for k in (1, n)])
    return product.reshape([m * n for m, n in zip(left, right, strict=True)])


@composite
def vander(x: Tensor, N: int | None = None) -> Tensor:
    """The powers N - 1 down to 0 of each element, along a new last axis."""
    return x[..., None] ** iota((x.shape[-1] if N is None else N,)).flip(0).astype(x.dtype)


def _subscripts(equation: str, operands: Sequence[Tensor]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result. Digits stand for the axes of an ellipsis."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms, widest = left.split(","), ""
    require("einsum", len(terms) == len(operands), f"'{equation}' needs {len(terms)} operands", len(operands))
    is_valid = set("".join([*terms, right]).replace("...", "")) <= set(string.ascii_letters)
    require("einsum", is_valid, "only letters and '...' may name axes", repr(equation))
    for k, x in enumerate(operands):
        hidden = string.digits[: max(x.ndim - len(terms[k]) + 3, 0) * ("..." in terms[k])][::-1]
        terms[k], widest = terms[k].replace("...", hidden, 1), max(widest, hidden, key=len)
        require(
            "einsum", len(terms[k]) == x.ndim, f"operand {k} of '{equation}' has another rank", f"the shape {x.shape}"
        )
    used = "".join(terms)
    lone = "".join(sorted(letter for letter in used if letter.isalpha() and used.count(letter) == 1))
    result = right.replace("...", widest, 1) if arrow else widest + lone
    is_valid = len(set(result)) == len(result) and set(result) <= set(used)
    require("einsum", is_valid, "the result must name axes of the operands, each once", repr(equation))
    return terms, result


def _pared(x: Tensor, term: str, needed: str, sizes: dict[str, Dim]) -> tuple[Tensor, str]:
    """Take the diagonals of repeated letters, broadcast, and sum the axes that nothing later needs."""
    for letter in dict.fromkeys(term):
        while term.count(letter) > 1:
            first = term.index(letter)
            second = term.index(letter, first + 1)
            require("einsum", x.shape[first] == x.shape[second], f"the axes '{letter}' must be equal", x.shape)
            x = diagonals.diagonal(x, 0, first, second)
            term = term.replace(letter, "", 2) + letter
    x = x.broadcast_to([sizes[letter] for letter in term])
    spare = [axis for axis, letter in enumerate(term) if letter not in needed]
    return reductions.sum(x, spare, dtype=x.dtype) if spare else x, "".join(c for c in term if c in needed)


def einsum(equation: str | Tensor, *operands: Any) -> Tensor:
    """Sum products in Einstein's notation. Without an equation, a list after each tensor numbers its axes."""
    if isinstance(equation, str):
        return _einsum(equation, operands[0] if operands and isinstance(operands[0], tuple | list) else operands)
    lists = [*operands[::2], *operands[-1:][len(operands) % 2 :]]
    terms = ["".join("..." if k is ... else sorted(string.ascii_letters)[k] for k in axes) for axes in lists]
    tensors = (equation, *operands[1:-1:2])
    return _einsum("->".join([",".join(terms[: len(tensors)]), *terms[len(tensors) :]]), tensors)


@composite
def _einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    """Matrix products, from left to right."""
    tensors = tensor_arguments("einsum", operands)
    terms, result = _subscripts(equation, tensors)
    sizes: dict[str, Dim] = {}
    for x, term in zip(tensors, terms, strict=True):
        sizes |= {letter: n for letter, n in zip(term, x.shape, strict=True) if sizes.get(letter, 1) == 1}
    total, have = _pared(tensors[0], terms[0], "".join(terms[1:]) + result, sizes)
    for k in range(1, len(tensors)):
        later = "".join(terms[k + 1 :]) + result
        x, term = _pared(tensors[k], terms[k], have + later, sizes)
        batch, summed = ([c for c in have if c in term and (c in later) == is_kept] for is_kept in (True, False))
        axes = [[[names.index(c) for c in group] for names in (have, term)] for group in (batch, summed)]
        total = _contracted(total, x, *axes)
        have = "".join(batch) + "".join(c for c in have + term if c not in batch + summed)
    return shapes.transpose(total, [have.index(letter) for letter in result])
