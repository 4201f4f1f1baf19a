"""One string in 3D, with the views that show it."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats, dots, lengths, unit
from defect_perception.assets.frusta import ORIGIN, disc_px
from defect_perception.assets.strings.association import Fit, Views
from defect_perception.assets.strings.keyframes import (
    Finding,
    Keyframe,
    Mark,
    StringView,
    angle_from,
)
from defect_perception.discs import DiscState

_USUAL_PITCH_M = 0.146
_OUTLIER_M, _STAYS_PUT = 0.07, 1e-4
_REFIT_AT_GROWTH, _FITTINGS_M = 1.15, 0.45
_HIDES, _TOUCHES = 0.4, 1.1  # In diameters between two strings, as seen.
_LEAST_PITCH = 0.24  # In diameters, as seen. More nearly end on, its neighbours hide a gap.


class Table(NamedTuple):
    """What each view says of each disc. A long rod is divided as if it had discs."""

    px: Floats  # [views, discs]: 0 where a view could not tell.
    states: NDArray[np.int8]
    spans: Floats  # [views, 2]: the discs at which each view's axis begins and ends.
    is_whole: NDArray[np.bool_]  # [views]: whether it was read from end to end.


class MappedString:
    def __init__(self, number: int, ends: Floats, views: list[StringView]) -> None:
        self.number, self.ends = number, ends
        self.views: list[StringView] = []
        self.diameter = 0.0
        self.is_reversed = False  # Its last end is the tower's.
        self.strays: dict[Mark, Keyframe] = {}  # On it, though their frames did not read it there.
        self.findings: list[Finding] = []
        self._fitted_to = 0
        self.take(*views)

    def take(self, *views: StringView) -> None:
        for view in views:
            view.string = self
        self.views += views
        if len(self.views) >= _REFIT_AT_GROWTH * self._fitted_to:
            self.refit()

    @property
    def counts(self) -> Counter[int]:
        """How many views give each number of discs. 0 is that of a rod or a pin insulator."""
        return Counter(len(x.details.disc_states) for x in self.views if not x.is_cut_off)

    @property
    def discs(self) -> int:
        """A view more often loses a disc than gains one."""
        counts = self.counts
        has_discs = 2 * counts[0] <= sum(counts.values())
        return max(counts, key=lambda n: (n > 0, counts[n], n)) if has_discs else 0

    def refit(self) -> None:
        """Least squares for each end, reweighted so that a view of only a part does not count."""
        self._fitted_to = len(self.views)
        views = Views.of([view for view in self.views if not view.is_cut_off])
        fit = Fit.of(self.ends[None], views)
        is_flipped = fit.along[0, :, 0] > fit.along[0, :, 1]
        rays = np.where(is_flipped[:, None, None], views.ends[:, ::-1], views.ends)
        across = np.eye(3) - rays[..., None] * rays[..., None, :]
        pulls, weights = (across @ views.origins[:, None, :, None])[..., 0], np.ones((len(rays), 2))
        for _ in range(4):
            matrix = np.einsum("ve,veij->eij", weights, across) + _STAYS_PUT * np.eye(3)
            pull = np.einsum("ve,vei->ei", weights, pulls) + _STAYS_PUT * self.ends
            self.ends = np.linalg.solve(matrix, pull[..., None])[..., 0]
            offsets = self.ends - views.origins[:, None]
            misses = lengths(offsets - dots(offsets, rays)[..., None] * rays)
            weights = 1 / (1 + (misses / _OUTLIER_M) ** 2)
        self.diameter = float(np.median(views.widths * lengths(offsets).mean(axis=1)))

    def table(self, neighbours: Sequence["MappedString"]) -> Table:
        discs, length = self.discs, math.dist(*self.ends)
        last = discs - 1 if discs else round(length / _USUAL_PITCH_M)
        fit = Fit.of(self.ends[None], Views.of(self.views))
        spans = fit.along[0] * last
        counts = np.array([len(view.details.disc_states) for view in self.views])
        is_whole = (counts == discs) & [not view.is_cut_off for view in self.views]
        is_whole &= np.abs(np.sort(spans) - (0, last)).max(axis=1) < 2
        # Counting is more exact than the poses are.
        spans[is_whole] = np.where(spans[is_whole, :1] > spans[is_whole, 1:], (last, 0), (0, last))
        states = np.full((len(spans), last + 1), DiscState.HIDDEN, np.int8)
        for row, (view, (start, end)) in enumerate(zip(self.views, spans.tolist(), strict=True)):
            if bool(own := view.details.disc_states) == bool(discs):
                own = own or (DiscState.SOUND,) * (round(abs(end - start)) + 1)
                step = (end - start) / max(len(own) - 1, 1)
                for index, state in enumerate(own):
                    if 0 <= (at := round(start + index * step)) <= last:
                        states[row, at] = state
        frusta = np.array([view.frame.frustum for view in self.views])
        centres = self.centres(last + 1)
        px = disc_px(frusta, centres) * (states != DiscState.HIDDEN)
        px *= ~self.is_crossed(frusta[:, None, ORIGIN], centres, neighbours, only_hidden=True)
        if discs:
            px *= fit.seen_length_m[0] / last >= _LEAST_PITCH * self.diameter
        return Table(px, states, spans, is_whole)

    def centres(self, count: int) -> Floats:
        return np.linspace(self.ends[0], self.ends[1], count)

    def is_crossed(
        self, eyes: Floats, points: Floats, neighbours: Sequence["MappedString"], only_hidden: bool
    ) -> NDArray[np.bool_]:
        """Whether from each eye another string lies over each point. The two broadcast.

        Unless `only_hidden`, it may also lie behind, and its fittings count too.
        """
        offsets = (points - eyes)[..., None, :]
        others = np.reshape([x.ends for x in neighbours if x is not self], (-1, 2, 3))
        if not only_hidden:
            others = others + _FITTINGS_M * unit(others - others[:, ::-1])
        theirs = others - eyes[..., None, None, :]
        ranges, is_nearer = lengths(offsets), lengths(theirs).mean(axis=-1) < lengths(offsets)
        apart = angle_from(unit(offsets), unit(theirs)) * ranges / self.diameter
        return np.any((apart < _HIDES) & is_nearer if only_hidden else apart < _TOUCHES, axis=-1)
