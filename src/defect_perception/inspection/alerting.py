"""Decides when a track becomes an alert, and when an alert is revised, merged or withdrawn.

TENTATIVE ── it stays, or other views bear it out ──► CONFIRMED
CONFIRMED ── it has a position, or has waited for one ──► ALERTED
either    ── the other views of its disc refute it ──► TENTATIVE, and its alert is withdrawn
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from defect_perception.assets.strings.keyframes import Verdict
from defect_perception.assets.survey import Survey
from defect_perception.assets.towers import Towers
from defect_perception.discs import BROKEN
from defect_perception.frame import Picture
from defect_perception.geometry.fusion import Located, error_radii
from defect_perception.geometry.geodesy import WorldFrame
from defect_perception.geometry.heading import REMEMBERED_POINTS, HeadingBias
from defect_perception.inference.policies import Policies
from defect_perception.inspection.alert import Alert, Geotag, OnString
from defect_perception.inspection.crew import CrewWatch
from defect_perception.inspection.defect_map import Defect, DefectMap
from defect_perception.inspection.metric_depth import MetricDepth
from defect_perception.inspection.observation import Observation
from defect_perception.inspection.placing import geotag_of, tower_of
from defect_perception.inspection.track import Stage, Track
from defect_perception.inspection.tracker import Tracker
from defect_perception.settings import Settings

# An alert waits for a position, which tells whether the defect is on the map already.
_PATIENCE_S = 3.0
_GOOD_RELATIVE_ERROR = 0.04
# The shares of `error_m` by which an estimate must move, or the error change, for a revision.
_WORTH_TELLING, _WORTH_TELLING_IF_FINAL = 0.5, 0.1
_DEPTH_MAPS = 8
_HEADING_STEP = math.radians(0.2)
_SAME_SPOT_DISCS = 2


class Alerting:
    def __init__(self, settings: Settings, policies: Policies, towers: Towers | None) -> None:
        self.towers = towers
        self.world: WorldFrame | None = None
        self.datum: str = settings.fix_datum
        self.takeoff_height: float | None = None  # In that datum, where it is known.
        self.heading = HeadingBias(settings.heading_error_deg)
        self.inspection_id = ""
        self.depth_maps: deque[MetricDepth] = deque(maxlen=_DEPTH_MAPS)  # Any thread may add.
        self._confirm_frames, self._policies = settings.confirm_frames, policies
        self._tracker = Tracker(policies)
        self._map = DefectMap(self.heading)
        self._crew = CrewWatch(settings, self._map.next_number)
        self._defect_of: dict[Track, Defect] = {}
        self._recent: deque[Defect] = deque(maxlen=REMEMBERED_POINTS)
        self._in_this_visit: dict[Defect, None] = {}
        self._on_string: dict[int, dict[Defect, None]] = defaultdict(dict)  # By its number.
        self._heading_applied = 0.0
        self._last_index = 0
        self._settled_up_to = 0  # One visit may not refute the alerts that another has borne out.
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
                if alert.on_string:
                    self._on_string[alert.on_string.number][defect] = None
            elif alert.kind == "crew":
                self._crew.restore(alert)
        self._settled_up_to = self._map.count

    def observe(self, seen: Observation) -> list[Alert]:
        self._last_index = seen.index
        self._end(self._tracker.expire(seen.time, seen.index))
        for track in self._tracker.update(seen):
            self._advance(track, final=track.cadence.stands_alone)
        for track in self._tracker.tracks:  # Flickering boxes must not fill the memory with frames.
            if track.picture and track.last_index < seen.index and track.stage is Stage.TENTATIVE:
                track.drop_picture()
        return self._sent() + self._crew.observe(seen, self.inspection_id)

    def follow_surveys(self, surveys: Sequence[Survey], is_last: bool) -> list[Alert]:
        """Brings the alerts in line with the pooled views. `is_last` ends a visit to a tower."""
        for defect in filter(self._latest.__contains__, list(self._in_this_visit)):
            if (finding := defect.finding) and finding.verdict is Verdict.REFUTED:
                if defect.number > self._settled_up_to:
                    self._withdraw(defect)
            elif finding:
                defect.on_string = OnString(finding.string.number, finding.disc)
                self._on_string[finding.string.number][defect] = None
        for survey in surveys:
            for string in survey.strings:
                own = {x: None for n in string.numbers for x in self._on_string.get(n, ())}
                kept: list[Defect] = []
                for defect in filter(self._latest.__contains__, own):
                    if not (defect.on_string and defect.on_string.number in string.numbers):
                        continue
                    defect.on_string = defect.on_string.on(string, survey.tower)
                    if twin := next((x for x in kept if _is_same_spot(x, defect)), None):
                        kept.remove(twin)
                        defect = self._merge(defect, twin)
                    kept.append(defect)
                    self._revise(defect, final=is_last)
        if is_last:
            for track in {
                *self._tracker.tracks,
                *(t for x in self._in_this_visit for t in x.tracks),
            }:
                track.end_visit()
            self._settled_up_to = self._map.count
            self._in_this_visit = {}
        return self._sent()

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

    def _advance(self, track: Track, final: bool) -> None:
        if self.depth_maps and not track.triangulated:
            track.take_ranges({each.stamp: each for each in self.depth_maps.copy()})
        if track.stage is not Stage.ALERTED:
            is_confirmed = track.is_confirmed(self._confirm_frames)
            track.stage = Stage.CONFIRMED if is_confirmed else Stage.TENTATIVE
        if track.stage is Stage.TENTATIVE:
            return
        if (has_moved := track.solve(final)) and track.triangulated:
            self._learn_heading(track)
        if track.stage is Stage.CONFIRMED:
            defect = self._first_alert(track) if final or _is_ready(track) else None
        else:
            defect = self._with_new_estimate(track) if has_moved or final else None
        if defect:
            self._in_this_visit[defect] = None
            self._revise(defect, final)
            if len(defect.tracks) > 1 and (twin := self._map.at_the_spot_of(defect)):
                self._revise(self._merge(defect, twin), final)

    def _first_alert(self, track: Track) -> Defect | None:
        in_line = self._map.in_line_with(track)
        if in_line and (in_line.is_certain or not _was_watched(track)):
            return None  # Most likely that one again. Parallax will tell, if it comes.
        if defect := self._pooled_with(track) or self._map.find(track):
            self._map.attach(defect, track)
        else:
            defect = self._map.create(track)
            defect.may_repeat = self._latest[in_line.defect].id if in_line else None
        self._defect_of[track], track.stage = defect, Stage.ALERTED
        if defect not in self._recent:
            self._recent.append(defect)
        return defect

    def _pooled_with(self, track: Track) -> Defect | None:
        finding = track.finding
        same = (x for x in self._in_this_visit if x in self._latest and x.finding is finding)
        return next(same, None) if finding else None

    def _with_new_estimate(self, track: Track) -> Defect:
        defect = self._defect_of[track]
        if track.estimate and len(defect.tracks) == 1 and (twin := self._map.find(track)):
            return self._merge(defect, twin)
        return defect

    def _learn_heading(self, track: Track) -> None:
        if track.triangulated and not track.cadence.stands_alone:
            was_off = bool(self.heading.misfit)
            self.heading.update(track.id, track.triangulated)
            if bool(self.heading.misfit) != was_off:
                self._apply_heading(final=False)

    def _merge(self, *twins: Defect) -> Defect:
        older, newer = sorted(twins, key=lambda each: each.number)
        older.dropped_views += newer.dropped_views
        older.on_string = older.on_string or newer.on_string
        for track in newer.tracks:
            self._map.attach(older, track)
        self._defect_of = {t: older if d is newer else d for t, d in self._defect_of.items()}
        self._in_this_visit[older] = None
        last = self._retire(newer)
        self._outbox.append(replace(last, status="merged", merged_into=self._latest[older].id))
        return older

    def _withdraw(self, defect: Defect) -> None:
        for track in [track for track, own in self._defect_of.items() if own is defect]:
            track.stage = Stage.TENTATIVE
            track.drop_picture()
            del self._defect_of[track]
        self._outbox.append(replace(self._retire(defect), status="withdrawn"))

    def _retire(self, defect: Defect) -> Alert:
        self._map.remove(defect)
        last = self._latest.pop(defect)
        return replace(last, revision=last.revision + 1, is_news=True)

    def _apply_heading(self, final: bool) -> None:
        self._heading_applied = self.heading.value
        for defect in self._recent:
            if defect.located:
                self._revise(defect, final)

    def _revise(self, defect: Defect, final: bool) -> None:
        self._map.relocate(defect)
        told, label, views = self._latest.get(defect), defect.label, defect.views
        worth_telling = _WORTH_TELLING_IF_FINAL if final else _WORTH_TELLING
        has_moved = told is None or _differs(told.geotag, defect.located, worth_telling)
        is_news = has_moved or bool(
            told and (told.label != label or _is_renamed(told.on_string, defect.on_string, final))
        )
        if told and not is_news and (not final or views == told.views):
            return
        picture = _take_evidence(defect)
        geotag = told.geotag if told and not has_moved else self._geotag(defect, told)
        alert = Alert(
            inspection=self.inspection_id,
            number=defect.number,
            label=label,
            severity=self._policies.of(label).severity,
            damage=defect.damage if label == BROKEN else None,
            score=defect.shown.score,
            views=views,
            geotag=geotag,
            assignment=tower_of(defect, geotag, self.towers, self.world) if self.towers else None,
            on_string=told.on_string if told and not is_news else defect.on_string,
            seen_from=defect.shown.seen_from,
            source=defect.shown.source,
            box=defect.shown.box,
            first_seen=defect.first_seen,
            may_repeat=None if geotag else defect.may_repeat,
            revision=(told.revision if told else 0) + is_news,
            is_news=is_news,
        )
        self._latest[defect] = alert
        self._outbox.append(replace(alert, picture=picture, beside=defect.shown.beside))

    def _geotag(self, defect: Defect, told: Alert | None) -> Geotag | None:
        """A card's flights may differ in their heights, and a defect keeps those of its first."""
        heights = (told.geotag if told else None) or self
        geotag = geotag_of(defect, self.world, heights.datum)
        return geotag and replace(geotag, takeoff_height=heights.takeoff_height)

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


def _is_same_spot(one: Defect, other: Defect) -> bool:
    assert one.on_string and other.on_string
    apart = abs(one.on_string.disc - other.on_string.disc)
    return one.label == other.label and apart <= _SAME_SPOT_DISCS


def _is_renamed(told: OnString | None, now: OnString | None, final: bool) -> bool:
    """A name changes as more of the tower is seen, so only the first and the last are told."""
    return told != now and (final or not told)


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
