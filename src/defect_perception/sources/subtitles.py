"""The flight data that DJI writes as a video's subtitles, in each of its dialects."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import is_on_earth
from defect_perception.sources.heights import Heights

_N = r"([-+]?\d{1,9}(?:\.\d{1,12})?)"
_CUE_NUMBER = re.compile(r"^[ \t\ufeff]*\d+[ \t]*$", re.MULTILINE)
_TIMECODE = re.compile(r"(\d{1,3}):(\d\d):(\d\d)[,.](\d{1,3}) *-->")
_DATE = re.compile(r"(\d{4})[-./](\d\d?)[-./](\d\d?)[ T](\d\d?):(\d\d):(\d\d)(?:[,.](\d{1,3}))?")
# A number must be followed by something, or the file was cut off in the middle of it.
_FIELD = re.compile(rf"\b([A-Za-z_]{{1,20}}) ?: ?{_N}(?=[^\d.])")
_GPS = re.compile(rf"\b(?:GPS|RTK) ?\( ?{_N}, ?{_N}(?:, ?[^,)M]{{1,20}}(M?))?\)")
_GPS_WITH_SIDES = re.compile(rf"GPS ?\(([EW]): ?{_N}, ?([NS]): ?{_N}, ?{_N}")  # Autel's.
_HEIGHT = re.compile(rf", H {_N}(m|ft)")
_GIMBAL = re.compile(rf"G\.PRY ?\({_N}[^,]{{0,3}}, ?{_N}[^,]{{0,3}}, ?{_N}[^,)]{{0,3}}\)")
_LONGEST_CUE = 2000
_LONGEST_HOLD_S = 1.05  # No receiver is slower, so a value that stays longer is truly still.
_M_PER_DEGREE = 111_320.0


class Cue(NamedTuple):
    """A number that is not given is NaN."""

    time: float  # Into the video.
    clock: float  # The camera's, of an unknown zone.
    latitude: float
    longitude: float
    above_takeoff: float
    altitude: float
    yaw: float
    pitch: float
    roll: float
    equivalent_mm: float
    decimals: int  # Of its position.

    @property
    def place(self) -> Geodetic:
        return Geodetic(self.latitude, self.longitude, 0.0)

    @property
    def heights(self) -> Heights:
        above, altitude = (
            None if math.isnan(x) else x for x in (self.above_takeoff, self.altitude)
        )
        return Heights(above, altitude)


@dataclass(frozen=True)
class Subtitles:
    cues: list[Cue]  # Those with a position, in order.
    start: float | None  # The camera's clock at the first frame.
    start_step_s: float  # The first frame may be this much later.
    equivalent_mm: float  # At the first frame, or 0.

    @property
    def has_angles(self) -> bool:
        return any(math.isfinite(cue.yaw + cue.pitch) for cue in self.cues)

    @property
    def are_angles_zero(self) -> bool:
        """As on an aircraft whose gimbal does not report."""
        return not any(abs(x) > 0 for cue in self.cues for x in (cue.yaw, cue.pitch, cue.roll))

    @property
    def rounding_m(self) -> float:
        """1 sigma. Some aircraft write only four decimals, which is a grid of 11 m."""
        return _M_PER_DEGREE * 10.0 ** -max(cue.decimals for cue in self.cues) / math.sqrt(12)

    def smoothed(self) -> list[Cue]:
        """A cue for each frame repeats the last fix until the next comes. This fills in the way."""
        table = np.array(self.cues)
        for name in ("latitude", "longitude", "above_takeoff", "altitude", "yaw", "pitch"):
            column = table[:, Cue._fields.index(name)]
            known = np.isfinite(column)
            if known.sum() > 1:
                turns = name in ("yaw", "longitude")
                values = np.unwrap(column[known], period=360) if turns else column[known]
                values = _without_steps(table[known, 0], values)
                column[known] = (values + 180) % 360 - 180 if turns else values
        return [Cue(*row) for row in table.tolist()]


def split_cues(text: str) -> Iterator[tuple[float, str]]:
    """Each cue of an SRT file, with its time, which is NaN in a dialect that has none."""
    for block in _CUE_NUMBER.split(
        "\n".join(text.splitlines()) + "\n" * text.endswith(("\n", "\r"))
    ):
        time = math.nan
        if match := _TIMECODE.search(block[:_LONGEST_CUE]):
            hours, minutes, seconds = map(int, match.groups()[:3])
            time = 3600 * hours + 60 * minutes + seconds + float(f".{match[4]}")
        yield time, block


def read_subtitles(timed_texts: Iterable[tuple[float, str]]) -> Subtitles:
    cues = [_cue(time, text[:_LONGEST_CUE]) for time, text in timed_texts]
    dated = [cue for cue in cues if math.isfinite(cue.clock)]
    timed = [cue for cue in dated if math.isfinite(cue.time)]
    start = timed[0].clock - timed[0].time if timed else dated[0].clock if dated else None
    if start and not timed:
        cues = [cue._replace(time=cue.clock - start) for cue in dated]
    placed = {cue.time: cue for cue in cues if math.isfinite(cue.time) and is_on_earth(cue.place)}
    return Subtitles(
        sorted(placed.values()),
        start,
        0.001 if any(cue.clock % 1 for cue in dated) else 1.0,
        next((cue.equivalent_mm for cue in cues if cue.equivalent_mm > 0), 0.0),
    )


def _cue(time: float, text: str) -> Cue:
    texts = {name.lower(): value for name, value in _FIELD.findall(text)}

    def field(*names: str) -> float:
        return next((float(texts[name]) for name in names if name in texts), math.nan)

    north, east = (
        texts.get("latitude", "nan"),
        texts.get("longitude", texts.get("longtitude", "nan")),
    )
    altitude = field("abs_alt", "altitude")
    if match := _GPS_WITH_SIDES.search(text):
        east, north = ("-" * (match[i] in "SW") + match[i + 1].lstrip("+-") for i in (1, 3))
        altitude = float(match[5])
    elif match := _GPS.search(text):
        east, north = match[1], match[2]
        # The Matrice 300 puts the latitude first, and ends with M where others count satellites.
        if abs(float(north)) > 90 or (match[3] and abs(float(east)) <= 90):
            east, north = north, east
    above_takeoff = field("rel_alt", "barometer", "hb")
    if match := _HEIGHT.search(text):
        above_takeoff = float(match[1]) * (0.3048 if match[2] == "ft" else 1)
    pitch, roll, yaw = field("gb_pitch"), field("gb_roll"), field("gb_yaw")
    if match := _GIMBAL.search(text):
        pitch, roll, yaw = map(float, match.groups())
    # Older aircraft write tenths of a millimetre, and ten-thousandths of the zoom.
    focal, zoom = field("focal_len"), field("dzoom_ratio")
    focal /= 10 if focal >= 100 and "." not in texts["focal_len"] else 1
    focal *= zoom / 10_000 if zoom >= 1000 else zoom if zoom > 0 else 1
    decimals = max(len(each.partition(".")[2]) for each in (north, east))
    position = float(north), float(east), above_takeoff, altitude
    return Cue(time, _clock(text), *position, yaw, pitch, roll, focal, decimals)


def _clock(text: str) -> float:
    if not (match := _DATE.search(text)):
        return math.nan
    year, month, day, hour, minute, second = map(int, match.groups()[:6])
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc)
    except ValueError:
        return math.nan
    return moment.timestamp() + float(f"0.{match[7] or 0}")


def _without_steps(times: Floats, values: Floats) -> Floats:
    """Joins the moments at which the value changed."""
    changes = np.flatnonzero(np.diff(values, prepend=np.inf))
    ends = np.append(changes[1:] - 1, len(values) - 1)
    is_still = times[ends] - times[changes] > _LONGEST_HOLD_S
    corners = np.union1d(changes, ends[is_still])
    return np.interp(times, times[corners], values[corners])
