"""The passes of the optimize stage, in order. Each also merges equal nodes and drops dead ones."""

from collections.abc import Callable

from sporeling.compiler.passes.expand import expand
from sporeling.compiler.passes.prune import prune
from sporeling.compiler.passes.simplify import simplify
from sporeling.ir import Graph

PASSES: dict[str, Callable[[Graph], Graph]] = {"prune": prune, "expand": expand, "simplify": simplify}
