"""For MindSpore itself: `python judge.py NAME...` runs each NAME.mindir on NAME.npz, and saves NAME.out.npz."""

import os
import sys
import traceback

import mindspore as ms
import numpy as np


def flat(result):
    if isinstance(result, (tuple, list)):
        return [x for item in result for x in flat(item)]
    return [result.asnumpy().copy() if isinstance(result, ms.Tensor) else np.asarray(result)]


def run(name):
    nets, calls, results = {}, {}, []
    for key, array in np.load(f"{name}.npz").items():
        calls.setdefault(key.split(".")[0], []).append(ms.Tensor(array))
    for call in calls.values():
        # MindSpore cannot compile one loaded graph with control flow for a second shape, even a graph of its own.
        if (shapes := tuple(x.shape for x in call)) not in nets:
            nets[shapes] = ms.nn.GraphCell(ms.load(f"{name}.mindir"))
        results += flat(nets[shapes](*call))
    np.savez(f"{name}.out.npz", *results)


for name in sys.argv[1:]:
    if not (child := os.fork()):  # a bad file can crash MindSpore, which should not take the others with it
        try:
            run(name)
        except Exception:
            with open(f"{name}.log", "w") as log:
                traceback.print_exc(file=log)
        os._exit(0)
    os.waitpid(child, 0)
