"""Keeps a survey of each tower up to date, as the frames come."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import reduce
from statistics import median

import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.assets import frusta
from defect_perception.assets.coverage import Shortfall, better
from defect_perception.assets.image_quality import ImageQuality
from defect_perception.assets.string_names import named
from defect_perception.assets.strings.keyframes import Keyframe
from defect_perception.assets.strings.string_map import StringMap
from defect_perception.assets.strings.summary import orient, surveys_of
from defect_perception.assets.survey import Survey, merged
from defect_perception.assets.towers import SIGHT_M, Towers, passes
from defect_perception.discs import MISSING_DISC
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.poses import CameraPose

_NEW_VIEW_DEG, _NEW_AIM_DEG, _NEW_ZOOM = 1.7, 4.0, 0.1
_USUAL_RANGE_M, _NEAREST_M = 15.0, 4.0
_OTHER_TOWER_M, _LONGEST_GAP_S, _MOST_FRAMES = 35.0, 15.0, 400
_SUM_UP_AT_GROWTH, _LEAST_NEW_FRAMES = 1.15, 4
_SAME_SITE_M, _MOST_RAYS = 10.0, 4
ANY_TOWER = ""
_HEIGHTS_M = np.arange(-80.0, 40.0)  # From the camera: a list does not say how tall a tower is.


class Surveyor:
    """A visit is a run of frames at one tower whose poses fit together. Each gets its own map of
    strings, which is then summed up and merged with the earlier visits.
    """

    def __init__(self, towers: Towers | None, needed_px: Mapping[str, float]) -> None:
        self.towers, self.needed_px = towers, needed_px
        # These three are replaced whole, as other threads read them.
        self.surveys: dict[str, Survey] = {}  # By the tower's name, or by a key of our own.
        self.glimpses: dict[str, Shortfall] = {}  # Why a tower in view would get no survey.
        self.signs: dict[
            str, str
        ] = {}  # For a tower, a frame with a near miss that was not pooled.
        self._earlier: dict[str, Survey] = {}  # Without the visit in hand.
        self._numbers = itertools.count(1)
        self._last: Floats | None = None  # The last frame's frustum, before it was corrected.
        self._summed = 0  # How many frames the visit had when it was last summed up.
        self._begin()

    def restore(self, surveys: Mapping[str, Survey], glimpses: Mapping[str, Shortfall]) -> None:
        self.surveys, self._earlier = dict(surveys), dict(surveys)
        self.glimpses = self.glimpses | dict(glimpses)
        taken = (n for survey in surveys.values() for x in survey.strings for n in x.numbers)
        self._numbers = itertools.count(max(taken, default=0) + 1)
        self._begin()

    def is_new_view(self, frame: Keyframe) -> bool:
        """A hover must not outvote the other sides."""
        if frame.is_still or self._last is None:
            return True
        last, now = self._last, frame.frustum
        moved = math.dist(last[frusta.ORIGIN], frame.origin) / self._range_m
        turned = math.dist(last[frusta.ROTATION][2::3], frame.rotation[:, 2])
        zoomed = (
            abs(now[frusta.FOCAL_PX] - last[frusta.FOCAL_PX]) > _NEW_ZOOM * now[frusta.FOCAL_PX]
        )
        return zoomed or moved > math.radians(_NEW_VIEW_DEG) or turned > math.radians(_NEW_AIM_DEG)

    def ends_the_visit(self, frame: Keyframe, pose: CameraPose) -> bool:
        frames = self._visit.frames
        if not frames:
            return False
        if (pose.block, pose.gps_epoch) != self._epoch or len(frames) >= _MOST_FRAMES:
            return True
        if not pose.block and not frame.is_still and frame.time - frames[-1].time > _LONGEST_GAP_S:
            return True
        centre = np.median(self._foci, axis=0) if self._foci else frames[0].origin
        if (focus := _focus(frame)) is not None:
            return math.dist(focus[:2], centre[:2]) > _OTHER_TOWER_M
        return math.dist(frame.origin, centre) > self._range_m + _OTHER_TOWER_M

    def add(self, frame: Keyframe, pose: CameraPose, sigma_m: tuple[float, float]) -> None:
        self._last, self._epoch = frame.frustum.copy(), (pose.block, pose.gps_epoch)
        self._sigmas_m.append(sigma_m)
        if (focus := _focus(frame)) is not None:
            self._foci.append(focus)
            self._range_m = math.dist(focus, frame.origin)
        self._visit.add(frame)

    @property
    def is_due(self) -> bool:
        count = len(self._visit.frames)
        return count >= max(_SUM_UP_AT_GROWTH * self._summed, self._summed + _LEAST_NEW_FRAMES)

    def sum_up(self, world: WorldFrame, datum: str, is_last: bool = False) -> list[Survey]:
        """Returns the surveys that have changed. After the visit's last, another visit begins."""
        visit, changed = self._visit, dict[str, Survey]()
        if visit.strings and len(visit.frames) > self._summed:
            visit.tidy()
            orient(visit.strings)
            sigma_m = np.median(self._sigmas_m, axis=0).tolist()
            for survey in surveys_of(visit, world, self.towers, datum, sigma_m):
                key = self._key_of(survey)
                before = filter(None, [changed.get(key) or self._earlier.get(key)])
                listed = self.towers.by_name.get(key) if self.towers else None
                changed[key] = named(reduce(merged, before, survey), listed)
            self.surveys = self._earlier | changed
        self._summed = len(visit.frames)
        if is_last:
            self._earlier = self.surveys
            if not visit.strings:
                self._note_signs_in(visit.frames, world)
            self._begin()
        return list(changed.values())

    def glimpse(self, frame: Keyframe, world: WorldFrame, quality: ImageQuality) -> None:
        """Notes for each listed tower in view what this frame lacks."""
        if not self.towers:
            return
        place = world.place_of(frame.origin)
        names, offsets = self.towers.near(place, SIGHT_M)
        axes, least_px = world.axes_at(place), self.needed_px.get(MISSING_DISC)
        passed = (passes(view.ends[0] @ axes, offsets) for view in frame.views[:_MOST_RAYS])
        hit = {each.index(True) for each in passed if any(each)}
        for row, (name, offset) in enumerate(zip(names, offsets, strict=True)):
            body = np.column_stack([np.tile(offset, (len(_HEIGHTS_M), 1)), _HEIGHTS_M]) @ axes.T
            if row in hit or frusta.is_in_view(frame.frustum[None], frame.origin + body).any():
                range_m = max(float(lengths(offset)), _NEAREST_M)
                px = frusta.DISC_M * frame.frustum[frusta.FOCAL_PX] / range_m
                faults = (
                    (Shortfall.BADLY_EXPOSED, not quality.is_well_exposed),
                    (Shortfall.TOO_FEW_PIXELS, px < (least_px or 0)),
                    (Shortfall.BLURRED, px < frame.frustum[frusta.SHARP_FROM_PX]),
                    (Shortfall.NO_HARDWARE, row not in hit),
                    (Shortfall.NOT_READ, not least_px),
                )
                own = next((x for x, holds in faults if holds), Shortfall.NOT_PLACED)
                if (best := better(own, self.glimpses.get(name))) != self.glimpses.get(name):
                    self.glimpses = self.glimpses | {name: best}

    def note_sign(self, place: Geodetic | None, source: str) -> None:
        """Of a defect that could not be pooled. It is a doubt on the towers in sight, or all."""
        if self.towers:
            names = self.towers.near(place, SIGHT_M)[0] if place else [ANY_TOWER]
            self.signs = dict.fromkeys(names, source) | self.signs

    def _note_signs_in(self, frames: Sequence[Keyframe], world: WorldFrame) -> None:
        """A visit that has placed no string, as with a few close-ups, can refute nothing."""
        for frame in frames:
            on_strings = [mark for view in frame.views for mark in view.marks]
            if any(frame.is_still or mark.frames >= _LEAST_NEW_FRAMES for mark in on_strings):
                self.note_sign(world.place_of(frame.origin), frame.source)

    def _begin(self) -> None:
        self._visit, self._summed = StringMap(self._numbers), 0
        self._epoch, self._range_m = (0, 0), _USUAL_RANGE_M
        self._foci: list[Floats] = []
        self._sigmas_m: list[tuple[float, float]] = []

    def _key_of(self, survey: Survey) -> str:
        recent = itertools.islice(reversed(self._earlier.items()), 200)
        same = (key for key, other in recent if not other.tower and is_same_site(survey, other))
        return survey.tower or next(same, f"\n{survey.strings[0].numbers[0]}")


def is_same_site(one: Survey, other: Survey) -> bool:
    if one.tower and other.tower:
        return one.tower == other.tower
    is_near = abs(one.origin[0] - other.origin[0]) < 1e-3
    return is_near and bool(lengths(one.position_of(*other.origin)) < _SAME_SITE_M)


def _focus(frame: Keyframe) -> Floats | None:
    """About where its strings are, by how wide they look."""
    if views := [view for view in frame.views if view.details.axis]:
        range_m = frusta.DISC_M / median(view.width for view in views)
        return frame.origin + range_m * np.mean([view.ends for view in views], axis=(0, 1))
    return None
