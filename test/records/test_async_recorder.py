"""The live recorder, with a pipeline but without ROS."""

import os
import subprocess
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

from defect_perception.pictures import CompressedPicture, as_jpeg
from defect_perception.pipeline.pipeline import Pipeline
from defect_perception.records import async_recorder
from defect_perception.records.async_recorder import LIVE, AsyncRecorder
from defect_perception.records.database import Record
from defect_perception.records.recorder import Recorder
from defect_perception.reports.exports import write_all_exports
from defect_perception.settings import Settings
from made_alerts import alert, recorder_in
from support import features_in, spot_image


def until(is_so):
    deadline = time.monotonic() + 30
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def begin(spot_model, tmp_path):
    def begin(announce=list):
        pipeline = Pipeline(Settings(model=str(spot_model), depth="off"), print)
        return AsyncRecorder(pipeline, tmp_path, 0, LIVE, announce, write_all_exports, print, print)

    return begin


def test_an_alert_that_cannot_be_announced_is_a_fault_and_stops_no_other(begin):
    told = []

    def announce(alerts):
        for each in alerts:
            if each.id == "D1":
                raise RuntimeError("the publisher broke")
            told.append(each.id)

    recorder = begin(announce)
    recorder.submit([alert(1), alert(2)])
    recorder.submit([alert(3)])
    until(lambda: told == ["D2", "D3"])
    assert "the publisher broke" in recorder.fault and not recorder.is_disk_at_fault
    assert recorder.finish(skipped=0)
    assert len(features_in(recorder.folder / "alerts.geojson")) == 3


def test_the_end_does_not_wait_for_ever_on_a_hung_disk(begin, monkeypatch):
    told, mended = [], threading.Event()
    recorder = begin(told.extend)
    monkeypatch.setattr(async_recorder, "_LONGEST_END_S", 0.5)
    monkeypatch.setattr(async_recorder, "_STALLED_AFTER_S", 0.1)
    monkeypatch.setattr(Recorder, "store", lambda *_, **__: mended.wait(60))
    recorder.submit([alert(1)])
    assert not recorder.finish(skipped=0)
    assert "stalled" in recorder.fault and [each.recorded for each in told] == [False]
    mended.set()


def test_a_flight_that_lost_its_power_gets_its_report_at_the_next_start(
    begin, spot_model, tmp_path
):
    recorder_in(tmp_path / "flight-7", spot_model).store([alert(1)])
    recorder = begin()
    until((tmp_path / "flight-7/report.html").exists)
    assert "did not run to its end" in (tmp_path / "flight-7/report.html").read_text()
    assert [each["id"] for each in features_in(tmp_path / "flight-7/alerts.geojson")] == ["D1"]
    recorder.finish(skipped=0)


def test_the_report_says_which_alert_lacks_its_picture(spot_model, tmp_path):
    picture = CompressedPicture(as_jpeg(spot_image()), upright=False)
    recorder = recorder_in(tmp_path, spot_model)
    recorder.store([alert(1), alert(2).without_picture(), replace(alert(3), picture=picture)])
    recorder.finish(is_complete=True, skipped=0)
    write_all_exports(tmp_path)
    assert (tmp_path / "report.html").read_text().count("could not be saved") == 1


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=6m", "none", tmp_path]).returncode:
        pytest.skip("filling a disk needs the right to mount one")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_alerts_reach_a_full_disk_through_the_room_that_was_reserved(spot_model, small_disk):
    pipeline = Pipeline(Settings(model=str(spot_model), depth="off"), print)
    recorder = Recorder(small_disk, pipeline, "flight-7", LIVE, reserve=small_disk / ".reserve")
    recorder.store([alert(1)])
    room = os.statvfs(small_disk)
    (small_disk / "video").write_bytes(bytes(room.f_bavail * room.f_bsize))
    for number in range(2, 300):
        recorder.store([alert(number)])
    assert "full" in recorder.warning
    with closing(Record(small_disk / "inspection.sqlite")) as record:
        assert len(record.features()) == 299 and not record.evidence("D2")
        subprocess.run(["mount", "-o", "remount,size=60m", small_disk], check=True)
        recorder.store()
        assert record.evidence("D2")
