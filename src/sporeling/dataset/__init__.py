"""Data pipelines."""

import importlib
from collections.abc import Sequence
from typing import Any

from sporeling.dataset.base import Dataset as Dataset  # first, because it imports the modules that subclass it

# isort: split
from sporeling.dataset import config as config
from sporeling.dataset import transforms as transforms
from sporeling.dataset.batching import BatchDataset as BatchDataset
from sporeling.dataset.batching import BatchInfo as BatchInfo
from sporeling.dataset.config import DatasetCache as DatasetCache
from sporeling.dataset.iterators import DictIterator as DictIterator
from sporeling.dataset.iterators import TupleIterator as TupleIterator
from sporeling.dataset.mapping import MapDataset as MapDataset
from sporeling.dataset.operations import ConcatDataset as ConcatDataset
from sporeling.dataset.operations import RepeatDataset as RepeatDataset
from sporeling.dataset.operations import ZipDataset as ZipDataset
from sporeling.dataset.samplers import *
from sporeling.dataset.sources.benchmarks import *
from sporeling.dataset.sources.images import *
from sporeling.dataset.sources.indexed import MappableDataset as MappableDataset
from sporeling.dataset.sources.python import *
from sporeling.dataset.sources.records import *
from sporeling.dataset.sources.schema import *
from sporeling.dataset.sources.sequential import *


def zip(datasets: Sequence[Dataset]) -> Dataset:
    """The columns of all the datasets side by side, until the shortest ends."""
    return ZipDataset(datasets)


def __getattr__(name: str) -> Any:
    if name in ("text", "vision"):  # late, because OpenCV takes a while to import
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
