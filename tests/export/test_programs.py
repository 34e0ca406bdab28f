"""An exported program gives the same results when it is loaded again, in ONNX Runtime, and in MindSpore."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from export.programs import PROGRAMS, flat

import sporeling as ms
from sporeling import Tensor, nn


def assert_same(got, calls):
    want = [x for call in calls for x in call]
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
    for k, (a, b) in enumerate(zip(got, want, strict=True)):
        np.testing.assert_allclose(a, b, rtol=2e-4, atol=2e-4, err_msg=f"result {k}")


def export(name, folder, file_format):
    program = PROGRAMS[name]
    ms.export(program.build(), *program.examples(), file_name=folder / name, file_format=file_format)
    return program, program.results(program.build())


@pytest.mark.parametrize("name", PROGRAMS)
def test_loaded_again(name, tmp_path, monkeypatch):
    program, want = export(name, tmp_path, "MINDIR")
    monkeypatch.setenv("SPORELING_FULLGRAPH", "0" if name == "recursion" else "1")
    results = program.results(nn.GraphCell(ms.load(tmp_path / f"{name}.mindir")))
    assert_same([x for call in results for x in call], want)


@pytest.mark.parametrize("name", [name for name, program in PROGRAMS.items() if program.has_onnx])
def test_in_onnx_runtime(name, tmp_path):
    program, want = export(name, tmp_path, "ONNX")
    onnx.checker.check_model(tmp_path / f"{name}.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / f"{name}.onnx", providers=["CPUExecutionProvider"])
    feeds = [{slot.name: x for slot, x in zip(session.get_inputs(), call, strict=True)} for call in program.calls]
    assert_same([x for feed in feeds for x in session.run(None, feed)], want)


needs_mindspore = pytest.mark.skipif("MINDSPORE_PYTHON" not in os.environ, reason="`make handoff` runs this")


def under_mindspore(script, folder, *arguments):
    command = [os.environ["MINDSPORE_PYTHON"], "-I", Path(__file__).with_name(script), *arguments]
    subprocess.run(command, check=True, cwd=folder)


@pytest.fixture(scope="module")
def handed_off(tmp_path_factory):
    folder, wanted = tmp_path_factory.mktemp("handoff"), {}
    for name in PROGRAMS:
        program, wanted[name] = export(name, folder, "MINDIR")
        arguments = {f"{j}.{k}": x for j, call in enumerate(program.calls) for k, x in enumerate(call)}
        np.savez(folder / name, **arguments)
    under_mindspore("judge.py", folder, *wanted)
    return folder, wanted


@needs_mindspore
@pytest.mark.parametrize("name", PROGRAMS)
def test_in_mindspore(name, handed_off):
    folder, wanted = handed_off
    assert not (log := folder / f"{name}.log").exists(), log.read_text()
    assert_same(list(np.load(folder / f"{name}.out.npz").values()), wanted[name])


@needs_mindspore
def test_files_made_in_mindspore(tmp_path, monkeypatch):
    under_mindspore("arrivals.py", tmp_path)
    names = [path.stem for path in tmp_path.glob("*.mindir")]
    under_mindspore("judge.py", tmp_path, *names)
    monkeypatch.setenv("SPORELING_FULLGRAPH", "1")
    assert names
    for name in names:
        net = nn.GraphCell(ms.load(tmp_path / f"{name}.mindir"))
        got = [y for x in np.load(tmp_path / f"{name}.npz").values() for y in flat(net(Tensor(x)))]
        assert_same(got, [np.load(tmp_path / f"{name}.out.npz").values()])
