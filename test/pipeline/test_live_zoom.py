"""Live zoom is the offline one, on a budget of time. The clock here counts runs of the network."""

from types import SimpleNamespace

import numpy as np
import pytest

from blobs import LABELS, centres, frame, zoom
from defect_perception.inference.models import Models
from defect_perception.inference.policies import Policies
from defect_perception.inference.zoom.scheduler import CropScheduler
from defect_perception.pipeline.live_zoom import LiveZoom
from defect_perception.settings import Settings

RUN_S, FRAME_S = 0.01, 0.04


class Stream:
    def __init__(self, spot_model, share=0.5):
        self.offline, self.done, self.count = zoom(), [], 0
        self.models = Models(Settings(model=str(spot_model), depth="off"), print)
        self.models.zoom = zoom()
        self.models.detectors = [self.models.zoom.detector]
        self.models.policies = Policies(Settings(), [self.models.main.model.card])
        self.backend, self.began = self.models.main.backend, SimpleNamespace(runs=0, at=0.0)
        self.live = LiveZoom(self.models, share)
        self.live._scheduler = CropScheduler(share, self.now)

    def now(self):
        return self.began.at + (self.backend.runs - self.began.runs) * RUN_S

    def answer(self, picture):
        self.began = SimpleNamespace(runs=self.backend.runs, at=self.count * FRAME_S)
        self.count += 1
        published = []

        def steps(first, tell):
            closely = yield from self.models.look_closer(picture, first, 1)
            tell(found := self.models.answer(closely, first, 1))
            return picture, found

        self.done += self.live.take(picture, steps, published.append).done
        assert len(published) == 1
        return published[0]


@pytest.fixture
def stream(spot_model):
    return Stream(spot_model)


def test_it_finds_what_offline_finds_within_its_share_and_the_marks_move_with_their_strings(stream):
    xs = range(200, 1800, 280)

    def picture(shift, is_marked=True):
        strings = [((x + shift, 200), (x + shift, 800)) for x in xs]
        return frame((1920, 1080), strings, [(x + shift, 500) for x in xs if is_marked])

    stream.answer(picture(0))
    runs = stream.backend.runs
    answers = [stream.answer(picture(3 * step)) for step in range(1, 13)]
    assert stream.backend.runs - runs <= 12 * (1 + 0.5 * FRAME_S / RUN_S) + 1
    marks = np.array([(x + 36, 500) for x in xs])
    assert centres(answers[-1], "flashover") == pytest.approx(marks, abs=4)
    assert len(stream.done) > 2
    assert all(found.rows() == stream.offline.detect(x).rows() for x, found in stream.done)
    assert not [stream.answer(picture(36, False)) for _ in range(9)][-1].having(LABELS[1:]).any()


def test_a_nest_that_only_the_search_of_a_large_frame_finds_is_in_every_answer(stream):
    picture = frame((3840, 2160), [], [])
    picture.bgr(3840, 2160)[700:728, 900:928] = (0, 255, 0)
    assert not stream.offline.detector.detect(picture)
    assert [len(stream.answer(picture)) for _ in range(8)] == [1] * 8


def test_a_false_alarm_that_zoom_overrules_is_in_no_answer(stream):
    picture = frame((1920, 1080), [((500, 200), (500, 800))], [])
    # Fine stripes of red and magenta are a red spot only once they are shrunk.
    pixels = picture.bgr(1920, 1080)
    pixels[480:520, 482:520] = (0, 0, 255)
    pixels[480:520:6, 482:520] = pixels[481:520:6, 482:520] = (255, 0, 170)
    assert stream.offline.detector.detect(picture).having(["flashover"]).any()
    assert not stream.offline.detect(picture).having(["flashover"]).any()
    assert not any(stream.answer(picture).having(["flashover"]).any() for _ in range(8))


def test_a_frame_that_fails_in_zoom_holds_up_no_other():
    def failing():
        yield
        raise ValueError

    scheduler = CropScheduler(0.5, iter(np.arange(0, 9, 0.01)).__next__)
    scheduler.arrive()
    with pytest.raises(ValueError):
        scheduler.spend(failing())
    assert scheduler.is_idle


@pytest.mark.parametrize(
    ("period_s", "answered", "share"), [(0.1, 1, 0.7), (0.033, 1, 0.45), (0.008, 0.3, 0.35)]
)
def test_zoom_takes_the_spare_time_and_only_a_third_where_none_is_spare(period_s, answered, share):
    time = SimpleNamespace(now=1.0, zooming=0.0)

    def endless():
        while True:
            time.now, time.zooming = time.now + 0.002, time.zooming + 0.002
            yield

    scheduler, count = CropScheduler(0.7, lambda: time.now), 0
    while time.now < 21:
        began, count = time.now, count + 1
        scheduler.arrive()
        time.now += 0.012
        scheduler.spend(endless())
        time.now = max(time.now, began + period_s)
    assert count * period_s / 20 >= 0.95 * answered
    assert time.zooming / 20 == pytest.approx(share, abs=0.06)
