"""The time, lens and pose in a photo's EXIF and in DJI's XMP tags."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from defect_perception.geometry import rotations
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import CameraPose, is_on_earth
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pictures import CompressedPicture

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
# DJI writes a tag as an attribute; editors that save the file again make it an element.
_DJI_TAG = re.compile(rb"""drone-dji:(\w+)(?:\s*=\s*["']|>)\s*([-+]?\d+\.?\d*)""")
# What GimbalYawDegree counts from, for the cameras whose photos we have checked.
_YAW_REFERENCE = {"FC7203": "nose", "FC550": "north", "FC300S": "north"}
_SIGNS = {"N": 1, "E": 1, "S": -1, "W": -1}
_NEAR_ZERO_DEG, _MOST_PITCH_DEG, _SAME_PLACE_DEG = 5.0, 135.0, 5e-5
_NO_POSE = Obstacle(Reason.NO_POSE_TAGS)
_MALFORMED = (
    LookupError,
    TypeError,
    ValueError,
    ArithmeticError,
    AttributeError,
    SyntaxError,
    OSError,
)


@dataclass(frozen=True)
class PhotoTags:
    stamp: float | None
    stamp_is_utc: bool
    camera: Camera | None
    pose: CameraPose | Obstacle
    stamp_step_s: float
    is_turned: bool
    place: Geodetic | None


def read_tags(picture: CompressedPicture, yaw_from: str) -> PhotoTags:
    """Whatever is missing or malformed is left out: the photo is still worth inspecting."""
    try:
        details = picture.exif.get_ifd(ExifTags.IFD.Exif)
    except _MALFORMED:
        details = {}
    stamp, stamp_is_utc = _time(details)
    place = _place(picture.exif)
    pose = _pose(picture.header, picture.exif, place, yaw_from) if place else _NO_POSE
    if not picture.is_jpeg:
        pose = Obstacle(Reason.NOT_A_JPEG)
    digits = str(details.get(ExifTags.Base.SubsecTimeOriginal, "")).strip("\0 ")[:3]
    step_s = 1.0
    if stamp and digits.isascii() and digits.isdecimal() and int(digits):  # Many only write 00.
        step_s = 10.0 ** -len(digits)
        stamp += int(digits) * step_s
    is_turned = picture.is_transposed or picture.flip is not None
    camera = _camera(details, picture.size)
    pose, place = (
        Obstacle(Reason.TURNED) if is_turned else pose,
        place if place and is_on_earth(place) else None,
    )
    return PhotoTags(stamp, stamp_is_utc, camera, pose, step_s, is_turned, place)


def _time(details: dict[int, Any]) -> tuple[float | None, bool]:
    zone = str(details.get(ExifTags.Base.OffsetTimeOriginal, "")).strip("\0 :")
    try:
        text = details[ExifTags.Base.DateTimeOriginal].strip("\0 ") + (zone or "Z")
        moment = datetime.strptime(text, "%Y:%m:%d %H:%M:%S%z")
        return moment.astimezone(timezone.utc).timestamp(), bool(zone)
    except _MALFORMED:
        return None, False


def _camera(details: dict[int, Any], size: tuple[int, int]) -> Camera | None:
    try:
        equivalent_mm = float(details[ExifTags.Base.FocalLengthIn35mmFilm])
        # Some cameras count their digital zoom in that length, and some do not.
        is_zoomed = float(details.get(ExifTags.Base.DigitalZoomRatio, 1)) > 1.05
    except _MALFORMED:
        return None
    if is_zoomed or not 1 < equivalent_mm < 10_000 or _was_cropped(details, size):
        return None
    # The equivalent focal length is for the whole sensor's diagonal. A 16:9 photo is the full
    # width of a sensor that is taller, on most drones 4:3.
    long, short = max(size), min(size)
    diagonal = math.hypot(long, long * 3 / 4 if long / short > 1.6 else short)
    return Camera.pinhole(size, equivalent_mm / _FULL_FRAME_DIAGONAL_MM * diagonal)


def _was_cropped(details: dict[int, Any], size: tuple[int, int]) -> bool:
    """An editor may keep the tags of the whole photo, whose shape then differs."""
    tagged = [
        details.get(tag) for tag in (ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight)
    ]
    sides = [side for side in tagged if isinstance(side, int) and side > 0]
    return len(sides) == 2 and not math.isclose(
        max(sides) / min(sides), max(size) / min(size), rel_tol=0.02
    )


def _place(exif: Image.Exif) -> Geodetic | None:
    """Without a height."""
    try:
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
        latitude = _degrees(gps[ExifTags.GPS.GPSLatitude], gps[ExifTags.GPS.GPSLatitudeRef])
        longitude = _degrees(gps[ExifTags.GPS.GPSLongitude], gps[ExifTags.GPS.GPSLongitudeRef])
    except _MALFORMED:
        return None
    return Geodetic(latitude, longitude, 0.0)


def _pose(
    image: Image.Image, exif: Image.Exif, place: Geodetic, yaw_from: str
) -> CameraPose | Obstacle:
    latitude, longitude, _ = place
    segments = b"".join(data for _, data in getattr(image, "applist", ()))
    dji = {name.decode(): float(value) for name, value in _DJI_TAG.findall(segments)}
    try:
        # AbsoluteAltitude is often barometric, and tens of metres off.
        place = Geodetic(latitude, longitude, dji["RelativeAltitude"])
        if yaw_from == "auto":
            model = str(exif.get(ExifTags.Base.Model, "")).strip("\0 ")
            yaw_from = _YAW_REFERENCE.get(model, yaw_from)
        heading = _camera_heading(dji, yaw_from)
        roll, pitch = dji.get("GimbalRollDegree", 0.0), dji["GimbalPitchDegree"]
    except _MALFORMED:
        return _NO_POSE
    if not is_on_earth(place):
        return Obstacle(Reason.NO_FIX)
    if heading is None:
        return Obstacle(Reason.AMBIGUOUS_YAW)
    # DJI writes the position twice, and once misspelt.
    twin = dji.get("GpsLatitude", latitude), dji.get("GpsLongitude", dji.get("GpsLongtitude"))
    if math.dist(place[:2], (twin[0], twin[1] or longitude)) > _SAME_PLACE_DEG:
        return Obstacle(Reason.TWO_POSITIONS)
    if abs(pitch) > _MOST_PITCH_DEG or max(abs(roll), abs(heading) / 2) > 360:
        return Obstacle(Reason.IMPOSSIBLE_ANGLES)
    rotation = rotations.from_aviation_angles(roll, pitch, heading) @ rotations.OPTICAL_TO_FLU
    return CameraPose(place, rotation, np.zeros(3))


def _degrees(parts: tuple[float, float, float], hemisphere: str) -> float:
    degrees, minutes, seconds = map(float, parts)
    return (degrees + minutes / 60 + seconds / 3600) * _SIGNS[hemisphere[:1].upper()]


def _camera_heading(dji: dict[str, float], yaw_from: str) -> float | None:
    """Clockwise from north, or None where the two conventions are both likely and disagree."""
    gimbal = dji["GimbalYawDegree"]
    if yaw_from == "nose":
        return gimbal + dji["FlightYawDegree"]
    # Counted from the nose, it stays near 0 whichever way the aircraft faces.
    may_be_from_nose = abs(gimbal) < _NEAR_ZERO_DEG
    if yaw_from == "auto" and may_be_from_nose:
        turned = abs(math.remainder(dji.get("FlightYawDegree", 0.0), 360)) > 2 * _NEAR_ZERO_DEG
        return None if turned else gimbal
    return gimbal
