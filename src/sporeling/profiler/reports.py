"""Measurements as tables, and as a trace for Chrome's and Perfetto's viewers."""

from __future__ import annotations

import io
import os
import resource
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from sporeling.ir.origin import Place
from sporeling.profiler.measurements import MOST_SPANS, Kernel, Measurements, place_of


@dataclass
class Total:
    """A row of a table. `bytes` is the most that one call touched."""

    labels: tuple[str, ...]
    calls: int = 0
    seconds: float = 0.0
    flops: float = 0.0
    bytes: int = 0
    _kernels: set[Kernel] = field(default_factory=set, repr=False)

    def add(self, kernel: Kernel, share: float) -> None:
        self.calls += kernel.calls * (kernel not in self._kernels)
        self._kernels.add(kernel)
        self.seconds += kernel.seconds * share
        self.flops += kernel.flops * kernel.calls * share
        self.bytes = max(self.bytes, kernel.bytes)


def _where(place: Place | None) -> str:
    return f"{os.path.basename(place.file)}:{place.line}" if place else ""


def _labels(kernel: Kernel) -> tuple[str, str, str]:
    """Its name, its result's shape and its line."""
    name, main = kernel.name + " (NumPy)" * (not kernel.is_compiled), kernel.main
    if main is None:
        return name, "", ""
    is_gradient = main.origin.scope.startswith("Gradients/")
    return name, "x".join(map(str, main.shape)), _where(place_of(main.origin)) + " grad" * is_gradient


def _longest_first(totals: Iterable[Total]) -> list[Total]:
    return sorted(totals, key=lambda total: -total.seconds)


def by_kernel(measurements: Measurements) -> list[Total]:
    totals: dict[tuple[str, ...], Total] = {}
    for kernel in measurements.kernels:
        labels = _labels(kernel)
        totals.setdefault(labels, Total(labels)).add(kernel, 1)
    return _longest_first(totals.values())


def by_line(measurements: Measurements) -> list[Total]:
    """A line's row includes its gradient."""
    totals: dict[tuple[str, int] | None, Total] = {}
    for kernel in measurements.kernels:
        for place, share in [(place_of(x.origin), share) for x, share in kernel.shares()] or [(None, 1.0)]:
            if (key := (place.file, place.line) if place else None) not in totals:
                totals[key] = Total(
                    (_where(place), place.source if place else "(no line: copies of weights and results)")
                )
            totals[key].add(kernel, share)
    return _longest_first(totals.values())


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]], most: int | None) -> Table:
    """Headings that start with `>` are those of numbers."""
    columns = [Column(x.lstrip(">"), justify="right" if x[0] == ">" else "left", overflow="fold") for x in headings]
    caption = f"and {len(rows) - most} more" if most is not None and len(rows) > most else None
    table = Table(*columns, title=title, caption=caption, box=box.SIMPLE_HEAD, pad_edge=False)
    table.title_justify = table.caption_justify = "left"
    for row in rows[:most]:
        table.add_row(*map(Text, row))  # not as strings, in which brackets would be markup
    return table


def _short(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def summary(measurements: Measurements, most_rows: int | None = None) -> str:
    running = sum(kernel.seconds for kernel in measurements.kernels)
    compiling = sum(x.seconds for x in measurements.compiles())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    def row(total: Total) -> list[str]:
        rate = f"{total.flops / total.seconds / 1e9:.1f}" if total.flops and total.seconds else ""
        times = [f"{total.seconds * 1e3:.2f}", f"{total.seconds / (running or 1):.1%}"]
        return [*times, str(total.calls), rate, f"{total.bytes / 2**20:.2f}", *(_short(x, 48) for x in total.labels)]

    numbers = [">ms", ">share", ">calls", ">GFLOP/s", ">MiB"]
    compiles = [[f"{x.seconds * 1e3:.0f}", x.name, _where(x.place), x.reason] for x in measurements.compiles()]
    console = Console(file=(text := io.StringIO()), width=160, color_system=None)
    console.print(
        f"{measurements.seconds:.3f} s in all: {running:.3f} s in kernels, {compiling:.3f} s compiling, "
        f"{max(measurements.seconds - running - compiling, 0):.3f} s in Python. Peak memory: {peak / 2**20:.0f} MiB.\n",
        _table("Kernels", [*numbers, "kernel", "shape", "line"], [*map(row, by_kernel(measurements))], most_rows),
        _table("Lines", [*numbers, "line", "source"], [*map(row, by_line(measurements))], most_rows),
        _table("Compilations", [">ms", "what", "called at", "why"], compiles, most_rows),
    )
    if len(measurements.spans) == MOST_SPANS:
        console.print(f"The trace has only the first {MOST_SPANS} kernel calls.")
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


def trace(measurements: Measurements, metadata: dict[str, Any]) -> dict[str, Any]:
    """In the Trace Event Format, with a track each for steps, compilations and kernels."""
    tracks = ["steps", "compiler", "kernels"]
    events: list[dict[str, Any]] = [
        {"ph": "M", "pid": 0, "tid": k, "name": "thread_name", "args": {"name": name}} for k, name in enumerate(tracks)
    ]

    def add(track: str, name: str, began: float, seconds: float, args: dict[str, Any]) -> None:
        times = {"ts": round((began - measurements.began) * 1e6, 3), "dur": round(seconds * 1e6, 3)}
        events.append(
            {"ph": "X", "pid": 0, "tid": tracks.index(track), "cat": track, "name": name, **times, "args": args}
        )

    for number, began, seconds in measurements.steps:
        add("steps", f"step {number}", began, seconds, {})
    for x in measurements.compiles():
        add("compiler", x.name, x.began, x.seconds, {"reason": x.reason, "line": _where(x.place)})
    labels = {kernel: _labels(kernel) for kernel in measurements.kernels}
    for kernel, began, seconds in measurements.spans:
        name, shape, line = labels[kernel]
        add(
            "kernels",
            name,
            began,
            seconds,
            {"shape": shape, "line": line, "flops": kernel.flops, "bytes": kernel.bytes},
        )
    return {"traceEvents": events, "displayTimeUnit": "ms", "metadata": metadata}
