"""The derivative as a linear map: its products with vectors from either side, and its whole matrix.

Forward mode has no rules of its own. A pullback is linear, so its pullback is the pushforward.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sporeling.composites.creation import eye, zeros_like
from sporeling.composites.shapes import movedim, reshape
from sporeling.tensor import Tensor
from sporeling.transforms.differentiation import Differentiation, Pullback, detached
from sporeling.transforms.gradients import (
    Function,
    Weights,
    alone_or_tuple,
    call_tracked,
    check_flags,
    checked_positions,
    checked_weights,
    derived,
    seeds_for,
    split_aux,
    tensor_positions,
)
from sporeling.transforms.trees import tensors_in, with_tensors
from sporeling.transforms.vmap import vmap

__all__ = ["jacfwd", "jacrev", "jvp", "vjp"]


def _linearized(
    name: str, fn: Function, args: Sequence[Any], positions: Sequence[int], weights: Sequence[Tensor], has_aux: bool
) -> tuple[Any, Pullback, tuple[Any, ...]]:
    """`fn`'s result, its pullback, and a tuple that holds the auxiliary results if there are any."""
    check_flags(name, has_aux=has_aux)
    with Differentiation() as differentiation:
        value = call_tracked(differentiation, fn, args, {}, positions, weights)
        value, aux = split_aux(name, value) if has_aux else (value, ())
        pull = differentiation.pullback(tensors_in(value))
    return value, pull, (alone_or_tuple(detached(aux)),) if has_aux else ()


def _transposed(pull: Pullback, outputs: Sequence[Tensor]) -> Pullback:
    with Differentiation() as differentiation:
        return differentiation.pullback(pull([differentiation.track(zeros_like(x)) for x in outputs]))


def vjp(fn: Function, *inputs: Any, weights: Weights = None, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*inputs)`, and a function that takes cotangents of that result to those of the inputs (and weights)."""
    listed = checked_weights("vjp", weights)
    positions = tensor_positions("vjp", range(len(inputs)), inputs)
    value, pull, aux = _linearized("vjp", fn, inputs, positions, listed, has_aux)

    def vjp_fn(*v: Any) -> Any:
        found = iter(pull(seeds_for("vjp", tensors_in(value), v)))
        by_input = tuple(with_tensors(inputs[k], found) for k in positions)
        if weights is None:
            return by_input
        return by_input, next(found) if isinstance(weights, Tensor) else tuple(found)

    return value, vjp_fn, *aux


def _pushforward(name: str, fn: Function, inputs: Any, has_aux: bool) -> tuple[Any, Function, tuple[Any, ...]]:
    if not isinstance(inputs, Tensor | tuple | list):
        raise TypeError(f"For '{name}', 'inputs' must be a Tensor, or a tuple of them, but got {inputs!r:.80}.")
    args = (inputs,) if isinstance(inputs, Tensor) else inputs
    value, pull, aux = _linearized(name, fn, args, range(len(args)), (), has_aux)
    push = _transposed(pull, tensors_in(value))
    return value, lambda *v: with_tensors(value, push(seeds_for(name, tensors_in(args), v))), aux


def jvp(fn: Function, inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*inputs)`, and its derivative in the direction `v`."""
    value, push, aux = _pushforward("jvp", fn, inputs, has_aux)
    return value, push(v), *aux


def linearize(fn: Function, inputs: Any) -> tuple[Any, Function]:
    """`fn(*inputs)`, and a function that gives its derivative in any direction."""
    return _pushforward("linearize", fn, inputs, False)[:2]


def _matrices(linear: Pullback, domain: Sequence[Tensor], which: int) -> list[Tensor]:
    """What a linear map makes of each unit vector of `domain[which]`, whose axes come first in each result."""
    x = domain[which]
    units = reshape(eye(x.size, x.size, x.dtype), (x.size, *x.shape))
    rows = vmap(lambda unit: linear([unit if k == which else zeros_like(y) for k, y in enumerate(domain)]))(units)
    return [reshape(row, x.shape + row.shape[1:]) for row in rows]


def _by_rows(pull: Pullback, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[list[Tensor]]:
    return [_matrices(pull, outputs, k) for k in range(len(outputs))]


def _by_columns(pull: Pullback, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[list[Tensor]]:
    push = _transposed(pull, outputs)
    columns = [
        [movedim(block, tuple(range(x.ndim)), tuple(range(-x.ndim, 0))) for block in _matrices(push, inputs, k)]
        for k, x in enumerate(inputs)
    ]
    return [[column[k] for column in columns] for k in range(len(outputs))]


def _jacobian(
    name: str, blocks: Callable[..., list[list[Tensor]]], fn: Function, grad_position: Any, has_aux: bool
) -> Function:
    requested = checked_positions(name, grad_position)
    check_flags(name, has_aux=has_aux)

    def jacobian(*args: Any) -> Any:
        positions = tensor_positions(name, requested, args)
        value, pull, aux = _linearized(name, fn, args, positions, (), has_aux)
        chosen = alone_or_tuple([args[k] for k in positions])
        rows = blocks(pull, tensors_in(chosen), tensors_in(value))
        found = with_tensors(value, [with_tensors(chosen, row) for row in rows])
        return (found, *aux) if has_aux else found

    return derived(name, fn, (requested, has_aux), jacobian)


def jacrev(fn: Function, grad_position: int | tuple[int, ...] = 0, has_aux: bool = False) -> Function:
    """A function that gives the Jacobian of each output by each chosen argument, one batch of rows at a time."""
    return _jacobian("jacrev", _by_rows, fn, grad_position, has_aux)


def jacfwd(fn: Function, grad_position: int | tuple[int, ...] = 0, has_aux: bool = False) -> Function:
    """Like `jacrev`, by columns: the cheaper way when the outputs have more elements than the arguments."""
    return _jacobian("jacfwd", _by_columns, fn, grad_position, has_aux)
