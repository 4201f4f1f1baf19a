"""Decides when a track becomes an alert, and when an alert is worth a revision."""

import math
from collections import deque
from dataclasses import replace

from defect_perception.assets.towers import SIGHT_M, UNKNOWN, TowerAssignment, Towers
from defect_perception.discs import BROKEN
from defect_perception.frame import Picture
from defect_perception.geometry.fusion import Located, error_radii
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.heading import REMEMBERED_POINTS, HeadingBias
from defect_perception.inspection.alert import Alert, Geotag
from defect_perception.inspection.crew import CrewWatch
from defect_perception.inspection.defect_map import Defect, DefectMap
from defect_perception.inspection.metric_depth import MetricDepth
from defect_perception.inspection.observation import Observation
from defect_perception.inspection.track import Track
from defect_perception.inspection.tracker import Tracker
from defect_perception.settings import Settings

# An alert waits for a position, which tells whether the defect is on the map already.
_PATIENCE_S = 3.0
_GOOD_RELATIVE_ERROR = 0.04
# The shares of `error_m` by which an estimate must move, or the error change, for a revision.
_WORTH_TELLING, _WORTH_TELLING_IF_FINAL = 0.5, 0.1
_DEPTH_MAPS = 8
_HEADING_STEP = math.radians(0.2)


