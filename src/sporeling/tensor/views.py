"""Views: tensors that share their elements, so that a write to one shows in the others.

Every value stays pure. A view only remembers the calls that made it from its base. A write to a member of such a
family is written back through those calls into the base's value, from which the living members that it overlaps are
made anew. Members are held weakly, so a base that nobody else holds is never computed for its views' sake.
"""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from sporeling import primitives as p
from sporeling.ir import Abstract, Array, Kind, Node, UnknownValue, ancestry, placeholder
from sporeling.tensor.definition import composite, mended, node_of, tensor_of
from sporeling.tensor.staging import Staging
from sporeling.tensor.tape import Body, Tape, active
from sporeling.tensor.tensor import Private, Tensor

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Call = tuple[Body, tuple[Any, ...], tuple[tuple[str, Any], ...], int | None]  # and which of several results


def view(body: Callable[_P, _R]) -> Callable[_P, _R]:
    """A composite whose results share elements with its first argument. It may only slice, transpose and reshape it."""

    @functools.wraps(body)
    def call(*args: Any, **kwargs: Any) -> Any:
        tape = active.tape
        try:
            result = tape.apply(body, args, kwargs)
        except (UnknownValue, AttributeError) as error:
            args, kwargs = mended(body, args, kwargs, error)
            result = tape.apply(body, args, kwargs)
        base = args[0] if args else kwargs.pop(next(iter(inspect.signature(body).parameters)))
        if not isinstance(base, Tensor):
            return result
        rest, options = args[1:], tuple(kwargs.items())
        if list in map(type, rest):  # the caller may change it later
            rest = tuple([tuple(x) if type(x) is list else x for x in rest])
        parent = _link_of(base, tape) or Link(base, None, None, tape)
        if isinstance(result, Tensor):
            Link(result, parent, (body, rest, options, None), tape)
        else:
            for index, part in enumerate(result):
                Link(part, parent, (body, rest, options, index), tape)
        return result

    return call


def _link_of(tensor: Tensor, tape: Tape) -> Link | None:
    """Compiled code keeps families of its own. Its writes reach outside views when they are replayed."""
    if not tape.is_staging:
        return tensor._aliases
    link = tensor._staged_aliases
    return link if link and link.family.tape() is tape else None


class _Family(list["weakref.ref[Tensor]"]):
    __slots__ = ("limit", "tape")
    limit: int  # the length at which dead members are dropped
    tape: weakref.ref[Tape]

    def living(self) -> list[Tensor]:
        members = [member for ref in self if (member := ref()) is not None]
        self[:] = map(weakref.ref, members)
        self.limit = 2 * len(self) + 32
        return members


class Link(Private):
    """A tensor's place in its family: the call that made it from its parent. It outlives the tensor."""

    __slots__ = ("_place", "call", "family", "parent", "type")

    def __init__(self, tensor: Tensor, parent: Link | None, call: _Call | None, tape: Tape) -> None:
        self.parent, self.call, self.type = parent, call, tensor._type
        self._place: _Place | None = None
        if parent is None:
            self.family = family = _Family()
            family.limit, family.tape = 32, weakref.ref(tape)
        else:
            self.family = family = parent.family
            if len(family) > family.limit:
                family.living()
        family.append(weakref.ref(tensor))
        if tape.is_staging:
            tensor._staged_aliases = self
        else:
            tensor._aliases = self

    def spread(self, written: Tensor) -> None:
        """Bring the other members up to date with `written`, whose link this is."""
        tape = active.tape
        if _link_of(written, tape) is not self or len(members := self.family.living()) == 1:
            return
        place = self.place()
        others = [
            (member, link.place().path)
            for member in members
            if member is not written and (link := _link_of(member, tape)) and link.type == member._type
            if link.place().overlaps(place)
        ]
        if not others or self.type != written._type:
            return
        known = [] if not place.path else [x for x in others if not x[1]] or others  # the base knows all, if it lives
        fresh = _rewritten(place.owner.type, [*known, (written, place.path)], [path for _, path in others])
        for (member, _), value in zip(others, fresh, strict=True):
            tape.assign(member, value)

    def place(self) -> _Place:
        """Worked out on first need, from the nearest ancestor that has one."""
        chain = [self]
        while chain[-1]._place is None and chain[-1].parent is not None:
            chain.append(chain[-1].parent)
        for link in reversed(chain):
            link._place = link._place or link._derive_place()
        assert self._place is not None
        return self._place

    def _derive_place(self) -> _Place:
        if self.parent is not None and self.parent._place is not None and self.call is not None:
            owner, path, before = self.parent._place
            after = None if before is None else _layout_after(self.call, self.parent.type, before)
            if before is None or after is None or not after.size or np.may_share_memory(before, after):
                return _Place(owner, (*path, self.call), after)
        return _Place(self, (), np.empty(self.type.shape, bool) if self.type.is_static else None)


