import json
import math

import cv2
import numpy as np
import pytest
import torch
import yaml

from defect_perception.errors import InputError, ModelError, SettingError
from defect_perception.networks.blocks.dense_head import Predictions
from defect_perception.networks.registry import ARCHITECTURES, build_network
from defect_perception.training import export
from defect_perception.training.batches import BatchSampler, Targets
from defect_perception.training.checkpoint import Checkpoint
from defect_perception.training.datasets import LabelledPhoto, read_split, split_holdout
from defect_perception.training.evaluation import score
from defect_perception.training.loss import detection_loss
from defect_perception.training.recipe import read_recipe
from defect_perception.training.trainer import Trainer
from support import ROOT, lines_in, run


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """A YOLO set of white squares on black, and a recipe for it."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            (folder / "squares" / split / kind).mkdir(parents=True)
        for index in range(12):
            image, (x, y) = np.zeros((96, 96, 3), np.uint8), rng.integers(20, 76, 2)
            image[y - 12 : y + 12, x - 12 : x + 12] = 255
            cv2.imwrite(str(folder / f"squares/{split}/images/{index}.png"), image)
            (folder / f"squares/{split}/labels/{index}.txt").write_text(
                f"0 {x / 96} {y / 96} .25 .25"
            )
    layout = {"train": "train/images", "val": "val/images", "names": ["square"]}
    (folder / "squares/data.yaml").write_text(yaml.safe_dump(layout))
    recipe = {
        "architecture": "mobile-yolo",
        "labels": ["mark"],
        "sets": [{"folder": "squares", "labels": {"square": "mark"}}],
        **dict.fromkeys(("input_width", "input_height", "crop_size"), 96),
        "crops_per_step": 8,
        "pretrained": False,
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    return folder


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_predicts_at_each_cell(architecture):
    boxes, logits, cells = build_network(architecture, 3)(
        torch.zeros(2, 64, 96, 3, dtype=torch.uint8)
    )
    assert boxes.shape == (2, len(cells), 4) and logits.shape == (2, len(cells), 3)
    assert (boxes[..., 2:] > boxes[..., :2]).all()


def two_cells():
    """The first cell predicts the one object exactly. The second is far from it."""
    boxes = torch.tensor([[[0.0, 0, 16, 16], [92, 92, 108, 108]]])
    logits = torch.zeros(1, 2, 2, requires_grad=True)
    return Predictions(boxes, logits, torch.tensor([[8.0, 8, 8], [100, 100, 8]]))


@pytest.mark.parametrize(("knows_second", "terms"), [(True, 4), (False, 3)])
def test_a_label_that_a_set_lacks_is_not_taught_as_background(knows_second, terms):
    predictions = two_cells()
    known = torch.tensor([[True, knows_second]])
    loss = detection_loss(
        predictions, Targets(predictions.boxes[:, :1], torch.tensor([[0]]), known)
    )
    loss.backward()
    assert loss.item() == pytest.approx(terms * math.log(2), abs=1e-4)
    assert predictions.logits.grad.tolist() == [[[-0.5, 0.5], [0.5, 0.5 * knows_second]]]


def test_the_shipped_recipe_counts_towers_as_sound_and_nothing_more():
    recipe = read_recipe(ROOT / "config/recipes/mobile-yolo.yaml")
    known = {entry.folder: entry.known_labels for entry in recipe.sets}
    assert known["towers"] == {"insulator", "broken_insulator", "flashover"}
    assert known["foreign-objects"] == {"bird_nest", "foreign_object"}
    assert known["pasted-defects"] == {"insulator", "broken_insulator"}


def test_boxes_follow_their_objects_through_augmentation(squares):
    images, targets = BatchSampler(read_recipe(squares / "recipe.yaml"), squares).batch(1)
    checked = 0
    for image, (box, *_), (label, *_) in zip(images, targets.boxes, targets.labels, strict=True):
        if label >= 0:
            x1, y1, x2, y2 = (box + torch.tensor([3, 3, -3, -3])).round().int()
            assert image[y1:y2, x1:x2].float().mean() > 0.9 * image.float().mean(2).max()
            checked += 1
    assert checked >= 6


@pytest.mark.parametrize(
    ("folder", "split", "photos", "labels"),
    [
        ("insulators", "val", 58, {"insulator", "broken", "pollution-flashover"}),
        ("towers", "val", 32, {"insulator"}),
        ("pasted-defects", "train", 62, {"insulator", "defect"}),
        ("foreign-objects", "val", 81, {"nest", "kite", "balloon"}),
    ],
)
def test_each_real_set_is_read(data, folder, split, photos, labels):
    found = read_split(data / folder, split, {})
    assert len(found) == photos
    assert {label for photo in found for label in photo.labels} == labels
    trained, held_out = split_holdout(found)
    assert held_out and {*trained, *held_out} == set(found) and not set(trained) & set(held_out)


def test_a_broken_label_file_is_named(tmp_path):
    (tmp_path / "val.json").write_text('{"images": []}')
    with pytest.raises(InputError, match=r"val\.json.*categories"):
        read_split(tmp_path, "val", {})


def test_average_precision_against_a_value_worked_out_by_hand(tmp_path):
    boxes = np.float32([[0, 0, 10, 10], [20, 20, 30, 30]])
    found = [
        ("a", 0.9, [50, 50, 60, 60]),
        ("a", 0.8, [0, 0, 10, 10]),
        ("unlabelled", 1, [0, 0, 9, 9]),
    ]
    result = score([LabelledPhoto(tmp_path, boxes, ("a", "a"))], [found])
    # Precision is a half up to a recall of a half, which is 51 of COCO's 101 points.
    assert result.map50 == pytest.approx(0.5 * 51 / 101, abs=1e-4)
    assert list(result.labels) == ["a"]
    assert score([LabelledPhoto(tmp_path, boxes, ("a", "a"))], [[]]).map50 == 0


def test_a_run_learns_resumes_exports_and_flies(squares, tmp_path, monkeypatch):
    recipe, folder, model = (
        read_recipe(squares / "recipe.yaml"),
        tmp_path / "run",
        tmp_path / "model",
    )
    trainer, losses = Trainer(recipe, squares, folder), []
    # By steps and not by time, so that a slow machine learns as much.
    for step in range(150):
        losses.append(trainer.step(done=step / 150))
    trainer.save()
    assert np.mean(losses[-20:]) < np.mean(losses[:20]) / 2

    resumed = Trainer(recipe, squares, folder)
    assert resumed.step(0.99) == pytest.approx(trainer.step(0.99))
    assert resumed.step(0.99) == pytest.approx(trainer.step(0.99))  # Needs the optimiser's state.
    with pytest.raises(SettingError, match="another recipe"):
        Trainer(recipe.model_copy(update={"seed": 1}), squares, folder)

    assert run("export", folder, "--out", model).returncode == 0
    assert json.loads((model / "card.json").read_text())["scores"]["squares val"]["map50"] > 0.7
    assert "not empty" in run("export", folder, "--out", model).stderr
    run("inspect", squares / "squares/val/images", "--model", model, "--out", tmp_path / "out")
    assert sum(bool(line["detections"]) for line in lines_in(tmp_path / "out")) >= 9

    real_export = export.export_graph
    untrained = build_network("mobile-yolo", 1)
    monkeypatch.setattr(export, "export_graph", lambda _, *size: real_export(untrained, *size))
    with pytest.raises(ModelError, match="disagrees"):
        export.export_model(folder, tmp_path / "wrong")
    assert not (tmp_path / "wrong").exists()


def test_train_keeps_to_its_budget_across_calls(squares, tmp_path):
    options = "--recipe", squares / "recipe.yaml", "--data", squares, "--out", tmp_path
    assert run("train", *options, "--minutes", 0.02).returncode == 0
    first = Checkpoint.load(tmp_path).state
    assert f"resuming at step {first.step}" in run("train", *options, "--minutes", 0.1).stderr
    second = Checkpoint.load(tmp_path).state
    assert first.seconds >= 1.2 and second.seconds >= 6 and second.step > first.step
