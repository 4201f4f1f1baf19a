import csv
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright

from defect_perception.errors import RecordError
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.pipeline.idle import IdleDetector
from defect_perception.pipeline.pipeline import Pipeline, Snapshot
from defect_perception.records.database import Record
from defect_perception.records.earlier_review import adopt_review
from defect_perception.records.folder import earlier_runs
from defect_perception.records.recorder import Recorder
from defect_perception.reports.exports import (
    check_exports_are_ours,
    write_all_exports,
    write_exports,
)
from defect_perception.reports.findings import findings_of
from defect_perception.settings import Settings
from made_alerts import LABEL, SOURCE, alert, recorder_in
from support import ROOT, features_in, place_of, run


@pytest.fixture(scope="module")
def inspection(tmp_path_factory, spot_model):
    folder = tmp_path_factory.mktemp("inspection")
    recorder = recorder_in(folder, spot_model)
    recorder.store([alert(1), alert(2, LABEL, "minor", source=SOURCE), alert(3, is_located=False)])
    recorder.store([alert(10, "broken_insulator", "critical")])
    recorder.finish(is_complete=True, skipped=0)
    write_all_exports(folder)
    return folder


def test_report_writes_the_same_files_from_the_record_alone(inspection, tmp_path):
    shutil.copy(inspection / "inspection.sqlite", tmp_path)
    assert run("report", tmp_path).returncode == 0
    for name in ("alerts.geojson", "alerts.kml", "alerts.csv", "report.html"):
        assert (tmp_path / name).read_bytes() == (inspection / name).read_bytes()
    assert features_in(tmp_path / "alerts.geojson")[1]["properties"]["label"] == LABEL


@pytest.mark.skipif(not shutil.which("ogr2ogr"), reason="GDAL is not installed")
@pytest.mark.parametrize("name", ["alerts.geojson", "alerts.kml"])
def test_gdal_finds_the_defects_where_they_are(inspection, name):
    command = ["ogr2ogr", "-f", "GeoJSON", "/vsistdout/", inspection / name]
    features = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[
        "features"
    ]
    latitude, longitude, _ = place_of((20, 3, 0))
    assert len(features) == 4 and features[2]["geometry"] is None
    assert features[0]["geometry"]["coordinates"][:2] == pytest.approx(
        [longitude, latitude], abs=1e-7
    )
    assert features[0]["properties"]["label"] == "flashover"
    assert features[1]["properties"]["label"] == LABEL


def test_text_is_never_a_formula_and_numbers_stay_numbers(inspection):
    with (inspection / "alerts.csv").open(encoding="utf-8-sig") as file:
        _, row, unplaced, _ = csv.DictReader(file)
    assert row["label"] == f"'{LABEL}" and row["source"].startswith("'@")
    assert float(row["latitude"]) < 0 and unplaced["latitude"] == ""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.slow
def test_the_report_sorts_filters_and_keeps_text_as_text(inspection):
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=quiet
        ).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((inspection / "report.html").as_uri())

        def ids():
            return page.locator("tbody tr:visible a").all_inner_texts()

        assert ids() == ["D10", "D1", "D3", "D2"]
        page.get_by_role("button", name="Id", exact=True).click()
        assert ids() == ["D1", "D2", "D3", "D10"]
        page.select_option("#severity", "serious")
        assert ids() == ["D1", "D3"] and page.locator("article:visible").count() == 2
        assert page.locator("#plan a:visible").count() == 1
        page.select_option("#severity", "")
        page.fill("#search", "DROP")
        assert ids() == ["D2"] and LABEL in page.locator("#D2").text_content()
        assert page.evaluate("window.ran") is None
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth)") == [360, 640] * 4
        )
        assert [url for url in requests if not url.startswith("data:")] == [page.url]


def test_format_1_opens_whole(tmp_path):
    """The dump is never edited: it stands for the records that users have kept."""
    with closing(sqlite3.connect(tmp_path / "inspection.sqlite")) as database:
        database.executescript((ROOT / "test/record_format_1.sql").read_text())
    record = Record(tmp_path / "inspection.sqlite")
    assert [alert.feature() for alert in record.alerts()] == record.features()
    assert [feature["id"] for feature in record.features()] == ["D1", "D2"]
    assert record.evidence("D1").close_up[:2] == b"\xff\xd8" and len(record.flown_path()) == 2
    assert run("report", tmp_path).returncode == 0


def test_format_2_opens_whole_with_its_reviews_and_takes_more(tmp_path):
    """This dump is never edited either."""
    with closing(sqlite3.connect(tmp_path / "inspection.sqlite")) as database:
        database.executescript((ROOT / "test/record_format_2.sql").read_text())
    before = (tmp_path / "inspection.sqlite").read_bytes()
    write_all_exports(tmp_path)
    assert (tmp_path / "inspection.sqlite").read_bytes() == before
    (kept,) = features_in(tmp_path / "alerts.geojson")
    assert (kept["properties"]["note"], kept["properties"]["tower"]) == ("climb it", "A")
    record = Record(tmp_path / "inspection.sqlite")
    record.decide("D2", {"review": "confirmed"})
    assert [alert.feature() for alert in record.alerts()] == record.features()
    assert record.decisions()["D1"]["note"] == "climb it" and not record.surveys()
    assert record.evidence("D1") and record.sample("D1") and len(record.glimpses()) == 2


