"""Rewrites functions so that hooks decide their control flow, and may run both sides of a branch.

    if c: A         fork = hooks.fork(site, c, lambda: (the variables of A and B))
    else: B    =>   if fork.first(): A
                    if fork.second(): B
                    fork.join()

The code stays in its frame. The lambda is never called: it turns the variables into cells, which the hooks can
save, restore and merge. `continue`, `break` and `return` become values of one more such variable.
"""

from __future__ import annotations

import ast
import inspect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, TypeVar

Definition = ast.FunctionDef | ast.Lambda
Key = tuple[str, int]  # a code object's name and first line
_Node = TypeVar("_Node", bound=ast.AST)

HOOKS = "<sporeling hooks>"  # a constant that is replaced by the module once the code is compiled
HELPER = "_sporeling_"  # marks our lambdas, and starts the names of our variables
_JUMP, _VALUE = f"{HELPER}jump", f"{HELPER}value"
_JUMPS: dict[type, int] = {ast.Continue: 1, ast.Break: 2, ast.Return: 3}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_LOOPS = (ast.For, ast.While)
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_sites = itertools.count()


def key_of(definition: Definition) -> Key:
    if isinstance(definition, ast.Lambda):
        return "<lambda>", definition.lineno
    return definition.name, min([definition.lineno, *(x.lineno for x in definition.decorator_list)])


def normalise(statement: ast.stmt, codes: Mapping[Key, CodeType]) -> ast.stmt:
    """Rewrite every function in the statement. `codes` is what they compiled to before."""
    for definition in reversed([x for x in ast.walk(statement) if isinstance(x, Definition)]):
        _Function(definition, codes.get(key_of(definition))).rewrite()
    return ast.fix_missing_locations(statement)


