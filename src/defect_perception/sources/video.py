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

# Some containers only estimate their number of frames, or count those that a trim has hidden.
_MAY_LACK_S, _MAY_LACK_SHARE = 1.0, 0.1


def video_source(path: Path) -> Source:
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    if not capture.isOpened():
        raise InputError(f"{path} is not a photo, a rosbag2 or a video that can be read")
    count = max(0, round(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
    notes: list[str] = []
    return Source([path], count or None, _frames(capture, path, count, notes), notes)


def _frames(
    capture: cv2.VideoCapture, path: Path, count: int, notes: list[str]
) -> Iterator[Frame | Skipped]:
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
        if index < max(1, (1 - _MAY_LACK_SHARE) * count):
            yield Skipped(f"{name}#{index}", f"the video breaks off here, of {count} frames")
        elif index < count and stamp < length_s - _MAY_LACK_S:
            notes.append(
                f"{name} ends at {stamp:.0f} s of {length_s:.0f}: it was trimmed or cut off"
            )
    finally:
        capture.release()
