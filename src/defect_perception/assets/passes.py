"""Which towers the aircraft has passed, so that the pilot hears in time what each still lacks."""

from collections.abc import Mapping

from defect_perception.arrays import lengths
from defect_perception.assets.coverage import Coverage, coverage_of
from defect_perception.assets.survey import Survey
from defect_perception.assets.towers import SIGHT_M, Towers
from defect_perception.geometry.geodesy import Geodetic

_PASSED_M, _LEAVING_M = 45.0, 10.0  # The latter counts from where it was nearest.


class Passes:
    def __init__(self, towers: Towers, needed_px: Mapping[str, float]) -> None:
        self._towers, self._needed_px = towers, needed_px
        self._nearest: dict[str, float] = {}
        self._is_left: dict[str, bool] = {}
        self._assessed: dict[str, tuple[Survey, Coverage]] = {}

    def fly_by(self, place: Geodetic) -> None:
        names, offsets = self._towers.near(place, SIGHT_M)
        now = dict(zip(names, lengths(offsets).tolist(), strict=True))
        self._nearest |= {name: min(m, self._nearest.get(name, m)) for name, m in now.items()}
        self._is_left = {
            name: name not in now or now[name] > nearest + _LEAVING_M
            for name, nearest in self._nearest.items()
            if nearest <= _PASSED_M
        }

    def seen_poorly(self, surveys: Mapping[str, Survey]) -> dict[str, tuple[bool, int]]:
        """For each: whether the aircraft is leaving it, and how many of its strings are unread."""
        poor = {}
        for name, is_left in self._is_left.items():
            if not (survey := surveys.get(name)):
                poor[name] = is_left, 0
            elif (own := self._coverage(name, survey)).needs_more_views:
                poor[name] = is_left, own.strings_seen - own.strings_read
        return poor

    def _coverage(self, name: str, survey: Survey) -> Coverage:
        if self._assessed.get(name, [None])[0] is not survey:
            coverage = coverage_of(survey, self._towers.by_name[name], self._needed_px)
            self._assessed[name] = survey, coverage
        return self._assessed[name][1]
