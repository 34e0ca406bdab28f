"""Operator classes without options: calling an instance calls a function."""

from sporeling.composites import arithmetic as a
from sporeling.composites import (
    creation,
    diagonals,
    indexing,
    linalg,
    products,
    shapes,
    sorting,
    special,
    updates,
)
from sporeling.composites import elementary as e
from sporeling.ops import aliases
from sporeling.ops.primitive import plain

__all__ = [
    "ACos", "Abs", "AccumulateNV2", "Acosh", "Add", "AddN", "Addcdiv", "Addcmul", "Angle", "Asin", "Asinh", "Assign",
    "AssignAdd", "AssignSub", "Atan", "Atan2", "Atanh", "BesselI0", "BesselI0e", "BesselI1", "BesselI1e", "BesselJ0",
    "BesselJ1", "BesselK0", "BesselK0e", "BesselK1", "BesselK1e", "BesselY0", "BesselY1", "BitwiseAnd", "BitwiseOr",
    "BitwiseXor", "Cast", "Ceil", "CheckValid", "ComplexAbs", "Conj", "Cos", "Cosh", "DType", "Diag", "Digamma", "Div",
    "Eps", "Equal", "Erf", "Erfc", "Erfinv", "Exp", "ExpandDims", "Expm1", "Eye", "Fill", "FillV2", "Fills", "Floor",
    "FloorDiv", "FloorMod", "Fmax", "Fmin", "GatherD", "GatherNd", "GatherV2", "Gcd", "Geqrf", "Ger", "Greater",
    "GreaterEqual", "Heaviside", "Hypot", "Identity", "Igamma", "Igammac", "Imag", "IndexFill", "Inv", "Invert",
    "IsFinite", "IsInf", "IsNan", "Lcm", "LeftShift", "Lerp", "Less", "LessEqual", "Lgamma", "LinSpace", "Log", "Log1p",
    "LogMatrixDeterminant", "LogicalAnd", "LogicalNot", "LogicalOr", "LogicalXor", "LuSolve", "MaskedFill",
    "MaskedSelect", "MatrixBandPart", "MatrixDeterminant", "MatrixExp", "Maximum", "Minimum", "Mod", "Mul", "Neg",
    "NextAfter", "NonZero", "NotEqual", "Ones", "OnesLike", "Orgqr", "ParallelConcat", "Polar", "Polygamma",
    "PopulationCount", "Pow", "Rank", "Real", "Reciprocal", "Reshape", "RightShift", "Rint", "Rsqrt", "ScalarCast",
    "ScalarToArray", "ScalarToTensor", "ScatterNd", "Select", "Shape", "Sigmoid", "Sign", "Sin", "Sinc", "Sinh", "Size",
    "Slice", "SparseGatherV2", "Sqrt", "Square", "StopGradient", "Sub", "Tan", "Tanh", "TensorAdd", "TensorScatterAdd",
    "TensorScatterDiv", "TensorScatterMax", "TensorScatterMin", "TensorScatterMul", "TensorScatterSub",
    "TensorScatterUpdate", "TensorShape", "Tile", "Trace", "Transpose", "TransposeView", "Trunc", "TruncateDiv",
    "TruncateMod", "TupleToArray", "Unique", "UniqueWithPad", "UnsortedSegmentMax", "UnsortedSegmentMin",
    "UnsortedSegmentProd", "UnsortedSegmentSum", "Xdivy", "Xlogy", "Zeros", "ZerosLike", "Zeta",
]  # fmt: skip

