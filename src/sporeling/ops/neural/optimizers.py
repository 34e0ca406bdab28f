"""The operator classes that update one weight and its state in place. `use_locking` is only a hint."""

from __future__ import annotations

from sporeling.composites.neural import updates as u
from sporeling.ops.primitive import Primitive
from sporeling.tensor import Operand, Tensor

__all__ = [
    "SGD", "Adam", "AdamWeightDecay", "ApplyAdaMax", "ApplyAdadelta", "ApplyAdagrad", "ApplyAdagradV2",
    "ApplyCenteredRMSProp", "ApplyFtrl", "ApplyGradientDescent", "ApplyMomentum", "ApplyProximalAdagrad",
    "ApplyRMSProp",
]  # fmt: skip


class Adam(Primitive):
    """A step of Adam. The powers of the betas are those of this step."""

    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None:
        self.use_locking, self.use_nesterov = use_locking, use_nesterov

    def __call__(
        self,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        beta1_power: Operand,
        beta2_power: Operand,
        lr: Operand,
        beta1: Operand,
        beta2: Operand,
        epsilon: Operand,
        gradient: Tensor,
    ) -> tuple[Tensor, ...]:
        options = (beta1, beta2, epsilon, self.use_nesterov)
        return u.update_one(u.adam, (var, m, v), gradient, lr, *options, scalars=(beta1_power, beta2_power))


class AdamWeightDecay(Primitive):
    """A step of Adam with decoupled weight decay, and with no bias correction."""

    def __init__(self, use_locking: bool = False) -> None:
        self.use_locking = use_locking

    def __call__(
        self,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        lr: Operand,
        beta1: Operand,
        beta2: Operand,
        epsilon: Operand,
        decay: Operand,
        gradient: Tensor,
    ) -> tuple[Tensor, ...]:
        return u.update_one(u.uncorrected_adam, (var, m, v), gradient, lr, beta1, beta2, epsilon, decay=decay)


class ApplyAdaMax(Primitive):
    """A step of AdaMax."""

    def __call__(
        self,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        beta1_power: Operand,
        lr: Operand,
        beta1: Operand,
        beta2: Operand,
        epsilon: Operand,
        grad: Tensor,
    ) -> tuple[Tensor, ...]:
        return u.update_one(u.adamax, (var, m, v), grad, lr, beta1, beta2, epsilon, False, scalars=[beta1_power])


class ApplyGradientDescent(Primitive):
    """`var -= alpha * delta`."""

    def __call__(self, var: Tensor, alpha: Operand, delta: Tensor) -> Tensor:
        return u.update_one(u.plain, [var], delta, alpha)[0]


class ApplyMomentum(Primitive):
    """A step along a velocity, of the gradient times `gradient_scale`."""

    def __init__(self, use_nesterov: bool = False, use_locking: bool = False, gradient_scale: float = 1.0) -> None:
        self.use_nesterov, self.use_locking, self.gradient_scale = use_nesterov, use_locking, gradient_scale

    def __call__(
        self, variable: Tensor, accumulation: Tensor, learning_rate: Operand, gradient: Tensor, momentum: Operand
    ) -> Tensor:
        held, scaled = (
            (variable, accumulation),
            gradient if self.gradient_scale == 1 else gradient * self.gradient_scale,
        )
        return u.update_one(u.momentum, held, scaled, learning_rate, self.use_nesterov, scalars=[momentum])[0]


class SGD(Primitive):
    """A step of gradient descent with momentum. `stat` is one before the first step."""

    def __init__(self, dampening: float = 0.0, weight_decay: float = 0.0, nesterov: bool = False) -> None:
        self.dampening, self.weight_decay, self.nesterov = dampening, weight_decay, nesterov

    def __call__(
        self,
        parameters: Tensor,
        gradient: Tensor,
        learning_rate: Operand,
        accum: Tensor,
        momentum: Operand,
        stat: Tensor,
    ) -> Tensor:
        held, options = (parameters, accum, stat), (self.nesterov, self.dampening)
        return u.update_one(
            u.momentum, held, gradient, learning_rate, *options, decay=self.weight_decay, scalars=[momentum]
        )[0]


