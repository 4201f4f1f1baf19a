"""What a label file says of a photo, before it is checked against that photo."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from defect_perception.errors import InputError
from defect_perception.files import MOST_LABEL_MB, read_bytes

_SHOWN_PROBLEMS = 20


class Shape(NamedTuple):
    name: object  # JSON may give a number, or null.
    box: Sequence[float]  # x1, y1, x2, y2
    where: str  # File and line.


@dataclass
class Entry:
    photo: Path
    where: str
    shapes: list[Shape] = field(default_factory=list)
    split: str | None = None
    size: tuple[float, float] | None = None  # Of the photo, as the labelling tool saw it.
    is_relative: bool = False  # The boxes are shares of the photo's sides.


class Problems:
    """Gathers every fault, so that the user can mend them all in one go."""

    def __init__(self) -> None:
        self._found: list[str] = []

    @contextmanager
    def at(self, where: object) -> Iterator[None]:
        """A fault ends the block, and is noted."""
        try:
            yield
        except KeyError as error:
            self._found.append(f"{where}: it lacks {error}")
        except UnicodeError:
            self._found.append(f"{where}: it is not UTF-8 text; save it as UTF-8")
        except (InputError, OSError, ValueError, TypeError, AttributeError, SyntaxError) as error:
            self._found.append(f"{where}: {error}")

    def raise_any(self) -> None:
        if count := len(self._found):
            more = [f"and {count - _SHOWN_PROBLEMS} more"] * (count > _SHOWN_PROBLEMS)
            lines = ["the labels need mending:", *self._found[:_SHOWN_PROBLEMS], *more]
            raise InputError("\n  ".join(lines))


def box_around(coordinates: Sequence[float]) -> list[float]:
    """For a polygon, as x, y, x, y and so on."""
    if len(coordinates) < 4 or len(coordinates) % 2:
        raise ValueError(f"a polygon needs pairs of coordinates, not {len(coordinates)} numbers")
    points = np.array(coordinates, float).reshape(-1, 2)
    return [*points.min(axis=0), *points.max(axis=0)]


def turned(box: Sequence[float], degrees: float) -> list[float]:
    """The upright box around one that CVAT lets the user turn about its centre."""
    corners = np.reshape(box, (2, 2))
    cos, sin = np.abs([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    half = np.array([[cos, sin], [sin, cos]]) @ (corners[1] - corners[0]) / 2
    return [*(corners.mean(axis=0) - half), *(corners.mean(axis=0) + half)]


def read_lines(path: Path) -> list[str]:
    return [
        line.strip() for line in read_bytes(path, MOST_LABEL_MB).decode("utf-8-sig").splitlines()
    ]
