"""Every defect of an inspection. Seeing one again refines its entry and does not repeat it."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from defect_perception.arrays import Floats, lengths
from defect_perception.assets.strings.keyframes import Finding
from defect_perception.discs import MISSING_DISC, Damage
from defect_perception.geometry.fusion import Located, corrected, fuse, separation
from defect_perception.geometry.heading import HeadingBias
from defect_perception.geometry.triangulation import TRIANGULATED, Estimate, View
from defect_perception.inspection.alert import Alert, OnString
from defect_perception.inspection.track import Sighting, Track, finding_of

_CELL_M = 40.0
_GATE = 14.0  # Chi-squared with 3 degrees of freedom passes this 3 times in 1,000.
ONE_SPOT_M = 0.4  # Closer than this, like defects are one job for a crew.
_CLOSE_FIT = 0.4  # Chi-squared: the same direction, and the same size to within a fifth.
_MOST_TRACKS = 8
_RECENT_UNLOCATED = 40


@dataclass(eq=False)
class Defect:
    number: int
    first_seen: float | None
    shown: Sighting  # The one that the record has as evidence.
    tracks: list[Track] = field(default_factory=list)
    dropped_views: int = 0
    located: Located | None = None
    may_repeat: str | None = None  # The id of a mapped defect that it may be, while unlocated.
    on_string: OnString | None = None
    _has_a_gap: bool = False

    @property
    def finding(self) -> Finding | None:
        return finding_of(mark for track in self.tracks for mark in track.marks)

    @property
    def damage(self) -> Damage | None:
        """A detector may score a gap highest as a chip, or find a chip beside it."""
        marks = finding.marks if (finding := self.finding) else []
        gaps = sum(mark.damage == MISSING_DISC for mark in marks)
        self._has_a_gap |= bool(gaps) and 3 * gaps >= len(marks)
        return MISSING_DISC if self._has_a_gap else self.shown.damage

    @property
    def views(self) -> int:
        tracked = self.dropped_views + sum(track.hits for track in self.tracks)
        return max(tracked, len(finding.marks) if (finding := self.finding) else 0)

    @property
    def label(self) -> str:
        votes: Counter[str] = Counter()
        for track in self.tracks:
            votes.update(track.votes)
        return votes.most_common(1)[0][0]

    @property
    def estimates(self) -> list[Estimate]:
        """Ranges from depth count only until some track has been triangulated."""
        found = [track.estimate for track in self.tracks if track.estimate]
        return [each for each in found if each.method == TRIANGULATED] or found


class InLine(NamedTuple):
    defect: Defect
    is_certain: bool


class DefectMap:
    def __init__(self, heading: HeadingBias) -> None:
        self._heading = heading
        self.count = 0
        # A grid, so that a look-up costs the same however long the flight.
        self._cells: dict[tuple[int, int], list[Defect]] = defaultdict(list)
        self._unlocated: deque[Defect] = deque(maxlen=_RECENT_UNLOCATED)

    def next_number(self) -> int:
        self.count += 1
        return self.count

    def create(self, track: Track) -> Defect:
        return Defect(self.next_number(), track.first_seen, track.best, [track])

    def restore(self, alert: Alert) -> Defect | None:
        """Puts a recorded alert back on the map. Its id stays taken, whatever its status."""
        self.count = max(self.count, alert.number)
        if alert.status != "active" or alert.kind != "defect":
            return None
        track = Track(-1, 0, -math.inf, alert.first_seen)
        track.hits = alert.views
        track.best = Sighting(
            alert.score, alert.source, alert.box, damage=alert.damage, seen_from=alert.seen_from
        )
        track.votes[alert.label] = alert.score * alert.views
        if geotag := alert.geotag:
            position, covariance = geotag.in_world
            track.triangulated = Estimate.known(position, covariance, geotag.size_m, geotag.method)
        defect = Defect(alert.number, alert.first_seen, track.best, [track])
        defect.may_repeat, defect.on_string = alert.may_repeat, alert.on_string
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
        else:
            self._unlocated.append(defect)

    def remove(self, defect: Defect) -> None:
        if defect in self._unlocated:
            self._unlocated.remove(defect)
        if defect.located:
            self._cells[_cell(defect.located.position)].remove(defect)
            defect.located = None

    def find(self, track: Track) -> Defect | None:
        """The defect, other than its own, that a track shows."""
        costs: list[tuple[float, Defect]] = []
        if estimate := track.estimate:
            for defect, located in self._near(corrected(estimate, self._heading)):
                if track not in defect.tracks:
                    costs.append((self._cost(track, estimate, defect, located), defect))
        if not track.cadence.stands_alone:
            costs += [(self._cost_unlocated(track, defect), defect) for defect in self._unlocated]
        fitting = [(c, defect) for c, defect in costs if c < _GATE and defect.label == track.label]
        return min(fitting, key=lambda entry: entry[0])[1] if fitting else None

    def at_the_spot_of(self, defect: Defect) -> Defect | None:
        """A like defect. Once there are two, later passes feed both, and draw them together."""
        if own := defect.located:
            for other, located in self._near(own.position):
                if (
                    other is not defect
                    and math.dist(own.position, located.position) < ONE_SPOT_M
                    and other.label == defect.label
                    # A GPS that drifts between passes can draw true neighbours together too.
                    and not any(a.was_seen_beside(b) for a in defect.tracks for b in other.tracks)
                ):
                    return other
        return None

    def in_line_with(self, track: Track) -> InLine | None:
        """The mapped defect that a track without parallax, as in a hover, most likely shows."""
        view = track.last_view
        if track.estimate or track.cadence.stands_alone or view is None:
            return None
        misses = {
            defect: _miss_in_sigmas(view, located, defect.estimates[0].size_m, self._heading)
            for distance in (_CELL_M / 2, 2 * _CELL_M)
            for defect, located in self._near(view.origin + distance * view.ray)
            if defect.label == track.label and not any(map(track.was_seen_beside, defect.tracks))
        }
        defect = min(misses, key=misses.__getitem__, default=None)
        if not (defect and defect.located and misses[defect] < _GATE):
            return None
        is_precise = view.gps_sigma[0] < ONE_SPOT_M
        return InLine(defect, is_certain=is_precise and misses[defect] < _GATE / 2 + _CLOSE_FIT)

    def _near(self, position: Floats) -> Iterator[tuple[Defect, Located]]:
        column, row = _cell(position)
        for cell in product(range(column - 1, column + 2), range(row - 1, row + 2)):
            for defect in self._cells.get(cell, ()):
                assert defect.located
                yield defect, defect.located

    def _cost(self, track: Track, estimate: Estimate, defect: Defect, located: Located) -> float:
        distance = math.dist(corrected(estimate, self._heading), located.position)
        if distance < max(ONE_SPOT_M, estimate.size_m / 2):
            return distance
        spread = located.covariance + estimate.covariance + estimate.gps_covariance
        # What one frame showed side by side is two defects, however large the errors.
        if distance**2 > 2 * _GATE * spread.trace() or any(
            map(track.was_seen_beside, defect.tracks)
        ):
            return math.inf
        return min(separation(estimate, other, self._heading) for other in defect.estimates)

    def _cost_unlocated(self, track: Track, defect: Defect) -> float:
        """Does the one ray that we have of a defect lead to this track?"""
        other = defect.tracks[-1]
        then, now = other.last_view, track.last_view
        if (
            not (then and now)
            or other.cadence.stands_alone
            or track in defect.tracks
            or track.was_seen_beside(other)
        ):
            return math.inf
        if track.estimate:
            located = fuse([track.estimate], self._heading)
            return _miss_in_sigmas(then, located, track.estimate.size_m, self._heading)
        moved = math.dist(then.origin, now.origin) / ONE_SPOT_M
        return (
            moved**2
            + (math.dist(then.ray, now.ray) / (then.angular_size / 3 + then.angle_sigma)) ** 2
        )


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
