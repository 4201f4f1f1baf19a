"""A camera's calibration in the form of ROS, from a message or a YAML file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from defect_perception.errors import InputError
from defect_perception.files import read_text, read_yaml
from defect_perception.geometry.camera import Camera
from defect_perception.settings import Settings

_COEFFICIENT_COUNTS = {"equidistant": (4,), "plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14)}


def checked_camera(
    size: tuple[int, int], k: Sequence[float], model: str, d: Sequence[float], stamp: float = 0.0
) -> Camera:
    """Raises a ValueError that says why the numbers are no calibration."""
    matrix, distortion = np.array(k, float).reshape(3, 3), np.array(d, float).ravel()
    if not (np.isfinite(matrix).all() and np.isfinite(distortion).all()):
        raise ValueError("a number is not finite")
    if min(*size, matrix[0, 0], matrix[1, 1]) <= 1:
        raise ValueError("the size and the focal lengths must be in pixels, and not 0")
    if matrix[2, :2].any():
        raise ValueError("the camera matrix must be given row by row")
    fisheye = model == "equidistant"
    if not (fisheye or distortion.any()):
        return Camera(size, matrix, stamp=stamp)
    if len(distortion) not in _COEFFICIENT_COUNTS.get(model, ()):
        raise ValueError(f"there is no distortion model {model} of {len(distortion)} numbers")
    return Camera(size, matrix, distortion, fisheye, stamp)


def calibration_in(settings: Settings) -> Camera | None:
    name = settings.calibration_file
    return read_calibration(Path(name).expanduser()) if name else None


def read_calibration(path: Path) -> Camera:
    if read_text(path, 1).startswith("%YAML:"):
        raise InputError(f"{path} is in OpenCV's format; save it as ROS's camera_calibration does")
    if not isinstance(fields := read_yaml(path), dict):
        raise InputError(f"{path} is not a ROS camera calibration: it names no fields")
    try:
        size = int(fields["image_width"]), int(fields["image_height"])
        k, d = (fields[name]["data"] for name in ("camera_matrix", "distortion_coefficients"))
        if len(k) != 9:
            raise ValueError(
                f"camera_matrix has {len(k)} numbers, not 9; are there decimal commas?"
            )
        return checked_camera(size, k, fields.get("distortion_model", "plumb_bob"), d)
    except KeyError as error:
        raise InputError(f"{path} is not a ROS camera calibration: it lacks {error}") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is not a ROS camera calibration: {error}") from error
