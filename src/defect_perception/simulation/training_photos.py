"""Rendered photos from many scenes, as a COCO set with depth maps."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from defect_perception.arrays import unit
from defect_perception.discs import DiscState
from defect_perception.geometry.camera import Camera
from defect_perception.pictures import as_jpeg, resize
from defect_perception.simulation import MAX_FLIGHT_SEED
from defect_perception.simulation.flight import Flight, Shot
from defect_perception.simulation.labels import RayCaster, true_box
from defect_perception.simulation.parts import DiscRow, Labelled
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene

LABELS = ("insulator", "broken_insulator", "flashover", "bird_nest", "foreign_object")
_PHOTO_SIZE, _DEPTH_SIZE = (1280, 720), (480, 270)
_TOWERS, _PHOTOS_PER_TOWER = 3, 3


def write_training_photos(seed: int, count: int, out: Path, zoom: float = 1) -> Iterator[None]:
    """Yields after each photo. With a `zoom`, a longer lens is aimed at one object."""
    for folder in ("images", "depth"):
        (out / folder).mkdir(parents=True)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    strings: dict[str, list[dict[str, Any]]] = {}
    rng = np.random.default_rng(seed)
    while len(images) < count:
        scene = Scene(MAX_FLIGHT_SEED + 1 + int(rng.integers(2**31)), _TOWERS)
        flight = Flight(scene)
        flight.camera.matrix[[0, 1], [0, 1]] *= zoom
        renderer, shots = Renderer(flight), flight.shots()
        for index, tower in enumerate(scene.towers):
            caster = RayCaster(renderer.surroundings(index))
            passing = [shot for shot in shots if shot.tower == index]
            for pick in rng.permutation(len(passing))[
                : min(_PHOTOS_PER_TOWER, count - len(images))
            ]:
                shot, name = passing[pick], f"{len(images):06}"
                if zoom > 1:
                    shot = _aimed(rng, shot, tower.part.objects)
                photo = resize(renderer.render(shot), *_PHOTO_SIZE)
                (out / f"images/{name}.jpg").write_bytes(as_jpeg(photo))
                depth = caster.depth(shot, flight.camera, _DEPTH_SIZE)
                np.save(out / f"depth/{name}.npy", depth.astype(np.float32))
                for found in tower.part.objects:
                    box = true_box(found, shot, flight.camera)
                    if box is not None and caster.is_visible(found, shot):
                        box *= _PHOTO_SIZE[0] / flight.camera.size[0]
                        annotations.append(
                            _annotation(len(annotations), len(images), found.label, box)
                        )
                        if found.discs:
                            string = _string(found.discs, shot, flight.camera, caster)
                            strings.setdefault(f"{name}.jpg", []).append(string)
                width, height = _PHOTO_SIZE
                images.append(
                    {
                        "id": len(images),
                        "file_name": f"images/{name}.jpg",
                        "width": width,
                        "height": height,
                    }
                )
                yield
    categories = [{"id": index, "name": name} for index, name in enumerate(LABELS)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (out / "train.json").write_text(json.dumps(coco))
    (out / "strings.json").write_text(json.dumps(strings))


def _aimed(rng: np.random.Generator, shot: Shot, objects: Sequence[Labelled]) -> Shot:
    """At a defect three times as often as at a string."""
    odds = np.array([1 if each.label == "insulator" else 3 for each in objects])
    target = objects[rng.choice(len(odds), p=odds / odds.sum())].centre + rng.normal(0, 0.25, 3)
    axis, towards = shot.rotation[:, 2], unit(target - shot.position)
    turn = Rotation.from_rotvec(unit(np.cross(axis, towards)) * np.arccos(axis @ towards))
    return shot._replace(rotation=turn.as_matrix() @ shot.rotation)


def _string(discs: DiscRow, shot: Shot, camera: Camera, caster: RayCaster) -> dict[str, Any]:
    scale, middle = _PHOTO_SIZE[0] / camera.size[0], discs.centres.mean(axis=0)
    aside = shot.rotation[:, 0] * discs.diameter / 2
    rim = shot.project(np.array([middle - aside, middle + aside]), camera)
    is_seen = np.mean([caster.reaches(discs.centres + x * aside, shot) for x in (-0.7, 0, 0.7)], 0)
    return {
        "course": (shot.project(discs.centres, camera) * scale).round(1).tolist(),
        "diameter": round(float(np.linalg.norm(rim[1] - rim[0])) * scale, 1),
        "kind": discs.material,
        "states": "".join(
            (state if seen > 0.5 else DiscState.HIDDEN).name[0].lower()
            for state, seen in zip(discs.states, is_seen, strict=True)
        ),
    }


def _annotation(index: int, image: int, label: str, box: Any) -> dict[str, Any]:
    x, y, width, height = (round(float(value), 1) for value in (*box[:2], *(box[2:] - box[:2])))
    return {
        "id": index + 1,
        "image_id": image,
        "category_id": LABELS.index(label),
        "bbox": [x, y, width, height],
        "area": round(width * height, 1),
        "iscrowd": 0,
    }
