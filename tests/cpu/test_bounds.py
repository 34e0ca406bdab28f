"""Generated code touches nothing but its buffers: each is put against a page that cannot be read."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent

GUARDED = """
import ctypes, mmap, sys
import numpy as np, pytest
from sporeling.tensor import Buffer

def guarded(type):
    size, page = type.nbytes, mmap.PAGESIZE
    room = -(-size // page) * page
    memory = mmap.mmap(-1, room + 2 * page)
    address = np.frombuffer(memory, np.uint8).ctypes.data
    for guard in (address, address + page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), page, 0) == 0
    start = page + (room - size if sys.argv[1] == "end" else 0)
    return Buffer(np.ndarray(type.shape, type.dtype.numpy, memory, start), type, address + start)

Buffer.empty = staticmethod(guarded)
sys.exit(pytest.main(["-qx", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""


@pytest.mark.parametrize(("edge", "cpu", "threads"), [("end", "wide", "7"), ("start", "avx2", "1"), ("end", "", "2")])
def test_on_each_vector_width_and_number_of_threads(edge, cpu, threads):
    files = ["test_convolutions.py", "test_products.py", "../primitives/test_random_graphs.py"]
    settings = os.environ | {"SPORELING_CPU": cpu, "SPORELING_THREADS": threads}
    command = [sys.executable, "-c", GUARDED, edge, *(TESTS / file for file in files)]
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
