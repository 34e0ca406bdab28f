"""Views: tensors that share their elements, so that a write to one shows in the others.

Every value stays pure. A view only remembers the calls that made it from its base. A write to a member of such a
family is written back through those calls into the base's value, from which the other living members are made anew.
Members are held weakly, so a base that nobody else holds is never computed for its views' sake.
"""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from sporeling import primitives as p
from sporeling.ir import Abstract, Kind, Node, UnknownValue
from sporeling.tensor.definition import composite, node_of, tensor_of, with_options_read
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
        except UnknownValue as error:
            args, kwargs = with_options_read(body, args, kwargs, error)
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

    __slots__ = ("call", "family", "parent", "type")

    def __init__(self, tensor: Tensor, parent: Link | None, call: _Call | None, tape: Tape) -> None:
        self.parent, self.call, self.type = parent, call, tensor._type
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
        storage, path = self._place()
        others: list[tuple[Tensor, tuple[_Call, ...]]] = []
        for member in members:
            if member is not written and (link := _link_of(member, tape)) and link.type == member._type:
                shared, route = link._place()
                if shared is storage:
                    others.append((member, route))
        if not others or self.type != written._type:
            return
        known = [] if not path else [x for x in others if not x[1]] or others  # the base knows all, if it lives
        fresh = _rewritten(storage.type, [*known, (written, path)], [route for _, route in others])
        for (member, _), value in zip(others, fresh, strict=True):
            tape.assign(member, value)

    def _place(self) -> tuple[Link, tuple[_Call, ...]]:
        """The link that owns these elements, and the calls from there to here."""
        chain: list[Link] = []
        owner = self
        while owner.parent is not None:
            chain.append(owner)
            owner = owner.parent
        path: list[_Call] = []
        for link in reversed(chain):
            assert link.call is not None
            path.append(link.call)
            if len(path) > 1 and _last_call_copies(owner.type, path):
                owner, path = link, []
        return owner, tuple(path)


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
    if link is None or link.type != input._type:
        return True
    owner, path = link._place()
    return not _last_call_copies(owner.type, [*path, (_contiguous, (), (), None)])


@composite
def _last_call_copies(type: Abstract, path: Any) -> bool:
    """As in NumPy and MindSpore, a reshape that strides cannot express is a copy."""
    if not type.is_static:
        return False
    before = _followed(p.Identity()(p.zeros(type)), path[:-1])
    after, layout = _followed(before, path[-1:]), _strided(before)
    if path[-1][0] is _contiguous:
        return not layout.flags.c_contiguous
    is_reshape = after.inputs == (before,) and isinstance(after.prim, p.Reshape)
    return is_reshape and not np.may_share_memory(layout, layout.reshape(after.shape))


def _strided(x: Node) -> Any:
    return x.prim.reference(_strided(x.inputs[0])) if x.prim.kind is Kind.VIEW else np.empty(x.shape, bool)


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
