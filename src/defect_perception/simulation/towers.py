"""A lattice tower with two circuits. In its own frame x runs along the line and z is up."""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats, unit
from defect_perception.simulation.debris import bird_nest, foreign_object
from defect_perception.simulation.insulators import StringStyle, insulator_string
from defect_perception.simulation.mesh import UP, Mesh, axes_along, joined, rods, wire
from defect_perception.simulation.parts import Labelled, Part, assembled

TWIN_SPACING_M = 1.5
STRING_DEFECTS = ("broken_insulator", "flashover")
CONDUCTOR_RADIUS_M, ALUMINIUM = 0.014, (0.62, 0.63, 0.65)
_ALONG = np.array([1.0, 0.0, 0.0])
_WAIST_M, _ARM_SPACING_M, _ARM_DEPTH_M, _PEAK_M = 0.55, 3.0, 0.8, 2.2
_LINK_M = 0.22
_RUST = np.array([0.26, 0.19, 0.17])
# One circuit's three phases: metres out from the middle, and cross-arms up from the lower one.
_PHASES = ((4.2, 0), (2.1, 0), (3.0, 1))


class Tower(NamedTuple):
    part: Part
    head: Floats  # The middle of the strings that the flight inspects.
    clamps: Floats  # [wires, 2, 3]: where each arrives and where it leaves.

    @property
    def defects(self) -> list[Labelled]:
        return [found for found in self.part.objects if found.label != "insulator"]


def lattice_tower(
    rng: np.random.Generator, style: StringStyle, side: int, defects: Sequence[str], twins: bool
) -> Tower:
    """The defects go on the circuit at `side`. With `twins`, the first two are on one phase."""
    height = rng.uniform(17, 28)
    steel = np.array([0.6, 0.61, 0.62]) * rng.uniform(0.6, 1.2) + rng.uniform(0, 0.05) * _ALONG
    if rng.random() < 0.3:
        steel = _RUST * rng.uniform(0.5, 1.5)
    is_tension = not twins and rng.random() < 0.35
    parts = [Part(_steelwork(height, steel))]

    on_strings = [label for label in defects if label in STRING_DEFECTS]
    places = [(int(phase), int(rng.choice([-1, 1]))) for phase in rng.permutation(len(_PHASES))]
    if twins:
        places.insert(1, (places[0][0], -places[0][1]))
    damage = dict(zip(places, on_strings, strict=False))

    clamps = []
    for circuit, (phase, (reach, arm)) in product((side, -side), enumerate(_PHASES)):
        hanger = np.array([0, circuit * reach, height + arm * _ARM_SPACING_M])
        ends = []
        for way in (-1, 1):
            top = hanger + way * _ALONG * (0.3 if is_tension else TWIN_SPACING_M / 2)
            down = unit(way * _ALONG - 0.18 * UP) if is_tension else -UP
            bottom = top + down * (style.length + _LINK_M)
            defect = damage.get((phase, way)) if circuit == side else None
            parts.append(insulator_string(rng, style, defect).moved(axes_along(-down), bottom))
            ends.append(bottom + down * _LINK_M / 2)
            links = [(top, top + down * _LINK_M), (bottom, ends[-1])]
            parts.append(
                Part(joined([rods(links, 0.02, steel), rods([(hanger, top)], 0.04, steel)]))
            )
        jumper = sagging(ends[0], ends[1], 1.1 * is_tension, 10)
        parts.append(Part(wire(jumper, CONDUCTOR_RADIUS_M, ALUMINIUM)))
        clamps.append(ends)
    peak = UP * (height + _ARM_SPACING_M + _PEAK_M)

    if "bird_nest" in defects:
        reach, arm = _PHASES[rng.choice([0, 2])]
        out = rng.uniform(0.15, 0.7)  # The share of the way along the cross-arm's top.
        z = height + arm * _ARM_SPACING_M + (1 - out) * _ARM_DEPTH_M
        perch = [0, side * (_WAIST_M + out * (reach - _WAIST_M)), z]
        parts.append(bird_nest(rng).moved(np.eye(3), np.array(perch)))
    if "foreign_object" in defects:
        way = rng.choice([-1, 1])
        clamp = clamps[rng.integers(len(_PHASES))][(way + 1) // 2]
        distance = rng.uniform(0.7, 1.2) + 0.6 * (not is_tension)
        parts.append(
            foreign_object(rng).moved(np.eye(3), clamp + distance * (way * _ALONG - 0.1 * UP))
        )
    head = np.array([0, side * 3.0, height + 0.5])
    return Tower(assembled(parts), head, np.array([*clamps, (peak, peak)]))


def sagging(start: Floats, end: Floats, sag: float, pieces: int) -> Floats:
    share = np.linspace(0, 1, pieces + 1)[:, None]
    return start + (end - start) * share - UP * 4 * sag * share * (1 - share)


def _steelwork(height: float, colour: Floats) -> Mesh:
    top = height + _ARM_SPACING_M + _ARM_DEPTH_M
    levels = [*(height * (1 - np.linspace(1, 0, 9) ** 1.4)), *np.linspace(height, top, 4)[1:]]
    corners = np.array([(1, 1, 0), (-1, 1, 0), (-1, -1, 0), (1, -1, 0)])
    rings = [corners * (_WAIST_M + 0.09 * max(0, height - z)) + z * UP for z in levels]
    rings[0] = rings[0] - 3 * UP  # Into the ground, wherever that slopes.
    chords = [(corner, (top - _ARM_DEPTH_M + _PEAK_M) * UP) for corner in rings[-1]]
    braces = []
    for (low, high), i in product(pairwise(rings), range(4)):
        chords.append((low[i], high[i]))
        braces += [(low[i], high[i - 1]), (low[i - 1], high[i]), (high[i], high[i - 1])]
    for side, way, (reach, arm) in product((-1, 1), (-1, 1), (_PHASES[0], _PHASES[2])):
        root = np.array([way * _WAIST_M, side * _WAIST_M, height + arm * _ARM_SPACING_M])
        tip = np.array([0, side * reach, root[2]])
        lower, upper = np.linspace(root, tip, 5), np.linspace(root + _ARM_DEPTH_M * UP, tip, 5)
        chords += [(lower[0], tip), (upper[0], tip)]
        for i in range(3):
            braces += [(lower[i + 1], upper[i]), (lower[i], lower[i + 1] * (-1, 1, 1))]
    return joined([rods(chords, 0.05, colour), rods(braces, 0.025, colour)])
