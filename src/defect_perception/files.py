"""Reading the files that users write, and writing ours."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from defect_perception.errors import InputError

DEPTH_MARKER = ".depth-maps"  # In a folder whose pictures we wrote, and that are no photos.
MOST_LABEL_MB = 200
UNREADABLE = "\ufffd"
_MOST_YAML_MB, _MOST_YAML_DEPTH = 0.1, 20


def check_size(path: Path, most_mb: float) -> None:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if size > most_mb * 1e6:
        raise InputError(f"{path} has {size / 1e6:.1f} MB; the limit is {most_mb:g}")
    if not path.is_file():
        raise InputError(f"{path} is not a file")


def read_bytes(path: Path, most_mb: float, first: int = -1) -> bytes:
    """All of them, or only the `first` so many."""
    check_size(path, most_mb)
    try:
        with path.open("rb") as file:
            return file.read(first)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def version_of(*paths: Path) -> str:
    """Changes if a file is replaced or written to."""
    return " ".join(f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in map(os.stat, paths))


def read_text(path: Path, most_mb: float, errors: str = "strict") -> str:
    """Any form of Unicode. A legacy code page cannot be told from another, so its letters are
    refused; or, with `errors="replace"`, become UNREADABLE, for where few of them matter.
    """
    data = read_bytes(path, most_mb)
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeError as error:
        raise InputError(f"{path} is not Unicode text; save it as UTF-8 ({error})") from error


def unpacked_names(path: Path, most_mb: float) -> list[str]:
    """What a zip holds. The limit applies to it unpacked."""
    check_size(path, most_mb)
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not what its name says: {error}") from error
    if (size := sum(entry.file_size for entry in entries)) > most_mb * 1e6:
        raise InputError(f"{path} unpacks to {size / 1e6:.1f} MB; the limit is {most_mb:g}")
    return [entry.filename for entry in entries if not entry.filename.startswith("__MACOSX")]


def read_yaml(path: Path) -> Any:
    """The plain loader takes the last of two equal keys, reads 045 as 37, and crawls if nested."""
    text = read_text(path, _MOST_YAML_MB)
    try:
        depth = 0
        for event in yaml.parse(text):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MOST_YAML_DEPTH:
                raise InputError(f"{path} is nested over {_MOST_YAML_DEPTH} deep")
        return yaml.load(text, _StrictLoader)
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may be a secret.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not YAML: {error}") from error


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{name} is given twice", key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        if type(value) is int and node.value.lstrip("+-").isdecimal() and int(node.value) != value:
            problem = f"{node.value} is octal for {value}; drop the leading 0, or quote it"
            raise yaml.MarkedYAMLError(None, None, problem, node.start_mark)
        return value


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` if the block succeeds. So a crash
    leaves the old version or the new, never a part.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
