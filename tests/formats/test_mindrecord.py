from pathlib import Path

import numpy as np
import pytest

import sporeling.dataset as ds
from sporeling.mindrecord import FileReader, FileWriter, MindPage
from sporeling.mindrecord.schema import Schema

SCHEMA = {
    "name": {"type": "string"},
    "label": {"type": "int32"},
    "ids": {"type": "int64", "shape": [-1]},
    "box": {"type": "float32", "shape": [-1, 2]},
    "raw": {"type": "bytes"},
}
EDGES = [0, -1, 127, 128, -128, -129, 2**15, -(2**15), 2**31, -(2**31) - 1, 2**63 - 1, -(2**63)]
ROWS = [
    {
        "name": f"é'{n}",
        "label": n % 3,
        "ids": np.array(EDGES[:n], np.int64),
        "box": np.full((n, 2), n, np.float32),
        "raw": bytes([n]) * 9000,
    }
    for n in range(13)
]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def writer(shards=1, **options):
    result = FileWriter("a set?", shards, **options)
    result.set_header_size(1 << 14)
    result.set_page_size(1 << 15)
    result.add_schema(SCHEMA)
    return result


def write(rows, shards=1):
    (target := writer(shards)).write_raw_data(rows)
    target.commit()
    return sorted(Path().glob("a set*"))[0]


@pytest.mark.parametrize("shards", [1, 2, 20])
def test_rows_come_back_over_pages_and_shards(shards):
    np.testing.assert_equal(list(FileReader(write(ROWS, shards)).get_next()), ROWS)


def test_integers_are_packed_as_mindspore_does():
    blob = Schema({"ids": SCHEMA["ids"]}).encode({"ids": [1, -300, 70000]})[2]
    assert blob.hex(" ") == "00 00 00 03 18 01 d4 fe 70 11 01 00"


def test_dataset_pages_and_appending():
    more = FileWriter.open_for_append(path := write(ROWS[:12], 2))
    more.write_raw_data(ROWS[12:])
    assert len(ds.MindDataset(path)) == 12
    more.commit()
    assert sorted(len(ids) for (ids,) in ds.MindDataset(path, ["ids"])) == list(range(13))
    pages = MindPage(path)
    pages.category_field = "label"
    assert [row["name"] for row in pages.read_at_page_by_name("1", 1, 2)] == ["é'7", "é'10"]


@pytest.mark.parametrize(
    "change", [{"label": 2**31}, {"label": 0.5}, {"name": 1}, {"box": np.ones(3)}, {"raw": bytes(40000)}]
)
def test_a_row_that_does_not_fit_is_refused_with_its_companions(change):
    target = writer()
    with pytest.raises(ValueError, match="row 1 "):
        target.write_raw_data([ROWS[0], ROWS[1] | change])
    target.commit()
    assert FileReader("a set?").len() == 0


def test_a_set_is_replaced_only_on_request_and_at_commit():
    write(ROWS)
    with pytest.raises(RuntimeError, match="overwrite"):
        write(ROWS[:1])
    (target := writer(overwrite=True)).write_raw_data(ROWS[:1])
    assert FileReader("a set?").len() == 13
    target.commit()
    assert FileReader("a set?").len() == 1


@pytest.mark.parametrize("kept", [0, 20, 40000])
def test_a_truncated_shard_is_named(kept):
    path = write(ROWS)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(RuntimeError, match="a set"):
        list(ds.MindDataset(path))


def test_a_pipeline_is_saved():
    ds.NumpySlicesDataset(
        {"x": np.eye(2, dtype=np.uint8)[..., None], "s": ["a", "bc"], "y": [0.5, 2]}, shuffle=False
    ).save("p")
    rows = [[value.tolist() for value in row] for row in ds.MindDataset("p", ["x", "s", "y"], shuffle=False)]
    assert rows == [[[[1], [0]], "a", 0.5], [[[0], [1]], "bc", 2]]
