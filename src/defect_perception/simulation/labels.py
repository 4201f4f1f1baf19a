"""Exact boxes and depth for a shot, by casting rays at the meshes that were drawn."""

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from numpy.typing import NDArray

from defect_perception.arrays import Floats, lengths, unit
from defect_perception.geometry.camera import Camera
from defect_perception.simulation.flight import Shot
from defect_perception.simulation.mesh import Mesh
from defect_perception.simulation.parts import Labelled
from defect_perception.simulation.renderer import pixel_grid

_MIN_IN_FRAME, _MIN_UNHIDDEN = 0.4, 0.3
_OWN_DEPTH_M = 0.45  # A hit this near a point is the object itself.
_FAR_M = 1e5


def true_box(found: Labelled, shot: Shot, camera: Camera) -> Floats | None:
    """The object's box, cut to the frame, whatever hides it; None if it is mostly outside."""
    # Far outside the view, the distortion polynomial folds points back into the frame.
    if unit(found.centre - shot.position) @ shot.rotation[:, 2] < 0.7:
        return None
    pixels = shot.project(found.outline, camera)
    whole = np.concatenate([pixels.min(axis=0), pixels.max(axis=0)])
    box = whole.clip(0, camera.size * 2)
    return (
        box
        if np.prod(box[2:] - box[:2]) >= _MIN_IN_FRAME * np.prod(whole[2:] - whole[:2])
        else None
    )


class RayCaster:
    def __init__(self, mesh: Mesh) -> None:
        self._scene = EmbreeScene()
        TriangleMesh(self._scene, mesh.vertices.astype(np.float32), mesh.faces.astype(np.int32))

    def depth(self, shot: Shot, camera: Camera, size: tuple[int, int]) -> Floats:
        """Metres along the optical axis; infinite for the sky."""
        rays = camera.rays(pixel_grid(size), size)
        depth = self._ranges(shot.position, rays @ shot.rotation.T) * rays[:, 2]
        return depth.reshape(size[::-1])

    def is_visible(self, found: Labelled, shot: Shot) -> bool:
        return bool(self.reaches((found.outline + found.centre) / 2, shot).mean() >= _MIN_UNHIDDEN)

    def reaches(self, points: Floats, shot: Shot) -> NDArray[np.bool_]:
        """Whether the camera has a free line to each."""
        offsets = points - shot.position
        return self._ranges(shot.position, unit(offsets)) > lengths(offsets) - _OWN_DEPTH_M

    def _ranges(self, origin: Floats, rays: Floats) -> Floats:
        origins = np.tile(origin.astype(np.float32), (len(rays), 1))
        ranges = self._scene.run(origins, rays.astype(np.float32), query="DISTANCE")
        return np.where(ranges < _FAR_M, ranges, np.inf)
