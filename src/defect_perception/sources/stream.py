"""A camera's RTSP stream, which is opened again whenever it stalls or ends."""

import math
import os
import threading
import time
from collections.abc import Callable

import cv2
import numpy as np

from defect_perception.clocks import BootClock
from defect_perception.errors import without_passwords
from defect_perception.frame import Pixels

_OPEN_MS, _STALL_MS, _RETRY_S = 4000, 2000, 0.5
_MOST_LAG_S = 0.4
_CATCHING_UP_S = 0.3  # The frames that queued while FFmpeg probed the stream are old.
# A decoder that joins between key frames starts from this grey, and OpenCV 4.8 passes that on.
_BLANK_LEVELS, _MOST_BLANK_SHARE = (125, 135), 0.1
_FRAME_TYPE, _KEY_FRAME = 69, ord("I")  # cv2.CAP_PROP_FRAME_TYPE, which OpenCV 4.5 lacks.


class Stream:
    def __init__(self, address: str, deliver: Callable[[Pixels, float], None]) -> None:
        """`deliver` gets each frame and its age in seconds, on the stream's own thread."""
        self.name = without_passwords(address)
        self.problem = f"connecting to {self.name}"
        self._address, self._deliver = address, deliver
        # FFmpeg's and OpenCV's own messages may quote the address.
        os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
        os.environ["OPENCV_LOG_LEVEL"] = "SILENT"
        # UDP would smear frames after a lost packet, and the decoder's threads would delay them.
        os.environ.setdefault(
            "OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp|analyzeduration;200000"
        )
        os.environ.setdefault("OPENCV_FFMPEG_THREADS", "1")
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        timeouts = [
            cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
            _OPEN_MS,
            cv2.CAP_PROP_READ_TIMEOUT_MSEC,
            _STALL_MS,
        ]
        while not self._stop.is_set():
            capture = cv2.VideoCapture(self._address, cv2.CAP_FFMPEG, timeouts)
            if capture.isOpened():
                self.problem = f"{self.name} has stalled or ended"
                self._read(capture)
            else:
                self.problem = f"cannot open {self.name}: check the camera, address and password"
            capture.release()
            self._stop.wait(_RETRY_S)

    def _read(self, capture: cv2.VideoCapture) -> None:
        """The camera's own time of each frame takes the network's jitter out of its age."""
        clock, opened, least_delay = BootClock(), time.monotonic(), math.inf
        kept_up_at, is_whole = opened, False
        while not self._stop.is_set() and capture.grab():
            arrival = time.monotonic()
            is_whole = is_whole or _is_whole(capture)
            taken = clock.stamp(at_ms := round(capture.get(cv2.CAP_PROP_POS_MSEC)), arrival)
            least_delay = min(least_delay, delay := arrival - at_ms / 1000)
            if at_ms and delay - least_delay > _MOST_LAG_S:  # Such frames would get wrong poses.
                self.problem = (
                    f"{self.name} comes faster than it is decoded; lower its size or rate"
                )
                if arrival - kept_up_at > _STALL_MS / 1000:
                    return
                continue
            kept_up_at = arrival
            if not is_whole:
                self.problem = f"{self.name} has sent no key frame yet"
            elif arrival - opened > _CATCHING_UP_S:
                self.problem = f"{self.name} has stalled or ended"
                is_read, pixels = capture.retrieve()
                if is_read:
                    self._deliver(pixels, time.monotonic() - taken)


def _is_whole(capture: cv2.VideoCapture) -> bool:
    """Some cameras send no key frames, but renew the picture a stripe at a time."""
    if capture.get(_FRAME_TYPE) == _KEY_FRAME:
        return True
    is_read, pixels = capture.retrieve()
    if not is_read:
        return False
    low, high = ((level,) * 3 for level in _BLANK_LEVELS)
    is_blank = cv2.inRange(pixels, np.array(low), np.array(high))
    return cv2.countNonZero(is_blank) < _MOST_BLANK_SHARE * is_blank.size
