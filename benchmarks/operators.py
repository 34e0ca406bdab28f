"""Microseconds a call for each family of operators, on a small and a large input, in both modes and on PyTorch.

python benchmarks/operators.py [--torch PYTHON] [FILTER]

`mint` has PyTorch's signatures, so one table serves both. Each timing includes reading the result.
"""

import argparse
import json
import subprocess
import sys
import time

import numpy as np

SIZES = (16, 1024)  # the side of a square float32 matrix
WARM_UP, MEASURED = 0.3, 0.2  # seconds; PyNative mode compiles only what has run for a while
CALLS = {
    "add": lambda m, x, rows: x + x,
    "exp": lambda m, x, rows: m.exp(x),
    "atan": lambda m, x, rows: m.atan(x),
    "where": lambda m, x, rows: m.where(x > 0, x, -x),
    "sum rows": lambda m, x, rows: m.sum(x, 1),
    "sum columns": lambda m, x, rows: m.sum(x, 0),
    "var": lambda m, x, rows: m.var(x, 1),
    "argmax": lambda m, x, rows: m.argmax(x, 1),
    "cumsum": lambda m, x, rows: m.cumsum(x, 1),
    "sort": lambda m, x, rows: m.sort(x)[0],
    "topk": lambda m, x, rows: m.topk(x, 5)[0],
    "matmul": lambda m, x, rows: x @ x,
    "transpose": lambda m, x, rows: x.T.contiguous(),
    "cat": lambda m, x, rows: m.cat([x, x], 1),
    "index rows": lambda m, x, rows: x[rows],
    "gather": lambda m, x, rows: m.gather(x, 1, rows[:, None]),
    "index_add": lambda m, x, rows: m.index_add(x, 0, rows, x),
    "mask": lambda m, x, rows: x[x > 0],
    "randn": lambda m, x, rows: m.randn_like(x),
}


def repeated(run, seconds):
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        run()
        count += 1
    return elapsed / count * 1e6


def timings(module, tensor, wrap, names):
    def measure(call, size):
        rng = np.random.default_rng(0)
        operands = tensor(rng.normal(size=(size, size)).astype(np.float32)), tensor(rng.integers(0, size, size))
        function = wrap(lambda x, rows: call(module, x, rows))
        return [repeated(lambda: function(*operands).numpy(), seconds) for seconds in (WARM_UP, MEASURED)][1]

    return [measure(CALLS[name], size) for name in names for size in SIZES]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="")
    parser.add_argument("--torch", metavar="PYTHON", help="an interpreter that has PyTorch")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = [name for name in CALLS if options.filter in name]
    if options.as_peer:
        import torch

        json.dump(timings(torch, torch.tensor, lambda f: f, names), sys.stdout)
        return
    import sporeling as ms

    columns = {
        mode: timings(ms.mint, ms.Tensor, wrap, names) for mode, wrap in [("pynative", lambda f: f), ("graph", ms.jit)]
    }
    if options.torch:
        columns["torch"] = json.loads(subprocess.check_output([options.torch, __file__, "--as-peer", options.filter]))
    print(f"{'':20}", *(f"{title:>10}" for title in columns))
    for k, (name, size) in enumerate((name, size) for name in names for size in SIZES):
        print(f"{name:14}{size:6}", *(f"{column[k]:10.1f}" for column in columns.values()))


if __name__ == "__main__":
    main()
