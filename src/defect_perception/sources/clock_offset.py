"""Finds the offset of a camera's clock at which its own GPS positions lie on a log's path."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.geometry.geodesy import on_ellipsoid
from defect_perception.geometry.poses import Fix
from defect_perception.sources.source import Moment

SAME_PLACE_M = 4.0  # Two plain receivers may differ by this much.
_FAR_M = 10.0
_TICK_S, _MOST_TICKS, _LONGEST_GAP_S = 0.1, 100_000, 1.5
_MOST_MOMENTS, _LEAST_MOMENTS = 300, 3
_NEAR_SHARE = 0.7
_SLIGHT_S, _ZONE_S, _FURTHEST_ZONE_S = 5.0, 900.0, 14 * 3600.0


class Fit(NamedTuple):
    """The offsets at which the positions agree about equally well, from the least to the most."""

    best_s: float
    offsets_s: Floats

    def allows(self, offset_s: float) -> bool:
        return bool(np.abs(self.offsets_s - offset_s).min() <= 2 * _TICK_S)

    @property
    def choice_s(self) -> float | None:
        """A hover fits many offsets. Only a time zone among them is then better than a guess."""
        if np.ptp(self.offsets_s) < _SLIGHT_S:
            zone = zone_of(self.best_s)
            return zone if self.allows(zone) else self.best_s
        zones = {zone for x in self.offsets_s.tolist() if abs((zone := zone_of(x)) - x) < _TICK_S}
        return zones.pop() if len(zones) == 1 else None


def zone_of(offset_s: float) -> float:
    """The part of it that a time zone explains."""
    return round(offset_s / _ZONE_S) * _ZONE_S * (abs(offset_s) <= _FURTHEST_ZONE_S + _ZONE_S)


class LoggedPath:
    def __init__(self, fixes: Sequence[Fix]) -> None:
        stamps = np.array([fix.stamp for fix in fixes])
        points = on_ellipsoid(*np.array([fix.place[:2] for fix in fixes]).T)
        # Time passes in ticks, but not through the log's gaps, where the path is not known.
        is_flown = np.append(np.diff(stamps) <= _LONGEST_GAP_S, False)
        self._tick_s = max(_TICK_S, float(np.diff(stamps)[is_flown[:-1]].sum()) / _MOST_TICKS)
        ticks = np.round(stamps / self._tick_s).astype(np.int64)
        ends = np.where(is_flown, np.roll(ticks, -1), ticks) + 1
        self._ticks = np.unique(np.concatenate([*map(np.arange, ticks, ends)]))
        times = np.clip(self._ticks * self._tick_s, stamps[0], stamps[-1])
        self._points = np.column_stack([np.interp(times, stamps, axis) for axis in points.T])

    def miss_m(self, moments: Sequence[Moment], offset_s: float) -> float | None:
        """How far most of the pictures are from the path. None if none falls within the log."""
        misses = []
        for moment, point in zip(*_placed(moments), strict=True):
            first = round((moment.stamp + offset_s) / self._tick_s)
            span = slice(*self._ticks.searchsorted([first - 1, first + self._width(moment) + 1]))
            if len(near := self._points[span]):
                misses.append(lengths(near - point).min())
        return float(np.quantile(misses, _NEAR_SHARE)) if misses else None

    def fit(self, moments: Sequence[Moment], near_s: float | None = None) -> Fit | None:
        """Each picture votes for the offsets at which the log passes it. `near_s` allows only a
        slight change to an offset that is about right.
        """
        moments, points = _placed(moments)
        votes = [self._votes(*each) for each in zip(moments, points, strict=True)]
        if not sum(len(own) for own, _ in votes):
            return None
        ticks, index = np.unique(np.concatenate([own for own, _ in votes]), return_inverse=True)
        gains = np.bincount(index, np.concatenate([gain for _, gain in votes]))
        offsets = ticks * self._tick_s
        if near_s is not None:
            gains *= np.abs(offsets - near_s) < _SLIGHT_S
        best = int(gains.argmax())
        count = int((index == best).sum())
        miss = math.sqrt(max(_FAR_M**2 - gains[best] / count, 0))
        overall = self.miss_m(moments, offsets[best])
        if count < min(_LEAST_MOMENTS, len(moments)) or overall is None or overall > _FAR_M / 2:
            return None
        alike = offsets[gains >= count * (_FAR_M**2 - (1.5 * miss + 0.3) ** 2)]
        plateau = offsets[gains >= gains[best] - count * 0.05**2]
        return Fit(round(float(np.median(plateau)), 1), np.union1d(alike, plateau))

    def _width(self, moment: Moment) -> int:
        return round(moment.step_s / self._tick_s) + 1

    def _votes(self, moment: Moment, point: Floats) -> tuple[Floats, Floats]:
        """Offsets in ticks, and how well each fits."""
        squares = np.square(self._points - point).sum(axis=1)
        near, width = np.flatnonzero(squares < _FAR_M**2), self._width(moment)
        # The picture was taken at some time during its stamp's step.
        ticks = (self._ticks[near, None] - np.arange(width)).ravel()
        ticks, index = np.unique(ticks - round(moment.stamp / self._tick_s), return_inverse=True)
        gains = np.zeros(len(ticks))
        np.maximum.at(gains, index, np.repeat(_FAR_M**2 - squares[near], width))
        return ticks, gains


def _placed(moments: Sequence[Moment]) -> tuple[list[Moment], Floats]:
    own = [moment for moment in moments if moment.place]
    own = own[:: len(own) // _MOST_MOMENTS + 1]
    places = np.array([moment.place[:2] for moment in own if moment.place]).reshape(-1, 2)
    return own, on_ellipsoid(*places.T) if own else np.zeros((0, 3))
