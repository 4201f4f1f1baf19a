"""The files of a data set, and which photo a name in a label file means."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from defect_perception.errors import InputError
from defect_perception.sources.card import holds_thumbnails, walk
from defect_perception.sources.photos import PHOTO_SUFFIXES
from defect_perception.training.checkpoint import CHECKPOINT_FILE

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT_NAME = re.compile(
    rf"((obj|instances|annotations|labels|images)[_-])?(?P<split>{'|'.join(_SPLITS)})"
    r"(\d{4}|[_-]?(data|set|images|labels|annotations|coco))?(\.coco)?(\.json|\.txt)?"
)
_MASKS = ("SegmentationClass", "SegmentationObject")
_MOST_FILES = 2_000_000


class Tree:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder")
        self.root = root
        self._files = _files_under(root)
        self.photos = self.with_suffix(*PHOTO_SUFFIXES)
        self.photo_folders = {photo.parent for photo in self.photos}
        self._by_stem = defaultdict(list)
        for photo in self.photos:
            self._by_stem[_plain(photo.stem)].append(photo)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self._files if path.suffix.lower() in suffixes]

    def photo(self, name: str, near: Path) -> Path | None:
        """Tools store paths of other machines, and lay folders out as they like. So among the
        photos of that name, take the one whose folders are most like `name`'s and `near`'s.
        """
        *folders, last = _plain(name).replace("\\", "/").split("/")
        has_suffix = Path(last).suffix in PHOTO_SUFFIXES
        photos = self._by_stem.get(Path(last).stem if has_suffix else last, [])
        if near.parent in self.photo_folders and near.stem == name:
            # Where labels lie beside their photos, a namesake elsewhere is another photo.
            photos = [photo for photo in photos if photo.parent == near.parent]
        if len(photos) < 2:
            return photos[0] if photos else None
        wanted = {*folders, *self._folders(near)}

        def likeness(photo: Path) -> tuple[object, ...]:
            own = self._folders(photo)
            return (
                photo.parent == near.parent and not folders,
                len(wanted & set(own)),
                self.split_of(photo.parent) == self.split_of(near),
                sum(map(str.__eq__, own[::-1], (folders or self._folders(near))[::-1])),
                -len(own),
                _plain(photo.name) == last,
            )

        best, second = sorted(photos, key=likeness, reverse=True)[:2]
        if likeness(best) == likeness(second):
            raise InputError(f"'{name}' may mean {best} or {second}")
        return best

    def split_of(self, path: Path) -> str | None:
        """By the last telling name in a path, such as valid/ or instances_Train.json."""
        for part in reversed(path.relative_to(self.root).parts):
            if named := _SPLIT_NAME.fullmatch(_plain(part)):
                return _SPLITS[named["split"]]
        return None

    def _folders(self, path: Path) -> list[str]:
        return [_plain(part) for part in path.relative_to(self.root).parent.parts]


def _plain(name: str) -> str:
    """macOS decomposes accents in file names, and Windows ignores case."""
    return unicodedata.normalize("NFC", name).casefold()


def _files_under(root: Path) -> list[Path]:
    files: list[Path] = []
    for folder, names in walk(root):
        is_run = CHECKPOINT_FILE in names and folder != root  # It holds pictures, but no photos.
        if not (is_run or folder.name in _MASKS or holds_thumbnails(folder, root)):
            files += [folder / name for name in names]
        if len(files) > _MOST_FILES:
            raise InputError(f"{root} holds over {_MOST_FILES} files")
    return files
