"""A frame as the map of strings keeps it: rays in the world, and no pixels."""

import math
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING

import numpy as np

from defect_perception.arrays import Floats, lengths, unit
from defect_perception.assets.frusta import ORIGIN, ROTATION
from defect_perception.detections import Detections
from defect_perception.discs import INSULATOR, Damage, Details
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.triangulation import View
from defect_perception.inference.policies import LabelPolicy, Policies

if TYPE_CHECKING:
    from defect_perception.assets.strings.mapped_string import MappedString

_ON_A_STRING = 0.8  # In disc diameters from its axis.
_EDGE_PX = 3


class Verdict(Enum):
    REFUTED, IN_DOUBT, SURE = range(3)


@dataclass(eq=False)
class Finding:
    """What all the views come to, on one label at one place of a string."""

    string: "MappedString"
    index: int  # Of its disc.
    marks: list["Mark"]
    verdict: Verdict
    last_index: int

    @property
    def disc(self) -> int:
        """Its number, from 1 at the tower's end."""
        return 1 + (self.last_index - self.index if self.string.is_reversed else self.index)


@dataclass(eq=False)
class Mark:
    """A defect's box, or a near miss."""

    label: str
    damage: Damage | None
    policy: LabelPolicy
    score: float
    view: View
    ray: Floats  # That of `view`, once the frame's pose is corrected.
    share: float = 0.0  # How far along its string's axis it is, if it is on one.
    frames: int = 1  # A hover makes one keyframe, in which its later frames count.
    finding: Finding | None = None

    @property
    def strength(self) -> float:
        return min(1.0, self.score / max(self.policy.threshold, 1e-6))


@dataclass(eq=False)
class StringView:
    """An insulator in one frame."""

    frame: "Keyframe"
    ends: Floats  # The rays to its first and last disc; without an axis, twice that to its middle.
    width: float  # This and the next are angles.
    reach: float  # From its middle to a corner of its box.
    details: Details
    is_cut_off: bool  # By the frame's edge, or because its trace stopped short.
    marks: list[Mark] = field(default_factory=list)
    string: "MappedString | None" = None

    @property
    def is_bare(self) -> bool:
        """It was looked at closely, and is no row of discs: a pin insulator, say."""
        return self.details.unread == "no_string_found"


@dataclass(eq=False)
class Keyframe:
    frustum: Floats
    source: str
    time: float
    is_still: bool
    views: list[StringView] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)  # On a string or not.

    @property
    def origin(self) -> Floats:
        return self.frustum[ORIGIN]

    @property
    def rotation(self) -> Floats:
        return self.frustum[ROTATION].reshape(3, 3)

    def add(
        self,
        hardware: Detections,
        defects: Detections,
        views: list[View],
        camera: Camera,
        size: tuple[int, int],
        policies: Policies,
    ) -> None:
        """There is a view for each of the defects, and each becomes a mark."""
        strings = hardware[hardware.having([INSULATOR])]
        for box, details in zip(strings.boxes.astype(float), strings.all_details, strict=True):
            ends = details.axis or np.tile((box[:2] + box[2:]) / 2, 2)
            rays = camera.rays(np.reshape([*ends, *box], (4, 2)), size) @ self.rotation.T
            sides, diagonal = box[2:] - box[:2], math.dist(rays[2], rays[3])
            width = (details.diameter or sides.min()) * diagonal / math.hypot(*sides)
            is_at_the_edge = min(*box[:2], *(size - box[2:])) < _EDGE_PX
            is_cut_off = bool(details.unread) if details.axis else is_at_the_edge
            self.views.append(StringView(self, rays[:2], width, diagonal / 2, details, is_cut_off))
        rows = zip(defects.rows(), defects.all_details, views, strict=True)
        for (label, score, _), details, view in rows:
            policy = policies.of(label, details.damage)
            self.marks.append(mark := Mark(label, details.damage, policy, score, view, view.ray))
            if policy.is_on_a_disc:
                self._put_on_its_string(mark)

    def correct(self, turn: Floats, shift: Floats) -> None:
        self.frustum[ORIGIN] += shift
        self.frustum[ROTATION] = (turn @ self.rotation).ravel()
        for view in self.views:
            view.ends = view.ends @ turn.T
        for mark in self.marks:
            mark.ray = turn @ mark.ray

    def _put_on_its_string(self, mark: Mark) -> None:
        if views := [view for view in self.views if view.details.axis or view.is_bare]:
            ends = np.array([view.ends for view in views])
            misses = angle_from(mark.ray, ends) / [view.width for view in views]
            if misses.min() < _ON_A_STRING:
                mark.share = float(along_and_aside(mark.ray, ends[misses.argmin()])[0])
                views[misses.argmin()].marks.append(mark)


def along_and_aside(rays: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """Each ray's share of the way between the rays to two ends, and its angle from that line.

    `rays` is [..., 3] and `ends` is [..., 2, 3]; they broadcast.
    """
    start, line = ends[..., 0, :], ends[..., 1, :] - ends[..., 0, :]
    along = ((rays - start) * line).sum(axis=-1) / (np.square(line).sum(axis=-1) + 1e-12)
    return along, lengths(rays - unit(start + along[..., None] * line))


def angle_from(rays: Floats, ends: Floats) -> Floats:
    """As above, but from the piece of the line that lies between the ends."""
    along, aside = along_and_aside(rays, ends)
    beyond = (np.abs(along - 0.5) - 0.5).clip(min=0) * lengths(ends[..., 1, :] - ends[..., 0, :])
    return np.hypot(aside, beyond)
