"""The shipped reader, on strings that are drawn here and in no way like those that it learned."""

import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from defect_perception.detections import Detections
from defect_perception.discs import DiscState
from defect_perception.inference.model_store import Calibration, load_reader
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.inference.reader.findings import with_readings
from defect_perception.inference.reader.reader import StringReader
from defect_perception.inference.reader.strips import Strip
from defect_perception.inference.steps import finish
from defect_perception.records.detections_log import detections_line
from support import draw_string

SIZE, CENTRE = (1400, 1400), np.array([700.0, 700.0])
LABELS = ("insulator", "broken_insulator", "flashover")


@pytest.fixture(scope="module")
def reader():
    model = load_reader("disc-reader")
    return StringReader(model, OnnxRuntimeBackend(model.graph, threads=1))


def meadow(size=SIZE):
    noise = np.random.default_rng(0).normal(0, 14, (size[1] // 6, size[0] // 6, 1))
    return cv2.resize((noise + np.array([70, 110, 100])).astype(np.uint8), size)


def read(reader, pixels, *rows, margin=30):
    """Behind a detector that puts one box around all the rows."""
    size, points = pixels.shape[1::-1], np.vstack(rows)
    box = np.hstack([points.min(axis=0) - margin, points.max(axis=0) + margin]).clip(0, size * 2)
    found = Detections(np.float32([box]), np.float32([0.6]), np.array([0]), LABELS)
    rows = finish(reader.steps(pixels, found.boxes.astype(float), found.scores))
    found = with_readings(found, np.array([True]), rows, size, lambda _, score: score >= 0.5)
    logged = json.loads(detections_line("", found[found.scores >= 0.5]))["detections"]
    return ([x for x in logged if x["label"] == name] for name in LABELS[:2])


def centre_of(each):
    return np.reshape(each["box"], (2, 2)).mean(axis=0)


@pytest.mark.parametrize("diameter", [24, 60, 130])
@pytest.mark.parametrize("degrees", [0, 20, 45, 90, 115, 160])
def test_a_gap_is_found_and_discs_are_counted_at_any_angle_and_size(reader, degrees, diameter):
    discs = draw_string(pixels := meadow(), CENTRE, degrees, diameter, 13, missing=[4])
    (string,), (gap,) = read(reader, pixels, discs, margin=diameter / 2)
    assert gap["damage"] == "missing_disc" and math.dist(centre_of(gap), discs[4]) < diameter / 3
    axis, states = np.reshape(string["axis"], (2, 2)), string["disc_states"]
    if math.dist(axis[0], discs[0]) > math.dist(axis[1], discs[0]):
        axis, states = axis[::-1], states[::-1]
    assert axis == pytest.approx(discs[[0, -1]], abs=diameter / 3)
    assert string["discs"] == 13 and states == ["sound"] * 4 + ["missing"] + ["sound"] * 8


_AT_THE_PIN_END = pytest.param([0], marks=pytest.mark.xfail(reason="it is taken for a socket"))


@pytest.mark.parametrize("missing", [[], [5, 6], [11], _AT_THE_PIN_END])
def test_neighbours_and_bare_caps_at_the_ends_are_each_found(reader, missing):
    discs = draw_string(pixels := meadow(), CENTRE, 30, 60, 12, missing)
    (string,), gaps = read(reader, pixels, discs)
    nearest = [np.hypot(*(discs - centre_of(gap)).T).argmin() for gap in gaps]
    assert sorted(nearest) == missing and string["discs"] == 12


def test_parallel_strings_in_one_box_are_read_apart(reader):
    pixels = meadow()
    rows = [
        draw_string(pixels, CENTRE + np.array([0, y]), 10, 50, 14, missing)
        for y, missing in ((-40, []), (40, [9]))
    ]
    strings, (gap,) = read(reader, pixels, *rows)
    assert [each["discs"] for each in strings] == [14, 14]
    assert math.dist(centre_of(gap), rows[1][9]) < 15


def test_a_bar_in_front_hides_a_disc_and_is_no_gap(reader):
    discs = draw_string(pixels := meadow(), CENTRE, 0, 60, 13)
    x = round(discs[6, 0])
    cv2.line(pixels, (x - 30, 0), (x + 30, SIZE[1]), (60, 62, 70), 38)
    (string,), gaps = read(reader, pixels, discs)
    assert not gaps and string["discs"] == 13
    assert string["disc_states"][6] == DiscState.HIDDEN.name.lower()


def test_alternating_sheds_are_no_gaps_and_no_discs(reader):
    pixels = meadow()
    cv2.line(pixels, (400, 700), (1000, 700), (50, 55, 130), 16)
    for index, x in enumerate(range(420, 990, 13)):
        cv2.ellipse(pixels, (x, 700), (3, 20 if index % 3 else 30), 0, 0, 360, (60, 66, 160), -1)
    (string,), gaps = read(reader, pixels, np.array([(420, 700), (980, 700)]))
    assert not gaps and "axis" in string and "discs" not in string


@pytest.mark.parametrize(
    ("centre", "diameter", "count", "why"),
    [
        ((60, 700), 60, 13, "cut_off"),
        (CENTRE, 6, 13, "too_small"),
        (CENTRE, 60, 0, "no_string_found"),
    ],
)
def test_a_string_that_cannot_be_read_says_why(reader, centre, diameter, count, why):
    pixels = meadow()
    discs = draw_string(pixels if count else meadow(), np.array(centre), 0, diameter, 13)
    (string,), gaps = read(reader, pixels, discs, margin=diameter / 2)
    assert string["unread"] == why and "discs" not in string and not gaps


def test_the_reader_never_takes_back_a_detectors_defect(reader):
    discs = draw_string(pixels := meadow(), CENTRE, 0, 60, 13)
    boxes = np.float32([[*discs[0] - 30, *discs[-1] + 30], [*discs[3] - 9, *discs[3] + 9]])
    found = Detections(boxes, np.float32([0.9, 0.55]), np.array([0, 1]), LABELS)
    rows = finish(reader.steps(pixels, boxes[:1].astype(float), found.scores[:1]))
    found = with_readings(found, np.array([True, False]), rows, SIZE, lambda _, x: x >= 0.5)
    chip = found[found.having(["broken_insulator"])]
    assert chip.scores[0] >= 0.55 and chip.details[0].damage == "chipped"
    assert found.details[0].disc_states.count(DiscState.CHIPPED) == 1


@given(st.integers(0, 2**32 - 1))
def test_a_strip_shows_each_point_where_it_says(seed):
    rng = np.random.default_rng(seed)
    points = np.array([(200, 200), (500, 330), (800, 400)]) + rng.uniform(-40, 40, (3, 2))
    strip = Strip.through(points[:: rng.choice([-1, 1])], *rng.uniform(0.25, 2, 2), (30, 30))
    x, y = rng.uniform((30, 24), (strip.width - 30, 40))
    across, down = strip.to_frame(np.array(x), np.array(y))
    ys, xs = np.mgrid[:620, :1000] + 0.5
    spot = 255 * np.exp(-(np.square(xs - across) + np.square(ys - down)) / 18)
    cut = strip.cut(np.dstack([spot.astype(np.uint8)] * 3))[..., 0].astype(float)
    cut[np.hypot(*(np.mgrid[:64, : strip.width].T - (y, x)).T) > 22] = 0
    moments = cv2.moments(cut)
    assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5 == pytest.approx(
        (x, y), abs=0.5
    )


def test_a_calibration_keeps_the_order_and_the_range_of_scores():
    scores = Calibration(slope=2.0, offset=1.0)(np.linspace(0, 1, 11))
    assert (np.diff(scores) > 0).all() and scores[[0, 5, -1]] == pytest.approx(
        [0, 0.731, 1], abs=1e-3
    )
