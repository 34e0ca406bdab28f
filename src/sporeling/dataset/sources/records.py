"""MindRecord and TFRecord files."""

import functools
import gzip
import io
import itertools
import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.base import Dataset, Names
from sporeling.dataset.samplers import Shuffle
from sporeling.dataset.sources.indexed import MappableDataset
from sporeling.dataset.sources.schema import Schema
from sporeling.dataset.sources.sequential import FileDataset
from sporeling.dataset.stream import Row
from sporeling.dataset.values import FileBytes
from sporeling.formats import tfrecord
from sporeling.formats.atomic import StrPath
from sporeling.formats.protos import message_classes
from sporeling.ir import Array
from sporeling.mindrecord import FileReader, FileWriter
from sporeling.mindrecord.reader import Files

__all__ = ["MindDataset", "TFRecordDataset"]

_FEATURE_TYPES = {"bytes_list": "uint8", "float_list": "float32", "int64_list": "int64"}
_Example = message_classes(
    "example",
    {
        "Example": {1: "Features features"},
        "Features": {1: "Entry* feature"},
        "Entry": {1: "string key", 2: "Feature value"},
        "Feature": {1: "Bytes bytes_list", 2: "Floats float_list", 3: "Integers int64_list"},
        "Bytes": {1: "bytes* value"},
        "Floats": {1: "float* value"},
        "Integers": {1: "int64* value"},
    },
)["Example"]


class MindDataset(MappableDataset):
    """One path stands for all the shards of its set, and a list for those listed."""

    def __init__(
        self,
        dataset_files: Files,
        columns_list: Names | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        sampler: Any = None,
        padded_sample: Mapping[str, Any] | None = None,
        num_padded: int | None = None,
        num_samples: int | None = None,
        cache: Any = None,
    ) -> None:
        for path in [dataset_files] if isinstance(dataset_files, str | os.PathLike) else dataset_files:
            checks.require(os.path.isfile(path), self, "dataset_files", "existing files", str(path))
        self._reader = FileReader(dataset_files, columns=checks.names(self, "columns_list", columns_list or None))
        names, self._filler = self._reader.columns, padded_sample or {}
        super().__init__(names, num_samples, num_parallel_workers, shuffle, sampler, num_shards, shard_id)
        self._fillers = checks.integer(self, "num_padded", num_padded or 0)
        complete = not self._fillers or set(names) <= set(self._filler)
        checks.require(complete, self, "padded_sample", f"a row with the columns {names}", padded_sample)

    def _total(self) -> int:
        return self._reader.len() + self._fillers

    def _column(self, name: str) -> Array:
        return np.array([self._reader.read(index, [name])[name] for index in range(self._reader.len())])

    def _fetch(self, index: int) -> Row:
        row = self._reader.read(index) if index < self._reader.len() else self._filler
        return tuple([self._array(name, row[name], index) for name in self.column_names])

    def _array(self, name: str, value: Any, index: int) -> Array:
        kind = self._reader.schema()[name]["type"]
        if kind != "bytes":
            return np.array(value, str if kind == "string" else kind)
        content = np.frombuffer(bytearray(value), np.uint8).view(FileBytes)
        content.path = f"{self._reader.shards[0].path}, row {index}"
        return content


def save(dataset: Dataset, file_name: StrPath, num_files: int) -> None:
    """The first row gives the schema. Only the first dimension of an array may vary after it."""
    rows, writer = dataset.create_dict_iterator(1, output_numpy=True), FileWriter(file_name, num_files)
    first = next(rows, None)
    if first is None:
        raise RuntimeError("For 'save', the dataset has no rows.")
    schema = {name: _field(np.asarray(value)) for name, value in first.items()}
    writer.add_schema(schema)

    def stored(value: Array, field: dict[str, Any]) -> Any:
        if field["type"] == "bytes":
            return value.item() if value.dtype.kind == "S" else value.tobytes()
        return value if "shape" in field else value.item()

    for row in itertools.chain([first], rows):
        writer.write_raw_data([{name: stored(value, schema[name]) for name, value in row.items()}])
    writer.commit()


