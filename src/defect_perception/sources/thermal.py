"""Tells thermal photos and videos, in which the detectors can see nothing that they know."""

import re
from collections.abc import Mapping
from pathlib import PurePath

from defect_perception.pictures import PictureHeader

NOT_ANALYSED = "it is thermal, and the detectors know only colour pictures"
_FILE_NAME = re.compile(r"DJI_.*_(T|THRM)(_.*)?|IRX_.*", re.IGNORECASE)
_BAND_TAGS = ("imagesource", "camerasource", "bandname", "cameraspectrum")
_BANDS = re.compile(r"infrared|lwir|thermal", re.IGNORECASE)
_CAMERAS = re.compile(r"boson|flir systems|^dji (flir|xt ?[sr]?)$", re.IGNORECASE)
_DJI_SENSORS = ((640, 512), (1280, 1024))  # None of its colour cameras is 5:4.


def is_named_thermal(name: str) -> bool:
    return bool(_FILE_NAME.fullmatch(PurePath(name).stem))


def is_thermal(picture: PictureHeader, camera: str, xmp: Mapping[str, str]) -> bool:
    """`camera` is its Make and Model."""
    segments = getattr(picture.header, "applist", ())
    return (
        any(_BANDS.search(text) for tag, text in xmp.items() if tag.endswith(_BAND_TAGS))
        or any(data.startswith(b"FLIR\0") for _, data in segments)
        or bool(_CAMERAS.search(camera))
        or (camera.upper().startswith("DJI") and picture.size in _DJI_SENSORS)
    )
