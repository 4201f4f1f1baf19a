"""What does not belong on a line: nests, kites and balloons, around the point where they lodge."""

import colorsys

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.simulation.mesh import UP, Mesh, ellipsoid, joined, rods, sheets, wire
from defect_perception.simulation.parts import Labelled, Part


def bird_nest(rng: np.random.Generator) -> Part:
    radius, twigs = rng.uniform(0.26, 0.42), 220
    colour = np.array([0.36, 0.27, 0.17]) * rng.uniform(0.6, 1.5)
    angles = rng.uniform(0, 2 * np.pi, twigs)
    outward = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(twigs)])
    middles = radius * (
        outward * rng.uniform(0.4, 0.9, (twigs, 1)) + UP * rng.uniform(-0.5, 0.5, (twigs, 1))
    )
    halves = radius * (0.4 * np.cross(UP, outward) + rng.normal(0, 0.17, (twigs, 3)))
    shades = colour * rng.uniform(0.5, 1.6, (twigs, 1, 1, 1))
    weave = rods(np.stack([middles - halves, middles + halves], axis=1), 0.008, shades, sides=3)
    core = ellipsoid(0.75 * radius, 0.5 * radius, 0.55 * colour)
    outline = ellipsoid(1.1 * radius, 0.7 * radius, colour).vertices
    nest = Part(joined([weave, core]), (Labelled("bird_nest", outline),))
    return nest.moved(np.eye(3), 0.5 * radius * UP)


def foreign_object(rng: np.random.Generator) -> Part:
    body = _kite(rng) if rng.random() < 0.55 else _balloon(rng)
    tether = wire(np.array([(0, 0, 0), body.vertices.mean(axis=0)]), 0.003, (0.8, 0.8, 0.8))
    return Part(joined([body, tether]), (Labelled("foreign_object", body.vertices),))


def _kite(rng: np.random.Generator) -> Mesh:
    """A diamond of coloured panels, hanging about in the plane of the conductor."""
    width, height = rng.uniform(0.5, 0.8), rng.uniform(0.65, 0.95)
    a, b = np.meshgrid(np.linspace(0, 1, 6), np.linspace(0, 1, 6))
    x, z = (a - b) * width / 2, -(((a + b) / 2) ** 1.3) * height
    bow = rng.uniform(-0.4, 0.4) * x + rng.uniform(-0.5, 0.5) * np.abs(x)
    points = np.stack([x + rng.uniform(-0.3, 0.3) * z, bow, z - 0.05], axis=-1)
    palette = np.array([_bright(rng) for _ in range(3)])
    return sheets(points[None], palette[(a > 0.5).astype(int) + (b > 0.5)], 0.1)


def _balloon(rng: np.random.Generator) -> Mesh:
    radius = rng.uniform(0.17, 0.28)
    place = np.array([rng.uniform(-0.1, 0.1), 0, rng.choice([-1, 1]) * (1.2 * radius + 0.1)])
    return ellipsoid(radius, 1.2 * radius, _bright(rng), 0.7).moved(np.eye(3), place)


def _bright(rng: np.random.Generator) -> Floats:
    return np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.55, 1), rng.uniform(0.75, 1)))
