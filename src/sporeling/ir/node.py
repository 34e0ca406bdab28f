"""Primitives, and the nodes that apply them."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, dataclass_transform

import numpy as np

from sporeling.ir.abstract import Abstract
from sporeling.ir.dims import Dim, Shape, Sizes, substitute
from sporeling.ir.dtypes import Array, DType
from sporeling.ir.origin import Origin, current_origin

if TYPE_CHECKING:
    from sporeling.ir.graph import Graph


class Kind(enum.Enum):
    """What a primitive does with its axes. Fusion and batching go by this, not by the primitive."""

    SOURCE = enum.auto()  # no operands
    ELEMENTWISE = enum.auto()  # operands broadcast against each other, as in NumPy
    VIEW = enum.auto()  # the same elements under other indices
    ASSEMBLE = enum.auto()  # operands copied into parts of the result
    REDUCE = enum.auto()
    INDEX = enum.auto()
    CONTRACTION = enum.auto()
    WINDOW = enum.auto()
    COMPOSITE = enum.auto()  # stays whole until a late pass expands it
    CONTROL = enum.auto()  # regions, and the tuples that they return
    OPAQUE = enum.auto()  # nothing fuses with it; most run on the host, through their reference


@dataclass(frozen=True)
class Primitive:
    """An operation with its static options. A subclass is the one definition of its type, value and derivative."""

    kind: ClassVar[Kind]
    may_fail: ClassVar[bool] = False  # on bad data, such as an index out of range
    has_effect: ClassVar[bool] = False  # never folded or merged; its token orders it

    @property
    def name(self) -> str:
        return type(self).__name__

    def infer(self, *operands: Any, **_: Any) -> Abstract:
        """The result's type from the operands' types. Raises TypeError or ValueError if they do not fit."""
        raise NotImplementedError

    def reference(self, *operands: Any, **_: Any) -> Any:
        """The result, by NumPy. It must not write to an operand."""
        raise NotImplementedError

    def vjp(self, dy: Any, y: Node, /, *operands: Any, **_: Any) -> Sequence[Node | None]:
        """Each operand's cotangent (None for zero), given the result `y` and its cotangent `dy`.

        A cotangent may keep a broadcast shape: it is summed back. For a tuple, `dy` is a list with Nones.
        """
        raise TypeError(f"'{self.name}' has no derivative.")

    def pull_back(self, dy: Any, y: Node, wanted: Sequence[bool]) -> Sequence[Node | None]:
        """`vjp`, for primitives that can save work by knowing which cotangents are wanted."""
        return self.vjp(dy, y, *y.inputs)

    def work(self, result: Abstract, *operands: Abstract) -> Dim:
        """Roughly how many arithmetic steps or moved elements the operation takes."""
        return result.size + sum(operand.size for operand in operands)

    @property
    def options(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def regions(self) -> tuple[Graph, ...]:
        """The nested graphs. They are closed: all that they use arrives as operands."""
        return ()

    def with_regions(self, regions: Sequence[Graph]) -> Primitive:
        return self

    def bind(self, sizes: Sizes) -> Primitive:
        """This primitive with values for the symbols in its options."""
        bound = dataclasses.replace(self, **{name: substitute(value, sizes) for name, value in self.options.items()})
        return bound.with_regions([region.bind(sizes) for region in self.regions])

    def __call__(self, *operands: Node) -> Node:
        return Node(self, operands, self.infer(*[operand.type for operand in operands]), current_origin.get())


_Class = TypeVar("_Class", bound=type[Primitive])
PRIMITIVES: dict[str, type[Primitive]] = {}


@dataclass_transform(frozen_default=True)
def primitive(kind: Kind) -> Callable[[_Class], _Class]:
    """Register a primitive, as a frozen dataclass whose fields are its options."""

    def register(cls: _Class) -> _Class:
        cls.kind = kind
        PRIMITIVES[cls.__name__] = cls
        # Making a dataclass takes a millisecond of import time, and one without new fields inherits all it needs.
        if inspect.get_annotations(cls):
            dataclass(frozen=True)(cls)
        return cls

    return register


_serials = itertools.count()
OPERATORS: dict[str, Primitive] = {}  # what `+` and its kin build; the primitives fill it


def next_serial() -> int:
    """A number above that of every node so far, and below that of every later one."""
    return next(_serials)


class Node:
    """An immutable SSA value: a primitive applied to earlier nodes. Serials are thus in topological order."""

    __slots__ = ("inputs", "origin", "prim", "serial", "type")
    __match_args__ = ("prim", "inputs")

    def __init__(self, prim: Primitive, inputs: tuple[Node, ...], type: Abstract, origin: Origin) -> None:
        self.prim, self.inputs, self.type, self.origin = prim, inputs, type, origin
        self.serial = next(_serials)

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    def like(self, number: Node | float) -> Node:
        """A Python number as a constant of this node's dtype."""
        return number if isinstance(number, Node) else constant(number, self.dtype)

    def __add__(self, other: Node | float) -> Node:
        return OPERATORS["+"](self, self.like(other))

    def __sub__(self, other: Node | float) -> Node:
        return OPERATORS["-"](self, self.like(other))

    def __mul__(self, other: Node | float) -> Node:
        return OPERATORS["*"](self, self.like(other))

    def __truediv__(self, other: Node | float) -> Node:
        return OPERATORS["/"](self, self.like(other))

    def __rsub__(self, other: float) -> Node:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Node:
        return self.like(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Node:
        return OPERATORS["neg"](self)

    def __lt__(self, other: Node | float) -> Node:
        return OPERATORS["<"](self, self.like(other))

    def __gt__(self, other: Node | float) -> Node:
        return self.like(other) < self

    def __repr__(self) -> str:
        return f"%{self.serial} = {self.prim.name} : {self.type}"


@primitive(Kind.SOURCE)
class Input(Primitive):
    """A graph's argument. It is made by `placeholder`, since nothing determines its type."""

    label: str = ""


def placeholder(type: Abstract, label: str = "") -> Node:
    return Node(Input(label), (), type, current_origin.get())


@primitive(Kind.SOURCE)
class Constant(Primitive):
    value: Array  # never written to

    def infer(self) -> Abstract:
        return Abstract.of(self.value)

    def reference(self) -> Array:
        return self.value

    def _identity(self) -> object:
        # By bytes, which tells -0.0 from 0.0 and equates NaNs. Reading large arrays would cost more than it saves.
        value = self.value
        return (value.dtype, value.shape, value.tobytes()) if value.size <= 4096 else id(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())


def constant(value: Any, dtype: DType) -> Node:
    with np.errstate(all="ignore"):
        return Constant(np.asarray(value).astype(dtype.numpy))()


@primitive(Kind.CONTROL)
class Item(Primitive):
    """One result of a node that has several."""

    index: int

    def infer(self, results: Abstract) -> Abstract:
        return results.items[self.index]

    def reference(self, results: Sequence[Any]) -> Any:
        return results[self.index]


def items(results: Node) -> list[Node]:
    return [Item(index)(results) for index in range(len(results.type.items))]
