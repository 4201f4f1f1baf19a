"""Walks a folder as a camera, a laptop and a NAS have left it."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from defect_perception.files import DEPTH_MARKER
from defect_perception.sources.source import Skipped

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"}
BAG_SUFFIXES = {".mcap", ".db3", ".bag"}
_UNREAD_SUFFIXES = {
    *(".dng", ".arw", ".cr2", ".cr3", ".nef", ".raf", ".rw2", ".iiq", ".orf", ".3fr", ".pef"),
    *(".srw", ".gpr", ".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2"),
}
_VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv", ".avi", ".mts", ".m2ts", ".m4v", ".webm", ".mpg", ".wmv"}
_SCREEN_RECORDING = re.compile(r"DJI_.*_(S|SCRN)", re.IGNORECASE)
_DATAFLASH = re.compile(r"[\d -]+\.bin", re.IGNORECASE)
_THUMBNAIL_FOLDERS = {"thm", "thmbnl", "thumb", "thumbs", "thumbnail", "thumbnails", "@eadir"}
_SYSTEM_FOLDERS = {"__macosx", "$recycle.bin", "system volume information", "lost+found"}


def walk(
    root: Path, on_error: Callable[[OSError], None] | None = None
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder once, with its files in order, and without what is hidden or is our depth."""
    visited = set()
    for folder, folders, names in os.walk(root, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(folder)) in visited or DEPTH_MARKER in names:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(f for f in folders if f[0] != "." and f.lower() not in _SYSTEM_FOLDERS)
        yield Path(folder), sorted(name for name in names if name[0] != ".")


def holds_thumbnails(folder: Path, root: Path) -> bool:
    return any(part.lower() in _THUMBNAIL_FOLDERS for part in folder.relative_to(root).parts)


@dataclass
class Card:
    """Its files, sorted by what they are."""

    root: Path
    photos: list[Path] = field(default_factory=list)
    videos: list[Path] = field(default_factory=list)
    marks: list[Path] = field(default_factory=list)
    logs: list[Path] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(self.root))


def kind_of(path: Path) -> str:
    return Path(path.name.removesuffix(".zstd")).suffix.lower()


def read_card(path: Path) -> Card:
    """A folder through all its subfolders but the hidden ones; or one photo or video."""
    if not path.is_dir():
        if path.suffix.lower() not in PHOTO_SUFFIXES:
            return Card(path.parent, videos=[path])
        return Card(path.parent, [path], marks=sorted(path.parent.glob("[!.]*.[mM][rR][kK]")))
    card = Card(path)

    def on_error(error: OSError) -> None:
        card.skipped.append(Skipped(os.path.relpath(error.filename, path), f"{error.strerror}"))

    for folder, names in walk(path, on_error):
        files = [folder / name for name in names]
        photos = [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]
        if holds_thumbnails(folder, path):
            card.left_out["thumbnails"] += len(photos)
            continue
        card.photos += photos
        stems = {photo.stem.lower() for photo in photos}
        for file in files:
            suffix = file.suffix.lower()
            if suffix in _VIDEO_SUFFIXES and _SCREEN_RECORDING.fullmatch(file.stem):
                card.left_out["recordings of the pilot's screen"] += 1
            elif suffix in _VIDEO_SUFFIXES:
                card.videos.append(file)
            elif suffix == ".mrk":
                card.marks.append(file)
            elif suffix in (".tlog", ".ulg", ".csv") or _DATAFLASH.fullmatch(file.name):
                card.logs.append(file)
            elif kind_of(file) in BAG_SUFFIXES:
                card.left_out["files of a bag; to inspect one, name it"] += 1
            elif suffix in _UNREAD_SUFFIXES and file.stem.lower() not in stems:
                reason = f"{file.suffix} cannot be read; convert it to JPEG"
                card.skipped.append(Skipped(card.name_of(file), reason))
    card.photos.sort()
    card.videos.sort()
    return card
