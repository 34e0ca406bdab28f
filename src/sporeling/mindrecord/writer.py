"""Writing MindRecord shards. Nothing that is already on disk changes before `commit`."""

import contextlib
import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sporeling.formats.atomic import StrPath, replacing
from sporeling.mindrecord.reader import LENGTH, FileReader
from sporeling.mindrecord.schema import Schema

SUCCESS, FAILED = 0, 1
_SQL_TYPES = {"int32": "INTEGER", "int64": "INTEGER", "float32": "REAL", "float64": "REAL", "string": "TEXT"}
_PLACES = (
    *("ROW_ID", "PAGE_ID_RAW", "PAGE_OFFSET_RAW", "PAGE_OFFSET_RAW_END"),
    *("ROW_GROUP_ID", "PAGE_ID_BLOB", "PAGE_OFFSET_BLOB", "PAGE_OFFSET_BLOB_END"),
)
Encoded = tuple[dict[str, Any], bytes, bytes]


@dataclass
class _Group:
    """Consecutive rows. Group n has the pages 2n, for blobs, and 2n + 1."""

    first_row: int
    rows: int = 0
    blob_size: int = 0
    raw_size: int = 0


class _ShardWriter:
    def __init__(self, path: Path, header: dict[str, Any], index: Mapping[str, str], files: contextlib.ExitStack):
        self.header, self.index_fields, self.groups = header, list(index), [_Group(0)]
        self.data = files.enter_context(replacing(path))
        self.data.touch()
        scratch = files.enter_context(replacing(f"{path}.db"))
        self.index = files.enter_context(contextlib.closing(sqlite3.connect(scratch, check_same_thread=False)))
        columns = [f"{name} INT NOT NULL" for name in _PLACES]
        for number, (name, kind) in enumerate(index.items()):  # Schema allows only letters, digits and '_' in a name
            columns += [f"INC_{number} INT", f'"{name}_0" {_SQL_TYPES[kind]}']
        self.index.execute("PRAGMA journal_mode = OFF")
        self.index.execute(f"CREATE TABLE INDEXES({', '.join(columns)}, PRIMARY KEY(ROW_ID))")
        self.index.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
        self.index.execute("INSERT INTO SHARD_NAME VALUES(?)", (path.name,))
        self.insert = f"INSERT INTO INDEXES VALUES({', '.join('?' * len(columns))})"

    def __len__(self) -> int:
        return self.groups[-1].first_row + self.groups[-1].rows

    def write(self, rows: Sequence[Encoded]) -> None:
        page_size = self.header["page_size"]
        with self.data.open("rb+") as file:

            def put(page: int, start: int, record: bytes) -> tuple[int, int, int]:
                file.seek(self.header["header_size"] + page * page_size + start)
                return page, start, start + file.write(LENGTH.pack(len(record)) + record)

            for scalars, raw, blob in rows:
                group = self.groups[-1]
                if max(group.raw_size + len(raw), group.blob_size + len(blob)) + LENGTH.size > page_size:
                    self.groups.append(group := _Group(len(self)))
                number = len(self.groups) - 1
                in_blob, in_raw = put(2 * number, group.blob_size, blob), put(2 * number + 1, group.raw_size, raw)
                keys = [key for name in self.index_fields for key in (0, scalars[name])]
                self.index.execute(self.insert, (len(self), *in_raw, number, *in_blob, *keys))
                group.rows, group.blob_size, group.raw_size = group.rows + 1, in_blob[2], in_raw[2]

    def finish(self) -> None:
        pages: list[dict[str, Any]] = []
        for number, group in enumerate(self.groups if len(self) else ()):
            for kind, size, first, count, member in (
                ("BLOB_DATA", group.blob_size, group.first_row, group.rows, 0),
                ("RAW_DATA", group.raw_size, 0, 0, number),
            ):
                pages.append(
                    {"page_id": len(pages), "shard_id": self.header["shard_id"], "page_type": kind}
                    | {"page_type_id": number, "page_size": size, "start_row_id": first, "end_row_id": first + count}
                    | {"row_group_ids": [{"id": member, "offset": 0}]}
                )
        header = json.dumps({**self.header, "page": pages}, separators=(",", ":")).encode()
        if LENGTH.size + len(header) > self.header["header_size"]:
            raise RuntimeError(f"The header needs {len(header)} bytes: raise set_header_size or set_page_size.")
        with self.data.open("rb+") as file:
            file.write(LENGTH.pack(len(header)) + header)
            file.truncate(max(file.seek(0, 2), self.header["header_size"]))
        self.index.commit()