Add = plain("Add", a.add)
TensorAdd = plain("TensorAdd", a.add)
Sub = plain("Sub", a.sub)
Mul = plain("Mul", a.mul)
Div = plain("Div", a.div)
FloorDiv = plain("FloorDiv", a.floor_divide)
FloorMod = plain("FloorMod", a.remainder)
Mod = plain("Mod", a.fmod)
TruncateMod = plain("TruncateMod", a.fmod)
TruncateDiv = plain("TruncateDiv", a.truncate_div)
Pow = plain("Pow", a.pow)
Maximum = plain("Maximum", a.maximum)
Minimum = plain("Minimum", a.minimum)
AddN = plain("AddN", a.addn)
AccumulateNV2 = plain("AccumulateNV2", a.addn)
Addcmul = plain("Addcmul", a.addcmul)
Addcdiv = plain("Addcdiv", a.addcdiv)
Lerp = plain("Lerp", a.lerp)
Equal = plain("Equal", a.equal)
NotEqual = plain("NotEqual", a.not_equal)
Less = plain("Less", a.less)
LessEqual = plain("LessEqual", a.less_equal)
Greater = plain("Greater", a.greater)
GreaterEqual = plain("GreaterEqual", a.greater_equal)
LogicalAnd = plain("LogicalAnd", a.logical_and)
LogicalOr = plain("LogicalOr", a.logical_or)
LogicalXor = plain("LogicalXor", a.logical_xor)
LogicalNot = plain("LogicalNot", a.logical_not)
BitwiseAnd = plain("BitwiseAnd", a.bitwise_and)
BitwiseOr = plain("BitwiseOr", a.bitwise_or)
BitwiseXor = plain("BitwiseXor", a.bitwise_xor)
Invert = plain("Invert", a.bitwise_not)
LeftShift = plain("LeftShift", a.bitwise_left_shift)
RightShift = plain("RightShift", a.bitwise_right_shift)
Select = plain("Select", a.where)
MaskedFill = plain("MaskedFill", a.masked_fill)
Cast = plain("Cast", a.cast)
Identity = plain("Identity", a.identity)
StopGradient = plain("StopGradient", a.stop_gradient)

Abs = plain("Abs", e.abs)
ComplexAbs = plain("ComplexAbs", e.abs)
Neg = plain("Neg", e.neg)
Sign = plain("Sign", e.sign)
Exp = plain("Exp", e.exp)
Expm1 = plain("Expm1", e.expm1)
Log = plain("Log", e.log)
Log1p = plain("Log1p", e.log1p)
Sqrt = plain("Sqrt", e.sqrt)
Rsqrt = plain("Rsqrt", e.rsqrt)
Square = plain("Square", e.square)
Reciprocal = plain("Reciprocal", e.reciprocal)
Inv = plain("Inv", e.reciprocal)
Sin = plain("Sin", e.sin)
Cos = plain("Cos", e.cos)
Tanh = plain("Tanh", e.tanh)
Sigmoid = plain("Sigmoid", e.sigmoid)
Erf = plain("Erf", e.erf)
Floor = plain("Floor", e.floor)
Ceil = plain("Ceil", e.ceil)
Trunc = plain("Trunc", e.trunc)
Rint = plain("Rint", e.round)
IsNan = plain("IsNan", e.isnan)
IsInf = plain("IsInf", e.isinf)
IsFinite = plain("IsFinite", e.isfinite)
Real = plain("Real", e.real)
Imag = plain("Imag", e.imag)
Conj = plain("Conj", e.conj)

Tan = plain("Tan", special.tan)
Sinh = plain("Sinh", special.sinh)
Cosh = plain("Cosh", special.cosh)
Asin = plain("Asin", special.asin)
ACos = plain("ACos", special.acos)
Atan = plain("Atan", special.atan)
Atan2 = plain("Atan2", special.atan2)
Asinh = plain("Asinh", special.asinh)
Acosh = plain("Acosh", special.acosh)
Atanh = plain("Atanh", special.atanh)
Sinc = plain("Sinc", special.sinc)
Erfc = plain("Erfc", special.erfc)
Erfinv = plain("Erfinv", special.erfinv)
Lgamma = plain("Lgamma", special.lgamma)
Digamma = plain("Digamma", special.digamma)
Polygamma = plain("Polygamma", special.polygamma)
Igamma = plain("Igamma", special.igamma)
Igammac = plain("Igammac", special.igammac)
Zeta = plain("Zeta", special.zeta)
Hypot = plain("Hypot", special.hypot)
NextAfter = plain("NextAfter", special.nextafter)
Gcd = plain("Gcd", special.gcd)
Lcm = plain("Lcm", special.lcm)
Xlogy = plain("Xlogy", special.xlogy)
Xdivy = plain("Xdivy", special.xdivy)
Fmax = plain("Fmax", special.fmax)
Fmin = plain("Fmin", special.fmin)
Heaviside = plain("Heaviside", special.heaviside)
Angle = plain("Angle", special.angle)
Polar = plain("Polar", special.polar)
PopulationCount = plain("PopulationCount", special.population_count)
BesselI0 = plain("BesselI0", special.bessel_i0)
BesselI0e = plain("BesselI0e", special.bessel_i0e)
BesselI1 = plain("BesselI1", special.bessel_i1)
BesselI1e = plain("BesselI1e", special.bessel_i1e)
BesselJ0 = plain("BesselJ0", special.bessel_j0)
BesselJ1 = plain("BesselJ1", special.bessel_j1)
BesselK0 = plain("BesselK0", special.bessel_k0)
BesselK0e = plain("BesselK0e", special.bessel_k0e)
BesselK1 = plain("BesselK1", special.bessel_k1)
BesselK1e = plain("BesselK1e", special.bessel_k1e)
BesselY0 = plain("BesselY0", special.bessel_y0)
BesselY1 = plain("BesselY1", special.bessel_y1)

