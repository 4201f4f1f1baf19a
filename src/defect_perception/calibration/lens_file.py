"""A camera's calibration from a ROS message or from a file of ROS, OpenCV or Kalibr."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from defect_perception.errors import InputError
from defect_perception.files import read_text, read_yaml
from defect_perception.geometry.camera import Camera
from defect_perception.settings import Settings

_COEFFICIENT_COUNTS = {"equidistant": (4,), "plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14)}
_KALIBR_MODELS = {"radtan": "plumb_bob", "none": "plumb_bob", "equi": "equidistant"}
# OpenCV leaves the names to each program. These are its samples', and the usual ones.
_OPENCV_NAMES = {
    "camera_matrix": ("cameramatrix", "intrinsicmatrix", "intrinsics", "mtx", "k"),
    "distortion_coefficients": (
        *("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion"),
        *("dist", "d"),
    ),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
    "size": ("imagesize", "cameraresolution", "resolution"),
    "is_fisheye": ("fisheyemodel", "fisheye"),
    "distortion_model": ("distortionmodel",),
}
_OF_OPENCV = re.compile(r"\A%YAML:|opencv[-_](matrix|storage)")
_MOST_MB, _MOST_BRACKETS = 0.1, 500
_FAR_FROM_THE_MIDDLE = 0.2  # As a share of each side.


def checked_camera(
    size: tuple[int, int],
    k: Sequence[float],
    model: str,
    d: Sequence[float],
    stamp: float = 0.0,
    p: Sequence[float] = (),
) -> Camera:
    """Raises a ValueError that says why the numbers are no calibration."""
    matrix, distortion = np.array(k, float).reshape(3, 3), np.array(d, float).ravel()
    if not (np.isfinite(matrix).all() and np.isfinite(distortion).all()):
        raise ValueError("a number is not finite")
    if min(*size, matrix[0, 0], matrix[1, 1]) <= 1:
        raise ValueError("the size and the focal lengths must be in pixels, and not 0")
    if matrix[2, :2].any():
        raise ValueError("the camera matrix must be given row by row")
    projection = np.array(p, float).reshape(3, 4)[:, :3] if len(p) == 12 else np.zeros((3, 3))
    is_given = np.isfinite(projection).all() and projection.diagonal()[:2].min() > 1
    rectified = projection if is_given else None
    fisheye = model == "equidistant"
    if not (fisheye or distortion.any()):
        return Camera(size, matrix, stamp=stamp, projection=rectified)
    if len(distortion) not in _COEFFICIENT_COUNTS.get(model, ()):
        raise ValueError(f"there is no distortion model {model} of {len(distortion)} numbers")
    return Camera(size, matrix, distortion, fisheye, stamp, rectified)


def is_off_centre(size: tuple[int, int], centre: Sequence[float]) -> bool:
    """No lens is that far off on both axes; the matrix is then for another size of frame."""
    return bool((np.abs(np.divide(centre, size) - 0.5) > _FAR_FROM_THE_MIDDLE).all())


def calibration_in(settings: Settings) -> Camera | None:
    name = settings.calibration_file
    return read_calibration(Path(name).expanduser()) if name else None


def read_calibration(path: Path) -> Camera:
    text = read_text(path, _MOST_MB)
    try:
        fields = _opencv_fields(text) if _OF_OPENCV.search(text) else read_yaml(path)
        if not isinstance(fields, dict):
            raise ValueError("it names no fields")
        camera = _kalibr_camera(fields) if "cam0" in fields else _ros_camera(fields)
        if is_off_centre(camera.size, centre := camera.matrix[:2, 2].tolist()):
            raise ValueError(
                "it is for {}x{}, but has its centre at {:.0f}, {:.0f}".format(
                    *camera.size, *centre
                )
            )
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a usable camera calibration: {cause}") from error
    return camera


def _ros_camera(fields: Mapping[str, Any]) -> Camera:
    size = int(fields["image_width"]), int(fields["image_height"])
    k, d = (fields[name]["data"] for name in ("camera_matrix", "distortion_coefficients"))
    if len(k) != 9:
        raise ValueError(f"camera_matrix has {len(k)} numbers, not 9; are there decimal commas?")
    p = fields["projection_matrix"]["data"] if "projection_matrix" in fields else ()
    return checked_camera(size, k, fields.get("distortion_model", "plumb_bob"), d, p=p)


def _kalibr_camera(chain: Mapping[str, Any]) -> Camera:
    if "cam1" in chain:
        raise ValueError("it has several cameras; keep the one that took the frames, as cam0")
    fields = chain["cam0"]
    if fields["camera_model"] != "pinhole":
        raise ValueError(f"its camera_model is {fields['camera_model']}, and must be pinhole")
    if len(fields["intrinsics"]) != 4:
        raise ValueError("intrinsics must be 4 numbers; are there decimal commas?")
    (width, height), (fx, fy, x, y) = map(int, fields["resolution"]), fields["intrinsics"]
    model = _KALIBR_MODELS.get(fields["distortion_model"], fields["distortion_model"])
    distortion = fields.get("distortion_coeffs") or [0.0] * 4
    return checked_camera((width, height), [fx, 0, x, 0, fy, y, 0, 0, 1], model, distortion)


def _opencv_fields(text: str) -> dict[str, Any]:
    """A FileStorage in YAML, XML or JSON, by the names of ROS."""
    if sum(map(text.count, ("[", "{", "<", "- "))) > _MOST_BRACKETS:  # Its parser recurses.
        raise ValueError(f"it has over {_MOST_BRACKETS} lists and tags")
    text = "\n".join(text.strip().splitlines())
    text = text if text[0] in "%<{" else f"%YAML:1.0\n{text}"
    try:
        storage = cv2.FileStorage(f"{text}\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        given = {re.sub(r"[\W_]", "", x.lower()): storage.getNode(x) for x in storage.root().keys()}  # noqa: SIM118
        fields = {
            ours: _value(given[name])
            for ours, names in _OPENCV_NAMES.items()
            for name in reversed(names)
            if name in given
        }
    except (cv2.error, SystemError) as error:
        raise ValueError(f"OpenCV cannot read it ({error.__cause__ or error})".strip()) from error
    if "size" in fields:
        fields["image_width"], fields["image_height"] = fields["size"]["data"]
    is_rational = len(fields["distortion_coefficients"]["data"]) > 5
    model = "rational_polynomial" if is_rational else "plumb_bob"
    return {"distortion_model": "equidistant" if fields.get("is_fisheye") else model, **fields}


def _value(node: cv2.FileNode) -> Any:
    node = node.getNode("data") if node.isMap() else node
    if node.isSeq():
        return {"data": [_value(node.at(index)) for index in range(node.size())]}
    return node.string() if node.isString() else node.real()
