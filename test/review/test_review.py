"""Review in a real browser, and reports of several flights."""

import csv
import http.client
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from defect_perception.assets.towers import TowerAssignment
from defect_perception.detections import Detections
from defect_perception.records.database import Record
from defect_perception.reports.exports import write_all_exports
from defect_perception.training.data.formats.folder import read_dataset
from made_alerts import LABEL, alert, recorder_in
from support import ROOT, features_in, run, spot_image

pytestmark = pytest.mark.slow


def record(folder, model, alerts, name="flight-7", **about):
    recorder = recorder_in(folder, model)
    recorder.store([replace(each, inspection=name) for each in alerts], id=name, **about)
    recorder.finish(is_complete=True, skipped=0)
    write_all_exports(recorder.folder)
    return folder


@contextmanager
def reviewing(folder):
    command = [sys.executable, "-m", "defect_perception", "review", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[2]
        finally:
            server.terminate()
    assert server.returncode == 0


def ask(url, route, body=None, **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("POST" if body else "GET", urlsplit(url).path + route, body, headers)
        return connection.getresponse().status


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_an_engineer_reviews_by_keyboard_and_the_exports_follow(spot_model, tmp_path):
    record(tmp_path, spot_model, [alert(1), alert(2), alert(3), alert(4, LABEL)])
    with reviewing(tmp_path) as url, sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=quiet
        ).new_page()
        page.goto(url)
        expect(page.locator("#title")).to_have_text("D1 flashover")
        page.keyboard.type("crrucl")  # Confirms D1, rejects D2, and changes its mind on D3.
        expect(page.locator("#progress")).to_contain_text("3 of 4 reviewed")
        page.keyboard.press("Escape")
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#title")).to_have_text("D3 flashover")
        page.keyboard.type("lbird_nest\n")
        expect(page.locator("#severity")).to_have_value("minor")
        page.keyboard.type("1n<img src=x onerror='window.ran=1'>\n")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#title")).to_have_text(f"D4 {LABEL}")
        assert page.evaluate("window.ran") is None
        assert Record(tmp_path / "inspection.sqlite").decisions()["D2"] == {"review": "rejected"}
        page.wait_for_load_state("networkidle")
        assert page.evaluate("close_up.naturalWidth") == 360
    first, third, fourth = (each["properties"] for each in features_in(tmp_path / "alerts.geojson"))
    assert first["review"] == third["review"] == "confirmed" and "review" not in fourth
    assert (third["label"], third["model_label"], third["severity"]) == (
        "bird_nest",
        "flashover",
        "critical",
    )
    report = (tmp_path / "report.html").read_text()
    assert (
        "&lt;img src=x" in report and "1 alerts were rejected" in report and 'id="D2"' not in report
    )


def test_other_pages_cannot_read_or_decide_and_a_record_of_format_1_is_migrated(tmp_path):
    with closing(sqlite3.connect(tmp_path / "inspection.sqlite")) as database:
        database.executescript((ROOT / "test/record_format_1.sql").read_text())
    decision = json.dumps({"id": "D1", "review": "rejected"})
    with reviewing(tmp_path) as url:
        bare = f"http://{urlsplit(url).netloc}/"
        assert urlsplit(url).hostname == "127.0.0.1" and ask(url, "alerts") == 200
        assert ask(bare, "alerts") == ask(bare, "guess/decide", decision) == 403
        assert ask(url, "alerts", Host="rebound.example") == 403
        assert ask(url, "decide", decision, Origin="http://other.example") == 403
        assert ask(url, "../inspection.sqlite") == 404
        for bad in ("{", '{"id": "D9"}', '{"id": "D1", "severity": "odd"}', "x" * 30_000):
            assert ask(url, "decide", bad) == 400
        assert not Record(tmp_path / "inspection.sqlite").decisions()
        assert "another review" in run("review", tmp_path, "--no-browser").stderr
        assert ask(url, "decide", decision) == 200
    assert [each["id"] for each in features_in(tmp_path / "alerts.geojson")] == ["D2"]
    assert Record(tmp_path / "inspection.sqlite").evidence("D1")


def test_reviewed_frames_have_no_marks_and_no_box_that_nobody_ruled_on(spot_model, tmp_path):
    boxes = np.float32([[190, 90, 210, 110], [500, 80, 520, 100], [150, 20, 250, 300]])
    beside = Detections(boxes, np.ones(3), np.array([1, 1, 0]), ("insulator", "flashover"))
    folder = record(
        tmp_path / "a", spot_model, [replace(alert(1), beside=beside), alert(2), alert(3)]
    )
    with closing(Record(folder / "inspection.sqlite")) as stored:
        stored.decide("D1", {"review": "confirmed", "label": "rust"})
        stored.decide("D2", {"review": "rejected"})
    assert "1 defects and 1 false" in run("export-reviewed", folder, "--out", tmp_path / "b").stdout
    confirmed, rejected = read_dataset(tmp_path / "b").split("train")
    assert (confirmed.labels, rejected.labels, confirmed.size) == (("rust",), (), (500, 384))
    assert confirmed.boxes[0] == pytest.approx(boxes[0])
    pixels = cv2.imread(str(rejected.path)).astype(int)
    pixels[90:110, 190:210] = 100
    assert np.abs(pixels - 100).max() < 40


def test_a_false_box_over_another_alert_is_not_taught_as_background(spot_model, tmp_path):
    boxes = np.float32([[190, 90, 210, 110], [205, 95, 260, 130]])
    beside = Detections(boxes, np.ones(2), np.array([0, 0]), ("flashover",))
    folder = record(tmp_path / "a", spot_model, [replace(alert(1), beside=beside), alert(2)])
    with closing(Record(folder / "inspection.sqlite")) as stored:
        for name in ("D1", "D2"):
            stored.decide(name, {"review": "rejected"})
    assert "0 defects and 1 false" in run("export-reviewed", folder, "--out", tmp_path / "b").stdout


def test_inspecting_again_keeps_the_decisions(spot_model, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), spot_image((99, 99)))
    command = "inspect", tmp_path / "a.png", "--out", tmp_path, "--model", spot_model
    run(*command)
    with closing(Record(tmp_path / "inspection.sqlite")) as stored:
        stored.decide("D1", {"review": "rejected"})
    assert "1 of 1 reviewed" in run(*command).stderr and not features_in(
        tmp_path / "alerts.geojson"
    )


