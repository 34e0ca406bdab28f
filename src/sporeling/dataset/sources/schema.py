"""Schema: the names, types and shapes of a dataset's columns."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sporeling.dataset import checks
from sporeling.dataset.values import numpy_type
from sporeling.formats.atomic import StrPath

__all__ = ["Schema"]


class Schema:
    def __init__(self, schema_file: StrPath | None = None) -> None:
        self.columns: list[dict[str, Any]] = []
        self.num_rows: int | None = None
        if schema_file is not None:
            checks.require(Path(schema_file).is_file(), self, "schema_file", "an existing file", str(schema_file))
            self.from_json(json.loads(Path(schema_file).read_bytes()))

    def add_column(self, name: str, de_type: Any, shape: Sequence[int] | None = None) -> None:
        kind = numpy_type("str" if de_type == "string" else de_type).name
        self.columns.append({"name": name, "type": kind} | ({} if shape is None else {"shape": list(shape)}))

    def parse_columns(self, columns: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        listed = [{"name": name, **rest} for name, rest in columns.items()] if isinstance(columns, Mapping) else columns
        self.columns = []
        for column in listed:
            if not {"name", "type"} <= column.keys():
                raise RuntimeError(f"A column of a schema needs a name and a type, but got {column}.")
            self.add_column(
                column["name"], column["type"], column.get("shape", [] if column.get("rank") == 0 else None)
            )

    def from_json(self, json_obj: Mapping[str, Any]) -> None:
        if "columns" not in json_obj:
            raise RuntimeError(f"A schema needs 'columns', but has only {list(json_obj)}.")
        self.parse_columns(json_obj["columns"])
        self.num_rows = json_obj.get("numRows")

    def to_json(self) -> str:
        return json.dumps({"columns": self.columns} | ({"numRows": self.num_rows} if self.num_rows else {}), indent=2)
