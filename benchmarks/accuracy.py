"""How the default bears bad weather, other sizes and look-alikes. See docs/results.md."""

import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer

from common import save_jpeg
from defect_perception.cli.console import print_table
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.labels import true_box
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene
from defect_perception.training.data import degradations
from defect_perception.training.data.formats.folder import read_dataset
from defect_perception.training.data.formats.photo import LabelledPhoto
from defect_perception.training.data.pasting import cut_patches, pasted
from defect_perception.training.evaluation import score
from judge import Judge, boxes_of, holds, share

RENDERED_DISC_PX = 39
# Lengths count in pixels of a photo that is 640 wide.
WEATHER = {
    "motion blur, 7 px": lambda x, rng: degradations.motion_blurred(
        x, 7 * max(x.shape) / 640, rng.uniform(0, 3.14)
    ),
    "haze, 50%": lambda x, _: degradations.hazy(x, 0.5),
    "low light, 30%": lambda x, rng: degradations.noisy(degradations.darkened(x, 0.3), 2, rng),
    "noise, sigma 12": lambda x, rng: degradations.noisy(x, 12, rng),
    "JPEG quality 30": lambda x, _: degradations.recompressed(x, 30),
}


def resized(photo, scale, least=(0, 0)):
    pixels = cv2.imread(str(photo.path))
    how = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=how)
    right, below = np.subtract(least, pixels.shape[1::-1]).clip(min=0)
    pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(114,) * 3)
    return replace(photo, boxes=photo.boxes * scale, size=pixels.shape[1::-1]), pixels


def with_real_defects(sound, faulty):
    """Each sound photo with a defect from a val photo, which training has not seen either."""
    patches, rng = (
        [p for p in cut_patches(faulty, ["insulator"]) if p.label],
        np.random.default_rng(0),
    )
    for photo in sound:
        for _ in range(20):
            patch = patches[rng.integers(len(patches))]
            pixels, changed = pasted(rng, cv2.imread(str(photo.path)), photo, patch, ["insulator"])
            if changed is not photo:
                yield changed, pixels
                break


def main(data: Path, model: str = "mobile-yolo"):
    with tempfile.TemporaryDirectory() as scratch:
        judge = Judge(model, Path(scratch))
        insulators, towers, people = (
            read_dataset(data / name).renamed(judge.card.renames).split("val")
            for name in ("insulators", "towers", "helmets")
        )
        enlarged = judge.inspect(resized(p, 4608 / p.size[0]) for p in towers)
        with_pasted = judge.inspect(with_real_defects(towers, insulators))
        print_table(
            ("val, default settings", ""),
            [
                *on_faulty_strings(judge, insulators),
                ("photos of towers flagged, at 4608 px", judge.flagged(enlarged[1])),
                (
                    "real defects pasted into them, found",
                    share(np.hstack(judge.hits(*with_pasted))),
                ),
                ("photos of workers flagged", judge.flagged(judge.as_they_are(people)[1])),
            ],
        )
        by_disc_size(judge, insulators)


def on_faulty_strings(judge, photos):
    _, found = judge.as_they_are(photos)
    yield "mAP50 on insulators", (clean := score(photos, found).map50)
    quiet = [
        not holds(string, judge.sure(rows))
        for photo, rows in zip(photos, found, strict=True)
        for string in boxes_of(photo, True)
        if not holds(string, boxes_of(photo, False))
    ]
    yield "its sound strings without a defect's box", share(quiet)
    yield (
        "mAP50 at 6000 px",
        score(*judge.inspect(resized(p, 6000 / max(p.size)) for p in photos)).map50,
    )
    for name, spoil in WEATHER.items():
        rng = np.random.default_rng(0)
        value = score(
            *judge.inspect((p, spoil(cv2.imread(str(p.path)), rng)) for p in photos)
        ).map50
        yield f"mAP50 with {name}", f"{value:.3f} ({value / clean - 1:+.0%})"


def by_disc_size(judge, photos):
    """Level and hanging strings, shrunk into a 1080p frame. A box is as wide as a disc."""
    faulty = (p for p in photos if len(boxes_of(p, False)) and len(boxes_of(p, True)) == 1)
    sides = {p: np.diff(boxes_of(p, True).reshape(2, 2), axis=0) for p in faulty}
    real = {p: s.min() for p, s in sides.items() if s.max() > 2 * s.min() >= 128}
    with tempfile.TemporaryDirectory() as folder:
        sets, rows = (real, dict.fromkeys(missing_discs(Path(folder)), RENDERED_DISC_PX)), []
        for disc_px in (16, 24, 32, 48, 64, 96):
            shrunk = ((resized(p, disc_px / w, (1920, 1080)) for p, w in x.items()) for x in sets)
            hits = (judge.hits(*judge.inspect(photos)) for photos in shrunk)
            rows.append((disc_px, *(share([each.any() for each in own]) for own in hits)))
    print_table(("a disc's px", "real chips and scorches", "rendered missing discs"), rows)


def missing_discs(folder):
    """Abeam of each tower."""
    for seed in range(7000, 7006):
        renderer = Renderer(flight := Flight(Scene(seed, 3)))
        for index, tower in enumerate(flight.scene.towers):
            shots = [shot for shot in flight.shots() if shot.tower == index]
            shot = shots[len(shots) // 2]
            broken = [each for each in tower.defects if each.label == "broken_insulator"]
            path = save_jpeg(folder / f"{seed}-{index}.jpg", renderer.render(shot))
            boxes = np.float32([true_box(broken[0], shot, flight.camera)])
            yield LabelledPhoto(path, boxes, ("broken_insulator",), flight.camera.size)


if __name__ == "__main__":
    typer.run(main)
