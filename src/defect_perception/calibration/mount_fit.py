"""Fits a camera's delay and mount angles to the features that it followed during a flight.

It is a bundle adjustment whose camera poses are tied to the sensors' by those four unknowns.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats, lengths

# 1-sigma errors of the sensors: from one sample to the next, then slow ones and their time.
_ATTITUDE = math.radians(0.08), math.radians(0.25), 5.0
_POSITION_NOISE_M, _LEVER_ARM_M, _RTK_SIGMA_M = 0.02, 0.1, 0.1
# The unknowns that all frames share. An error in the lever arm would otherwise pass for yaw.
_MOUNT, _DELAY, _COMPASS, _LEVER_ARM = slice(0, 3), 3, 4, slice(5, 7)
_PRIORS = np.array([math.radians(30)] * 3 + [0.5, math.radians(2)] + [_LEVER_ARM_M] * 2)
_CREEP, _CREEP_S = math.radians(0.25), 0.0015  # Features creep alike, which the fit cannot see.
_FIRST_INVERSE_RANGE, _INVERSE_RANGE_SIGMA = 1 / 25, 1.0
_ROUNDS, _OUTLIER_SIGMAS, _SETTLED = 60, 2.0, 0.02

# The positions and the optical frames' rotations that the sensors give for each frame, at a delay.
Sensed = Callable[[float], tuple[Floats, Floats]]


class Sightings(NamedTuple):
    """One row each, ordered by feature and then by frame."""

    features: NDArray[np.intp]
    frames: NDArray[np.intp]
    rays: Floats  # In the optical frame.


class MountFit(NamedTuple):
    turn: Floats  # From the true optical frame to the one that the settings assumed.
    turn_sigma: Floats  # Radians about its axes.
    delay_s: float  # To add to the stamps.
    delay_sigma_s: float
    miss: float  # The median, in radians.


def fit_mount(
    times: Floats, sensed: Sensed, seen: Sightings, gps_sigma_m: float, pixel: float
) -> MountFit:
    """`pixel` is the angle by which a feature is expected to miss."""
    count, shared_count = len(times), len(_PRIORS)
    drift_s = 1.5 if gps_sigma_m < _RTK_SIGMA_M else 30.0
    of_turn = _whitener(times, *_ATTITUDE, 0)
    of_place = _whitener(times, _POSITION_NOISE_M, gps_sigma_m, drift_s, _LEVER_ARM_M)
    bundle, shared = _Bundle(seen, *sensed(0.0)), np.zeros(shared_count)
    for done in range(_ROUNDS):
        sigma = max(pixel, 0.02 * 0.6**done)  # At first, nothing fits.
        information, pull, finish = bundle.equations(sigma)
        information, pull = (np.pad(each, (0, shared_count)) for each in (information, pull))
        places, turns = sensed(shared[_DELAY])
        turn = Rotation.from_rotvec(shared[_MOUNT]).as_matrix()
        turns = Rotation.from_rotvec([0, 0, shared[_COMPASS]]).as_matrix() @ turns @ turn
        right = turns[:, :, 0] * (1, 1, 0)
        arm_axes = np.dstack([right, np.cross((0, 0, 1), right)])

        # For each frame, how far its turn and place are from the sensors', and what would mend it.
        apart = Rotation.from_matrix(bundle.turns @ turns.transpose(0, 2, 1)).as_rotvec()
        misses = np.hstack([apart, bundle.places - places - arm_axes @ shared[_LEVER_ARM]])
        slopes = np.zeros((count, 6, shared_count))
        slopes[:, :3, _MOUNT], slopes[:, 2, _COMPASS], slopes[:, 3:, _LEVER_ARM] = (
            turns,
            1,
            arm_axes,
        )
        slopes[..., _DELAY] = np.hstack(bundle.rates(times))
        for axis, whiten in enumerate([of_turn] * 3 + [of_place] * 3):
            columns = np.r_[axis : 6 * count : 6, 6 * count : len(pull)]
            rows = np.hstack([whiten, -whiten @ slopes[:, axis]])
            information[np.ix_(columns, columns)] += rows.T @ rows
            pull[columns] -= rows.T @ (whiten @ misses[:, axis])
        information[6 * count :, 6 * count :] += np.diag(_PRIORS**-2)
        pull[6 * count :] -= shared / _PRIORS**2

        factor = cho_factor(information)
        of_frames, step = np.split(cho_solve(factor, pull), [6 * count])
        covariance = cho_solve(factor, np.eye(len(pull), shared_count, -6 * count))[6 * count :]
        sigmas = np.sqrt(covariance.diagonal())
        finish(of_frames)
        shared += step
        shared[_MOUNT] = (
            Rotation.from_matrix(turn) * Rotation.from_rotvec(step[_MOUNT])
        ).as_rotvec()
        if sigma == pixel and (np.abs(step) < _SETTLED * sigmas).all():
            break
    turn_sigma, delay_sigma_s = (
        np.hypot(sigmas[_MOUNT], _CREEP),
        math.hypot(sigmas[_DELAY], _CREEP_S),
    )
    turn = Rotation.from_rotvec(shared[_MOUNT]).as_matrix()
    return MountFit(turn, turn_sigma, shared[_DELAY], delay_sigma_s, bundle.miss)


def _whitener(times: Floats, noise: float, drift: float, drift_s: float, offset: float) -> Floats:
    slow = drift**2 * np.exp(-(((times[:, None] - times) / drift_s) ** 2) / 2)
    return np.linalg.inv(np.linalg.cholesky(noise**2 * np.eye(len(times)) + slow + offset**2))


class _Bundle:
    """A feature is a ray from the frame that first showed it, and an inverse range along it."""

    def __init__(self, seen: Sightings, places: Floats, turns: Floats) -> None:
        self.places, self.turns, self.miss = places, turns, math.inf
        _, first, self._features = np.unique(seen.features, return_index=True, return_inverse=True)
        self._frames, self._rays = seen.frames, seen.rays
        self._anchors = seen.frames[first][self._features]
        self._points = np.column_stack(
            [seen.rays[first, :2] / seen.rays[first, 2:], np.full(len(first), _FIRST_INVERSE_RANGE)]
        )

    def rates(self, times: Floats) -> tuple[Floats, Floats]:
        """From the frames, as the sensors' own differences would be mostly noise."""
        index, gaps = np.arange(len(times)), np.diff(times)
        is_joined = gaps < 3 * np.median(gaps)
        before, after = index - np.r_[False, is_joined], index + np.r_[is_joined, False]
        span = (times[after] - times[before]).clip(min=1e-6)[:, None]
        spin = Rotation.from_matrix(self.turns[after] @ self.turns[before].transpose(0, 2, 1))
        return spin.as_rotvec() / span, (self.places[after] - self.places[before]) / span

    def equations(self, sigma: float) -> tuple[Floats, Floats, Callable[[Floats], None]]:
        """For each frame's turn and shift, without the features; and what applies a step."""
        point, anchor = self._points[self._features], self.turns[self._anchors]
        inverse_range, baseline = (
            point[:, 2:],
            self.places[self._anchors] - self.places[self._frames],
        )
        ray = (anchor @ np.column_stack([point[:, :2], np.ones(len(point))])[..., None])[..., 0]
        towards = ray + inverse_range * baseline
        length = lengths(towards)[:, None]
        direction = towards / length
        misses = direction - (self.turns[self._frames] @ self._rays[..., None])[..., 0]
        self.miss = float(np.median(lengths(misses)))
        weight = (1 + (lengths(misses) / sigma / _OUTLIER_SIGMAS) ** 2) ** -0.5 / sigma
        across = np.eye(3) - direction[:, :, None] * direction[:, None]
        across *= (weight / length[:, 0])[:, None, None]
        shift = across * inverse_range[..., None]

        count = len(self.places)
        poses = _blocks(np.dstack([across @ _cross(towards), -shift]), self._frames, count)
        poses += _blocks(np.dstack([-across @ _cross(ray), shift]), self._anchors, count)
        of_point = across @ np.dstack([anchor[..., :2], baseline])
        points = _blocks(of_point, self._features, len(self._points))
        own = np.tile(np.diag([1e-6, 1e-6, _INVERSE_RANGE_SIGMA**-2]), (len(self._points), 1, 1))
        np.add.at(own, self._features, of_point.transpose(0, 2, 1) @ of_point)
        inverse = _blocks(np.linalg.inv(own), np.arange(len(own)), len(own))
        residuals, coupling = (misses * weight[:, None]).ravel(), poses.T @ points
        on_points, reduced = -points.T @ residuals, coupling @ inverse

        def finish(step: Floats) -> None:
            self._points += (inverse @ (on_points - coupling.T @ step)).reshape(-1, 3)
            turns, shifts = step.reshape(-1, 2, 3).transpose(1, 0, 2)
            self.turns = Rotation.from_rotvec(turns.copy()).as_matrix() @ self.turns
            self.places = self.places + shifts

        information = (poses.T @ poses - reduced @ coupling.T).toarray()
        return information, -poses.T @ residuals - reduced @ on_points, finish


def _cross(vectors: Floats) -> Floats:
    """For each vector a, the matrix that takes b to a x b."""
    return np.cross(np.eye(3), vectors[:, None])


def _blocks(blocks: Floats, columns: NDArray[np.intp], count: int) -> sparse.csr_matrix:
    """One block in each row of blocks."""
    shape = 3 * len(blocks), count * blocks.shape[2]
    return sparse.bsr_matrix((blocks, columns, np.arange(len(blocks) + 1)), shape).tocsr()
