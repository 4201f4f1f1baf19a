import json
import shutil

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from defect_perception.detections import Detections
from defect_perception.errors import ModelError
from defect_perception.inference.model_store import (
    Suppression,
    load_any_model,
    load_model,
    shipped_models,
)
from defect_perception.inference.models import Models
from defect_perception.inference.nms import eiou, suppress
from defect_perception.pictures import ArrayPicture
from defect_perception.settings import Settings
from support import features_in, run, spot_image


def test_eiou_against_a_value_worked_out_by_hand():
    kept, other = np.float32([[0, 0, 10, 10]]), np.float32([[2, 0, 12, 20]])
    # IoU 80/220; centres (2, 5) apart within a 12 by 20 box; sides in the ratios 1 and 2.
    expected = 80 / 220 - 0.5 * (29 / 544) ** 0.5 - 0.1 * 1
    settings = Suppression(distance_weight=0.5, shape_weight=0.1)
    assert eiou(kept, other, settings)[0, 0] == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 2**32 - 1))
def test_suppression_is_exactly_greedy(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 40, (40, 2))
    boxes = np.hstack([corners, corners + rng.uniform(15, 30, (40, 2))]).astype(np.float32)
    labels, settings = rng.integers(2, size=40), Suppression()
    alike, kept = eiou(boxes, boxes, settings) > settings.threshold, []
    for index in range(40):
        if not any(alike[better, index] and labels[better] == labels[index] for better in kept):
            kept.append(index)
    found = Detections(boxes, np.linspace(1, 0, 40, dtype=np.float32), labels, ("a", "b"))
    assert np.array_equal(suppress(found, settings).boxes, boxes[kept])


@pytest.mark.parametrize("size", [(640, 384), (1921, 1081), (333, 777), (4000, 2250), (200, 100)])
def test_boxes_come_back_in_the_pixels_of_the_frame(spot_model, size):
    detector = Models(Settings(model=str(spot_model), backend="onnxruntime"), print)
    centre = round(size[0] * 0.71), round(size[1] * 0.23)
    (box,) = detector.detect(ArrayPicture(spot_image(centre, size))).boxes
    assert box.reshape(2, 2).mean(axis=0) == pytest.approx(centre, abs=max(1, max(size) / 1000))


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.onnx", b"half a graph", "model.onnx is damaged"),
        ("model.onnx", None, "cannot read the model's .*model.onnx"),
        ("card.json", b"{", "card.json is damaged"),
        ("card.json", b"{}", "architecture: Field required"),
    ],
)
def test_a_damaged_model_names_its_cause(spot_model, tmp_path, file, content, cause):
    folder = shutil.copytree(spot_model, tmp_path / "model")
    (folder / file).write_bytes(content) if content else (folder / file).unlink()
    with pytest.raises(ModelError, match=cause):
        load_model(str(folder))


def test_a_missing_model_lists_the_shipped_ones():
    with pytest.raises(ModelError, match=r"'mobile-yoyo' not found.*mobile-yolo"):
        load_model("mobile-yoyo")


BUDGETS_MIB = {
    "tinydef-detr": 14,
    "mobile-yolo": 12,
    "depth-yolo": 7,
    "depth-lite": 5,
    "disc-reader": 3,
    "small-target": 4,
}


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_graph_keeps_the_contract(name):
    model = load_any_model(name)
    graph = onnx.load_from_string(model.graph).graph
    image, *others = graph.input
    shape = [side.dim_value for side in image.type.tensor_type.shape.dim]
    assert (image.name, image.type.tensor_type.elem_type) == ("image", onnx.TensorProto.UINT8)
    assert shape == [1, model.card.input.height, model.card.input.width, 3]
    is_detector = model.card.kind == "detector"
    assert [x.name for x in others] == ["depth"] * bool(is_detector and model.card.depth_model)
    outputs = {"detector": ["boxes", "scores", "labels"], "depth": ["depth"], "reader": ["maps"]}
    assert [output.name for output in graph.output] == outputs[model.card.kind]
    kernels = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    types = {tensor.data_type for tensor in graph.initializer if tensor.name in kernels}
    assert types == {onnx.TensorProto.FLOAT16}
    typed = onnx.shape_inference.infer_shapes(onnx.load_from_string(model.graph)).graph.value_info
    halves = {v.name for v in typed if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    last = [node for node in graph.node if node.op_type in ("Exp", "Softmax")][-1:]
    decoded = {name for node in last for name in node.output}
    for node in graph.node:  # Nothing that follows the decoding is rounded to FP16.
        decoded |= set(node.output) if decoded & set(node.input) else set()
    assert ("boxes" in decoded) == is_detector and halves and not decoded & halves
    assert onnx.load_from_string(model.graph).opset_import[0].version >= 17
    norms = {node.output[0] for node in graph.node if node.op_type == "LayerNormalization"}
    assert bool(norms) == (name == "tinydef-detr") and not norms & halves
    assert b".py" not in model.graph
    assert (
        sum(path.stat().st_size for path in shipped_models()[name].iterdir())
        < BUDGETS_MIB[name] * 2**20
    )
    assert all(data.credit and data.licence for data in model.card.training_data)


@pytest.mark.parametrize("name", sorted(shipped_models().keys() - {"depth-lite", "disc-reader"}))
def test_a_shipped_detector_scores_on_real_photos_as_its_card_says(data, name):
    photos, score = next(iter(load_model(name).card.scores.items()))
    scored = run("evaluate", "--model", name, "--data", data / photos.removesuffix(" val"))
    assert float(scored.stdout.split("mean")[1].split()[1]) == pytest.approx(score.map50, abs=0.01)
    assert float(scored.stdout.split("32 px:")[1].split()[0]) == pytest.approx(
        score.ap_small, abs=0.01
    )


def test_models_lists_each_with_its_size_scores_and_time():
    listed = run("models").stdout
    assert all(f"{name}: " in listed for name in BUDGETS_MIB)
    assert listed.count(" MiB") == listed.count(" ms on ") == len(BUDGETS_MIB)
    assert listed.count("mAP50 on insulators val") == 3


def test_the_default_model_scores_through_inspect_as_its_card_says(data, tmp_path):
    val = json.loads((data / "insulators/val.json").read_text())
    (tmp_path / "val").mkdir()
    for image in val["images"]:
        shutil.copy(data / "insulators" / image["file_name"], tmp_path / "val")
    assert run("inspect", tmp_path / "val", "--out", tmp_path, "--min-score", 0.001).returncode == 0
    scored = run(
        "evaluate", "--data", data / "insulators", "--detections", tmp_path / "detections.jsonl"
    )
    map50 = float(scored.stdout.split("mean")[1].split()[1])
    card = load_model("mobile-yolo").card
    assert map50 >= 0.55
    assert map50 == pytest.approx(card.scores["insulators val"].map50, abs=0.01)
    # The low score was for the log alone.
    alerts = [alert["properties"] for alert in features_in(tmp_path / "alerts.geojson")]
    assert alerts and all(each["score"] >= card.thresholds[each["label"]] for each in alerts)
