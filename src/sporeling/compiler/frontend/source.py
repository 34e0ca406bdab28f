"""The parse stage: from a function's code to its source, and on to code that reports its control flow."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import linecache
import warnings
from collections import Counter
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from sporeling.compiler.frontend.normalise import HELPER, HOOKS, Definition, Key, key_of, normalise

_FUTURE = __future__.annotations.compiler_flag
_UNSTABLE = {"PUSH_NULL", "NOP", "EXTENDED_ARG"}  # they differ with what else was compiled at the same time

normalised_codes: set[CodeType] = set()


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


def _fingerprint(code: CodeType) -> list[Any]:
    return [
        (x.opname.replace("METHOD", "ATTR"), x.opcode in dis.hasjrel or isinstance(x.argval, CodeType) or x.argval)
        for part in nested_codes(code)
        for x in dis.get_instructions(part)
        if x.opname not in _UNSTABLE
    ]


@functools.lru_cache(64)
def _statements(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except SyntaxError:
        return []


def _compile(statement: ast.stmt, file: str, flags: int) -> CodeType:
    with warnings.catch_warnings(action="ignore"):  # the user saw them when the file was loaded
        code: CodeType = compile(
            ast.Module([statement], []), file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True
        )
    return code


def _by_key(module: CodeType) -> dict[Key, CodeType]:
    """Two lambdas on one line cannot be told apart, and are left out."""
    codes = [((x.co_name, x.co_firstlineno), x) for x in nested_codes(module) if HELPER not in x.co_varnames]
    counts = Counter(key for key, _ in codes)
    return {key: code for key, code in codes if counts[key] == 1}


@functools.lru_cache(1024)
def _plain_codes(statement: ast.stmt, file: str, flags: int) -> dict[Key, CodeType]:
    return _by_key(_compile(statement, file, flags))


@functools.lru_cache(1024)
def _normalised_codes(statement: ast.stmt, file: str, flags: int, hooks: ModuleType) -> dict[Key, CodeType]:
    # A whole top-level statement at a time, so that closures, `super()` and private names compile as they did.
    def linked(code: CodeType) -> CodeType:
        constants = [
            linked(x) if isinstance(x, CodeType) else hooks if type(x) is str and x == HOOKS else x
            for x in code.co_consts
        ]
        normalised_codes.add(code := code.replace(co_consts=tuple(constants)))
        return code

    tree = normalise(copy.deepcopy(statement), _plain_codes(statement, file, flags))
    return _by_key(linked(_compile(tree, file, flags)))


@functools.lru_cache(4096)
def _statement_of(code: CodeType, file: str) -> ast.stmt | None:
    """The top-level statement that holds this code, unless there is no source or it has been edited since."""
    for statement in _statements("".join(linecache.getlines(file))):
        if code.co_firstlineno <= (statement.end_lineno or 0):
            found = _plain_codes(statement, file, code.co_flags & _FUTURE).get((code.co_name, code.co_firstlineno))
            return statement if found and (found == code or _fingerprint(found) == _fingerprint(code)) else None
    return None


def definition_of(function: FunctionType) -> Definition | None:
    code = function.__code__
    if (statement := _statement_of(code, code.co_filename)) is None:
        return None
    key = (code.co_name, code.co_firstlineno)
    return next((x for x in ast.walk(statement) if isinstance(x, Definition) and key_of(x) == key), None)


def normalised(code: CodeType, hooks: ModuleType) -> CodeType | None:
    """Code that can take the place of this code in its function, and calls `hooks`."""
    if (statement := _statement_of(code, code.co_filename)) is None:
        return None
    codes = _normalised_codes(statement, code.co_filename, code.co_flags & _FUTURE, hooks)
    found = codes.get((code.co_name, code.co_firstlineno))
    return found if found and found.co_freevars == code.co_freevars else None
