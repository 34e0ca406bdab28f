"""Optimizers' arithmetic. A rule maps a weight, its gradient and its slots to the new weight and slots."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sporeling import primitives as p
from sporeling.composites.neural import support as s
from sporeling.ir import DType, Node, constant, dtypes
from sporeling.tensor import Operand, Tensor, active, composite, node_of, tensor_of
from sporeling.tensor.promotion import as_node


class Step(NamedTuple):
    """The scalars of one update. What a rule derives from them is the same for every weight, and so computed once."""

    rate: Node
    decay: Node | None  # None for zero
    number: Node  # 1 for the first update
    scalars: Sequence[Node]  # the optimizer's own state

    def decayed(self, g: Node, w: Node) -> Node:
        """A gradient with that of the L2 penalty."""
        return g if self.decay is None else g + w * self.decay

    def shrunk(self, w: Node) -> Node:
        """A weight after decoupled decay."""
        return w if self.decay is None else w * (1 - self.rate * self.decay)

    def unbias(self, beta: float) -> Node:
        """`1 - beta ** count`."""
        return -p.Expm1()(self.number * math.log(beta)) if beta else self.number.like(1)


Rule = Callable[..., Sequence[Node]]


class Method(NamedTuple):
    """A rule with its settings."""

    rule: Rule
    options: tuple[Any, ...] = ()
    gradient_scale: float = 1.0


class Job(NamedTuple):
    """Weights that share a method. A lone rate or decay holds for all of them."""

    method: Method
    weights: Sequence[Tensor]
    gradients: Sequence[Tensor]
    slots: Sequence[Sequence[Tensor]]
    rates: Sequence[Operand]
    decays: Sequence[Operand]


def _scalar(value: Operand | Node, dtype: DType) -> Node:
    return p.reshape(p.cast(value, dtype) if isinstance(value, Node) else as_node(value, dtype), ())


def _new_values(job: Job, number: Node, scalars: Sequence[Node]) -> Iterator[Node]:
    method, steps = job.method, {}
    for k, (weight, gradient) in enumerate(zip(job.weights, job.gradients, strict=True)):
        w = s.wide(s.floating("Optimizer", weight))
        s.check_shape("Optimizer", f"gradient of parameter {k}", node_of(gradient), w.shape)
        g = s.operand(gradient, w) if method.gradient_scale == 1 else s.operand(gradient, w) * method.gradient_scale
        rate, decay = job.rates[k % len(job.rates)], job.decays[k % len(job.decays)]
        key = (w.dtype, *(node_of(x) if isinstance(x, Tensor) else x for x in (rate, decay)))
        if key not in steps:
            penalty = _scalar(decay, w.dtype) if isinstance(decay, Tensor) or decay else None
            state = [_scalar(x, w.dtype) for x in scalars]
            steps[key] = Step(_scalar(rate, w.dtype), penalty, _scalar(number, w.dtype), state)
        slots = [slot[k] for slot in job.slots]
        new = method.rule(w, g, steps[key], [s.operand(x, w) for x in slots], *method.options)
        yield from (p.cast(value, old.dtype) for value, old in zip(new, [weight, *slots], strict=True))


@composite
def _updated(
    jobs: Sequence[Sequence[Any]], count: Tensor, scalars: Sequence[Tensor], factors: Sequence[float]
) -> list[Tensor]:
    number, state = node_of(count) + 1, list(map(node_of, scalars))
    state[: len(factors)] = [x * factor for x, factor in zip(state, factors, strict=False)]
    values = [value for job in jobs for value in _new_values(Job(*job), number, state)]
    return list(map(tensor_of, (number, *state, *values)))


def update(jobs: Sequence[Job], count: Tensor, scalars: Sequence[Tensor] = (), factors: Sequence[float] = ()) -> None:
    """Update weights and their state in place, as one operation. First `count` rises, and `factors` scale `scalars`."""
    for job in jobs:
        if not isinstance(job.gradients, tuple | list):
            raise TypeError(f"An optimizer takes a tuple of gradients, but got {type(job.gradients).__name__}.")
        if len(job.gradients) != len(job.weights):
            raise ValueError(
                f"The optimizer has {len(job.weights)} parameters, but got {len(job.gradients)} gradients."
            )
    targets = [
        count,
        *scalars,
        *(x for job in jobs for held in zip(job.weights, *job.slots, strict=True) for x in held),
    ]
    untyped = [
        (method, tuple(weights), tuple(gradients), tuple(map(tuple, slots)), *rest)
        for method, weights, gradients, slots, *rest in jobs
    ]
    for target, value in zip(targets, _updated(untyped, count, scalars, factors), strict=True):
        target._assign(value)
    active.tape.end_step()


@composite
def _stepped(
    rule: Rule,
    held: Sequence[Tensor],
    gradient: Tensor,
    rate: Operand,
    decay: Operand,
    options: Sequence[Any],
    scalars: Sequence[Operand],
) -> list[Tensor]:
    dtype = dtypes.accumulator(held[0].dtype)
    method = Method(rule, tuple(_scalar(x, dtype) if isinstance(x, Tensor) else x for x in options))
    job = Job(method, held[:1], [gradient], [[slot] for slot in held[1:]], [rate], [decay])
    return list(map(tensor_of, _new_values(job, constant(1, dtype), [_scalar(x, dtype) for x in scalars])))


def update_one(
    rule: Rule,
    held: Sequence[Tensor],
    gradient: Tensor,
    rate: Operand,
    *options: Any,
    decay: Operand = 0,
    scalars: Sequence[Operand] = (),
) -> tuple[Tensor, ...]:
    """Update one weight and its slots in place, and return them."""
    for target, value in zip(held, _stepped(rule, held, gradient, rate, decay, options, scalars), strict=True):
        target._assign(value)
    return tuple(held)


Slots = Sequence[Node]
TINY = 1e-30  # keeps zero over zero from giving NaN
_abs, _sign, _maximum = p.Abs(), p.Sign(), p.Maximum()


def _average(old: Node, new: Node, beta: Node | float) -> Node:
    return old * beta + new * (1 - beta)


def plain(w: Node, g: Node, step: Step, slots: Slots) -> Slots:
    return (w - step.decayed(g, w) * step.rate,)


def momentum(
    w: Node, g: Node, step: Step, slots: Slots, nesterov: bool, dampening: float = 0, beta: float | None = None
) -> Slots:
    """The momentum is `beta`, or the first scalar. A second slot is one until the first update, which is not damped."""
    g, inertia = step.decayed(g, w), step.scalars[0] if beta is None else beta
    velocity = slots[0] * inertia + (g * (1 - dampening) if dampening else g)
    if dampening:
        velocity = s.select(slots[1] > 0 if len(slots) > 1 else s.equal(step.number, 1), g, velocity)
    direction = g + velocity * inertia if nesterov else velocity
    return w - direction * step.rate, velocity, *(p.zeros(x.type) for x in slots[1:])


def _moments(g: Node, slots: Slots, beta1: Node | float, beta2: Node | float) -> list[Node]:
    """Both moments, and the greatest second one so far if there is a slot for it."""
    first, second = _average(slots[0], g, beta1), _average(slots[1], g * g, beta2)
    return [first, second, *(_maximum(peak, second) for peak in slots[2:])]


def adam(w: Node, g: Node, step: Step, slots: Slots, beta1: float, beta2: float, eps: float, nesterov: bool) -> Slots:
    """With `eps` added before the bias correction. The scalars are the powers of the betas."""
    g = step.decayed(g, w)
    moments = _moments(g, slots, beta1, beta2)
    rate = step.rate * s.sqrt(1 - step.scalars[1]) / (1 - step.scalars[0])
    direction = _average(moments[0], g, beta1) if nesterov else moments[0]
    return w - direction * rate / (s.sqrt(moments[-1]) + eps), *moments


def corrected_adam(
    w: Node, g: Node, step: Step, slots: Slots, beta1: float, beta2: float, eps: float, decoupled: bool
) -> Slots:
    """With `eps` added after the bias correction."""
    w, g = (step.shrunk(w), g) if decoupled else (w, step.decayed(g, w))
    moments, root = _moments(g, slots, beta1, beta2), s.sqrt(step.unbias(beta2))
    return w - moments[0] * (step.rate * root / step.unbias(beta1)) / (s.sqrt(moments[-1]) + root * eps), *moments


def uncorrected_adam(w: Node, g: Node, step: Step, slots: Slots, beta1: float, beta2: float, eps: float) -> Slots:
    first, second = _moments(g, slots, beta1, beta2)
    return step.shrunk(w) - first * step.rate / (s.sqrt(second) + eps), first, second


def _trust(w: Node, size: Node) -> Node:
    """The norm of `w` over `size`, or one if either is zero."""
    length = s.sqrt(s.total(w * w))
    return s.select(p.And()(length > 0, size > 0), length / size, 1)


def lamb(w: Node, g: Node, step: Step, slots: Slots, beta1: float, beta2: float, eps: float) -> Slots:
    first, second = _moments(g, slots, beta1, beta2)
    direction = step.decayed(first / step.unbias(beta1) / (s.sqrt(second / step.unbias(beta2)) + eps), w)
    return w - direction * (step.rate * _trust(w, s.sqrt(s.total(direction * direction)))), first, second


def adamax(
    w: Node, g: Node, step: Step, slots: Slots, beta1: float, beta2: float, eps: float, eps_inside: bool
) -> Slots:
    g = step.decayed(g, w)
    first, peak = _average(slots[0], g, beta1), _maximum(slots[1] * beta2, _abs(g) + eps * eps_inside)
    correction = 1 - step.scalars[0] if step.scalars else step.unbias(beta1)
    return w - first * (step.rate / correction) / (peak if eps_inside else peak + eps), first, peak


def nadam(w: Node, g: Node, step: Step, slots: Slots, beta1: float, beta2: float, eps: float, slowing: float) -> Slots:
    """The third slot is the product of the momentums so far."""
    g = step.decayed(g, w)
    first, second = _moments(g, slots[:2], beta1, beta2)
    now, then = ((1 - s.power(w.like(0.96), (step.number + k) * slowing) * 0.5) * beta1 for k in (0, 1))
    product = slots[2] * now
    direction = g * ((1 - now) / (1 - product)) + first * (then / (1 - product * then))
    return w - direction * step.rate / (s.sqrt(second / step.unbias(beta2)) + eps), first, second, product


def radam(w: Node, g: Node, step: Step, slots: Slots, beta1: float, beta2: float, eps: float) -> Slots:
    first, second = _moments(step.decayed(g, w), slots, beta1, beta2)
    limit, unbias = 2 / (1 - beta2) - 1, step.unbias(beta2)
    span = limit - step.number * 2 * (1 - unbias) / unbias
    rectifier = s.sqrt((span - 4) * (span - 2) * limit / (span * ((limit - 4) * (limit - 2))) * unbias)
    scale = s.select(span > 5, rectifier / (s.sqrt(second) + eps), 1)
    return w - first * (step.rate / step.unbias(beta1)) * scale, first, second


def adagrad(w: Node, g: Node, step: Step, slots: Slots, eps: float, slowing: float, accumulates: bool = True) -> Slots:
    g = step.decayed(g, w)
    squares = slots[0] + g * g if accumulates else slots[0]
    return w - g * (step.rate / ((step.number - 1) * slowing + 1)) / (s.sqrt(squares) + eps), squares


def proximal_adagrad(w: Node, g: Node, step: Step, slots: Slots, l1: Node | float, l2: Node | float) -> Slots:
    moved, squares = adagrad(w, g, step, slots, TINY, 0)
    rate = step.rate / (s.sqrt(squares) + TINY)
    return _sign(moved) * p.ReLU()(_abs(moved) - rate * l1) / (rate * l2 + 1), squares


def adadelta(w: Node, g: Node, step: Step, slots: Slots, rho: float, eps: float) -> Slots:
    g = step.decayed(g, w)
    squares = _average(slots[0], g * g, rho)
    change = g * s.sqrt((slots[1] + eps) / (squares + eps))
    return w - change * step.rate, squares, _average(slots[1], change * change, rho)


def rmsprop(w: Node, g: Node, step: Step, slots: Slots, rho: float, beta: float, eps: float, eps_inside: bool) -> Slots:
    """A third slot centres the variance. With `eps_inside` the root, the velocity holds the rate too."""
    g = step.decayed(g, w)
    squares, means = _average(slots[0], g * g, rho), [_average(mean, g, rho) for mean in slots[2:]]
    variance = squares - means[0] * means[0] if means else squares
    velocity = slots[1] * beta + (
        g * step.rate / s.sqrt(variance + eps) if eps_inside else g / (s.sqrt(variance) + eps)
    )
    return w - (velocity if eps_inside else velocity * step.rate), squares, velocity, *means


def ftrl(w: Node, g: Node, step: Step, slots: Slots, l1: Node | float, l2: Node | float, power: Node | float) -> Slots:
    g = step.decayed(g, w)
    squares = slots[0] + g * g
    old, new = (s.power(x, -power) / step.rate for x in (slots[0], squares))
    linear = slots[1] + g - (new - old) * w
    return p.masked((_sign(linear) * l1 - linear) / (new + l2 * 2), _abs(linear) > l1), squares, linear


def adafactor(
    w: Node,
    g: Node,
    step: Step,
    slots: Slots,
    eps: tuple[float, float],
    clip: float,
    slowing: float,
    beta1: float,
    scales: bool,
    warms: bool | None,
) -> Slots:
    """The slots are the moving squares by row, by column and by element, and the velocity. A matrix uses the first two.

    Unless `warms` is None, the rate follows from the step's number.
    """

    def size(x: Node) -> Node:
        return s.sqrt(s.total(x * x) / x.type.size)

    rows, columns, squares = slots[:3]
    beta2, fresh = 1 - s.power(step.number, -slowing), g * g + eps[0]
    if w.ndim < 2:
        estimate = squares = _average(squares, fresh, beta2)
    else:
        by_row, by_column = (p.mean(fresh, (w.ndim - k,)) for k in (1, 2))
        by_row, by_column = (
            _average(p.reshape(old, new.shape), new, beta2) for old, new in ((rows, by_row), (columns, by_column))
        )
        estimate = by_row / p.mean(by_row, (w.ndim - 2,)) * by_column
        rows, columns = p.reshape(by_row, rows.shape), p.reshape(by_column, columns.shape)
    rate = step.rate if warms is None else s.at_most(1 / s.sqrt(step.number), step.number * 1e-6 if warms else 1e-2)
    rate = rate * s.at_least(size(w), eps[1]) if scales else rate
    direction = g / s.sqrt(estimate)
    change = direction * (rate / s.at_least(size(direction) / clip, 1))
    velocity = [_average(old, change, beta1) for old in slots[3:]]
    return step._replace(rate=rate).shrunk(w) - (velocity[0] if velocity else change), rows, columns, squares, *velocity


def rprop(w: Node, g: Node, step: Step, slots: Slots, etas: tuple[float, float], bounds: tuple[float, float]) -> Slots:
    g = step.decayed(g, w)
    trend, size = g * slots[0], s.select(s.equal(step.number, 1), step.rate, slots[1])
    size = s.at_least(
        s.at_most(s.select(trend > 0, size * etas[1], s.select(trend < 0, size * etas[0], size)), bounds[1]), bounds[0]
    )
    g = s.select(trend < 0, 0, g)
    return w - _sign(g) * size, g, size


def asgd(w: Node, g: Node, step: Step, slots: Slots, lambd: float, alpha: float, start: float) -> Slots:
    """The slot is the average of the weights from update `start` on."""
    earlier = step.number - 1
    rate = step.rate / s.power(step.rate * earlier * lambd + 1, alpha)
    w = w * (1 - rate * lambd) - step.decayed(g, w) * rate
    return w, slots[0] + (w - slots[0]) / s.at_least(earlier - start, 1)


@composite
def lars_gradient(
    weight: Tensor, gradient: Tensor, decay: Operand, rate: Operand | None, coefficient: float, eps: float
) -> Tensor:
    """The decayed gradient, scaled by its layer's trust ratio. With `rate`, that is clipped to stay below it."""
    w = s.wide(node_of(weight))
    g, penalty = s.operand(gradient, w), as_node(decay, w.dtype)
    length, slope = (s.sqrt(s.total(x * x)) for x in (w, g))
    trust = s.select(p.And()(length > 0, slope > 0), length * coefficient / (slope + length * penalty + eps), 1)
    trust = trust if rate is None else s.at_most(trust / as_node(rate, w.dtype), 1)
    return tensor_of(p.cast((g + w * penalty) * trust, gradient.dtype))


@composite
def listed_rate(rates: Tensor, step: Tensor) -> Tensor:
    return tensor_of(
        p.Gather(0)(node_of(rates), p.CheckIndex(len(rates), False, "the list of learning rates")(node_of(step)))
    )
