import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sporeling as ms
import sporeling.dataset as ds
from sporeling import Tensor, nn, train
from sporeling.formats import tfrecord
from sporeling.train.callback import summaries

X = np.random.default_rng(0).standard_normal((12, 2)).astype(np.float32)
Y = X @ np.float32([[2], [-1]])


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ds.config, "_values", {"seed": 0})


def batches(shuffle=False):
    return ds.NumpySlicesDataset((X, Y), shuffle=shuffle).batch(4)


def build(rate=0.1, momentum=0.0, **options):
    net = nn.Dense(2, 1, "zeros", has_bias=False)
    return train.Model(net, nn.MSELoss(), nn.Momentum(net.trainable_params(), rate, momentum), **options)


def weights(model):
    return model.predict_network.weight.asnumpy().T.copy()


def descended(rates):
    w = np.zeros((2, 1))
    for step, rate in enumerate(rates):
        x, y = X[step % 3 * 4 :][:4], Y[step % 3 * 4 :][:4]
        w -= rate * x.T @ (x @ w - y) / 2
    return w


def noting(note, moment="on_train_step_end"):
    return train.LambdaCallback(**{moment: lambda context: note(context.original_args())})


@pytest.mark.parametrize(("options", "steps"), [({}, 6), ({"dataset_sink_mode": True, "sink_size": 2}, 4)])
def test_training_is_gradient_descent(mode, options, steps):
    model, w = build(metrics={"mae", "loss"}), descended([0.1] * steps)
    model.train(2, batches(), **options)
    np.testing.assert_allclose(model.predict(Tensor(X)).asnumpy(), X @ w, atol=1e-5)
    assert model.eval(batches()) == pytest.approx(
        {"mae": np.abs(X @ w - Y).mean(), "loss": ((X @ w - Y) ** 2).mean()}, 1e-4
    )


def test_fit_evaluates_between_epochs_and_trains_on(capsys):
    model, history, seen = build(metrics={"loss"}), train.History(), []
    modes = noting(lambda state: seen.append((state.cur_step_num, state.network.training)))
    results = noting(lambda state: seen.append(state.get("eval_results")), "on_train_epoch_end")
    model.fit(3, batches(), batches(), [2], [modes, results, history, train.LossMonitor(4)])
    loss = pytest.approx(((X @ descended([0.1] * 6) - Y) ** 2).mean(), 1e-4)
    assert seen[3::4] == [None, {"loss": loss, "eval_loss": loss}, None]
    assert [step for step in seen if isinstance(step, tuple)] == [(n, True) for n in range(1, 10)]
    assert (history.epoch, history.history["loss"]) == ({"epoch": [1, 2, 3]}, [loss])
    printed = capsys.readouterr()
    assert (re.findall(r"epoch: (\d) step: (\d)", printed.out), printed.err) == ([("2", "1"), ("3", "2")], "")


@pytest.mark.parametrize(
    ("callback", "rates"),
    [
        (train.LearningRateScheduler(lambda rate, step: rate / 2), 0.1 / 2 ** np.arange(12)),
        (train.EarlyStopping(min_delta=100, patience=2), [0.1] * 9),
        (train.EarlyStopping(mode="max", restore_best_weights=True), [0.1] * 3),
        (
            train.ReduceLROnPlateau(min_delta=100, patience=1, factor=0.5, min_lr=0.04),
            np.repeat([0.1, 0.1, 0.05, 0.04], 3),
        ),
        (train.LambdaCallback(on_train_step_end=train.RunContext.request_stop), [0.1]),
    ],
)
def test_steering(callback, rates):
    model = build(metrics={"mse"})
    model.fit(4, batches(), batches(), callbacks=callback)
    np.testing.assert_allclose(weights(model), descended(rates), atol=1e-5)


@pytest.mark.parametrize("async_save", [False, True])
def test_checkpoints_are_pruned_but_not_those_of_other_runs(async_save):
    config = train.CheckpointConfig(2, keep_checkpoint_max=2, async_save=async_save, append_info=["step_num"])
    for _ in range(2):
        build().train(3, batches(), train.ModelCheckpoint("a", "out", config))
    assert sorted(os.listdir("out")) == ["a-3_2.ckpt", "a-3_3.ckpt", "a_1-3_2.ckpt", "a_1-3_3.ckpt"]
    assert int(ms.load_checkpoint("out/a-3_2.ckpt")["step_num"]) == 8


