"""Time the same float32 networks on sporeling and on its peers, side by side in one run.

    eval "$(benchmarks/networks/peers.sh)"
    python benchmarks/networks/compare.py [WORKLOAD ...] [--engines a,b] [--goal 2.0] [--device GPU]

Each (workload, engine) runs in a process of its own. Sporeling runs under this interpreter;
PEERS_PYTHON (torch, jax, onnxruntime, openvino) and MINDSPORE_PYTHON name the others', as
peers.sh prints them. All engines are started and warmed up first, then take turns, so a drift
of the machine's speed hits all alike. An engine that fails, or whose results or weight updates
differ from PyTorch's, voids the run. The last line is the geometric mean of best peer time / sporeling time.
"""

import argparse
import ast
import importlib
import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
KITS = {
    "sporeling": "mindspore", "sporeling-eager": "mindspore",
    "mindspore": "mindspore", "mindspore-eager": "mindspore",
    "torch": "torch", "torch-compile": "torch", "onnxruntime": "torch", "openvino": "torch",
    "jax": "jax",
}  # fmt: skip
DEFAULT_ENGINES = "sporeling,sporeling-eager,mindspore,torch,torch-compile,jax,onnxruntime,openvino"
INFERENCE_ONLY = ("onnxruntime", "openvino")
CANNOT_RUN = {("pinn", "mindspore"), ("pinn", "torch-compile")}  # both fail on nested derivatives
REPLY = "@@reply "


