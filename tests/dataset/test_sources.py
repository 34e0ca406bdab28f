import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sporeling.dataset as ds
from sporeling.dataset import vision
from sporeling.formats import tfrecord


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(dataset):
    return [[value.tolist() for value in row] for row in dataset.create_tuple_iterator(num_epochs=1, output_numpy=True)]


def put(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def put_picture(name, shade, format="png"):
    Image.new("L", (1, 1), shade).save(put(name, b""), format)


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_mnist(suffix, pack):
    put(f"train-labels-idx1-ubyte{suffix}", pack(struct.pack(">2I2B", 2049, 2, 7, 3)))
    images = struct.pack(">4I4B", 2051, 2, 1, 2, 10, 20, 30, 40)
    put(f"train-images-idx3-ubyte{suffix}", pack(images))
    assert rows(ds.MnistDataset(".", shuffle=False)) == [[[[[10], [20]]], 7], [[[[30], [40]]], 3]]
    put(f"train-images-idx3-ubyte{suffix}", pack(images)[:-1])
    with pytest.raises(RuntimeError, match="train-images"):
        rows(ds.MnistDataset("."))


def test_cifar():
    put("train.bin", bytes([4, 9] + [1] * 1024 + [2] * 1024 + [3] * 1024))
    assert rows(ds.Cifar100Dataset(".", "train")) == [[[[[1, 2, 3]] * 32] * 32, 4, 9]]


def test_untidy_folders_read_as_tidy_ones():
    for shade, name in enumerate(["a b/1.PNG", "a b/deeper/2.png", "猫/no extension"]):
        put_picture(f"my 照片/{name}", shade)
    for stray in (
        ".DS_Store",
        "a b/._1.PNG",
        "a b/Thumbs.db",
        "猫/notes.txt",
        ".ipynb_checkpoints/x.png",
        "__MACOSX/x.png",
    ):
        put(f"my 照片/{stray}", "stray")
    dataset = ds.ImageFolderDataset("my 照片", shuffle=False, decode=True)
    assert [(image[0][0][0], label) for image, label in rows(dataset)] == [(0, 0), (1, 0), (2, 1)]
    assert dataset.get_class_indexing() == {"a b": 0, "猫": 1}
    assert len(ds.ImageFolderDataset("my 照片", extensions=[".png"])) == 2


@pytest.mark.parametrize("step", [None, vision.Decode(), vision.RandomCropDecodeResize(4)])
@pytest.mark.parametrize("kept", [0, 10, -200])
def test_a_corrupt_picture_is_named(step, kept):
    whole = vision.encode_jpeg(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    put("photos/cats/spoilt.jpg", whole[:kept].tobytes())
    dataset = ds.ImageFolderDataset("photos", decode=step is None)
    with pytest.raises(RuntimeError, match=r"spoilt\.jpg"):
        rows(dataset.map(step) if step else dataset)


def test_voc_and_coco():
    put_picture("JPEGImages/a.jpg", 0, "jpeg")
    put("ImageSets/Main/train.txt", "\ufeffa\r\n\r\n")
    box = "<bndbox><xmin>2</xmin><ymin>3</ymin><xmax>9</xmax><ymax>14</ymax></bndbox>"
    put("Annotations/a.xml", f"<annotation><object><name>owl</name><difficult>1</difficult>{box}</object></annotation>")
    voc = ds.VOCDataset(".", "Detection", class_indexing={"owl": 5}, decode=True)
    assert rows(voc) == [[[[[0, 0, 0]]], [[2, 3, 7, 11]], [[5]], [[1]], [[0]]]]
    notes = [{"image_id": 1, "bbox": [1, 2, 3, 4], "category_id": 6, "iscrowd": 0}]
    put("coco.json", json.dumps({"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": notes}))
    assert rows(ds.CocoDataset("JPEGImages", "coco.json", decode=True)) == [
        [[[[0, 0, 0]]], [[1, 2, 3, 4]], [[6]], [[0]]]
    ]


@pytest.mark.parametrize(
    "content",
    [
        'id,price,name\n1,2.5,"tea, ""green"""\n2,-3,茶\n',
        '\ufeffid,price,name\r\n1,2.5,"tea, ""green"""\r\n\r\n2,-3,茶',
        '\nid, price, name\r"1", 2.5,"tea, ""green"""\r,,\r2.0,-3e0,茶\r  \r',
    ],
)
def test_untidy_csv_reads_as_tidy(content):
    dataset = ds.CSVDataset(put("t [1].csv", content), column_defaults=[0, 0.0, ""], shuffle=False)
    assert dataset.get_col_names() == ["id", "price", "name"]
    assert rows(dataset) == [[1, 2.5, 'tea, "green"'], [2, -3, "茶"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n1,"1,250.5"\n', "line 2: '1,250.5' in 'b'"),
        ("a,b\n1.5,2\n", "'1.5' in 'a'"),
        ("a,b\n3000000000,2\n", "int32"),
        ("a,b\n1,1e60\n", "float32"),
        ("a,b\n1,\n", "'' in 'b'"),
        ("a,b\n1,2,3\n", "3 fields"),
        ('a,b\n1,"2\n', "line 2"),
        ("a;b\n1;2\n", "field_delim=';'"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_no_csv_field_is_misread(content, message):
    with pytest.raises(RuntimeError, match=message):
        rows(ds.CSVDataset(put("t.csv", content), column_defaults=[0, 0.0]))


def test_text_shards_are_equally_long():
    put("1.txt", "\ufeffa\r\n\nb\nc\n"), put("2.txt", "d\ne")
    shards = [rows(ds.TextFileDataset("*.txt", shuffle=False, num_shards=3, shard_id=n)) for n in range(3)]
    assert ["".join(line for (line,) in shard) for shard in shards] == ["ab", "cd", "ea"]


def test_tfrecord():
    example = bytes.fromhex("0a19" "0a0b0a016e12061a040a020709" "0a0a0a017312050a030a0178")  # fmt: skip
    assert tfrecord.frame(b"").hex() == "000000000000000029039807d8ea82a2"
    put("t.gz", gzip.compress(tfrecord.frame(example)))
    assert rows(ds.TFRecordDataset("t.gz", compression_type="GZIP")) == [[[7, 9], [ord("x")]]]
    schema = ds.Schema()
    schema.add_column("s", "string", [])
    schema.add_column("n", "float32", [2, 1])
    assert rows(ds.TFRecordDataset(put("t", tfrecord.frame(example)), schema)) == [["x", [[7], [9]]]]
    with pytest.raises(RuntimeError, match=r"spoilt.*corrupt"):
        rows(ds.TFRecordDataset(put("spoilt", tfrecord.frame(example).replace(b"x", b"y"))))
