"""Reading MindRecord shards: a data file of pages, and an SQLite index beside it."""

import contextlib
import json
import os
import sqlite3
import struct
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sporeling.formats.atomic import StrPath
from sporeling.mindrecord.schema import Schema

LENGTH = struct.Struct("<Q")
Files = StrPath | Sequence[StrPath]


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, struct.error, sqlite3.Error) as error:
        raise RuntimeError(f"The MindRecord file '{path}' is corrupt or unreadable: {error}") from error


class Shard:
    """Rows by number. It keeps no file open, so threads and forks may share it."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).resolve()
        for needed in (self.path, Path(f"{self.path}.db")):
            if not needed.is_file():
                raise RuntimeError(f"The MindRecord file '{needed}' does not exist. A shard is a file and its .db.")
        with _blaming(self.path), self.path.open("rb") as file:
            (size,) = LENGTH.unpack(file.read(LENGTH.size))
            if size > os.fstat(file.fileno()).st_size:
                raise ValueError("it has no header")
            self.header = json.loads(file.read(size))
            if self.header["version"] != "3.0":
                raise ValueError(f"only version 3.0 is supported, not {self.header['version']}")
            self.schema = Schema(self.header["schema"][0]["schema"], self.header["schema"][0]["blob_fields"])
            self.index_fields: list[str] = [field["index_field"] for field in self.header["index_fields"] or ()]
            query = (
                "SELECT PAGE_ID_RAW, PAGE_OFFSET_RAW, PAGE_OFFSET_RAW_END, PAGE_ID_BLOB, PAGE_OFFSET_BLOB, "
                "PAGE_OFFSET_BLOB_END FROM INDEXES ORDER BY ROW_ID"
            )
            with contextlib.closing(sqlite3.connect(f"{self.path.as_uri()}.db?mode=ro", uri=True)) as index:
                self._places = np.fromiter(index.execute(query), np.dtype((np.int64, 6))).reshape(-1, 2, 3)

    def __len__(self) -> int:
        return len(self._places)

    def read(self, number: int, columns: Collection[str]) -> dict[str, Any]:
        raw, blob = self._places[number].tolist()
        with _blaming(self.path), self.path.open("rb", buffering=0) as file:

            def record(page: int, start: int, end: int) -> bytes:
                file.seek(self.header["header_size"] + page * self.header["page_size"] + start)
                content = file.read(min(end - start, self.header["page_size"]))
                if len(content) != end - start or LENGTH.unpack_from(content)[0] != len(content) - LENGTH.size:
                    raise ValueError(f"row {number} is truncated, or the .db belongs to another file")
                return content[LENGTH.size :]

            if any(name in columns for name in self.schema.blob_fields):
                return self.schema.decode(record(*raw), record(*blob), columns)
            return self.schema.decode(record(*raw), None, columns)


class FileReader:
    """The rows of a MindRecord set. One path stands for all the shards of its set, and a list for those listed."""

    def __init__(
        self, file_name: Files, num_consumer: int = 4, columns: Sequence[str] | None = None, operator: None = None
    ) -> None:
        if operator is not None:
            raise ValueError("For 'FileReader', 'operator' is reserved and must be None.")
        if isinstance(file_name, str | os.PathLike):
            first = Shard(file_name)
            paths = [first.path.with_name(Path(name).name) for name in first.header["shard_addresses"]]
            self.shards = [first] if len(paths) == 1 else [Shard(path) for path in paths]
        else:
            self.shards = [Shard(path) for path in file_name]
        if not self.shards:
            raise ValueError("The list of MindRecord files is empty.")
        for shard in self.shards:
            if shard.schema.fields != self.schema():
                raise RuntimeError(f"'{shard.path}' and '{self.shards[0].path}' have different schemas.")
        self.columns = list(columns or self.schema())
        if unknown := [name for name in self.columns if name not in self.schema()]:
            raise RuntimeError(f"'{self.shards[0].path}' has the fields {list(self.schema())}, and not {unknown}.")
        self._starts = np.cumsum([0, *map(len, self.shards)])

    def schema(self) -> dict[str, dict[str, Any]]:
        return self.shards[0].schema.fields

    def len(self) -> int:
        return int(self._starts[-1])

    def read(self, number: int, columns: Collection[str] | None = None) -> dict[str, Any]:
        shard = int(self._starts.searchsorted(number, "right")) - 1
        return self.shards[shard].read(number - int(self._starts[shard]), columns or self.columns)

    def get_next(self) -> Iterator[dict[str, Any]]:
        return (self.read(number) for number in range(self.len()))

    def close(self) -> None:
        """No file stays open between reads, so there is nothing to release."""


class MindPage:
    """Pages of the rows that share the value of an index field."""

    def __init__(self, file_name: Files, num_consumer: int = 4) -> None:
        self._reader = FileReader(file_name)
        self.candidate_fields = self._reader.shards[0].index_fields
        self._field: str | None = None
        self._rows: dict[str, list[int]] = {}

    @property
    def category_field(self) -> str | None:
        return self._field

    @category_field.setter
    def category_field(self, field: str) -> None:
        if field not in self.candidate_fields:
            raise ValueError(f"The category field must be one of {self.candidate_fields}, but got {field!r}.")
        self._field, self._rows = field, {}
        for number in range(self._reader.len()):
            self._rows.setdefault(str(self._reader.read(number, [field])[field]), []).append(number)

    def read_category_info(self) -> str:
        names = enumerate(sorted(self._rows))
        categories = [{"count": len(self._rows[name]), "id": number, "name": name} for number, name in names]
        return json.dumps({"categories": categories, "key": f"{self._field}_0"})

    def read_at_page_by_id(self, category_id: int, page: int, num_row: int) -> list[dict[str, Any]]:
        if not 0 <= category_id < len(self._rows):
            raise ValueError(f"There are {len(self._rows)} categories, so {category_id} is no category's id.")
        return self.read_at_page_by_name(sorted(self._rows)[category_id], page, num_row)

    def read_at_page_by_name(self, category_name: str, page: int, num_row: int) -> list[dict[str, Any]]:
        if category_name not in self._rows:
            raise ValueError(f"The category field {self._field!r} has no value {category_name!r}.")
        if page < 0 or num_row < 1:
            raise ValueError(f"'page' counts from 0 and 'num_row' must be positive, but got {page} and {num_row}.")
        return [self._reader.read(number) for number in self._rows[category_name][page * num_row :][:num_row]]
