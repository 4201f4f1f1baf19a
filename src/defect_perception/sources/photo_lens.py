"""The calibration that a photo's tags give."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from PIL.ExifTags import Base

from defect_perception.calibration.lens_file import checked_camera
from defect_perception.geometry.camera import Camera
from defect_perception.sources.makers import Maker

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_UNZOOMED = 1.05
_WIDEST_MM, _USUAL_MM = 18.0, 24.0  # Of the lenses on aircraft, as 35 mm equivalents.
_SMALLEST_SENSOR = 7.5  # Its crop factor.
_SAME_LENS = 0.15
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}  # EXIF's FocalPlaneResolutionUnit.
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError)

# The 35 mm equivalent of a lens without digital zoom, by the camera and its true focal length.
Unzoomed = Mapping[tuple[str, float], float]


class LensTags(NamedTuple):
    """A length that is not given is 0."""

    camera: str
    true_mm: float
    tagged_mm: float  # The 35 mm equivalent.
    zoom: float

    @classmethod
    def of(cls, camera: str, details: Mapping[int, Any]) -> "LensTags":
        tags = Base.FocalLength, Base.FocalLengthIn35mmFilm, Base.DigitalZoomRatio
        return cls(camera, *(_positive(details.get(tag)) for tag in tags))

    @property
    def is_zoomed(self) -> bool:
        return self.zoom > _UNZOOMED

    def zoom_to_apply(self, maker: Maker, unzoomed: Unzoomed) -> float | None:
        """Some cameras count their digital zoom in `tagged_mm`, and some do not. None if there is
        no telling.
        """
        if not self.is_zoomed:
            return 1.0
        if not self.tagged_mm:
            return self.zoom
        plain_mm = unzoomed.get((self.camera, self.true_mm))
        if plain_mm and (self.true_mm or self.tagged_mm == plain_mm):
            return plain_mm * self.zoom / self.tagged_mm
        without_mm = self.tagged_mm / self.zoom
        if without_mm < _WIDEST_MM:
            return self.zoom
        if self.true_mm and self.tagged_mm / self.true_mm > _SMALLEST_SENSOR:
            return 1.0
        return self.zoom if maker.crops_to_zoom and abs(without_mm - _USUAL_MM) > 0.5 else None


def equivalent_camera(size: tuple[int, int], equivalent_mm: float) -> Camera | None:
    if not 1 < equivalent_mm < 10_000:
        return None
    # The equivalent focal length is for the whole sensor's diagonal. A 16:9 picture is the full
    # width of a sensor that is taller, on most drones 4:3.
    long, short = max(size), min(size)
    diagonal = math.hypot(long, long * 3 / 4 if long / short > 1.6 else short)
    return Camera.pinhole(size, equivalent_mm / _FULL_FRAME_DIAGONAL_MM * diagonal)


def camera_of(
    size: tuple[int, int],
    lens: LensTags,
    zoom: float,
    details: Mapping[int, Any],
    xmp: Mapping[str, str],
) -> Camera | None:
    """The factory's calibration if there is one, and otherwise the nominal focal length."""
    tagged = [_positive(details.get(tag)) for tag in (Base.ExifImageWidth, Base.ExifImageHeight)]
    # An editor may keep the tags of the whole photo, whose shape then differs.
    if all(tagged) and abs(max(tagged) / min(tagged) * min(size) / max(size) - 1) > 0.02:
        return None
    nominal = equivalent_camera(size, lens.tagged_mm * zoom)
    nominal = nominal or _by_pixel_pitch(size, lens.true_mm * zoom, max(tagged), details)
    if not lens.is_zoomed:
        for read in (_djis_calibration, _skydios_calibration):
            with suppress(*_MALFORMED):
                own = read(size, max(tagged) or max(size), xmp).resized(size)
                # Some write one lens's figures into the photos of each.
                if not nominal or abs(own.matrix[0, 0] / nominal.matrix[0, 0] - 1) < _SAME_LENS:
                    return own
    return nominal


def _djis_calibration(size: tuple[int, int], width: float, xmp: Mapping[str, str]) -> Camera:
    """DewarpData is a date; fx, fy, the centre's offset from the middle, k1, k2, p1, p2 and k3."""
    width = 2 * float(xmp.get("drone-dji:calibratedopticalcenterx", 0)) or width
    whole = round(width), round(width * size[1] / size[0])
    if float(xmp.get("drone-dji:dewarpflag", 1)):  # The camera has taken the distortion out.
        fx = fy = float(xmp["drone-dji:calibratedfocallength"])
        x, y, *distortion = [0.0] * 7
    else:
        numbers = xmp["drone-dji:dewarpdata"].rpartition(";")[2].split(",")
        fx, fy, x, y, *distortion = map(float, numbers)
    matrix = [fx, 0, (whole[0] - 1) / 2 + x, 0, fy, (whole[1] - 1) / 2 + y, 0, 0, 1]
    return checked_camera(whole, matrix, "plumb_bob", distortion)


def _skydios_calibration(size: tuple[int, int], width: float, xmp: Mapping[str, str]) -> Camera:
    (fx, fy), (x, y) = (
        [float(xmp[f"drone-skydio:calibrated{name}/drone-skydio:{axis}"]) for axis in "xy"]
        for name in ("focallength", "opticalcenter")
    )
    whole = round(width), round(width * size[1] / size[0])
    if not np.allclose(np.divide((x, y), whole), 0.5, atol=0.05):
        raise ValueError("it is for another size")
    return checked_camera(whole, [fx, 0, x, 0, fy, y, 0, 0, 1], "plumb_bob", [0.0] * 5)


def _by_pixel_pitch(
    size: tuple[int, int], true_mm: float, width: float, details: Mapping[int, Any]
) -> Camera | None:
    unit_mm = _MM_PER_UNIT.get(round(_positive(details.get(Base.FocalPlaneResolutionUnit))), 25.4)
    focal_px = true_mm * _positive(details.get(Base.FocalPlaneXResolution)) / unit_mm
    widths = focal_px / (width or max(size))
    return Camera.pinhole(size, widths * max(size)) if 0.3 < widths < 100 else None


def _positive(value: Any) -> float:
    with suppress(*_MALFORMED):
        if 0 < float(value) < math.inf:
            return float(value)
    return 0.0
