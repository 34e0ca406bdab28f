"""MindIR in memory: typed SSA graphs with nested regions, symbolic dimensions and origins."""

from sporeling.ir.abstract import Abstract
from sporeling.ir.dims import Dim, Shape, SymbolicDim, UnknownValue
from sporeling.ir.dtypes import Array, DType
from sporeling.ir.graph import Graph, ancestry
from sporeling.ir.interpreter import Interpreter
from sporeling.ir.node import Constant, Input, Item, Kind, Node, Primitive, constant, items, placeholder, primitive
from sporeling.ir.origin import Origin, originating
from sporeling.ir.rewrite import Rules
from sporeling.ir.verify import verify

__all__ = [
    "Abstract", "Array", "Constant", "DType", "Dim", "Graph", "Input", "Interpreter", "Item", "Kind", "Node", "Origin",
    "Primitive", "Rules", "Shape", "SymbolicDim", "UnknownValue", "ancestry", "constant", "items", "originating",
    "placeholder", "primitive", "verify",
]  # fmt: skip
