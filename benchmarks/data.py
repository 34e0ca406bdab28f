"""Time data pipelines, checkpoint loading and Model.train, beside PyTorch and MindSpore.

    python benchmarks/data.py [--scale 10] [--mindspore PYTHON] [--torch PYTHON] [WORKLOAD ...]

Each engine runs in a process of its own, on the same files. A figure is the best of three passes, and higher is better.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

WORKERS = len(os.sched_getaffinity(0))
MEAN, STD = np.float32([123.7, 116.3, 103.5]), np.float32([58.4, 57.1, 57.4])
PICTURES, ROWS, TENSORS = 512, 20_000, 25  # at scale 1

Pass = tuple[int, Callable[[], object]]  # how many units one call does, and the call


def write_pictures(folder: Path, count: int) -> None:
    """Of ImageNet's usual size, with detail enough to give files of about its usual 100 kB."""
    generator = np.random.default_rng(0)
    (folder / "class").mkdir(parents=True)
    for number in range(count):
        coarse = Image.fromarray(generator.integers(0, 256, (75, 100, 3), np.uint8))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(folder / f"class/{number}.jpg", quality=90)


def digits(scale: int) -> tuple[Any, Any]:
    generator = np.random.default_rng(0)
    return generator.random((ROWS * scale, 784), np.float32), generator.integers(0, 10, ROWS * scale, np.int32)


def drain(batches: Any) -> None:
    for _ in batches:
        pass


def mindspore_pass(workload: str, folder: Path, scale: int) -> Pass:
    """Runs on sporeling and on MindSpore alike."""
    import mindspore as ms
    import mindspore.dataset as ds
    from mindspore import nn
    from mindspore.dataset import vision

    if workload == "jpeg":
        steps = [vision.Decode(), vision.RandomResizedCrop(224), vision.RandomHorizontalFlip()]
        steps += [vision.Normalize(MEAN.tolist(), STD.tolist()), vision.HWC2CHW()]
        pictures = ds.ImageFolderDataset(str(folder / "pictures"), num_parallel_workers=WORKERS)
        pictures = pictures.map(steps, "image", num_parallel_workers=WORKERS).batch(32)
        return PICTURES * scale, lambda: drain(pictures.create_tuple_iterator(num_epochs=1))
    if workload == "checkpoint":
        weights = [{"name": f"w{n}", "data": ms.Tensor(np.full((1000, 1000), n, "f"))} for n in range(TENSORS * scale)]
        ms.save_checkpoint(weights, path := str(folder / f"{os.getpid()}.ckpt"))
        return 4 * TENSORS * scale, lambda: ms.load_checkpoint(path)
    rows = ds.NumpySlicesDataset(digits(scale), ["x", "y"]).batch(64, drop_remainder=True)
    if workload == "arrays":
        return ROWS * scale, lambda: drain(rows.create_tuple_iterator(num_epochs=1))

    ms.set_context(mode=ms.GRAPH_MODE)
    net = nn.SequentialCell(nn.Dense(784, 1024), nn.ReLU(), nn.Dense(1024, 1024), nn.ReLU(), nn.Dense(1024, 10))
    model = ms.Model(net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.01, 0.9))
    if workload == "model":
        return len(rows), lambda: (model.train(1, rows), net[0].bias.asnumpy())
    batches = list(rows)
    return len(rows), lambda: (drain(model.train_network(*batch) for batch in batches), net[0].bias.asnumpy())


def torch_pass(workload: str, folder: Path, scale: int) -> Pass:
    import torch
    from torch.utils import data

    if workload == "arrays":
        rows = data.DataLoader(data.TensorDataset(*map(torch.from_numpy, digits(scale))), 64, shuffle=True)
        return ROWS * scale, lambda: drain(rows)
    paths = sorted(folder.glob("pictures/*/*.jpg"))
    mean, std = (torch.from_numpy(values)[:, None, None] for values in (MEAN, STD))

    class Pictures(data.Dataset):
        """What torchvision's transforms do with a Pillow image."""

        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, index: int) -> tuple[Any, int]:
            picture, height, width = Image.open(paths[index]).convert("RGB"), 999, 999
            while height > picture.height or width > picture.width:
                area = picture.width * picture.height * np.random.uniform(0.08, 1)
                ratio = (4 / 3) ** np.random.uniform(-1, 1)
                height, width = round((area / ratio) ** 0.5), round((area * ratio) ** 0.5)
            left, top = np.random.randint(picture.width - width + 1), np.random.randint(picture.height - height + 1)
            picture = picture.crop((left, top, left + width, top + height)).resize(
                (224, 224), Image.Resampling.BILINEAR
            )
            if np.random.random() < 0.5:
                picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            return torch.from_numpy(np.array(picture)).permute(2, 0, 1).contiguous().float().sub_(mean).div_(std), 0

    loader = data.DataLoader(Pictures(), 32, shuffle=True, num_workers=WORKERS, persistent_workers=True)
    return len(paths), lambda: drain(loader)


# For each workload: its unit, the (engine, workload) pairs that it is compared with, and the goal for the ratio.
WORKLOADS = {
    "jpeg": ("images/s", [("mindspore", "jpeg"), ("torch", "jpeg")], 1.5),
    "arrays": ("rows/s", [("mindspore", "arrays"), ("torch", "arrays")], 2.0),
    "checkpoint": ("MB/s", [("mindspore", "checkpoint")], 1.0),
    "model": ("steps/s", [("sporeling", "bare-step")], 0.95),
}


def measure(engine: str, workload: str, folder: Path, scale: int) -> float:
    units, run = (torch_pass if engine == "torch" else mindspore_pass)(workload, folder, scale)
    times = []
    for _ in range(3):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return units / min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--mindspore", metavar="PYTHON", default=os.environ.get("MINDSPORE_PYTHON"))
    parser.add_argument("--torch", metavar="PYTHON", default=os.environ.get("PEERS_PYTHON"))
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(measure(*options.child[:2], Path(options.child[2]), options.scale))
        return

    commands = {"sporeling": [sys.executable, "-m", "sporeling", "run"]}
    commands |= {name: [python] for name in ("mindspore", "torch") if (python := getattr(options, name))}
    with tempfile.TemporaryDirectory() as folder:

        def rate(engine: str, workload: str) -> float:
            command = [*commands[engine], __file__, "--scale", str(options.scale), "--child", engine, workload, folder]
            return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1])

        for workload in options.workloads or WORKLOADS:
            if workload == "jpeg":
                write_pictures(Path(folder, "pictures"), PICTURES * options.scale)
            unit, rivals, goal = WORKLOADS[workload]
            ours = rate("sporeling", workload)
            theirs = {e if w == workload else w: rate(e, w) for e, w in rivals if e in commands}
            line = ", ".join(f"{name} {value:,.0f}" for name, value in {"sporeling": ours, **theirs}.items())
            ratio = f"; ratio {ours / max(theirs.values()):.2f}, goal {goal}" if theirs else ""
            print(f"{workload} ({unit}): {line}{ratio}", flush=True)


if __name__ == "__main__":
    main()
