"""Normalised code means what the source means. The standard library is the sample of real Python."""

import difflib
import pprint
import random
import shlex
import textwrap
import types

import pytest

from sporeling.compiler.frontend import hooks, source


def text(seed):
    generator = random.Random(seed)
    return "".join(generator.choice("aab c-\n") for _ in range(300))


WORK = {
    difflib: lambda: list(difflib.ndiff(text(0).split(), text(1).split())),
    textwrap: lambda: textwrap.fill(text(2), 9, max_lines=20),
    shlex: lambda: shlex.split('a "b \\" c" \\d #e', comments=True),
    pprint: lambda: pprint.pformat({k: [text(k)[:40], {k, 9}] * 3 for k in range(4)}, compact=True),
}


@pytest.mark.parametrize("module", WORK, ids=lambda module: module.__name__)
def test_a_module_works_as_before(module, monkeypatch):
    expected = WORK[module]()
    members = [x for value in vars(module).values() for x in (vars(value).values() if type(value) is type else [value])]
    functions = [x for x in members if type(x) is types.FunctionType and x.__module__ == module.__name__]
    for function in dict.fromkeys(functions):
        monkeypatch.setattr(function, "__code__", source.normalised(function.__code__, hooks))
    assert functions and WORK[module]() == expected
