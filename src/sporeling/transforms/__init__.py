"""Function transforms, and PyNative mode."""

from sporeling.tensor.tape import record_by_default
from sporeling.transforms.recorder import Recorder

record_by_default(Recorder)
