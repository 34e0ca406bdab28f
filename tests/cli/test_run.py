"""`sporeling run`, in real processes."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments, name="program.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(source if isinstance(source, bytes) else textwrap.dedent(source).encode())
        command = [sys.executable, "-m", "sporeling", "run", *(arguments or [name])]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)

    return run


def test_a_script_runs_as_under_python(run, tmp_path):
    source = "import sys; print(__name__, __file__, sys.argv, sys.path[0]); sys.exit(3)"
    result = run(source, "my dir/train.py", "--device", "x", "-m", "--", "-h", name="my dir/train.py")
    folder, argv = tmp_path / "my dir", ["my dir/train.py", "--device", "x", "-m", "--", "-h"]
    assert (result.returncode, result.stdout) == (3, f"__main__ {folder / 'train.py'} {argv} {folder}\n")


def test_a_module_runs_as_under_python(run):
    result = run("import sys; print(__name__, __package__, sys.argv[1:])", "-m", "pack", "-v", name="pack/__main__.py")
    assert result.stdout == "__main__ pack ['-v']\n"


def test_a_script_saved_on_windows(run):
    assert run(b"\xef\xbb\xbfimport mindspore\r\nprint(len('\xc3\xa9'))\r\n").stdout == "1\n"


def test_mindspore_is_sporeling_here_and_in_children(run):
    source = """
    import multiprocessing, subprocess, sys
    import mindspore.ops.operations, mindspore.train, sporeling
    from mindspore.nn import cell

    def name():
        return mindspore.__name__

    if __name__ == "__main__":
        assert mindspore is sporeling and cell is sys.modules["sporeling.nn.cell"]
        assert sys.modules["mindspore.train"] is sys.modules["sporeling.train"]
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(name), flush=True)
        subprocess.run([sys.executable, "-c", "from mindspore.common.tensor import Tensor; print(Tensor.__module__)"])
        try:
            import mindspore.absent
        except ModuleNotFoundError as error:
            print(error.name)
    """
    result = run(source)
    assert result.stdout.split() == ["sporeling", "sporeling.tensor.tensor", "mindspore.absent"], result.stderr


def test_device_overrides_the_script(run):
    source = "import mindspore as ms; ms.set_context(device_target='Ascend'); print(ms.get_context('device_target'))"
    assert run(source, "--device", "CPU", "program.py").stdout == "CPU\n"


def test_a_traceback_starts_in_the_program(run):
    result = run("1 / 0")
    assert result.returncode == 1
    assert [os.path.basename(line.split('"')[1]) for line in result.stderr.splitlines() if "File" in line] == [
        "program.py"
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.py"], "no file 'absent.py'"),
        (["-m", "absent"], "No module named absent"),
        (["-m"], "name a script"),
        (["--device", "TPU", "program.py"], "TPU"),
    ],
)
def test_bad_commands(run, arguments, words):
    result = run("", *arguments)
    assert result.returncode and words in result.stderr and "Traceback" not in result.stderr
