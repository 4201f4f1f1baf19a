"""Merges several looks at one frame. Each counts as far as it could see the thing in question."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from defect_perception.detections import Detections
from defect_perception.inference.detector import CropResult
from defect_perception.inference.model_store import Suppression
from defect_perception.inference.nms import HAS_A_VOTE, groups

# An object's width in the network's pixels, and how well the network sees it at that size.
_SIZES, _SIGHT = (6, 20, 40, 110), (0.02, 1.0, 1.0, 0.08)
_EDGE_PX = 3


def fused(looks: Sequence[CropResult], settings: Suppression) -> Detections:
    """The first look is the whole frame. A score is the mean of those that the looks give, so a
    close look both finds what was too small and overrules what only seemed a defect.
    """
    found = Detections.chained([look.found for look in looks])
    owner = np.repeat(np.arange(len(looks)), [len(look.found) for look in looks])
    sight = _sight(looks, found.boxes)
    own_sight = sight[owner, np.arange(len(found))]
    # A box that its crop cuts goes last: it may vote for a whole one, but never stands alone.
    order = np.lexsort((-found.scores, own_sight == 0))
    if len(looks) < 2 or not own_sight.any():
        return looks[0].found
    found, owner, sight, own_sight = found[order], owner[order], sight[:, order], own_sight[order]

    keep, members = groups(found, settings)
    keep, members = keep & (own_sight > 0), members[own_sight[keep] > 0]
    members[found.scores[keep] < HAS_A_VOTE] &= own_sight > 0  # Only `--min-score` shows those.
    group, member = members.nonzero()
    scores = np.zeros((len(looks), len(members)), np.float32)
    np.maximum.at(scores, (owner[member], group), found.scores[member])
    sight = sight[:, keep]
    weights = members * (own_sight * found.scores).clip(min=1e-30)
    return replace(
        found[keep],
        boxes=weights @ found.boxes / weights.sum(axis=1, keepdims=True),
        scores=(sight * scores).sum(axis=0) / sight.sum(axis=0),
    ).ranked()


def _sight(looks: Sequence[CropResult], boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """[looks, boxes]: 0 where a crop lacks a box or cuts it."""
    regions = np.array([look.view.region for look in looks], float)
    scales = np.array([look.view.scale for look in looks])[:, None]
    # The frame's own edges cut a box for every look alike.
    inner = regions + np.where(regions == regions[0], -1, _EDGE_PX / scales) * (1, 1, -1, -1)
    is_inside = (inner[:, None, :2] <= boxes[:, :2]) & (boxes[:, 2:] <= inner[:, None, 2:])
    sizes = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) * scales
    return np.asarray(np.interp(sizes, _SIZES, _SIGHT) * is_inside.all(axis=2), np.float32)
