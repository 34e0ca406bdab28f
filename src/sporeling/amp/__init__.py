"""Mixed precision and loss scaling."""

from sporeling.amp import precision, scalers
from sporeling.amp.precision import *
from sporeling.amp.scalers import *

__all__: list[str] = []
__all__ += precision.__all__
__all__ += scalers.__all__
