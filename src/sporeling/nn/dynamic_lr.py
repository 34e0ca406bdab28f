"""Lists with a learning rate for each step. The rate changes once an epoch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

from sporeling.composites.arguments import require
from sporeling.nn.configured import check

__all__ = [
    "cosine_decay_lr", "exponential_decay_lr", "inverse_decay_lr", "natural_exp_decay_lr", "piecewise_constant_lr",
    "polynomial_decay_lr", "warmup_lr",
]  # fmt: skip


def _by_epoch(
    name: str, total_step: int, step_per_epoch: int, epochs: int, rate: Callable[[int], float], **positive: float
) -> list[float]:
    check(name, "Count", total_step=total_step, step_per_epoch=step_per_epoch, epochs=epochs)
    check(name, "Positive", **positive)
    return [rate(step // step_per_epoch) for step in range(total_step)]


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """Each rate until its milestone."""
    name = "piecewise_constant_lr"
    require(
        name, len(milestone) == len(learning_rates), f"{len(milestone)} milestones need as many rates", learning_rates
    )
    lengths = [end - start for start, end in itertools.pairwise([0, *milestone])]
    require(name, all(length >= 0 for length in lengths), "the milestones must rise", milestone)
    return [rate for rate, length in zip(learning_rates, lengths, strict=True) for _ in range(length)]


def exponential_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """`learning_rate * decay_rate ** (epoch / decay_epoch)`. With `is_stair` the quotient is rounded down."""

    def rate(epoch: int) -> float:
        return learning_rate * math.pow(decay_rate, epoch // decay_epoch if is_stair else epoch / decay_epoch)

    return _by_epoch(
        "exponential_decay_lr",
        total_step,
        step_per_epoch,
        decay_epoch,
        rate,
        learning_rate=learning_rate,
        decay_rate=decay_rate,
    )


def natural_exp_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """`learning_rate * exp(-decay_rate * epoch)`. With `is_stair` the epoch is rounded down to `decay_epoch`."""

    def rate(epoch: int) -> float:
        return learning_rate * math.exp(-decay_rate * (epoch - epoch % decay_epoch * is_stair))

    return _by_epoch(
        "natural_exp_decay_lr",
        total_step,
        step_per_epoch,
        decay_epoch,
        rate,
        learning_rate=learning_rate,
        decay_rate=decay_rate,
    )


def inverse_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """`learning_rate / (1 + decay_rate * epoch / decay_epoch)`. With `is_stair` the quotient is rounded down."""

    def rate(epoch: int) -> float:
        return learning_rate / (1 + decay_rate * (epoch // decay_epoch if is_stair else epoch / decay_epoch))

    return _by_epoch(
        "inverse_decay_lr",
        total_step,
        step_per_epoch,
        decay_epoch,
        rate,
        learning_rate=learning_rate,
        decay_rate=decay_rate,
    )


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    """Falls from `max_lr` to `min_lr` along half a cosine, over `decay_epoch` epochs."""
    require("cosine_decay_lr", 0 <= min_lr < max_lr, f"'min_lr' must be in [0, {max_lr})", min_lr)

    def rate(epoch: int) -> float:
        return min_lr + (max_lr - min_lr) / 2 * (1 + math.cos(math.pi * min(epoch, decay_epoch) / decay_epoch))

    return _by_epoch("cosine_decay_lr", total_step, step_per_epoch, decay_epoch, rate)


def polynomial_decay_lr(
    learning_rate: float,
    end_learning_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    power: float,
    update_decay_epoch: bool = False,
) -> list[float]:
    """Falls to `end_learning_rate` over `decay_epoch`, or with `update_decay_epoch` over the next multiple of it."""
    check("polynomial_decay_lr", "NotNegative", end_learning_rate=end_learning_rate)

    def rate(epoch: int) -> float:
        periods = epoch / decay_epoch
        done = periods / max(math.ceil(periods), 1) if update_decay_epoch else min(periods, 1)
        return (learning_rate - end_learning_rate) * math.pow(1 - done, power) + end_learning_rate

    return _by_epoch(
        "polynomial_decay_lr", total_step, step_per_epoch, decay_epoch, rate, learning_rate=learning_rate, power=power
    )


def warmup_lr(learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int) -> list[float]:
    """Rises from zero to `learning_rate` over `warmup_epoch` epochs."""
    check("warmup_lr", "NotNegative", learning_rate=learning_rate)
    return _by_epoch(
        "warmup_lr",
        total_step,
        step_per_epoch,
        warmup_epoch,
        lambda epoch: learning_rate * min(epoch, warmup_epoch) / warmup_epoch,
    )
