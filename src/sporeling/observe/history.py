"""The history of one compilation, as data for the viewer: each stage's graph, and what became of each operation."""

from __future__ import annotations

import json
import linecache
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from sporeling.ir import Constant, Graph, Item, Kind, Node, Origin, ancestry
from sporeling.ir.graph import label_of
from sporeling.ir.rewrite import Change, journal
from sporeling.runtime.backend import Backend, Executable

FORMAT = 1
_Operation = tuple[int, str]  # a site and a primitive's name, which both outlast the copying of nodes by a pass
_PLACE = re.compile(r"\s*# In file (.+?):(\d+)/")
_UNUSED = "removed by dead-code elimination: the result is never used"


def _all_graphs(graph: Graph) -> Iterator[Graph]:
    yield graph
    for node in graph.nodes:
        for region in node.prim.regions:
            yield from _all_graphs(region)


def _operations(graph: Graph) -> list[Node]:
    return [x for part in _all_graphs(graph) for x in part.nodes if not isinstance(x.prim, Constant | Item)]


class History:
    """A site is a Cell's path and a call stack. Nodes, fates and kernels refer to sites and files by number."""

    def __init__(self, save: Callable[[str], None]) -> None:
        self._save = save
        self._callers = set(Origin.here().stack)  # they lead up to the compiled function, so every node has them
        self._files: dict[str, int] = {}
        self._texts: list[str] = []
        self._sites: dict[tuple[str, tuple[tuple[int, int], ...]], int] = {}
        self._site_of: dict[int, tuple[Origin, int]] = {}  # by id, since code objects are slow to hash
        self._graphs: dict[Graph, int] = {}
        self._encoded: list[Any] = []
        self._stages: list[dict[str, Any]] = []
        self._fates: Counter[tuple[int, str, int, str, str]] = Counter()
        self._kernels: list[dict[str, Any]] = []
        self._hosted: list[_Operation] = []
        self._is_complete = False

    def listing(self, name: str, text: str) -> None:
        """An untyped stage, in which a comment after each operation gives its place."""
        rows: list[list[Any]] = []
        for line in text.splitlines():
            if place := _PLACE.match(line):
                rows[-1] += [self._file(place[1]), int(place[2])]
            else:
                rows.append([line])
        self._stages.append({"name": name, "listing": rows})

    def stage(self, name: str, graph: Graph, is_pass: bool = False) -> None:
        if graph not in self._graphs:
            self._graphs[graph] = len(self._encoded)
            self._encoded.append(self._encode(graph))
        self._stages.append({"name": name, "graph": self._graphs[graph], "isPass": is_pass})

    def run_pass(self, name: str, run: Callable[[Graph], Graph], before: Graph) -> Graph:
        token = journal.set(changes := list[Change]())
        try:
            after = run(before)
        finally:
            journal.reset(token)
        if after is not before:
            self._explain(before, after, changes)
            self.stage(name, after, is_pass=True)
        return after

    def _explain(self, before: Graph, after: Graph, changes: list[Change]) -> None:
        """Give a reason for each operation that the next stage lacks."""
        reasons: defaultdict[_Operation, list[tuple[str, str]]] = defaultdict(list)
        live = set(ancestry(before.outputs))
        for node in before.nodes:
            if node not in live:
                reasons[self._key(node)].append(("removed", _UNUSED))
        for change in changes:
            reasons[self._key(change.old)].append(_reason(change))
        has_rules = any(change.rule for change in changes)
        otherwise = "removed: nothing needs it once its users are rewritten" if has_rules else _UNUSED
        lost = Counter(map(self._key, _operations(before))) - Counter(map(self._key, _operations(after)))
        for key, count in lost.items():
            for kind, text in (reasons[key] + [("removed", otherwise)] * count)[:count]:
                self._fates[(*key, len(self._stages), kind, text)] += 1

    def segment(self, executable: Executable) -> None:
        """Kernels are numbered as in `describe`, and on through the later segments."""
        for kernel in getattr(executable, "kernels", ()):
            members = [(*self._key(node), _short(node)) for node in kernel.nodes]
            self._kernels.append({"name": kernel.name, "members": members, "bytes": kernel.bytes})
        if self._is_complete:
            self._write()

    def finish(self, graph: Graph, backend: Backend) -> None:
        self._hosted = [self._key(x) for x in _operations(graph) if not backend.supports(x)]
        self._is_complete = True
        self._write()

    def _write(self) -> None:
        data = {
            "format": FORMAT,
            "name": next(iter(self._graphs)).name,
            "files": [{"path": path, "text": text} for path, text in zip(self._files, self._texts, strict=True)],
            "sites": [{"scope": scope, "stack": stack} for scope, stack in self._sites],
            "stages": self._stages,
            "graphs": self._encoded,
            "fates": [[*fate, count] for fate, count in self._fates.items()],
            "kernels": self._kernels,
            "hosted": self._hosted,
        }
        self._save(json.dumps(data, separators=(",", ":")))

    def _file(self, path: str) -> int:
        if path not in self._files:
            self._files[path] = len(self._files)
            self._texts.append("".join(linecache.getlines(path)))
        return self._files[path]

    def _site(self, origin: Origin) -> int:
        if id(origin) not in self._site_of:
            places = [x for x in origin.stack if x not in self._callers] or origin.stack[:1]
            site = origin.scope, tuple((self._file(x.file), x.line) for x in places)
            self._site_of[id(origin)] = origin, self._sites.setdefault(site, len(self._sites))
        return self._site_of[id(origin)][1]

    def _key(self, node: Node) -> _Operation:
        return self._site(node.origin), node.prim.name

    def _encode(self, graph: Graph) -> dict[str, Any]:
        """A row for each node: name, kind, type, site, operands, options and regions."""
        numbers = {node: k for k, node in enumerate([*graph.inputs, *graph.nodes])}
        rows: list[list[Any]] = [
            [label_of(x) or f"input {k}", "input", _short(x), None, [], "", []] for k, x in enumerate(graph.inputs, 1)
        ]
        for node in graph.nodes:
            prim = node.prim
            name, kind, options = prim.name, prim.kind.name.lower(), prim.options
            if isinstance(prim, Constant):
                name, kind, options = (name, "constant", {}) if node.shape else (str(prim.value), "number", {})
            shown = [f"{key}={x}" for key, x in options.items() if not isinstance(x, Graph) and not callable(x)]
            operands, regions = [numbers[x] for x in node.inputs], list(map(self._encode, prim.regions))
            rows.append([name, kind, _short(node), self._site(node.origin), operands, ", ".join(shown)[:200], regions])
        return {"name": graph.name, "nodes": rows, "outputs": [numbers[x] for x in graph.outputs]}


def _short(node: Node) -> str:
    if node.type.items:
        return f"tuple of {len(node.type.items)}"
    return f"{node.dtype.name.lower()}[{', '.join(map(str, node.shape))}]"


def _reason(change: Change) -> tuple[str, str]:
    old, new, rule = change
    if isinstance(new.prim, Constant) and old.inputs:
        return "folded", "folded to a constant"
    if rule is None:
        places = [f" from {os.path.basename(x.file)}:{x.line}" for x in new.origin.stack[:1]]
        return "merged", "merged with an equal value" + "".join(places)
    if old.prim.kind is Kind.COMPOSITE:
        return "rewritten", "expanded into its parts"
    if new in old.inputs:
        return "removed", f"removed by the rule {rule.__name__}: it leaves its operand as it is"
    return "rewritten", f"rewritten by the rule {rule.__name__}"
