"""Zoom against blind tiling with the same weights. docs/results.md gives the method."""

import time
from itertools import product
from pathlib import Path

import numpy as np
import typer

from defect_perception.cli.console import print_table
from defect_perception.detections import Detections
from defect_perception.geometry.camera import Camera
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.models import Models
from defect_perception.inference.nms import suppress
from defect_perception.memory import keep_freed_memory
from defect_perception.pictures import ArrayPicture
from defect_perception.settings import Settings
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.labels import RayCaster, true_box
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene
from defect_perception.sources.photos import open_photo
from defect_perception.training.data.formats.folder import read_dataset
from defect_perception.training.data.formats.photo import LabelledPhoto
from defect_perception.training.evaluation import score

STILL, FLOOR, OVERLAP = (5472, 3648), 0.01, 0.2


class Distant(Flight):
    """Twice as far from the tower, with a wide 20 MP camera on which a disc has 39 px."""

    def __init__(self, scene):
        super().__init__(scene)
        self._standoff *= 2
        self.camera = Camera.pinhole(STILL, 2 * self.camera.matrix[0, 0])


def main(insulators: Path, model: str = "mobile-yolo", first_seed: int = 5000, frames: int = 16):
    models = Models(Settings(model=model), lambda _: None)
    detector = models.main
    methods = {
        "whole frame": detector.detect,
        "blind tiling": lambda picture, floor: tiled(detector, picture, floor),
        "zoom": models.zoom.detect,
    }
    val = read_dataset(insulators).renamed(detector.model.card.renames).split("val")
    large = ((p, open_photo(p.path).bgr(*p.size)) for p in val if max(p.size) > 1000)
    for name, photos in (
        ("large val photos", large),
        ("simulated 20 MP", rendered(first_seed, frames)),
    ):
        truth, found, seconds = [], {m: [] for m in methods}, {m: [] for m in methods}
        for photo, pixels in photos:
            truth.append(photo)
            for method, detect in methods.items():
                found[method].append(detect(ArrayPicture(pixels), FLOOR).rows())
                started = time.perf_counter()
                detect(ArrayPicture(pixels), 1.0)
                seconds[method].append(time.perf_counter() - started)
        scores = {method: score(truth, found[method]) for method in methods}
        rows = [
            (
                m,
                s.map50,
                *(x.ap50 for x in s.labels.values()),
                f"{1000 * np.median(seconds[m]):.0f}",
            )
            for m, s in scores.items()
        ]
        print_table((f"{len(truth)} {name}", "mAP50", *scores["zoom"].labels, "ms"), rows)


def tiled(detector, picture, floor):
    """As SAHI does it: tiles at full size that overlap by a fifth, and the whole frame."""
    pixels, canvas = picture.bgr(*picture.size), detector.canvas
    starts = (
        {
            min(at, side - tile)
            for at in range(0, side - int(tile * OVERLAP), int(tile * (1 - OVERLAP)))
        }
        for side, tile in zip(picture.size, canvas, strict=True)
    )
    looks = [detector.look_at_frame(picture, floor)]
    for origin in product(*starts):
        looks += detector.look_at_crops(
            pixels, [Letterbox(canvas, canvas, origin=origin)], floor, looks[0]
        )
    found = detector.answer(Detections.chained([look.found for look in looks]).ranked(), floor)
    return suppress(found[np.arange(min(len(found), 1000))], detector.model.card.suppression)


def rendered(first_seed, count):
    for seed in range(first_seed, first_seed + count):
        flight = Distant(Scene(seed, 1))
        renderer, shot = Renderer(flight), np.random.default_rng(seed).permutation(40)[0]
        shot, caster = flight.shots()[shot], RayCaster(renderer.surroundings(0))
        objects = [
            (each.label, box)
            for each in flight.scene.towers[0].part.objects
            if (box := true_box(each, shot, flight.camera)) is not None
            and caster.is_visible(each, shot)
        ]
        labels, boxes = zip(*objects, strict=True)
        yield LabelledPhoto(Path(), np.float32(boxes), labels, STILL), renderer.render(shot)


if __name__ == "__main__":
    keep_freed_memory()
    typer.run(main)
