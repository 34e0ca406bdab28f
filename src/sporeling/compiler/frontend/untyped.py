"""The first two stages as text: source with one operation a line, before and after its names are bound.

Types are not known yet, and a variable that a branch or loop sets is shown by its name.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
from collections.abc import Sequence
from types import FunctionType, MethodType
from typing import Any

from sporeling.compiler.frontend.reach import is_users_function
from sporeling.compiler.frontend.source import definition_of
from sporeling.compiler.frontend.specialise import name_of
from sporeling.compiler.state import ABSENT, ATOMS, Tracked, contents
from sporeling.tensor import Tensor

_OPERATIONS = {
    "Mult": "Mul", "MatMult": "MatMul", "USub": "Neg", "Eq": "Equal", "NotEq": "NotEqual", "Lt": "Less",
    "LtE": "LessEqual", "Gt": "Greater", "GtE": "GreaterEqual", "Subscript": "GetItem", "Tuple": "MakeTuple",
    "List": "MakeList", "Dict": "MakeDict", "Slice": "MakeSlice", "IfExp": "Switch",
}  # fmt: skip


def outline(entry: Any, resolves: bool) -> str:
    """The entry function and, if names are to be resolved, every function of the user's that it is seen to call."""
    functions = [_unwrapped(entry)]
    return "\n\n".join(_Outline(x, number, functions, resolves).text() for number, x in enumerate(functions)) + "\n"


def _unwrapped(callee: Any) -> Any:
    callee = callee.construct if isinstance(callee, Tracked) else callee  # type: ignore[attr-defined]
    if isinstance(callee, MethodType):
        return MethodType(inspect.unwrap(callee.__func__), callee.__self__)
    return inspect.unwrap(callee) if callable(callee) else callee


