"""Chains the matches of pairs into points that several photos show."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats
from defect_perception.matching.features import Features
from defect_perception.matching.links import Link
from defect_perception.matching.neighbours import Indices, Pair, components

_MOST_FOR_A_LINK = 200
_CELLS_PER_RADIAN = 12


class Sightings(NamedTuple):
    """Parallel arrays, in the order of the points."""

    points: Indices  # Counted from 0, without gaps.
    photos: Indices
    seen_at: Floats  # As `Features.points`.
    focal_px: Floats

    def only(self, kept: NDArray[np.bool_]) -> tuple["Sightings", Indices]:
        """Also drops what is then seen only once. With the old number of each point."""
        kept = kept & (np.bincount(self.points, kept)[self.points] > 1)
        old, points = np.unique(self.points[kept], return_inverse=True)
        return Sightings(points, self.photos[kept], self.seen_at[kept], self.focal_px[kept]), old


def sightings_of(features: Sequence[Features], links: Mapping[Pair, Link]) -> Sightings:
    counts = [len(each.points) for each in features]
    starts, photos = np.cumsum([0, *counts]), np.repeat(np.arange(len(counts)), counts)
    seen_at = np.concatenate([each.points for each in features])
    edges = [link.matches + starts[list(pair)] for pair, link in links.items()]
    points = components(starts[-1], np.concatenate(edges))
    views = np.bincount(points)
    # A chain that comes back to another spot of the same photo has a wrong match in it.
    in_photo, repeats = np.unique(points * len(counts) + photos, return_counts=True)
    views[in_photo[repeats > 1] // len(counts)] = 0

    is_chosen = np.zeros(len(views), bool)
    for spots in (edge[:, 0] for edge in edges):
        spots = spots[np.argsort(-views[points[spots]], kind="stable")]
        is_chosen[points[spots[_spread(seen_at[spots])[:_MOST_FOR_A_LINK]]]] = True
    order = np.argsort(points, kind="stable")
    focal_px = np.array([each.focal_px for each in features])[photos]
    everything = Sightings(points[order], photos[order], seen_at[order], focal_px[order])
    return everything.only((is_chosen & (views > 1))[everything.points])[0]


def _spread(seen_at: Floats) -> Indices:
    """An order that takes the first of every part of the picture, then the second, and so on."""
    cells = np.floor(seen_at * _CELLS_PER_RADIAN) @ (1, 1000)
    order = np.argsort(cells, kind="stable")
    turns = np.empty(len(cells), np.intp)
    turns[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return np.argsort(turns, kind="stable")
