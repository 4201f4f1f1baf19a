"""`train` and `export`."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import yaml

from defect_perception.errors import InputError, ModelError, SettingError
from defect_perception.inference.model_store import load_model
from defect_perception.inference.tensorrt.builder import build_engine
from defect_perception.networks.registry import build_network
from defect_perception.training.checkpoint import Checkpoint, RunState
from defect_perception.training.data.batches import BatchSampler
from defect_perception.training.data.formats.folder import read_dataset
from defect_perception.training.data.formats.photo import LabelledPhoto
from defect_perception.training.data.pasting import cut_patches, pasted
from defect_perception.training.data.sets import load_sets
from defect_perception.training.detection_task import DetectionTask
from defect_perception.training.distributed import DistributedContext
from defect_perception.training.export import detector as export
from defect_perception.training.export.graph import Deployed
from defect_perception.training.fine_tuning import recipe_for
from defect_perception.training.plan import plan_run
from defect_perception.training.recipe import read_recipe
from defect_perception.training.run import earlier_checkpoint, open_trainer
from defect_perception.training.trained_detector import TrainedDetector
from defect_perception.training.trainer import Trainer
from defect_perception.training.weights import Branch, Weights
from support import ROOT, lines_in, run

pytestmark = pytest.mark.slow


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


@pytest.fixture
def planned(squares):
    recipe = read_recipe(squares / "recipe.yaml")
    return recipe, load_sets(recipe, squares)


def take_steps(trainer, count, done=None):
    """By steps and not by time, so that a slow machine learns as much."""
    return [
        trainer.step(trainer.task.batch(trainer.state.step), done or step / count)
        for step in range(count)
    ]


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("config/recipes/*.yaml")), ids=lambda path: path.name
)
def test_each_shipped_recipe_credits_its_sets(path):
    assert all(entry.credit and entry.licence for entry in read_recipe(path).sets)


def test_the_shipped_recipe_counts_towers_as_sound_and_nothing_more():
    recipe = read_recipe(ROOT / "config/recipes/mobile-yolo.yaml")
    known = {entry.folder: entry.known_labels for entry in recipe.sets}
    assert known["towers"] == set(recipe.labels)
    assert known["foreign-objects"] == {"bird_nest", "foreign_object"}
    assert known["pasted-defects"] == {"insulator", "broken_insulator"}


def test_boxes_follow_their_objects_through_augmentation(planned):
    (images,), targets = BatchSampler(*planned).batch(1)
    checked = 0
    for image, (box, *_), (label, *_) in zip(images, targets.boxes, targets.labels, strict=True):
        if label >= 0:
            x1, y1, x2, y2 = (box + torch.tensor([3, 3, -3, -3])).round().int()
            assert image[y1:y2, x1:x2].float().mean() > 0.8 * image.float().mean(2).max()
            checked += 1
    assert checked >= 6


def test_a_run_learns_resumes_exports_and_teaches(squares, planned, tmp_path, monkeypatch):
    (recipe, sets), model, distributed = planned, tmp_path / "model", DistributedContext()
    trainer = open_trainer(recipe, squares, sets, distributed)
    losses = take_steps(trainer, 150)
    trainer.checkpoint().save(tmp_path)
    assert np.mean(losses[-20:]) < np.mean(losses[:20]) / 2

    resumed = open_trainer(
        recipe, squares, sets, distributed, earlier_checkpoint(tmp_path, recipe, distributed)
    )
    # The second step needs the optimiser's state.
    assert take_steps(resumed, 2, 0.99) == pytest.approx(take_steps(trainer, 2, 0.99))
    with pytest.raises(SettingError, match="another recipe"):
        earlier_checkpoint(tmp_path, recipe.model_copy(update={"seed": 1}), distributed)

    fewer = [sets[0]._replace(parts=sets[0].parts._replace(held_out=[]))]
    with pytest.raises(InputError, match="since this run began"):
        open_trainer(recipe, squares, fewer, distributed, Checkpoint.load(tmp_path))

    alone, taught = (
        take_steps(open_trainer(recipe, squares, sets, distributed, teacher=teacher), 1)
        for teacher in (None, Weights.load(str(tmp_path)))
    )
    assert taught > alone  # The same batch and weights, with the teacher's terms.

    assert run("export", tmp_path, "--out", model).returncode == 0
    assert load_model(str(model)).card.scores["squares val"].map50 > 0.7
    assert "not empty" in run("export", tmp_path, "--out", model).stderr

    real_export, untrained = export.export_graph, Deployed(build_network("mobile-yolo", 1))
    monkeypatch.setattr(export, "export_graph", lambda _, form: real_export(untrained, form))
    with pytest.raises(ModelError, match="disagrees"):
        export.export_detector(Checkpoint.load(tmp_path), tmp_path / "wrong", [])
    assert not (tmp_path / "wrong").exists()


def test_relearning_takes_a_label_from_the_shipped_network_and_keeps_the_others(squares, tmp_path):
    shutil.copytree(squares / "squares", tmp_path / "own")
    layout = {"train": "train/images", "val": "val/images", "names": ["flashover"]}
    (tmp_path / "own/data.yaml").write_text(yaml.safe_dump(layout))
    recipe, sets, start = plan_run(tmp_path / "own", None, None, None, [], True, True, print)
    weights = Weights.of_run(
        open_trainer(recipe, tmp_path, sets, DistributedContext(), start=start).checkpoint()
    )
    assert sorted(weights.labels) == sorted(start.labels)
    image = torch.zeros(1, 64, 64, 3, dtype=torch.uint8)
    before, (old, new) = (
        start.network()(image).logits[0],
        weights.network()(image).logits[0].chunk(2),
    )
    for label in start.labels:
        column, expected = weights.labels.index(label), before[:, start.labels.index(label)]
        answers, silent = (new, old) if label == "flashover" else (old, new)
        assert torch.allclose(answers[:, column], expected) and silent[:, column].max() < -20


def test_a_rare_label_is_not_relearned_and_does_not_stop_the_others(squares, tmp_path):
    shutil.copytree(squares / "squares", tmp_path / "own")
    layout = {"train": "train/images", "val": "val/images", "names": ["flashover", "bird_nest"]}
    (tmp_path / "own/data.yaml").write_text(yaml.safe_dump(layout))
    min((tmp_path / "own/train").rglob("*.txt")).write_text("1 0.5 0.5 0.2 0.2")
    recipe, sets, start = plan_run(tmp_path / "own", None, None, None, [], True, True, print)
    state = (
        open_trainer(recipe, tmp_path, sets, DistributedContext(), start=start).checkpoint().state
    )
    assert set(start.labels) - set(state.kept_branches[0]) == {"flashover"}


def test_pasted_defects_have_their_boxes_and_sound_pieces_have_none(data):
    photos = read_dataset(data / "insulators").split("train")[:20]
    patches, rng = cut_patches(photos, ["insulator"]), np.random.default_rng(0)
    assert {patch.label for patch in patches} >= {None, "broken"}
    grey, changed = np.full((360, 640, 3), 7, np.uint8), 0
    string = LabelledPhoto(Path(), np.float32([[280, 10, 360, 350]]), ("insulator",), (640, 360))
    for patch in patches:
        image, photo = pasted(rng, grey, string, patch, ["insulator"])
        if len(where := np.argwhere((image != grey).any(axis=2))[:, ::-1]):
            changed += 1
            assert photo.labels[1:] == ((patch.label,) if patch.label else ())
            middle = (where.min(axis=0) + where.max(axis=0)) / 2
            assert not patch.label or photo.boxes[1].reshape(2, 2).mean(axis=0) == pytest.approx(
                middle, abs=4
            )
    assert changed > 20


def test_the_papers_detr_trains_by_its_recipe_and_builds_an_engine(squares, planned):
    small = planned[0].model_dump(
        include={"input_width", "input_height", "crop_size", "pretrained"}
    )
    own = {"labels": ["mark"], "components": [], "sets": planned[0].sets, "warm_up_steps": 1}
    recipe = read_recipe(ROOT / "config/recipes/tinydef-detr-paper.yaml")
    trainer = open_trainer(
        recipe.model_copy(update=small | own), squares, planned[1], DistributedContext()
    )
    batch = trainer.task.batch(1)
    losses = [trainer.step(batch, 0.5) for _ in range(30)]
    assert np.mean(losses[-5:]) < 0.9 * np.mean(losses[:5])  # Denoising makes each step noisy.
    assert all(p.grad is not None for p in trainer.task.network.parameters())
    trained = TrainedDetector(trainer.checkpoint(), planned[1])
    graph = export.export_graph(trained.deployed, trained.signature)
    assert build_engine(pytest.importorskip("tensorrt_rtx_bindings"), graph, True)


def test_mixed_precision_gives_nearly_the_same_loss(squares, planned):
    losses = []
    for half in (False, True):
        torch.manual_seed(0)
        begun = Checkpoint(RunState(recipe=planned[0], data=squares), {})
        losses += take_steps(Trainer(DetectionTask(*planned), begun, DistributedContext(), half), 1)
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.05)


def test_a_users_folder_becomes_a_model_that_keeps_the_shipped_labels(simulated, tmp_path):
    photos, folder, model, label = (*(tmp_path / n for n in ("photos", "run", "model")), "锈 $x$")
    photos.mkdir()
    (photos / "classes.txt").write_text(label, encoding="utf-8")
    rng = np.random.default_rng(0)
    for index in range(20):
        image = cv2.resize(rng.integers(60, 160, (9, 16, 3), np.uint8), (640, 360))
        x, y = rng.integers(40, (600, 320)).tolist()
        cv2.imwrite(str(photos / f"{index}.jpg"), cv2.circle(image, (x, y), 20, (20, 70, 220), -1))
        (photos / f"{index}.txt").write_text(f"0 {x / 640} {y / 360} {40 / 640} {40 / 360}")

    plan = plan_run(photos, None, None, None, [], True, False, print)
    trainer = open_trainer(plan.recipe, photos, plan.sets, DistributedContext(), start=plan.start)
    take_steps(trainer, 70)
    trainer.state.seconds = 60.0
    folder.mkdir()
    trainer.checkpoint().save(folder)
    ended = run("train", "--data", photos, "--minutes", 1, "--out", folder)
    assert "resuming at step 70" in ended.stderr and f"1 {label} 0." in ended.stdout
    assert json.loads((folder / "scores.json").read_bytes())["scores"]["photos val"]["map50"] > 0.7
    assert all(cv2.imread(str(folder / name)).std() for name in ("curves.png", "mistakes.jpg"))
    assert run("export", folder, "--out", model).returncode == 0

    run("inspect", photos, "--model", model, "--out", tmp_path / "new")
    found = [{each["label"] for each in line["detections"]} for line in lines_in(tmp_path / "new")]
    assert sum(label in labels for labels in found) >= 16
    before, after = [], []
    for name, boxes in (("mobile-yolo", before), (model, after)):
        run("inspect", simulated / "flight", "--model", name, "--depth", "off", "--out", tmp_path)
        rows = (each for line in lines_in(tmp_path) for each in line["detections"])
        boxes += [each["score"] for each in rows if each["label"] != label]
    assert len(before) > 100 and sorted(after) == pytest.approx(sorted(before), abs=0.002)
    assert Weights.load(str(model)).labels == [*load_model("mobile-yolo").card.labels, label]


@pytest.mark.parametrize(
    ("start", "labels", "quiet", "crew"),
    [
        ("mobile-yolo", "Hard-Hat insulator rust", "Hard-Hat insulator", "Hard-Hat"),
        ("small-target", "helmet Insulator rust", "helmet", "helmet Insulator rust"),
    ],
)
def test_a_class_takes_its_role_from_its_name(tmp_path, start, labels, quiet, crew):
    cv2.imwrite(str(tmp_path / "a.jpg"), np.zeros((99, 99, 3), np.uint8))
    (tmp_path / "classes.txt").write_text("Hard-Hat\nInsulator\nrust")
    (tmp_path / "a.txt").write_text("".join(f"{index} .5 .5 .2 .2\n" for index in range(3)))
    recipe = recipe_for(read_dataset(tmp_path), load_model(start).card, [], True, print)
    found = recipe.labels, recipe.components, recipe.crew
    assert tuple(map(" ".join, found)) == (labels, quiet, crew)


def test_a_detr_gives_its_backbone_to_any_network_but_cannot_teach(planned):
    detr = build_network("tinydef-detr", 1).eval()
    for tensor in detr.backbone.parameters():
        tensor.data += 0.01
    weights = Weights("tinydef-detr", {}, [Branch(["mark"], detr.state_dict())], "")
    yolo = DetectionTask(*planned, start=weights).network.eval()
    image = torch.randint(0, 256, (1, 32, 32, 3), dtype=torch.uint8)
    assert torch.allclose(yolo.begin(image)[-1], detr.begin(image)[-1], atol=1e-4)
    with pytest.raises(SettingError, match="no DETR"):
        DetectionTask(*planned, teacher=weights)
    with pytest.raises(ModelError, match="only from its run"):
        Weights.load("depth-lite")


def test_a_broken_label_stops_train_before_it_writes(tmp_path):
    cv2.imwrite(str(tmp_path / "a.jpg"), np.zeros((9, 9, 3), np.uint8))
    (tmp_path / "classes.txt").write_text("rust")
    (tmp_path / "a.txt").write_text("0 .5 .5 .2 .2\n0 .5 .5\n")
    result = run("train", "--data", tmp_path, "--minutes", 1, "--out", tmp_path / "run")
    assert result.returncode == 1 and "a.txt, line 2" in result.stderr
    assert not (tmp_path / "run").exists()


def train_command(squares, out, minutes):
    options = "--recipe", squares / "recipe.yaml", "--data", squares, "--out", out
    return ["-m", "defect_perception", "train", *options, "--minutes", str(minutes)]


def test_ctrl_c_saves_the_run_and_the_same_command_resumes(squares, tmp_path):
    command = [sys.executable, *train_command(squares, tmp_path, 0.15)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("step 1,"))
        process.send_signal(signal.SIGINT)
        assert "the same command resumes" in process.stderr.read()
    first = Checkpoint.load(tmp_path).state
    assert process.returncode == 130 and first.step >= 1
    resumed = subprocess.run(command, capture_output=True, text=True)
    assert f"resuming at step {first.step}" in resumed.stderr and resumed.returncode == 0
    second = Checkpoint.load(tmp_path).state
    assert second.step > first.step and second.seconds + second.overhead_seconds >= 9


def test_two_processes_train_one_run_under_torchrun(squares, tmp_path):
    torchrun = Path(sys.executable).with_name("torchrun"), "--nproc-per-node", "2"
    loopback = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    steps = [0]
    for minutes in (0.05, 0.1):
        command = [*torchrun, *loopback, *train_command(squares, tmp_path, minutes)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        assert result.stderr.count("training on 2 x") == result.stdout.count("thresholds:") == 1
        steps.append(Checkpoint.load(tmp_path).state.step)
    assert f"resuming at step {steps[1]}" in result.stderr and steps[2] > steps[1] > 0


def test_each_process_draws_its_own_batch(planned):
    sampler = BatchSampler(*planned)
    first, again, other = (sampler.batch(1, rank).inputs[0] for rank in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