def _own(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all below them in the same scope."""
    for node in nodes:
        yield node
        if not isinstance(node, _SCOPES):
            yield from _own(list(ast.iter_child_nodes(node)))


def _jumps(nodes: Sequence[ast.AST]) -> set[type]:
    """The kinds of jump that can leave these statements."""
    found: set[type] = set()
    for node in nodes:
        if type(node) in _JUMPS:
            found.add(type(node))
        elif isinstance(node, _LOOPS):
            found |= _jumps(node.body) & {ast.Return} | _jumps(node.orelse)
        elif not isinstance(node, (*_SCOPES, ast.expr)):
            found |= _jumps(list(ast.iter_child_nodes(node)))
    return found


def _never_ends(block: Sequence[ast.stmt]) -> bool:
    match block[-1:]:
        case [ast.Return() | ast.Raise() | ast.Break() | ast.Continue()]:
            return True
        case [ast.If(_, body, orelse)]:
            return _never_ends(body) and _never_ends(orelse)
        case [ast.While(ast.Constant(value), body)]:
            return bool(value) and ast.Break not in _jumps(body)
    return False


def _is_movable(*nodes: ast.AST) -> bool:
    """Whether the expressions mean the same inside a lambda."""
    return not any(isinstance(x, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await) for x in _own(nodes))


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _expression(value: Any) -> ast.expr:
    return value if isinstance(value, ast.expr) else ast.Constant(value)


def _store(name: str, value: Any) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], _expression(value))


def _method(owner: ast.expr, name: str, *args: Any) -> ast.expr:
    return ast.Call(ast.Attribute(owner, name, ast.Load()), list(map(_expression, args)), [])


def _hook(name: str, *args: Any) -> ast.expr:
    return _method(ast.Constant(HOOKS), name, *args)


def _thunk(body: ast.expr, *names: str) -> ast.expr:
    return ast.Lambda(ast.arguments([], list(map(ast.arg, names)), ast.arg(HELPER), [], [], None, []), body)


def _jump_is(test: ast.cmpop, value: int) -> ast.expr:
    return ast.Compare(_load(_JUMP), [test], [ast.Constant(value)])


def _at(place: ast.AST, node: _Node) -> _Node:
    return ast.copy_location(node, place)


class _Function(ast.NodeTransformer):
    """Rewrites one function, after those that it contains."""

    def __init__(self, definition: Definition, code: CodeType | None) -> None:
        self.definition = definition
        self.variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars} if code else set()
        self.suspends = code is None or bool(code.co_flags & _SUSPENDS)

    def rewrite(self) -> None:
        definition = self.definition
        if isinstance(definition, ast.Lambda):
            definition.body = self.visit(definition.body)
            return
        nodes, body = list(_own(definition.body)), definition.body
        # A generator could stop inside a branch, and a `finally` block may run in the middle of another jump.
        finals = _own([statement for x in nodes for statement in getattr(x, "finalbody", ())])
        self.is_structured = not self.suspends and not any(isinstance(x, (ast.Try, *_JUMPS)) for x in finals)
        if self.is_structured and any(type(x) in _JUMPS and x not in body for x in nodes):
            self.variables |= {_JUMP, _VALUE}
            ending = [] if _never_ends(body) else [_at(body[-1], ast.Return(None))]
            start = [_store(_JUMP, 0), _store(_VALUE, _hook("nothing"))]
            body = [*start, *self._without_jumps(body + ending), ast.Return(_load(_VALUE))]
        declarations = [x for x in nodes if isinstance(x, ast.Global | ast.Nonlocal)]
        definition.body = declarations + self.generic_visit(ast.Module(body, [])).body  # type: ignore[attr-defined]

    def _without_jumps(self, block: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for position, statement in enumerate(block):
            rest, jumps = block[position + 1 :], _jumps([statement])
            if (
                isinstance(statement, ast.If)
                and jumps
                and (_never_ends(statement.body) or _never_ends(statement.orelse))
            ):
                # What follows belongs to the other arm, whose variables then need no merging.
                (statement.orelse if _never_ends(statement.body) else statement.body).extend(rest)
                return result + self._lowered(statement)
            result += self._lowered(statement)
            if jumps and rest:
                return result + self._unless_jumped(statement, rest)
        return result

    def _unless_jumped(self, place: ast.stmt, block: list[ast.stmt]) -> list[ast.stmt]:
        return [_at(place, ast.If(_jump_is(ast.Eq(), 0), [_store(_JUMP, 0), *self._without_jumps(block)], []))]

    def _lowered(self, node: ast.stmt) -> list[ast.stmt]:
        if type(node) in _JUMPS:
            value = [_at(node, _store(_VALUE, node.value))] if isinstance(node, ast.Return) else []
            return [*value, _at(node, _store(_JUMP, _JUMPS[type(node)]))]
        if isinstance(node, _LOOPS):
            return self._lowered_loop(node)
        if not isinstance(node, _SCOPES):
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                jumps = _jumps(getattr(part, "body", ()))
                for field in {"body", "orelse", "finalbody"}.intersection(part._fields):
                    block = getattr(part, field)
                    if field == "orelse" and block and jumps and not isinstance(part, ast.If):
                        setattr(part, field, self._unless_jumped(node, block))
                    else:
                        setattr(part, field, self._without_jumps(block))
                if isinstance(part, ast.ExceptHandler):
                    part.body.insert(0, _store(_JUMP, 0))  # leaving a `with` may have raised in the middle of a jump
        return [node]

    def _lowered_loop(self, loop: ast.For | ast.While) -> list[ast.stmt]:
        jumps, orelse = _jumps(loop.body), self._without_jumps(loop.orelse)
        loop.body, loop.orelse = self._without_jumps(loop.body), []
        if not jumps:
            return [loop, *orelse]
        loop.body.insert(0, _store(_JUMP, 0))
        if jumps == {ast.Continue}:
            return [loop, _store(_JUMP, 0), *orelse]
        loop.going = _jump_is(ast.Lt(), 2)  # type: ignore[union-attr]
        returned = ast.BinOp(_jump_is(ast.Eq(), 3), ast.Mult(), ast.Constant(3))
        left = _store(_JUMP, returned if ast.Return in jumps else 0)
        return [loop, _at(loop, ast.If(_jump_is(ast.Lt(), 2), [_store(_JUMP, 0), *orelse], [left])) if orelse else left]

    def _scope(self, node: ast.stmt) -> ast.expr:
        names: set[object] = set()
        for x in ast.walk(node):
            names.update(getattr(x, "names", ()) if isinstance(x, ast.Nonlocal) else ())
            names.update(getattr(x, field, None) for field in ("id", "name", "asname", "rest"))
        heads = {name.partition(".")[0] for name in names if isinstance(name, str)}
        kept = sorted(name for name in heads if name in self.variables or name.startswith("__") != name.endswith("__"))
        return _thunk(ast.Tuple(list(map(_load, kept)), ast.Load()))

    def visit_If(self, node: ast.If) -> Any:
        if not self.is_structured:
            return self.generic_visit(node)
        site, scope, test = next(_sites), self._scope(node), node.test
        name, node.test = f"{HELPER}{site}", ast.Constant(None)
        self.generic_visit(node)
        statements = [
            _store(name, _hook("fork", site, self._test(test), scope)),
            ast.If(_method(_load(name), "first"), node.body, []),
            ast.If(_method(_load(name), "second"), node.orelse or [ast.Pass()], []),
            ast.Expr(_method(_load(name), "join")),
        ]
        return [_at(test if hasattr(test, "lineno") else node, x) for x in statements]

    def visit_While(self, node: ast.While) -> Any:
        if not self.is_structured:
            return self.generic_visit(node)
        site, scope, test = next(_sites), self._scope(node), node.test
        if hasattr(node, "going"):
            test = _at(test, ast.BoolOp(ast.And(), [node.going, test]))
        name, node.test = f"{HELPER}{site}", ast.Constant(None)
        self.generic_visit(node)
        loop = ast.While(_at(test, _method(_load(name), "again", self._test(test))), node.body, [])
        return [_at(test, _store(name, _hook("loop", site, scope))), _at(node, loop), *node.orelse]

    def visit_For(self, node: ast.For) -> Any:
        if not self.is_structured:
            return self.generic_visit(node)
        site, scope, items = next(_sites), self._scope(node), node.iter
        name, is_private = f"{HELPER}{site}", isinstance(items, ast.Call)
        if isinstance(items, ast.Call) and not items.keywords and getattr(items.func, "id", "") == "range":
            items.func = _at(items, _hook("ranger", items.func))
            items.func.is_ours = True  # type: ignore[attr-defined]
        self.generic_visit(node)
        start = _hook("each", site, scope, node.iter, _thunk(getattr(node, "going", ast.Constant(True))), is_private)
        take = _at(node.target, ast.Assign([node.target], _method(_load(name), "take")))
        loop = ast.While(_at(items, _method(_load(name), "advance")), [take, *node.body], [])
        return [_at(items, _store(name, start)), _at(node, loop), *node.orelse]

    def visit_Assert(self, node: ast.Assert) -> Any:
        if not __debug__:
            return node
        error = _at(node, ast.Raise(ast.Call(_load("AssertionError"), [node.msg] if node.msg else [], [])))
        return self.visit(_at(node, ast.If(node.test, [ast.Pass()], [error])))

    def visit_Raise(self, node: ast.Raise) -> Any:
        return [_at(node, ast.Expr(_hook("raising"))), self.generic_visit(node)]

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> Any:
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(_hook("handling")))
        return node

    def visit_With(self, node: ast.With) -> Any:
        self.generic_visit(node)  # its `__exit__` may swallow an error, as a handler does
        handler = ast.ExceptHandler(None, None, [ast.Expr(_hook("handling")), ast.Raise()])
        node.body = [_at(node, ast.Try(node.body, [handler], [], []))]
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        node.subject = _at(node.subject, _hook("plain", node.subject))
        return node

    def visit_Global(self, node: ast.stmt) -> Any:
        return _at(node, ast.Pass())  # moved to the top, ahead of our lambdas

    visit_Nonlocal = visit_Global

    def _left_alone(self, node: ast.AST) -> Any:
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = visit_ClassDef = _left_alone

    def _test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters, so the operands of `and` and `or` may differ in type."""
        if isinstance(node, ast.BoolOp) and _is_movable(*node.values[1:]):
            return self._chain(node, [_at(x, _hook("truth", self._test(x))) for x in node.values])
        return self.visit(node)  # type: ignore[no-any-return]

    def _chain(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        result = values.pop()
        for value in reversed(values):
            result = _hook("both" if isinstance(node.op, ast.And) else "either", next(_sites), value, _thunk(result))
        return _at(node, result)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        is_movable = _is_movable(*node.values[1:])
        self.generic_visit(node)
        return self._chain(node, node.values) if is_movable else node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not _is_movable(node.body, node.orelse):
            return self.generic_visit(node)
        arms = [_thunk(self.visit(arm)) for arm in (node.body, node.orelse)]
        return _at(node, _hook("choose", next(_sites), self._test(node.test), *arms))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _at(node, _hook("negate", self._test(node.operand)))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        is_movable = _is_movable(node)
        self.generic_visit(node)
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot() as test], [right]) if getattr(right, "value", 0) is not None:
                identical = _at(node, _hook("identical", left, right))
                return identical if isinstance(test, ast.Is) else _at(node, ast.UnaryOp(ast.Not(), identical))
            case ast.Compare(left, [ast.In() | ast.NotIn()]):
                node.left = _at(left, _hook("plain", left))
            case ast.Compare(left, [_, _, *_]) if is_movable:
                return _at(node, self._chained(left, node.ops, node.comparators))
        return node

    def _chained(self, left: ast.expr, tests: list[ast.cmpop], operands: list[ast.expr]) -> ast.expr:
        if len(tests) == 1:
            return ast.Compare(left, tests, operands)
        site = next(_sites)
        a, b = f"{HELPER}a{site}", f"{HELPER}b{site}"
        rest = _thunk(self._chained(_load(b), tests[1:], operands[1:]))
        body = _hook("both", site, ast.Compare(_load(a), tests[:1], [_load(b)]), rest)
        return ast.Call(_thunk(body, a, b), [left, operands[0]], [])

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        self.generic_visit(node)
        node.value = _at(node.value, _hook("plain", node.value))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mod) and isinstance(node.left, ast.Constant) and isinstance(node.left.value, str):
            node.right = _at(node.right, _hook("plain", node.right))
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        parameters = self.definition.args.posonlyargs + self.definition.args.args
        match node:
            case ast.Call(ast.Attribute(ast.Constant(owner))) if owner == HOOKS:
                return node
            case ast.Call(ast.Name("super"), []) if parameters and "__class__" in self.variables:
                node.args = [_load("__class__"), _load(parameters[0].arg)]  # so that it works in a lambda too
                return node
        self.generic_visit(node)
        if not hasattr(node.func, "is_ours"):
            node.func = _at(node, _hook("callee", node.func))
        return node
