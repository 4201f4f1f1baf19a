"""Paints strings onto real photos. Real missing discs are few; these are endless, and exact."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from defect_perception.arrays import Floats
from defect_perception.discs import DiscState
from defect_perception.frame import Pixels
from defect_perception.training.strings.labels import StringLabel
from defect_perception.training.strings.sprites import (
    DIAMETER_PX,
    LINK_LENGTH,
    SIZE,
    Disc,
    Sprite,
    over,
    random_disc,
)

# Drawing a string costs more than placing it, so each is used for a while.
_STRINGS_IN_USE, _NEW_STRINGS_PER_STEP, _STRINGS_PER_DISC = 600, 4, 4
_DISC_COUNTS, _DAMAGED = (4, 17), 0.5
# Seen more nearly end on, the neighbours hide the gap, and its label would teach guessing.
_LEAST_PITCH_FOR_A_GAP, _LEAST_PITCH_FOR_THE_FAR_END = 0.24, 0.42
_FITTINGS_PX = 3 * DIAMETER_PX
_HIDDEN_FROM = 0.6  # The share of a disc that is covered.
_SHIFT = 4  # OpenCV's bits for a fraction of a pixel.


class StraightString(NamedTuple):
    """From left to right, with a disc's diameter of DIAMETER_PX."""

    layer: Sprite
    label: StringLabel
    pitch: float  # In diameters.


def some_strings(rng: np.random.Generator, step: int) -> tuple[StraightString, StraightString]:
    """Two of one make, seen from one side, as in a double string."""
    seed = step * _NEW_STRINGS_PER_STEP + int(rng.integers(_STRINGS_IN_USE))
    return _string(seed), _string(seed ^ 1)


