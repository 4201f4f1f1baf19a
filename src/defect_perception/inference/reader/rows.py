"""From the reader's maps of a strip to the rows of discs in it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats, lengths
from defect_perception.inference.reader.maps import (
    CELL_PX,
    DIAMETER_PX,
    PITCH_PX,
    STRIP_HEIGHT,
    Map,
)
from defect_perception.inference.reader.strips import Strip

Maps = NDArray[np.float32]  # [maps, rows of cells, columns of cells]

_CELLS = STRIP_HEIGHT // CELL_PX
_ON_A_STRING, _PLAINLY_ON_ONE, _COST_OF_A_GAP = 0.35, 0.5, 0.6
_MOST_ROWS, _LEAST_DIAMETERS = 4, 0.9
_COURSE_POINTS = 9
_IS_A_DISC, _HOLDS_A_DISC = 0.3, 0.6


@dataclass(frozen=True, eq=False)
class Row:
    """One string as a strip shows it. Lengths are the strip's, unless a name says frame."""

    strip: Strip
    maps: Maps
    columns: NDArray[np.intp]
    curve: Floats  # Its y as a polynomial of x.
    strength: float  # How surely it is a string.
    diameter: float
    pitch: float
    is_rod: bool

    @cached_property
    def ends(self) -> Floats:
        return (self.columns[[0, -1]] + 0.5) * CELL_PX

    @property
    def frame_diameter(self) -> float:
        return self.diameter / self.strip.across

    @cached_property
    def course(self) -> Floats:
        """Points along it, in the frame."""
        return self.to_frame(self.spread(_COURSE_POINTS))

    @cached_property
    def frame_length(self) -> float:
        return math.dist(self.course[0], self.course[-1])

    @cached_property
    def outline(self) -> Floats:
        """Points on both its sides, and on the bulge of the disc at each end, in the frame."""
        x, half = self.spread(_COURSE_POINTS), self.diameter / 2
        bulge = 0.2 * self.frame_diameter * self.strip.along
        ends = self.to_frame(self.ends + np.array([-bulge, bulge]))
        return np.vstack([self.to_frame(x, -half), self.to_frame(x, half), ends])

    def spread(self, count: int) -> Floats:
        """This many values of x, from end to end."""
        return np.linspace(self.ends[0], self.ends[1], count)

    def distance_to(self, point: Floats) -> float:
        """From its centre line, in the frame."""
        return float(lengths(self.to_frame((self.columns + 0.5) * CELL_PX) - point).min())

    def to_frame(self, x: Floats, aside: Floats | float = 0.0) -> Floats:
        return self.strip.to_frame(x, np.polyval(self.curve, x) + aside)

    def profile(self, each: Map, reach: float) -> tuple[Floats, Floats]:
        """For each column of the strip: the map's highest value within `reach` diameters of the
        centre line, and how far aside of that line it is.
        """
        x = (np.arange(self.maps.shape[2]) + 0.5) * CELL_PX
        aside = (np.arange(_CELLS)[:, None] + 0.5) * CELL_PX - np.polyval(self.curve, x)
        near = self.maps[each] * (np.abs(aside) <= max(reach * self.diameter, CELL_PX / 2))
        return near.max(axis=0), aside[near.argmax(axis=0), range(len(x))]

    def peaks(self, each: Map, reach: float, least: float) -> tuple[Floats, Floats, Floats]:
        """The x, the offset from the centre line and the height of each peak along it."""
        values, aside = self.profile(each, reach)
        before, own, after = values[:-2], values[1:-1], values[2:]
        at = ((own > before) & (own >= after) & (own >= least)).nonzero()[0]
        shift = (after - before)[at] / (2 * (2 * own - before - after)[at])
        x, slack = (at + 1.5 + shift) * CELL_PX, 0.6 * self.pitch
        kept: list[int] = []
        for index in np.argsort(-own[at]):
            is_on_it = self.ends[0] - slack <= x[index] <= self.ends[1] + slack
            if is_on_it and all(abs(x[index] - x[other]) > slack for other in kept):
                kept.append(index)
        kept.sort()
        return x[kept], aside[at + 1][kept], own[at][kept]

    @cached_property
    def discs(self) -> tuple[Floats, NDArray[np.bool_]]:
        """The x of each disc, and whether it was seen. The others fill gaps in the rhythm."""
        seen = self.peaks(Map.DISC, 0.15, _IS_A_DISC)[0]
        # The rhythm runs on into the fittings, but the line ends just beyond the last disc.
        line = self.profile(Map.LINE, 0.15)[0]
        on_line = np.interp(seen / CELL_PX - 0.5, range(len(line)), line) > _HOLDS_A_DISC
        seen = seen[np.maximum.accumulate(on_line) & np.maximum.accumulate(on_line[::-1])[::-1]]
        steps, places = np.diff(seen), seen[:1].tolist()
        for index, (first, second) in enumerate(pairwise(seen)):
            # Perspective changes the pitch along a string.
            usual = np.median([self.pitch, *steps[max(0, index - 3) : index + 4]])
            places += list(np.linspace(first, second, max(1, round(steps[index] / usual)) + 1)[1:])
        return np.array(places), np.isin(places, seen)


