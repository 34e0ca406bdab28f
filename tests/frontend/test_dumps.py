"""save_graphs, analyze_fail.ir and the settings."""

import re

import pytest

import sporeling as ms
from sporeling import nn, ops
from sporeling.compiler.dumps import STAGES
from sporeling.context import settings


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SPORELING_DEVICE", raising=False)
    saved = dict(vars(settings))
    yield
    vars(settings).update(saved)


class Inner(nn.Cell):
    def construct(self, x, y):
        wasted = x + y  # noqa: F841
        while x.sum() < 9:
            x = ops.matmul(x, y)
        return x


class Outer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.inner = Inner()

    def construct(self, x, y):
        return self.inner(x, y)


def test_each_stage_shows_the_graph_at_that_point(tmp_path):
    ms.set_context(mode=ms.GRAPH_MODE, save_graphs=3, save_graphs_path="out")
    assert Outer()(ms.Tensor([[1.0]]), ms.Tensor([[2.0]])).item() == 16
    text = {stage: next(tmp_path.glob(f"out/0{k}_{stage}_*.ir")).read_text() for k, stage in enumerate(STAGES)}
    assert [stage for stage in STAGES if "= Add(" in text[stage]] == ["symbol_resolve", "abstract_specialize"]
    assert all("%para1_x" in graph for graph in text.values())
    assert "While(" in text["execute"] and "# Scope: (Default/inner-Inner)" in text["execute"]
    assert re.search(r"test_dumps.py:\d+/x = ops.matmul\(x, y\)/", text["execute"])
    drawing = next(tmp_path.glob("out/*execute*.dot")).read_text()
    assert drawing.count("subgraph cluster") == 2 and "MatMul" in drawing


def test_a_failed_operation_is_marked(tmp_path):
    ms.set_context(mode=ms.GRAPH_MODE)
    with pytest.raises(ValueError, match=r"(?s)\(1, 3\).*self.inner\(x, y\).*analyze_fail.ir"):
        Outer()(ops.ones((1, 3)), ops.ones((1, 2)))
    assert re.search(
        r"-> add\(.*\n.*\(1, 3\).*\(1, 2\).*\n.*wasted = x \+ y", (tmp_path / "analyze_fail.ir").read_text()
    )


def test_nothing_is_written_by_default(tmp_path):
    ms.jit(ops.sin)(ms.Tensor(1.0))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        ({"save_graphs": 4}, ValueError),
        ({"save_graphs": "all"}, TypeError),
        ({"device_id": True}, TypeError),
        ({"colour": 1}, ValueError),
        ({"device_target": "cpu"}, ValueError),
        ({"device_target": "Ascend"}, ValueError),
        ({"device_target": "GPU"}, RuntimeError),
        ({"jit_config": {"jit_level": "O9"}}, ValueError),
    ],
)
def test_a_refused_setting_changes_nothing(bad, error):
    with pytest.raises(error):
        ms.set_context(mode=ms.GRAPH_MODE, **bad)
    assert ms.get_context("mode") == ms.PYNATIVE_MODE


def test_the_environment_overrides_the_scripts_device(monkeypatch):
    monkeypatch.setenv("SPORELING_DEVICE", "CPU")
    ms.set_device("Ascend", 3)
    assert ms.get_current_device() == ("CPU", 3)


def test_several_devices_are_refused():
    ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.DATA_PARALLEL, device_num=1)
    ms.reset_auto_parallel_context()
    with pytest.raises(RuntimeError, match="one device"):
        ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.DATA_PARALLEL, device_num=8)
    assert ms.get_auto_parallel_context("parallel_mode") == "stand_alone"
