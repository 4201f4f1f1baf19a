"""The result of matching for one photo, and where it is kept for the next run."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from defect_perception.files import replacing
from defect_perception.geometry import rotations
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.poses import CameraPose
from defect_perception.matching.blocks import Block
from defect_perception.matching.priors import Prior, place_of
from defect_perception.pipeline.pipeline import Photo


class Refined(NamedTuple):
    photo: int  # Within its group, as is the block.
    block: int
    place: tuple[float, float, float]
    xyzw: tuple[float, float, float, float]
    lens: tuple[float, float, float] | None  # As `Bundle.lenses`. None for a calibrated one.
    sigma_m: tuple[float, float]
    angle_sigma: float

    def applied_to(self, photo: Photo, first_block: int) -> Photo:
        pose = CameraPose(
            Geodetic(*self.place),
            rotations.from_quaternion(np.array(self.xyzw)),
            np.zeros(3),
            self.sigma_m,
            angle_sigma=self.angle_sigma,
            block=first_block + self.block,
        )
        if not (self.lens and photo.camera):
            return replace(photo, pose=pose)
        stretch, matrix = 1 + self.lens[0], photo.camera.matrix.copy()
        matrix[:2, :2] *= stretch
        distortion = np.array([*self.lens[1:], 0, 0, 0]) / stretch
        return replace(photo, pose=pose, camera=Camera(photo.camera.size, matrix, distortion))


_RESULTS = TypeAdapter(list[Refined])


def refined_in(
    blocks: Sequence[Block], priors: Sequence[Prior], world: WorldFrame
) -> Iterator[Refined]:
    for number, (photos, adjusted, errors) in enumerate(blocks):
        for n, (photo, own) in enumerate(zip(photos.tolist(), errors, strict=True)):
            prior, place = priors[photo], world.place_of(adjusted.bundle.positions[n])
            rotation = world.axes_at(place).T @ adjusted.bundle.rotations[n]
            lens = adjusted.bundle.lenses[adjusted.lens_of[n]]
            yield Refined(
                photo,
                number,
                place,
                tuple(rotations.to_quaternion(rotation).tolist()),
                None if prior.is_calibrated else tuple(lens.tolist()),
                tuple(np.hypot(prior.gps_sigma_m, own.shared_m).tolist()),
                own.angle,
            )


class GroupCache:
    """One group's results. It only saves time, so a file that is damaged is done without."""

    def __init__(self, folder: Path, photos: Sequence[Photo], priors: Sequence[Prior]) -> None:
        inputs = [(photo.source, photo.version, place_of(photo)) for photo in photos]
        given = [(prior.camera.matrix, prior.camera.distortion, prior[1:]) for prior in priors]
        text = json.dumps([version("defect_perception"), inputs, given], default=np.ndarray.tolist)
        self._path = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.json"

    def read(self) -> list[Refined] | None:
        with suppress(OSError, ValueError):
            return _RESULTS.validate_python(json.loads(self._path.read_bytes()))
        return None

    def write(self, results: list[Refined]) -> None:
        with suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            with replacing(self._path) as partial:
                partial.write_text(json.dumps(results))
