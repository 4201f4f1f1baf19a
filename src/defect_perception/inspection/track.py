"""One defect, followed from frame to frame."""

from bisect import insort
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.assets.strings.keyframes import Finding, Mark, Verdict
from defect_perception.detections import Detections
from defect_perception.discs import Damage
from defect_perception.frame import Picture
from defect_perception.geometry.triangulation import (
    Estimate,
    View,
    along_ray,
    has_ample_parallax,
    triangulate,
)
from defect_perception.inference.policies import Policies
from defect_perception.inspection.cadence import STREAM
from defect_perception.inspection.metric_depth import MetricDepth
from defect_perception.inspection.observation import Observation, SeenFrom

_MOST_VIEWS, _WELL_FOUNDED_VIEWS = 40, 8
_NEW_VIEW_COSINE = np.cos(np.radians(0.1))
_STEADY_S, _STEADY_SHARE = 0.95, 0.6
_AWAITING_DEPTH, _MOST_RANGES = 150, 9  # Sightings: a slow model takes seconds.
_LIKELY_SCORE, _MOST_MARKS = 0.6, 400
_DOUBTFUL_S = 2.0  # How long one that is never likely must stay.
_RESOLVE_AT_GROWTH = 1.5
_PRIOR_INVERSE_RANGE, _PRIOR_INVERSE_RANGE_SIGMA = 1 / 15, 1 / 10  # In 1 / m.


class Stage(Enum):
    TENTATIVE, CONFIRMED, ALERTED = range(3)


class Sighting(NamedTuple):
    score: float
    source: str
    box: list[float]
    beside: Detections | None = None  # All that its frame showed.
    is_pictured: bool = True  # False if its frame could not be kept.
    damage: Damage | None = None
    seen_from: SeenFrom | None = None

    @property
    def worth(self) -> tuple[bool, float]:
        return self.is_pictured, self.score


