"""Alerts on workers without helmets."""

import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest

from defect_perception.detections import Detections
from defect_perception.errors import SettingError
from defect_perception.frame import Frame
from defect_perception.inference.models import Models
from defect_perception.pictures import ArrayPicture
from defect_perception.pipeline.pipeline import Pipeline
from defect_perception.settings import Settings
from support import START, features_in, run, spot_image, write_crew_model


@pytest.fixture
def crew_model(tmp_path):
    return str(write_crew_model(tmp_path / "crew"))


def watch(pipeline, heads, start=START):
    """A frame every 0.1 s, with a bare head at each of these places, or None."""
    alerts = []
    for index, head in enumerate(heads):
        frame = Frame(ArrayPicture(spot_image(head)), f"#{index}", start + index / 10)
        alerts += pipeline.process(frame).alerts
    return alerts + pipeline.conclude(end_tracks=True)


def test_a_bare_head_is_alerted_once_and_again_after_the_set_time(crew_model):
    pipeline = Pipeline(Settings(model=crew_model, depth="off", crew_repeat_s=3), print)
    alerts = watch(pipeline, [(50 + 9 * step, 200) for step in range(50)])
    assert [alert.id for alert in alerts] == ["W1", "W2"]
    assert alerts[1].first_seen - alerts[0].first_seen == pytest.approx(3, abs=0.11)
    assert not any(alert.geotag or alert.picture for alert in alerts)

    restarted = Pipeline(pipeline.settings, print)
    restarted.restore("", alerts=alerts)
    assert not watch(restarted, [(99, 99)] * 4, START + 5)
    assert [alert.id for alert in watch(restarted, [(99, 99)] * 30, START + 5.4)] == ["W3"]


def test_a_flicker_raises_nothing(crew_model):
    pipeline = Pipeline(Settings(model=crew_model, depth="off"), print)
    assert not watch(pipeline, [None, (99, 99), None, None] * 10)


def test_a_likelier_helmet_overrules_a_bare_head(crew_model):
    models = Models(Settings(model=crew_model, depth="off"), print)
    boxes, scores = np.float32([[0, 0, 20, 20], [1, 1, 21, 21]]), np.float32([0.9, 0.6])
    for labels, alerted in (([0, 1], 0), ([1, 0], 1)):
        defects, _, _, crew = models.policies.sort(
            Detections(boxes, scores, np.array(labels), models.labels)
        )
        assert (len(defects), len(crew)) == (0, alerted)


def test_a_crew_model_must_be_one(spot_model):
    with pytest.raises(SettingError, match="no labels for people"):
        Models(Settings(model="small-target", crew_model=str(spot_model)), print)


def test_undated_photos_alert_unless_alike_and_keep_no_picture(crew_model, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for index, head in enumerate([(99, 99), (101, 99), (400, 200)]):
        cv2.imwrite(str(photos / f"{index}.png"), spot_image(head))
    assert run("inspect", photos, "--model", crew_model, "--out", tmp_path).returncode == 0
    alerts = [each["properties"] for each in features_in(tmp_path / "alerts.geojson")]
    assert [(a["source"], a["kind"]) for a in alerts] == [("0.png", "crew"), ("2.png", "crew")]
    report = (tmp_path / "report.html").read_text()
    assert "<b>W2</b> no helmet" in report and "<b>0</b>defects" in report
    with closing(sqlite3.connect(tmp_path / "inspection.sqlite")) as record:
        assert not record.execute("SELECT * FROM evidence").fetchall()
