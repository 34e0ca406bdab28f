"""Picture files: in a folder for each class, or annotated as in Pascal VOC and COCO."""

import collections
import functools
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.sources.indexed import MappableDataset, existing_folder
from sporeling.dataset.stream import Row
from sporeling.dataset.values import FileBytes
from sporeling.formats.atomic import StrPath
from sporeling.ir import Array

__all__ = ["CocoDataset", "ImageFolderDataset", "VOCDataset"]

Decrypt = Callable[[str], bytes]
_COCO_COLUMNS = {
    "Detection": ("bbox", "category_id", "iscrowd"),
    "Stuff": ("segmentation", "iscrowd"),
    "Keypoint": ("keypoints", "num_keypoints"),
    "Panoptic": ("bbox", "category_id", "iscrowd", "area"),
    "Captioning": ("captions",),
}
_PICTURE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp"}


class _Pictures(MappableDataset):
    """Each entry is a row in which pictures are still paths."""

    def __init__(self, column_names: Sequence[str], decode: bool, decrypt: Decrypt | None, *sampling: Any) -> None:
        super().__init__(column_names, *sampling)
        self._decodes, self._decrypt = checks.instance(self, "decode", decode, bool), decrypt

    def _list(self) -> list[Row]:
        raise NotImplementedError

    @functools.cached_property
    def _entries(self) -> list[Row]:
        return self._list()

    def _total(self) -> int:
        return len(self._entries)

    def _column(self, name: str) -> Array:
        (position,) = self._positions("sampler", [name])
        return np.array([entry[position] for entry in self._entries])

    def _picture(self, path: Path) -> Array:
        content = np.frombuffer(self._decrypt(str(path)), np.uint8) if self._decrypt else np.fromfile(path, np.uint8)
        encoded = content.view(FileBytes)
        encoded.path = str(path)
        if not self._decodes:
            return encoded
        from sporeling.dataset.vision.codecs import decode

        return decode(encoded)

    def _fetch(self, index: int) -> Row:
        return tuple([self._picture(v) if isinstance(v, Path) else np.array(v) for v in self._entries[index]])


class ImageFolderDataset(_Pictures):
    """Columns: image, and label (int32), the number of its folder in sorted order."""

    def __init__(
        self,
        dataset_dir: StrPath,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        decrypt: Decrypt | None = None,
    ) -> None:
        self.dataset_dir = existing_folder(self, dataset_dir)
        self._extensions = tuple(name.lower() for name in checks.names(self, "extensions", extensions or None))
        self._class_indexing = checks.instance(self, "class_indexing", class_indexing or {}, dict)
        sampling = (num_samples, num_parallel_workers, shuffle, sampler, num_shards, shard_id)
        super().__init__(("image", "label"), decode, decrypt, *sampling)

    def get_class_indexing(self) -> dict[str, Any]:
        names = sorted(path.name for path in self.dataset_dir.iterdir() if path.is_dir() and not _is_hidden(path.name))
        return dict(self._class_indexing) or {name: number for number, name in enumerate(names)}

    def num_classes(self) -> int:
        return len(self.get_class_indexing())

    def _list(self) -> list[Row]:
        files: list[tuple[Path, np.int32]] = []
        for name, label in sorted(self.get_class_indexing().items()):
            folder = self.dataset_dir / name
            paths = [p for p in folder.rglob("*") if not any(map(_is_hidden, p.parts[len(folder.parts) :]))]
            files += [(path, np.int32(label)) for path in sorted(paths) if not path.is_dir()]
        if self._extensions:
            kept = [file for file in files if file[0].name.lower().endswith(self._extensions)]
        else:  # where nothing is a picture, the files are of some other kind that the user decodes
            kept = [file for file in files if _is_picture(file[0])] or files
            if len(kept) < len(files):
                note = "Files in '%s' that are not pictures were left out: %d."
                logging.getLogger("sporeling").warning(note, self.dataset_dir, len(files) - len(kept))
        if not kept:
            raise RuntimeError(f"For 'ImageFolderDataset', no folder in '{self.dataset_dir}' holds a matching file.")
        return list(kept)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _is_picture(path: Path) -> bool:
    if path.suffix.lower() in _PICTURE_SUFFIXES:
        return True
    from PIL import Image

    try:
        with Image.open(path):
            return True
    except OSError:
        return False


