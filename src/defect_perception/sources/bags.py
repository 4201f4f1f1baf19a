"""A rosbag2, read without ROS."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

from defect_perception.errors import InputError
from defect_perception.sources.messages import IMAGES, READINGS, frame_from
from defect_perception.sources.source import Event, Skipped, Source

# MAVROS has several topics of each type. These are the fused ones that we want.
_PREFERRED_ENDINGS = {"fix": "/global_position/global", "imu": "/imu/data"}


def bag_source(path: Path, chosen: Mapping[str, str]) -> Source:
    """`chosen` maps our topic names to the bag's, where its types leave a doubt."""
    if unknown := set(chosen) - {"image", *READINGS}:
        raise InputError(f"--topic takes image, {', '.join(READINGS)}, not {', '.join(unknown)}")
    reader = _open(path)
    filled = [connection for connection in reader.connections if connection.msgcount]

    image = _choose("image", list(IMAGES.values()), filled, chosen, "")
    if image is None:
        raise InputError(f"the bag has no camera topic; it has {_listing(reader.connections)}")
    roles = {image: "image"}
    camera = image.removesuffix("/compressed").rpartition("/")[0]
    for role, (kind, _) in READINGS.items():
        if topic := _choose(role, [kind], filled, chosen, camera):
            roles[topic] = role
    count = sum(connection.msgcount for connection in filled if connection.topic == image)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return Source(files, count, _events(reader, roles))


def raw_messages(path: Path) -> Iterator[tuple[str, float, bytes]]:
    """Each message's topic without its leading slash, its time in the bag, and its CDR bytes."""
    with closing(_open(path)) as reader:
        for connection, recorded_ns, data in reader.messages():
            yield connection.topic.lstrip("/"), recorded_ns * 1e-9, bytes(data)


def _open(path: Path) -> Reader:
    try:
        reader = Reader(path)
        reader.open()
    except Exception as error:  # Its storage libraries each raise their own kinds.
        raise InputError(f"cannot read the bag {path}: {error}") from error
    return reader


def _choose(
    role: str, kinds: list[str], filled: list[Connection], chosen: Mapping[str, str], camera: str
) -> str | None:
    offered = [connection for connection in filled if connection.msgtype in kinds]
    topics = {connection.topic for connection in offered}
    if role in chosen:
        wanted = "/" + chosen[role].lstrip("/")
        if found := topics & {wanted, wanted[1:]}:
            return found.pop()
        raise InputError(f"the bag has no {role} topic {wanted}; it has {_listing(filled)}")
    if role == "gimbal":  # Other things are quaternions too, and a wrong one would look right.
        topics = {topic for topic in topics if "gimbal" in topic}
    topics -= {f"{topic}/compressed" for topic in topics}
    if len(topics) > 1 and role != "image":
        ending = _PREFERRED_ENDINGS.get(role, f"{camera}/{role}")
        topics = {
            t for t in topics if t in (f"{camera}/{role}", f"/{role}") or t.endswith(ending)
        } or topics
    if len(topics) > 1:
        raise InputError(
            f"the bag has several {role} topics: {_listing(offered)}; "
            f"choose one with --topic {role}=NAME"
        )
    return next(iter(topics), None)


def _listing(connections: Sequence[Connection]) -> str:
    return ", ".join(sorted({f"{each.topic} ({each.msgtype})" for each in connections})) or "none"


def _events(reader: Reader, roles: dict[str, str]) -> Iterator[Event]:
    types = get_typestore(Stores.ROS2_JAZZY)
    connections = [connection for connection in reader.connections if connection.topic in roles]
    index = 0
    with closing(reader):
        try:
            for connection, _, data in reader.messages(connections):
                role, source = roles[connection.topic], f"{connection.topic}#{index}"
                index += role == "image"
                try:
                    message = types.deserialize_cdr(data, connection.msgtype)
                    yield (
                        frame_from(message, source)
                        if role == "image"
                        else READINGS[role][1](message)
                    )
                except Exception as error:  # One bad message must not end the flight.
                    yield Skipped(source, str(error) or "the message is malformed")
        except Exception as error:  # What came before the damage still counts.
            yield Skipped(f"after frame {index}", f"the bag is damaged: {error}")