class Track:
    def __init__(self, track_id: int, index: int, time: float, utc: float | None) -> None:
        self.id = track_id
        self.first_index = self.last_index = index
        self.first_time = self.last_time = time
        self.first_seen = utc
        self._frames = 0  # Bit n says that frame first_index + n showed it.
        self.hits = 0
        self.stage, self.cadence = Stage.TENTATIVE, STREAM
        self.marks: list[Mark] = []  # Its sightings in the map of strings, during a visit.
        self._refuted_at: int | None = None
        self.is_steady = False  # Stays true once it has been.
        self.sure_hits, self._top_score = 0, 0.0
        self._recent: deque[tuple[float, int]] = deque()  # Time and frame of the last sightings.
        self.votes: dict[str, float] = defaultdict(float)  # The sum of each label's scores.
        self.best = Sighting(-1.0, "", [], is_pictured=False)
        self.picture: Picture | None = None  # Of `best`, until it has been passed on.
        self.box: Floats = np.zeros(4)
        self.velocity: Floats = np.zeros(2)  # Pixels a second.
        self.last_view: View | None = None
        self.inverse_range = (
            _PRIOR_INVERSE_RANGE,
            _PRIOR_INVERSE_RANGE_SIGMA**2,
        )  # Along it: mean and variance.
        self.triangulated: Estimate | None = None
        self._ranged: list[Estimate] = []  # By depth maps, nearest first.
        self._has_new_range = False
        self._unranged: dict[float | None, tuple[Floats, View]] = {}  # Sightings, by stamp.
        self._views: list[View] = []
        self._is_settled = False  # By the views from before a GPS jump.
        self._views_seen = self._views_solved = self._estimate_views = 0

    @property
    def label(self) -> str:
        return max(self.votes, key=self.votes.__getitem__)

    @property
    def estimate(self) -> Estimate | None:
        """The maps of one scene err alike, so the middle one stands for all, with its own error."""
        return self.triangulated or (self._ranged[len(self._ranged) // 2] if self._ranged else None)

    @property
    def finding(self) -> Finding | None:
        return finding_of(self.marks)

    def end_visit(self) -> None:
        """Frees its marks, and so the map of strings. A refutation lasts until new frames."""
        if (finding := self.finding) and finding.verdict is Verdict.REFUTED:
            self._refuted_at = self.last_index
        self.marks.clear()

    def is_confirmed(self, needed: int) -> bool:
        """By the other views of its disc if they are clear, and otherwise by its own frames."""
        if (finding := self.finding) and finding.verdict is not Verdict.IN_DOUBT:
            return finding.verdict is Verdict.SURE
        if self.last_index == self._refuted_at:
            return False
        if enough := self.cadence.confirming_frames:
            return self.hits >= min(enough, needed)
        return (self.hits if self.is_steady else self.sure_hits) >= needed

    def add(self, seen: Observation, row: int, policies: Policies) -> None:
        box, score = seen.defects.boxes[row].astype(float), float(seen.defects.scores[row])
        if self.hits:
            moved = box - self.box
            velocity = (moved[:2] + moved[2:]) / (2 * (seen.time - self.last_time))
            self.velocity = velocity if self.hits == 1 else (self.velocity + velocity) / 2
        self.hits += 1
        self.box, self.last_index, self.last_time = box, seen.index, seen.time
        self.cadence = seen.cadence
        label = seen.defects.names[seen.defects.labels[row]]
        damage = seen.defects.all_details[row].damage
        self.sure_hits += score >= policies.of(label, damage).sure_score
        if row in seen.marks and len(self.marks) < _MOST_MARKS:
            self.marks.append(seen.marks[row])
        elif self.marks:
            self.marks[-1].frames += 1
        self._top_score = max(self._top_score, score)
        self.is_steady = self.is_steady or self._has_stayed(seen)
        self.votes[label] += score
        self._frames |= 1 << (seen.index - self.first_index)
        if (is_pictured := seen.picture is not None, score) > self.best.worth:
            about = seen.everything, is_pictured, damage, seen.seen_from(row)
            self.best, self.picture = (
                Sighting(score, seen.source, box.tolist(), *about),
                seen.picture,
            )
        if seen.views:
            self._add_view(seen.views[row])
        if seen.views and not self.triangulated:
            self._unranged[seen.stamp] = box / np.tile(seen.size, 2), seen.views[row]
            if len(self._unranged) > _AWAITING_DEPTH:
                del self._unranged[next(iter(self._unranged))]

    def take_ranges(self, maps: Mapping[float | None, MetricDepth]) -> None:
        """From the depth maps of the frames that showed it, while it lacks parallax."""
        for stamp in maps.keys() & self._unranged.keys():
            box, view = self._unranged.pop(stamp)
            if len(self._ranged) < _MOST_RANGES and (measured := maps[stamp].range_of(box)):
                insort(self._ranged, along_ray(view, *measured), key=lambda each: each.range_m)
                self._has_new_range = True
        if self._ranged and has_ample_parallax(self._views):
            self._ranged, self._has_new_range = [], True

    def solve(self, final: bool) -> bool:
        """Triangulates if enough is new, which keeps the cost of a frame low. Says whether the
        estimate may have changed.
        """
        has_new_range, self._has_new_range = self._has_new_range, False
        new_views = self._views_seen - self._views_solved
        due = new_views >= min((_RESOLVE_AT_GROWTH - 1) * self._views_solved, _MOST_VIEWS / 2)
        if self._is_settled or not (new_views and (final or due)):
            return has_new_range
        self._views_solved = self._views_seen
        # A faint gap has been in more photos than its track has.
        finding = self.finding if self.cadence.stands_alone else None
        estimate = triangulate([mark.view for mark in finding.marks] if finding else self._views)
        # A well-founded position survives later views that disagree, as after a GPS jump.
        if estimate or self._estimate_views < _WELL_FOUNDED_VIEWS:
            self.triangulated, self._estimate_views = estimate, len(self._views) * bool(estimate)
        return True

    def forget_views(self, since: float) -> None:
        if self._is_settled or not (self.last_view and self.last_view.time > since):
            return
        self._views = [view for view in self._views if view.time <= since]
        self.triangulated, self._ranged = triangulate(self._views), []
        self._estimate_views = len(self._views) * bool(self.triangulated)
        self._unranged.clear()

    def was_seen_beside(self, other: "Track") -> bool:
        if (own := self.finding) and (theirs := other.finding):
            return own is not theirs
        first, second = sorted((self, other), key=lambda track: track.first_index)
        shared = (first._frames >> (second.first_index - first.first_index)) & second._frames
        return shared.bit_count() >= self.cadence.frames_side_by_side

    def drop_picture(self) -> None:
        """Frees the frame. The next sighting becomes the best."""
        self.best, self.picture = self.best._replace(score=-1.0, is_pictured=False), None

    def end(self) -> None:
        self._views, self.picture = [], None
        self._unranged.clear()

    def _has_stayed(self, seen: Observation) -> bool:
        """A glint or a gap between two strings comes and goes with the view. A defect stays."""
        recent = self._recent
        recent.append((seen.time, seen.index))
        needed_s = _STEADY_S if self._top_score >= _LIKELY_SCORE else _DOUBTFUL_S
        while len(recent) > 1 and seen.time - recent[1][0] >= needed_s:
            recent.popleft()
        since, first_index = recent[0]
        frames = seen.index - first_index + 1
        return seen.time - since >= needed_s and len(recent) >= _STEADY_SHARE * frames

    def _add_view(self, view: View) -> None:
        if self.last_view and self.last_view.gps_epoch != view.gps_epoch:
            self.solve(final=True)
            self._views, self._views_seen, self._views_solved = [], 0, 0
            self._is_settled = self._estimate_views >= _WELL_FOUNDED_VIEWS
        self.last_view = view
        # A hover would otherwise crowd out the views that have the parallax.
        if self._views and view.ray @ self._views[-1].ray > _NEW_VIEW_COSINE:
            return
        self._views_seen += 1
        self._views.append(view)
        if len(self._views) > _MOST_VIEWS:
            rays = np.array([kept.ray for kept in self._views])
            gaps = np.square(rays[2:] - rays[:-2]).sum(axis=1)
            for index in sorted(2 * np.argsort(gaps[::2])[: _MOST_VIEWS // 4] + 1, reverse=True):
                del self._views[index]


def finding_of(marks: Iterable[Mark]) -> Finding | None:
    """That of most of them. None if most are on no mapped string."""
    votes = Counter(mark.finding for mark in marks)
    return max(votes, key=lambda each: (votes[each], bool(each)), default=None)
