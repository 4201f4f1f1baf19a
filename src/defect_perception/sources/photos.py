"""A photo, or a folder of photos."""

from collections.abc import Iterator
from pathlib import Path

from defect_perception.errors import InputError
from defect_perception.files import DEPTH_MARKER
from defect_perception.inspection.pipeline import Photo
from defect_perception.pictures import CompressedPicture
from defect_perception.sources.photo_tags import read_tags
from defect_perception.sources.source import Skipped, Source

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"}


def open_photo(path: Path) -> CompressedPicture:
    try:
        return CompressedPicture(path.read_bytes(), upright=True)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from error


def photo_source(path: Path, yaw_from: str) -> Source:
    """Photos in order of their path, through all subfolders but the hidden ones."""
    if path.is_file():
        return Source([path], 1, _photos(path.parent, [Path(path.name)], yaw_from))
    depth_maps = [marker.parent.relative_to(path) for marker in path.rglob(DEPTH_MARKER)]
    names = sorted(
        name
        for name in (found.relative_to(path) for found in path.rglob("*") if not found.is_dir())
        if name.suffix.lower() in PHOTO_SUFFIXES
        and not any(folder in name.parents for folder in depth_maps)
        and not any(part.startswith(".") for part in name.parts)
    )
    if not names:
        kinds = ", ".join(sorted(PHOTO_SUFFIXES))
        raise InputError(f"{path} holds no photos ({kinds}) and is not a rosbag2")
    return Source([path / name for name in names], len(names), _photos(path, names, yaw_from))


def _photos(folder: Path, names: list[Path], yaw_from: str) -> Iterator[Photo | Skipped]:
    for name in names:
        try:
            picture = open_photo(folder / name)
        except InputError as error:
            yield Skipped(str(name), str(error))
        else:
            tags = read_tags(picture, yaw_from)
            yield Photo(picture, str(name), tags.stamp, tags.stamp_is_utc, tags.camera, tags.pose)