def on(tower, number, at, label="flashover"):
    return replace(alert(at, label), number=number, assignment=TowerAssignment(tower))


def test_flights_merge_and_the_coverage_of_an_earlier_release_proves_nothing(spot_model, tmp_path):
    towers = [[name, 10, index] for index, name in enumerate("ABCD")]
    flights = {
        "old": ([on("A", 1, 1), on("B", 2, 2), on("C", 3, 3), on("B", 4, 5, "rust")], {}),
        "one": ([on("A", 1, 1)], {"A": "well", "B": "too far", "C": "blurred"}),
        "two": (
            [on("D", 1, 4), on("A", 2, 1), on("A", 3, 1, "bird_nest")],
            {"B": "well", "D": "well"},
        ),
    }
    old, one, two = (
        record(tmp_path / name, spot_model, alerts, name, towers=towers, coverage=seen)
        for name, (alerts, seen) in flights.items()
    )
    assert "needs --out" in run("report", one, two).stderr
    assert "another inspection" in run("report", one, two, "--out", one).stderr
    assert run("report", one, two, "--against", old, "--out", tmp_path).returncode == 0

    def table(name, *columns):
        with (tmp_path / name).open(encoding="utf-8-sig") as file:
            return [" ".join(row[each] for each in columns) for row in csv.DictReader(file)]

    assert table("changes.csv", "id", "tower", "change") == [
        *("1-D1 A persisting", "2-D1 D new", "2-D3 A new", "D2 B not_seen_again"),
        *("D3 C not_seen_again", "D4 B not_seen_again"),
    ]
    assert table("changes.csv", "also", "earlier")[0] == "two/D2 old/D1"
    assert table("coverage.csv", "status") == ["defects", *["seen_poorly"] * 2, "defects"]
    assert "earlier release" in table("coverage.csv", "reason")[1]
    other_line = record(tmp_path / "other", spot_model, [], "other", towers=[["A", 20, 0]])
    assert "different towers" in run("report", one, other_line, "--out", tmp_path).stderr
    twice = features_in(tmp_path / "alerts.geojson")[0]["properties"]
    assert (twice["views"], twice["also"], twice["earlier"]) == (18, ["two/D2"], "old/D1")
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") == 6
