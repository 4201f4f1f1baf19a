"""Bundle adjustment: the poses, lenses and points that best fit both the pictures and the tags.

It is Levenberg-Marquardt with the points eliminated by the Schur complement. SciPy's solver cannot
eliminate them and gives no covariance, and the wheels that offer Ceres bundle GPL code.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import bsr_matrix
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats, dots, lengths
from defect_perception.matching.neighbours import Indices
from defect_perception.matching.priors import Prior, heading_of
from defect_perception.matching.tie_points import Sightings

_LENS_SIGMAS = np.array([0.05, 0.03, 0.01])  # Of the focal length's share, and of k1 and k2.
_SIGMA_PX = 1.0  # Five times what is usual, since neighbouring points err alike.
_FIXED = 1e-4
_LEAST_AHEAD = 1e-2
_NEAREST_M = 1.0  # A weak prior, for points that have no parallax.
# The errors of tags are much alike, so more photos than these do not average them away.
_INDEPENDENT_POSITIONS, _INDEPENDENT_TILTS, _INDEPENDENT_HEADINGS = 8, 4, 1
_TAG_OUTLIER_SIGMAS = 3.0
_COARSE_PX, _MIDDLE_PX, _FINE_PX = 8.0, 2.0, 0.7  # Beyond these, a sighting counts less and less.
# Flat ground fits any focal length. With few photos, the few other points decide, and which of
# those are taken for outliers depends on the start.
_FEW_PHOTOS, _FOCAL_STARTS = 16, (0.0, 0.08, -0.08)
_MOST_MISS_PX = 2.0
_MOST_STEPS, _CONVERGED = 12, 1e-3


class Bundle(NamedTuple):
    rotations: Floats  # From each optical frame to the world.
    positions: Floats
    lenses: Floats  # [L, 3]: a point at radius r is seen 1 + a + b r² + c r⁴ times as far out.
    # A point is at anchor + bearing / nearness, which also holds for the horizon.
    anchors: Floats
    bearings: Floats
    nearness: Floats


class Adjusted(NamedTuple):
    bundle: Bundle
    sightings: Sightings  # Those that fit.
    lens_of: Indices
    covariance: Floats  # Of each photo's turn and position in the world, and then of the lenses.
    misses_px: Floats
    inverse_depths: Floats  # Of each sighting, along its camera's axis.
    tag_misses: Floats  # [N, 6] in sigmas: two of tilt, the heading, and the position.


def adjust(
    rotations: Floats, positions: Floats, priors: Sequence[Prior], sightings: Sightings
) -> Adjusted | None:
    """None if no point fits."""
    problem = _Problem(priors, sightings)
    is_in_doubt = len(priors) <= _FEW_PHOTOS and not all(p.is_calibrated for p in priors)
    starts = _FOCAL_STARTS if is_in_doubt else _FOCAL_STARTS[:1]
    fits = [problem.fitted(rotations, positions, stretch) for stretch in starts]
    bundle = min(fits, key=lambda each: problem.cost(each, _FINE_PX))
    misses, rays = problem.misses(bundle)
    # Noise may put a far point a little beyond the horizon, but not a near one behind the camera.
    is_ahead = (rays[:, 2] > 0) & (bundle.nearness[sightings.points] > -1e-3)
    sightings, kept = sightings.only(is_ahead & (lengths(misses) < _MOST_MISS_PX))
    if not len(kept):
        return None
    problem = _Problem(priors, sightings)
    bundle = Bundle(*bundle[:3], *(each[kept] for each in bundle[3:]))
    bundle = problem.minimised(bundle, _FINE_PX)
    misses, rays = problem.misses(bundle)
    information = problem.equations(bundle, _FINE_PX).reduced(0.0)[0]
    return Adjusted(
        bundle,
        sightings,
        problem.lens_of,
        np.asarray(np.linalg.inv(information), float),
        lengths(misses),
        bundle.nearness[sightings.points] / rays[:, 2],
        problem.tag_misses(bundle)[0],
    )


def crossing(vectors: Floats) -> Floats:
    """For each vector v, the matrix that takes a small turn w to w x v."""
    return np.cross(vectors[..., None, :], np.eye(3))


class _Equations(NamedTuple):
    """The normal equations, in blocks of three unknowns."""

    of_cameras: Floats
    camera_pull: Floats
    of_points: Floats  # [P, 3, 3]
    point_pull: Floats
    coupling: bsr_matrix  # Points by cameras.

    def reduced(self, damping: float) -> tuple[Floats, Floats, bsr_matrix]:
        """For the cameras alone, and the inverse of the points' part."""
        count = len(self.of_points)
        blocks = np.linalg.inv(self.of_points * (1 + damping * np.eye(3)))
        inverse = bsr_matrix((blocks, np.arange(count), np.arange(count + 1)))
        through_points = self.coupling.T @ inverse
        information = self.of_cameras - (through_points @ self.coupling).toarray()
        information += damping * np.diag(self.of_cameras.diagonal())
        return information, self.camera_pull - through_points @ self.point_pull, inverse

    def step(self, damping: float) -> tuple[Floats, Floats]:
        information, pull, inverse = self.reduced(damping)
        cameras = np.asarray(np.linalg.solve(information, pull), float)
        return cameras, (inverse @ (self.point_pull - self.coupling @ cameras)).reshape(-1, 3)


