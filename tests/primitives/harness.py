"""Running a graph both ways, and comparing what comes out."""

import numpy as np

from sporeling.compiler.pipeline import compile_graph
from sporeling.ir import dtypes
from sporeling.runtime.backend import Ownership
from sporeling.tensor import Buffer
from sporeling.tensor.tape import LOCK

TOLERANCES = {
    "float64": 1e-11,
    "complex128": 1e-11,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float16": 4e-3,
    "bfloat16": 3e-2,
}


def random_array(rng, shape, dtype, domain=(-2, 2)):
    low, high = domain
    if dtype is dtypes.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.is_integer:
        low = max(int(np.ceil(low)), np.iinfo(dtype.numpy).min)
        return np.asarray(rng.integers(low, int(high), shape, endpoint=True)).astype(dtype.numpy)
    values = rng.uniform(low, high, shape)
    if dtype.family == "complex":
        values = values + 1j * rng.uniform(-1, 1, shape)
    return np.asarray(values).astype(dtype.numpy)


def widest(array):
    """Floats as float64, and complex numbers as complex128."""
    array = np.asarray(array)
    family = dtypes.from_numpy(array.dtype).family
    return array.astype({"float": np.float64, "complex": np.complex128}.get(family, array.dtype))


def compiled(graph, ownership=None):
    """The graph as a function on arrays, which also checks that arguments that were not donated stay as they were."""
    ownership = ownership or Ownership()
    program = compile_graph(graph, ownership)

    def run(*arrays):
        buffers = [Buffer.copy_of(array) for array in arrays]
        with LOCK:
            results = program(buffers)
        for k, (buffer, array) in enumerate(zip(buffers, arrays, strict=True)):
            assert k in ownership.donated or buffer.array.tobytes() == array.tobytes(), f"argument {k} was overwritten"
        return [result.array.copy() for result in results]

    return run


def assert_close(got, want, slack=1):
    """The same dtype and shape, and equal values up to the dtype's rounding. NaN and infinity must agree exactly."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if (tolerance := TOLERANCES.get(got.dtype.name)) is None:
        np.testing.assert_array_equal(got, want)
    else:
        np.testing.assert_allclose(widest(got), widest(want), rtol=tolerance * slack, atol=tolerance * slack)
