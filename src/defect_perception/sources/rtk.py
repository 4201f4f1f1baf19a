"""DJI's RTK: the quality of a fix, and the MRK file that has a fix for each photo of a folder."""

import re
from pathlib import Path

import numpy as np

from defect_perception.clocks import utc_of_gps
from defect_perception.errors import InputError
from defect_perception.files import read_text
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.poses import Fix, is_on_earth
from defect_perception.tables import number

_FLOAT, _FIXED = 32, 50  # The least flags of these solutions. 16 is a plain fix.
# A receiver's own figures are too hopeful, above all before it has fixed its ambiguities.
_LEAST_FIXED_M, _LEAST_FLOAT_M = (0.02, 0.04), (0.5, 1.0)
_MOST_MB = 20
_VALUE = r"([-+]?\d{1,9}(?:\.\d{1,12})?)"
_MARK = re.compile(
    r"[\s\"]*(\d{1,9})[\s,;\"]+"
    + r"[\s,;\"]+".join(
        [
            _VALUE,
            r"\[(\d{1,5})\]",
            *(f"{_VALUE},{unit}" for unit in ("N", "E", "V", "Lat", "Lon", "Ellh")),
            *[_VALUE] * 3,
            r"(\d+),Q",
        ]
    )
)


def rtk_sigma(flag: float, north: float, east: float, up: float) -> tuple[float, float] | None:
    """The horizontal and the vertical error, or None for a fix without RTK."""
    if flag < _FLOAT:
        return None
    least, least_up = _LEAST_FIXED_M if flag >= _FIXED else _LEAST_FLOAT_M
    return max(north, east, least), max(up, least_up)


def read_marks(path: Path) -> dict[int, Fix]:
    """By the number in the photo's name. A line that is cut off or damaged is left out."""
    marks = {}
    for line in read_text(path, _MOST_MB, errors="replace").splitlines():
        if match := _MARK.match(line[:400]):
            index, second, week, north, east, down, *rest = map(number, match.groups())
            if is_on_earth(antenna := Geodetic(*rest[:3])):
                camera = WorldFrame(antenna).place_of(np.array([east, north, -down]) / 1000)
                marks[int(index)] = Fix(
                    utc_of_gps(week, second), camera, rtk_sigma(rest[6], *rest[3:6])
                )
    if not marks:
        raise InputError(f"{path} has no line with a position, as DJI writes them in an MRK file")
    return marks
