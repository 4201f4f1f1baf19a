"""Where each string runs in a photo, which a box does not say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError, model_validator

from defect_perception.arrays import Floats, lengths
from defect_perception.discs import DiscState
from defect_perception.errors import InputError, describe_invalid
from defect_perception.files import MOST_LABEL_MB, read_bytes

Kind = Literal["glass", "porcelain", "composite", "pin", "unknown"]
_LETTERS = {state.name[0].lower(): state for state in DiscState}
_SMOOTH_POINTS, _LINE_POINTS = 9, 40


@dataclass(frozen=True, eq=False)
class StringLabel:
    course: Floats  # [N, 2]: along its centre line, from the first disc to the last.
    diameter: float  # Of a disc.
    kind: Kind = "unknown"
    states: tuple[DiscState, ...] = ()  # If given, the course has a point for each disc.
    count: int | None = None  # Of its discs, if it is wholly in view and they were counted.

    @cached_property
    def direction(self) -> Floats:
        chord = self.course[-1] - self.course[0]
        return np.asarray(chord / max(np.hypot(*chord), 1e-6))

    @cached_property
    def pitch(self) -> float | None:
        return float(np.median(lengths(np.diff(self.course, axis=0)))) if self.states else None

    def moved(self, view: Floats, shift: Floats) -> "StringLabel":
        stretch = abs(np.linalg.det(view)) / np.hypot(*view @ self.direction)
        return replace(
            self, course=self.course @ view.T + shift, diameter=float(self.diameter * stretch)
        )

    def centre_line(self) -> Floats:
        along = np.linspace(0, len(self.course) - 1, _LINE_POINTS)
        return np.column_stack([np.interp(along, range(len(x)), x) for x in self.course.T])

    def outline(self) -> Floats:
        """Points on both its sides, and on the bulge of the disc at each end."""
        line, forward = self.centre_line(), self.direction * self.diameter
        aside = forward[::-1] * (-0.5, 0.5)
        ends = [line[0] - 0.3 * forward, line[-1] + 0.3 * forward]
        return np.vstack([line + aside, line - aside, *ends])


class _Stored(BaseModel):
    course: list[tuple[FiniteFloat, FiniteFloat]] = Field(min_length=2)
    diameter: Annotated[FiniteFloat, Field(gt=0)]
    kind: Kind = "unknown"
    count: int | None = None
    states: str = Field(default="", pattern=f"^[{''.join(_LETTERS)}]*$")

    @model_validator(mode="after")
    def _is_coherent(self) -> "_Stored":
        if len(self.states) not in (0, len(self.course)):
            raise ValueError("states needs one letter for each point of the course")
        if not np.diff(self.course, axis=0).any(axis=1).all():
            raise ValueError("the course repeats a point")
        return self

    def label(self) -> StringLabel:
        course = np.array(self.course)
        if len(course) == 3 and not self.states:  # Two ends and a middle stand for a sagging line.
            along = np.append(0, lengths(np.diff(course, axis=0)).cumsum())
            powers = np.vander(np.linspace(0, along[-1], _SMOOTH_POINTS), 3)
            course = powers @ np.polyfit(along, course, 2)
        states = tuple(_LETTERS[letter] for letter in self.states)
        return StringLabel(course, self.diameter, self.kind, states, self.count)


def read_strings(path: Path) -> dict[str, tuple[StringLabel, ...]]:
    """By the name of each photo."""
    try:
        text = read_bytes(path, MOST_LABEL_MB).decode("utf-8-sig")
        stored = TypeAdapter(dict[str, list[_Stored]]).validate_json(text)
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error)}") from error
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    return {name: tuple(each.label() for each in strings) for name, strings in stored.items()}


def owners(strings: tuple[StringLabel, ...], boxes: NDArray[np.floating]) -> list[int]:
    """For each string, the smallest box that holds most of it, or -1."""
    areas, found = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), []
    for string in strings:
        points, slack = string.course[:, None], string.diameter / 2
        inside = ((boxes[:, :2] - slack <= points) & (points <= boxes[:, 2:] + slack)).all(axis=2)
        holds = inside.mean(axis=0) > 0.8
        found.append(int(np.where(holds, areas, np.inf).argmin()) if holds.any() else -1)
    return found


def box_in_view(strings: Sequence[StringLabel], size: Sequence[int]) -> list[float] | None:
    """Around what a picture of this size shows of them, unless that is only a corner."""
    points = np.vstack([string.outline() for string in strings])
    points = points[((points >= 0) & (points <= size)).all(axis=1)]
    if len(points) < 2:
        return None
    sides, diameter = np.ptp(points, axis=0), strings[0].diameter
    is_enough = sides.min() > max(0.4 * diameter, 2) and sides.max() > diameter
    return [*points.min(axis=0), *points.max(axis=0)] if is_enough else None
