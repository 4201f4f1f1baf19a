"""Which view shows which string, and where views that fit no string meet in a new one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats, dots, lengths, unit
from defect_perception.assets.strings.keyframes import StringView, along_and_aside

GATE = 10.0
# How far a view's ends may lie beside a string, beyond it, and short of its ends.
_ASIDE_M, _BEYOND_M, _SHORT_M, _MOST_FOR_SHORT = 0.09, 0.25, 0.3, 2.5
_POSE_ERROR = 0.003  # Radians.
_LOG_WIDTH = 0.25
_NEAR_M = 0.25
_LEAST_PARALLAX = np.radians(7)
_DIAMETER_M, _PITCH_M, _LONGEST_M, _LONGEST_BARE_M = (0.07, 0.5), (0.09, 0.25), 14.0, 0.8
_MOST_GUESSES, _FITS_WELL = 40, 3.5


class Views(NamedTuple):
    """The fields of several views, as arrays."""

    origins: Floats
    ends: Floats
    widths: Floats

    @classmethod
    def of(cls, views: Sequence[StringView]) -> "Views":
        rows = ((view.frame.origin, view.ends, view.width) for view in views)
        return cls(*map(np.array, zip(*rows, strict=True)))


class Fit(NamedTuple):
    """Each is [strings, views], and then [2] for the view's ends."""

    along: Floats  # From 0 at the string's first end to 1 at its last.
    aside_m: Floats
    seen_length_m: Floats
    ranges: Floats

    @classmethod
    def of(cls, strings: Floats, views: Views) -> "Fit":
        """`strings` holds the two ends of each."""
        offsets = strings[:, None] - views.origins[:, None]
        rays, ranges = unit(offsets), lengths(offsets).mean(axis=2, keepdims=True)
        along, aside = along_and_aside(views.ends, rays[:, :, None])
        length = lengths(rays[:, :, 1] - rays[:, :, 0])[..., None]
        return cls(along, aside * ranges, length * ranges, ranges)

    @property
    def beyond_m(self) -> Floats:
        return (np.abs(self.along - 0.5) - 0.5).clip(min=0) * self.seen_length_m

    @property
    def is_near(self) -> NDArray[np.bool_]:
        """Whether each end of each view lies on the string."""
        return np.hypot(self.aside_m, self.beyond_m) < _NEAR_M

    def cost(self, diameters: Floats, views: Views) -> Floats:
        """A view may show only a part of a string, as behind a bar or at the frame's edge."""
        short_m = (np.sort(self.along) * (1, -1) + (0, 1)).clip(min=0) * self.seen_length_m
        cost = (self.aside_m / np.hypot(_ASIDE_M, _POSE_ERROR * self.ranges)) ** 2
        cost += (self.beyond_m / _BEYOND_M) ** 2
        cost += ((short_m / _SHORT_M) ** 2).clip(max=_MOST_FOR_SHORT)
        widths = np.log(views.widths * self.ranges[..., 0] / diameters[:, None]) / _LOG_WIDTH
        return cost.sum(axis=2) + widths**2


def best_guess(view: StringView, earlier: Sequence[StringView]) -> tuple[Floats, list[StringView]]:
    """The ends of the string that most of the earlier views agree on, and one of each frame."""
    pool = Views.of(earlier)
    ends, diameters = _meetings(view, pool, np.array([x.is_bare for x in earlier]) == view.is_bare)
    if not len(ends):
        return ends, []
    costs = Fit.of(ends, pool).cost(diameters, pool)
    best = (_FITS_WELL - costs).clip(min=0).sum(axis=1).argmax()
    worst_first = [i for i in np.argsort(-costs[best]) if costs[best, i] < _FITS_WELL]
    return ends[best], list({earlier[i].frame: earlier[i] for i in worst_first}.values())


def _meetings(view: StringView, pool: Views, is_alike: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The ends and the diameter of each string that this view and one other could both show."""
    rays, baselines = np.vstack([pool.ends, pool.ends[:, ::-1]]), pool.origins - view.frame.origin
    baselines, widths = np.tile(baselines, (2, 1))[:, None], np.tile(pool.widths, 2)
    cosines = dots(rays, view.ends).clip(-0.999, 0.999)
    own, theirs = dots(baselines, view.ends), dots(baselines, rays)
    ranges = (own - cosines * theirs) / (1 - cosines**2)
    their_ranges = ranges * cosines - theirs
    ends = ranges[..., None] * view.ends
    misses = lengths(baselines + their_ranges[..., None] * rays - ends).max(axis=1)
    diameters, length = view.width * ranges.mean(axis=1), lengths(ends[:, 1] - ends[:, 0])
    is_likely = np.tile(is_alike, 2) & (cosines.max(axis=1) < np.cos(_LEAST_PARALLAX))
    is_likely &= (
        np.abs(widths * their_ranges.mean(axis=1) - diameters) < 1.3 * _LOG_WIDTH * diameters
    )
    is_likely &= (_DIAMETER_M[0] < diameters) & (diameters < _DIAMETER_M[1]) & (length < _LONGEST_M)
    is_likely &= misses < 2 * np.hypot(_ASIDE_M, _POSE_ERROR * ranges[:, 0])
    if pitches := len(view.details.disc_states[1:]):
        is_likely &= (_PITCH_M[0] * pitches < length) & (length < _PITCH_M[1] * pitches)
    if view.is_bare:  # A long one is a string that the reader has failed on.
        is_likely &= 2 * view.reach * ranges[:, 0] < _LONGEST_BARE_M
    kept = is_likely.nonzero()[0][np.argsort(misses[is_likely], kind="stable")][:_MOST_GUESSES]
    return ends[kept] + view.frame.origin, diameters[kept]
