"""Rough poses from the links between photos, near enough for the adjustment to converge."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import least_squares
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats, lengths
from defect_perception.matching.links import Link
from defect_perception.matching.neighbours import Pair
from defect_perception.matching.priors import Prior, heading_of

_LINK_SIGMA = math.radians(3.0)
_MOST_DISAGREEMENT = math.radians(10.0)
# A focal length that is 5% off leaves a ring of links 18° open, which they must all share.
_LENIENCIES = (30, 10, 3, 2, 1, 1, 1, 1)


def averaged_rotations(count: int, links: Mapping[Pair, Link]) -> tuple[Floats, list[Pair]]:
    """Rotations into one frame of any orientation, and the links that contradict the others."""
    costs = np.zeros((count, count))
    for pair, link in links.items():
        costs[pair] = 1 / len(link.matches)
    order, parents = breadth_first_order(minimum_spanning_tree(costs), 0, directed=False)
    rotations = np.tile(np.eye(3), (count, 1, 1))
    for child, parent in zip(order[1:], parents[order[1:]], strict=True):
        step = links[parent, child].rotation if parent < child else links[child, parent].rotation.T
        rotations[child] = rotations[parent] @ step

    first, second = np.transpose(list(links))
    steps = np.array([link.rotation for link in links.values()])
    strengths = np.sqrt([len(link.matches) for link in links.values()])
    incidence = np.eye(count)[second] - np.eye(count)[first]
    for leniency in _LENIENCIES:
        turns = rotations[first] @ steps @ rotations[second].transpose(0, 2, 1)
        misses = Rotation.from_matrix(turns).as_rotvec()
        weighted = incidence.T * strengths / (1 + (lengths(misses) / _LINK_SIGMA / leniency) ** 2)
        step = np.linalg.solve(weighted @ incidence + 1e-6 * np.eye(count), weighted @ misses)
        rotations = Rotation.from_rotvec(step).as_matrix() @ rotations
    are_wrong = lengths(misses) > _MOST_DISAGREEMENT
    return rotations, [pair for pair, is_wrong in zip(links, are_wrong, strict=True) if is_wrong]


def poses_in_world(
    rotations: Floats, priors: Sequence[Prior], links: Mapping[Pair, Link]
) -> tuple[Floats, Floats]:
    """The rotations, levelled and turned to north, and the positions."""
    first, second = np.transpose(list(links))
    tagged = np.array([prior.position for prior in priors])
    sigmas = np.array([prior.position_sigmas for prior in priors])
    baselines = tagged[second] - tagged[first]
    doubts = np.hypot(sigmas[first], sigmas[second]) + _LINK_SIGMA * lengths(baselines)[:, None]
    in_cameras = np.array([link.direction for link in links.values()])

    def directions(rotations: Floats) -> Floats:
        return np.einsum("nij,nj->ni", rotations[first], in_cameras)

    rotations = _levelling(rotations, priors, directions(rotations), baselines, doubts) @ rotations
    rotations = _to_north(rotations, priors, directions(rotations), baselines, doubts) @ rotations

    # Each position stays near its tag, while each baseline turns into its link's direction.
    along = directions(rotations)
    across = np.eye(3) - along[:, :, None] * along[:, None]
    incidence = np.eye(len(priors))[second] - np.eye(len(priors))[first]
    rows = np.einsum("lc,lij->licj", incidence, across).reshape(-1, tagged.size)
    allowed, trust = _LINK_SIGMA * (lengths(baselines) + 2), np.ones(len(links))
    for _ in range(3):
        weighted = rows.T * np.repeat(trust / allowed**2, 3)
        information = weighted @ rows + np.diag(sigmas.ravel() ** -2)
        positions = np.linalg.solve(information, (tagged / sigmas**2).ravel())
        trust = 1 / (1 + (lengths((rows @ positions).reshape(-1, 3)) / allowed) ** 2)
    return rotations, positions.reshape(-1, 3)


def _levelling(
    rotations: Floats, priors: Sequence[Prior], along: Floats, baselines: Floats, doubts: Floats
) -> Floats:
    """By the tags' tilts. Without them, by level horizons and by the climbs between photos."""
    ups = [
        r @ p.rotation[2] for r, p in zip(rotations, priors, strict=True) if p.rotation is not None
    ]
    if ups:
        up = np.median(ups, axis=0)
    else:

        def misses(up: Floats) -> Floats:
            unit = up / lengths(up)
            rolls = rotations[:, :, 0] @ unit / priors[0].tilt_sigma
            climbs = (along @ unit * lengths(baselines) - baselines[:, 2]) / doubts[:, 2]
            return np.concatenate([rolls, climbs, [lengths(up) - 1]])

        # A camera looks somewhere between ahead and down.
        start = -(rotations[:, :, 1] + rotations[:, :, 2]).mean(axis=0)
        up = least_squares(misses, start / lengths(start), loss="soft_l1").x
    axis = np.cross(up, (0, 0, 1)) + np.array([1e-12, 0, 0])
    angle = math.atan2(lengths(axis), up[2])
    return np.asarray(Rotation.from_rotvec(axis / lengths(axis) * angle).as_matrix())


def _to_north(
    rotations: Floats, priors: Sequence[Prior], along: Floats, baselines: Floats, doubts: Floats
) -> Floats:
    """Baselines of more than a few metres outvote the compass."""
    seen, flown = along[:, :2] @ (1, 1j), baselines[:, :2] @ (1, 1j)
    vote = (flown * seen.conj() * lengths(baselines) / doubts[:, 0] ** 2).sum()
    for rotation, prior in zip(rotations, priors, strict=True):
        if prior.rotation is not None:
            weight = 1 / (len(priors) * (3 * prior.heading_sigma) ** 2)
            vote += weight * np.exp(1j * heading_of(prior.rotation @ rotation.T))
    return np.asarray(Rotation.from_rotvec([0, 0, np.angle(vote)]).as_matrix())
