"""The poses in an ArduPilot log."""

import io
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from pymavlink import DFReader

from defect_perception.clocks import utc_of_gps
from defect_perception.errors import InputError
from defect_perception.files import read_bytes
from defect_perception.geometry import rotations
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.geoid import geoid_height
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude, GpsTime, is_on_earth
from defect_perception.geometry.readings import Telemetered

_MOST_MB = 1000
_HEAD, _TEXT = b"\xa3\x95", b"FMT,"
_FORMAT, _FORMAT_BYTES, _PAGE_BYTES = 0x80, 89, 528
_KINDS = {"GPS", "GPA", "POS", "ATT", "MNT"}
_FIX_3D, _SHORTEST_STEP_S, _LEAST_SIGMA_M = 3, 0.019, 0.02


def read_dataflash(path: Path, on_damage: Callable[[str], None]) -> list[Telemetered]:
    """Stamps count from the boot. The first reading gives UTC, if the GPS had it."""
    start = read_bytes(path, _MOST_MB, first=4)
    if not start.startswith((_HEAD, _TEXT)):
        raise InputError(f"{path} is not an ArduPilot log")
    readings: list[Telemetered] = []
    offsets: list[float] = []
    try:
        with tempfile.NamedTemporaryFile() as sound, redirect_stdout(io.StringIO()):
            if start == _TEXT:
                log = DFReader.DFReader_text(str(path))
            else:
                sound.writelines(_sound_records(read_bytes(path, _MOST_MB), on_damage))
                sound.flush()
                log = DFReader.DFReader_binary(sound.name)
            with closing(log):
                for each in _readings(iter(lambda: log.recv_match(type=_KINDS), None)):
                    if isinstance(each, GpsTime):
                        offsets.append(each.utc - each.stamp)
                    else:
                        readings.append(each)
    except Exception as error:  # It raises many kinds.
        if not readings:
            raise InputError(f"{path} is not an ArduPilot log that can be read: {error}") from error
        on_damage(f"its end cannot be read ({error})")
    return [GpsTime(0.0, median(offsets)), *readings] if offsets else readings


def _sound_records(data: bytes, on_damage: Callable[[str], None]) -> Iterator[bytes]:
    """Of the kinds that are needed. pymavlink would silently stop at the first damage."""
    lengths, wanted, at, junk = {_FORMAT: _FORMAT_BYTES}, set(), 0, 0
    while at + 3 <= len(data):
        end = at + lengths.get(kind := data[at + 2], 0)
        is_followed = data.startswith(_HEAD, end) or len(data) - _PAGE_BYTES < end <= len(data)
        if not (end > at and is_followed and data.startswith(_HEAD, at)):
            if (following := data.find(_HEAD, at + 1)) < 0:  # Logs end in padding.
                break
            junk, at = junk + (following - at) * (following < len(data) - _PAGE_BYTES), following
            continue
        if kind == _FORMAT and data[at + 3] not in lengths:
            lengths[data[at + 3]] = max(data[at + 4], 3)
            if data[at + 5 : at + 9].rstrip(b"\0").decode(errors="replace") in _KINDS:
                wanted.add(data[at + 3])
                yield data[at:end]
        elif kind in wanted:
            yield data[at:end]
        at = end
    if junk:
        on_damage(f"{junk} of its bytes are damaged")


def _readings(messages: Iterator[Any]) -> Iterator[Telemetered]:
    has_fix, sigma_m, sea_level_m, heading, turned_at = False, None, None, math.nan, 0.0
    for message in messages:
        kind, stamp = message.get_type(), message.TimeUS / 1e6
        if getattr(message, "I", 0):  # A second receiver, or a second gimbal.
            continue
        if kind == "GPS":
            if (has_fix := message.Status >= _FIX_3D) and message.GWk:
                yield GpsTime(stamp, utc_of_gps(message.GWk, message.GMS / 1000))
        elif kind == "GPA":
            stated = getattr(message, "HAcc", 0), getattr(message, "VAcc", 0)
            sigma, sigma_up = (max(each, _LEAST_SIGMA_M) for each in stated)
            sigma_m = (sigma, sigma_up) if min(stated) > 0 else None
        elif kind == "POS":
            # The first position may be logged before the first fix that led to it.
            if is_on_earth(place := Geodetic(message.Lat, message.Lng, message.Alt)) and (
                has_fix or sea_level_m is None
            ):
                sea_level_m = sea_level_m or geoid_height(*place[:2])
                yield Fix(stamp, place._replace(height=place.height + sea_level_m), sigma_m)
        elif kind == "ATT":
            heading = message.Yaw
            if abs(stamp - turned_at) > _SHORTEST_STEP_S:
                turned_at = stamp
                yield from _attitude(BodyAttitude, stamp, message.Roll, message.Pitch, heading)
        else:  # What the gimbal does not report is NaN.
            yaw = message.YawE if math.isfinite(message.YawE) else heading + message.YawB
            yield from _attitude(GimbalAttitude, stamp, message.Roll, message.Pitch, yaw)


def _attitude(
    kind: type[BodyAttitude] | type[GimbalAttitude], stamp: float, *angles: float
) -> Iterator[Telemetered]:
    if math.isfinite(sum(angles)):
        yield kind(stamp, rotations.to_quaternion(rotations.from_aviation_angles(*angles)))
    else:  # It still says that there is a gimbal.
        yield kind(stamp, np.zeros(4))
