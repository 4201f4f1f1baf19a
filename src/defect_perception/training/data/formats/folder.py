"""Reads a folder of labelled photos, in whichever formats it holds."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from defect_perception.errors import InputError
from defect_perception.training.data.formats.coco import read_coco
from defect_perception.training.data.formats.entries import Entry, Problems
from defect_perception.training.data.formats.photo import LabelledPhoto, checked
from defect_perception.training.data.formats.tree import Tree
from defect_perception.training.data.formats.voc import read_voc
from defect_perception.training.data.formats.yolo import read_yolo
from defect_perception.training.strings.labels import read_strings

_READERS = {"COCO": read_coco, "Pascal VOC": read_voc, "YOLO": read_yolo}
_ROUNDING_PX = 2.0


@dataclass(frozen=True)
class Dataset:
    folder: Path
    formats: list[str]
    splits: dict[str, list[LabelledPhoto]]  # In order of name. Without a split, all is "train".
    notes: list[str]  # What the user should know of photos without labels.

    @property
    def names(self) -> list[str]:
        photos = (photo for photos in self.splits.values() for photo in photos)
        return sorted({label for photo in photos for label in photo.labels})

    @property
    def scored(self) -> list[LabelledPhoto]:
        return self.splits.get("val") or self.splits.get("test", [])

    def split(self, name: str) -> list[LabelledPhoto]:
        if name not in self.splits:
            raise InputError(f"{self.folder} has no '{name}' split, only {', '.join(self.splits)}")
        return self.splits[name]

    def renamed(self, renames: Mapping[str, str]) -> "Dataset":
        return self._changed(
            lambda p: replace(p, labels=tuple(renames.get(n, n) for n in p.labels))
        )

    def without(self, names: Collection[str]) -> "Dataset":
        def others(photo: LabelledPhoto) -> LabelledPhoto:
            kept = [index for index, name in enumerate(photo.labels) if name not in names]
            labels = tuple(photo.labels[index] for index in kept)
            return replace(photo, boxes=photo.boxes[kept], labels=labels)

        return self._changed(others)

    def doubled(self, second_labels: Mapping[str, str]) -> "Dataset":
        """With each box of these classes once more, under its second label."""

        def with_twins(photo: LabelledPhoto) -> LabelledPhoto:
            twins = [index for index, name in enumerate(photo.labels) if name in second_labels]
            labels = (*photo.labels, *(second_labels[photo.labels[index]] for index in twins))
            return replace(photo, boxes=np.vstack([photo.boxes, photo.boxes[twins]]), labels=labels)

        return self._changed(with_twins)

    def with_strings(self, file_name: str) -> "Dataset":
        strings = read_strings(self.folder / file_name)
        return self._changed(lambda p: replace(p, strings=strings.get(p.path.name, ())))

    def _changed(self, change: Callable[[LabelledPhoto], LabelledPhoto]) -> "Dataset":
        splits = {split: list(map(change, photos)) for split, photos in self.splits.items()}
        return replace(self, splits=splits)


def read_dataset(folder: Path, needs_objects: bool = True) -> Dataset:
    """Raises one error that lists every broken label, by file and line."""
    tree, problems = Tree(folder), Problems()
    by_format = {name: found for name, read in _READERS.items() if (found := read(tree, problems))}
    entries = [entry for found in by_format.values() for entry in found]
    unlabelled = sorted(set(tree.photos) - {entry.photo for entry in entries})
    notes = []
    if unlabelled and "COCO" in by_format:  # COCO lists its empty photos. The others skip them.
        notes.append(f"left out {_some(unlabelled)}, as no label file lists them")
    elif unlabelled and entries:
        notes.append(f"{_some(unlabelled)} have no label file, and count as showing no object")
        entries += [Entry(path, str(path), []) for path in unlabelled]

    photos: dict[Path, tuple[Entry, LabelledPhoto]] = {}
    for entry in entries:
        with problems.at(entry.where):
            photo = checked(entry, problems)
            first, earlier = photos.setdefault(entry.photo, (entry, photo))
            if not _agree(photo, earlier):
                raise InputError(f"{first.where} labels {entry.photo.name} differently; keep one")
            # A photo that is in two splits must not be trained on.
            own = entry.split or tree.split_of(entry.photo.parent) or ""
            first.split = max(first.split or "", own, key=_rank) or None
    problems.raise_any()
    if not any(photo.labels or not needs_objects for _, photo in photos.values()):
        raise InputError(
            f"{folder} holds {len(tree.photos)} photos and no labelled object: "
            "expected COCO (.json), Pascal VOC (.xml) or YOLO (.txt) labels"
        )

    splits: dict[str, list[LabelledPhoto]] = {}
    for _, (entry, photo) in sorted(photos.items()):
        splits.setdefault(entry.split or "train", []).append(photo)
    if len(splits) == 1:  # One part is no split, whatever it is called.
        splits = {"train": splits.popitem()[1]}
    return Dataset(folder, list(by_format), splits, notes)


def _rank(split: str) -> int:
    return ("", "train", "test", "val").index(split)


def _some(paths: list[Path]) -> str:
    return f"{len(paths)} photos (such as {paths[0].name})"


def _agree(photo: LabelledPhoto, other: LabelledPhoto) -> bool:
    if photo is other:
        return True
    if sorted(photo.labels) != sorted(other.labels):
        return False
    is_near = np.abs(photo.boxes[:, None] - other.boxes).max(axis=2) <= _ROUNDING_PX
    return bool((is_near & np.equal.outer(photo.labels, other.labels)).any(axis=1).all())