class Alerting:
    def __init__(self, settings: Settings, towers: Towers | None = None) -> None:
        self._towers = towers
        self.world: WorldFrame | None = None
        self.last_place: Geodetic | None = None  # The aircraft's.
        self.datum: str = settings.fix_datum
        self.heading = HeadingBias(settings.heading_error_deg)
        self.inspection_id = ""
        self.depth_maps: deque[MetricDepth] = deque(maxlen=_DEPTH_MAPS)  # Any thread may add.
        self._settings = settings
        self._tracker = Tracker()
        self._map = DefectMap(self.heading)
        self._crew = CrewWatch(settings, self._map.next_number)
        self._defect_of: dict[Track, Defect] = {}
        self._recent: deque[Defect] = deque(maxlen=REMEMBERED_POINTS)
        self._heading_applied = 0.0
        self._last_index = 0
        self._latest: dict[Defect, Alert] = {}
        self._outbox: list[Alert] = []

    @property
    def active(self) -> list[Alert]:
        """The latest state of each alert, in order of number."""
        return sorted([*self._latest.values(), *self._crew.alerts], key=lambda alert: alert.number)

    def restore(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            if defect := self._map.restore(alert):
                self._latest[defect] = alert
            elif alert.kind == "crew":
                self._crew.restore(alert)

    def observe(self, seen: Observation) -> list[Alert]:
        self._last_index = seen.index
        self._end(self._tracker.expire(seen.time, seen.index))
        for track in self._tracker.update(seen):
            self._advance(track, final=track.in_still)
        for track in self._tracker.tracks:  # Flickering boxes must not fill the memory with frames.
            if track.picture and track.last_index < seen.index and not self._is_confirmed(track):
                track.drop_picture()
        return self._sent() + self._crew.observe(seen, self.inspection_id)

    def conclude(self, end_tracks: bool) -> list[Alert]:
        """Tells all that is known, for when the frames pause, end or jump back in time."""
        for track in self._tracker.tracks:  # These had no time to show that they stay.
            track.is_steady |= track.hits == self._last_index - track.first_index + 1
        if end_tracks:
            self._end(self._tracker.expire(math.inf, 0))
        for track in self._tracker.tracks:
            self._advance(track, final=True)
        self._apply_heading(final=True)
        return self._sent()

    def distrust_since(self, time: float) -> list[Alert]:
        """Takes back the positions that rest on later views."""
        for track in self._tracker.tracks:
            track.forget_views(time)
        for defect in dict.fromkeys(self._defect_of.values()):
            self._revise(defect, final=False)
        return self._sent()

    def _end(self, tracks: list[Track]) -> None:
        for track in tracks:
            self._advance(track, final=True)
            self._defect_of.pop(track, None)
            track.end()
        if tracks and abs(self.heading.value - self._heading_applied) > _HEADING_STEP:
            self._apply_heading(final=False)

    def _is_confirmed(self, track: Track) -> bool:
        needed = self._settings.confirm_frames
        return track.in_still or (track.hits if track.is_steady else track.sure_hits) >= needed

    def _advance(self, track: Track, final: bool) -> None:
        if self.depth_maps and not track.triangulated:
            track.take_ranges({each.stamp: each for each in self.depth_maps.copy()})
        defect = self._defect_of.get(track)
        if not (defect or self._is_confirmed(track)):
            return
        solved = track.solve(final)
        if solved and track.triangulated and not track.in_still:
            was_off = bool(self.heading.misfit)
            self.heading.update(track.id, track.triangulated)
            if bool(self.heading.misfit) != was_off:
                self._apply_heading(final=False)

        if defect is None:
            if not (final or _is_ready(track)):
                return
            in_line = self._map.in_line_with(track)
            if in_line and (in_line.is_certain or not _was_watched(track)):
                return  # Most likely that one again. Parallax will tell, if it comes.
            if defect := self._map.find(track):
                self._map.attach(defect, track)
            else:
                defect = self._map.create(track)
                defect.may_repeat = self._latest[in_line.defect].id if in_line else None
            self._defect_of[track] = defect
            if defect not in self._recent:
                self._recent.append(defect)
        elif not (solved or final):
            return
        elif track.estimate and len(defect.tracks) == 1 and (twin := self._map.find(track)):
            defect = self._merge(defect, twin)
        self._revise(defect, final)
        if len(defect.tracks) > 1 and (twin := self._map.at_the_spot_of(defect)):
            self._revise(self._merge(defect, twin), final)

    def _merge(self, *twins: Defect) -> Defect:
        older, newer = sorted(twins, key=lambda each: each.number)
        self._map.remove(newer)
        older.dropped_views += newer.dropped_views
        for track in newer.tracks:
            self._map.attach(older, track)
        self._defect_of = {t: older if d is newer else d for t, d in self._defect_of.items()}
        last = self._latest.pop(newer)
        self._outbox.append(
            replace(
                last,
                revision=last.revision + 1,
                status="merged",
                is_news=True,
                merged_into=self._latest[older].id,
            )
        )
        return older

    def _apply_heading(self, final: bool) -> None:
        self._heading_applied = self.heading.value
        for defect in self._recent:
            if defect.located:
                self._revise(defect, final)

    def _revise(self, defect: Defect, final: bool) -> None:
        self._map.relocate(defect)
        told, label = self._latest.get(defect), defect.label
        views = defect.dropped_views + sum(track.hits for track in defect.tracks)
        worth_telling = _WORTH_TELLING_IF_FINAL if final else _WORTH_TELLING
        is_news = (
            told is None
            or told.label != label
            or _differs(told.geotag, defect.located, worth_telling)
        )
        if told and not (is_news or (final and views != told.views)):
            return
        picture = _take_evidence(defect)
        if told and not is_news:
            geotag, assignment = told.geotag, told.assignment
        else:
            geotag = self._geotag(defect)
            assignment = self._tower_of(defect, geotag)
        alert = Alert(
            inspection=self.inspection_id,
            number=defect.number,
            label=label,
            severity=self._settings.severity_of(label),
            damage=defect.shown.damage if label == BROKEN else None,
            score=defect.shown.score,
            views=views,
            geotag=geotag,
            assignment=assignment,
            source=defect.shown.source,
            box=defect.shown.box,
            first_seen=defect.first_seen,
            may_repeat=None if geotag else defect.may_repeat,
            revision=(told.revision if told else 0) + is_news,
            is_news=is_news,
        )
        self._latest[defect] = alert
        self._outbox.append(replace(alert, picture=picture, beside=defect.shown.beside))

    def _geotag(self, defect: Defect) -> Geotag | None:
        if not (defect.located and self.world):
            return None
        place = self.world.place_of(defect.located.position)
        axes = self.world.axes_at(place)
        covariance = axes.T @ defect.located.covariance @ axes
        first = defect.estimates[0]
        return Geotag(place, self.datum, covariance, defect.located, first.size_m, first.method)

    def _tower_of(self, defect: Defect, geotag: Geotag | None) -> TowerAssignment | None:
        if not self._towers:
            return None
        if geotag:
            return self._towers.assignment(geotag.place, error_radii(geotag.covariance_enu)[0])
        if self.world and (view := defect.tracks[-1].last_view):
            eye = self.world.place_of(view.origin)
            ray = view.ray @ self.world.axes_at(eye)
            return TowerAssignment(UNKNOWN, possible=self._towers.along(eye, ray))
        near = self._towers.near(self.last_place, SIGHT_M)[0] if self.last_place else []
        return TowerAssignment(UNKNOWN, possible=near)

    def _sent(self) -> list[Alert]:
        alerts, self._outbox = self._outbox, []
        return alerts


def _was_watched(track: Track) -> bool:
    return track.last_time - track.first_time >= _PATIENCE_S


def _is_ready(track: Track) -> bool:
    if not track.last_view or _was_watched(track):
        return True
    estimate = track.estimate
    return bool(
        estimate and estimate.covariance.trace() <= (_GOOD_RELATIVE_ERROR * estimate.range_m) ** 2
    )


def _differs(told: Geotag | None, now: Located | None, share: float) -> bool:
    if not (told and now):
        return bool(told or now)
    before, after = (error_radii(each.covariance)[0] for each in (told.in_world, now))
    moved = math.dist(told.in_world.position, now.position)
    return max(moved, abs(after - before)) > share * min(before, after)


def _take_evidence(defect: Defect) -> Picture | None:
    """The frame of a better sighting than the record has, if there is one."""
    picture = None
    for track in defect.tracks:
        if track.picture and track.best.worth >= defect.shown.worth:
            defect.shown, picture = track.best, track.picture
        track.picture = None
    return picture
