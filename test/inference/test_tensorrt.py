import importlib.util
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from defect_perception.errors import BackendError
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.model_store import load_any_model, load_model, shipped_models
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.inference.probes import disagreement
from defect_perception.inference.tensorrt import open_tensorrt
from defect_perception.inference.tensorrt.builder import build_engine, logger_of
from defect_perception.inference.tensorrt.cache import cached_engine
from defect_perception.inference.tensorrt.gpu import Gpu
from defect_perception.pictures import resize
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene
from support import run

pytestmark = pytest.mark.slow

HAS_TENSORRT = importlib.util.find_spec("tensorrt") is not None


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.fixture
def rtx():
    """TensorRT-RTX has the API of strongly typed TensorRT, and builds without a GPU."""
    return pytest.importorskip("tensorrt_rtx_bindings")


@pytest.mark.parametrize("name", shipped_models())
def test_a_real_engine_builds_from_each_shipped_graph(rtx, name):
    phases = []
    plan = build_engine(rtx, load_any_model(name).graph, True, lambda *step: phases.append(step))
    assert len(plan) > 1_000_000
    assert phases and all(0 <= done <= 1 for _, done in phases)


@pytest.mark.parametrize("name", shipped_models())
def test_tensorrt_sees_fp16_convolutions_and_fp32_boxes(rtx, name):
    builder = rtx.Builder(logger_of(rtx))
    network = builder.create_network(1 << int(rtx.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = rtx.OnnxParser(network, logger_of(rtx))
    assert parser.parse(load_any_model(name).graph)
    layers = [network.get_layer(index) for index in range(network.num_layers)]
    layers = [layer for layer in layers if "Erf" not in layer.name]  # An activation, and unary.

    def types_of(kind):
        return {layer.get_output(0).dtype for layer in layers if layer.type == kind}

    assert types_of(rtx.LayerType.CONVOLUTION) == {rtx.float16}
    exact = rtx.LayerType.UNARY, rtx.LayerType.TOPK
    if load_any_model(name).card.kind == "detector":
        assert set().union(*map(types_of, exact)) == {rtx.float32}
    assert not types_of(rtx.LayerType.GRID_SAMPLE) and not types_of(rtx.LayerType.PLUGIN_V3)


class Spoiled(OnnxRuntimeBackend):
    """The true graph, with the kinds of fault that engines have had."""

    def __init__(self, model, spoil):
        super().__init__(model.graph)
        self.spoil = spoil

    def run(self):
        return self.spoil(dict(super().run()))


FAULTS = {
    "moved boxes": lambda out: out | {"boxes": out["boxes"] + 12},
    "weak scores": lambda out: out | {"scores": out["scores"] * 0.8},
    "nothing found": lambda out: out | {"scores": out["scores"] * 0},
    "other labels": lambda out: out | {"labels": (out["labels"] + 1) % 5},
    "overflow": lambda out: out | {"boxes": out["boxes"] * np.nan},
}


def load_with(model, faulty, engine):
    assert engine.path.stat().st_size > 1_000_000
    return Spoiled(model, FAULTS["weak scores"] if engine.options in faulty else dict)


@pytest.mark.parametrize("name", shipped_models())
def test_probes_pass_the_sound_graph_and_catch_each_fault(name):
    model = load_any_model(name)
    assert not disagreement(OnnxRuntimeBackend(model.graph), model.probes)
    faults = FAULTS.values()
    if model.card.kind == "depth":
        faults = [lambda out, k=k: {"depth": out["depth"] * k} for k in (0, 0.8, np.nan)]
    if model.card.kind == "reader":
        faults = [lambda out, k=k: {"maps": out["maps"] * k} for k in (0, 0.8, np.nan)]
        faults.append(lambda out: {"maps": np.roll(out["maps"], 1, axis=3)})
    assert all(disagreement(Spoiled(model, fault), model.probes) for fault in faults)


def test_an_engine_is_built_once_for_each_model_and_gpu(rtx):
    model, log = load_model("mobile-yolo"), []
    load = partial(load_with, model, ())
    first = cached_engine(rtx, "Orin sm87 x8", model, load, log.append)
    assert cached_engine(rtx, "Orin sm87 x8", model, load, log.append) == first and len(log) == 1
    retrained = replace(model, card=model.card.model_copy(update={"sha256": "another"}))
    others = (
        cached_engine(rtx, "Orin sm87 x16", model, load, log.append),
        cached_engine(rtx, "Orin sm87 x8", retrained, load, log.append),
    )
    assert len({first, *others}) == len(log) == 3


def test_a_wrong_fp16_engine_gives_way_to_fp32_and_a_wrong_one_of_those_is_refused(rtx, tmp_path):
    model, log, halves = load_model("mobile-yolo"), [], ("strongly typed FP16", "weakly typed FP16")
    with pytest.raises(BackendError, match=r"FP32 engine .* refused.* other boxes"):
        cached_engine(rtx, "Orin", model, partial(load_with, model, (*halves, "FP32")), print)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    engine = cached_engine(rtx, "Orin", model, partial(load_with, model, halves), log.append)
    assert engine.options == "FP32" and "FP16 engine of mobile-yolo is refused" in log[1]


def test_a_graph_that_does_not_parse_leaves_no_engine(rtx, tmp_path):
    broken = replace(load_model("mobile-yolo"), graph=b"")
    with pytest.raises(BackendError, match="refused"):
        cached_engine(rtx, "Orin", broken, None, print)
    assert not list(tmp_path.rglob("*.engine"))


@pytest.mark.skipif(HAS_TENSORRT, reason="TensorRT is installed")
def test_asking_for_tensorrt_without_it_is_an_error(simulated, tmp_path):
    asked = run("inspect", simulated / "flight", "--out", tmp_path / "out", "--backend", "tensorrt")
    for result in (asked, run("build-engine")):
        assert result.returncode == 1
        assert result.stderr.splitlines()[-1].startswith("error: TensorRT cannot run here")


@pytest.mark.parametrize("name", shipped_models())
def test_an_engine_agrees_with_onnx_runtime(name):
    try:
        gpu = Gpu()
    except BackendError as error:
        pytest.skip(f"running an engine needs a GPU: {error}")
    trt = pytest.importorskip("tensorrt" if HAS_TENSORRT else "tensorrt_rtx_bindings")
    model, flight = load_any_model(name), Flight(Scene(0, 1))
    backends = open_tensorrt(trt, gpu, model, print), OnnxRuntimeBackend(model.graph)
    letterbox = Letterbox.fit(flight.camera.size, (model.card.input.width, model.card.input.height))
    for shot in flight.shots()[::20]:  # Several, so that the CUDA graph must pick up new pixels.
        frame = resize(Renderer(flight).render(shot), *letterbox.fitted)
        for backend in backends:
            letterbox.place(frame, backend.inputs["image"][0])
        ours, reference = (backend.run() for backend in backends)
        if model.card.kind != "detector":
            assert all(np.abs(ours[name] - reference[name]).mean() < 0.01 for name in reference)
            continue
        assert np.allclose(ours["scores"], reference["scores"], atol=0.05)
        assert np.abs(ours["boxes"][0] - reference["boxes"][0, 0]).max(axis=1).min() < 2
    backends[0].close()
