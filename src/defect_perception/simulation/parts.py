"""A piece of the scene, with the labelled objects in it."""

from collections.abc import Iterable
from typing import NamedTuple

from defect_perception.arrays import Floats
from defect_perception.discs import DiscState
from defect_perception.simulation.mesh import Mesh, joined


class DiscRow(NamedTuple):
    centres: Floats
    diameter: float
    material: str
    states: tuple[DiscState, ...]


class Labelled(NamedTuple):
    label: str
    outline: Floats  # Points whose bounds, in any view, are the object's box.
    discs: DiscRow | None = None  # Of a string.

    def moved(self, rotation: Floats, shift: Floats) -> "Labelled":
        discs = self.discs and self.discs._replace(centres=self.discs.centres @ rotation.T + shift)
        return Labelled(self.label, self.outline @ rotation.T + shift, discs)

    @property
    def centre(self) -> Floats:
        return (self.outline.min(axis=0) + self.outline.max(axis=0)) / 2


class Part(NamedTuple):
    mesh: Mesh
    objects: tuple[Labelled, ...] = ()

    def moved(self, rotation: Floats, shift: Floats) -> "Part":
        objects = (each.moved(rotation, shift) for each in self.objects)
        return Part(self.mesh.moved(rotation, shift), tuple(objects))


def assembled(parts: Iterable[Part]) -> Part:
    meshes, objects = zip(*parts, strict=True)
    return Part(joined(meshes), sum(objects, ()))
