"""A piece of the scene, with the labelled objects in it."""

from collections.abc import Iterable
from typing import NamedTuple

from defect_perception.arrays import Floats
from defect_perception.simulation.mesh import Mesh, joined


class Labelled(NamedTuple):
    label: str
    outline: Floats  # Points whose bounds, in any view, are the object's box.

    @property
    def centre(self) -> Floats:
        return (self.outline.min(axis=0) + self.outline.max(axis=0)) / 2


class Part(NamedTuple):
    mesh: Mesh
    objects: tuple[Labelled, ...] = ()

    def moved(self, rotation: Floats, shift: Floats) -> "Part":
        objects = (Labelled(label, outline @ rotation.T + shift) for label, outline in self.objects)
        return Part(self.mesh.moved(rotation, shift), tuple(objects))


def assembled(parts: Iterable[Part]) -> Part:
    meshes, objects = zip(*parts, strict=True)
    return Part(joined(meshes), sum(objects, ()))
