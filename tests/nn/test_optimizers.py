import math

import numpy as np
import pytest

import sporeling as ms
from sporeling import Parameter, Tensor, amp, boost, nn, ops
from sporeling.experimental import optim
from sporeling.experimental.optim import lr_scheduler as schedulers

START, GRADIENTS = np.array([1.0, -2.0]), np.array([[0.5, -1.0], [-2.0, -0.25], [1.0, 3.0]])


# The textbook steps. Each takes the weight, the gradient, the step's number and two slots, and returns the new ones.
def heavy_ball(w, g, t, m, v):
    return w - 0.1 * (0.9 * m + g + 0.2 * w), 0.9 * m + g + 0.2 * w, v


def nesterov(w, g, t, m, v):
    return w - 0.1 * (g + 0.9 * (0.9 * m + g)), 0.9 * m + g, v


def damped(w, g, t, m, v):
    m = g if t == 1 else 0.9 * m + 0.5 * g
    return w - 0.1 * m, m, v


def adam_with(step):
    def rule(w, g, t, m, v):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return w - 0.1 * step(w, m / (1 - 0.9**t) / np.sqrt(v / (1 - 0.999**t)), m / (np.sqrt(v) + 1e-6)), m, v

    return rule


def trusted(w, step):
    return step * np.linalg.norm(w) / np.linalg.norm(step)


def adamax(w, g, t, m, v):
    m, v = 0.9 * m + 0.1 * g, np.maximum(0.999 * v, abs(g))
    return w - 0.1 * m / (1 - 0.9**t) / v, m, v


def adagrad(w, g, t, m, v):
    return w - 0.1 * g / np.sqrt(0.1 + v + g * g), m, v + g * g


def adadelta(w, g, t, m, v):
    v = 0.9 * v + 0.1 * g * g
    step = g * np.sqrt((m + 1e-6) / (v + 1e-6))
    return w - step, 0.9 * m + 0.1 * step * step, v


def rmsprop_from(first):
    def rule(w, g, t, m, v):
        v = 0.9 * (first if t == 1 else v) + 0.1 * g * g
        return w - 0.1 * g / np.sqrt(v), m, v

    return rule


def lars(w, g, t, m, v):
    return w - 0.1 * 0.5 * np.linalg.norm(w) / (np.linalg.norm(g) + 0.2 * np.linalg.norm(w)) * (g + 0.2 * w), m, v


CASES = {
    "Momentum": (lambda w: nn.Momentum(w, 0.1, 0.9, 0.2), heavy_ball),
    "Momentum nesterov": (lambda w: nn.Momentum(w, 0.1, 0.9, use_nesterov=True), nesterov),
    "SGD damped": (lambda w: nn.SGD(w, 0.1, 0.9, 0.5), damped),
    "SGD listed rates": (lambda w: nn.SGD(w, [0.1, 0.2, 0.3]), lambda w, g, t, m, v: (w - 0.1 * t * g, m, v)),
    "SGD loss scale": (
        lambda w: nn.SGD(w, 1, weight_decay=0.2, loss_scale=4),
        lambda w, g, t, m, v: (0.8 * w - g / 4, m, v),
    ),
    "Adam": (lambda w: nn.Adam(w, 0.1), adam_with(lambda w, corrected, raw: corrected)),
    "AdamWeightDecay": (
        lambda w: nn.AdamWeightDecay(w, 0.1, weight_decay=0.2),
        adam_with(lambda w, _, raw: raw + 0.2 * w),
    ),
    "Lamb": (lambda w: nn.Lamb(w, 0.1, weight_decay=0.2), adam_with(lambda w, step, _: trusted(w, step + 0.2 * w))),
    "AdaMax": (lambda w: nn.AdaMax(w, 0.1), adamax),
    "Adagrad": (lambda w: nn.Adagrad(w, learning_rate=0.1), adagrad),
    "Adadelta": (nn.Adadelta, adadelta),
    "RMSProp": (nn.RMSProp, rmsprop_from(1)),
    "LARS": (lambda w: nn.LARS(nn.SGD(w, 0.1, weight_decay=0.2), coefficient=0.5), lars),
    "optim.SGD": (lambda w: optim.SGD(w, 0.1, 0.9, 0.5), damped),
    "optim.SGD maximize": (lambda w: optim.SGD(w, 0.1, maximize=True), lambda w, g, t, m, v: (w + 0.1 * g, m, v)),
    "optim.AdamW": (lambda w: optim.AdamW(w, 0.1, weight_decay=0.2), adam_with(lambda w, step, _: step + 0.2 * w)),
    "optim.Adamax": (lambda w: optim.Adamax(w, 0.1), adamax),
    "optim.Adagrad": (lambda w: optim.Adagrad(w, 0.1, initial_accumulator_value=0.1), adagrad),
    "optim.RMSprop": (lambda w: optim.RMSprop(w, 0.1, 0.9), rmsprop_from(0)),
}


