"""Sources that stream their files from start to end: lines of text, and CSV."""

import csv
import functools
import glob
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.base import Dataset, Names
from sporeling.dataset.mapping import worker_count
from sporeling.dataset.operations import shuffled
from sporeling.dataset.samplers import Shuffle, checked_shard
from sporeling.dataset.stream import Crew, Row, Run, Stream
from sporeling.ir import Array
from sporeling.mindrecord.reader import Files

__all__ = ["CSVDataset", "TextFileDataset"]

LONGEST_FIELD = 64 << 20


class FileDataset(Dataset):
    """Records are read in order, shuffled through a buffer, and only then parsed."""

    _buffer_size: ClassVar[int] = 100_000

    def __init__(
        self,
        dataset_files: Files,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        super().__init__()
        self.dataset_files: list[Path] = []
        for name in [dataset_files] if isinstance(dataset_files, str | os.PathLike) else dataset_files:
            paths = (
                [name] if os.path.isfile(name) else list(filter(os.path.isfile, glob.glob(str(name), recursive=True)))
            )
            checks.require(paths, self, "dataset_files", "existing files, or patterns that match some", str(name))
            self.dataset_files += [Path(path).absolute() for path in paths]
        checks.require(self.dataset_files, self, "dataset_files", "at least one file", dataset_files)
        self.dataset_files.sort()
        self._limit = checks.integer(self, "num_samples", num_samples or 0) or None
        worker_count(self, num_parallel_workers)
        mode = Shuffle.GLOBAL if shuffle is True else Shuffle.FALSE if shuffle is False else shuffle
        self._shuffle = checks.choice(self, "shuffle", mode, [Shuffle.GLOBAL, Shuffle.FILES, Shuffle.FALSE])
        self._shard = checked_shard(self, num_shards, shard_id)

    def _records(self, path: Path) -> Iterator[Any]:
        raise NotImplementedError

    def _parse(self, record: Any) -> Row:
        raise NotImplementedError

    @functools.cached_property
    def _spans(self) -> list[tuple[Path, int, int | None]]:
        """This shard's records: a run of them, which starts over at the end so that all shards are equally long."""
        if self._shard is None:
            return [(path, 0, None) for path in self.dataset_files]
        counts = [sum(1 for _ in self._records(path)) for path in self.dataset_files]
        length = -(-sum(counts) // self._shard[0])
        start, spans = length * self._shard[1], list[tuple[Path, int, int | None]]()
        for path, count in itertools.cycle(zip(self.dataset_files, counts, strict=True)):
            if not length:
                break
            if (taken := min(count - start, length)) > 0:
                spans.append((path, start, start + taken))
                length -= taken
            start = max(0, start - count)
        return spans

    def _stream(self, run: Run) -> Stream:
        spans, generator = list(self._spans), run.ordering()
        if self._shuffle is not Shuffle.FALSE:
            generator.shuffle(spans)
        records: Iterator[Any] = itertools.chain.from_iterable(
            itertools.islice(self._records(path), start, stop) for path, start, stop in spans
        )
        if self._shuffle is Shuffle.GLOBAL:
            records = shuffled(records, self._buffer_size, generator)
        return Stream(run.keyed(itertools.islice(records, self._limit)), lambda _, record: self._parse(record), Crew())


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            for line in file:
                if "\0" in line:  # UTF-16 without a mark decodes as UTF-8, but not to the same text
                    raise UnicodeError("it holds a NUL")
                yield line
        except UnicodeError as error:
            raise RuntimeError(f"'{path}' is not UTF-8 text ({error}). Save it as UTF-8.") from None


class TextFileDataset(FileDataset):
    """Column: text, a line that is not empty."""

    def get_col_names(self) -> list[str]:
        return ["text"]

    def _records(self, path: Path) -> Iterator[str]:
        return filter(None, (line.rstrip("\r\n") for line in _lines(path)))

    def _parse(self, record: str) -> Row:
        return (np.array(record),)


class CSVDataset(FileDataset):
    """Fields are strings, unless `column_defaults` makes them int32 or float32. The header gives the names."""

    def __init__(
        self,
        dataset_files: Files,
        field_delim: str = ",",
        column_defaults: Sequence[int | float | str] | None = None,
        column_names: Names | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        super().__init__(dataset_files, num_samples, num_parallel_workers, shuffle, num_shards, shard_id)
        self._delimiter = checks.instance(self, "field_delim", "," if field_delim is None else field_delim, str)
        usable = len(self._delimiter) == 1 and self._delimiter not in '"\r\n'
        checks.require(usable, self, "field_delim", "one character that is no quote or line end", field_delim)
        self._defaults = [checks.instance(self, "column_defaults", d, int, float, str) for d in column_defaults or ()]
        self._given_names = checks.names(self, "column_names", column_names or None)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_FIELD))

    def _fields(self, path: Path) -> Iterator[tuple[Path, int, list[str]]]:
        reader = csv.reader(_lines(path), delimiter=self._delimiter, strict=True)
        try:
            yield from ((path, reader.line_num, fields) for fields in reader if any(map(str.strip, fields)))
        except csv.Error as error:
            raise RuntimeError(f"'{path}', line {reader.line_num}: {error}.") from None

    def _header(self, path: Path) -> list[str]:
        names = [name.strip() for name in next(self._fields(path), (path, 0, []))[2]]
        if len(names) == 1 and (found := set(names[0]) & set(",;\t|") - {self._delimiter}):
            raise RuntimeError(
                f"The header of '{path}' is the one field {names[0]!r:.60}: set field_delim={min(found)!r}."
            )
        if not names or len(set(names)) < len(names):
            raise RuntimeError(f"The first row of '{path}' must hold distinct column names, but got {names}.")
        return names

    @functools.cached_property
    def _names(self) -> list[str]:
        names = self._given_names or self._header(self.dataset_files[0])
        if self._defaults and len(self._defaults) != len(names):
            count, path = len(self._defaults), self.dataset_files[0]
            raise RuntimeError(f"There are {count} 'column_defaults', but '{path}' has the columns {names}.")
        return names

    def get_col_names(self) -> list[str]:
        return list(self._names)

    def _records(self, path: Path) -> Iterator[tuple[Path, int, list[str]]]:
        if not self._given_names and (header := self._header(path)) != self._names:
            raise RuntimeError(f"'{path}' has the columns {header}, but '{self.dataset_files[0]}' has {self._names}.")
        return itertools.islice(self._fields(path), 0 if self._given_names else 1, None)

    def _parse(self, record: tuple[Path, int, list[str]]) -> Row:
        path, line, fields = record
        if len(fields) != len(self._names):
            raise RuntimeError(f"'{path}', line {line}: there are {len(fields)} fields for the columns {self._names}.")
        row = []
        for name, field, default in itertools.zip_longest(self._names, fields, self._defaults, fillvalue=""):
            try:
                row.append(_typed(field, default))
            except (ValueError, ArithmeticError):
                raise RuntimeError(
                    f"'{path}', line {line}: {field!r:.60} in '{name}' is no plain {type(default).__name__}32. "
                    "Correct it, or read the column as a string and convert it with 'map'."
                ) from None
        return tuple(row)


def _typed(field: str, default: int | float | str) -> Array:
    if isinstance(default, str):
        return np.array(field)
    if isinstance(default, int):
        whole, _, fraction = field.strip().partition(".")  # spreadsheets and pandas write 3 as 3.0
        return np.array(int(field if fraction.strip("0") else whole), np.int32)
    with np.errstate(over="raise"):
        return np.array(float(field), np.float32)
