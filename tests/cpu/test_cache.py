"""The kernel cache, whose folder a process chooses once."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np, sporeling as ms
from sporeling.runtime.cpu import linker
compiled, compile = [], linker._compile
linker._compile = lambda text: compiled.append(text) or compile(text)
x = ms.Tensor(np.ones((200, 200), np.float32))
print(ms.jit(lambda x: (x @ x).sum())(x).item(), len(compiled) > 0)
"""


def python(*arguments, **settings):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


def test_the_cache_is_used_unless_it_is_damaged_or_open_to_others(tmp_path):
    def compiles():
        total, did_compile = python("-c", PROGRAM, SPORELING_CACHE_DIR=str(tmp_path))
        assert float(total) == 200**3
        return did_compile == "True"

    assert compiles() and not compiles()
    for entry in (tmp_path / "kernels").iterdir():
        entry.write_bytes(entry.read_bytes()[:-40])
    assert compiles() and not compiles()
    (tmp_path / "kernels").chmod(0o777)
    assert compiles()


def test_a_cache_that_cannot_be_made_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert float(python("-c", PROGRAM, SPORELING_CACHE_DIR=str(tmp_path / "file"))[0]) == 200**3