@pytest.mark.parametrize("name", CASES)
def test_three_steps(mode, name):
    (make, rule), weight = CASES[name], Parameter(START.tolist(), "weight")
    optimizer, expected = make([weight]), (START, 0, 0)
    for t, gradient in enumerate(GRADIENTS, 1):
        optimizer((Tensor(gradient, ms.float32),))
        expected = rule(expected[0], gradient, t, *expected[1:])
    np.testing.assert_allclose(weight.asnumpy(), expected[0], 1e-4)


def two_weights():
    return Parameter([1.0], "a"), Parameter([1.0], "b")


def test_groups_have_their_own_settings_and_order(mode):
    a, b = two_weights()
    groups = [
        {"params": [a], "lr": nn.WarmUpLR(1.0, 2)},
        {"params": [b], "weight_decay": 1.0},
        {"order_params": [b, a]},
    ]
    optimizer = nn.SGD(groups, 0.5)
    for _ in range(2):
        optimizer((Tensor([0.0]), Tensor([1.0])))
    assert (a.item(), b.item(), optimizer.global_step.item()) == (0.5, 0.25, 2)


def test_groups_can_be_added_and_edited_after_a_step(mode):
    (a, b), one = two_weights(), Tensor([1.0])
    optimizer = optim.SGD([a], 0.5)
    optimizer((one,))
    optimizer.add_param_group({"params": b, "lr": 0.25})
    optimizer((one, one))
    optimizer.param_groups[0]["lr"], optimizer.param_groups[1]["weight_decay"] = 1.0, 4.0
    optimizer((one, one))
    assert (a.item(), b.item()) == (-1, -0.25)


def test_state_has_the_names_that_checkpoints_use():
    names = list(nn.Adam([Parameter([1.0], "w")]).parameters_dict())
    assert names == ["global_step", "learning_rate", "w", "beta1_power", "beta2_power", "moment1.w", "moment2.w"]


def test_an_operator_updates_in_place(mode):
    class Step(nn.Cell):
        def __init__(self):
            super().__init__()
            self.weight, self.velocity = two_weights()

        def construct(self, gradient):
            return ops.ApplyMomentum()(self.weight, self.velocity, 0.5, gradient, 0.25)

    step = Step()
    step(Tensor([2.0]))
    assert (step.weight.item(), step.velocity.item()) == (-0.125, 2.25)


COSINE = [(1 + math.cos(math.pi * k / 3)) / 2 for k in range(5)]


@pytest.mark.parametrize(
    ("cell", "listed", "expected"),
    [
        (
            nn.ExponentialDecayLR(1.0, 0.5, 2, True),
            nn.exponential_decay_lr(1, 0.5, 5, 1, 2, True),
            [1, 1, 0.5, 0.5, 0.25],
        ),
        (
            nn.NaturalExpDecayLR(1.0, 1.0, 2, True),
            nn.natural_exp_decay_lr(1, 1, 5, 1, 2, True),
            np.exp([0, 0, -2, -2, -4]),
        ),
        (nn.InverseDecayLR(1.0, 2.0, 2), nn.inverse_decay_lr(1, 2, 5, 1, 2), 1 / np.arange(1, 6)),
        (nn.CosineDecayLR(0.0, 1.0, 3), nn.cosine_decay_lr(0, 1, 5, 1, 3), [*COSINE[:4], 0]),
        (
            nn.PolynomialDecayLR(1.0, 0.0, 2, 2.0, True),
            nn.polynomial_decay_lr(1, 0, 5, 1, 2, 2, True),
            [1, 1 / 4, 0, 1 / 16, 0],
        ),
        (nn.WarmUpLR(1.0, 2), nn.warmup_lr(1, 5, 1, 2), [0, 0.5, 1, 1, 1]),
    ],
)
def test_schedules(mode, cell, listed, expected):
    assert [cell(Tensor(step, ms.int32)).item() for step in range(5)] == pytest.approx(expected, abs=1e-6)
    assert listed == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda o: schedulers.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
        (lambda o: schedulers.MultiStepLR(o, [1, 4], 0.5), [1, 0.5, 0.5, 0.5, 0.25]),
        (lambda o: schedulers.LinearLR(o, 0.25, 1.0, 3), [0.25, 0.5, 0.75, 1, 1]),
        (lambda o: schedulers.PolynomialLR(o, 2), [1, 0.5, 0, 0, 0]),
        (lambda o: schedulers.LambdaLR(o, lambda epoch: epoch), [0, 1, 2, 3, 4]),
        (lambda o: schedulers.CosineAnnealingLR(o, 3), COSINE),
        (lambda o: schedulers.CosineAnnealingWarmRestarts(o, 1, 3), [1, *COSINE[:3], 1]),
        (lambda o: schedulers.CyclicLR(o, 0, 1, 1, mode="triangular2"), [0, 1, 0, 0.5, 0]),
        (
            lambda o: schedulers.SequentialLR(
                o, [schedulers.ConstantLR(o, 0.1), schedulers.ExponentialLR(o, 0.5)], [2]
            ),
            [0.1, 0.1, 1, 0.5, 0.25],
        ),
    ],
)
def test_schedulers_drive_the_step(mode, make, expected):
    weight = Parameter([0.0])
    scheduler, reached = make(optim.SGD([weight], 1.0)), []
    for _ in expected:
        scheduler.optimizer((Tensor([-1.0]),))
        scheduler.step()
        reached.append(weight.item())
    assert reached == pytest.approx(np.cumsum(expected), abs=1e-6)