class ApplyAdagrad(Primitive):
    """A step of Adagrad."""

    def __init__(self, update_slots: bool = True) -> None:
        self.update_slots = update_slots

    def __call__(self, var: Tensor, accum: Tensor, lr: Operand, grad: Tensor) -> tuple[Tensor, ...]:
        return u.update_one(u.adagrad, (var, accum), grad, lr, u.TINY, 0, self.update_slots)


class ApplyAdagradV2(Primitive):
    """A step of Adagrad, with `epsilon` added to the root."""

    def __init__(self, epsilon: float, update_slots: bool = True) -> None:
        self.epsilon, self.update_slots = epsilon, update_slots

    def __call__(self, var: Tensor, accum: Tensor, lr: Operand, grad: Tensor) -> tuple[Tensor, ...]:
        return u.update_one(u.adagrad, (var, accum), grad, lr, self.epsilon, 0, self.update_slots)


class ApplyProximalAdagrad(Primitive):
    """A step of Adagrad, and the shrinking that the penalties ask for."""

    def __init__(self, use_locking: bool = False) -> None:
        self.use_locking = use_locking

    def __call__(
        self, var: Tensor, accum: Tensor, lr: Operand, l1: Operand, l2: Operand, grad: Tensor
    ) -> tuple[Tensor, ...]:
        return u.update_one(u.proximal_adagrad, (var, accum), grad, lr, l1, l2)


class ApplyAdadelta(Primitive):
    """A step of Adadelta."""

    def __call__(
        self,
        var: Tensor,
        accum: Tensor,
        accum_update: Tensor,
        lr: Operand,
        rho: Operand,
        epsilon: Operand,
        grad: Tensor,
    ) -> tuple[Tensor, ...]:
        return u.update_one(u.adadelta, (var, accum, accum_update), grad, lr, rho, epsilon)


class ApplyRMSProp(Primitive):
    """A step of RMSProp."""

    def __init__(self, use_locking: bool = False) -> None:
        self.use_locking = use_locking

    def __call__(
        self,
        var: Tensor,
        mean_square: Tensor,
        moment: Tensor,
        learning_rate: Operand,
        grad: Tensor,
        decay: Operand,
        momentum: Operand,
        epsilon: Operand,
    ) -> Tensor:
        return u.update_one(u.rmsprop, (var, mean_square, moment), grad, learning_rate, decay, momentum, epsilon, True)[
            0
        ]


class ApplyCenteredRMSProp(Primitive):
    """A step of RMSProp by the gradient's variance."""

    def __init__(self, use_locking: bool = False) -> None:
        self.use_locking = use_locking

    def __call__(
        self,
        var: Tensor,
        mean_gradient: Tensor,
        mean_square: Tensor,
        moment: Tensor,
        grad: Tensor,
        learning_rate: Operand,
        decay: Operand,
        momentum: Operand,
        epsilon: Operand,
    ) -> Tensor:
        held = (var, mean_square, moment, mean_gradient)
        return u.update_one(u.rmsprop, held, grad, learning_rate, decay, momentum, epsilon, True)[0]


class ApplyFtrl(Primitive):
    """A step of FTRL."""

    def __init__(self, use_locking: bool = False) -> None:
        self.use_locking = use_locking

    def __call__(
        self,
        var: Tensor,
        accum: Tensor,
        linear: Tensor,
        grad: Tensor,
        lr: Operand,
        l1: Operand,
        l2: Operand,
        lr_power: Operand,
    ) -> Tensor:
        return u.update_one(u.ftrl, (var, accum, linear), grad, lr, l1, l2, lr_power)[0]
