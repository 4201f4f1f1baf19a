"""Tells what kind of input a path is."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from defect_perception.errors import InputError
from defect_perception.frame import Frame, Picture
from defect_perception.sources.card import walk
from defect_perception.sources.photos import BAG_SUFFIXES, PHOTO_SUFFIXES, kind_of, photo_source
from defect_perception.sources.source import Source
from defect_perception.sources.video import video_source


def is_bag(path: Path) -> bool:
    """A card of photos stays one, though a bag's file was saved beside them."""
    if not path.is_dir():
        return kind_of(path) in BAG_SUFFIXES
    if not any(kind_of(each) in BAG_SUFFIXES for each in path.glob("[!.]*")):
        return False
    return (path / "metadata.yaml").is_file() or not _photos_in(path)


def _photos_in(path: Path) -> int:
    return sum(kind_of(Path(name)) in PHOTO_SUFFIXES for _, names in walk(path) for name in names)


def open_source(path: Path, topics: Mapping[str, str], photo_yaw: str) -> Source:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if is_bag(path):
        from defect_perception.sources.bags import bag_source  # Slow to import.

        source, photos = bag_source(path, topics), _photos_in(path)
        notes = [f"left out {photos} photos beside the bag; to inspect them, name their folder"]
        return source._replace(notes=notes if photos else [])
    if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES:
        return photo_source(path, photo_yaw)
    return video_source(path)


def first_pictures(path: Path, most: int) -> list[Picture]:
    frames = (event for event in open_source(path, {}, "auto").events if isinstance(event, Frame))
    if pictures := [frame.picture for frame in islice(frames, most)]:
        return pictures
    raise InputError(f"{path} has no frame that can be read")
