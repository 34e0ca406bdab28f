"""Reverse-mode gradients of Python functions and Cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sporeling.tensor import Tensor
from sporeling.transforms.differentiation import Differentiation, detached
from sporeling.transforms.trees import map_tensors, tensors_in, with_tensors

__all__ = ["get_grad", "grad", "value_and_grad"]

Function = Callable[..., Any]
Positions = int | tuple[int, ...] | None
Weights = Tensor | Sequence[Tensor] | None


def grad(
    fn: Function, grad_position: Positions = 0, weights: Weights = None, has_aux: bool = False, return_ids: bool = False
) -> Function:
    """A function that gives the gradient of the sum of `fn`'s outputs, by the chosen arguments and weights.

    With `has_aux` only the first output counts, and the others are returned after the gradient.
    """
    both = _value_and_grad("grad", fn, grad_position, weights, has_aux, return_ids)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, tuple(value[1:])) if has_aux else found

    return gradient


def value_and_grad(
    fn: Function, grad_position: Positions = 0, weights: Weights = None, has_aux: bool = False, return_ids: bool = False
) -> Function:
    """Like `grad`, but the function returns `fn`'s outputs and then the gradient."""
    return _value_and_grad("value_and_grad", fn, grad_position, weights, has_aux, return_ids)


def _value_and_grad(
    name: str, fn: Function, grad_position: Positions, weights: Weights, has_aux: bool, return_ids: bool
) -> Function:
    if grad_position is None and weights is None:
        raise ValueError(f"For '{name}', 'grad_position' and 'weights' cannot both be None.")
    check_flags(name, has_aux=has_aux, return_ids=return_ids)
    positions = () if grad_position is None else checked_positions(name, grad_position)
    listed = checked_weights(name, weights)

    def both(*args: Any, **kwargs: Any) -> Any:
        check_arity(name, positions, args)
        value, by_input, by_weight = differentiate(name, fn, args, kwargs, positions, listed, has_aux=has_aux)
        if return_ids:
            by_input = list(zip(positions, by_input, strict=True))
            by_weight = [(_name_of(weight), part) for weight, part in zip(listed, by_weight, strict=True)]
        inputs = by_input[0] if len(by_input) == 1 else tuple(by_input)
        if weights is None:
            return value, inputs
        parameters = by_weight[0] if isinstance(weights, Tensor) else tuple(by_weight)
        return value, parameters if grad_position is None else (inputs, parameters)

    return both


def differentiate(
    name: str,
    fn: Function,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    positions: Sequence[int],
    weights: Sequence[Tensor],
    *,
    has_aux: bool = False,
    sensitivity: Any = None,
) -> tuple[Any, list[Any], list[Any]]:
    """`fn`'s result, the gradient for each position, and that for each weight."""
    with Differentiation() as differentiation:
        arguments = list(args)
        for k in positions:
            arguments[k] = map_tensors(differentiation.track, args[k])
        for weight in weights:
            differentiation.track_weight(weight)
        value = fn(*arguments, **kwargs)
        outputs = tensors_in(split_aux(name, value)[0] if has_aux else value)
        seeds = [None] * len(outputs) if sensitivity is None else seeds_for(name, outputs, sensitivity)
        found = iter(differentiation.pull(outputs, seeds))
    if has_aux:
        value = (value[0], *detached(value[1:]))
    return value, [with_tensors(args[k], found) if tensors_in(args[k]) else () for k in positions], list(found)


def split_aux(name: str, value: Any) -> tuple[Any, tuple[Any, ...]]:
    if not isinstance(value, tuple | list) or len(value) < 2:
        raise ValueError(f"For '{name}' with has_aux=True, the function must return at least two values.")
    return value[0], tuple(value[1:])


def seeds_for(name: str, outputs: Sequence[Tensor], sensitivity: Any) -> list[Tensor]:
    """One tensor for each output, from the tensors or numbers that the user gave."""
    seeds = _as_tensors(sensitivity)
    if len(seeds) != len(outputs):
        raise ValueError(f"For '{name}', {len(outputs)} outputs need as many sensitivities, but got {len(seeds)}.")
    return seeds


def _as_tensors(tree: Any) -> list[Tensor]:
    if isinstance(tree, tuple | list | dict):
        return [x for item in (tree.values() if isinstance(tree, dict) else tree) for x in _as_tensors(item)]
    return [] if tree is None else [tree if isinstance(tree, Tensor) else Tensor(tree)]


def check_flags(name: str, **flags: object) -> None:
    for flag, value in flags.items():
        if not isinstance(value, bool):
            raise TypeError(f"For '{name}', '{flag}' must be a bool, but got {type(value).__name__}.")


def checked_positions(name: str, grad_position: object) -> tuple[int, ...]:
    positions = grad_position if isinstance(grad_position, tuple) else (grad_position,)
    if not all(isinstance(k, int) for k in positions):
        raise TypeError(f"For '{name}', 'grad_position' must be an int or a tuple of ints, but got {grad_position!r}.")
    if any(k < 0 for k in positions):
        raise ValueError(f"For '{name}', 'grad_position' must not be negative, but got {grad_position}.")
    return tuple(dict.fromkeys(positions))


def check_arity(name: str, positions: Sequence[int], args: Sequence[Any]) -> None:
    if positions and max(positions) >= len(args):
        raise IndexError(
            f"For '{name}', 'grad_position' names argument {max(positions)}, but the call has {len(args)} "
            "positional arguments."
        )


def checked_weights(name: str, weights: Any) -> tuple[Tensor, ...]:
    listed = () if weights is None else tuple(weights) if isinstance(weights, tuple | list) else (weights,)
    for weight in listed:
        if not isinstance(weight, Tensor):
            raise TypeError(f"For '{name}', 'weights' must be Parameters, but got {type(weight).__name__}.")
    return listed


def _name_of(weight: Tensor) -> str | None:
    return getattr(weight, "name", None)


def get_grad(gradients: Any, identifier: int | Tensor) -> Any:
    """The gradient of one position or Parameter, out of what `grad` gave with `return_ids=True`."""
    if not isinstance(identifier, int) and not (isinstance(identifier, Tensor) and identifier.is_weight):
        raise TypeError(f"For 'get_grad', the identifier must be an int or a Parameter, but got {identifier!r:.80}.")
    key = identifier if isinstance(identifier, int) else _name_of(identifier)
    pending = [gradients]
    while pending:
        entry = pending.pop()
        if isinstance(entry, tuple | list):
            if len(entry) != 2 or not isinstance(entry[0], int | str):
                pending.extend(reversed(entry))
            elif entry[0] == key:
                return entry[1]
    raise RuntimeError(f"For 'get_grad', there is no gradient for {key!r}. Was 'grad' given return_ids=True?")
