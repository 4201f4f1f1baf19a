"""The messages in a bag's files, also where a power cut has left no metadata and no index."""

import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import zstandard
from mcap.reader import SeekingReader
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader
from rosbags import rosbag1
from rosbags.interfaces import MessageDefinitionFormat
from rosbags.rosbag2 import Reader

from defect_perception.errors import InputError
from defect_perception.files import read_text

_STORAGE = re.compile(r"([^.].*?)(?:_(\d+))?\.(mcap|db3|bag)(\.zstd)?", re.IGNORECASE)
_ZSTD = b"\x28\xb5\x2f\xfd"  # No CDR message begins so.
_MOST_MESSAGE_BYTES = 1 << 29


class Topic(NamedTuple):
    name: str
    kind: str


class Stored(NamedTuple):
    topic: Topic
    recorded_ns: int
    data: bytes  # In CDR, or as ROS 1 serialises it.


class Damage(NamedTuple):
    file: str
    reason: str


def storage_files(path: Path) -> dict[int, Path]:
    """By their number in the recording. A file that was being compressed is there twice."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    files = list(path.iterdir()) if path.is_dir() else [path]
    parts: dict[int, Path] = {}
    for file in sorted(files, reverse=True):
        if match := _STORAGE.fullmatch(file.name):
            parts[int(match[2] or 0)] = file
    names = {match[1] for file in files if (match := _STORAGE.fullmatch(file.name))}
    if len(names) > 1:
        raise InputError(f"{path} holds several recordings: {', '.join(sorted(names))}; give one")
    return dict(sorted(parts.items()))


class BagFiles:
    def __init__(self, path: Path) -> None:
        parts = storage_files(path)
        self.files = list(parts.values())
        self.counts: Counter[Topic] = Counter()
        self.definitions: dict[str, str] = {}  # Of its types, where it has them as .msg text.
        self.is_ros1 = any(map(_is_ros1, self.files))
        self._scratch = tempfile.TemporaryDirectory()
        self._plain = [self._readable(file) for file in self.files]
        gaps = [f"part {a + 1}" for a, b in pairwise(parts) if b > a + 1]
        self._missing = _missing(path, self.files) or gaps
        faults = []
        for file in self._plain:
            try:
                self._count(file)
            except Exception as error:  # Each storage library raises its own kinds.
                faults.append(f"{file.name}: {str(error) or 'it is cut off'}")
        if not self.counts:
            raise InputError(f"cannot read the bag {path}: {(faults or ['it has no messages'])[0]}")

    def messages(self, names: Collection[str] | None = None) -> Iterator[Stored | Damage]:
        """Of these topics, or of all. What came before a file's damage still counts."""
        yield from (Damage(name, "this part of the bag is missing") for name in self._missing)
        for file in self._plain:
            try:
                for topic, recorded_ns, data in _read(file, names):
                    if data[:4] == _ZSTD and not self.is_ros1:
                        data = zstandard.decompress(data, _MOST_MESSAGE_BYTES)
                    yield Stored(topic, recorded_ns, data)
            except Exception as error:
                yield Damage(file.name, f"it is damaged or cut off ({error!r})")

    def _count(self, file: Path) -> None:
        if reader := _indexed(file):
            with closing(reader):
                for each in reader.connections:  # ROS 1 has one for each publisher.
                    self.counts[Topic(each.topic, each.msgtype)] += each.msgcount
                    if each.msgdef.format == MessageDefinitionFormat.MSG:
                        self.definitions[each.msgtype] = each.msgdef.data
        else:
            self.counts.update(stored.topic for stored in _read(file, None))

    def _readable(self, file: Path) -> Path:
        """A copy, if it is compressed, or if a power cut has left its end in SQLite's log."""
        if (log := file.with_name(f"{file.name}-wal")).is_file() and log.stat().st_size:
            copy, _ = (
                Path(shutil.copyfile(x, f"{self._scratch.name}/{x.name}")) for x in (file, log)
            )
            with suppress(sqlite3.Error), closing(sqlite3.connect(copy)) as db:
                db.execute("PRAGMA journal_mode = DELETE")
            return copy
        if file.suffix != ".zstd":
            return file
        plain = Path(self._scratch.name, file.stem)
        with plain.open("wb") as out, zstandard.open(file) as packed, suppress(zstandard.ZstdError):
            shutil.copyfileobj(packed, out)  # Reading the rest reports that it is cut off.
        return plain


def _missing(path: Path, files: list[Path]) -> list[str]:
    with suppress(InputError):
        listed = re.findall(r"[\w.-]+\.(?:mcap|db3)", read_text(path / "metadata.yaml", 10))
        names = [file.name for file in files]
        return sorted({name for name in listed if not any(name in own for own in names)})
    return []


def _is_ros1(file: Path) -> bool:
    return file.suffix.lower() == ".bag"


def _indexed(file: Path) -> Reader | rosbag1.Reader | None:
    if _is_ros1(file):  # Its errors say when it needs `rosbag reindex`.
        (old := rosbag1.Reader(file)).open()
        return old
    with suppress(Exception):
        if file.suffix.lower() == ".mcap" and not _has_message_index(file):
            return None
        (reader := Reader(file)).open()
        return reader
    return None


def _has_message_index(file: Path) -> bool:
    """`ros2 bag record` writes none with its `fastwrite` preset."""
    with file.open("rb") as stream:
        summary = SeekingReader(stream).get_summary()
    return any(chunk.message_index_offsets for chunk in (summary.chunk_indexes if summary else ()))


def _read(file: Path, names: Collection[str] | None) -> Iterator[Stored]:
    if reader := _indexed(file):
        with closing(reader):
            wanted = [each for each in reader.connections if names is None or each.topic in names]
            for connection, recorded_ns, data in reader.messages(wanted) if wanted else ():
                yield Stored(Topic(connection.topic, connection.msgtype), recorded_ns, data)
    else:
        salvaged = _salvage_mcap(file) if file.suffix.lower() == ".mcap" else _salvage_sqlite(file)
        yield from (each for each in salvaged if names is None or each.topic.name in names)


def _salvage_mcap(file: Path) -> Iterator[Stored]:
    kinds: dict[int, str] = {}
    topics: dict[int, Topic] = {}
    with file.open("rb") as stream:
        for record in StreamReader(stream, record_size_limit=_MOST_MESSAGE_BYTES).records:
            if isinstance(record, Schema):
                kinds[record.id] = record.name
            elif isinstance(record, Channel):
                topics[record.id] = Topic(record.topic, kinds.get(record.schema_id, ""))
            elif isinstance(record, Message):
                yield Stored(topics[record.channel_id], record.log_time, record.data)


def _salvage_sqlite(file: Path) -> Iterator[Stored]:
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?immutable=1", uri=True)) as db:
        # Lets it read a file that is shorter than it says.
        db.execute("PRAGMA writable_schema = ON")
        topics = {
            row[0]: Topic(*row[1:]) for row in db.execute("SELECT id, name, type FROM topics")
        }
        for topic, recorded_ns, data in db.execute(
            "SELECT topic_id, timestamp, data FROM messages"
        ):
            yield Stored(topics[topic], recorded_ns, data)
