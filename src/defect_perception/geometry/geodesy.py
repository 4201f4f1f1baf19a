"""`inspection_map`: east, north and up in metres, from a point on WGS 84."""

from typing import NamedTuple

import numpy as np
import pymap3d

from defect_perception.arrays import Floats

WORLD_FRAME = "inspection_map"


class Geodetic(NamedTuple):
    latitude: float
    longitude: float
    height: float


class WorldFrame:
    def __init__(self, origin: Geodetic) -> None:
        self.origin = origin
        self._origin_ecef = np.array(pymap3d.geodetic2ecef(*origin))
        self._from_ecef = _enu_to_ecef(origin).T

    @property
    def in_ecef(self) -> tuple[Floats, Floats]:
        """Its origin and its axes in the earth-centred frame."""
        return self._origin_ecef, self._from_ecef.T

    def position_of(self, place: Geodetic) -> Floats:
        return np.asarray(self._from_ecef @ (pymap3d.geodetic2ecef(*place) - self._origin_ecef))

    def place_of(self, position: Floats) -> Geodetic:
        ecef = self._origin_ecef + position @ self._from_ecef
        return Geodetic(*map(float, pymap3d.ecef2geodetic(*ecef)))

    def axes_at(self, place: Geodetic) -> Floats:
        """East, north and up at `place`, as columns. They turn by a degree in 111 km."""
        return self._from_ecef @ _enu_to_ecef(place)


def on_ellipsoid(latitudes: Floats, longitudes: Floats) -> Floats:
    """[N, 3], earth-centred: near each other, their distances are horizontal metres."""
    return np.column_stack(pymap3d.geodetic2ecef(latitudes, longitudes, 0.0))


def _enu_to_ecef(place: Geodetic) -> Floats:
    return np.array(pymap3d.enu2uvw(*np.eye(3), place.latitude, place.longitude))
