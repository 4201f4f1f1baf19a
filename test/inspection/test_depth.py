"""Relative depth, its metres, and what they are used for."""

import math

import cv2
import numpy as np
import onnx
import pytest
import torch
import yaml
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

from defect_perception.detections import Detections
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.depth_fit import fit_depth
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import BodyAttitude, Fix
from defect_perception.inference.model_store import load_depth_model
from defect_perception.inference.models import Models
from defect_perception.inference.tensorrt.builder import build_engine
from defect_perception.pictures import ArrayPicture
from defect_perception.pipeline.pipeline import Pipeline
from defect_perception.settings import Settings
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.labels import RayCaster
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene
from support import (
    FOCAL,
    ROOT,
    SIZE,
    START,
    lines_in,
    place_of,
    point_of,
    quaternion_of,
    run,
    spot_image,
    write_nan_depth_model,
)

NEAR_M, FAR_M, BOARD = 12.5, 50.0, (slice(120, 260), slice(220, 420))
TEXTURES = [
    cv2.resize(np.random.default_rng(seed).integers(0, 256, (96, 250, 3), np.uint8), (1000, 384))
    for seed in (0, 1)
]


def board_before_a_wall(east):
    """The frame and the true depth, for a camera that looks north from `east` <= 0."""
    shift_far, shift_near = (round(FOCAL * east / z) for z in (FAR_M, NEAR_M))
    image, depth = (
        np.roll(TEXTURES[0], -shift_far, 1)[:, : SIZE[0]].copy(),
        np.full(SIZE[::-1], FAR_M),
    )
    place = BOARD[0], slice(BOARD[1].start - shift_near, BOARD[1].stop - shift_near)
    image[place], depth[place] = TEXTURES[1][BOARD], NEAR_M
    return image, depth


def fly(easts, as_map, gps_sigma=0.03, boxes_from=math.inf):
    pipeline = Pipeline(Settings(depth="off"), print)
    pipeline.add_reading(Camera.pinhole(SIZE, FOCAL))
    maps = []
    for index, east in enumerate(easts):
        stamp, (image, depth) = START + index / 4, board_before_a_wall(east)
        pipeline.add_reading(Fix(stamp, Geodetic(*place_of((east, 0, 0))), (gps_sigma,) * 2))
        pipeline.add_reading(BodyAttitude(stamp, quaternion_of(0)))
        frame = Frame(ArrayPicture(image), "frame", stamp)
        maps += pipeline.scale_depth(frame, as_map(depth).astype(np.float32))
        found = Detections(
            np.float32([[350, 182, 370, 202]]), np.float32([0.8]), np.array([0]), ("x",)
        )
        pipeline._geotagger.add_frame(frame, found[np.array([index >= boxes_from])])
    return pipeline, maps


def true_map(depth):
    return depth == NEAR_M


def test_motion_gives_a_true_map_its_metres():
    _, maps = fly(np.arange(-3, 0.1, 0.6), true_map)
    assert len(maps) == 4  # The first two frames have no baseline.
    assert maps[-1].metres == pytest.approx(board_before_a_wall(0)[1], rel=0.03)


@pytest.mark.parametrize(
    ("easts", "as_map", "gps_sigma", "reason"),
    [
        ([0] * 6, true_map, 0.03, "not moved"),
        (np.arange(-3, 0.1, 0.6), lambda depth: depth == FAR_M, 0.03, "not nearer"),
        (np.arange(-3, 0.1, 0.6), np.zeros_like, 0.03, "too few near"),
        (np.arange(-3, 0.1, 0.6), true_map, 5.0, "GPS"),
    ],
)
def test_relative_depth_is_not_passed_off_as_metres(easts, as_map, gps_sigma, reason):
    pipeline, maps = fly(easts, as_map, gps_sigma)
    assert not maps and reason in str(pipeline.depth_obstacle)


def test_a_fit_is_judged_on_the_points_that_it_did_not_use():
    relative = np.concatenate([np.linspace(0, 0.2, 20), np.linspace(0.7, 1, 20)])
    inverse_range, sigmas = 0.08 * relative + 0.01, np.full(40, 0.002)
    assert fit_depth(relative, inverse_range, sigmas) == pytest.approx((0.08, 0.01, 0), abs=1e-9)
    inverse_range[21::2] *= 1.4
    assert "disagrees" in str(fit_depth(relative, inverse_range, sigmas))


def test_a_defect_first_seen_in_a_hover_is_placed_by_depth():
    pipeline, _ = fly([-2.4, -1.8, -1.2, -0.6, *[0] * 16], true_map, boxes_from=5)
    (alert,) = pipeline.alerts
    about, error = alert.feature()["properties"], point_of(alert.feature()) - (1, NEAR_M, 0)
    assert about["method"] == "depth" and np.linalg.norm(error) < 0.4 < about["error_m"] < 3


def test_the_background_gives_no_range_to_what_the_map_has_missed():
    metric = fly(np.arange(-3, 0.1, 0.6), true_map)[1][-1]
    assert metric.range_of(np.array([0.45, 0.45, 0.55, 0.55]))[0] == pytest.approx(NEAR_M, rel=0.03)
    assert metric.range_of(np.array([0.1, 0.1, 0.2, 0.2])) is None


