"""A CSV of where the camera was, and where it looked."""

import re
from datetime import datetime, timezone
from pathlib import Path

from defect_perception.errors import InputError
from defect_perception.files import read_text
from defect_perception.geometry import rotations
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.geoid import geoid_height
from defect_perception.geometry.poses import Fix, GimbalAttitude, is_on_earth
from defect_perception.tables import LATITUDE, LONGITUDE, degrees, number, read_table

# A height's column names its datum. The first that a table has is taken.
_HEIGHTS = {
    "ellipsoid": ("ellipsoidal_height_m", "ellipsoidal_height", "height_above_ellipsoid"),
    "sea": ("altitude_amsl_m", "altitude_amsl", "alt_amsl", "altitude_msl", "amsl"),
    "takeoff": ("above_takeoff_m", "height_above_takeoff", "relative_altitude", "relative_alt"),
    "unknown": ("altitude", "altitude_m", "alt", "alt_m", "height", "height_m"),
}
_COLUMNS = {
    "time": ("time", "time_utc", "utc", "datetime", "timestamp", "time_s"),
    "latitude": LATITUDE,
    "longitude": LONGITUDE,
    "heading": ("gimbal_heading", "gimbal_yaw", "camera_heading", "camera_yaw", "heading", "yaw"),
    "pitch": ("gimbal_pitch", "camera_pitch", "pitch"),
    "roll": ("gimbal_roll", "camera_roll", "roll"),
    **_HEIGHTS,
}
_NEEDED = ("time", "latitude", "longitude", "heading", "pitch")
_OTHER_UNITS = re.compile(r"(?i)[(\[] ?(feet|ft|rad|radians) ?[)\]]")
_ISO = re.compile(
    r"(\d{4})[-:/](\d\d)[-:/](\d\d)[T ](\d\d?:\d\d:\d\d)([.,]\d+)? ?(Z|[-+]\d\d:?\d\d)?"
)
_MOST_MB = 100


def read_pose_table(path: Path) -> tuple[list[Fix | GimbalAttitude], str]:
    """The readings, and what their heights count from."""
    text = read_text(path, _MOST_MB)
    if units := _OTHER_UNITS.search(text[:10_000]):
        raise InputError(f"{path} has a column in {units[1]}; give metres and degrees")
    readings: list[Fix | GimbalAttitude] = []
    datum = "unknown"
    for row in read_table(text, path, _COLUMNS, _NEEDED):
        cells = row.cells
        if not (datum := next((name for name in _HEIGHTS if name in cells), "")):
            names = ", ".join(each[0] for each in _HEIGHTS.values())
            raise InputError(f"{path} has no column for the height; call it one of {names}")
        if not (cells["latitude"] or cells["longitude"]):  # Before the first fix.
            continue
        with row.at_fault():
            stamp = _time(cells["time"])
            latitude, longitude = (
                degrees(cells["latitude"], "NS"),
                degrees(cells["longitude"], "EW"),
            )
            place = Geodetic(latitude, longitude, number(cells[datum]))
            if (latitude or longitude) and not is_on_earth(place):
                raise ValueError(
                    f"{latitude:g}, {longitude:g}, {place.height:g} is no place on earth"
                )
            if datum == "sea":
                place = place._replace(height=place.height + geoid_height(latitude, longitude))
            angles = (number(cells.get(name, "0")) for name in ("roll", "pitch", "heading"))
            turn = rotations.to_quaternion(rotations.from_aviation_angles(*angles))
        readings += [Fix(stamp, place), GimbalAttitude(stamp, turn)]
    return readings, "ellipsoid" if datum == "sea" else datum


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
