"""The true path of the aircraft and its gimbal, and the camera that it carries."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.rotations import OPTICAL_TO_FLU
from defect_perception.simulation.scene import Scene

FRAME_SIZE = (1920, 1080)
FRAME_RATE_HZ = 10.0
_PASS_M = 7.5  # The camera runs from this far before each tower to this far after it.
_LEAD_IN_M = 6.0
_VIEW_HEIGHT_M = 7.0  # The zoom is set before the flight, so that a tower's head fills the frame.


class Wobble:
    """A smooth random signal with the given sigma on each axis, and periods about `period_s`."""

    def __init__(self, rng: np.random.Generator, sigma: tuple[float, ...], period_s: float) -> None:
        shape = (len(sigma), 8)
        self._rates = 2 * np.pi / period_s * np.exp(rng.normal(0, 0.5, shape))
        self._phases = rng.uniform(0, 2 * np.pi, shape)
        self._size = np.array(sigma) * math.sqrt(2 / shape[1])

    def __call__(self, times: Floats) -> Floats:
        return np.asarray(
            self._size * np.sin(times[:, None, None] * self._rates + self._phases).sum(2)
        )


class Shot(NamedTuple):
    time: float
    tower: int
    position: Floats
    rotation: Floats  # From the optical frame to the world.

    def project(self, points: Floats, camera: Camera) -> Floats:
        """Pixels, counted from the frame's corner, of points in front of the camera."""
        return camera.pixels((points - self.position) @ self.rotation, camera.size)


class Flight:
    """A pass beside the line at about 3 m/s. The gimbal follows each tower, loosely."""

    def __init__(
        self,
        scene: Scene,
        ranges_m: tuple[float, float] = (10.0, 20.5),
        view_height_m: float = _VIEW_HEIGHT_M,
    ) -> None:
        self.scene = scene
        rng = np.random.default_rng([scene.seed, 1])
        along, left, up = scene.line_axes.T
        distance, above = rng.uniform(*ranges_m), math.radians(rng.uniform(8, 22))
        self._standoff = distance * (scene.side * math.cos(above) * left + math.sin(above) * up)
        self._speed = rng.uniform(2.7, 3.3)
        self._heads = np.array([tower.head for tower in scene.towers])
        self._abeam = ((self._heads - self._heads[0]) @ along + _PASS_M + _LEAD_IN_M) / self._speed
        self.duration = float(self._abeam[-1] + self._abeam[0])
        self._sway = Wobble(rng, (0.12, 0.12, 0.08), 7.0)
        self._rocking = Wobble(rng, (2.0, 2.0, 2.0), 3.0)
        self._aiming = Wobble(rng, (0.3, 0.3, 0.4), 4.0)

        focal_px = FRAME_SIZE[1] * distance / view_height_m
        matrix = Camera.pinhole(FRAME_SIZE, focal_px).matrix
        matrix[:2, 2] += rng.normal(0, 8, 2)
        distortion = np.array(
            [rng.uniform(-0.15, -0.03), rng.uniform(0, 0.05), *rng.normal(0, 5e-4, 2), 0]
        )
        self.camera = Camera(FRAME_SIZE, matrix, distortion)

    def positions(self, times: Floats) -> Floats:
        along = self.scene.line_axes[:, 0]
        level = self._heads[0] + self._speed * (times - self._abeam[0])[:, None] * along
        level[:, 2] = self._held_at_towers(times, self._heads[:, 2])
        return level + self._standoff + self._sway(times)

    def body(self, times: Floats) -> Rotation:
        rocking = Rotation.from_euler("xyz", self._rocking(times), degrees=True)
        return Rotation.from_matrix(self.scene.line_axes) * rocking

    def gimbal(self, times: Floats) -> Rotation:
        """The camera's FLU in the world."""
        towards = -self._standoff + self.scene.line_axes[:, 0] * (
            0.75 * self._speed * (self._held_at_towers(times, self._abeam) - times)[:, None]
        )
        x, y, z = towards.T
        angles = np.column_stack([0 * x, -np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        return Rotation.from_euler("xyz", angles + np.radians(self._aiming(times)))

    def shots(self) -> list[Shot]:
        half = _PASS_M / self._speed
        ticks = np.arange(0, self.duration, 1 / FRAME_RATE_HZ)
        return [
            self.shot(float(time), tower)
            for tower, abeam in enumerate(self._abeam)
            for time in ticks[np.abs(ticks - abeam) <= half]
        ]

    def shot(self, time: float, tower: int) -> Shot:
        times = np.array([time])
        rotation = self.gimbal(times).as_matrix()[0] @ OPTICAL_TO_FLU
        return Shot(time, tower, self.positions(times)[0], rotation)

    def _held_at_towers(self, times: Floats, values: Floats) -> Floats:
        """Each tower's value while passing it, and a ramp between towers."""
        edges = self._abeam[:, None] + self._abeam[0] * np.array([-1, 1])
        return np.asarray(np.interp(times, edges.ravel(), np.repeat(values, 2)))