@lru_cache(_STRINGS_IN_USE * 3 // 2)
def _string(seed: int) -> StraightString:
    disc, count = _make(seed // _STRINGS_PER_DISC)
    rng = np.random.default_rng([seed, 1])
    return _straight_string(rng, disc, _random_states(rng, disc, count))


@lru_cache(_STRINGS_IN_USE // 2)
def _make(seed: int) -> tuple[Disc, int]:
    rng = np.random.default_rng(seed)
    return random_disc(rng), int(rng.integers(*_DISC_COUNTS))


def _random_states(rng: np.random.Generator, disc: Disc, count: int) -> list[DiscState]:
    """Some defects lie at an end, and some beside another."""
    states, chance = [DiscState.SOUND] * count, _DAMAGED
    kinds = [state for state in disc.sprites if state != DiscState.SOUND]
    while kinds and disc.pitch > _LEAST_PITCH_FOR_A_GAP and rng.random() < chance:
        furthest = int(disc.pitch < _LEAST_PITCH_FOR_THE_FAR_END)
        at_an_end = rng.random() < 0.08
        first = rng.choice([furthest, count - 1]) if at_an_end else rng.integers(furthest, count)
        for index in range(first, min(count, first + 1 + (rng.random() < 0.15))):
            states[index] = kinds[rng.integers(len(kinds))]
        chance /= 4
    return states


def paint_string(
    image: Pixels, string: StraightString, view: Floats, centre: Floats
) -> StringLabel:
    """In place. `view` takes disc diameters, along the string and across it, to pixels."""
    layer, to_image = string.layer, view / DIAMETER_PX
    shift = centre - to_image @ string.label.course.mean(axis=0)
    from_layer = to_image
    # warpAffine does not average, so the layer is first halved until that does no harm.
    while np.hypot(*from_layer).max() < 0.6:
        layer = cv2.resize(layer, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        from_layer = 2 * from_layer
    warp = np.column_stack([from_layer, shift + from_layer.sum(axis=1) / 2 - 0.5])
    placed = cv2.warpAffine(layer, warp, image.shape[1::-1])
    under = cv2.cvtColor(image, cv2.COLOR_BGR2BGRA).astype(np.float32) / 255
    image[:] = cv2.cvtColor(cv2.convertScaleAbs(over(placed, under), alpha=255), cv2.COLOR_BGRA2BGR)
    return string.label.moved(to_image, shift)


def painted_strip(rng: np.random.Generator, size: tuple[int, int]) -> Pixels:
    """Strings end to end among steel, with no part of any photo."""
    image = np.full((*size[::-1], 3), rng.integers(60, 200, 3), np.uint8)
    paint_bars(rng, image, 4, size[1] / 2)
    for x in np.arange(1.5 * size[1], size[0], 4.5 * size[1]):
        string, _ = some_strings(rng, step=0)
        paint_string(image, string, np.eye(2) * size[1] / 2, np.array([x, size[1] / 2]))
    return image


def paint_bars(rng: np.random.Generator, image: Pixels, count: int, width_px: float) -> Pixels:
    """Steel angles and wires across the picture, in place. Returns where they are."""
    covered = np.zeros(image.shape[:2], np.uint8)
    steel = rng.uniform(25, 235) * (1 + rng.normal(0, 0.1) * np.array([1, 0, -1]))
    for _ in range(count):
        angle, through = rng.uniform(0, math.pi), rng.random(2) * image.shape[1::-1]
        along = np.array([math.cos(angle), math.sin(angle)])
        aside = along[::-1] * (-1, 1) * width_px * math.exp(rng.uniform(-2.6, 0))
        start, end = (through + way * along * sum(image.shape) for way in (-1, 1))
        for share in (1, rng.uniform(0.2, 0.7)):  # Its two faces.
            corners = [start, end, end + share * aside, start + share * aside]
            _fill(image, corners, steel * rng.uniform(0.55, 1.25))
            _fill(covered, corners, np.array([255]))
    return covered


def behind(string: StringLabel, covered: Pixels) -> StringLabel:
    """With those discs hidden that are mostly covered."""
    if not string.states:
        return string
    across = np.outer(np.linspace(-0.45, 0.45, 7), string.direction[::-1] * (-1, 1))
    points = (string.course[:, None] + across * string.diameter).astype(np.float32)
    shares = cv2.remap(covered, points[..., 0], points[..., 1], cv2.INTER_LINEAR).mean(axis=1) / 255
    states = (
        DiscState.HIDDEN if share > _HIDDEN_FROM else state
        for state, share in zip(string.states, shares, strict=True)
    )
    return replace(string, states=tuple(states))


def _straight_string(
    rng: np.random.Generator, disc: Disc, states: list[DiscState]
) -> StraightString:
    count, (width, height) = len(states), SIZE
    share = np.linspace(-1, 1, count)
    steps = (
        disc.pitch * DIAMETER_PX * (1 + rng.normal(0, 0.05) * share + rng.normal(0, 0.012, count))
    )
    sag = rng.normal(0, 0.012) * steps.sum() * share**2
    xs = (_FITTINGS_PX + steps.cumsum() - steps[0]).round().astype(int)
    ys = (sag - sag.min()).round().astype(int) + DIAMETER_PX
    course = np.column_stack([xs, ys]).astype(float)
    layer = np.zeros((ys.max() + DIAMETER_PX, xs[-1] + _FITTINGS_PX, 4), np.float32)

    def place(sprite: Sprite, x: int, y: int) -> None:
        area = layer[y - len(sprite) // 2 : y + len(sprite) // 2, x - width // 2 : x + width // 2]
        area[:] = over(sprite, area)

    def fitting(end: Floats, way: int) -> None:
        """Links, perhaps with a yoke plate or a grading ring: none of them is a bare cap."""
        at = end + np.array([way * rng.uniform(0.15, 0.35) * DIAMETER_PX, 0])
        colour = np.append(disc.steel * rng.uniform(0.6, 1.3), 1).clip(max=1)
        for _ in range(rng.integers(2, 6)):
            reach = np.array([way * rng.uniform(0.2, 0.7), rng.normal(0, 0.04)]) * DIAMETER_PX
            near, far = np.outer(rng.uniform(0.03, 0.1, 2), (0, DIAMETER_PX))
            far = far * (rng.uniform(3, 9) if rng.random() < 0.12 else 1)
            _fill(layer, [at - near, at + near, at + reach + far, at + reach - far], colour)
            at = at + reach * 0.9
        step = way * LINK_LENGTH * disc.foreshortening * DIAMETER_PX
        for index in range(rng.integers(3)):
            x, y = (end + np.array([step * (index + rng.uniform(0.6, 1)), 0])).astype(int)
            place(disc.links[rng.integers(2)], x, y)
            if rng.random() < 0.6:  # Its bolt.
                at, half = np.array([x, y]) + rng.normal(0, (6, 1)), rng.uniform((1.5, 4), (4, 10))
                corners = [at + half * corner for corner in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
                _fill(layer, corners, colour * np.append([rng.uniform(0.3, 1)] * 3, 1))
        if rng.random() < 0.15:
            axes = (rng.uniform((0.05, 0.6), (0.5, 0.9)) * DIAMETER_PX).astype(int).tolist()
            cv2.ellipse(layer, end.astype(int).tolist(), axes, 0, 0, 360, colour.tolist(), 3)

    fitting(course[0], -1)
    larger_every = rng.integers(2, 6) if rng.random() < 0.08 else 0
    for index, (state, x, y) in enumerate(zip(states, xs, ys, strict=True)):
        sprite = disc.sprites[state]
        if larger_every and index % larger_every == 0 and state == DiscState.SOUND:
            sprite = cv2.resize(sprite, (width, height + 14))
        # A replaced disc has another colour, and a shadow may fall on any.
        tint = rng.uniform(0.55, 1.4) * rng.uniform(0.85, 1.15, 3) if rng.random() < 0.05 else 1
        gain = np.append(np.ones(3) * tint * rng.normal(1, 0.04), 1).astype(np.float32)
        place(cv2.transform(sprite, np.diag(gain)), x, y)
    fitting(course[-1], 1)
    has_discs = disc.kind != "composite"
    label = StringLabel(course, DIAMETER_PX, disc.kind, tuple(states) * has_discs)
    return StraightString(layer, label, disc.pitch)


def _fill(image: Pixels, corners: list[Floats], colour: Floats) -> None:
    points = (np.array(corners) * 2**_SHIFT).astype(np.int32)
    cv2.fillConvexPoly(image, points, colour.tolist(), cv2.LINE_AA, _SHIFT)