def _field(value: Array) -> dict[str, Any]:
    if (value.dtype == np.uint8 and value.ndim == 1) or value.dtype.kind == "S":
        return {"type": "bytes"}
    if value.dtype.kind == "U":
        return {"type": "string"}
    kinds = ("float32", "float64") if value.dtype.kind == "f" else ("int32", "int64")
    kind = kinds[0] if np.can_cast(value.dtype, kinds[0]) else kinds[1]
    return {"type": kind} | ({"shape": [-1, *value.shape[1:]]} if value.ndim else {})


class TFRecordDataset(FileDataset):
    """Files of tf.train.Example. Without a schema, the first record gives the columns."""

    _buffer_size = 10_000

    def __init__(
        self,
        dataset_files: Files,
        schema: Schema | StrPath | None = None,
        columns_list: Names | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        cache: Any = None,
        compression_type: str | None = None,
    ) -> None:
        self._schema = schema if isinstance(schema, Schema) else Schema(schema)
        limit = num_samples or self._schema.num_rows
        super().__init__(dataset_files, limit, num_parallel_workers, shuffle, num_shards, shard_id)
        self._wanted = checks.names(self, "columns_list", columns_list or None)
        self._compression = checks.choice(self, "compression_type", compression_type or "", ["", "GZIP", "ZLIB"])
        if self._shard and not shard_equal_rows:
            (count, number), self._shard = self._shard, None
            if len(self.dataset_files) < count:
                raise RuntimeError(f"For 'TFRecordDataset', {count} shards need as many files, or 'shard_equal_rows'.")
            self.dataset_files = self.dataset_files[number::count]

    def _records(self, path: Path) -> Iterator[tuple[Path, bytes]]:
        try:
            with gzip.open(path) if self._compression == "GZIP" else path.open("rb") as file:
                stream = io.BytesIO(zlib.decompress(file.read())) if self._compression == "ZLIB" else file
                yield from ((path, record) for record in tfrecord.records(stream))
        except (ValueError, OSError, EOFError, zlib.error) as error:
            raise RuntimeError(f"The TFRecord file '{path}' cannot be read: {error}.") from None

    @functools.cached_property
    def _columns(self) -> dict[str, dict[str, Any]]:
        columns = {column["name"]: column for column in self._schema.columns}
        if not columns:
            for _, record in itertools.islice(itertools.chain.from_iterable(map(self._records, self.dataset_files)), 1):
                columns = {
                    name: {"type": _FEATURE_TYPES[kind]} for name, (kind, _) in sorted(_features(record).items())
                }
        if not columns or not set(self._wanted) <= set(columns):
            raise RuntimeError(f"'{self.dataset_files[0]}' has the columns {list(columns)}, and not {self._wanted}.")
        return {name: columns[name] for name in self._wanted or columns}

    def get_col_names(self) -> list[str]:
        return list(self._columns)

    def _parse(self, record: tuple[Path, bytes]) -> Row:
        features, row = _features(record[1]), []
        for name, column in self._columns.items():
            try:
                kind, values = features[name]
                if kind == "bytes_list" and column["type"] != "str":
                    longest = max(map(len, values), default=0)
                    array = np.frombuffer(bytearray().join(v.ljust(longest) for v in values), column["type"])
                else:
                    array = np.array([v.decode() for v in values] if kind == "bytes_list" else values, column["type"])
                row.append(array.reshape(column.get("shape", -1)))
            except (KeyError, ValueError, OverflowError) as error:
                raise RuntimeError(f"In '{record[0]}', the feature '{name}' does not fit {column}: {error!r}") from None
        return tuple(row)


def _features(record: bytes) -> dict[str, tuple[str, list[Any]]]:
    entries = _Example.FromString(record).features.feature
    return {e.key: (field.name, list(values.value)) for e in entries for field, values in e.value.ListFields()}
