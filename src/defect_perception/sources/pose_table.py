"""A CSV of where the camera was, and where it looked."""

import re
from datetime import datetime, timezone
from itertools import groupby
from pathlib import Path

from defect_perception.arrays import Floats
from defect_perception.errors import InputError
from defect_perception.files import read_text
from defect_perception.geometry import rotations
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.geoid import geoid_height
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude, is_on_earth
from defect_perception.tables import LATITUDE, LONGITUDE, degrees, number, read_table

# A height's column names its datum. The first that a table has is taken.
_HEIGHTS = {
    "ellipsoid": ("ellipsoidal_height_m", "ellipsoidal_height", "height_above_ellipsoid"),
    "sea": ("altitude_amsl_m", "altitude_amsl", "alt_amsl", "altitude_msl", "amsl"),
    "takeoff": ("above_takeoff_m", "height_above_takeoff", "relative_altitude", "relative_alt"),
    "unknown": ("altitude", "altitude_m", "alt", "alt_m", "height", "height_m"),
}
_ANGLES = {"heading": ("heading", "yaw"), "pitch": ("pitch",), "roll": ("roll",)}
_COLUMNS = {
    "time": ("datetime", "time_utc", "utc", "time", "timestamp", "time_s"),
    "latitude": LATITUDE,
    "longitude": LONGITUDE,
    **_ANGLES,  # The airframe's.
    **{
        f"gimbal_{angle}": tuple(f"{of}_{name}" for of in ("gimbal", "camera") for name in names)
        for angle, names in _ANGLES.items()
    },
    **_HEIGHTS,
}
_ISO = re.compile(
    r"(\d{4})[-:/](\d\d)[-:/](\d\d)[T ](\d\d?:\d\d:\d\d)([.,]\d+)? ?(Z|[-+]\d\d:?\d\d)?"
)
_MOST_MB = 100


def read_pose_table(path: Path) -> tuple[list[Fix | BodyAttitude | GimbalAttitude], str]:
    """The readings, and what their heights count from."""
    rows: list[tuple[float, Geodetic, Floats]] = []
    datum, of = "unknown", ""
    for row in read_table(read_text(path, _MOST_MB), path, _COLUMNS, list(_COLUMNS)[:3]):
        cells = row.cells
        datum = next((name for name in _HEIGHTS if name in cells), "")
        of = "gimbal_" if any(name.startswith("gimbal_") for name in cells) else ""
        needed = [datum, f"{of}heading", f"{of}pitch"]
        if missing := [name for name in needed if name not in cells]:
            names = ", ".join(each[0] for each in _HEIGHTS.values())
            raise InputError(f"{path} has no column for {missing[0] or f'the height: {names}'}")
        if all(cells[name] for name in ("latitude", "longitude", *needed)):  # Or it has no fix yet.
            with row.at_fault():
                angles = (number(cells.get(of + name) or "0") for name in reversed(_ANGLES))
                turn = rotations.to_quaternion(rotations.from_aviation_angles(*angles))
                rows.append((_time(cells["time"]), _place(cells, datum), turn))

    readings: list[Fix | BodyAttitude | GimbalAttitude] = []
    if rows and rows[0][0] > rows[-1][0]:
        rows.reverse()
    # A spreadsheet drops the fractions of a second, and leaves several rows at one time.
    for time, group in groupby(rows, key=lambda row: row[0]):
        for index, (_, place, turn) in enumerate(alike := list(group)):
            stamp = time + index / len(alike) * (time % 1 == 0)
            readings += [Fix(stamp, place), (GimbalAttitude if of else BodyAttitude)(stamp, turn)]
    return readings, "ellipsoid" if datum == "sea" else datum


def _place(cells: dict[str, str], datum: str) -> Geodetic:
    latitude, longitude = degrees(cells["latitude"], "NS"), degrees(cells["longitude"], "EW")
    place = Geodetic(latitude, longitude, number(cells[datum]))
    if (latitude or longitude) and not is_on_earth(place):
        raise ValueError(f"{latitude:g}, {longitude:g}, {place.height:g} is no place on earth")
    return place._replace(height=place.height + (datum == "sea" and geoid_height(*place[:2])))


def _time(text: str) -> float:
    if match := _ISO.fullmatch(text):
        year, month, day, clock, fraction, zone = match.groups()
        moment = datetime.strptime(f"{year}{month}{day} {clock}{zone or 'Z'}", "%Y%m%d %H:%M:%S%z")
        return moment.astimezone(timezone.utc).timestamp() + number(fraction or "0")
    if re.fullmatch(r"\d{10}([.,]\d*)?", text):
        return number(text)
    raise ValueError(
        f"the time '{text[:40]}' is neither like 2027-01-31T09:30:00.25Z nor Unix seconds"
    )
