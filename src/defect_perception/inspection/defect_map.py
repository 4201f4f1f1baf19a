"""Every defect of an inspection. Seeing one again refines its entry and does not repeat it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

from defect_perception.geometry.arrays import Floats, lengths
from defect_perception.geometry.fusion import Located, corrected, fuse, separation
from defect_perception.geometry.heading import HeadingBias
from defect_perception.geometry.triangulation import Estimate, View
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.track import Sighting, Track

_CELL_M = 40.0
_GATE = 14.0  # Chi-squared with 3 degrees of freedom passes this 3 times in 1,000.
_ONE_SPOT_M = 0.4  # Closer than this, like defects are one job for a crew.
_MOST_TRACKS = 8


@dataclass(eq=False)
class Defect:
    number: int
    first_seen: float | None
    shown: Sighting  # The one that the record has as evidence.
    tracks: list[Track] = field(default_factory=list)
    dropped_views: int = 0
    located: Located | None = None

    @property
    def label(self) -> str:
        votes: Counter[str] = Counter()
        for track in self.tracks:
            votes.update(track.votes)
        return votes.most_common(1)[0][0]

    @property
    def estimates(self) -> list[Estimate]:
        return [track.estimate for track in self.tracks if track.estimate]


class DefectMap:
    def __init__(self, heading: HeadingBias) -> None:
        self._heading = heading
        self._count = 0
        # A grid, so that a look-up costs the same however long the flight.
        self._cells: dict[tuple[int, int], list[Defect]] = defaultdict(list)

    def create(self, track: Track) -> Defect:
        self._count += 1
        return Defect(self._count, track.first_seen, track.best, [track])

    def restore(self, alert: Alert) -> Defect | None:
        """Puts a recorded alert back on the map. Its id stays taken, whatever its status."""
        self._count = max(self._count, alert.number)
        if alert.status != "active":
            return None
        track = Track(-1, 0, -math.inf, alert.first_seen)
        track.hits, track.best = alert.views, Sighting(alert.score, alert.source, alert.box)
        track.votes[alert.label] = alert.score * alert.views
        if geotag := alert.geotag:
            position, covariance = geotag.in_world
            track.estimate = Estimate.known(position, covariance, geotag.size_m)
        defect = Defect(alert.number, alert.first_seen, track.best, [track])
        self.relocate(defect)
        return defect

    def attach(self, defect: Defect, track: Track) -> None:
        defect.tracks.append(track)
        if len(defect.tracks) > _MOST_TRACKS:
            worst = max(defect.tracks[:-1], key=_vagueness)
            defect.tracks.remove(worst)
            defect.dropped_views += worst.hits

    def relocate(self, defect: Defect) -> None:
        """Places a defect by its tracks' latest estimates and the latest heading bias."""
        self.remove(defect)
        if estimates := defect.estimates:
            defect.located = fuse(estimates, self._heading)
            self._cells[_cell(defect.located.position)].append(defect)

    def remove(self, defect: Defect) -> None:
        if defect.located:
            self._cells[_cell(defect.located.position)].remove(defect)
            defect.located = None

    def find(self, track: Track) -> Defect | None:
        """The mapped defect, other than its own, that a track shows."""
        if track.estimate:
            around = corrected(track.estimate, self._heading)
        elif track.last_view:
            around = track.last_view.origin
        else:
            return None
        best, lowest = None, _GATE
        for defect, located in self._near(around):
            if track.estimate:
                cost = self._cost(track, track.estimate, defect, located)
            else:
                cost = self._cost_of_ray(track, defect, located)
            if cost < lowest and track not in defect.tracks and defect.label == track.label:
                best, lowest = defect, cost
        return best

    def _near(self, position: Floats) -> Iterator[tuple[Defect, Located]]:
        column, row = _cell(position)
        for cell in product(range(column - 1, column + 2), range(row - 1, row + 2)):
            for defect in self._cells.get(cell, ()):
                assert defect.located
                yield defect, defect.located

    def _cost(self, track: Track, estimate: Estimate, defect: Defect, located: Located) -> float:
        distance = math.dist(corrected(estimate, self._heading), located.position)
        if distance < max(_ONE_SPOT_M, estimate.size_m / 2):
            return distance
        spread = located.covariance + estimate.covariance + estimate.gps_covariance
        # What one frame showed side by side is two defects, however large the errors.
        if distance**2 > 2 * _GATE * spread.trace() or any(
            map(track.was_seen_beside, defect.tracks)
        ):
            return math.inf
        return min(separation(estimate, other, self._heading) for other in defect.estimates)

    def _cost_of_ray(self, track: Track, defect: Defect, located: Located) -> float:
        """For a track with no parallax, as in a hover: does its ray pass through the defect?"""
        assert track.last_view
        if any(map(track.was_seen_beside, defect.tracks)):
            return math.inf
        return _miss_in_sigmas(track.last_view, located, defect.estimates[0].size_m, self._heading)


def _miss_in_sigmas(view: View, located: Located, size_m: float, heading: HeadingBias) -> float:
    towards = located.position - view.origin
    distance = float(lengths(towards))
    miss = float(lengths(towards - view.ray * distance))
    turned = heading.variance + heading.value**2 + view.angle_sigma**2
    variance = located.covariance.trace() / 3 + view.gps_sigma[0] ** 2 + turned * distance**2
    size_ratio = view.angular_size * distance / size_m
    return float(miss**2 / variance + (math.log(size_ratio) / 0.3) ** 2 + _GATE / 2)


def _cell(position: Floats) -> tuple[int, int]:
    return int(position[0] // _CELL_M), int(position[1] // _CELL_M)


def _vagueness(track: Track) -> float:
    return float(track.estimate.covariance.trace()) if track.estimate else math.inf
