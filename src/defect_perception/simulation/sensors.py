"""What imperfect sensors report of a flight. docs/simulation.md lists these figures."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude
from defect_perception.simulation.flight import Flight, Wobble

START = 1_798_795_800.0  # 2027-01-01T09:30:00Z


class _Gps(NamedTuple):
    sigma_m: tuple[float, float]  # On each horizontal axis, and vertical.
    period_s: float


GPS = {"rtk": _Gps((0.03, 0.05), 5.0), "plain": _Gps((1.5, 3.0), 300.0)}
_FIX_HZ, _IMU_HZ, _GIMBAL_HZ = 5.0, 50.0, 25.0
_FIX_NOISE_M = 0.01
_ANTENNA_M = np.array([-0.05, 0.0, 0.1])  # From the camera, in the body's FLU.
_ATTITUDE_NOISE_DEG, _ATTITUDE_WANDER_DEG, _WANDER_PERIOD_S = 0.1, 0.2, 30.0
_MOST_HEADING_BIAS_DEG = 2.0
_LATE_STAMP_S = (0.01, 0.05)


class Sensors:
    def __init__(self, flight: Flight, gps: str) -> None:
        self._flight, self._gps = flight, GPS[gps]
        self._rng = np.random.default_rng([flight.scene.seed, 2])
        self.heading_bias = math.radians(self._rng.uniform(-1, 1) * _MOST_HEADING_BIAS_DEG)
        self.latency_s = self._rng.uniform(*_LATE_STAMP_S)
        self.readings: list[Fix | BodyAttitude | GimbalAttitude] = [*self._fixes()]
        for kind, rate_hz, truth in (
            (BodyAttitude, _IMU_HZ, flight.body),
            (GimbalAttitude, _GIMBAL_HZ, flight.gimbal),
        ):
            times = self._ticks(rate_hz)
            reported = self._attitude_error(times) * truth(times)
            self.readings += map(kind, (START + times).tolist(), reported.as_quat())
        self.readings.sort(key=lambda reading: reading.stamp)

    def frame_stamp(self, exposure_time: float) -> float:
        """The driver stamps a frame when it gets it, and nobody is told how late that is."""
        return START + exposure_time + self.latency_s

    def _ticks(self, rate_hz: float) -> Floats:
        return np.arange(self._rng.random() / rate_hz, self._flight.duration, 1 / rate_hz)

    def _fixes(self) -> list[Fix]:
        flight, times = self._flight, self._ticks(_FIX_HZ)
        (sigma, sigma_up), period_s = self._gps
        positions = flight.positions(times) + flight.body(times).apply(_ANTENNA_M)
        positions += Wobble(self._rng, (sigma, sigma, sigma_up), period_s)(times)
        positions += self._rng.normal(0, _FIX_NOISE_M, positions.shape)
        return [
            Fix(START + time, flight.scene.world.place_of(position), (sigma, sigma_up))
            for time, position in zip(times.tolist(), positions, strict=True)
        ]

    def _attitude_error(self, times: Floats) -> Rotation:
        """Also turns the site's axes into those at the aircraft, to which sensors refer."""
        wander = Wobble(self._rng, (_ATTITUDE_WANDER_DEG,) * 3, _WANDER_PERIOD_S)(times)
        error = np.radians(wander + self._rng.normal(0, _ATTITUDE_NOISE_DEG, wander.shape))
        error[:, 2] += self.heading_bias
        world = self._flight.scene.world
        last = world.place_of(self._flight.positions(times[-1:])[0])
        to_local = Rotation.from_matrix(world.axes_at(last).T).as_rotvec()
        return Rotation.from_rotvec(error + to_local * (times / times[-1])[:, None])
