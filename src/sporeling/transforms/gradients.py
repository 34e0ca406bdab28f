"""Reverse-mode gradients of Python functions and Cells."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from sporeling.tensor import Tensor, node_of
from sporeling.transforms import hooks
from sporeling.transforms.differentiation import Differentiation, checked_gradients, detached, hooks_of, is_suspended
from sporeling.transforms.jit import compiled_like
from sporeling.transforms.trees import tensors_in, with_tensors

__all__ = ["get_grad", "grad", "value_and_grad"]

Function = Callable[..., Any]
Positions = int | tuple[int, ...] | None
Weights = Tensor | Sequence[Tensor] | None


def grad(
    fn: Function,
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Function:
    """A function that gives the gradient of the sum of `fn`'s outputs, by the chosen arguments and weights.

    With `has_aux` only the first output counts, and the others are returned after the gradient. With `sens_param`
    the function takes one more argument, which weights that sum.
    """
    return _transformed("grad", fn, grad_position, weights, has_aux, return_ids, sens_param)


def value_and_grad(
    fn: Function,
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Function:
    """Like `grad`, but the function returns `fn`'s outputs and then the gradient."""
    return _transformed("value_and_grad", fn, grad_position, weights, has_aux, return_ids, sens_param)


def _transformed(
    name: str,
    fn: Function,
    grad_position: Positions,
    weights: Weights,
    has_aux: bool,
    return_ids: bool,
    sens_param: bool,
) -> Function:
    if grad_position is None and weights is None:
        raise ValueError(f"For '{name}', 'grad_position' and 'weights' cannot both be None.")
    check_flags(name, has_aux=has_aux, return_ids=return_ids, sens_param=sens_param)
    requested = () if grad_position is None else checked_positions(name, grad_position)
    listed, is_one_weight = checked_weights(name, weights), isinstance(weights, Tensor)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        args, sensitivity = split_sensitivity(name, args, kwargs) if sens_param else (args, None)
        positions = tensor_positions(name, requested, args)
        value, by_input, by_weight = differentiate(
            name, fn, args, kwargs, positions, listed, has_aux=has_aux, sensitivity=sensitivity
        )
        if return_ids:
            by_input = list(zip(positions, by_input, strict=True))
            by_weight = [(_name_of(weight), part) for weight, part in zip(listed, by_weight, strict=True)]
        found = alone_or_tuple(by_input)
        if weights is not None:
            parameters = by_weight[0] if is_one_weight else tuple(by_weight)
            found = parameters if grad_position is None else (found, parameters)
        if name == "value_and_grad":
            return value, found
        return (found, value[1:]) if has_aux else found

    options = grad_position, weights is None, is_one_weight, has_aux, return_ids, sens_param
    return compiled_unless_hooked(name, fn, options, listed, gradient)


def derived(name: str, fn: object, options: Hashable, function: Function) -> Function:
    """The `function` that a transform made of `fn`: named after it for messages, and compiled if it would be."""
    compiled = compiled_like(fn, (name, options), function)
    label = f"{name}_of_{getattr(fn, '__name__', type(fn).__name__).strip('<>')}"
    function.__name__ = function.__qualname__ = compiled.__name__ = compiled.__qualname__ = label
    return compiled


def compiled_unless_hooked(
    name: str, fn: Function, options: Hashable, weights: Sequence[Tensor], gradient: Function
) -> Function:
    """`derived`, but in PyNative mode for a call whose tensors have hooks, since those need values."""
    compiled = derived(name, fn, (options, *map(id, weights)), gradient)

    @functools.wraps(compiled)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_hooked = hooks.any_on_tensors and any(map(hooks_of, tensors_in((args, weights))))
        return (gradient if is_hooked else compiled)(*args, **kwargs)

    return call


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
        value = call_tracked(differentiation, fn, args, kwargs, positions, weights)
        outputs = tensors_in(split_aux(name, value)[0] if has_aux else value)
        seeds = [None] * len(outputs) if sensitivity is None else seeds_for(name, outputs, sensitivity)
        parts = differentiation.pull(outputs, seeds)
    if is_suspended():
        value, parts = detached((value, parts))
    if has_aux:
        value = (value[0], *detached(value[1:]))
    found = iter(parts)
    return value, [with_tensors(args[k], found) for k in positions], list(found)


def call_tracked(
    differentiation: Differentiation,
    fn: Function,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    positions: Sequence[int],
    weights: Sequence[Tensor],
) -> Any:
    """Call `fn`, with the tensors at `positions` and then the weights as the sources."""
    originals = tensors_in([args[k] for k in positions])
    tracked = list(map(differentiation.track, originals))
    arguments, remaining = list(args), iter(tracked)
    for k in positions:
        arguments[k] = with_tensors(args[k], remaining)
    for weight in weights:
        differentiation.track_weight(weight)
    before = list(map(node_of, tracked))
    value = fn(*arguments, **kwargs)
    for original, copy, node in zip(originals, tracked, before, strict=True):
        if copy is not original and node_of(copy) is not node:
            original._assign(copy)  # the function wrote to its argument
    return value


def alone_or_tuple(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def split_aux(name: str, value: Any) -> tuple[Any, tuple[Any, ...]]:
    if not isinstance(value, tuple | list) or len(value) < 2:
        raise ValueError(f"For '{name}' with has_aux=True, the function must return at least two values.")
    return value[0], tuple(value[1:])


def split_sensitivity(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], Any]:
    """Takes the keyword `sens` out of `kwargs`, or else the last argument."""
    if "sens" in kwargs:
        return args, kwargs.pop("sens")
    if not args:
        raise TypeError(f"For '{name}' with sens_param=True, the call needs a sensitivity as its last argument.")
    return args[:-1], args[-1]


def seeds_for(name: str, values: Sequence[Tensor], given: Any) -> list[Tensor]:
    """One tensor for each of `values`, from the nested tensors or numbers that the user gave."""
    seeds = _leaves(given)
    if len(seeds) != len(values):
        raise ValueError(f"For '{name}', {len(values)} tensors need as many gradients, but got {len(seeds)}.")
    return checked_gradients(name, seeds, values)


def _leaves(tree: Any) -> list[Any]:
    if isinstance(tree, tuple | list | dict):
        return [x for item in (tree.values() if isinstance(tree, dict) else tree) for x in _leaves(item)]
    return [] if tree is None else [tree]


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


def tensor_positions(name: str, positions: Sequence[int], args: Sequence[Any]) -> list[int]:
    """The positions whose arguments hold tensors. As in MindSpore, the others get no entry."""
    if positions and max(positions) >= len(args):
        raise RuntimeError(
            f"For '{name}', 'grad_position' names argument {max(positions)}, but the call has {len(args)} "
            "positional arguments."
        )
    return [k for k in positions if tensors_in(args[k])]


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
