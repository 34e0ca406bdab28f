"""What the profiler counts, and to whom it puts it down. No test depends on how long anything takes."""

import json
import subprocess
import sys

import pytest

import sporeling as ms
from sporeling import nn, ops
from sporeling.ir.interpreter import node_timers
from sporeling.observe.compilations import compile_timers
from sporeling.profiler import ProfilerActivity, profile, reports, schedule, tensorboard_trace_handler
from sporeling.runtime.backend import kernel_timers


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not (kernel_timers or node_timers or compile_timers)


def line_of(profiler, text):
    (total,) = [x for x in reports.by_line(profiler.measurements) if text in x.labels[1]]
    return total


class Net(nn.Cell):
    def construct(self, x, w):
        y = ops.matmul(x, w)
        return ops.tanh(y)


def test_arithmetic_and_memory_are_counted_by_line(mode, tmp_path):
    net, x, w = Net(), ops.ones((48, 33)), ops.ones((33, 21))
    profiler = ms.Profiler(output_path="out")
    for _ in range(3):
        net(x, w).asnumpy()
    profiler.analyse()
    product = line_of(profiler, "ops.matmul")
    assert product.flops == pytest.approx(3 * 2 * 48 * 33 * 21)
    assert product.bytes >= 4 * (48 * 33 + 33 * 21 + 48 * 21)
    assert line_of(profiler, "ops.tanh").flops == pytest.approx(3 * 48 * 21)
    seconds = [sum(x.seconds for x in rows(profiler.measurements)) for rows in (reports.by_line, reports.by_kernel)]
    assert 0 < seconds[0] == pytest.approx(seconds[1])

    assert "y = ops.matmul(x, w)" in (tmp_path / "out/profiler/summary.txt").read_text()
    events = json.loads((tmp_path / "out/profiler/trace.json").read_text())["traceEvents"]
    spans = [x for x in events if x["name"].startswith("MatMul")]
    assert len(spans) == 3 and all(x["ph"] == "X" and x["args"]["shape"] == "48x21" for x in spans)
    assert spans[0]["ts"] + spans[0]["dur"] <= spans[1]["ts"]


@pytest.mark.parametrize("size", [1, 3])
def test_a_convolution_and_its_gradients_count_once_each(mode, size):
    conv, x = nn.Conv2d(32, 32, size), ops.ones((2, 32, 16, 16))
    with ms.Profiler() as profiler:
        kept = ms.value_and_grad(conv, 0, conv.trainable_params())(x)  # noqa: F841
    flops = sum(x.flops for x in reports.by_kernel(profiler.measurements))
    assert flops == pytest.approx(3 * 2 * x.size * 32 * size**2, rel=0.02)


def test_each_trip_of_a_compiled_loop_counts():
    @ms.jit(fullgraph=True)
    def power(x, n):
        while n > 0:
            x = x @ x
            n -= 1
        return x

    x = ops.eye(16)
    with ms.Profiler() as profiler:
        power(x, ms.Tensor(5))
    assert line_of(profiler, "x @ x").flops == pytest.approx(5 * 2 * 16**3)


def test_each_recompilation_has_its_reason():
    class Scaled(nn.Cell):
        def __init__(self):
            super().__init__()
            self.how = "up"

        @ms.jit
        def construct(self, x, negate):
            return (-x if negate else x) * (2 if self.how == "up" else 3)

    net = Scaled()
    with ms.Profiler() as profiler:
        net(ops.ones(2), False), net(ops.ones(2), False), net(ops.ones(3), False), net(ops.ones(3), True)
        net.how = "down"
        net(ops.ones(3), True)
        ms.jit(lambda x: x.asnumpy())(ops.ones(2))
    first, shape, flag, attribute, refused = [
        x.reason for x in profiler.measurements.compiles() if x.name != "recording"
    ]
    assert first == "first call"
    assert shape == "argument 1 was <Tensor[Float32], (2)> and is now <Tensor[Float32], (3)>"
    assert flag == "argument 2 was False and is now True"
    assert attribute.endswith("how' changed")
    assert refused.startswith("not compiled: ")


def test_pynative_mode_says_which_shape_made_it_compile_again():
    tensors = [ops.ones((n, 1031)).copy() for n in (512, 513)]
    with ms.Profiler() as profiler:
        for x in tensors * 30:
            ops.cos(x * x).asnumpy()
    reasons = [x.reason for x in profiler.measurements.compiles()]
    assert len(reasons) == 2 and reasons[0].startswith("a new sequence")
    assert "(512, 1031)" in reasons[1] and "(513, 1031)" in reasons[1]


def test_a_schedule_picks_the_steps(tmp_path):
    plan, ready = schedule(wait=1, warmup=1, active=2, repeat=2, skip_first=1), []
    save, x = tensorboard_trace_handler("steps"), ops.ones(3)
    with profile([ProfilerActivity.CPU], schedule=plan, on_trace_ready=lambda p: ready.append(save(p))) as profiler:
        profiler.add_metadata_json("run", '{"seed": 1}')
        for _ in range(12):
            x = ops.tanh(x) / 2
            profiler.step()
    trace = json.loads((tmp_path / "steps/profiler/trace.json").read_text())
    assert [x["name"] for x in trace["traceEvents"] if x.get("cat") == "steps"] == [f"step {k}" for k in (3, 4, 7, 8)]
    assert len(ready) == 2 and trace["metadata"] == {"run": {"seed": 1}}
    assert len([x for x in trace["traceEvents"] if x["name"].startswith("Tanh")]) == 4


@pytest.mark.parametrize("options", [{"colour": 1}, {"data_process": True}, {"activities": [ProfilerActivity.NPU]}])
def test_what_cannot_be_measured_is_refused(options):
    with pytest.raises(ValueError, match="For 'Profiler'"):
        ms.Profiler(**options)


def test_the_command_reports_even_if_the_program_fails(tmp_path):
    (tmp_path / "a.py").write_text("from mindspore import ops\nprint(ops.exp(ops.ones(3))[0:1].sum())  # [/b]\nexit(3)")
    command = [sys.executable, "-m", "sporeling", "run", "--profile-to", "out", "a.py"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 3 and run.stdout.startswith("2.718")
    assert "a.py:2" in run.stderr and "# [/b]" in run.stderr
    assert sorted(x.name for x in (tmp_path / "out").iterdir()) == ["summary.txt", "trace.json"]