def rows_in(strip: Strip, maps: Maps, frame_size: tuple[int, int]) -> Iterator[Row]:
    """The plainest first."""
    x, y = ((np.arange(count) + 0.5) * CELL_PX for count in maps.shape[:0:-1])
    places = strip.to_frame(x, y[:, None])
    line = maps[Map.LINE] * ((places >= 0) & (places < frame_size)).all(axis=2)
    for _ in range(_MOST_ROWS):
        if (line.max(axis=0) > _PLAINLY_ON_ONE).sum() < 4:
            return
        gain = np.pad((line - _ON_A_STRING / 2).clip(min=0), ((1, 1), (0, 0)))
        cells, flat = _curves(len(x))
        path = (cells[gain.take(flat).sum(axis=1).argmax()] - 0.5) * CELL_PX
        for _ in range(2):
            near = line * (np.abs(y[:, None] - path) < 1.6 * CELL_PX)
            heights = near.max(axis=0)
            columns = _best_run(heights)
            if (heights[columns] > _ON_A_STRING).sum() < 4:
                return
            weights = np.square(near[:, columns]) + 1e-9
            middles = y @ weights / weights.sum(axis=0)
            curve = np.polyfit(x[columns], middles, 1 + (len(columns) > 24), w=heights[columns])
            path = np.polyval(curve, x)
        rod, diameter, pitch = (
            np.average(maps[each][:, columns], weights=weights)
            for each in (Map.ROD, Map.DIAMETER, Map.PITCH)
        )
        diameter, pitch = DIAMETER_PX * math.exp(diameter), PITCH_PX * math.exp(pitch)
        line[:, columns] *= np.abs(y[:, None] - path[columns]) > max(0.4 * diameter, 1.3 * CELL_PX)
        strength = float(heights[columns].mean())
        row = Row(strip, maps, columns, curve, strength, diameter, pitch, rod > 0.5)
        if row.frame_length >= _LEAST_DIAMETERS * row.frame_diameter:
            yield row


def _best_run(heights: Floats) -> NDArray[np.intp]:
    """The columns of the string. It may pass behind something, if it goes on beyond."""
    gains = heights - _ON_A_STRING
    totals = np.append(0, np.where(gains < 0, _COST_OF_A_GAP * gains, gains).cumsum())
    end = (totals - np.minimum.accumulate(totals)).argmax()
    return np.arange(totals[: end + 1].argmin(), end)


@lru_cache(64)
def _curves(columns: int) -> tuple[NDArray[np.int8], NDArray[np.int32]]:
    """Every course that a string may take through a strip: its cell in each column, counted with
    one more above and below the strip, and the same as flat indices.
    """
    share = np.linspace(-1, 1, columns)
    shapes = np.array(
        list(product(range(1, _CELLS + 1), np.arange(-9, 10, 1.5), (-3, -1.5, 0, 1.5, 3)))
    )
    cells = (shapes @ [share**0, share, share**2]).round().clip(0, _CELLS + 1)
    return cells.astype(np.int8), (cells * columns + np.arange(columns)).astype(np.int32)