class _Outline:
    def __init__(self, function: Any, number: int, functions: list[Any], resolves: bool) -> None:
        self.title, self.functions, self.resolves = f"@{name_of(function)}.{number}", functions, resolves
        self.function: FunctionType = getattr(function, "__func__", function)
        self.owner = getattr(function, "__self__", ABSENT)
        self.lines: list[str] = []
        self.variables: dict[str, str] = {}
        self.objects: dict[str, Any] = {}
        self.count, self.indent = 0, "  "

    def text(self) -> str:
        definition = definition_of(self.function) if isinstance(self.function, FunctionType) else None
        if definition is None:
            return f"# {self.title} has no source, and runs as it is."
        code, spec = self.function.__code__, definition.args
        names = [x.arg for x in (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg) if x]
        self.objects = vars(builtins) | self.function.__globals__
        for name, cell in zip(code.co_freevars, self.function.__closure__ or (), strict=True):
            self.objects[name] = contents(cell).get("cell_contents", ABSENT)
        self.objects |= dict.fromkeys(code.co_varnames + code.co_cellvars, ABSENT)
        if self.owner is not ABSENT and names:
            self.objects[names.pop(0)] = self.owner
        self.variables = {name: f"%para{k}_{name}" for k, name in enumerate(names, 1)}
        head = f"subgraph {self.title}({', '.join(self.variables.values())}) {{"
        body = definition.body
        self.block(body if isinstance(body, list) else [ast.copy_location(ast.Return(body), body)])
        return "\n".join([head, *self.lines, "}"])

    def write(self, text: str, place: Any) -> None:
        file = self.function.__code__.co_filename
        source = linecache.getline(file, place.lineno).strip()
        self.lines += [self.indent + text, f"{self.indent}    # In file {file}:{place.lineno}/{source}/"]

    def emit(self, operation: str, operands: Sequence[str], place: ast.AST) -> str:
        self.count += 1
        self.write(f"%{self.count} = {operation}({', '.join(operands)})", place)
        return f"%{self.count}"

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets, value):
                    result = self.value(value)
                    for target in targets:
                        self.store(target, result)
                case ast.AnnAssign(target, _, ast.expr() as value):
                    self.store(target, self.value(value))
                case ast.AugAssign(target, op, value):
                    self.store(target, self.value(ast.copy_location(ast.BinOp(target, op, value), statement)))
                case ast.Expr(value):
                    self.value(value)
                case ast.FunctionDef(name) | ast.ClassDef(name):
                    self.variables[name] = self.emit("Closure", [name], statement)
                case _:
                    self.compound(statement)

    def compound(self, node: Any) -> None:
        parts = {field: x for field, x in ast.iter_fields(node) if field not in ("target", "pattern")}
        blocks = {field: x for field, x in parts.items() if field in ("body", "orelse", "finalbody") and x}
        if isinstance(node, ast.While | ast.For):
            self.forget(node)
        heads = [x.context_expr for x in parts.get("items", ())] + [
            x for x in parts.values() if isinstance(x, ast.expr)
        ]
        self.write(f"{type(node).__name__}({', '.join(map(self.value, heads))})", node)
        blocks |= {f"case {k}": x.body for k, x in enumerate(parts.get("handlers") or parts.get("cases") or ())}
        before = self.variables.copy()
        for label, statements in blocks.items():
            self.lines.append(f"{self.indent}{label} {{")
            self.variables, self.indent = before.copy(), self.indent + "  "
            self.block(statements)
            self.lines += [f"{self.indent}{k} := {x}" for k, x in self.variables.items() if before.get(k) != x]
            self.indent = self.indent[:-2]
            self.lines.append(f"{self.indent}}}")
        self.forget(node)

    def forget(self, node: ast.AST) -> None:
        names = [x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
        self.variables |= {name: name for name in names}

    def store(self, target: ast.expr, value: str) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Tuple(items) | ast.List(items):
                for index, item in enumerate(items):
                    self.store(
                        item.value if isinstance(item, ast.Starred) else item,
                        self.emit("GetItem", [value, str(index)], item),
                    )
            case ast.Attribute(owner, name):
                self.emit("SetAttr", [self.value(owner), repr(name), value], target)
            case ast.Subscript(owner, key):
                self.emit("SetItem", [self.value(owner), self.value(key), value], target)

    def bound(self, node: ast.expr) -> Any:
        """The object that a name or a chain of attributes stands for, if that is known before anything runs."""
        if isinstance(node, ast.Attribute) and (owner := self.bound(node.value)) is not ABSENT:
            found = inspect.getattr_static(owner, node.attr, ABSENT)
            return ABSENT if found is ABSENT or isinstance(found, property) else getattr(owner, node.attr, ABSENT)
        return self.objects.get(node.id, ABSENT) if isinstance(node, ast.Name) and self.resolves else ABSENT

    def describe(self, value: Any) -> str:
        function = _unwrapped(value)
        if is_users_function(getattr(function, "__func__", function)):
            if function not in self.functions:
                self.functions.append(function)
            return f"call @{name_of(function)}.{self.functions.index(function)}"
        if isinstance(value, Tensor):
            return f"{type(value).__name__}_{getattr(value, 'name', '')}".rstrip("_")
        return repr(value) if isinstance(value, ATOMS) else getattr(value, "__name__", type(value).__name__)

    def value(self, node: ast.expr) -> str:
        if (found := self.bound(node)) is not ABSENT:
            return self.describe(found)
        match node:
            case ast.Constant(value):
                return repr(value)
            case ast.Name(name):
                return self.variables.get(name) or self.emit("Resolve", [repr(name)], node)
            case ast.Attribute(owner, name):
                return self.emit("GetAttr", [self.value(owner), repr(name)], node)
            case ast.Call(function, args, keywords):
                callee, operands = self.value(function), list(map(self.value, args))
                return self.emit(callee, operands + [f"{x.arg or '**'}={self.value(x.value)}" for x in keywords], node)
            case ast.Lambda() | ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self.emit("Closure", [repr(ast.unparse(node))], node)
        names = [type(x).__name__ for x in getattr(node, "ops", None) or [getattr(node, "op", node)]]
        operands = [self.value(x) for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
        return self.emit("_".join(_OPERATIONS.get(name, name) for name in names), operands, node)
