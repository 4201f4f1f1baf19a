"""Coloured triangle meshes, and the few shapes that a power line is made of."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from defect_perception.arrays import Floats, unit

UP = np.array([0.0, 0.0, 1.0])


class Mesh(NamedTuple):
    vertices: Floats
    normals: Floats
    colours: Floats  # RGB from 0 to 1, before lighting.
    gloss: Floats
    faces: NDArray[np.int64]

    def moved(self, rotation: Floats, shift: Floats) -> "Mesh":
        return self._replace(
            vertices=self.vertices @ rotation.T + shift, normals=self.normals @ rotation.T
        )


def joined(meshes: Iterable[Mesh]) -> Mesh:
    parts = list(meshes)
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    shifted = [p._replace(faces=p.faces + start) for p, start in zip(parts, starts, strict=False)]
    return Mesh(*map(np.concatenate, zip(*shifted, strict=True)))


def axes_along(directions: Floats) -> Floats:
    """Rotations whose z axis is each direction."""
    z = unit(directions)
    x = unit(np.cross(z, (0.53, 0.82, 0.21)))  # Any vector that nothing here is parallel to.
    return np.stack([x, np.cross(z, x), z], axis=-1)


def sheets(points: Floats, colour: ArrayLike, gloss: float = 0.0) -> Mesh:
    """A surface through each grid of points in [grids, rows, columns, 3]."""
    normals = unit(np.cross(np.gradient(points, axis=2), np.gradient(points, axis=1)))
    index = np.arange(points.size // 3).reshape(points.shape[:3])
    a, b, c, d = index[:, :-1, :-1], index[:, :-1, 1:], index[:, 1:, 1:], index[:, 1:, :-1]
    return Mesh(
        points.reshape(-1, 3),
        normals.reshape(-1, 3),
        np.broadcast_to(colour, points.shape).reshape(-1, 3).astype(float),
        np.full(index.size, gloss),
        np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3),
    )


def rods(ends: ArrayLike, radius: float, colour: ArrayLike, sides: int = 4) -> Mesh:
    """A rod between each pair of points in [rods, 2, 3]."""
    pairs = np.asarray(ends, float)
    across = axes_along(pairs[:, 1] - pairs[:, 0])[:, :, :2]
    ring = radius * np.einsum("nij,kj->nki", across, _circle(sides))
    return sheets(pairs[:, :, None] + ring[:, None], colour, gloss=0.15)


def wire(points: Floats, radius: float, colour: ArrayLike) -> Mesh:
    return rods(np.stack([points[:-1], points[1:]], axis=1), radius, colour)


def lathe(profile: ArrayLike, colour: ArrayLike, gloss: float = 0.0, sides: int = 14) -> Mesh:
    """Turns a profile of (radius, z) pairs, in order of rising z, about the z axis."""
    radii, heights = np.asarray(profile, float).T
    points = np.empty((1, len(radii), sides + 1, 3))
    points[..., :2] = radii[:, None, None] * _circle(sides)
    points[..., 2] = heights[:, None]
    return sheets(points, colour, gloss)


def ellipsoid(radius: float, half_height: float, colour: ArrayLike, gloss: float = 0.0) -> Mesh:
    angles = np.linspace(0.05, np.pi - 0.05, 7)
    profile = np.column_stack([radius * np.sin(angles), -half_height * np.cos(angles)])
    return lathe(profile, colour, gloss, sides=9)


def _circle(sides: int) -> Floats:
    angles = np.linspace(0, 2 * np.pi, sides + 1)
    return np.column_stack([np.cos(angles), np.sin(angles)])
