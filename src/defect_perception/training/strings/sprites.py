"""Pictures of one insulator disc, of a random shape and material, from a random side.

All discs of a string look alike, so one picture of each state paints a whole string. Lengths are
in disc diameters, and z runs along the string towards the disc's cap.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats, lengths
from defect_perception.discs import DiscState
from defect_perception.training.strings.labels import Kind

DIAMETER_PX = 48
LINK_LENGTH = 0.9
SIZE = (112, 56)  # The disc's centre is at the middle.
Sprite = NDArray[Any]  # Float32 BGRA from 0 to 1, with the colour multiplied by the opacity.

_ANGLES = np.linspace(0, 2 * math.pi, 260, endpoint=False)
_KINDS: dict[Kind, float] = {"glass": 0.64, "porcelain": 0.24, "composite": 0.12}
_COLOURS = {  # BGR
    "glass": [
        (0.55, 0.58, 0.32), (0.72, 0.70, 0.45), (0.42, 0.46, 0.20), (0.78, 0.82, 0.66),
        (0.66, 0.60, 0.38), (0.50, 0.56, 0.46), (0.50, 0.60, 0.62), (0.30, 0.32, 0.16),
    ],
    "porcelain": [
        (0.12, 0.16, 0.36), (0.12, 0.28, 0.58), (0.85, 0.86, 0.86), (0.66, 0.62, 0.56),
        (0.42, 0.40, 0.62), (0.16, 0.14, 0.18), (0.55, 0.58, 0.60),
    ],
    "composite": [(0.2, 0.22, 0.56), (0.58, 0.56, 0.54), (0.36, 0.34, 0.5), (0.2, 0.2, 0.24)],
}  # fmt: skip


class Disc(NamedTuple):
    kind: Kind
    pitch: float  # As seen.
    sprites: dict[DiscState, Sprite]
    steel: Floats
    links: list[Sprite]  # Sockets and clevises, each about LINK_LENGTH long.
    foreshortening: float


class _Surface(NamedTuple):
    """Its nearest point at each pixel."""

    inverse_range: Floats  # -inf where it is not.
    normal: Floats
    radius: Floats
    angle: Floats


def random_disc(rng: np.random.Generator) -> Disc:
    """Along the picture's x axis, each disc is nearer than the one before."""
    kind = list(_KINDS)[rng.choice(len(_KINDS), p=list(_KINDS.values()))]
    tilt = min(abs(rng.normal(0, 0.62)), rng.uniform(0.9, 1.15))
    facing = rng.choice([-1, 1])  # Whether we see the caps, or the ribbed undersides.
    colour = (rng.choice(_COLOURS[kind]) * rng.uniform(0.75, 1.2) + rng.normal(0, 0.02, 3)).clip(0)
    steel = rng.uniform(0.12, 0.85) * (1 + rng.normal(0, 0.06) * np.array([1, 0, -1]))
    if rng.random() < 0.15:
        steel = steel * (0.55, 0.7, 0.95)  # Rust.
    elif rng.random() < 0.15:
        steel = colour * rng.uniform(0.6, 1.1)  # Coated, or lit through the glass.
    sun = rng.normal((0, 0, 0.6), 1)
    sun /= np.linalg.norm(sun)
    ambient = rng.uniform(0.35, 0.95)

    def lit(surface: _Surface, base: Floats, gloss: float) -> Floats:
        light = ambient + 1.3 * (1 - ambient) * (surface.normal @ sun).clip(0)
        half = np.add(sun, (0, 0, 1))
        glint = (surface.normal @ (half / np.linalg.norm(half))).clip(0) ** 30
        return np.asarray(base * light[..., None] + gloss * glint[..., None])

    links = []
    for _ in range(2):
        link = _seen(_link(rng), tilt, facing)
        patches = 1 + 0.25 * np.sin(2 * link.angle + 60 * link.radius)[..., None]
        colours = lit(link, steel * rng.uniform(0.75, 1.25) * patches, 0.15)
        links.append(_softened(_sprite(colours, np.isfinite(link.inverse_range) * 1.0)))

    if kind == "composite":
        pitch, profile = _sheds(rng)
        sheds = _seen(profile, tilt, facing)
        shade = np.interp(sheds.radius, (0.15, 0.45), (rng.uniform(0.4, 1), 1))[..., None]
        sound = _sprite(lit(sheds, colour * shade, 0.1), np.isfinite(sheds.inverse_range) * 1.0)
        return Disc(
            kind, pitch * math.cos(tilt), {DiscState.SOUND: sound}, steel, links, math.cos(tilt)
        )

    pitch = rng.uniform(0.38, 0.48) if rng.random() < 0.15 else rng.uniform(0.48, 0.64)
    metal_profile, shell_profile = _cap_and_shell(rng, pitch, kind)
    metal, shell = (_seen(profile, tilt, facing) for profile in (metal_profile, shell_profile))
    cement = np.where(metal.radius < 0.1, rng.uniform(0.6, 1.5), 1)[..., None]
    bare = _sprite(lit(metal, steel * cement, 0.15), np.isfinite(metal.inverse_range) * 1.0)

    rings = np.interp(shell.radius, np.linspace(0.05, 0.5, 9), rng.normal(0, 1, 9))
    shade = np.interp(shell.radius, (0.15, 0.42), (rng.uniform(0.35, 1.1), 1))
    opacity = np.isfinite(shell.inverse_range) * 1.0
    if kind == "glass":
        grazing = 1 - shell.normal[..., 2]
        streaks = np.sin(
            rng.integers(1, 5) * shell.angle + 9 * shell.normal @ rng.normal(0, 0.4, 3)
        )
        shade = shade * (1 + rng.uniform(0.03, 0.25) * rings + rng.uniform(0, 0.22) * streaks)
        shade *= 1 + rng.uniform(-0.4, 0.5) * grazing**2
        opacity *= (rng.uniform(0.45, 1) + 0.5 * grazing).clip(max=1)
    glaze = lit(shell, colour * shade[..., None], rng.uniform(0, 0.9))

    def with_shell(colours: Floats, cover: Floats) -> Sprite:
        own, is_nearer = (
            _sprite(colours, cover),
            (shell.inverse_range > metal.inverse_range)[..., None],
        )
        return _softened(np.where(is_nearer, over(own, bare), over(bare, own)))

    sprites = {DiscState.SOUND: with_shell(glaze, opacity), DiscState.MISSING: _softened(bare)}
    if kind == "porcelain":  # Glass shatters whole.
        from_chip = np.cos(shell.angle - rng.choice([0, math.pi]) - rng.normal(0, 0.4))
        beyond = shell.radius * from_chip - rng.uniform(0.2, 0.34) + 0.02 * np.sin(7 * shell.angle)
        raw = np.where((beyond > -rng.uniform(0.02, 0.08))[..., None], rng.uniform(0.7, 1), glaze)
        sprites[DiscState.CHIPPED] = with_shell(raw, opacity * (beyond < 0))
    return Disc(kind, pitch * math.cos(tilt), sprites, steel, links, math.cos(tilt))


