"""What `inspect` has found in each frame so far, so that running it again does only the rest."""

import hashlib
import json
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from defect_perception.assets.image_quality import ImageQuality
from defect_perception.detections import Detections
from defect_perception.discs import Details, DiscState
from defect_perception.frame import Frame
from defect_perception.pipeline.pipeline import Analysis

_FILE = ".progress.sqlite"
_COMMIT_EVERY_S = 1.0


class DetectionCache:
    """It only saves time, so a damaged file is replaced, or else done without."""

    def __init__(self, folder: Path, method: str, labels: tuple[str, ...]) -> None:
        """`method` names all that decides a frame's analysis besides its pixels."""
        self.reused = 0
        self._method, self._labels = method, labels
        self._committed_at = time.monotonic()
        try:
            self._db = _opened(folder / _FILE)
        except sqlite3.Error:
            try:
                (folder / _FILE).unlink()
                self._db = _opened(folder / _FILE)
            except (OSError, sqlite3.Error):
                self._db = sqlite3.connect(":memory:")  # It has no table, and so keeps nothing.

    def known(self, frame: Frame) -> Analysis | None:
        with suppress(sqlite3.Error, ValueError):
            for (text,) in self._db.execute(
                "SELECT json FROM frames WHERE key = ?", [self._key(frame)]
            ):
                found, quality, near_misses = json.loads(text)
                self.reused += 1
                faint = near_misses and self._detections(*near_misses)
                return Analysis(self._detections(*found), quality and ImageQuality(*quality), faint)
        return None

    def add(self, frame: Frame, analysis: Analysis) -> None:
        found, quality, near_misses, depth = analysis
        if depth is not None:  # It would have to be made again anyway.
            return
        parts = _lists(found), quality, _lists(near_misses) if near_misses else None
        row = self._key(frame), json.dumps(parts)
        with suppress(sqlite3.Error):
            self._db.execute("INSERT OR IGNORE INTO frames VALUES (?, ?)", row)
            if time.monotonic() - self._committed_at > _COMMIT_EVERY_S:
                self._db.commit()
                self._committed_at = time.monotonic()

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.commit()
        self._db.close()

    def _detections(self, boxes: Any, scores: Any, labels: Any, details: Any) -> Detections:
        return Detections(
            np.array(boxes, np.float32).reshape(-1, 4),
            np.array(scores, np.float32),
            np.array(labels, np.intp),
            self._labels,
            tuple(
                Details(tuple(axis), tuple(map(DiscState, states)), *rest)
                for axis, states, *rest in details
            ),
        )

    def _key(self, frame: Frame) -> bytes:
        return hashlib.sha256(ascii((self._method, frame.source, frame.version)).encode()).digest()


def _lists(found: Detections) -> list[Any]:
    return [found.boxes.tolist(), found.scores.tolist(), found.labels.tolist(), found.details]


def _opened(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path)
    db.execute("PRAGMA synchronous = OFF")
    db.execute("CREATE TABLE IF NOT EXISTS frames (key BLOB PRIMARY KEY, json TEXT)")
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise sqlite3.DatabaseError(f"{path} is damaged")
    return db
