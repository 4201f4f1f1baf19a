"""Labels of strings, painted ones, and the reader's way from a recipe to a model folder."""

import json

import cv2
import numpy as np
import pytest
import torch

from defect_perception.discs import DiscState
from defect_perception.errors import InputError
from defect_perception.inference.model_store import load_reader
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.inference.probes import disagreement
from defect_perception.networks.predictions import Predictions, Targets
from defect_perception.training.calibration import fit_calibration
from defect_perception.training.checkpoint import Checkpoint
from defect_perception.training.data.batches import BatchSampler
from defect_perception.training.data.sets import load_sets
from defect_perception.training.distributed import DistributedContext
from defect_perception.training.export.graph import Deployed
from defect_perception.training.export.reader import export_reader
from defect_perception.training.losses.dense import detection_loss
from defect_perception.training.recipe import ReaderRecipe, Recipe
from defect_perception.training.run import open_trainer
from defect_perception.training.strings.labels import read_strings
from defect_perception.training.strings.painting import paint_string, some_strings
from defect_perception.training.thresholds import Outcome
from defect_perception.training.weights import Weights
from support import draw_string

pytestmark = pytest.mark.slow

SET = {"folder": ".", "labels": {"string": "insulator"}, "strings": "courses.json", "scored": False}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, images, boxes, strings = tmp_path_factory.mktemp("strings"), [], [], {}
    for index in range(4):
        pixels = np.zeros((384, 640, 3), np.uint8)
        discs = draw_string(pixels, np.array([320, 190]), 10 + 11 * index, 24, 12)
        cv2.imwrite(str(folder / f"{index}.png"), pixels)
        images.append({"id": index, "file_name": f"{index}.png"})
        box = [*discs.min(axis=0) - 12, *np.ptp(discs, axis=0) + 24]
        boxes.append({"image_id": index, "category_id": 1, "bbox": box})
        strings[f"{index}.png"] = [{"course": discs.tolist(), "diameter": 24, "states": "s" * 12}]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "string"}]}
    (folder / "train.json").write_text(json.dumps(coco))
    (folder / "courses.json").write_text(json.dumps(strings))
    return folder


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"states": "s"}, "one letter"),
        ({"course": [[1, 1]] * 2}, "repeats"),
        ({"diameter": 0}, "diameter"),
    ],
)
def test_a_broken_string_label_names_its_photo_and_its_fault(tmp_path, change, cause):
    label = {"course": [[0, 0], [9, 9]], "diameter": 5} | change
    (tmp_path / "strings.json").write_text(json.dumps({"a.jpg": [label]}))
    with pytest.raises(InputError, match=rf"a\.jpg.*{cause}"):
        read_strings(tmp_path / "strings.json")


def test_a_turned_strings_box_stays_tight(photos):
    recipe = Recipe(
        architecture="mobile-yolo", labels=["insulator"], components=["insulator"], sets=[SET],
        zoom=(0.9, 1.1), far=0,
    )  # fmt: skip
    sampler, slopes = BatchSampler(recipe, load_sets(recipe, photos)), []
    for (images,), targets in map(sampler.batch, range(0, 24, 4)):
        for image, (box, *_) in zip(images.numpy(), targets.boxes.numpy(), strict=True):
            x1, y1, x2, y2 = box.round().astype(int)
            grey = cv2.blur(image, (5, 5)).max(axis=2)[max(y1, 0) : y2, max(x1, 0) : x2]
            ys, xs = np.nonzero(grey > (int(grey.min()) + int(grey.max())) / 2)
            assert np.ptp(xs) > x2 - x1 - 20 and np.ptp(ys) > y2 - y1 - 20
            slopes.append((y2 - y1) / (x2 - x1))
    assert min(slopes) < 0.3 and max(slopes) > 3


def test_a_painted_gap_is_where_its_label_says():
    rng, checked = np.random.default_rng(1), 0
    for step in range(0, 4000, 100):
        string, _ = some_strings(rng, step)
        if string.pitch < 0.5 or DiscState.MISSING not in string.label.states:
            continue
        black, white = (np.full((200, 900, 3), level, np.uint8) for level in (0, 255))
        for image in (black, white):
            label = paint_string(image, string, np.diag([60.0, 60.0]), np.array([450, 100]))
        cover = 1 - (white - black.astype(float))[..., 0] / 255
        for (x, y), state in list(zip(label.course.astype(int), label.states, strict=True))[1:-1]:
            rim = cover[[y - 26, y + 26], x - 2 : x + 3].max()
            assert (rim < 0.1) == (state == DiscState.MISSING) or state == DiscState.CHIPPED
            checked += state == DiscState.MISSING
    assert checked >= 3


def test_the_reader_learns_resumes_exports_and_goes_on_from_its_model(photos, tmp_path):
    recipe = ReaderRecipe(
        architecture="disc-reader", sets=[SET], strips_per_step=6, optimizer="muon"
    )
    sets, alone = load_sets(recipe, photos), DistributedContext()
    trainer = open_trainer(recipe, photos, sets, alone)
    batch = trainer.task.batch(0, 0)
    losses = [trainer.step(batch, 0.3) for _ in range(40)]
    assert losses[-1] < 0.7 * losses[0]
    trainer.checkpoint().save(tmp_path)
    resumed = open_trainer(recipe, photos, sets, alone, Checkpoint.load(tmp_path))
    ours, theirs = ([each.step(batch, 0.3) for _ in range(2)] for each in (resumed, trainer))
    assert ours == pytest.approx(theirs, rel=1e-4)

    export_reader(Checkpoint.load(tmp_path), recipe, tmp_path / "model")
    model = load_reader(str(tmp_path / "model"))
    assert not disagreement(OnnxRuntimeBackend(model.graph), model.probes)
    again = open_trainer(recipe, photos, sets, alone, start=Weights.load(str(tmp_path / "model")))
    assert again.step(batch, 0.3) < 0.8 * losses[0]


def test_one_box_learns_and_gives_two_labels():
    box, logits = torch.tensor([[[0.0, 0, 24, 24]]]), torch.zeros(1, 1, 3, requires_grad=True)
    predictions = Predictions(box, logits, torch.tensor([[12.0, 12, 8]]))
    targets = Targets(box.expand(1, 2, 4), torch.tensor([[0, 2]]), torch.ones(1, 3, dtype=bool))
    detection_loss(predictions, targets, lambda a, b: (a - b).abs().sum(dim=1))[0].backward()
    assert logits.grad.sign().ravel().tolist() == [-1, 1, -1]

    class Fixed(torch.nn.Module):
        def forward(self):
            return box.expand(1, 2, 4), torch.tensor([[[-5.0, -5, -5], [2, -5, 3]]])

    assert Deployed(Fixed())()[2].tolist() == [[2, 0]]


def test_calibration_recovers_the_true_chances_and_needs_examples():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.05, 0.7, 3000)
    outcomes = [Outcome(None, "", None, x, rng.random() < (x / 0.7) ** 2) for x in scores]
    assert fit_calibration(outcomes)(np.array([0.2, 0.5])) == pytest.approx([0.08, 0.53], abs=0.06)
    assert fit_calibration(outcomes[:15]) is None