def over(front: Sprite, back: Sprite) -> Sprite:
    clear = 1 - cv2.extractChannel(front, 3)  # NumPy is slow to broadcast over four channels.
    return np.asarray(front + back * cv2.merge([clear] * 4), np.float32)


def _cap_and_shell(rng: np.random.Generator, pitch: float, kind: Kind) -> tuple[Floats, Floats]:
    """Two profiles of (radius, z)."""
    cap, height = rng.uniform(0.13, 0.2), rng.uniform(0.07, 0.2)
    top, socket = pitch - rng.uniform(0.02, 0.12), cap * rng.uniform(0.55, 0.95)
    foot, stub = height * rng.uniform(0.4, 1), rng.uniform(0.04, 0.1)
    shoulder = foot + (top - foot) * rng.uniform(0.45, 0.75)
    pin = rng.uniform(0.03, 0.05)
    metal = [
        *((pin, top - pitch), (pin, foot - 0.07), (stub, foot - 0.05), (stub, foot)),
        *((cap * 1.08, foot), (cap, foot + 0.04), (cap * 0.96, shoulder)),
        *((socket, shoulder + 0.04), (socket * 0.95, top - 0.02), (socket * 0.7, top), (0, top)),
    ]
    outwards = np.linspace(0, 1, 25)
    radii = cap + (0.5 - cap) * outwards
    upper = height * (1 - outwards ** rng.uniform(1.2, 3.5))
    skirt = rng.uniform(0.08, 0.17) if rng.random() < 0.25 else rng.uniform(0.02, 0.06)
    ribs = np.sin(outwards * math.pi * rng.choice([2.5, 3.5])) ** 2 * (rng.random() < 0.85)
    lower = (upper - 0.03) * (1 - ribs) - ribs * skirt * rng.uniform(0.7, 1.6)
    shell = [
        (0.05, foot),
        *zip(radii, lower, strict=True),
        *zip(radii[::-1], upper[::-1], strict=True),
    ]
    if rng.random() < (0.35 if kind == "porcelain" else 0.06):  # A second shed under the first.
        reach, drop = rng.uniform(0.4, 0.5), rng.uniform(0.1, 0.17)
        second = [(0.2, -drop), (reach, -drop - 0.02), (reach, 0.01 - drop), (0.22, 0.05 - drop)]
        shell[1 : 1 + len(radii)] = [*second, (0.22, 0.0), (0.5, -0.025)]
    return np.array(metal), np.array(shell)


