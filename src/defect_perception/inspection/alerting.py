"""Decides when a track becomes an alert, and when an alert is worth a revision."""

import math
from collections import deque
from dataclasses import replace

from defect_perception.geometry.fusion import error_radii
from defect_perception.geometry.geodesy import WorldFrame
from defect_perception.geometry.heading import REMEMBERED_POINTS, HeadingBias
from defect_perception.inspection.alert import Alert, Geotag
from defect_perception.inspection.defect_map import Defect, DefectMap
from defect_perception.inspection.observation import Observation
from defect_perception.inspection.track import Track
from defect_perception.inspection.tracker import Tracker
from defect_perception.settings import Settings

# An alert waits for a position, which tells whether the defect is on the map already.
_PATIENCE_S = 3.0
_GOOD_RELATIVE_ERROR = 0.04
# The shares of `error_m` by which an estimate must move, or the error change, for a revision.
_WORTH_TELLING, _WORTH_TELLING_AT_LAST = 0.5, 0.1
_HEADING_STEP = math.radians(0.2)


class Alerting:
    def __init__(self, settings: Settings) -> None:
        self.world: WorldFrame | None = None
        self.datum: str = settings.fix_datum
        self.heading = HeadingBias(settings.heading_error_deg)
        self._confirm_frames = settings.confirm_frames
        self._tracker = Tracker()
        self._map = DefectMap(self.heading)
        self._defect_of: dict[Track, Defect] = {}
        self._recent: deque[Defect] = deque(maxlen=REMEMBERED_POINTS)
        self._heading_applied = 0.0
        self._told: dict[Defect, Alert] = {}
        self._latest: dict[Defect, Alert] = {}
        self._outbox: list[Alert] = []

    @property
    def active(self) -> list[Alert]:
        """The latest state of each defect, in order of id."""
        return list(self._latest.values())

    def observe(self, seen: Observation) -> list[Alert]:
        self._end(self._tracker.expire(seen.time))
        for track in self._tracker.update(seen):
            self._advance(track, final=track.in_still)
        return self._sent()

    def conclude(self, end_tracks: bool) -> list[Alert]:
        """Tells all that is known, for when the frames pause, end or jump back in time."""
        if end_tracks:
            self._end(self._tracker.expire(math.inf))
        for track in self._tracker.tracks:
            self._advance(track, final=True)
        self._apply_heading(_WORTH_TELLING_AT_LAST)
        return self._sent()

    def _end(self, tracks: list[Track]) -> None:
        for track in tracks:
            self._advance(track, final=True)
            self._defect_of.pop(track, None)
            track.forget_views()
        if tracks and abs(self.heading.value - self._heading_applied) > _HEADING_STEP:
            self._apply_heading(_WORTH_TELLING)

    def _advance(self, track: Track, final: bool) -> None:
        defect = self._defect_of.get(track)
        if not (defect or track.in_still or track.hits >= self._confirm_frames):
            return
        solved = track.solve(final)
        if solved and track.estimate and not track.in_still:
            self.heading.update(track.id, track.estimate)

        if defect is None:
            if not (final or _is_ready(track)):
                return
            if defect := self._map.find(track):
                self._map.attach(defect, track)
            else:
                defect = self._map.create(track)
            self._defect_of[track] = defect
            if defect not in self._recent:
                self._recent.append(defect)
        elif not (solved or final):
            return
        elif track.estimate and len(defect.tracks) == 1 and (twin := self._map.find(track)):
            defect = self._merge(*sorted((defect, twin), key=lambda each: each.number))
        self._revise(defect, _WORTH_TELLING_AT_LAST if final else _WORTH_TELLING)

    def _merge(self, older: Defect, newer: Defect) -> Defect:
        self._map.remove(newer)
        for track in newer.tracks:
            self._map.attach(older, track)
        self._defect_of = {t: older if d is newer else d for t, d in self._defect_of.items()}
        last = self._told.pop(newer)
        del self._latest[newer]
        self._outbox.append(
            replace(last, revision=last.revision + 1, status="merged", merged_into=older.id)
        )
        return older

    def _apply_heading(self, worth_telling: float) -> None:
        self._heading_applied = self.heading.value
        for defect in self._recent:
            if defect.located:
                self._revise(defect, worth_telling)

    def _revise(self, defect: Defect, worth_telling: float) -> None:
        self._map.relocate(defect)
        told = self._told.get(defect)
        score, source, box = max(track.best for track in defect.tracks)
        alert = Alert(
            id=defect.id,
            label=defect.label,
            score=score,
            views=defect.dropped_views + sum(track.hits for track in defect.tracks),
            geotag=self._geotag(defect),
            source=source,
            box=box,
            first_seen=defect.first_seen or None,
            revision=told.revision + 1 if told else 1,
        )
        if told and not _differs(told, alert, worth_telling):
            alert = replace(alert, revision=told.revision, geotag=told.geotag)
        else:
            self._told[defect] = alert
            self._outbox.append(alert)
        self._latest[defect] = alert

    def _geotag(self, defect: Defect) -> Geotag | None:
        if not (defect.located and self.world):
            return None
        place = self.world.place_of(defect.located.position)
        axes = self.world.axes_at(place)
        covariance = axes.T @ defect.located.covariance @ axes
        return Geotag(place, self.datum, covariance, defect.located, defect.estimates[0].size_m)

    def _sent(self) -> list[Alert]:
        alerts, self._outbox = self._outbox, []
        return alerts


def _is_ready(track: Track) -> bool:
    if not track.last_view or track.last_time - track.first_time >= _PATIENCE_S:
        return True
    estimate = track.estimate
    return bool(
        estimate and estimate.covariance.trace() <= (_GOOD_RELATIVE_ERROR * estimate.range_m) ** 2
    )


def _differs(told: Alert, now: Alert, share: float) -> bool:
    if told.label != now.label or (told.geotag is None) != (now.geotag is None):
        return True
    if not (told.geotag and now.geotag):
        return False
    before, after = (
        error_radii(alert.geotag.covariance_enu)[0] for alert in (told, now) if alert.geotag
    )
    moved = math.dist(told.geotag.in_world.position, now.geotag.in_world.position)
    return max(moved, abs(after - before)) > share * min(before, after)
