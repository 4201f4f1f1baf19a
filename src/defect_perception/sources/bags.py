"""A rosbag2, read without ROS."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from rosbags.typesys import Stores, get_typestore

from defect_perception.errors import InputError
from defect_perception.files import version_of
from defect_perception.geometry.poses import Fix
from defect_perception.sources.bag_files import BagFiles, Damage, Stored, Topic
from defect_perception.sources.messages import IMAGES, READINGS, frame_from
from defect_perception.sources.source import Event, Skipped, Source

# MAVROS has several topics of each type. These are the fused ones that we want.
_PREFERRED_ENDINGS = {"fix": "/global_position/global", "imu": "/imu/data"}
# Other things have these types too, and a wrong one would look right.
_MUST_BE_IN_THE_NAME = ("gimbal", "field_of_view", "time_reference")
_OUR_OUTPUTS = re.compile(r"(^|/)(overlay(/\w+)?|depth/(relative|image|camera_info)|alerts/fix)$")
_IDENTIFYING_MESSAGES, _IDENTIFYING_FRAMES = 2000, 20


def bag_source(path: Path, chosen: Mapping[str, str], with_frames: bool = True) -> Source:
    """`chosen` maps our topic names to the bag's, where its types leave a doubt."""
    if unknown := set(chosen) - {"image", *READINGS}:
        raise InputError(f"--topic takes image, {', '.join(READINGS)}, not {', '.join(unknown)}")
    bag = BagFiles(path)
    filled = [topic for topic, count in bag.counts.items() if count]

    image = _choose("image", IMAGES.values(), filled, chosen, "") if with_frames else ""
    if image is None:
        raise InputError(f"the bag has no camera topic; it has {_listing(bag.counts)}")
    roles = {image: "image"}
    camera = _namespace(image)
    for role, (kind, _) in READINGS.items():
        is_of_use = with_frames or role != "camera_info"
        if is_of_use and (topic := _choose(role, [kind], filled, chosen, camera)):
            roles[topic] = role
            if role == "camera_info" and role not in chosen:
                _check_is_of(camera, topic, filled)
    count = sum(count for topic, count in bag.counts.items() if topic.name == image)
    return Source(bag.files, count, _events(bag, roles), identity=_identity(bag, roles))


def _identity(bag: BagFiles, roles: dict[str, str]) -> str:
    """The chosen topics, and their first readings, which a sample of the bytes would miss."""
    digest, frames = hashlib.sha256(ascii(roles).encode()), 0
    for stored in islice(bag.messages(roles), _IDENTIFYING_MESSAGES):
        if isinstance(stored, Stored) and roles[stored.topic.name] != "image":
            digest.update(stored.data)
        elif (frames := frames + 1) > _IDENTIFYING_FRAMES:
            break
    return digest.hexdigest()


def raw_messages(path: Path) -> Iterator[tuple[str, float, bytes]]:
    """Each message's topic without its leading slash, its time in the bag, and its CDR bytes."""
    for stored in BagFiles(path).messages():
        if isinstance(stored, Stored):
            yield stored.topic.name.lstrip("/"), stored.recorded_ns * 1e-9, bytes(stored.data)


def _choose(
    role: str, kinds: Collection[str], filled: list[Topic], chosen: Mapping[str, str], camera: str
) -> str | None:
    offered = [topic for topic in filled if topic.kind in kinds]
    topics = {topic.name for topic in offered}
    if role in chosen:
        wanted = "/" + chosen[role].lstrip("/")
        if found := topics & {wanted, wanted[1:]}:
            return found.pop()
        raise InputError(f"the bag has no {role} topic {wanted}; it has {_listing(filled)}")
    topics = {t for t in topics if role in t or role not in _MUST_BE_IN_THE_NAME}
    topics -= {f"{topic}/compressed" for topic in topics}
    topics = {topic for topic in topics if not _OUR_OUTPUTS.search(topic)}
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


def _namespace(topic: str) -> str:
    return topic.removesuffix("/compressed").rpartition("/")[0]


def _check_is_of(camera: str, calibration: str, filled: list[Topic]) -> None:
    images = (topic.name for topic in filled if topic.kind in IMAGES.values())
    others = {_namespace(name) for name in images if not _OUR_OUTPUTS.search(name)}
    if _namespace(calibration) in others - {camera, ""}:
        raise InputError(
            f"{calibration} is another camera's, and the bag has none for {camera or '/'}; give "
            f"--topic camera_info={calibration}, with --calibration-file unless the two are alike"
        )


def _listing(topics: Collection[Topic]) -> str:
    return ", ".join(sorted(f"{name} ({kind})" for name, kind in topics)) or "none"


def _events(bag: BagFiles, roles: dict[str, str]) -> Iterator[Event]:
    types, version = get_typestore(Stores.ROS2_JAZZY), version_of(*bag.files)
    index, fix_stamp = 0, None
    for stored in bag.messages(roles):
        if isinstance(stored, Damage):
            yield Skipped(f"{stored.file}, after frame {index}", stored.reason)
            continue
        name, kind = stored.topic
        role, source = roles[name], f"{name}#{index}"
        index += role == "image"
        try:
            message = types.deserialize_cdr(stored.data, kind)
            if role == "image":
                yield replace(frame_from(message, source), version=version, fix_stamp=fix_stamp)
            else:
                yield (reading := READINGS[role][1](message))
                fix_stamp = reading.stamp if isinstance(reading, Fix) else fix_stamp
        except Exception as error:  # One bad message must not end the flight.
            yield Skipped(source, str(error) or "the message is malformed")
