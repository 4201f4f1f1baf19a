"""Gives each frame's boxes to the tracks that they continue."""

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment

from defect_perception.inference.policies import Policies
from defect_perception.inspection.association import fit_in_image, fit_rays
from defect_perception.inspection.observation import Observation
from defect_perception.inspection.track import Track

_GATE = 12.0
_AGAINST_THE_POSES = 6.0  # Following a box in the image alone, where the poses say otherwise.
_JUST_SEEN_FRAMES = 2
_MOST_TRACKS = 300

# How long a track outlives its last sighting.
_GLIMPSED_S, _SEEN_S, _UNLOCATED_S = 1.0, 3.0, 10.0


class Tracker:
    def __init__(self, policies: Policies) -> None:
        self._policies = policies
        self.tracks: list[Track] = []
        self._ids = itertools.count()

    def update(self, seen: Observation) -> list[Track]:
        """The tracks that this frame started or continued."""
        continued = self._match(seen) if self.tracks and len(seen.defects) else {}
        touched = []
        for row in range(len(seen.defects)):
            if (track := continued.get(row)) is None:
                track = Track(next(self._ids), seen.index, seen.time, seen.utc)
                self.tracks.append(track)
            track.add(seen, row, self._policies)
            touched.append(track)
        return touched

    def expire(self, now: float, index: int) -> list[Track]:
        """Removes and returns the tracks that will not be continued."""
        surplus = len(self.tracks) - _MOST_TRACKS
        ended = [
            track
            for age_rank, track in enumerate(self.tracks)
            if age_rank < surplus or now - track.last_time > _lifetime(track, index)
        ]
        self.tracks = [track for track in self.tracks if track not in ended]
        return ended

    def _match(self, seen: Observation) -> dict[int, Track]:
        tracks = self.tracks
        posed = [row for row, track in enumerate(tracks) if track.last_view and seen.views]
        cost = fit_in_image(tracks, seen)
        by_rays = None
        if posed and seen.views:
            by_rays = fit_rays([tracks[row] for row in posed], seen.views, seen.cadence)
            # Wrong poses must cost a defect its position, not its alert.
            just_seen = [seen.index - tracks[row].last_index <= _JUST_SEEN_FRAMES for row in posed]
            penalty = np.where(just_seen, _AGAINST_THE_POSES, np.inf)[:, None]
            cost[posed] = np.minimum(by_rays.cost, cost[posed] + penalty)
        labels = np.array([seen.defects.names.index(track.label) for track in tracks])
        cost[labels[:, None] != seen.defects.labels] += seen.cadence.cost_of_another_label
        if seen.cadence.stands_alone:  # Then the map of strings knows better than two rays do.
            findings = [track.finding for track in tracks]
            for (row, own), (column, mark) in itertools.product(
                enumerate(findings), seen.marks.items()
            ):
                if own and mark.finding:
                    cost[row, column] = 0 if own is mark.finding else _GATE

        matches = {}
        for row, column in zip(*linear_sum_assignment(np.fmin(cost, _GATE)), strict=True):
            if cost[row, column] < _GATE:
                matches[int(column)] = tracks[row]
                if by_rays and row in posed:
                    pair = posed.index(row), column
                    if by_rays.cost[pair] < _GATE:
                        tracks[row].inverse_range = (
                            by_rays.inverse_range[pair],
                            by_rays.variance[pair],
                        )
        return matches


def _lifetime(track: Track, index: int) -> float:
    if fixed_s := track.cadence.track_outlives_s:
        return fixed_s
    if track.hits < 3 and index - track.last_index > _JUST_SEEN_FRAMES:  # A camera may be slow.
        return _GLIMPSED_S
    return _UNLOCATED_S if track.last_view and not track.triangulated else _SEEN_S
