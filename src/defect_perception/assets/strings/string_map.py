"""The strings of one visit to a tower, built up frame by frame.

Poses are too rough to tell one disc from the next. So each frame's pose is first corrected to fit
the strings that are already mapped, which keeps the map true to itself while the GPS drifts.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats, lengths, unit
from defect_perception.assets.strings.association import GATE, Fit, Views, best_guess
from defect_perception.assets.strings.keyframes import Keyframe, StringView, angle_from
from defect_perception.assets.strings.mapped_string import MappedString
from defect_perception.assets.strings.pooling import pool

_RECENT_FRAMES = 24
_STILLS_TO_PLACE, _FRAMES_TO_PLACE = 3, 4
_MOST_STRINGS = 150
# How far a pose's error may change from one frame to the next, and how well an end is found.
_TURN, _SHIFT_M, _SHIFT_PER_M, _END_M = math.radians(0.15), 0.05, 0.08, 0.05
_IS_A_GHOST, _ON_IT_M = 0.6, 0.3


class StringMap:
    def __init__(self, numbers: Iterator[int]) -> None:
        self.frames: list[Keyframe] = []
        self.strings: list[MappedString] = []
        self._numbers = numbers
        self._shift = np.zeros(3)  # The GPS drifts ever further, but the attitude does not.

    def add(self, frame: Keyframe) -> None:
        if not frame.is_still:
            frame.correct(np.eye(3), self._shift)
        if (pairs := self._matches(frame)) and not frame.is_still:
            self._register(frame, pairs)
            pairs = self._matches(frame)
        self.frames.append(frame)
        for string, view in pairs:
            string.take(view)
        touched = [string for string, _ in pairs] + list(self._place_new(frame))
        # The others' findings can wait for the next tidying, since nothing new is on them.
        marked = [string for string in touched if frame.is_still or string.views[-1].marks]
        for string in dict.fromkeys(marked + self._take_strays(frame)):
            pool(string, self.strings)

    def tidy(self) -> None:
        """Drops each string that only repeats better ones, and shares out the views left over."""
        for string in self.strings:
            string.refit()
        for string in sorted(self.strings, key=lambda each: len(each.views)):
            better = [x for x in self.strings if len(x.views) > len(string.views)]
            if _repeats(string, better):
                self.strings.remove(string)
                for view in string.views:
                    view.string = None
        for string in self.strings:
            string.strays = {}
        for frame in self.frames[-_RECENT_FRAMES:]:
            for string, view in self._matches(frame):
                string.take(view)
        for frame in self.frames:
            for mark in frame.marks:
                mark.finding = None
            self._take_strays(frame)
        for string in self.strings:
            pool(string, self.strings)

    def unexplained(self, views: Sequence[StringView]) -> list[StringView]:
        """Those that show neither a mapped string, nor a part of one, nor two in line."""
        views = [view for view in views if not view.string]
        if not (views and self.strings):
            return views
        fit = Fit.of(_ends(self.strings), Views.of(views))
        reaches = np.array([0 if view.details.axis else view.reach for view in views])
        is_in_box = np.hypot(fit.aside_m, fit.beyond_m) < 0.7 * reaches[:, None] * fit.ranges
        is_explained = (fit.is_near | is_in_box).any(axis=0).all(axis=1)
        return [view for view, x in zip(views, is_explained, strict=True) if not x]

    def _take_strays(self, frame: Keyframe) -> list[MappedString]:
        """Gives each mark that lies on a string, but on no view of one, to that string."""
        placed, takers = {mark for view in frame.views if view.string for mark in view.marks}, []
        for mark in frame.marks:
            if self.strings and mark.policy.is_on_a_disc and mark not in placed:
                offsets = _ends(self.strings) - frame.origin
                misses = angle_from(mark.ray, unit(offsets)) * lengths(offsets[:, 0])
                if misses.min() < _ON_IT_M:
                    takers.append(self.strings[misses.argmin()])
                    takers[-1].strays[mark] = frame
        return takers

    def _matches(self, frame: Keyframe) -> list[tuple[MappedString, StringView]]:
        views = [x for x in frame.views if not x.string and (x.details.axis or x.is_bare)]
        taken = {view.string for view in frame.views}
        strings = [string for string in self.strings if string not in taken]
        if not (views and strings):
            return []
        seen, diameters = Views.of(views), np.array([string.diameter for string in strings])
        costs = Fit.of(_ends(strings), seen).cost(diameters, seen)
        is_bare = np.array([string.views[0].is_bare for string in strings])
        costs[is_bare[:, None] != [view.is_bare for view in views]] = GATE
        pairs = zip(*linear_sum_assignment(costs.clip(max=GATE)), strict=True)
        return [(strings[i], views[j]) for i, j in pairs if costs[i, j] < GATE]

    def _register(self, frame: Keyframe, pairs: list[tuple[MappedString, StringView]]) -> None:
        """A small turn and shift, by reweighted least squares on the strings' ends."""
        rays = np.array([view.ends for _, view in pairs])
        offsets = _ends([string for string, _ in pairs]) - frame.origin
        as_given, flipped = (lengths(unit(offsets) - x).sum(axis=1) for x in (rays, rays[:, ::-1]))
        rays = np.where((flipped < as_given)[:, None, None], rays[:, ::-1], rays).reshape(-1, 3)
        ranges = lengths(offsets).reshape(-1, 1)
        misses = offsets.reshape(-1, 3) - ranges * rays
        turning = np.cross(np.eye(3), (ranges * rays)[:, None]).transpose(0, 2, 1)
        jacobian = np.concatenate([turning, np.eye(3) - rays[:, None] * rays[..., None]], axis=2)
        moved_m = math.dist(frame.origin, self.frames[-1].origin)
        prior = np.diag(np.repeat([_TURN, _SHIFT_M + _SHIFT_PER_M * moved_m], 3) ** -2.0)
        step = np.zeros(6)
        for scale_m in (4 * _END_M, 2 * _END_M, _END_M):
            weights = _END_M**-2 / (1 + (lengths(misses - jacobian @ step) / scale_m) ** 2)
            weighted = (jacobian * weights[:, None, None]).reshape(-1, 6).T
            matrix = weighted @ jacobian.reshape(-1, 6) + prior
            step = np.linalg.solve(matrix, weighted @ misses.ravel())
        frame.correct(Rotation.from_rotvec(step[:3]).as_matrix(), step[3:])
        self._shift = self._shift + step[3:]

    def _place_new(self, frame: Keyframe) -> Iterator[MappedString]:
        """The best supported first, so that it takes the views that a wrong guess would need."""
        needed = _STILLS_TO_PLACE if frame.is_still else _FRAMES_TO_PLACE
        fresh = self.unexplained([view for view in frame.views if _can_place(view)])
        while fresh and len(self.strings) < _MOST_STRINGS:
            recent = self.frames[-_RECENT_FRAMES:-1]
            earlier = [x for each in recent for x in each.views if _can_place(x) and not x.string]
            if len(earlier) < needed - 1:
                return
            guesses = {view: best_guess(view, earlier) for view in fresh}
            fresh = [view for view in fresh if len(guesses[view][1]) >= needed - 1]
            if fresh:
                fresh.remove(view := max(fresh, key=lambda each: len(guesses[each][1])))
                ends, views = guesses[view]
                self.strings.append(MappedString(next(self._numbers), ends, [*views, view]))
                yield self.strings[-1]


def _can_place(view: StringView) -> bool:
    return bool(view.details.axis or view.is_bare) and not view.is_cut_off


def _ends(strings: Sequence[MappedString]) -> Floats:
    return np.array([string.ends for string in strings])


def _repeats(string: MappedString, others: Sequence[MappedString]) -> bool:
    """Whether in most of its views it lies on strings that those frames did not show besides."""
    if not others:
        return False
    is_near = Fit.of(_ends(others), Views.of(string.views)).is_near
    shown = [{x.string for x in view.frame.views} for view in string.views]
    is_free: NDArray[np.bool_] = np.array([[other not in x for x in shown] for other in others])
    return bool(np.any(is_near & is_free[..., None], axis=0).min(axis=1).mean() > _IS_A_GHOST)