def test_a_plateau_lowers_the_rate():
    scheduler, rates = schedulers.ReduceLROnPlateau(optim.SGD(two_weights(), 1.0), factor=0.5, patience=1), []
    for loss in (3, 2, 2, 2, 1):
        scheduler.step(loss)
        rates.append(scheduler.get_last_lr()[0].item())
    assert rates == [1, 1, 1, 0.5, 0.5]


def test_a_step_that_overflows_changes_only_the_scale(mode):
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    optimizer = nn.Momentum(net.trainable_params(), 0.25, 0.0)
    step = amp.build_train_network(
        net, optimizer, nn.MSELoss(), loss_scale_manager=amp.DynamicLossScaleManager(8, 2, 2)
    )
    history = []
    for target in (1.0, math.inf, 1.0, 1.0):
        _, overflow, scale = step(Tensor([[1.0]]), Tensor([[target]]))
        history.append((bool(overflow), scale.item(), net.weight.item()))
    assert history == [(False, 8, 0.5), (True, 8, 0.5), (False, 4, 0.75), (False, 4, 0.875)]
    assert (step.scale_sense.item(), optimizer.global_step.item()) == (8, 3)


def test_a_scaler_handles_scales_beyond_half_precision():
    scaler = amp.DynamicLossScaler(2**20, 2, 2)
    assert scaler.unscale((Tensor([4096.0], ms.float16),))[0].item() == 2**-8
    for finite in (True, True, True, False, True):
        scaler.adjust(Tensor(finite))
    assert (scaler.scale_value.item(), scaler.counter.item()) == (2**20, 1)


def test_clipping_scales_all_alike():
    parts = (Tensor([3.0]), Tensor([[4.0]]))
    assert [x.item() for x in ops.clip_by_global_norm(parts, 2.5)] == pytest.approx([1.5, 2])
    assert [x.item() for x in ops.clip_by_norm(parts, 3.5, 1)] == pytest.approx([1.5, 2])
    assert [x.item() for x in ops.clip_by_global_norm(parts, 6)] == [3, 4]


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda w: nn.SGD([]), ValueError, "parameters to update"),
        (lambda w: nn.SGD(w, -0.1), ValueError, "negative"),
        (lambda w: nn.Adam(w, beta1=1.0), ValueError, "below 1"),
        (lambda w: nn.SGD([{"params": w, "rate": 1}]), KeyError, "keys"),
        (lambda w: nn.SGD([{"params": w}, {"params": w}]), RuntimeError, "once"),
        (lambda w: nn.SGD(w)((Tensor([1.0]),)), ValueError, "2 parameters, but got 1"),
        (lambda w: nn.SGD(w)((Tensor([1.0]), Tensor([1.0, 2.0]))), ValueError, "parameter 1"),
        (lambda w: optim.Adam(w, betas=(0.9, 1.0)), ValueError, "betas"),
    ],
)
def test_mistakes(action, error, words):
    with pytest.raises(error, match=words):
        action(two_weights())


def test_accumulation_updates_with_the_mean_of_each_pair(mode):
    weight = Parameter([0.0], "weight")
    accumulate, seen = boost.GradientAccumulation(2, nn.SGD([weight], 1.0)), []
    for gradient in (1.0, 3.0, 4.0, 8.0):
        accumulate(Tensor(0.0), (Tensor([gradient]),))
        seen.append(weight.item())
    assert seen == [0, -2, -2, -8]


def test_adafactor_is_exact_for_a_gradient_of_rank_one(mode):
    weight, gradient = Parameter(np.ones((2, 3), np.float32), "weight"), np.outer([1, -2], [3, 4, -5])
    nn.AdaFactor([weight], beta1=None)((Tensor(gradient, ms.float32),))
    np.testing.assert_allclose(weight.asnumpy(), 1 - 0.01 * np.sign(gradient), 1e-6)
