"""A stretch of line somewhere on earth, all decided by a seed."""

from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.geometry import rotations
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.simulation.insulators import MATERIALS, random_style
from defect_perception.simulation.mesh import Mesh, joined, wire
from defect_perception.simulation.parts import Labelled
from defect_perception.simulation.terrain import Terrain
from defect_perception.simulation.towers import (
    ALUMINIUM,
    CONDUCTOR_RADIUS_M,
    STRING_DEFECTS,
    Tower,
    lattice_tower,
    sagging,
)

_SPAN_M = (60.0, 90.0)
_SAG = 0.025  # Of the span.


class Light(NamedTuple):
    sun: Floats  # Towards it.
    direct: Floats  # This and the rest are RGB.
    ambient: Floats
    sky: Floats
    haze_m: float


class Scene:
    def __init__(self, seed: int, tower_count: int, has_defects: bool = True) -> None:
        self.seed = seed
        rng = np.random.default_rng([seed, 0])
        site = Geodetic(rng.uniform(-55, 65), rng.uniform(-180, 180), rng.uniform(0, 1500))
        self.world = WorldFrame(site)
        self.line_axes = rotations.from_roll_pitch_yaw(
            0, 0, rng.uniform(0, 360)
        )  # Along, left, up.
        self.side = int(rng.choice([-1, 1]))  # The flight passes on the left, or on the right.
        self.terrain = Terrain(rng)
        self.light = _random_light(rng)
        materials = cycle(rng.permutation(list(MATERIALS)))

        self.towers: list[Tower] = []
        self.bases: list[Floats] = []
        distance = 0.0
        for index in range(tower_count):
            base = distance * self.line_axes[:, 0]
            base[2] = self.terrain.height(base)
            distance += rng.uniform(*_SPAN_M)
            style = random_style(rng, str(next(materials)))
            part, head, clamps = lattice_tower(
                rng, style, self.side, _defects(rng, index) * has_defects, index % 3 == 0
            )
            head, clamps = (points @ self.line_axes.T + base for points in (head, clamps))
            self.towers.append(Tower(part.moved(self.line_axes, base), head, clamps))
            self.bases.append(base)

    def defects(self) -> list[tuple[str, Labelled]]:
        """Each defect, with its tower's name."""
        return [
            (tower_name(index), found)
            for index, tower in enumerate(self.towers)
            for found in tower.defects
        ]

    def conductors(self, index: int) -> Mesh:
        """The spans on both sides of a tower. The line goes on beyond the last towers."""
        clamps, span = self.towers[index].clamps, _SPAN_M[0] * self.line_axes[:, 0]
        before = self.towers[index - 1].clamps if index else clamps - span
        after = self.towers[index + 1].clamps if index + 1 < len(self.towers) else clamps + span
        return joined(
            wire(
                sagging(start, end, _SAG * float(np.linalg.norm(end - start)), 24),
                CONDUCTOR_RADIUS_M,
                ALUMINIUM,
            )
            for first, second in pairwise((before, clamps, after))
            for start, end in zip(first[:, 1], second[:, 0], strict=True)
        )


def tower_name(index: int) -> str:
    return f"T{index + 1}"


def _defects(rng: np.random.Generator, index: int) -> list[str]:
    """Three or four on each tower, and all four labels on any two towers in a row."""
    debris = ["bird_nest", "foreign_object"]
    labels = [*map(str, rng.permutation(STRING_DEFECTS)), debris[index % 2]]
    if rng.random() < 0.5:
        labels.insert(1, str(rng.choice([*STRING_DEFECTS, debris[1 - index % 2]])))
    return labels


def _random_light(rng: np.random.Generator) -> Light:
    sun = rotations.from_roll_pitch_yaw(0, -rng.uniform(20, 75), rng.uniform(0, 360))[:, 0]
    clear, warmth = rng.random(), rng.uniform(0, 0.12) * np.array([1, 0, -1])
    sky = clear * np.array([0.58, 0.72, 0.92]) + (1 - clear) * rng.uniform(0.7, 0.9)
    direct = (0.25 + 0.5 * clear) * (1 + warmth)
    return Light(sun, direct, (0.8 - 0.25 * clear) * (1 - warmth / 2), sky, rng.uniform(400, 2500))
