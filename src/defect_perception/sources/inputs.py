"""Tells what kind of input a path is."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from defect_perception.errors import InputError
from defect_perception.frame import Frame, Picture
from defect_perception.sources.photos import PHOTO_SUFFIXES, photo_source
from defect_perception.sources.source import Source
from defect_perception.sources.video import video_source


def is_bag(path: Path) -> bool:
    """A card of photos stays one, though a bag was saved beside them."""
    files = [each for each in (path.iterdir() if path.is_dir() else [path]) if each.name[:1] != "."]
    kinds = {Path(each.name.removesuffix(".zstd")).suffix.lower() for each in files}
    is_card = bool(kinds & PHOTO_SUFFIXES) and not (path / "metadata.yaml").is_file()
    return bool(kinds & {".mcap", ".db3"}) and not is_card


def open_source(path: Path, topics: Mapping[str, str], photo_yaw: str) -> Source:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if is_bag(path):
        from defect_perception.sources.bags import bag_source  # Slow to import.

        return bag_source(path, topics)
    if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES:
        return photo_source(path, photo_yaw)
    return video_source(path)


def first_pictures(path: Path, most: int) -> list[Picture]:
    frames = (event for event in open_source(path, {}, "auto").events if isinstance(event, Frame))
    if pictures := [frame.picture for frame in islice(frames, most)]:
        return pictures
    raise InputError(f"{path} has no frame that can be read")
