"""Tells what kind of input a path is."""

from collections.abc import Mapping
from pathlib import Path

from defect_perception.errors import InputError
from defect_perception.sources.photos import PHOTO_SUFFIXES, photo_source
from defect_perception.sources.source import Source
from defect_perception.sources.video import video_source


def open_source(path: Path, topics: Mapping[str, str], photo_yaw: str) -> Source:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if (path / "metadata.yaml").is_file() or path.suffix in (".mcap", ".db3"):
        from defect_perception.sources.bags import bag_source  # Slow to import.

        return bag_source(path, topics)
    if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES:
        return photo_source(path, photo_yaw)
    return video_source(path)