class _Place(NamedTuple):
    """Where a member's elements lie."""

    owner: Link  # the base, or the view that had to be a copy
    path: tuple[_Call, ...]  # from the owner
    layout: Array | None  # the same view of untouched NumPy memory; None if it depends on a tensor or a symbol

    def overlaps(self, other: _Place) -> bool:
        if self.layout is None or other.layout is None:
            return self.owner is other.owner
        return np.shares_memory(self.layout, other.layout)


def _layout_after(call: _Call, type: Abstract, layout: Array) -> Array | None:
    """NumPy makes the same view, and so decides what is a copy: a reshape that strides cannot express."""
    start, given = placeholder(type), layout
    if call[0] is _contiguous:
        return np.asarray(layout, order="C")
    try:
        with Staging():
            nodes = ancestry([_followed(start, [call])], after=start.serial)
    except UnknownValue:
        return None
    if not all(node.prim.kind is Kind.VIEW and node.type.is_static for node in nodes):
        return None
    for node in nodes:
        if isinstance(node.prim, p.Slice) and not np.may_share_memory(layout, given):
            return None  # a diagonal is a view, even though it slices a reshape that is none
        layout = np.asarray(node.prim.reference(layout))
    return layout


def _followed(x: Node, path: Any) -> Node:
    for body, args, options, index in path:
        result = body(tensor_of(x), *args, **dict(options))
        x = node_of(result if index is None else result[index])
    return x


def _contiguous(input: Tensor) -> Tensor:
    """A view of the whole tensor if `is_contiguous`, and otherwise a copy."""
    return input


contiguous = view(_contiguous)


def is_contiguous(input: Tensor) -> bool:
    """Whether the elements would lie in C order, were this a strided view of its base."""
    link = _link_of(input, active.tape)
    layout = link.place().layout if link and link.type == input._type else None
    return layout is None or layout.flags.c_contiguous


@composite
def _rewritten(type: Abstract, sources: Any, routes: Any) -> list[Tensor]:
    base = p.zeros(type)
    for source, path in sources:
        base = written_back(base, _followed(base, path), node_of(source))
    return [tensor_of(_followed(base, route)) for route in routes]


def written_back(base: Node, part: Node, value: Node, scatter: Callable[[int], Any] = p.ScatterUpdate) -> Node:
    """`base` with `value` in place of `part`, which was taken from it by slices, transposes, reshapes and gathers."""
    while part is not base:
        whole = part.inputs[0]
        match part.prim:
            case p.Slice(spans):
                value = p.UpdateSlice(spans)(whole, value)
            case p.Gather(axis):
                value, scatter = scatter(axis)(whole, part.inputs[1], value), p.ScatterUpdate
            case p.Transpose(perm):
                value = p.transpose(value, map(perm.index, range(len(perm))))
            case other:
                assert isinstance(other, p.Reshape), f"{other.name} cannot be written through"
                value = p.reshape(value, whole.shape)
        part = whole
    return value