Zeros = plain("Zeros", creation.zeros)
Ones = plain("Ones", creation.ones)
ZerosLike = plain("ZerosLike", creation.zeros_like)
OnesLike = plain("OnesLike", creation.ones_like)
Fill = plain("Fill", creation.fill)
FillV2 = plain("FillV2", creation.full)
Eye = plain("Eye", creation.eye)
LinSpace = plain("LinSpace", creation.linspace)

Reshape = plain("Reshape", shapes.reshape)
Transpose = plain("Transpose", shapes.transpose)
TransposeView = plain("TransposeView", shapes.transpose)
ExpandDims = plain("ExpandDims", shapes.expand_dims)
Tile = plain("Tile", shapes.tile)
ParallelConcat = plain("ParallelConcat", shapes.concat)

GatherD = plain("GatherD", indexing.gather_elements)
GatherNd = plain("GatherNd", indexing.gather_nd)
GatherV2 = plain("GatherV2", indexing.gather)
SparseGatherV2 = plain("SparseGatherV2", indexing.gather)
ScatterNd = plain("ScatterNd", indexing.scatter_nd)
Slice = plain("Slice", indexing.tensor_slice)
MaskedSelect = plain("MaskedSelect", indexing.masked_select)
NonZero = plain("NonZero", indexing.argwhere)
IndexFill = plain("IndexFill", indexing.index_fill)
TensorScatterUpdate = plain("TensorScatterUpdate", indexing.tensor_scatter_update)
TensorScatterAdd = plain("TensorScatterAdd", indexing.tensor_scatter_add)
TensorScatterSub = plain("TensorScatterSub", indexing.tensor_scatter_sub)
TensorScatterMul = plain("TensorScatterMul", indexing.tensor_scatter_mul)
TensorScatterDiv = plain("TensorScatterDiv", indexing.tensor_scatter_div)
TensorScatterMax = plain("TensorScatterMax", indexing.tensor_scatter_max)
TensorScatterMin = plain("TensorScatterMin", indexing.tensor_scatter_min)
UnsortedSegmentSum = plain("UnsortedSegmentSum", indexing.unsorted_segment_sum)
UnsortedSegmentProd = plain("UnsortedSegmentProd", indexing.unsorted_segment_prod)
UnsortedSegmentMax = plain("UnsortedSegmentMax", indexing.unsorted_segment_max)
UnsortedSegmentMin = plain("UnsortedSegmentMin", indexing.unsorted_segment_min)

Assign = plain("Assign", updates.assign)
AssignAdd = plain("AssignAdd", updates.assign_add)
AssignSub = plain("AssignSub", updates.assign_sub)

Unique = plain("Unique", sorting.unique)
UniqueWithPad = plain("UniqueWithPad", sorting.unique_with_pad)

Diag = plain("Diag", diagonals.diag)
Trace = plain("Trace", diagonals.trace)
MatrixBandPart = plain("MatrixBandPart", diagonals.matrix_band_part)

Ger = plain("Ger", products.outer)

MatrixDeterminant = plain("MatrixDeterminant", linalg.det)
LogMatrixDeterminant = plain("LogMatrixDeterminant", linalg.slogdet)
MatrixExp = plain("MatrixExp", linalg.matrix_exp)
LuSolve = plain("LuSolve", linalg.lu_solve)
Geqrf = plain("Geqrf", linalg.geqrf)
Orgqr = plain("Orgqr", linalg.orgqr)

CheckValid = plain("CheckValid", aliases.check_valid)

Shape = plain("Shape", aliases.shape)
TensorShape = plain("TensorShape", aliases.dyn_shape)
DType = plain("DType", aliases.dtype)
Rank = plain("Rank", aliases.rank)
Size = plain("Size", aliases.size)
Eps = plain("Eps", aliases.eps)
Fills = plain("Fills", aliases.fills)
ScalarToTensor = plain("ScalarToTensor", aliases.scalar_to_tensor)
ScalarToArray = plain("ScalarToArray", aliases.scalar_to_array)
TupleToArray = plain("TupleToArray", aliases.tuple_to_array)
ScalarCast = plain("ScalarCast", aliases.scalar_cast)
