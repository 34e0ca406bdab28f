"""MNIST and CIFAR, from the files that their authors publish, and a stand-in for them."""

import gzip
import math
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.sources.indexed import ArrayDataset, MappableDataset, existing_folder
from sporeling.dataset.stream import Row
from sporeling.formats.atomic import StrPath
from sporeling.ir import Array

__all__ = [
    "Cifar10Dataset",
    "Cifar100Dataset",
    "FakeImageDataset",
    "FashionMnistDataset",
    "KMnistDataset",
    "MnistDataset",
]


class _Benchmark(ArrayDataset):
    _labels: ClassVar[tuple[str, ...]] = ("label",)
    _patterns: ClassVar[dict[str, str]]  # for each usage, in the order that "all" reads them

    def __init__(
        self,
        dataset_dir: StrPath,
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        self.dataset_dir = existing_folder(self, dataset_dir)
        self.usage = checks.choice(self, "usage", usage or "all", ["train", "test", "all"])
        names = ("image", *self._labels)
        super().__init__(names, num_samples, num_parallel_workers, shuffle, sampler, num_shards, shard_id)

    def _read(self, path: Path) -> Sequence[Array]:
        raise NotImplementedError

    def _load(self) -> Sequence[Array]:
        patterns = [pattern for usage, pattern in self._patterns.items() if self.usage in (usage, "all")]
        paths = [path for pattern in patterns for path in sorted(self.dataset_dir.glob(pattern)) if path.is_file()]
        paths = [path for path in paths if path.suffix != ".gz" or not path.with_suffix("").is_file()]
        if not paths:
            raise RuntimeError(f"For '{type(self).__name__}', '{self.dataset_dir}' has no file like {patterns}.")
        return [np.concatenate(parts) for parts in zip(*map(self._read, paths), strict=True)]


class MnistDataset(_Benchmark):
    """Columns: image (uint8, [28, 28, 1]) and label (uint32). The IDX files may be gzipped."""

    _patterns: ClassVar = {"test": "t10k-images?idx3-ubyte*", "train": "train-images?idx3-ubyte*"}

    def _read(self, path: Path) -> Sequence[Array]:
        stem = path.name.replace("images", "labels").replace("idx3", "idx1").removesuffix(".gz")
        labels_path = path.with_name(stem if path.with_name(stem).is_file() else f"{stem}.gz")
        images, labels = _read_idx(path, 3), _read_idx(labels_path, 1)
        if len(images) != len(labels):
            raise RuntimeError(f"'{path}' has {len(images)} images, but '{labels_path}' has {len(labels)} labels.")
        return images[..., None], labels.astype(np.uint32)


class FashionMnistDataset(MnistDataset):
    pass


class KMnistDataset(MnistDataset):
    pass


class Cifar10Dataset(_Benchmark):
    """Columns: image (uint8, [32, 32, 3]) and label (uint32), from the binary version."""

    _patterns: ClassVar = {"train": "data_batch*.bin", "test": "test_batch*.bin"}

    def _read(self, path: Path) -> Sequence[Array]:
        content, labels = np.fromfile(path, np.uint8), len(self._labels)
        if not content.size or content.size % (labels + 3072):
            raise RuntimeError(
                f"'{path}' is truncated or no CIFAR file: it does not hold whole {labels + 3072}-byte rows."
            )
        records = content.reshape(-1, labels + 3072)
        images = records[:, labels:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return np.ascontiguousarray(images), *records[:, :labels].T.astype(np.uint32)


class Cifar100Dataset(Cifar10Dataset):
    _labels = ("coarse_label", "fine_label")
    _patterns: ClassVar = {"test": "test*.bin", "train": "train*.bin"}


class FakeImageDataset(MappableDataset):
    """Columns: image (uint8 noise) and label (uint32), which follow from `base_seed` and the row's number."""

    def __init__(
        self,
        num_images: int = 1000,
        image_size: Sequence[int] = (224, 224, 3),
        num_classes: int = 10,
        base_seed: int = 0,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        super().__init__(("image", "label"), num_samples, num_parallel_workers, shuffle, sampler, num_shards, shard_id)
        self._size, self._seed = checks.integer(self, "num_images", num_images, 1), base_seed
        self._shape = [checks.integer(self, "image_size", size, 1) for size in image_size]
        self._classes = checks.integer(self, "num_classes", num_classes, 1)

    def _total(self) -> int:
        return self._size

    def _fetch(self, index: int) -> Row:
        noise = np.random.default_rng([self._seed, index])
        return noise.integers(256, size=self._shape, dtype=np.uint8), np.array(noise.integers(self._classes), np.uint32)


def _read_idx(path: Path, rank: int) -> Array:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = struct.unpack_from(f">{1 + rank}I", content)
    except (OSError, EOFError, struct.error) as error:
        raise RuntimeError(f"The IDX file '{path}' cannot be read: {error}") from None
    if magic != 0x800 + rank or len(content) != 4 * (1 + rank) + math.prod(shape):
        raise RuntimeError(f"'{path}' is truncated, or is no IDX file of bytes with {rank} dimensions.")
    return np.frombuffer(content, np.uint8, offset=4 * (1 + rank)).reshape(shape)
