"""What every recorded input offers."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from defect_perception.frame import Frame
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.readings import Reading
from defect_perception.inspection.alert import iso_time


class Skipped(NamedTuple):
    source: str
    reason: str
    place: Geodetic | None = None  # Where a photo was taken, if its tags still tell.
    is_a_photo: bool = True  # The neighbours of a stream's frame show much the same.
    is_thermal: bool = False  # It is sound but not analysed, and says nothing about coverage.


class Moment(NamedTuple):
    """When a picture was taken, by the camera's clock."""

    stamp: float
    step_s: float  # It may be this much later.
    place: Geodetic | None  # By the camera's own GPS.


Event = Frame | Reading | Skipped | None


class Source(NamedTuple):
    files: list[Path]
    frame_count: int | None
    events: Iterator[Event]
    notes: Sequence[str] = ()
    identity: str = ""  # What tells it from another input whose files look the same.
    contents: Sequence[str] = ()  # Each of its parts, and what will be done with it.
    moments: Mapping[str, Sequence[Moment]] = {}  # Of each video by its name, and of the photos.
    camera_topic: str = ""  # In a bag.


def period_of(stamps: Sequence[float | None]) -> str:
    """To follow the name of what was taken then."""
    known = sorted(filter(None, stamps))
    ends = dict.fromkeys(iso_time(x)[:19].replace("T", " ") for x in known[:1] + known[-1:])
    return f", taken {' to '.join(ends)}" if ends else ""
