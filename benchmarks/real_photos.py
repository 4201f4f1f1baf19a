"""The figures on real photos that were never trained on, through `inspect`. See docs/results.md."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from scipy.optimize import linear_sum_assignment

from common import ROOT
from defect_perception.cli.console import print_table
from defect_perception.training.data.formats.photo import LabelledPhoto
from defect_perception.training.data.sets import load_sets
from defect_perception.training.evaluation import score
from defect_perception.training.recipe import read_recipe
from defect_perception.training.strings.labels import box_in_view, read_strings
from judge import ON_IT, Judge, boxes_of, holds, overlaps, share

NEST_IN_TOWERS = "1388.jpg"  # A real one, which has no label.
BANDS = (0.3, 0.5, 0.7, 0.9, 1.01)


def main(data: Path, model: str = "mobile-yolo", reader: str = "disc-reader", only: str = ""):
    """DATA has the labels of config/recipes/labels. `--only` names one set."""
    recipe = read_recipe(ROOT / "config/recipes/mobile-yolo.yaml")
    recipe.sets = [entry for entry in recipe.sets if entry.scored]
    val = {name: parts.val for _, name, parts in load_sets(recipe, data)}
    val["glass"] = val["glass-towers"] + val["glass-unlabelled"]
    val["tower-orbit"] = list(orbit_photos(data / "flights"))
    measures = {
        "tower-orbit": on_orbit,
        "glass": on_glass,
        "insulators": on_faulty,
        "poles": on_faulty,
        "foreign-objects": on_faulty,
        "towers": on_sound,
        "overgrown-poles": on_sound,
    }
    rows, alarms = [], []
    with tempfile.TemporaryDirectory() as scratch:
        judge = Judge(model, Path(scratch), "--reader", reader)
        for name in [only] if only else measures:
            photos, found = judge.as_they_are(val[name])
            rows += [(name, *row) for row in measures[name](judge, photos, found)]
            alarms += alarms_in(judge, photos, found)
    print_table(("val of", "", ""), rows)
    bands = np.digitize([value for value, _ in alarms], BANDS)
    print_table(
        ("defect boxes that score from", "right"),
        [
            (low, share([x for (_, x), band in zip(alarms, bands, strict=True) if band == index]))
            for index, low in enumerate(BANDS[:-1], start=1)
        ],
    )


def orbit_photos(folder):
    coco = json.loads((folder / "tower-orbit.json").read_text())
    strings = read_strings(ROOT / "benchmarks/tower_orbit_strings.json")
    for image in coco["images"]:
        boxes = np.float32([a["bbox"] for a in coco["annotations"] if a["image_id"] == image["id"]])
        boxes[:, 2:] += boxes[:, :2]
        path, size = folder / image["file_name"], (image["width"], image["height"])
        labels = ("broken_insulator",) * len(boxes)
        yield LabelledPhoto(path, boxes, labels, size, strings[path.name])


def on_orbit(judge, photos, found):
    boxed = []
    for photo, rows in zip(photos, found, strict=True):
        strings = [box_in_view([string], photo.size) for string in photo.strings]
        fits = [overlaps(strings, box) for box in judge.sure(rows, hardware=True)]
        fits = np.reshape(fits, (-1, len(strings))) >= ON_IT
        hits = fits[linear_sum_assignment(fits, maximize=True)].sum()
        boxed += [True] * hits + [False] * (len(strings) - hits)
    yield "strings with a box of their own", share(boxed)
    yield from on_missing_discs(judge, photos, found)


def on_glass(judge, photos, found):
    yield from flagged(judge, photos, found)
    yield from on_missing_discs(judge, photos, found)


def on_missing_discs(judge, photos, found):
    alarms = alarms_in(judge, photos, found)
    missing = sum(photo.labels.count("broken_insulator") for photo in photos)
    gaps = [only(photo, "broken_insulator") for photo in photos]
    hits = sum(is_right for _, is_right in alarms_in(judge, gaps, found))
    yield "missing discs found", f"{hits} of {missing}"
    yield "false defect boxes", sum(not is_right for _, is_right in alarms)
    lines = (judge.scratch / "detections.jsonl").read_text().splitlines()
    errors = [
        count_of(string, json.loads(line)["detections"], judge.card) - string.count
        for photo, line in zip(photos, lines, strict=True)
        for string in photo.strings
        if string.count
    ]
    yield "disc counts that are exact", share([error == 0 for error in errors])
    yield "and within one", share([abs(error) <= 1 for error in errors])


def count_of(string, detections, card):
    """The discs of the insulator whose axis fits this string best; 0 if none was read there."""
    ends, best = string.course[[0, -1]], (3 * string.diameter, 0)
    for each in detections:
        if "discs" in each and each["score"] >= card.thresholds[each["label"]]:
            axis = np.reshape(each["axis"], (2, 2))
            misfit = min(np.hypot(*(x - ends).T).sum() for x in (axis, axis[::-1]))
            best = min(best, (misfit, each["discs"]))
    return best[1]


def on_faulty(judge, photos, found):
    result = score(photos, found)
    yield "mAP50", result.map50
    for label, own in result.labels.items():
        yield f"AP50 of {label}", own.ap50
    yield from flagged(judge, photos, found)


def on_sound(judge, photos, found):
    others = [x for p, x in zip(photos, found, strict=True) if p.path.name != NEST_IN_TOWERS]
    yield "photos flagged", judge.flagged(others)


def flagged(judge, photos, found):
    for kind, is_faulty in (("faulty", True), ("sound", False)):
        own = [
            x for p, x in zip(photos, found, strict=True) if boxes_of(p, False).any() == is_faulty
        ]
        yield f"{kind} photos flagged", judge.flagged(own)


def only(photo, label):
    is_kept = [name == label for name in photo.labels]
    return replace(photo, boxes=photo.boxes[is_kept], labels=(label,) * sum(is_kept))


def alarms_in(judge, photos, found):
    """Each defect's box over its threshold: its score, and whether it is the first on a defect of
    its label. Either of the two boxes must hold the other's centre.
    """
    alarms = []
    for photo, rows in zip(photos, found, strict=True):
        unfound = list(zip(photo.labels, photo.boxes.tolist(), strict=True))
        for label, value, box in (row for row in rows if judge.sure([row])):
            on = [x for x in unfound if x[0] == label and (holds(x[1], box) or holds(box, x[1]))]
            alarms.append((value, bool(on)))
            unfound = [x for x in unfound if x not in on[:1]]
    return alarms


if __name__ == "__main__":
    typer.run(main)
