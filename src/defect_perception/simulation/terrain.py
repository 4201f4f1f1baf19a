"""Rolling ground, with fields and trees."""

import cv2
import numpy as np

from defect_perception.arrays import Floats
from defect_perception.frame import Pixels
from defect_perception.simulation.mesh import Mesh, ellipsoid, joined, sheets

TILE_M = 160.0  # The ground's texture repeats at this distance.
_TEXTURE_PX = 1024
_GROUND = [
    (0.25, 0.38, 0.15),
    (0.42, 0.46, 0.2),
    (0.6, 0.53, 0.33),
    (0.42, 0.3, 0.2),
    (0.5, 0.42, 0.34),
    (0.5, 0.48, 0.43),
    (0.16, 0.26, 0.13),
]
_REACH_M = 1500.0


class Terrain:
    def __init__(self, rng: np.random.Generator) -> None:
        self._waves = rng.normal(0, 1 / 120, (4, 2))
        self._phases = rng.uniform(0, 2 * np.pi, 4)
        self._heights = rng.uniform(0, 2.0, 4)
        self._rng = np.random.default_rng(rng.integers(2**32))

    def height(self, points: Floats) -> Floats:
        return np.asarray(np.sin(points[..., :2] @ self._waves.T + self._phases) @ self._heights)

    def ground(self, centre: Floats) -> Mesh:
        steps = np.linspace(-1, 1, 61)
        steps = _REACH_M * steps * (0.2 + 0.8 * steps**2)  # Finer near the middle.
        points = np.stack(
            [*np.meshgrid(steps + centre[0], steps + centre[1]), np.zeros((61, 61))], -1
        )
        points[..., 2] = self.height(points)
        return sheets(points[None], (1.0, 1.0, 1.0))

    def trees(self, centre: Floats) -> Mesh:
        rng = self._rng
        leaves = np.array([0.16, 0.29, 0.12]) + rng.uniform(0, 0.16) * np.array([1, 0.3, 0])
        crowns = []
        for place in centre + rng.normal(0, 55, (rng.integers(5, 90), 3)):
            radius = rng.uniform(1.0, 3.0)
            crown = ellipsoid(
                radius, radius * rng.uniform(0.9, 1.5), leaves * rng.uniform(0.7, 1.3)
            )
            place[2] = self.height(place) + radius
            mottled = crown.colours * rng.uniform(0.5, 1.5, (len(crown.colours), 1))
            crowns.append(crown._replace(colours=mottled).moved(np.eye(3), place))
        return joined(crowns)

    def texture(self) -> Pixels:
        """RGB: fields of a few colours, roughened at several scales."""
        rng, size = self._rng, (_TEXTURE_PX, _TEXTURE_PX)
        palette = rng.choice(_GROUND, 3) * rng.uniform(0.75, 1.25, (3, 1))
        count = rng.integers(3, 12)
        fields = palette[rng.integers(3, size=(count, count))].astype(np.float32)
        grain = np.ones(size, np.float32)
        for cells in (24, 90, 300, _TEXTURE_PX):
            noise = rng.standard_normal((cells, cells), np.float32)
            grain += rng.uniform(0.03, 0.14) * cv2.resize(
                noise, size, interpolation=cv2.INTER_CUBIC
            )
        colours = cv2.resize(fields, size, interpolation=cv2.INTER_NEAREST)
        colours = cv2.blur(colours, (int(rng.integers(1, 60)),) * 2) * grain[..., None]
        return (255 * colours.clip(0, 1)).astype(np.uint8)