@pytest.mark.slow
def test_depth_lite_finds_the_hardware_of_an_unseen_flight():
    flight = Flight(Scene(7, 1))
    renderer, shot = Renderer(flight), flight.shots()[20]
    inverse_range = Models(Settings(), print).depth.estimate(ArrayPicture(renderer.render(shot)))
    truth = RayCaster(renderer.surroundings(0)).depth(
        shot, flight.camera, inverse_range.shape[::-1]
    )
    assert np.corrcoef(inverse_range.ravel(), 1 / truth.ravel())[0, 1] > 0.75


def test_save_depth_writes_each_photos_map_and_loses_none(spot_model, tmp_path):
    (photos := tmp_path / "photos" / "day 2").mkdir(parents=True)
    for path in (photos / "a.jpg", photos / "a.png", photos.parent / "a.jpg"):
        cv2.imwrite(str(path), spot_image((99, 99), (300, 400)))
    out = photos.parent / "results"
    options = "inspect", photos.parent, "--model", spot_model, "--out", out, "--save-depth"
    assert run(*options).returncode == run(*options).returncode == 0
    for folder in (out, out / "earlier-1"):
        assert len(list((folder / "depth").rglob("*.png"))) == 3
    saved = cv2.imread(str(out / "depth/a.png"), cv2.IMREAD_UNCHANGED)
    assert saved.dtype == np.uint16 and saved.shape[0] / saved.shape[1] == 4 / 3
    assert "depth is off" in run(*options, "--depth", "off").stderr

    spoiled = run(*options, "--depth", write_nan_depth_model(tmp_path / "nan"))
    assert spoiled.returncode == 3 and "not finite" in spoiled.stderr
    assert len(lines_in(out)) == 3 and not list(out.glob("depth/**/*.png"))

    (theirs := tmp_path / "theirs/depth/notes.txt").parent.mkdir(parents=True)
    theirs.touch()
    assert "holds other files" in run(*options, "--out", tmp_path / "theirs").stderr


def test_the_depth_recipe_trains_and_exports(data, tmp_path):
    assert run("simulate", "--photos", 2, "--out", tmp_path / "rendered").returncode == 0
    (tmp_path / "towers").symlink_to(data / "towers")
    base = str(ROOT / "config/recipes/depth-lite.yaml")
    variant = {"base": base, "shares": {"insulators": 0, "foreign-objects": 0}}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(variant))
    first = tmp_path / "first"
    train = "train", "--recipe", tmp_path / "recipe.yaml", "--data", tmp_path, "--minutes", 0.05
    assert run(*train, "--start", "mobile-yolo", "--out", first).returncode == 0
    assert (
        run(*train, "--start", first, "--teacher", first, "--out", tmp_path / "run").returncode == 0
    )
    assert run("export", tmp_path / "run", "--out", tmp_path / "model").returncode == 0
    card = load_depth_model(str(tmp_path / "model")).card
    assert [each.name for each in card.training_data] == ["rendered", "towers"]
    assert "taught by depth-lite" in card.training


@pytest.mark.slow
def test_depth_anything_exports_safely_and_builds(tmp_path):
    """The real architecture of V2 Small, with random weights."""
    torch.manual_seed(0)
    config = DepthAnythingConfig()
    config.backbone_config.out_indices = [3, 6, 9, 12]
    model = DepthAnythingForDepthEstimation(config).eval()
    for module in (*model.neck.modules(), *model.head.modules()):
        if isinstance(module, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            module.reset_parameters()  # As they start, they shrink the signal to nothing.
    model.head.conv3.bias.data.fill_(1)
    model.save_pretrained(tmp_path / "source")
    assert sum(p.numel() for p in model.parameters()) == pytest.approx(24.8e6, rel=0.01)

    options = "--source", tmp_path / "source", "--width", 140, "--height", 84
    result = run("fetch-depth", *options, "--out", tmp_path / "model")
    assert result.returncode == 0, result.stderr
    depth = Models(Settings(depth=str(tmp_path / "model")), print).depth
    image = TEXTURES[0][:84, :140]
    rgb = (image[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        wanted = model(torch.tensor(rgb).float().permute(2, 0, 1)[None]).predicted_depth[0].numpy()
    ours = depth.estimate(ArrayPicture(image))
    assert ours == pytest.approx((wanted - wanted.min()) / np.ptp(wanted), abs=0.02)

    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(depth.model.graph)).graph
    types = {each.name: each.type.tensor_type.elem_type for each in graph.value_info}
    makers = {node.output[0]: node for node in graph.node}
    fragile = [node for node in graph.node if node.op_type in ("LayerNormalization", "Softmax")]
    for node in (each for each in list(fragile) if each.op_type == "Softmax"):
        while node.op_type != "MatMul":  # Back to the product of queries and keys.
            fragile.append(node := makers[node.input[0]])
    assert len(fragile) > 48 and {types[n.output[0]] for n in fragile} == {onnx.TensorProto.FLOAT}
    assert all(each.s != b"cubic" for node in graph.node for each in node.attribute)
    assert len(depth.model.graph) < 52e6
    assert build_engine(pytest.importorskip("tensorrt_rtx_bindings"), depth.model.graph, True)


@pytest.mark.slow
def test_a_source_that_is_no_model_names_the_way_out(tmp_path):
    result = run("fetch-depth", "--source", tmp_path, "--out", tmp_path / "model")
    assert result.returncode == 1 and "config.json and model.safetensors" in result.stderr