class _Problem:
    def __init__(self, priors: Sequence[Prior], sightings: Sightings) -> None:
        self._seen, self._count = sightings, len(priors)
        kinds = [(p.is_calibrated, p.camera.size, p.camera.matrix.tobytes()) for p in priors]
        lenses = list(dict.fromkeys(kinds))
        self.lens_of = np.array([lenses.index(kind) for kind in kinds])
        self._lens_sigmas = np.array([_LENS_SIGMAS * (_FIXED if k[0] else 1) for k in lenses])
        self._has_angles = np.array([p.rotation is not None for p in priors])
        self._tagged = np.array([np.eye(3) if p.rotation is None else p.rotation for p in priors])
        self._places = np.array([p.position for p in priors])
        self._sigmas = np.array(
            [(p.tilt_sigma, p.tilt_sigma, p.heading_sigma, *p.position_sigmas) for p in priors]
        )
        independent = [_INDEPENDENT_TILTS] * 2 + [_INDEPENDENT_HEADINGS]
        independent += [_INDEPENDENT_POSITIONS] * 3
        self._tag_weights = np.minimum(1, np.array(independent) / len(priors))

    def fitted(self, rotations: Floats, positions: Floats, stretch: float) -> Bundle:
        bundle = self._triangulated(rotations, positions, stretch)
        bundle = self.minimised(bundle, _COARSE_PX, hold_focal=True)
        return self.minimised(self.minimised(bundle, _MIDDLE_PX), _FINE_PX)

    def _triangulated(self, rotations: Floats, positions: Floats, stretch: float) -> Bundle:
        """Each point on the ray of its first sighting."""
        seen = self._seen
        lenses = np.zeros_like(self._lens_sigmas)
        lenses[:, 0] = stretch * self._lens_sigmas[:, 0] / _LENS_SIGMAS[0]
        in_camera = np.column_stack([seen.seen_at, 1 + lenses[self.lens_of[seen.photos], 0]])
        rays = np.einsum("nij,nj->ni", rotations[seen.photos], in_camera)
        rays /= lengths(rays)[:, None]
        first = np.unique(seen.points, return_index=True)[1]
        anchors, bearings = positions[seen.photos[first]], rays[first]
        parallax = np.cross(rays, bearings[seen.points])
        baseline = np.cross(rays, positions[seen.photos] - anchors[seen.points])
        spans = np.bincount(seen.points, dots(baseline, baseline)) + 0.1
        nearness = np.bincount(seen.points, dots(parallax, baseline)) / spans
        return Bundle(rotations, positions, lenses, anchors, bearings, nearness.clip(0, 0.5))

    def misses(self, bundle: Bundle) -> tuple[Floats, Floats]:
        """In pixels, and each sighting's ray in its camera's frame."""
        seen = self._seen
        offsets = bundle.anchors[seen.points] - bundle.positions[seen.photos]
        in_world = bundle.bearings[seen.points] + bundle.nearness[seen.points, None] * offsets
        rays = np.einsum("nji,nj->ni", bundle.rotations[seen.photos], in_world)
        flat, powers = _projected(rays)
        stretch = 1 + dots(powers, bundle.lenses[self.lens_of[seen.photos]])
        return (flat * stretch[:, None] - seen.seen_at) * seen.focal_px[:, None], rays

    def tag_misses(self, bundle: Bundle) -> tuple[Floats, Floats]:
        """In sigmas, and their derivatives. A photo without angles is only taken to be level."""
        turns = bundle.rotations @ self._tagged.transpose(0, 2, 1)
        misses = np.column_stack(
            [turns[:, :2, 2], heading_of(turns), bundle.positions - self._places]
        )
        slopes = np.tile(np.eye(6), (self._count, 1, 1))
        slopes[:, :2, :3] = crossing(turns[:, :, 2])[:, :2]
        without, rights = ~self._has_angles, bundle.rotations[~self._has_angles, :, 0]
        misses[without, :3], slopes[without, :3] = 0, 0
        misses[without, 0], slopes[without, 0, :3] = rights[:, 2], crossing(rights)[:, 2]
        return misses / self._sigmas, slopes / self._sigmas[:, :, None]

    def minimised(self, bundle: Bundle, scale_px: float, hold_focal: bool = False) -> Bundle:
        def equations_at(bundle: Bundle) -> _Equations:
            equations = self.equations(bundle, scale_px)
            if hold_focal:
                focals = np.arange(6 * self._count, len(equations.of_cameras), 3)
                equations.of_cameras[focals, focals] *= 1e6
            return equations

        cost, damping = self.cost(bundle, scale_px), 1e-8
        equations = equations_at(bundle)
        for _ in range(_MOST_STEPS):
            moved = self._moved(bundle, *equations.step(damping))
            gain = cost - self.cost(moved, scale_px)
            if gain < 0:  # A long step leaves the floor of a curved valley, and the next returns.
                moved = self._moved(moved, *equations_at(moved).step(1e-4))
                gain = cost - self.cost(moved, scale_px)
            if not gain > 0:
                damping *= 30
                continue
            bundle, cost, damping = moved, cost - gain, max(damping / 30, 1e-9)
            if gain < _CONVERGED * cost:
                break
            equations = equations_at(bundle)
        return bundle

    def equations(self, bundle: Bundle, scale_px: float) -> _Equations:
        seen = self._seen
        misses, rays = self.misses(bundle)
        flat, powers = _projected(rays)
        lenses = bundle.lenses[self.lens_of[seen.photos]]
        bend = 2 * lenses[:, 1] + 4 * lenses[:, 2] * powers[:, 1]
        by_flat = (1 + dots(powers, lenses))[:, None, None] * np.eye(2)
        by_flat += bend[:, None, None] * flat[:, :, None] * flat[:, None]
        by_ray = np.concatenate([by_flat, -by_flat @ flat[:, :, None]], axis=2)
        weights = (
            np.sqrt(_trust(lengths(misses), scale_px)) * (rays[:, 2] > _LEAST_AHEAD) / _SIGMA_PX
        )
        scales = (weights * seen.focal_px)[:, None, None]
        rotations = bundle.rotations[seen.photos]
        by_ray *= scales / rays[:, 2, None, None].clip(min=_LEAST_AHEAD)
        by_world = by_ray @ rotations.transpose(0, 2, 1)

        by_turn = -by_world @ crossing(np.einsum("nij,nj->ni", rotations, rays))
        by_position = -by_world * bundle.nearness[seen.points, None, None]
        by_lens = scales * flat[:, :, None] * powers[:, None]
        offsets = bundle.anchors[seen.points] - bundle.positions[seen.photos]
        by_point = by_world @ np.dstack([_sideways(bundle.bearings)[seen.points], offsets])

        rows, unknowns = np.arange(len(rays) + 1), 6 * self._count + bundle.lenses.size
        columns = 2 * seen.photos, 2 * seen.photos + 1, 2 * self._count + self.lens_of[seen.photos]
        blocks = np.stack([by_turn, by_position, by_lens], axis=1).reshape(-1, 2, 3)
        cameras = bsr_matrix(
            (blocks, np.column_stack(columns).ravel(), 3 * rows), (2 * len(rays), unknowns)
        )
        points = bsr_matrix((by_point, seen.points, rows)).T
        wanted = -(misses * weights[:, None]).ravel()
        of_points = np.add.reduceat(
            by_point.transpose(0, 2, 1) @ by_point, np.flatnonzero(np.diff(seen.points, prepend=-1))
        )
        of_points += np.diag([1.0, 1.0, _NEAREST_M**2])
        transposed = cameras.T
        information, pull = self._from_tags(bundle)
        return _Equations(
            (transposed @ cameras).toarray() + information,
            transposed @ wanted + pull,
            of_points,
            points @ wanted,
            points @ cameras,
        )

    def _from_tags(self, bundle: Bundle) -> tuple[Floats, Floats]:
        misses, slopes = self.tag_misses(bundle)
        weights = self._tag_weights * _trust(misses, _TAG_OUTLIER_SIGMAS)
        weighted = slopes.transpose(0, 2, 1) * weights[:, None]
        information = block_diag(*weighted @ slopes, np.diag(self._lens_sigmas.ravel() ** -2))
        pulls = weighted @ misses[:, :, None], bundle.lenses / self._lens_sigmas**2
        return information, -np.concatenate([each.ravel() for each in pulls])

    def cost(self, bundle: Bundle, scale_px: float) -> float:
        of_pictures = _cauchy(lengths(self.misses(bundle)[0]), scale_px).sum() / _SIGMA_PX**2
        of_tags = self._tag_weights * _cauchy(self.tag_misses(bundle)[0], _TAG_OUTLIER_SIGMAS)
        return float(of_pictures + of_tags.sum() + ((bundle.lenses / self._lens_sigmas) ** 2).sum())

    def _moved(self, bundle: Bundle, cameras: Floats, points: Floats) -> Bundle:
        poses = cameras[: 6 * self._count].reshape(-1, 6)
        bearings = bundle.bearings + (_sideways(bundle.bearings) @ points[:, :2, None])[:, :, 0]
        return Bundle(
            Rotation.from_rotvec(poses[:, :3]).as_matrix() @ bundle.rotations,
            bundle.positions + poses[:, 3:],
            bundle.lenses + cameras[6 * self._count :].reshape(-1, 3),
            bundle.anchors,
            bearings / lengths(bearings)[:, None],
            (bundle.nearness + points[:, 2]) / lengths(bearings),
        )


def _projected(rays: Floats) -> tuple[Floats, Floats]:
    """On the plane z = 1, and 1, r² and r⁴ there."""
    flat = rays[:, :2] / rays[:, 2:].clip(min=_LEAST_AHEAD)
    return flat, np.vander(dots(flat, flat), 3, increasing=True)


def _sideways(bearings: Floats) -> Floats:
    """[P, 3, 2]: two unit vectors across each bearing."""
    first = np.cross(bearings, np.eye(3)[np.abs(bearings).argmin(axis=1)])
    first /= lengths(first)[:, None]
    return np.dstack([first, np.cross(bearings, first)])


def _cauchy(misses: Floats, scale: float) -> Floats:
    return scale**2 * np.log1p((misses / scale) ** 2)


def _trust(misses: Floats, scale: float) -> Floats:
    return 1 / (1 + (misses / scale) ** 2)