def serve(engine, name, options):
    """Build one workload, report its first results, then time a turn for each line of input."""
    kit = sys.modules["kit"] = importlib.import_module(f"kit_{KITS[engine]}")
    kit.configure(engine, options.device)
    sys.path.append(str(options.workloads.parent))
    build, make_inputs, optimizer = importlib.import_module(options.workloads.stem).WORKLOADS[name]
    net = build()
    batches = [[kit.to_device(array) for array in make_inputs()] for _ in range(3)]
    feed = itertools.cycle(batches)

    def reply(**facts):
        print("\n" + REPLY + json.dumps(facts), flush=True)

    def run():
        return np.array(kit.to_numpy(step(*next(feed))))

    if engine.startswith("mindspore") and len(batches[0][0].shape) == 4 and not options.slow:
        return reply(skipped=True)
    before = kit.read_matrices() if optimizer else []
    start = time.perf_counter()
    step = kit.make_step(net, optimizer, batches[0])
    results = [run()]
    first = time.perf_counter() - start
    results += [run() for _ in range(5)]  # each batch twice, so that the weight updates show
    after = kit.read_matrices() if optimizer else []
    moves = [float(np.linalg.norm(new - old)) for old, new in zip(before, after, strict=True)]
    reply(first=first, results=[result.ravel()[:: result.size // 1000 + 1].tolist() for result in results], moves=moves)
    for _ in sys.stdin:
        run()
        times = []
        while len(times) < 2 or sum(times) < options.seconds:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        reply(step=statistics.median(times), memory=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def launch(engine, name, options):
    if engine.startswith("sporeling"):
        python = [sys.executable, "-m", "sporeling", "run"]
    else:
        python = [os.environ.get("MINDSPORE_PYTHON" if KITS[engine] == "mindspore" else "PEERS_PYTHON", sys.executable)]
    env = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    env.update(PYTHONDONTWRITEBYTECODE="1", ORT_DISABLE_TELEMETRY="1", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    if not engine.startswith("sporeling"):  # as a tuned deployment would: no page faults for freed memory
        env.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 32))
    arguments = ["--workloads", options.workloads, "--device", options.device, "--seconds", str(options.seconds)]
    arguments += ["--slow"] * options.slow
    return subprocess.Popen(
        [*python, HERE / "compare.py", name, "--serve", engine, *arguments],
        env=env,
        cwd=tempfile.gettempdir(),
        text=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if options.verbose else subprocess.DEVNULL,
    )


def hear(process):
    return next((json.loads(line[len(REPLY) :]) for line in process.stdout if line.startswith(REPLY)), None)


def differs(fact, reference, device):
    """Compare the first result tightly, later ones loosely, and how far each weight matrix moved."""
    slack = 100 if device == "GPU" else 1  # TF32
    for index, (got, want) in enumerate(zip(fact["results"], reference["results"], strict=True)):
        limit = (5e-4 if index else 2e-5) * slack * np.abs(want).max()
        if len(got) != len(want) or not np.allclose(got, want, rtol=0, atol=limit):
            return f"result {index} is {got[:3]}, not {want[:3]}"
    for index, (got, want) in enumerate(zip(fact["moves"], reference["moves"], strict=True)):
        if not np.isclose(got, want, rtol=0.03):
            return f"weight matrix {index} moved by {got:.4g}, not {want:.4g}"
    return None


def measure(name, engines, options):
    """Return {engine: facts}, where facts has "step" (seconds) or "problem"."""
    processes, facts = {}, {}
    for engine in engines:
        processes[engine] = launch(engine, name, options)
        facts[engine] = hear(processes[engine]) or {"problem": "failed (see -v)"}
    facts = {engine: fact for engine, fact in facts.items() if "skipped" not in fact}
    if "problem" in facts["torch"]:
        sys.exit("the reference, torch, did not run: set PEERS_PYTHON (see peers.sh)")
    for fact in facts.values():
        if "problem" not in fact and (difference := differs(fact, facts["torch"], options.device)):
            fact["problem"] = f"WRONG: {difference}"
    for _, engine in itertools.product(range(options.turns), facts):
        if "problem" not in facts[engine]:
            time.sleep(0.25)  # lets the previous engine's threads stop spinning
            print(file=processes[engine].stdin, flush=True)
            turn = hear(processes[engine]) or {"problem": "died while timed"}
            facts[engine].update(turn, step=min(turn.get("step", np.inf), facts[engine].get("step", np.inf)))
    for process in processes.values():
        process.communicate()
    return facts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--engines", default=DEFAULT_ENGINES, help="the first is the one judged; torch always runs")
    parser.add_argument("--workloads", type=lambda text: Path(text).resolve(), default=HERE / "workloads.py")
    parser.add_argument("--device", choices=["CPU", "GPU"], default="CPU")
    parser.add_argument("--goal", type=float, default=0.0, help="exit 1 if the geometric mean is lower")
    parser.add_argument("--floor", type=float, default=0.0, help="exit 1 if any one ratio is lower")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="length of one turn")
    parser.add_argument("--slow", action="store_true", help="run real MindSpore on images too (many minutes)")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    parser.add_argument("-v", "--verbose", action="store_true")
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve, options.names[0], options)

    table = ast.parse(options.workloads.read_bytes()).body[-1].value  # the WORKLOADS literal
    engines = list(dict.fromkeys([*options.engines.split(","), "torch"]))
    judged, ratios, broken = engines[0], [], []
    for name in options.names or [key.value for key in table.keys]:
        able = [
            e for e in engines if (name, e) not in CANNOT_RUN and (name.endswith("-infer") or e not in INFERENCE_ONLY)
        ]
        facts = measure(name, able, options)
        broken += [f"{engine} on {name}" for engine, fact in facts.items() if "problem" in fact]
        print(name)
        for engine, fact in facts.items():
            figures = "{:9.3f} ms a step  first {:6.2f} s  peak {:5.0f} MiB"
            line = fact.get("problem") or figures.format(fact["step"] * 1e3, fact["first"], fact["memory"])
            print(f"  {engine:16}{line}")
        steps = {engine: fact["step"] for engine, fact in facts.items() if "problem" not in fact}
        best = min((e for e in steps if e != judged and not e.startswith("sporeling")), key=steps.get)
        ratios.append(steps[best] / steps.get(judged, np.inf))
        print(f"  {judged} is {ratios[-1]:.2f}x as fast as the best peer, {best}", flush=True)
    mean = statistics.geometric_mean(ratios) if min(ratios) else 0.0
    void = f"; VOID, no time for {', '.join(broken)}" if broken else ""
    print(f"{judged}: {mean:.2f}x the best peer (geometric mean of {len(ratios)}), worst {min(ratios):.2f}x{void}")
    return int(bool(broken) or mean < options.goal or min(ratios) < options.floor)


if __name__ == "__main__":
    sys.exit(main())
