"""Once around the first tower, framed on its whole head. The gimbal nods, for `calibrate`."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats
from defect_perception.simulation.flight import FRAME_RATE_HZ, Flight, Shot
from defect_perception.simulation.scene import Scene

_NOD_DEG, _NOD_S = 8.0, 5.0
_RANGES_M, _VIEW_HEIGHT_M = (15.0, 20.5), 8.5
_LEAD_IN_S = 1.5


class Orbit(Flight):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene, _RANGES_M, _VIEW_HEIGHT_M)
        self._heads[0, :2] = scene.bases[0][:2]
        self._turn_s = 2 * math.pi * math.hypot(*self._standoff[:2]) / self._speed
        self.duration = self._turn_s + 2 * _LEAD_IN_S

    def positions(self, times: Floats) -> Floats:
        return self._heads[0] + self._turned(times).apply(self._standoff) + self._sway(times)

    def body(self, times: Floats) -> Rotation:
        return self._turned(times) * super().body(times)

    def gimbal(self, times: Floats) -> Rotation:
        x, y, z = -self._standoff
        nod = np.outer(np.sin(2 * math.pi * times / _NOD_S), (0, _NOD_DEG, 0))
        aim = np.degrees([0, -math.atan2(z, math.hypot(x, y)), math.atan2(y, x)])
        return self._turned(times) * Rotation.from_euler(
            "xyz", aim + nod + self._aiming(times), degrees=True
        )

    def shots(self) -> list[Shot]:
        ticks = _LEAD_IN_S + np.arange(0, self._turn_s, 1 / FRAME_RATE_HZ)
        return [self.shot(time, 0) for time in ticks.tolist()]

    def _turned(self, times: Floats) -> Rotation:
        return Rotation.from_rotvec(np.outer(times, (0, 0, 2 * math.pi / self._turn_s)))
