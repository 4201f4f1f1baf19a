"""The poses in a ground station's telemetry log."""

from collections.abc import Iterator
from pathlib import Path

from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.telemetry import Telemetry
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.files import read_bytes
from defect_perception.geometry.readings import Telemetered

_MOST_MB, _MOST_JUNK_BYTES = 300, 2_000_000
_STAMP_BYTES, _SIGNATURE_BYTES = 8, mavlink.MAVLINK_SIGNATURE_BLOCK_LEN
_FRAMING_BYTES = {mavlink.PROTOCOL_MARKER_V1: 8, mavlink.PROTOCOL_MARKER_V2: 12}


def read_tlog(path: Path) -> Iterator[Telemetered]:
    """Of the first aircraft in it. Each packet follows its time of arrival, in microseconds."""
    data, at = read_bytes(path, _MOST_MB), _STAMP_BYTES
    codec, vehicle, telemetry = mavlink.MAVLink(None), Vehicle(0), Telemetry("auto")
    last_sound = 0
    while at + 3 < len(data) and at - last_sound < _MOST_JUNK_BYTES:
        if (marker := data[at]) not in _FRAMING_BYTES:
            at += 1
            continue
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
        arrival = int.from_bytes(data[at - _STAMP_BYTES : at], "big") * 1e-6
        at = last_sound = end + _STAMP_BYTES
        if message.get_type() == "HEARTBEAT":
            vehicle.on_heartbeat(message, arrival)
        elif vehicle.is_source_of(message) and (reading := telemetry.read(message, arrival)):
            yield reading
