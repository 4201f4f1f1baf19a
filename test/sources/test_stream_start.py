"""OpenCV 4.8 passes on the grey frames before the first key frame. Later ones drop them."""

import itertools
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from defect_perception.sources import stream

SCENE = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
GREY = np.vstack([SCENE[:16], np.full((32, 64, 3), 130, np.uint8)])  # With what has moved since.


class OldCapture:
    def __init__(self, frames):
        self._frames = iter(frames)

    def isOpened(self):
        return True

    def grab(self):
        self._kind, self._pixels = next(self._frames)
        return True

    def get(self, name):
        return ord(self._kind) if name == cv2.CAP_PROP_FRAME_TYPE else 0

    def retrieve(self):
        return True, self._pixels

    def release(self):
        pass


@pytest.mark.parametrize(("kind", "first"), [("I", SCENE), ("P", SCENE), ("I", GREY - 1)])
def test_nothing_is_delivered_before_the_first_whole_frame(monkeypatch, kind, first):
    frames = itertools.chain([("P", GREY)] * 40, [(kind, first)], itertools.repeat(("P", SCENE)))
    ticks, delivered, has_one = itertools.count(step=0.04), [], threading.Event()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: OldCapture(frames))
    monkeypatch.setattr(stream, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr(stream.os, "environ", {})
    camera = stream.Stream(
        "rtsp://127.0.0.1/main", lambda x, _: (delivered.append(x), has_one.set())
    )
    assert has_one.wait(20)
    camera.close()
    assert delivered[0] is first
