"""Our recipe and ultralytics YOLO26n: the same time, the same photos and one scorer."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import typer
import yaml

from common import ROOT, peer_command, timed
from defect_perception.cli.console import print_table
from defect_perception.records.detections_log import read_detections
from defect_perception.training.data.sets import load_sets
from defect_perception.training.evaluation import score
from defect_perception.training.recipe import read_recipe


def main(data: Path, minutes: float = 60, side: list[str] = ("ours", "peer")):
    """Only `insulators`, as ultralytics cannot be told which labels a set leaves out."""
    full = read_recipe(ROOT / "config/recipes/mobile-yolo.yaml")
    labels = list(full.sets[0].labels.values())
    recipe = full.model_copy(
        update={"labels": labels, "sets": [full.sets[0].model_copy(update={"absent": []})]}
    )
    ((_, _, parts),), rows = load_sets(recipe, data), []
    with tempfile.TemporaryDirectory() as scratch:
        scratch = Path(scratch)
        for name, photos in parts._asdict().items():
            write_yolo(scratch / name, photos, labels)
        for who in side:
            {"ours": train_ours, "peer": train_peer}[who](recipe, data, minutes, scratch)
            found = read_detections(scratch / "detections.jsonl")
            result = score(parts.val, [found[photo.path.name] for photo in parts.val])
            rows.append((who, result.map50, *(each.ap50 for each in result.labels.values())))
    print_table((f"{minutes:g} minutes", "mAP50", *sorted(labels)), rows)


def train_ours(recipe, data, minutes, scratch):
    file, run, model = (scratch / name for name in ("recipe.yaml", "run", "model"))
    file.write_text(yaml.safe_dump(recipe.model_dump(mode="json")))
    ours = partial(timed, "defect-perception")
    ours("train", "--data", data, "--recipe", file, "--minutes", minutes, "--out", run)
    ours("export", run, "--out", model)
    ours("inspect", scratch / "val/images", "--model", model, "--min-score", 1e-3, "--out", scratch)


def train_peer(recipe, data, minutes, scratch):
    folders = {"path": str(scratch), "train": "trained/images", "val": "held_out/images"}
    (file := scratch / "data.yaml").write_text(yaml.safe_dump(folders | {"names": recipe.labels}))
    log = scratch / "detections.jsonl"
    timed(*peer_command(), "train", file, minutes, scratch / "val/images", log)


def write_yolo(folder, photos, labels):
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    for photo in photos:
        (folder / "images" / photo.path.name).write_bytes(photo.path.read_bytes())
        corners = photo.boxes.reshape(-1, 2, 2) / photo.size
        boxes = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
        rows = np.column_stack([[labels.index(label) for label in photo.labels], boxes])
        np.savetxt(folder / f"labels/{photo.path.stem}.txt", rows, "%g")


if __name__ == "__main__":
    typer.run(main)
