"""A table of where the camera was, and where it looked: your own, or a flight log's export."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from defect_perception.errors import InputError
from defect_perception.geometry import rotations
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.geoid import geoid_height
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude, is_on_earth
from defect_perception.tables import (
    DEGREES,
    LATITUDE,
    LONGITUDE,
    METRES,
    SECONDS,
    Table,
    degrees,
    number,
    plain_name,
    remarks,
)

# A height's column names its datum. The first that a table has is taken.
_HEIGHTS = {
    "ellipsoid": ("ellipsoidal_height_m", "height_above_ellipsoid", "alt_ellipsoid"),
    "sea": ("altitude_amsl_m", "alt_amsl", "altitude_msl", "amsl"),
    "takeoff": (
        *("above_takeoff_m", "height_above_takeoff", "relative_altitude", "relative_alt"),
        *("rel_alt", "OSD.height"),
    ),
    "unknown": ("altitude", "alt", "height", "altitude_above_sealevel"),
}
_ANGLES = {"roll": ("roll",), "pitch": ("pitch",), "heading": ("heading", "yaw")}
_BODY = {angle: (*x, *(f"OSD.{n}" for n in x), f"compass_{angle}") for angle, x in _ANGLES.items()}
_GIMBAL = {
    f"gimbal_{angle}": tuple(
        form.format(n) for form in ("gimbal{}", "camera{}", "gimbal{}raw") for n in x
    )
    for angle, x in _ANGLES.items()
}
_TIME = (
    *("datetime", "time_utc", "utc", "CUSTOM.dateTime", "CUSTOM.updateTime", "time", "timestamp"),
    "time_s",
)
_DATE, _ELAPSED = ("date", "CUSTOM.date"), ("time", "OSD.flyTime")
_OF_LITCHI = ("gimbalPitchRaw", "isTakingPhoto")
_MOMENT = re.compile(
    r"(\d{1,4})([-:/.])(\d\d?)[-:/.](\d{1,4})[T ]+(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?"
    r" ?([AP]M)? ?(Z|UTC|[-+]\d\d:?\d\d)?",
    re.IGNORECASE,
)
_IN_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,\s]\d{3})+")
_MOST_MB = 100


class PoseTable(NamedTuple):
    readings: list[Fix | BodyAttitude | GimbalAttitude]
    datum: str  # What their heights count from.
    is_utc: bool


class _Row(NamedTuple):
    time: float
    is_to_the_minute: bool
    elapsed: float | None
    place: Geodetic
    angles: list[float]


def read_pose_table(path: Path) -> PoseTable:
    table = Table(path, _MOST_MB, lambda names: names & {*LATITUDE} and names & {*LONGITUDE})
    places, datum, angles = _columns(table)
    factors = {name: table.factor(places[name], DEGREES) for name in angles}
    for name in angles:  # Litchi's are in tenths.
        factors[name] /= 10 if plain_name(table.header[places[name]]).endswith("raw") else 1
    factors |= {x: table.factor(places[x], DEGREES, False) for x in ("latitude", "longitude")}
    factors["height"] = table.factor(places["height"], METRES)
    if "elapsed" in places:
        factors["elapsed"] = table.factor(places["elapsed"], SECONDS, is_strict=False)

    rows = []
    needed = "latitude", "longitude", "height", *(x for x in angles if not x.endswith("roll"))
    for row in table.rows(places):
        cells = row.cells
        if all(cells[name].lower() not in ("", "nan") for name in needed):  # Or it has no fix yet.
            with row.at_fault():
                known = {
                    name: _value(name, cells[name], factor)
                    for name, factor in factors.items()
                    if cells[name]
                }
                time = cells["time"]
                if "date" in cells and re.match(r"\d\d?:\d\d", time):
                    time = f"{cells['date'].partition('T')[0]} {time}"
                turn = [known.get("gimbal_" * ("gimbal" in angles[0]) + x, 0.0) for x in _ANGLES]
                rows.append(_Row(*_time(time), known.get("elapsed"), _place(known, datum), turn))

    if rows and (rows[0].time, rows[0].elapsed or 0) > (rows[-1].time, rows[-1].elapsed or 0):
        rows.reverse()
    kind = GimbalAttitude if "gimbal" in angles[0] else BodyAttitude
    # An aircraft whose gimbal does not report fills all three columns with 0.
    is_reported = len(angles) < len(_ANGLES) or any(any(row.angles) for row in rows)
    readings: list[Fix | BodyAttitude | GimbalAttitude] = []
    for stamp, each in zip(_stamps(rows, path), rows, strict=True):
        readings.append(Fix(stamp, each.place))
        if is_reported:
            xyzw = rotations.to_quaternion(rotations.from_aviation_angles(*each.angles))
            readings.append(kind(stamp, xyzw))
    heading = table.header[places["time"]]
    is_local = "local" in remarks(heading)
    return PoseTable(readings, "ellipsoid" if datum == "sea" else datum, not is_local)


def _columns(table: Table) -> tuple[dict[str, int], str, list[str]]:
    """Where each is, what the height counts from, and which of them are the angles."""

    def found(names: dict[str, Sequence[str]]) -> dict[str, int]:
        return {n: index for n in names if (index := table.column(names[n])) is not None}

    places = found({"time": _TIME, "date": _DATE, "latitude": LATITUDE, "longitude": LONGITUDE})
    gimbal = found({**_GIMBAL})
    angles, of = gimbal or found({**_BODY}), "gimbal_" * bool(gimbal)
    if missing := [x for x in ("time", f"{of}heading", f"{of}pitch") if x not in places | angles]:
        raise InputError(f"{table.path} has no column for {missing[0]}; give one that heading")
    heights = ((datum, table.column(names)) for datum, names in _HEIGHTS.items())
    datum, height = next(((x, index) for x, index in heights if index is not None), ("", -1))
    if not datum:
        names = ", ".join(each[0] for each in _HEIGHTS.values())
        raise InputError(f"{table.path} has no column for the height: {names}")
    if datum == "unknown" and table.column(_OF_LITCHI) is not None:
        datum = "takeoff"
    elapsed = table.column(_ELAPSED)
    if elapsed is not None and elapsed != places["time"]:
        places |= {"elapsed": elapsed} if {*remarks(table.header[elapsed])} & {*SECONDS} else {}
    return places | angles | {"height": height}, datum, list(angles)


def _value(name: str, text: str, factor: float) -> float:
    if factor <= 0.01 and _IN_THOUSANDS.fullmatch(text):  # Such small units are counted whole.
        if name != "elapsed":
            raise ValueError(f"the mark in '{text}' may set off thousands or decimals; remove it")
        text = re.sub(r"[.,\s]", "", text)  # That column is checked against the clock.
    sides = {"latitude": "NS", "longitude": "EW"}.get(name)
    return factor * (degrees(text, sides) if sides else number(text))


def _place(known: dict[str, float], datum: str) -> Geodetic:
    latitude, longitude, height = place = Geodetic(*(known[name] for name in Geodetic._fields))
    if (latitude or longitude) and not is_on_earth(place):
        raise ValueError(f"{latitude:g}, {longitude:g}, {height:g} is no place on earth")
    return place._replace(height=height + (datum == "sea" and geoid_height(latitude, longitude)))


def _stamps(rows: Sequence[_Row], path: Path) -> Iterator[float]:
    """Airdata and spreadsheets drop the fractions of a second, and leave rows at one time."""
    step_s = 60 if any(row.is_to_the_minute for row in rows) else 1
    starts = np.array([row.time - row.elapsed for row in rows if row.elapsed is not None])
    is_coarse = all(row.time % 1 == 0 for row in rows)
    # The row that came soonest after a tick of the clock tells when the flight began.
    has_ticked = len({row.time for row in rows}) > 1
    if is_coarse and has_ticked and len(starts) == len(rows) and np.ptp(starts) < step_s + 1:
        start = float(starts.max())
        yield from (start + (row.elapsed or 0.0) for row in rows)
    elif step_s > 1:
        raise InputError(
            f"the times in {path} have no seconds; a spreadsheet may have cut them off"
        )
    else:
        for time, group in groupby(rows, key=lambda row: row.time):
            count = len(list(group))
            yield from (time + index / count * (time % 1 == 0) for index in range(count))


def _time(text: str) -> tuple[float, bool]:
    """And whether it lacks its seconds."""
    if match := re.fullmatch(r"(\d{10})(\d{3}|\d{6}|\d{9})?([.,]\d*)?", text):
        return number(text) / 10 ** len(match[2] or ""), False
    if not (match := _MOMENT.fullmatch(text)):
        raise ValueError(
            f"the time '{text[:40]}' is neither like 2027-01-31T09:30:00.25Z nor Unix seconds"
        )
    first, mark, second, third, hour, minute, seconds, half, zone = match.groups()
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    if len(first) == 4:
        day = first, second, third
    elif len(third) == 4 and (mark == "." or int(first) > 12 or first == second):
        day = third, second, first
    elif len(third) == 4 and (half or int(second) > 12):  # DJI's records, in the way of the US.
        day = third, first, second
    else:
        raise ValueError(
            f"the time '{text[:40]}' may have the day or the month first; use 2027-01-31"
        )
    zone = "Z" if not zone or zone.upper() in ("Z", "UTC") else zone
    return _minute(f"{'-'.join(day)} {hours}:{minute}{zone}") + number(seconds or "0"), not seconds


@lru_cache(maxsize=16)
def _minute(text: str) -> float:
    return datetime.strptime(text, "%Y-%m-%d %H:%M%z").astimezone(timezone.utc).timestamp()
