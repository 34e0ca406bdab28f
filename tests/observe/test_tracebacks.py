"""Errors show the user's line, and hide our frames."""

import os
import subprocess
import sys
import traceback

import pytest

import sporeling as ms
from sporeling import Tensor, nn, ops
from sporeling.observe.tracebacks import hide_our_frames

PACKAGE = os.path.dirname(ms.__file__)
dense, check = nn.Dense(7, 2), ops.Assert()
failing = ops.Custom(lambda x: {}["key"], lambda shape: shape, lambda dtype: dtype, "pyfunc")


def layer(x):
    return dense(x)  # here


def kernel(x):
    i = x.sum().astype(ms.int32) * 0
    while i < 9:
        x = x + x[i]  # here
        i += 1
    return x


def label(x):
    return ops.cross_entropy(x, Tensor([1, 9], ms.int32))  # here


def assertion(x):
    check(x.sum() < 0, [x])  # here
    return x


def custom(x):
    return failing(x)  # here


def truth(x):
    return x if x > 0 else -x  # here


def no_derivative(x):
    return ops.zeta(x + 1, x)  # here


class Misshapen(nn.Cell):
    def construct(self, x):
        return x * 2

    def bprop(self, x, out, dout):
        return (ops.ones(7),)


def bprop(x):
    return Misshapen()(x)  # here


def printed(function):
    with pytest.raises((ValueError, TypeError, LookupError, RuntimeError)) as caught:
        function(ops.ones((2, 3))).asnumpy()
    hide_our_frames(caught.value)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("run", [lambda f: f, ms.jit], ids=["pynative", "compiled"])
@pytest.mark.parametrize(
    "function",
    [
        layer,
        kernel,
        label,
        assertion,
        custom,
        truth,
        ms.grad(layer),
        ms.grad(kernel),
        ms.grad(no_derivative),
        ms.grad(bprop),
    ],
)
def test_the_line_is_shown_once_and_our_frames_not_at_all(run, function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = printed(run(function))
    assert text.count("# here") == 1
    assert PACKAGE not in text


def test_our_frames_stay_if_the_fault_may_be_ours(monkeypatch):
    monkeypatch.setattr("sporeling.nn.layer.basic.linear", {})
    with pytest.raises(AttributeError) as caught:
        layer(ops.ones((2, 7)))
    hide_our_frames(caught.value)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].filename.startswith(PACKAGE)


def test_the_environment_brings_them_back(monkeypatch):
    monkeypatch.setenv("SPORELING_TRACEBACK", "full")
    assert PACKAGE in printed(layer)


@pytest.mark.parametrize("command", [[], ["-m", "sporeling", "run"]])
def test_an_uncaught_error_is_printed_so(tmp_path, command):
    (tmp_path / "a.py").write_text("from sporeling import nn, ops\nnn.Dense(7, 2)(ops.ones((2, 3)))")
    run = subprocess.run([sys.executable, *command, tmp_path / "a.py"], capture_output=True, text=True, check=False)
    assert run.returncode == 1 and run.stderr.count("  File ") == 1 and 'a.py", line 2' in run.stderr