def test_a_resumed_run_equals_an_unbroken_one():
    whole, resumed = build(momentum=0.9), build(momentum=0.9)
    whole.train(3, batches(shuffle=True), train.ModelCheckpoint(config=train.CheckpointConfig(3)))
    ms.load_checkpoint("CKP-1_3.ckpt", resumed.train_network)
    resumed.train(3, batches(shuffle=True), initial_epoch=1)
    np.testing.assert_allclose(weights(resumed), weights(whole), rtol=1e-6)


def test_a_failure_leaves_a_breakpoint_and_a_backup():
    failing = noting(lambda state: 1 / (state.cur_step_num - 5))
    savers = [
        train.ModelCheckpoint(config=train.CheckpointConfig(99, exception_save=True)),
        train.BackupAndRestore("b"),
    ]
    with pytest.raises(ZeroDivisionError):
        build().train(2, batches(), [*savers, failing])
    np.testing.assert_allclose(
        ms.load_checkpoint("CKP-2_2_breakpoint.ckpt")["weight"].asnumpy().T, descended([0.1] * 5), 1e-5
    )
    (model := build()).train(1, batches(), train.BackupAndRestore("b"))
    np.testing.assert_allclose(weights(model), descended([0.1] * 6), 1e-5)
    assert not os.listdir("b")


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: build().eval(batches()), "metrics"),
        (lambda: build().train(0, batches()), "epoch"),
        (lambda: build().train(1, batches().batch(9, True)), "no rows"),
        (lambda: build().train(1, batches().project("column_0")), "1 columns"),
        (lambda: build().train(1, batches().map(lambda x: x * np.nan), train.LossMonitor()), "nan"),
        (lambda: build(metrics={"mae"}).fit(1, batches(), batches(), callbacks=train.EarlyStopping("acc")), "mae"),
    ],
)
def test_mistakes(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_a_signal_ends_training_with_a_checkpoint():
    signaller = noting(lambda state: state.cur_step_num == 2 and signal.raise_signal(signal.SIGUSR1))
    build().train(5, batches(), [signaller, train.OnRequestExit(save_mindir=False, sig=signal.SIGUSR1)])
    np.testing.assert_allclose(ms.load_checkpoint("Net_train.ckpt")["weight"].asnumpy().T, descended([0.1] * 2), 1e-5)
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL


def test_summaries_hold_the_loss_and_the_weights():
    build().train(1, batches(), train.SummaryCollector("logs", collect_freq=3))
    (path,) = Path("logs").glob("*tfevents*")
    with path.open("rb") as file:
        version, first, last = map(summaries._Event.FromString, tfrecord.records(file))
    assert (version.file_version, first.step, last.step) == ("brain.Event:2", 1, 3)
    assert first.summary.value[0].simple_value == pytest.approx((Y[:4] ** 2).mean())
    assert last.summary.value[1].histo.sum == pytest.approx(descended([0.1] * 3).sum(), 1e-4)


def test_the_example_draws_a_bar_on_a_terminal_and_keeps_its_output_clean():
    for name, content in (
        ("images-idx3", [0, 0, 8, 3, 0, 0, 0, 2, *[0, 0, 0, 28] * 2, *[9] * 1568]),
        ("labels-idx1", [0, 0, 8, 1, 0, 0, 0, 2, 7, 7]),
    ):
        for usage in ("train", "t10k"):
            Path(f"{usage}-{name}-ubyte").write_bytes(bytes(content))
    ours, theirs = pty.openpty()
    example = Path(__file__).parents[2] / "examples/mnist.py"
    command = [sys.executable, "-m", "sporeling", "run", example, "--data", ".", "--epochs", "3"]
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, text=True, env=os.environ | {"TERM": "xterm"})
    shown = os.read(ours, 1 << 16).decode(errors="replace")
    os.close(ours), os.close(theirs)
    assert "epoch 1/3" in shown
    assert run.stdout.endswith("accuracy is 100.0%\n")
    assert "\x1b" not in run.stdout
    assert len(ms.load_checkpoint("lenet.ckpt")) == 10
