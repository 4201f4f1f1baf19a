"""Walks a folder as a camera, a laptop and a NAS have left it."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from defect_perception.files import DEPTH_MARKER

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
