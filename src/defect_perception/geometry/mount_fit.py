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

from defect_perception.geometry.arrays import Floats, lengths

# 1-sigma errors of the sensors: from one sample to the next, then slow ones and their time.
_ATTITUDE = math.radians(0.08), math.radians(0.25), 5.0
_POSITION_NOISE_M, _LEVER_ARM_M, _RTK_SIGMA_M = 0.02, 0.1, 0.1
_PRIORS = np.array([math.radians(30)] * 3 + [0.5, math.radians(2)])  # Mount, delay and compass.
_FIRST_NEARNESS, _NEARNESS_SIGMA = 1 / 25, 1.0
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
    compass: float  # Radians to add to the heading.
    miss: float  # The median, in radians.


def fit_mount(
    times: Floats, sensed: Sensed, seen: Sightings, gps_sigma_m: float, pixel: float
) -> MountFit:
    """`pixel` is the angle by which a feature is expected to miss."""
    count = len(times)
    position_noise = _POSITION_NOISE_M, gps_sigma_m, 1.5 if gps_sigma_m < _RTK_SIGMA_M else 30.0
    of_turn, of_place = (
        _whitener(times, *_ATTITUDE, 0),
        _whitener(times, *position_noise, _LEVER_ARM_M),
    )
    bundle = _Bundle(seen, *sensed(0.0))
    turn, rest = np.eye(3), np.zeros(2)  # The delay and the compass.
    for done in range(_ROUNDS):
        sigma = max(pixel, 0.02 * 0.6**done)  # At first, nothing fits.
        information, pull, finish = bundle.equations(sigma)
        information, pull = np.pad(information, (0, 5)), np.pad(pull, (0, 5))
        places, turns = sensed(rest[0])
        turns = Rotation.from_rotvec([0, 0, rest[1]]).as_matrix() @ turns @ turn
        apart = Rotation.from_matrix(bundle.turns @ turns.transpose(0, 2, 1)).as_rotvec()
        spin, speed = bundle.rates(times)
        for axis in range(3):
            of_mount = np.column_stack([turns[:, axis], spin[:, axis], np.full(count, axis == 2)])
            of_delay = np.outer(speed[:, axis], [0, 0, 0, 1, 0])
            for first, whiten, shared, miss in (
                (axis, of_turn, of_mount, apart[:, axis]),
                (3 + axis, of_place, of_delay, (bundle.places - places)[:, axis]),
            ):
                columns = np.r_[first : 6 * count : 6, 6 * count : 6 * count + 5]
                rows = np.hstack([whiten, -whiten @ shared])
                information[np.ix_(columns, columns)] += rows.T @ rows
                pull[columns] -= rows.T @ (whiten @ miss)
        information[-5:, -5:] += np.diag(_PRIORS**-2)
        pull[-5:] -= np.r_[Rotation.from_matrix(turn).as_rotvec(), rest] / _PRIORS**2

        factor = cho_factor(information)
        step = cho_solve(factor, pull)
        sigmas = np.sqrt(cho_solve(factor, np.eye(len(step), 5, 5 - len(step)))[-5:].diagonal())
        finish(step[:-5])
        turn, rest = turn @ Rotation.from_rotvec(step[-5:-2]).as_matrix(), rest + step[-2:]
        if sigma == pixel and (np.abs(step[-5:]) < _SETTLED * sigmas).all():
            break
    return MountFit(turn, sigmas[:3], rest[0], sigmas[3], rest[1], bundle.miss)


def _whitener(times: Floats, noise: float, drift: float, drift_s: float, offset: float) -> Floats:
    slow = drift**2 * np.exp(-(((times[:, None] - times) / drift_s) ** 2) / 2)
    return np.linalg.inv(np.linalg.cholesky(noise**2 * np.eye(len(times)) + slow + offset**2))


class _Bundle:
    """A feature is a ray from the frame that first showed it, and a nearness along that ray."""

    def __init__(self, seen: Sightings, places: Floats, turns: Floats) -> None:
        self.places, self.turns, self.miss = places, turns, math.inf
        _, first, self._features = np.unique(seen.features, return_index=True, return_inverse=True)
        self._frames, self._rays = seen.frames, seen.rays
        self._anchors = seen.frames[first][self._features]
        self._points = np.column_stack(
            [seen.rays[first, :2] / seen.rays[first, 2:], np.full(len(first), _FIRST_NEARNESS)]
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
        nearness, baseline = point[:, 2:], self.places[self._anchors] - self.places[self._frames]
        ray = (anchor @ np.column_stack([point[:, :2], np.ones(len(point))])[..., None])[..., 0]
        towards = ray + nearness * baseline
        length = lengths(towards)[:, None]
        direction = towards / length
        misses = direction - (self.turns[self._frames] @ self._rays[..., None])[..., 0]
        self.miss = float(np.median(lengths(misses)))
        weight = (1 + (lengths(misses) / sigma / _OUTLIER_SIGMAS) ** 2) ** -0.5 / sigma
        across = (np.eye(3) - direction[:, :, None] * direction[:, None]) * (weight / length[:, 0])[
            :, None, None
        ]
        shift = across * nearness[..., None]

        count = len(self.places)
        poses = _blocks(np.dstack([across @ _cross(towards), -shift]), self._frames, count)
        poses += _blocks(np.dstack([-across @ _cross(ray), shift]), self._anchors, count)
        of_point = across @ np.dstack([anchor[..., :2], baseline])
        points = _blocks(of_point, self._features, len(self._points))
        own = np.tile(np.diag([1e-6, 1e-6, _NEARNESS_SIGMA**-2]), (len(self._points), 1, 1))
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