class VOCDataset(_Pictures):
    """Columns: image and target for segmentation; image, bbox (x, y, w, h), label, difficult and truncate otherwise."""

    def __init__(
        self,
        dataset_dir: StrPath,
        task: str = "Segmentation",
        usage: str = "train",
        class_indexing: Mapping[str, int] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        extra_metadata: bool = False,
        decrypt: Decrypt | None = None,
    ) -> None:
        self.dataset_dir, self._class_indexing = existing_folder(self, dataset_dir), class_indexing
        self._detects = checks.choice(self, "task", task, ["Segmentation", "Detection"]) == "Detection"
        checks.require(
            self._detects or not class_indexing, self, "class_indexing", "None for segmentation", class_indexing
        )
        listing = self.dataset_dir / "ImageSets" / ("Main" if self._detects else "Segmentation") / f"{usage}.txt"
        checks.require(listing.is_file(), self, "usage", f"the name of a list in '{listing.parent}'", usage)
        self._ids = [line.strip() for line in listing.read_text("utf-8-sig").splitlines() if line.strip()]
        names = ["image", *(["bbox", "label", "difficult", "truncate"] if self._detects else ["target"])]
        sampling = (num_samples, num_parallel_workers, shuffle, sampler, num_shards, shard_id)
        super().__init__(names + ["_meta-filename"] * extra_metadata, decode, decrypt, *sampling)

    @functools.cached_property
    def _objects(self) -> list[list[tuple[str, list[float], int, int]]]:
        return [_voc_objects(self.dataset_dir / "Annotations" / f"{name}.xml") for name in self._ids]

    def get_class_indexing(self) -> dict[str, Any]:
        if not self._detects:
            raise NotImplementedError("For 'VOCDataset', only the task 'Detection' has class indexing.")
        names = sorted({found[0] for objects in self._objects for found in objects})
        return dict(self._class_indexing or {name: number for number, name in enumerate(names)})

    def _list(self) -> list[Row]:
        entries: list[Row] = []
        labels = self.get_class_indexing() if self._detects else {}
        for number, name in enumerate(self._ids):
            picture = self.dataset_dir / "JPEGImages" / f"{name}.jpg"
            if not self._detects:
                entries.append((picture, self.dataset_dir / "SegmentationClass" / f"{name}.png", name))
            elif objects := [found for found in self._objects[number] if found[0] in labels]:
                boxes = np.array([found[1] for found in objects], np.float32)
                facts = np.array([(labels[found[0]], *found[2:]) for found in objects], np.uint32)
                entries.append((picture, boxes, *np.hsplit(facts, 3), name))
        return [entry[: len(self.column_names)] for entry in entries]


def _voc_objects(path: Path) -> list[tuple[str, list[float], int, int]]:
    objects = []
    try:
        for node in ElementTree.parse(path).findall("object"):
            x, y, right, bottom = (float(node.findtext(f"bndbox/{n}", "")) for n in ("xmin", "ymin", "xmax", "ymax"))
            difficult, truncated = (int(node.findtext(flag) or 0) for flag in ("difficult", "truncated"))
            objects.append((node.findtext("name", "").strip(), [x, y, right - x, bottom - y], difficult, truncated))
    except (OSError, ValueError, ElementTree.ParseError) as error:
        raise RuntimeError(f"The annotation '{path}' cannot be read: {error}") from None
    return objects


class CocoDataset(_Pictures):
    """The annotated pictures of a COCO file. Each column but the image has one line for each annotation."""

    def __init__(
        self,
        dataset_dir: StrPath,
        annotation_file: StrPath,
        task: str = "Detection",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        extra_metadata: bool = False,
        decrypt: Decrypt | None = None,
    ) -> None:
        self.dataset_dir, self._file = existing_folder(self, dataset_dir), Path(annotation_file).absolute()
        checks.require(self._file.is_file(), self, "annotation_file", "an existing file", str(annotation_file))
        self.task, self._categories = checks.choice(self, "task", task, _COCO_COLUMNS), list[Any]()
        sampling = (num_samples, num_parallel_workers, shuffle, sampler, num_shards, shard_id)
        names = ["image", *_COCO_COLUMNS[task]] + ["_meta-filename"] * extra_metadata
        super().__init__(names, decode, decrypt, *sampling)

    def get_class_indexing(self) -> dict[str, Any]:
        if self.task not in ("Detection", "Panoptic"):
            raise NotImplementedError("For 'CocoDataset', only 'Detection' and 'Panoptic' have class indexing.")
        keys = ("id", "isthing") if self.task == "Panoptic" else ("id",)
        self._total()  # which reads the file
        return {entry["name"]: [entry[key] for key in keys] for entry in self._categories}

    def _list(self) -> list[Row]:
        try:
            content = json.loads(self._file.read_bytes())
            self._categories, notes = content.get("categories", []), collections.defaultdict[Any, list[Any]](list)
            for note in content["annotations"]:
                notes[note["image_id"]] += note["segments_info"] if self.task == "Panoptic" else [note]
            return [
                (
                    self.dataset_dir / image["file_name"],
                    *(_coco_column(name, notes[image["id"]]) for name in _COCO_COLUMNS[self.task]),
                    Path(image["file_name"]).stem,
                )[: len(self.column_names)]
                for image in content["images"]
                if notes[image["id"]]
            ]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise RuntimeError(f"'{self._file}' is no COCO file for the task '{self.task}': {error!r}") from None


def _coco_column(name: str, notes: list[dict[str, Any]]) -> Array:
    if name == "captions":
        return np.array([[note["caption"]] for note in notes])
    if name == "segmentation":  # polygons, or a crowd's run lengths, padded with -1
        lines = [line for note in notes for line in ([note[name]["counts"]] if note["iscrowd"] else note[name])]
        return np.array([line + [-1] * (max(map(len, lines)) - len(line)) for line in lines], np.float32)
    kind = np.float32 if name in ("bbox", "keypoints") else np.uint32
    return np.array([note[name] for note in notes], kind).reshape(len(notes), -1)
