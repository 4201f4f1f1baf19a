"""The time, lens and pose in a photo's EXIF and XMP tags."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import numpy as np
from PIL import ExifTags
from PIL.ExifTags import GPS, Base

from defect_perception.arrays import Floats
from defect_perception.geometry import rotations
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.geoid import geoid_height
from defect_perception.geometry.poses import CameraPose, is_on_earth
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pictures import PictureHeader
from defect_perception.sources.heights import Heights, Level
from defect_perception.sources.makers import YAW_REFERENCE, Maker, maker_of
from defect_perception.sources.photo_lens import LensTags, Unzoomed, camera_of
from defect_perception.sources.rtk import rtk_sigma
from defect_perception.sources.thermal import is_thermal
from defect_perception.sources.xmp import xmp_tags

_TIME = re.compile(
    r"(\d{4})[-:/.](\d\d)[-:/.](\d\d)[ T](\d\d):(\d\d):(\d\d)(?:\.(\d+))? ?(Z|[-+]\d\d:?\d\d)?"
)
_SIGNS = {"N": 1, "E": 1, "S": -1, "W": -1}
_NEAR_ZERO_DEG, _MOST_PITCH_DEG, _SAME_PLACE_DEG = 5.0, 135.0, 5e-5
_MOST_HEIGHT_M = 15_000.0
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
    stamp_step_s: float
    lens: LensTags
    camera: Camera | None
    place: Geodetic | Obstacle  # Without a height.
    heights: Heights
    sigma_m: tuple[float, float] | None  # With RTK.
    rotation: Floats | Obstacle
    is_turned: bool
    is_thermal: bool
    has_two_positions: bool

    @property
    def pose(self) -> CameraPose | Obstacle:
        return self.pose_at(Level())

    def pose_at(self, level: Level) -> CameraPose | Obstacle:
        if isinstance(self.rotation, Obstacle) and self.rotation.reason in OF_THE_PICTURE:
            return self.rotation
        if isinstance(self.place, Obstacle):
            return self.place
        if self.has_two_positions:
            return Obstacle(Reason.TWO_POSITIONS)
        if isinstance(self.rotation, Obstacle):
            return self.rotation
        if not (height := level.height_of(self.heights)):
            return Obstacle(Reason.NO_HEIGHT_TAGS)
        place = self.place._replace(height=height[0])
        return CameraPose(place, self.rotation, np.zeros(3), self.sigma_m)


# These leave the direction of each pixel unknown, wherever the pose comes from.
OF_THE_PICTURE = (Reason.TURNED, Reason.DIGITAL_ZOOM)


def read_tags(picture: PictureHeader, yaw_from: str, unzoomed: Unzoomed | None = None) -> PhotoTags:
    """Whatever is missing or malformed is left out: the photo is still worth inspecting."""
    details, gps = (_directory(picture, x) for x in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo))
    first = _directory(picture, None)
    make, model = (str(first.get(tag, "")).strip("\0 ") for tag in (Base.Make, Base.Model))
    camera, xmp = f"{make} {model}".strip(), xmp_tags(picture.header)
    maker, lens = maker_of(xmp, camera), LensTags.of(camera, details)
    zoom = lens.zoom_to_apply(maker, unzoomed or {})

    place = _place(gps, xmp, maker) if picture.is_jpeg else Obstacle(Reason.NOT_A_JPEG)
    rotation = _rotation(
        xmp, maker, YAW_REFERENCE.get(model, yaw_from) if yaw_from == "auto" else yaw_from
    )
    if is_turned := picture.is_transposed or picture.flip is not None:
        rotation = Obstacle(Reason.TURNED)
    elif zoom is None:
        rotation = Obstacle(Reason.DIGITAL_ZOOM)
    flag, *stated = (
        _number(xmp.get(f"{maker.prefix}:rtk{name}")) or 0.0
        for name in ("flag", "stdlat", "stdlon", "stdhgt")
    )
    sigma_m = rtk_sigma(flag, *stated)
    twin = _place_in_xmp(xmp, maker)
    return PhotoTags(
        *_time(details, xmp),
        lens=lens,
        camera=camera_of(picture.size, lens, zoom, details, xmp) if zoom else None,
        place=place,
        heights=_heights(gps, xmp, maker, place, has_rtk=sigma_m is not None),
        sigma_m=sigma_m,
        rotation=rotation,
        is_turned=is_turned,
        is_thermal=is_thermal(picture, camera, xmp),
        has_two_positions=isinstance(place, Geodetic)
        and math.dist(place[:2], [twin[0] or place[0], twin[1] or place[1]]) > _SAME_PLACE_DEG,
    )


def _directory(picture: PictureHeader, which: int | None) -> Mapping[int, Any]:
    try:
        if which is None:
            return {x: picture.exif[x] for x in (Base.Make, Base.Model) if x in picture.exif}
        return picture.exif.get_ifd(which)
    except _MALFORMED:
        return {}


def _number(text: Any) -> float | None:
    """XMP also has fractions, such as 7/2."""
    try:
        above, _, below = str(text).partition("/")
        value = float(above) / float(below or 1)
    except _MALFORMED:
        return None
    return value if math.isfinite(value) else None


def _time(details: Mapping[int, Any], xmp: Mapping[str, str]) -> tuple[float | None, bool, float]:
    """The stamp, whether it is in UTC, and how much later the photo may have been taken."""
    tags = Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal
    text, digits, zone = (str(details.get(tag, "")).strip("\0 :") for tag in tags)
    match = _TIME.fullmatch(text) or _TIME.fullmatch(xmp.get("xmp:createdate", ""))
    if not match:
        return None, False, 1.0
    digits, zone = (match[7] or digits)[:3], match[8] or zone
    try:
        moment = datetime.strptime("".join(match.groups()[:6]) + (zone or "Z"), "%Y%m%d%H%M%S%z")
        stamp = moment.astimezone(timezone.utc).timestamp()
    except _MALFORMED:
        return None, False, 1.0
    if digits.isascii() and digits.isdecimal() and int(digits):  # Many only write 00.
        step_s = 10.0 ** -len(digits)
        return stamp + int(digits) * step_s, bool(zone), step_s
    return stamp, bool(zone), 1.0


def _place(gps: Mapping[int, Any], xmp: Mapping[str, str], maker: Maker) -> Geodetic | Obstacle:
    try:
        latitude = _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef])
        longitude = _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef])
    except _MALFORMED:
        north, east = _place_in_xmp(xmp, maker)
        if north is None or east is None:
            return Obstacle(Reason.NO_POSE_TAGS)
        latitude, longitude = north, east
    place = Geodetic(latitude, longitude, 0.0)
    return place if is_on_earth(place) else Obstacle(Reason.NO_FIX)


def _place_in_xmp(xmp: Mapping[str, str], maker: Maker) -> list[float | None]:
    """DJI misspells it on some aircraft."""
    return [
        next(
            (_number(xmp[tag]) for name in names if (tag := f"{maker.prefix}:{name}") in xmp), None
        )
        for names in (("gpslatitude", "latitude"), ("gpslongitude", "gpslongtitude", "longitude"))
    ]


def _degrees(parts: tuple[float, float, float], hemisphere: str) -> float:
    degrees, minutes, seconds = map(float, parts)
    return (degrees + minutes / 60 + seconds / 3600) * _SIGNS[hemisphere[:1].upper()]


def _heights(
    gps: Mapping[int, Any],
    xmp: Mapping[str, str],
    maker: Maker,
    place: Geodetic | Obstacle,
    has_rtk: bool,
) -> Heights:
    altitude = _number(xmp.get(maker.altitude))
    if altitude is None and (altitude := _number(gps.get(GPS.GPSAltitude))):
        altitude *= -1 if gps.get(GPS.GPSAltitudeRef) in (1, b"\x01") else 1
    datum = "ellipsoid" if has_rtk else maker.datum
    if altitude is not None and datum == "sea" and isinstance(place, Geodetic):
        altitude, datum = altitude + geoid_height(*place[:2]), "ellipsoid"
    above_takeoff, altitude = (
        height if height is not None and abs(height) < _MOST_HEIGHT_M else None
        for height in (_number(xmp.get(maker.above_takeoff)), altitude)
    )
    return Heights(above_takeoff, altitude, altitude is not None and datum == "ellipsoid")


def _rotation(xmp: Mapping[str, str], maker: Maker, yaw_from: str) -> Floats | Obstacle:
    yaw, pitch, roll, nose = (
        _number(xmp.get(tag)) for tag in (maker.yaw, maker.pitch, maker.roll, maker.flight_yaw)
    )
    yaw_from = yaw_from if maker.flight_yaw else "north"
    if yaw is None or pitch is None or (yaw_from == "nose" and nose is None):
        return Obstacle(Reason.NO_ANGLE_TAGS)
    if not (yaw or pitch or roll):
        return Obstacle(Reason.ZERO_GIMBAL)
    pitch, roll, nose = pitch - maker.level_pitch, roll or 0.0, nose or 0.0
    # Counted from the nose, the yaw stays near 0 whichever way the aircraft faces.
    is_turned = abs(math.remainder(nose, 360)) > 2 * _NEAR_ZERO_DEG
    if yaw_from == "auto" and abs(yaw) < _NEAR_ZERO_DEG and is_turned:
        return Obstacle(Reason.AMBIGUOUS_YAW)
    heading = yaw + nose * (yaw_from == "nose")
    if abs(pitch) > _MOST_PITCH_DEG or max(abs(roll), abs(heading) / 2) > 360:
        return Obstacle(Reason.IMPOSSIBLE_ANGLES)
    return rotations.from_aviation_angles(roll, pitch, heading) @ rotations.OPTICAL_TO_FLU
