"""The check that MindSpore's installation guides end with."""

from sporeling.context import get_context
from sporeling.tensor import Tensor
from sporeling.transforms.jit import jit


def run_check() -> None:
    """Compile and run a small product, and say so. Raises if that fails."""
    x = Tensor([1.0, 2.0, 3.0])
    if (product := jit(Tensor.__mul__, fullgraph=True)(x, x).tolist()) != [1, 4, 9]:
        raise RuntimeError(f"sporeling's compiler gives {product} for the squares of 1, 2 and 3.")
    print(f"sporeling is installed, and its compiler works on the device {get_context('device_target')}.")
