"""The maps that the reader should give for a strip, and how much each cell counts."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats
from defect_perception.discs import DiscState
from defect_perception.inference.reader.maps import CELL_PX, DIAMETER_PX, PITCH_PX, Map
from defect_perception.training.strings.labels import StringLabel

DEFECTS = (Map.MISSING, Map.CHIPPED, Map.FLASHED)
_LEVEL, _STEEP = math.radians(24), math.radians(42)  # Between them it may or may not see a string.
_LEAST_DIAMETER_PX, _LEAST_PITCH_PX = 4, 9
_LEAST_DAMAGED_PX = 14
_OFF_A_STRING = 0.4  # A trace may run on into the fittings, which must not pass for bare caps.


class Mark(NamedTuple):
    """A defect that is known by its box."""

    map: Map
    centre: Floats


class StripTargets:
    def __init__(self, size: Sequence[int]) -> None:
        self._x, y = ((np.arange(side // CELL_PX) + 0.5) * CELL_PX for side in size)
        self._y = y[:, None]
        self.wanted = np.zeros((len(Map), len(self._y), len(self._x)), np.float32)
        self.weights = np.zeros_like(self.wanted)
        self.weights[Map.LINE] = 1
        self.weights[Map.MISSING] = _OFF_A_STRING

    def ignore(self, boxes: Floats) -> None:
        for x1, y1, x2, y2 in boxes:
            self.weights[:, (y1 < self._y) & (self._y < y2) & (x1 < self._x) & (self._x < x2)] = 0

    def add(self, string: StringLabel, marks: Sequence[Mark], known: Collection[Map]) -> None:
        """`known` are the defects that would have been marked. A later string lies in front."""
        angle, diameter = math.asin(min(abs(string.direction[1]), 1)), string.diameter
        if angle > _STEEP:
            return
        if angle > _LEVEL or diameter < _LEAST_DIAMETER_PX or string.kind == "pin":
            self._ignore_along(string)
            return
        xs, ys = string.course[string.course[:, 0].argsort()].T
        aside = np.abs(self._y - np.interp(self._x, xs, ys))
        beyond = np.maximum(xs[0] - self._x, self._x - xs[-1]) / diameter
        if not (is_near := (aside < 0.55 * diameter + 2) & (beyond < 1.6)).any():
            return
        line = _bump(aside / max(0.15 * diameter, 2.4)) * (beyond < 0.2)
        self._raise(Map.LINE, line)
        if not string.states:  # Its ends were placed by eye.
            self.weights[Map.LINE][is_near & (np.abs(beyond - 0.2) < 0.22)] = 0
        self._set(Map.DIAMETER, math.log(diameter / DIAMETER_PX), line)
        if string.kind != "unknown":
            self._set(Map.ROD, string.kind == "composite", line)
        if (pitch := string.pitch) and string.kind != "composite":
            self._set(Map.PITCH, math.log(pitch / PITCH_PX), line)
            if pitch >= _LEAST_PITCH_PX:
                from_disc = np.abs(self._x[:, None] - xs).min(axis=1)
                on_line = _bump(aside / (0.15 * diameter)) * (beyond < 2)
                self._set(Map.DISC, _bump(from_disc / (0.22 * pitch)), on_line)
        self.weights[Map.MISSING][
            is_near & (self.weights[Map.MISSING] == np.float32(_OFF_A_STRING))
        ] = 0
        if diameter >= _LEAST_DAMAGED_PX:
            self._add_defects(string, marks, known, is_near)

    def _add_defects(
        self,
        string: StringLabel,
        marks: Sequence[Mark],
        known: Collection[Map],
        is_near: NDArray[np.bool_],
    ) -> None:
        diameter = string.diameter
        for each in (*known, *[Map.HIDDEN] * bool(string.states)):
            self.weights[each][is_near] = 1
        reach = min(0.2 * diameter, 0.4 * (string.pitch or diameter))
        for at, state in zip(string.course, string.states, strict=False):
            if state != DiscState.SOUND:
                self._raise(Map[state.name], self._spot(at, reach, 0.2 * diameter) * is_near)
        for each, at in marks:
            self._raise(each, self._spot(at, 0.2 * diameter, 0.2 * diameter) * is_near)
            # One set's "broken" is another's "missing", and a large mark has no exact centre.
            is_around = self._spot(at, 0.4 * diameter, 0.4 * diameter) > 0.2
            self.weights[Map.CHIPPED if each == Map.MISSING else Map.MISSING][is_around] = 0
            self.weights[each][is_around & (self.wanted[each] < 0.7)] = 0.3

    def _ignore_along(self, string: StringLabel) -> None:
        mask = np.zeros(self.wanted.shape[1:], np.uint8)
        points = (string.course / CELL_PX).astype(np.int32)
        cv2.polylines(mask, [points], False, 1, int(string.diameter / CELL_PX) + 2)
        self.weights[: Map.CHIPPED, (mask > 0) & (self.wanted[Map.LINE] < 0.1)] = 0

    def _spot(self, at: Floats, along: float, across: float) -> Floats:
        return _bump(np.hypot((self._x - at[0]) / along, (self._y - at[1]) / across))

    def _raise(self, each: Map, values: Floats) -> None:
        np.maximum(self.wanted[each], values, out=self.wanted[each], casting="same_kind")

    def _set(self, each: Map, values: Floats | float, weights: Floats) -> None:
        is_ours = weights > np.maximum(self.weights[each] - 0.1, 0.1)
        self.wanted[each] = np.where(is_ours, values, self.wanted[each])
        self.weights[each][is_ours] = weights[is_ours]


def _bump(distance: Floats) -> Floats:
    """A bell with a flat top, so that the best cell is at 1 wherever the centre falls."""
    return np.asarray(np.minimum(1.2 * np.exp(-np.square(distance) / 2), 1))
