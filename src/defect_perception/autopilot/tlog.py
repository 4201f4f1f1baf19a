"""The poses in a ground station's telemetry log."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.telemetry import Telemetry
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.files import read_bytes
from defect_perception.geometry.readings import Telemetered

_MOST_MB = 300
_MOST_NOISE_BYTES = 10_000  # A radio link spoils a few packets in any log.
# The time before a packet begins so until the year 2041, which finds the next one quickly.
_BEFORE_A_PACKET = re.compile(rb"\0[\0-\7].{6}(?=[\xfd\xfe]..)", re.DOTALL)
_STAMP_BYTES, _SIGNATURE_BYTES = 8, mavlink.MAVLINK_SIGNATURE_BLOCK_LEN
_FRAMING_BYTES = {mavlink.PROTOCOL_MARKER_V1: 8, mavlink.PROTOCOL_MARKER_V2: 12}


def read_tlog(
    path: Path, on_damage: Callable[[str], None] = lambda _: None
) -> Iterator[Telemetered]:
    """Of the first aircraft in it. Each packet follows its time of arrival, in microseconds."""
    data, at = read_bytes(path, _MOST_MB), _STAMP_BYTES
    codec, vehicle = mavlink.MAVLink(None), Vehicle(0)
    telemetry = Telemetry("auto", vehicle)
    last_sound = 0
    while match := _BEFORE_A_PACKET.search(data, at - _STAMP_BYTES):
        marker = data[at := match.end()]
        is_signed = marker == mavlink.PROTOCOL_MARKER_V2 and data[at + 2] & 1
        end = at + data[at + 1] + _FRAMING_BYTES[marker] + _SIGNATURE_BYTES * is_signed
        try:
            message = codec.decode(bytearray(data[at:end]))
        except mavlink.MAVError:  # pymavlink's own reader loses its place at a corrupt packet.
            at += 1
            continue
        if message.get_type().startswith("UNKNOWN"):  # Its checksum cannot be checked.
            at += 1
            continue
        _report_junk(last_sound, at, on_damage)
        arrival = int.from_bytes(data[at - _STAMP_BYTES : at], "big") * 1e-6
        at = last_sound = end + _STAMP_BYTES
        vehicle.on_message(message, arrival)
        if vehicle.is_source_of(message) and (reading := telemetry.read(message, arrival)):
            yield reading
    _report_junk(last_sound, len(data), on_damage)


def _report_junk(start: int, end: int, on_damage: Callable[[str], None]) -> None:
    if end - start > _MOST_NOISE_BYTES:
        on_damage(f"{end - start} bytes from byte {start} on are not MAVLink")
