"""NumPy's interface on tensors. Lists and numbers are taken as int32 and float32, which are also the default dtypes."""

from math import inf as inf
from math import nan as nan
from math import pi as pi

from sporeling.ir.dtypes import bool_ as bool_
from sporeling.ir.dtypes import float16 as float16
from sporeling.ir.dtypes import float32 as float32
from sporeling.ir.dtypes import float64 as float64
from sporeling.ir.dtypes import int8 as int8
from sporeling.ir.dtypes import int16 as int16
from sporeling.ir.dtypes import int32 as int32
from sporeling.ir.dtypes import int64 as int64
from sporeling.ir.dtypes import uint8 as uint8
from sporeling.ir.dtypes import uint16 as uint16
from sporeling.ir.dtypes import uint32 as uint32
from sporeling.ir.dtypes import uint64 as uint64
from sporeling.numpy import fft as fft
from sporeling.numpy.creation import *
from sporeling.numpy.elementwise import *
from sporeling.numpy.manipulation import *
from sporeling.numpy.statistics import *

int_, uint, float_, PINF, NINF = int32, uint32, float32, inf, -inf
