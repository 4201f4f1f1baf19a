"""A bag of ROS 2 or ROS 1, read without ROS."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from defect_perception.errors import InputError
from defect_perception.files import version_of
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude
from defect_perception.sources import gimbal_topics
from defect_perception.sources.bag_files import BagFiles, Damage, Stored, Topic
from defect_perception.sources.messages import IMAGES, READINGS, frame_from
from defect_perception.sources.source import Event, Skipped, Source

# MAVROS and DJI have several topics of each type. These are the fused ones, the best first.
_PREFERRED_ENDINGS = {
    "fix": ("/global_position/global", "/gps_position_fused", "/gps_position"),
    "imu": ("/imu/data",),
}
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
        if role == "gimbal" and (topic := _drivers_gimbal(filled, chosen)):
            roles[topic] = role
        elif is_of_use and (topic := _choose(role, [kind], filled, chosen, camera)):
            roles[topic] = role
            if role == "camera_info" and role not in chosen:
                _check_is_of(camera, topic, filled)
    count = sum(count for topic, count in bag.counts.items() if topic.name == image)
    used = ", ".join(f"{role} from {name}" for name, role in roles.items() if name)
    events, notes = _events(bag, roles), []
    unread = [x for x in filled if gimbal_topics.looks_like_a_gimbal(x) and x.name not in roles]
    if unread and "gimbal" not in roles.values():
        # The camera must not pass for a fixed one.
        events = chain([GimbalAttitude.unknown(0.0)], events)
        notes.append(
            f"the gimbal's topic {_listing(unread)} is not used, as its units and frame are not "
            f"known; publish it as {READINGS['gimbal'][0]}, or give --camera-mount fixed"
        )
    contents = [f"a bag of {count} frames: {used}"]
    return Source(
        bag.files, count, events, notes, _identity(bag, roles), contents, camera_topic=image
    )


def _drivers_gimbal(filled: list[Topic], chosen: Mapping[str, str]) -> str | None:
    """The best topic of a known driver, unless the bag has one in the node's own form."""
    ranks = {x.name: rank for x in filled if (rank := gimbal_topics.rank_of(x)) is not None}
    if "gimbal" in chosen:
        return next((x for x in ranks if x.lstrip("/") == chosen["gimbal"].lstrip("/")), None)
    if any(kind == READINGS["gimbal"][0] and "gimbal" in name for name, kind in filled):
        return None
    best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    if len(best) > 1:
        raise InputError(
            f"the bag has several gimbal topics: {', '.join(best)}; "
            "choose one with --topic gimbal=NAME"
        )
    return best[0] if best else None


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
        endings = _PREFERRED_ENDINGS.get(role, (f"{camera}/{role}",))
        own = topics & {f"{camera}/{role}", f"/{role}"}
        preferred = ({t for t in topics if t.endswith(ending)} for ending in endings)
        topics = own | next(filter(None, preferred), set()) or topics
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


def _types_of(bag: BagFiles) -> Typestore:
    types, kind = get_typestore(Stores.ROS2_JAZZY), gimbal_topics.MAVROS_STATUS
    if any(topic.kind == kind for topic in bag.counts):
        own = get_types_from_msg(gimbal_topics.MAVROS_STATUS_FIELDS, kind)
        with suppress(KeyError, TypesysError):  # Later releases may have more fields.
            own = get_types_from_msg(bag.definitions[kind], kind)
        types.register({kind: own[kind]})
    return types


def _events(bag: BagFiles, roles: dict[str, str]) -> Iterator[Event]:
    types, version = _types_of(bag), version_of(*bag.files)
    index, fix_stamp, body = 0, None, None
    for stored in bag.messages(roles):
        if isinstance(stored, Damage):
            yield Skipped(f"{stored.file}, after frame {index}", stored.reason)
            continue
        name, kind = stored.topic
        role, source = roles[name], f"{name}#{index}"
        index += role == "image"
        try:
            data = types.ros1_to_cdr(stored.data, kind) if bag.is_ros1 else stored.data
            message = types.deserialize_cdr(data, kind)
            if role == "image":
                yield replace(frame_from(message, source), version=version, fix_stamp=fix_stamp)
            elif role == "gimbal" and (rank := gimbal_topics.rank_of(stored.topic)) is not None:
                yield gimbal_topics.driver_attitude(rank, message, stored.recorded_ns * 1e-9, body)
            else:
                yield (reading := READINGS[role][1](message))
                fix_stamp = reading.stamp if isinstance(reading, Fix) else fix_stamp
                body = reading if isinstance(reading, BodyAttitude) else body
        except Exception as error:  # One bad message must not end the flight.
            yield Skipped(source, str(error) or "the message is malformed", is_a_photo=False)
