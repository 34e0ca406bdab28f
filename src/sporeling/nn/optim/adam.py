"""Adam and its kin."""

from __future__ import annotations

from typing import Any

from sporeling.composites.arguments import require
from sporeling.composites.neural import updates
from sporeling.nn.configured import check
from sporeling.nn.optim.optimizer import Gradients, Optimizer, Parameters, Rate, state

__all__ = ["AdaMax", "Adam", "AdamOffload", "AdamWeightDecay", "Lamb", "LazyAdam"]


class _Moments(Optimizer):
    def _set_betas(self, beta1: float, beta2: float, eps: float) -> None:
        check(self.cls_name, "Fraction", beta1=beta1, beta2=beta2)
        check(self.cls_name, "Positive", eps=eps)
        require(self.cls_name, max(beta1, beta2) < 1, "the betas must be below 1", f"{beta1} and {beta2}")
        self.beta1, self.beta2, self.eps = beta1, beta2, eps


class Adam(_Moments):
    """Steps along the gradient's moving mean over the root of its moving square. Weight decay is an L2 penalty.

    `use_locking` and `use_offload` are hints, and change no result.
    """

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
        **kwargs: bool,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        check("Adam", "bool", use_locking=use_locking, use_nesterov=use_nesterov, use_amsgrad=use_amsgrad, **kwargs)
        # Gradients are dense, and a lazy update differs only on sparse ones.
        require(
            "Adam",
            set(kwargs) <= {"use_lazy", "use_offload"},
            "the other options are 'use_lazy' and 'use_offload'",
            list(kwargs),
            KeyError,
        )
        self._set_betas(beta1, beta2, eps)
        self.use_nesterov, self.use_amsgrad = use_nesterov, use_amsgrad
        self.beta1_power, self.beta2_power = state(1, "beta1_power"), state(1, "beta2_power")
        self.moment1, self.moment2 = self._new_slots("moment1"), self._new_slots("moment2")
        if use_amsgrad:
            self.vhat = self._new_slots("vhat")

    def construct(self, gradients: Gradients) -> Any:
        betas, powers = (self.beta1, self.beta2), (self.beta1_power, self.beta2_power)
        slots = (self.moment1, self.moment2, self.vhat) if self.use_amsgrad else (self.moment1, self.moment2)
        return self._apply_rule(gradients, updates.adam, (*betas, self.eps, self.use_nesterov), slots, powers, betas)


class AdamOffload(Adam):
    """Adam, under the name of the variant that runs on the host."""


class LazyAdam(Adam):
    """Adam, under the name of the variant for sparse gradients. Gradients are dense, on which the two agree."""


class AdamWeightDecay(_Moments):
    """Adam with decoupled weight decay, and with no bias correction."""

    _decouples_decay = True

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self._set_betas(beta1, beta2, eps)
        self.moments1, self.moments2 = self._new_slots("adam_m"), self._new_slots("adam_v")

    def construct(self, gradients: Gradients) -> Any:
        return self._apply_rule(
            gradients, updates.uncorrected_adam, (self.beta1, self.beta2, self.eps), (self.moments1, self.moments2)
        )


class AdaMax(_Moments):
    """Adam with a decaying maximum of the gradient's size in place of the root of its moving square."""

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._set_betas(beta1, beta2, eps)
        self.beta1_power = state(1, "beta1_power", (1,))
        self.moment1, self.moment2 = self._new_slots("moment1"), self._new_slots("moment2")

    def construct(self, gradients: Gradients) -> Any:
        options, slots = (self.beta1, self.beta2, self.eps, False), (self.moment1, self.moment2)
        return self._apply_rule(gradients, updates.adamax, options, slots, [self.beta1_power], (self.beta1,))


class Lamb(_Moments):
    """Adam with decoupled weight decay, whose step for each weight is scaled to that weight's norm."""

    _decouples_decay = True

    def __init__(
        self,
        params: Parameters,
        learning_rate: Rate,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self._set_betas(beta1, beta2, eps)
        self.params, self.moments1, self.moments2 = (
            self.parameters,
            self._new_slots("lamb_m"),
            self._new_slots("lamb_v"),
        )

    def construct(self, gradients: Gradients) -> Any:
        return self._apply_rule(
            gradients, updates.lamb, (self.beta1, self.beta2, self.eps), (self.moments1, self.moments2)
        )
