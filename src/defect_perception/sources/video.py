"""A video file, which has no poses."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import cv2

from defect_perception.errors import InputError
from defect_perception.files import version_of
from defect_perception.frame import Frame
from defect_perception.pictures import ArrayPicture
from defect_perception.sources.source import Skipped, Source

# Some containers only estimate their number of frames, from their length.
_MAY_LACK_S, _MAY_LACK_SHARE = 1.0, 0.1


def video_source(path: Path) -> Source:
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    if not capture.isOpened():
        raise InputError(f"{path} is not a photo, a rosbag2 or a video that can be read")
    count = max(0, round(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
    return Source([path], count or None, _frames(capture, path, count))


def _frames(capture: cv2.VideoCapture, path: Path, count: int) -> Iterator[Frame | Skipped]:
    name, version = path.name, version_of(path)
    stamp, length_s = 0.0, count / (capture.get(cv2.CAP_PROP_FPS) or math.inf)
    try:
        for index in itertools.count():
            is_read, pixels = capture.read()
            if not is_read:
                break
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield Frame(
                ArrayPicture(pixels), f"{name}#{index}", stamp, stamp_is_utc=False, version=version
            )
        ends_early = stamp < length_s - min(_MAY_LACK_S, _MAY_LACK_SHARE * length_s)
        if not index or (index < count and ends_early):
            yield Skipped(f"{name}#{index}", f"the video breaks off here, of {count} frames")
    finally:
        capture.release()
