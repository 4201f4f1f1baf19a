"""Chooses the photos to compare, so that the work grows only in step with their number."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import KDTree

from defect_perception.arrays import Floats, lengths
from defect_perception.matching.priors import Prior

Indices = NDArray[np.intp]
Pair = tuple[int, int]

NEAR_M = 60.0
MOST_IN_A_GROUP = 120  # Bounds the memory, and the work that an interruption loses.
_METRES_PER_RADIAN = 15.0  # Looking elsewhere hides as much as standing elsewhere.
_ALREADY_JOINED = 3.0


def components(count: int, pairs: Iterable[Pair] | Indices) -> Indices:
    """For each item, the number of the set that the pairs join it to."""
    ends = np.array(list(pairs), np.intp).reshape(-1, 2).T
    graph = coo_matrix((np.ones(ends.shape[1]), tuple(ends)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def sets_of(labels: Indices) -> list[Indices]:
    """The items that share each label, without those that are alone."""
    order = np.argsort(labels, kind="stable")
    sets = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return [each for each in sets if len(each) > 1]


def groups_of(positions: Floats) -> list[Indices]:
    """Photos that are joined by steps of at most `NEAR_M`, in the order of their first."""
    # Through cells, since a thousand photos of one tower would make half a million pairs.
    cells, cell_of = np.unique(np.round(positions / 2) * 2, axis=0, return_inverse=True)
    joined = components(len(cells), KDTree(cells).query_pairs(NEAR_M, output_type="ndarray"))
    groups = [part for each in sets_of(joined[cell_of.ravel()]) for part in _cut(each, positions)]
    return sorted(groups, key=lambda group: group[0])


def _cut(group: Indices, positions: Floats) -> list[Indices]:
    """A long line is cut at its widest gaps, which lie between towers."""
    if len(group) <= MOST_IN_A_GROUP:
        return [np.sort(group)]
    offsets = positions[group] - positions[group].mean(axis=0)
    along = offsets @ np.linalg.svd(offsets, full_matrices=False)[2][0]
    order, quarter = np.argsort(along, kind="stable"), len(group) // 4
    at = quarter + 1 + int(np.diff(along[order])[quarter:-quarter].argmax())
    return _cut(group[order[:at]], positions) + _cut(group[order[at:]], positions)


def next_pairs(
    priors: Sequence[Prior], tried: Collection[Pair], matched: Collection[Pair]
) -> list[Pair]:
    """The cheapest tree of untried pairs, which favours those that would join two blocks.

    Each photo's nearest neighbours would not do: in a hover they are all from the same spot.
    """
    positions = np.array([prior.position for prior in priors])
    offsets = positions[:, None] - positions
    has_height = np.array([prior.has_height for prior in priors])
    offsets[..., 2] *= np.outer(has_height, has_height)
    axes = np.array(
        [np.full(3, np.nan) if p.rotation is None else p.rotation[:, 2] for p in priors]
    )
    angles = np.nan_to_num(np.arccos((axes @ axes.T).clip(-1, 1)), nan=0.5)
    costs = 1 + lengths(offsets) + _METRES_PER_RADIAN * angles
    blocks = components(len(priors), matched)
    costs[blocks[:, None] == blocks] *= _ALREADY_JOINED
    costs[lengths(offsets[..., :2]) > NEAR_M] = 0  # Which means no edge.
    for pair in tried:
        costs[pair] = 0
    ends = np.transpose(minimum_spanning_tree(np.triu(costs, 1)).nonzero())
    return sorted((min(pair), max(pair)) for pair in ends.tolist())