def _link(rng: np.random.Generator) -> Floats:
    """A few steps of any thickness, which may be nearly a cap's."""
    steps = np.sort(rng.uniform(-0.5, 0.5, rng.integers(2, 6))) * LINK_LENGTH
    z = np.repeat([-LINK_LENGTH / 2, *steps, LINK_LENGTH / 2], 2)
    radii = np.repeat(0.035 + 0.11 * rng.random(len(steps) + 1) ** 1.5, 2)
    return np.column_stack([[0, *radii, 0], z + np.tile([-0.01, 0.01], len(z) // 2)])


def _sheds(rng: np.random.Generator) -> tuple[float, Floats]:
    """A large shed and up to three smaller ones, on a rod."""
    rod, step, small = rng.uniform(0.09, 0.26), rng.uniform(0.14, 0.3), rng.uniform(0.32, 0.43)
    radii = [0.5, *[small] * rng.integers(4)]
    profile = []
    for index, radius in enumerate(radii):
        z = (index - len(radii) // 2) * step
        profile += [
            (rod, z),
            (radius, z - 0.01),
            (radius, z + 0.01),
            (rod, z + 0.06),
            (rod, z + step),
        ]
    return step * len(radii), np.array(profile)


def _seen(profile: Floats, tilt: float, facing: int) -> _Surface:
    """Turns the profile about z, and keeps the nearest of its points at each pixel."""
    along = np.append(0, lengths(np.diff(profile, axis=0)).cumsum())
    steps = np.arange(0, along[-1], 0.6 / DIAMETER_PX)
    radius, z = (np.interp(steps, along, x)[:, None] for x in profile.T * [[1], [facing]])
    cos, sin = math.cos(tilt), math.sin(tilt)

    def turned(outwards: Floats, forwards: Floats) -> Floats:
        across, towards = outwards * np.cos(_ANGLES), outwards * np.sin(_ANGLES)
        parts = forwards * cos - towards * sin, across, forwards * sin + towards * cos
        return np.stack(parts, axis=-1).reshape(-1, 3)

    points = turned(radius, z)
    x, y = (
        (points[:, :2] * DIAMETER_PX + np.divide(SIZE, 2))
        .astype(int)
        .clip(0, np.subtract(SIZE, 1))
        .T
    )
    order, nearest = points[:, 2].argsort(), np.full(SIZE[::-1], -1)
    nearest[y[order], x[order]] = order
    normal = turned(np.gradient(z, axis=0), -np.gradient(radius, axis=0))[nearest]
    normal *= np.sign(normal[..., 2:]) / lengths(normal)[..., None].clip(min=1e-9)
    return _Surface(
        np.where(nearest < 0, -np.inf, points[nearest, 2]),
        normal,
        radius[nearest // len(_ANGLES), 0],
        _ANGLES[nearest % len(_ANGLES)],
    )


def _sprite(colours: Floats, opacity: Floats) -> Sprite:
    return np.dstack([colours.clip(0, 1) * opacity[..., None], opacity]).astype(np.float32)


def _softened(sprite: Sprite) -> Sprite:
    return np.asarray(cv2.GaussianBlur(sprite, (3, 3), 0.55), np.float32)
