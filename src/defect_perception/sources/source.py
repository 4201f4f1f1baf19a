"""What every recorded input offers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from defect_perception.frame import Frame
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.readings import Reading


class Skipped(NamedTuple):
    source: str
    reason: str
    place: Geodetic | None = None  # Where a photo was taken, if its tags still tell.
    is_a_photo: bool = True  # The neighbours of a stream's frame show much the same.


Event = Frame | Reading | Skipped | None


class Source(NamedTuple):
    files: list[Path]
    frame_count: int | None
    events: Iterator[Event]
    notes: Sequence[str] = ()
    identity: str = ""  # What tells it from another input whose files look the same.
