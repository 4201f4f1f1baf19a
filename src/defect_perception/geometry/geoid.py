"""The height of mean sea level above the WGS 84 ellipsoid.

`config/egm96.png` holds EGM96 (NGA and NASA; public domain) on a 15-minute grid from 90° S,
180° W, in centimetres above -110 m.
"""

from functools import cache

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from defect_perception.arrays import Floats
from defect_perception.resources import share_folder

_CELLS_PER_DEGREE = 4


def geoid_height(latitude: float, longitude: float) -> float:
    cell = np.array([[latitude + 90], [longitude + 180]]) * _CELLS_PER_DEGREE
    return float(map_coordinates(_grid(), cell, order=1, mode="nearest")[0])


@cache
def _grid() -> Floats:
    data = np.fromfile(share_folder() / "config" / "egm96.png", np.uint8)
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_UNCHANGED), float) / 100 - 110
