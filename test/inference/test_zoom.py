import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobs import LABELS, centres, frame, zoom
from defect_perception.detections import Detections
from defect_perception.inference.detector import CropResult
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.model_store import Suppression
from defect_perception.inference.zoom.crops import crops_of, packed, search_crops, second_crops
from defect_perception.inference.zoom.fusion import fused
from defect_perception.pictures import ArrayPicture
from defect_perception.training.data.formats.folder import read_dataset
from support import lines_in, run

CANVAS, STILL = (640, 384), (5472, 3648)


def test_tiny_defects_all_along_a_diagonal_string_are_found_once_and_cheaply():
    marks = [(1100 + 300 * i, 600 + 300 * i) for i in range(8)]
    picture = frame(STILL, [((1000, 500), (3300, 2800))], marks, nests=[(4800, 700)])
    closer = zoom()
    assert not closer.detector.detect(picture).having(LABELS[1:]).any()
    found = closer.detect(picture)
    assert centres(found, "flashover") == pytest.approx(np.array(marks), abs=6)
    assert centres(found, "bird_nest") == pytest.approx(np.array([(4800, 700)]), abs=6)
    assert len(centres(found, "insulator")) == 1 and closer.detector.backend.runs <= 12


def test_a_frame_without_hardware_gets_one_run():
    closer = zoom()
    assert not closer.detect(frame((1920, 1080), [], [])) and closer.detector.backend.runs == 1


@given(st.integers(0, 2**32 - 1))
def test_crops_cover_their_component_and_never_overlap_in_a_run(seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(900, 8000, 2).tolist())
    whole = Letterbox.fit(size, CANVAS)
    crops = search_crops(whole, CANVAS)
    for corners in np.sort(rng.uniform(0, size, (6, 2, 2)), axis=1):
        own = crops_of(corners.ravel(), whole, CANVAS)
        for point in rng.uniform(*corners, (20, 2)) if own else ():
            assert any((c.region[:2] <= point).all() and (point <= c.region[2:]).all() for c in own)
        crops += own
    runs = packed(crops, CANVAS)
    assert sum(map(len, runs)) == len(crops)
    for crops in runs:
        used = np.zeros(CANVAS[::-1], int)
        for crop in crops:
            (x, y), (width, height) = crop.offset, crop.fitted
            used[y : y + height, x : x + width] += 1
            assert min(crop.region) >= 0 and np.less_equal(crop.region[2:], size).all()
        assert used.sum() == sum(np.prod(crop.fitted) for crop in crops) and used.max() == 1


@given(st.integers(0, 2**32 - 1))
def test_second_looks_fit_one_run_and_find_a_mark_where_it_is(seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(700, 2000, 2).tolist())
    marks = rng.integers(40, np.subtract(size, 40), (10, 2))
    boxes = np.float32(np.hstack([marks, marks]) + np.array([-1, -1, 1, 1]) * 12)
    crops = second_crops(boxes, Letterbox.fit(size, CANVAS), CANVAS)
    assert len(packed(crops, CANVAS)) == 1 and all(crop.is_mirrored for crop in crops)
    pixels, (x, y) = np.zeros((*size[::-1], 3), np.uint8), marks[0]
    pixels[y - 4 : y + 8, x - 2 : x + 12] = (0, 0, 255)
    detector = zoom().detector
    whole = detector.look_at_frame(ArrayPicture(pixels), 1)
    (look,) = detector.look_at_crops(pixels, packed(crops[:1], CANVAS)[0], 1, whole)
    assert centres(look.found, "flashover") == pytest.approx(np.array([(x + 5, y + 2)]), abs=1)


@pytest.mark.parametrize(("whole_score", "is_found"), [(0.002, False), (0.3, True)])
def test_a_cut_box_votes_only_for_one_that_default_settings_would_show(whole_score, is_found):
    def look(view, box, score):
        return CropResult(
            view, Detections(np.float32([box]), np.float32([score]), np.array([1]), LABELS)
        )

    looks = [
        look(Letterbox.fit((1920, 1080), CANVAS), [772, 600, 796, 624], whole_score),
        look(Letterbox((300, 300), (300, 300), origin=(500, 500)), [773, 600, 799, 624], 0.9),
    ]
    assert (fused(looks, Suppression()).scores > 0.5).tolist() == [is_found]


def test_the_default_finds_real_defects_in_20_megapixels_only_with_zoom(data, tmp_path):
    photos = [p for p in read_dataset(data / "insulators").split("val") if p.size == (640, 360)][
        :12
    ]
    pixels = cv2.resize(cv2.imread(str(data / "flights/nadir/DJI_0018.JPG")), STILL)
    truth = []
    for index, photo in enumerate(photos):
        x, y = 300 + 1300 * (index % 4), 300 + 1100 * (index // 4)
        pixels[y : y + 540, x : x + 960] = cv2.resize(cv2.imread(str(photo.path)), (960, 540))
        truth += [
            1.5 * b + (x, y, x, y)
            for b, n in zip(photo.boxes, photo.labels, strict=True)
            if n != "insulator"
        ]
    cv2.imwrite(str(tmp_path / "large.jpg"), pixels)

    def hits(*options):
        assert run("inspect", tmp_path / "large.jpg", "--out", tmp_path, *options).returncode == 0
        found = [d["box"] for d in lines_in(tmp_path)[0]["detections"] if d["label"] != "insulator"]
        points = np.reshape(found, (-1, 2, 2)).mean(axis=1)
        return sum(((box[:2] < points) & (points < box[2:])).all(axis=1).any() for box in truth)

    assert hits() >= 8 + 2 * hits("--zoom", "off")
