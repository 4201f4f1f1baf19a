"""What the camera records: the lit scene, through a distorting lens, blurred and noisy."""

import cv2
import numpy as np

from defect_perception.arrays import Floats, dots, lengths, unit
from defect_perception.frame import Pixels
from defect_perception.geometry.camera import Camera
from defect_perception.simulation.flight import Flight, Shot
from defect_perception.simulation.mesh import Mesh, joined
from defect_perception.simulation.rasteriser import rasteriser
from defect_perception.simulation.terrain import TILE_M

_CANVAS = (1.1, 10 / 9)  # Barrel distortion draws on more than the frame's own pinhole view.
_EXPOSURE_S = 0.004
_SHAKE_PX = 0.8
_NOISE_LEVELS = 2.5
_MAP_STEP = 8


class Renderer:
    def __init__(self, flight: Flight) -> None:
        self._flight, self._scene = flight, flight.scene
        self._rng = np.random.default_rng([self._scene.seed, 3])
        self._rasteriser = rasteriser(_canvas_of(flight.camera))
        self._texture = self._scene.terrain.texture()
        self._lens_map = _lens_map(flight.camera)
        width, height = flight.camera.size
        noise = self._rng.standard_normal((height + 64, width, 1), np.float32) * _NOISE_LEVELS
        self._noise = np.repeat(noise.round().astype(np.int8), 3, axis=2)
        self._tower = -1
        self._surroundings: list[Mesh] = []

    def render(self, shot: Shot) -> Pixels:
        self._stage(shot.tower)
        canvas = self._rasteriser.draw(shot.position, shot.rotation)
        frame = cv2.cvtColor(
            cv2.remap(canvas, *self._lens_map, cv2.INTER_LINEAR), cv2.COLOR_BGRA2BGR
        )
        frame = cv2.filter2D(frame, -1, self._blur(shot))
        start = self._rng.integers(64)
        return cv2.add(frame, self._noise[start : start + len(frame)], dtype=cv2.CV_8U)

    def surroundings(self, tower: int) -> Mesh:
        """All that is drawn around a tower."""
        self._stage(tower)
        return joined(self._surroundings)

    def _stage(self, index: int) -> None:
        """Loads one tower's surroundings, so that a long line costs no more for each frame."""
        if index == self._tower:
            return
        self._tower, scene = index, self._scene
        base = scene.bases[index]
        eye = scene.towers[index].head + scene.line_axes @ (0, 15 * scene.side, 4)
        ground = scene.terrain.ground(base)
        solids = [tower.part.mesh for tower in scene.towers[max(0, index - 1) : index + 2]]
        solids += [scene.conductors(index), scene.terrain.trees(base)]
        self._surroundings = [ground, *solids]
        self._rasteriser.reset(scene.light.sky, self._flight.camera.matrix[0, 0])
        for mesh in solids:
            self._rasteriser.add(self._lit(mesh, eye))
        self._rasteriser.add(self._lit(ground, eye), self._texture, TILE_M)

    def _lit(self, mesh: Mesh, eye: Floats) -> Mesh:
        light = self._scene.light
        to_eye = unit(eye - mesh.vertices)
        normals = mesh.normals * np.where(dots(mesh.normals, to_eye) < -0.3, -1, 1)[:, None]
        diffuse = (normals @ light.sun).clip(min=0)[:, None] * light.direct
        diffuse += (0.8 + 0.2 * normals[:, 2:]) * light.ambient
        glint = mesh.gloss * dots(normals, unit(to_eye + light.sun)).clip(min=0) ** 24
        colours = mesh.colours * diffuse + glint[:, None] * light.direct
        clear = np.exp(-lengths(eye - mesh.vertices) / light.haze_m)[:, None]
        return mesh._replace(colours=clear * colours + (1 - clear) * light.sky)

    def _blur(self, shot: Shot) -> Floats:
        """The streak that the tower makes during the exposure, with the airframe's shake."""
        head, camera = self._scene.towers[shot.tower].head[None], self._flight.camera
        later = self._flight.shot(shot.time + _EXPOSURE_S, shot.tower)
        streak = (later.project(head, camera) - shot.project(head, camera))[0]
        streak += self._rng.normal(0, _SHAKE_PX, 2)
        grid = np.stack(np.meshgrid(np.arange(-2, 3), np.arange(-2, 3)), axis=-1)
        points = np.linspace(-0.5, 0.5, 7)[:, None] * streak
        kernel = np.exp(-np.square(grid[:, :, None] - points).sum(axis=3) / 0.6).sum(axis=2)
        return np.asarray(kernel / kernel.sum())


def pixel_grid(size: tuple[int, int]) -> Floats:
    """The centre of each pixel, row by row."""
    centres = (np.arange(0.5, side, dtype=np.float64) for side in size)
    return np.stack(np.meshgrid(*centres), axis=-1).reshape(-1, 2)


def _canvas_of(camera: Camera) -> tuple[int, int]:
    width, height = (8 * round(side / 8) for side in np.multiply(camera.size, _CANVAS))
    return width, height


def _lens_map(camera: Camera) -> tuple[Pixels, Pixels]:
    """For each pixel of the frame, its place on the canvas."""
    coarse = (camera.size[0] // _MAP_STEP, camera.size[1] // _MAP_STEP)
    rays = camera.rays(pixel_grid(coarse), coarse)
    places = (
        rays[:, :2] / rays[:, 2:] * (1, -1) * camera.matrix[0, 0]
        + np.divide(_canvas_of(camera), 2)
        - 0.5
    )
    fine = cv2.resize(places.reshape(*coarse[::-1], 2).astype(np.float32), camera.size)
    return cv2.convertMaps(fine[..., 0].copy(), fine[..., 1].copy(), cv2.CV_16SC2)