class FileWriter:
    """Add a schema, write rows, then commit."""

    def __init__(self, file_name: StrPath, shard_num: int = 1, overwrite: bool = False) -> None:
        if not isinstance(shard_num, int) or not 1 <= shard_num <= 1000:
            raise ValueError(f"For 'FileWriter', 'shard_num' must be from 1 to 1000, but got {shard_num!r}.")
        path, digits = Path(file_name).absolute(), len(str(shard_num - 1))
        self._paths = [path] if shard_num == 1 else [Path(f"{path}{n:0{digits}}") for n in range(shard_num)]
        self._overwrite, self._header_size, self._page_size = overwrite, 1 << 24, 1 << 25
        self._schema: Schema | None = None
        self._description = ""
        self._index_fields: list[str] = []
        self._shards: list[_ShardWriter] = []
        self._files = contextlib.ExitStack()
        self._is_committed = False

    @classmethod
    def open_for_append(cls, file_name: StrPath) -> Self:
        """A writer that starts with a copy of the set's rows, so the set stays whole if appending fails."""
        reader = FileReader(file_name)
        first, writer = reader.shards[0], cls(file_name, overwrite=True)
        writer._paths = [shard.path for shard in reader.shards]
        writer._header_size, writer._page_size = first.header["header_size"], first.header["page_size"]
        writer.add_schema(reader.schema(), first.header["schema"][0]["desc"])
        writer._index_fields = first.index_fields
        schema = writer._open()
        for source, target in zip(reader.shards, writer._shards, strict=True):
            for number in range(len(source)):
                target.write([schema.encode(source.read(number, schema.fields))])
        return writer

    def add_schema(self, content: Mapping[str, Mapping[str, Any]], desc: str | None = None) -> int:
        if self._schema is not None:
            raise RuntimeError("For 'FileWriter', a set has one schema, and it was added already.")
        self._schema, self._description = Schema(content), desc or ""
        return 0

    def add_index(self, index_fields: Sequence[str]) -> int:
        self._require_no_rows("add_index")
        scalars = self._schema.scalar_fields if self._schema else []
        if not index_fields or not set(index_fields) <= set(scalars):
            raise ValueError(f"For 'add_index', the fields must be among the scalars {scalars}, not {index_fields!r}.")
        self._index_fields = list(dict.fromkeys([*self._index_fields, *index_fields]))
        return SUCCESS

    def set_header_size(self, header_size: int) -> int:
        self._header_size = self._size("set_header_size", header_size, 1 << 14, 1 << 27)
        return SUCCESS

    def set_page_size(self, page_size: int) -> int:
        self._page_size = self._size("set_page_size", page_size, 1 << 15, 1 << 28)
        return SUCCESS

    def write_raw_data(self, raw_data: Sequence[Mapping[str, Any]], parallel_writer: bool = False) -> int:
        """Write all of the rows or, if one does not fit the schema, none."""
        if not isinstance(raw_data, list | tuple) or not all(isinstance(row, Mapping) for row in raw_data):
            raise TypeError("For 'write_raw_data', 'raw_data' must be a list of dicts.")
        schema = self._open()
        rows: list[Encoded] = []
        try:
            for row in raw_data:
                encoded = schema.encode(row)
                if (size := max(map(len, encoded[1:])) + LENGTH.size) > self._page_size:
                    raise ValueError(f"it takes {size} bytes and a page has {self._page_size}: use set_page_size")
                rows.append(encoded)
        except ValueError as error:
            raise ValueError(f"For 'write_raw_data', row {len(rows)} is invalid: {error}.") from None
        share, spare = divmod(len(rows), len(self._shards))
        shortest, start = sorted(range(len(self._shards)), key=lambda n: len(self._shards[n]))[:spare], 0
        for number, shard in enumerate(self._shards):
            if count := share + (number in shortest):
                shard.write(rows[start : start + count])
                start += count
        return SUCCESS

    def commit(self) -> int:
        if not self._is_committed:
            self._open()
            with self._files:
                self._is_committed = True
                for shard in self._shards:
                    shard.finish()
        return SUCCESS

    def _open(self) -> Schema:
        schema = self._schema
        if schema is None or self._is_committed:
            raise RuntimeError("For 'FileWriter', rows are written after add_schema and before commit.")
        if self._shards:
            return schema
        for path in self._paths:
            if not self._overwrite and (path.exists() or Path(f"{path}.db").exists()):
                raise RuntimeError(f"The MindRecord file '{path}' exists already: pass overwrite=True to replace it.")
        index = {name: schema.fields[name]["type"] for name in self._index_fields or schema.scalar_fields}
        header = {
            "version": "3.0",
            "header_size": self._header_size,
            "page_size": self._page_size,
            "shard_addresses": [path.name for path in self._paths],
            "schema": [{"desc": self._description, "blob_fields": schema.blob_fields, "schema": schema.fields}],
            "index_fields": [{"schema_id": 0, "index_field": name} for name in index] or None,
            "compression_size": 0,
            "statistics": None,
        }
        self._shards = [
            _ShardWriter(p, header | {"shard_id": n}, index, self._files) for n, p in enumerate(self._paths)
        ]
        return schema

    def _require_no_rows(self, caller: str) -> None:
        if self._shards:
            raise RuntimeError(f"'{caller}' must be called before any row is written.")

    def _size(self, caller: str, size: int, least: int, most: int) -> int:
        self._require_no_rows(caller)
        if not least <= size <= most:
            raise ValueError(f"For '{caller}', the size must be from {least} to {most} bytes, but got {size}.")
        return size
