"""Insulator strings of a 110 kV line at their true size, sound or damaged, along the z axis."""

from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.discs import DiscState
from defect_perception.simulation.mesh import UP, Mesh, joined, lathe
from defect_perception.simulation.parts import DiscRow, Labelled, Part

MATERIALS = {
    "porcelain": [(0.36, 0.16, 0.10), (0.52, 0.25, 0.12), (0.85, 0.85, 0.82), (0.58, 0.63, 0.68)],
    "glass": [(0.36, 0.62, 0.58), (0.48, 0.70, 0.74), (0.28, 0.52, 0.47)],
    "composite": [(0.58, 0.18, 0.14), (0.55, 0.57, 0.60)],
}
_PITCH = 0.146  # A standard cap-and-pin disc is 255 mm across and 146 mm from the next.
_DISC = [
    (0.012, 0.0),
    (0.05, 0.035),
    (0.11, 0.02),
    (0.1275, 0.03),
    (0.12, 0.052),
    (0.09, 0.07),
    (0.045, 0.085),
]
_RIM_HEIGHT = 0.045
# Glass is dark where the eye looks through much of it, and its rim catches the light.
_GLASS_SHADES = np.array([0.55, 0.7, 1.1, 1.3, 1.15, 0.9, 0.6])
_CAP = [(0.012, -0.01), (0.012, 0.05), (0.046, 0.06), (0.044, 0.12), (0.025, 0.146)]
# A composite insulator has large and small sheds in turn, a pair for each half pitch.
_SHEDS = [(0.016, 0.0), (0.085, 0.003), (0.08, 0.012), (0.016, 0.028), (0.06, 0.04), (0.016, 0.062)]
_CORE = [(0.016, 0.0), (0.016, _PITCH)]
_STEEL = (0.5, 0.5, 0.5)
_SOOT, _ASH = np.array([0.05, 0.04, 0.035]), np.array([0.95, 0.9, 0.75])
_STATES = {
    None: DiscState.SOUND,
    "broken_insulator": DiscState.MISSING,
    "flashover": DiscState.FLASHED,
}


class StringStyle(NamedTuple):
    material: str
    colour: Floats
    units: int

    @property
    def length(self) -> float:
        return self.units * _PITCH


def random_style(rng: np.random.Generator, material: str) -> StringStyle:
    colour = rng.choice(MATERIALS[material]) * rng.uniform(0.85, 1.12) + rng.normal(0, 0.015, 3)
    return StringStyle(material, colour.clip(0, 1), int(rng.integers(8, 11)))


def insulator_string(rng: np.random.Generator, style: StringStyle, defect: str | None) -> Part:
    """A broken string lacks the shell of one or two units. A flashover scorches two or three."""
    count = int(rng.integers(1, 3)) + (defect == "flashover")
    first = int(rng.integers(1, style.units - count))
    is_composite = style.material == "composite"
    meshes, states = [], []
    for unit in range(style.units):
        damage = defect if first <= unit < first + count else None
        lift = np.array([0.0, unit * _PITCH])
        fitting = (_CORE, style.colour) if is_composite else (_CAP, _STEEL)
        meshes.append(lathe(lift + fitting[0], fitting[1], 0.2, sides=8))
        profile = np.array([*_SHEDS, *np.add(_SHEDS, (0, _PITCH / 2))] if is_composite else _DISC)
        colour = style.colour * rng.uniform(0.93, 1.05)
        if damage == "broken_insulator":
            profile[:, 0] = profile[:, 0].clip(max=profile[:, 0].max() * rng.uniform(0.25, 0.42))
        is_torn = is_composite and damage == "broken_insulator"  # It has no disc to lose.
        states.append(DiscState.CHIPPED if is_torn else _STATES[damage])
        if style.material == "glass":
            if damage == "broken_insulator":
                continue  # Toughened glass shatters whole, and leaves the bare cap and pin.
            colour = colour * _GLASS_SHADES[:, None, None]
        shell = lathe(lift + profile, colour, 0.1 if is_composite else 0.6)
        meshes.append(_scorched(rng, shell) if damage == "flashover" else shell)

    radius = max(r for r, _ in (_SHEDS if is_composite else _DISC)) + 0.015
    centres = np.outer(np.arange(style.units) * _PITCH + _RIM_HEIGHT, UP)
    discs = DiscRow(centres, 2 * (radius - 0.015), style.material, tuple(states))
    objects = [Labelled("insulator", _cylinder(radius, 0, style.length), discs)]
    if defect:
        span = first * _PITCH - 0.07, (first + count) * _PITCH + 0.03
        objects.append(Labelled(defect, _cylinder(max(radius, 0.13), *span)))
    return Part(joined(meshes), tuple(objects))


def _scorched(rng: np.random.Generator, shell: Mesh) -> Mesh:
    """Soot, with patches where the arc burnt the glaze white."""
    x, y, _ = shell.vertices.T
    patches = np.sin(rng.integers(3, 6) * np.arctan2(y, x) + rng.uniform(0, 2 * np.pi))
    burnt = np.where((patches + rng.normal(0, 0.3, len(x)) > 0.2)[:, None], _ASH, _SOOT)
    share = rng.uniform(0.8, 1.0)
    return shell._replace(
        colours=share * burnt + (1 - share) * shell.colours, gloss=shell.gloss / 4
    )


def _cylinder(radius: float, bottom: float, top: float) -> Floats:
    return lathe([(radius, bottom), (radius, top)], _STEEL, sides=8).vertices
