"""A photo, or a folder of photos as it comes from a camera's card."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from defect_perception.errors import InputError
from defect_perception.files import read_bytes, version_of
from defect_perception.pictures import CompressedPicture
from defect_perception.pipeline.pipeline import Photo
from defect_perception.sources.card import holds_thumbnails, walk
from defect_perception.sources.photo_tags import read_tags
from defect_perception.sources.source import Skipped, Source

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"}
_UNREAD_SUFFIXES = {
    *(".dng", ".arw", ".cr2", ".cr3", ".nef", ".raf", ".rw2", ".iiq", ".orf", ".3fr", ".pef"),
    *(".srw", ".gpr", ".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2"),
}
_VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv", ".avi", ".mts"}
BAG_SUFFIXES = {".mcap", ".db3"}
_MOST_MB = 400


def kind_of(path: Path) -> str:
    return Path(path.name.removesuffix(".zstd")).suffix.lower()


def open_photo(path: Path) -> CompressedPicture:
    return CompressedPicture(read_bytes(path, _MOST_MB), upright=True)


def photo_source(path: Path, yaw_from: str) -> Source:
    """Photos in order of their path, through all subfolders but the hidden ones."""
    if path.is_file():
        return Source([path], 1, _photos(path.parent, [path], [], yaw_from))
    photos: list[Path] = []
    skipped: list[Skipped] = []
    left_out: Counter[str] = Counter()

    def on_error(error: OSError) -> None:
        skipped.append(Skipped(os.path.relpath(error.filename, path), f"{error.strerror}"))

    for folder, names in walk(path, on_error):
        own = [folder / name for name in names if Path(name).suffix.lower() in PHOTO_SUFFIXES]
        if holds_thumbnails(folder, path):
            left_out["thumbnails"] += len(own)
            continue
        photos += own
        stems = {photo.stem.lower() for photo in own}
        for other in map(Path, names):
            if other.suffix.lower() in _VIDEO_SUFFIXES:
                left_out["videos, which each need their own run"] += 1
            elif kind_of(other) in BAG_SUFFIXES:
                left_out["files of a bag; to inspect one, name it"] += 1
            elif other.suffix.lower() in _UNREAD_SUFFIXES and other.stem.lower() not in stems:
                name = str((folder / other).relative_to(path))
                skipped.append(Skipped(name, f"{other.suffix} cannot be read; convert it to JPEG"))
    if not photos:
        kinds = ", ".join(sorted(PHOTO_SUFFIXES))
        raise InputError(f"{path} holds no photos ({kinds}) and is not a rosbag2")
    photos.sort()
    notes = [f"left out {count} {what}" for what, count in left_out.items() if count]
    return Source(
        photos, len(photos) + len(skipped), _photos(path, photos, skipped, yaw_from), notes
    )


def _photos(
    folder: Path, paths: list[Path], skipped: list[Skipped], yaw_from: str
) -> Iterator[Photo | Skipped]:
    yield from skipped
    for path in paths:
        name = str(path.relative_to(folder))
        try:
            picture, version = open_photo(path), version_of(path)
        except (InputError, OSError) as error:
            yield Skipped(name, str(error))
        else:
            yield Photo(picture, name, version=version, **vars(read_tags(picture, yaw_from)))