def test_a_foreign_or_newer_file_is_refused_and_left_alone(inspection, tmp_path):
    newer = shutil.copy(inspection / "inspection.sqlite", tmp_path / "newer.sqlite")
    with closing(sqlite3.connect(newer)) as database:
        database.execute("PRAGMA user_version = 99")
    (tmp_path / "text.sqlite").write_text("not a database, but long enough to be read as one" * 9)
    for name, cause in (("newer", "format 99"), ("text", "not a database"), ("none", "not exist")):
        with pytest.raises(RecordError, match=cause):
            Record(tmp_path / f"{name}.sqlite")
    assert len(list(tmp_path.iterdir())) == 2


def test_what_a_failed_write_held_goes_into_the_next(spot_model, tmp_path):
    (tmp_path / "card").touch()
    recorder = recorder_in(tmp_path / "card/flight", spot_model)
    with pytest.raises(RecordError):
        recorder.store([alert(1)])
    (tmp_path / "card").unlink()
    recorder.store([alert(2)])
    record = Record(tmp_path / "card/flight/inspection.sqlite")
    assert [each.id for each in record.alerts()] == ["D1", "D2"] and record.evidence("D1")


WRITER = """
import itertools, pathlib, sys
from made_alerts import alert, recorder_in
recorder = recorder_in(pathlib.Path(sys.argv[1]), sys.argv[2])
for number in itertools.count(1):
    recorder.store([alert(number)])
    print("stored", number, flush=True)
"""


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_a_kill_at_any_moment_loses_nothing_that_was_stored(spot_model, tmp_path, seed):
    command = [sys.executable, "-c", WRITER, tmp_path, spot_model]
    environment = os.environ | {"PYTHONPATH": f"{ROOT / 'test'}:{os.environ.get('PYTHONPATH', '')}"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as writer:
        stored = [next(line for line in writer.stdout if line.startswith("stored"))]
        time.sleep(random.Random(seed).uniform(0, 0.2))
        writer.kill()
        stored += writer.stdout
    record = Record(tmp_path / "inspection.sqlite")
    assert len(record.features()) >= len(stored)
    assert all(record.evidence(feature["id"]) for feature in record.features())


def test_warnings_outlive_a_pulled_battery_and_a_second_start(spot_model, tmp_path):
    first = Recorder(tmp_path, pipeline := Pipeline(Settings(model=str(spot_model)), print), "", "")
    pipeline.restore("", Snapshot(unplaced={"no fix": 7}))
    pipeline._geotagger.alerting.heading.misfit = 0.1
    first.store(skipped=2)
    second = recorder_in(tmp_path, spot_model)
    second.resume(Record(tmp_path / "inspection.sqlite"))
    second.finish(is_complete=True, skipped=1)
    about = Record(tmp_path / "inspection.sqlite").about()
    assert (about["unplaced"], about["skipped"]) == ({"no fix": 7}, 3) and about["doubt"]


@pytest.mark.parametrize("has_ended", [False, True])
def test_decisions_outlive_a_rerun_that_lacks_their_alerts(spot_model, tmp_path, has_ended):
    for name, count, is_complete in (
        ("earlier-9", 2, True),
        ("earlier-10", 1, has_ended),
        ("", 2, True),
    ):
        recorder = recorder_in(tmp_path / name, spot_model)
        recorder.store([alert(number, source=f"{number}.jpg") for number in range(1, count + 1)])
        recorder.finish(is_complete, skipped=0)
    for name, number, review in ((9, 1, "confirmed"), (9, 2, "confirmed"), (10, 1, "rejected")):
        with closing(Record(tmp_path / f"earlier-{name}/inspection.sqlite")) as record:
            record.decide(f"D{number}", {"review": review})
    assert adopt_review(tmp_path, earlier_runs(tmp_path)) == (2, 2)
    decisions = Record(tmp_path / "inspection.sqlite").decisions()
    assert [decisions[name]["review"] for name in ("D1", "D2")] == ["rejected", "confirmed"]


@pytest.mark.parametrize(
    ("metres", "is_resumed", "ends"), [(0, False, False), (50, False, True), (0, True, True)]
)
def test_a_long_rest_ends_only_an_inspection_that_has_flown(metres, is_resumed, ends):
    rest, here = IdleDetector(600), Geodetic(*place_of((metres, 0, 0)))
    assert not rest.ends_the_inspection(Geodetic(*place_of((0, 0, 0))), 0, is_resumed)
    assert not rest.ends_the_inspection(here, 300, is_resumed)
    assert rest.ends_the_inspection(here, 1000, is_resumed) == ends


@pytest.mark.parametrize("name", ["report.html", "alerts.csv", "alerts.kml", "alerts.geojson"])
def test_report_replaces_its_own_files_but_not_the_users(inspection, tmp_path, name):
    record = Record(inspection / "inspection.sqlite")
    write_exports(findings_of(record), tmp_path)
    check_exports_are_ours(findings_of(record), tmp_path)
    (tmp_path / name).write_text("the user's own")
    refused = run("report", inspection, "--out", tmp_path)
    assert refused.returncode == 1 and name in refused.stderr
    assert (tmp_path / name).read_text() == "the user's own"
