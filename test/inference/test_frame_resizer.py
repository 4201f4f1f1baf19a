"""The resizer's real graph, on ONNX Runtime. Only the last test needs a GPU."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from defect_perception.errors import BackendError
from defect_perception.inference.frame_resizer import FrameResizer, resizer_model
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.models import Models
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.inference.tensorrt import open_tensorrt, require_tensorrt
from defect_perception.inference.tensorrt.builder import build_engine
from defect_perception.pictures import ArrayPicture, DecodedOnce
from defect_perception.settings import Settings
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene

SMALL, FULL = resizer_model((400, 300), (96, 64)), resizer_model((1920, 1080), (640, 384))


class Apart(OnnxRuntimeBackend):
    """Like a GPU, it sees only the inputs that were uploaded."""

    def __init__(self, graph):
        super().__init__(graph)
        self.uploaded, self.frames = {}, 0

    def run(self, unchanged=()):
        self.frames += "frame" not in unchanged
        self.uploaded |= {n: x.copy() for n, x in self.inputs.items() if n not in unchanged}
        return {"resized": self._session.run(None, self.uploaded)[0]}


@given(st.integers(0, 2**32 - 1))
def test_any_crop_of_any_frame_is_as_opencv_cuts_it(seed):
    rng, resizer = np.random.default_rng(seed), FrameResizer(Apart(SMALL.graph))
    size = rng.integers(1, (401, 301))
    resizer.take(pixels := rng.integers(0, 256, (*size[::-1], 3), np.uint8))
    for origin in rng.integers(0, size, (3, 2)):
        sides = rng.integers(1, size - origin + 1), rng.integers(1, (97, 65))
        view = Letterbox(*(tuple(x.tolist()) for x in sides), origin=tuple(origin.tolist()))
        assert np.abs(resizer.cut(view).astype(int) - view.cut(pixels)).max() <= 2


def test_one_upload_serves_the_detector_its_close_looks_and_depth():
    flight, models = Flight(Scene(0, 1)), Models(Settings(), print)
    pixels = Renderer(flight).render(flight.shots()[25])
    on_cpu = models.detect(ArrayPicture(pixels))
    models.main.resizer = FrameResizer(backend := Apart(FULL.graph))
    before, found = backend.frames, models.detect(picture := DecodedOnce(ArrayPicture(pixels)))
    assert backend.frames == before + 1 and len(on_cpu) >= 6
    assert np.median(np.abs(found.boxes[:, None] - on_cpu.boxes).max(axis=2).min(axis=0)) < 2
    pixels[:] = 0
    assert np.ptp(models.depth.estimate(picture)) > 0.9 and picture.bgr(512, 288).any()


def test_a_frame_that_is_too_large_for_it_is_resized_on_the_cpu():
    flight, models = Flight(Scene(0, 1)), Models(Settings(), print)
    pixels = Renderer(flight).render(flight.shots()[25])
    on_cpu = models.detect(ArrayPicture(pixels))
    models.main.resizer = FrameResizer(Apart(resizer_model((1280, 720), (640, 384)).graph))
    models.detect(ArrayPicture(pixels[:720, :1280]))
    assert models.detect(ArrayPicture(pixels)).rows() == on_cpu.rows()


def test_a_resizer_that_is_off_by_a_pixel_is_refused():
    class Shifted(OnnxRuntimeBackend):
        def run(self, unchanged=()):
            return {"resized": np.roll(super().run()["resized"], 1, axis=1)}

    with pytest.raises(BackendError, match="gpu_frame"):
        FrameResizer(Shifted(SMALL.graph))


@pytest.mark.slow
def test_a_real_engine_builds_from_it():
    assert build_engine(pytest.importorskip("tensorrt_rtx_bindings"), FULL.graph, True)


def test_its_engine_agrees_with_opencv():
    try:
        trt, gpu = require_tensorrt()
    except BackendError as error:
        pytest.skip(f"running an engine needs a GPU: {error}")
    resizer = FrameResizer(open_tensorrt(trt, gpu, FULL, print))
    view = Letterbox.fit((1280, 720), (640, 384))
    for pixels in np.random.default_rng(1).integers(0, 256, (2, 720, 1280, 3), np.uint8):
        resizer.take(pixels)
        assert np.abs(resizer.cut(view).astype(int) - view.cut(pixels)).max() <= 2
