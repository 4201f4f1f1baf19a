"""What goes wrong in the air, with real processes over real DDS."""

import json
import math
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import Header

from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.loopback import free_port
from defect_perception.errors import UserError
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import BodyAttitude, Fix, GpsTime
from defect_perception.nodes.messages import (
    camera_info_message,
    compressed_message,
    image_message,
    reading_message,
    time_message,
)
from flying import DEFECT, PATIENCE_S, answer_to, fly_past, listen
from peer import Peer
from support import (
    FOCAL,
    SIZE,
    START,
    features_in,
    place_of,
    point_of,
    quaternion_of,
    run,
    spot_image,
    write_endless_depth_model,
    write_fickle_model,
)

NAMED_WITHIN_S = 2.0 + 1.0  # A second more, for a busy machine.


class Hover:
    """A sound aircraft, until a test changes one of these."""

    def __init__(self, harness, peer=None):
        self.harness, self.peer = harness, peer
        self.statuses = listen(harness, DiagnosticArray, "/diagnostics")
        self.mend()

    def mend(self):
        self.pixels, self.camera = spot_image(), Camera.pinhole(SIZE, FOCAL)
        self.place, self.frame_stamp = place_of((0, 0, 0)), lambda now: now

    def step(self):
        now, publishers = time.time(), self.harness.publishers
        header = Header(stamp=time_message(self.frame_stamp(now)))
        fixes = [Fix(now, Geodetic(*self.place), (0.03, 0.05))] if self.place else []
        for reading in (*fixes, BodyAttitude(now, quaternion_of(0))):
            topic, message = reading_message(reading, "")
            publishers[topic].publish(message)
        if self.camera:
            publishers["camera_info"].publish(camera_info_message(self.camera, header))
        if self.pixels is not None:
            publishers["image"].publish(image_message(self.pixels, header))
        if self.peer:
            self.peer.turn()
        self.harness.wait(0.1)

    def until(self, condition, seconds=PATIENCE_S):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, (self.statuses[-1:], self.peer and self.peer.texts)
            self.step()

    def until_said(self, words, seconds=PATIENCE_S, node="perception"):
        self.statuses.clear()
        name = f"{self.harness.namespace}/{node}"
        self.until(
            lambda: any(
                s.name == name and words in s.message for m in self.statuses for s in m.status
            ),
            seconds,
        )

    def until_told(self, words):
        self.peer.received.clear()
        self.until(lambda: any(words in text for text in self.peer.texts))


def test_each_fault_of_a_sensor_is_named_in_time_and_inspection_resumes(harness, start):
    start()
    hover = Hover(harness)
    hover.camera, stuck = None, time.time()
    hover.until_said("camera_info is missing")
    hover.camera = Camera(SIZE, np.zeros((3, 3)))
    hover.until_said("all zeros")
    for name, value, words in (
        ("pixels", None, "no frames"),
        (
            "pixels",
            spot_image(size=(640, 480)),
            "the calibration is for 640x384, the frame is 640x480",
        ),
        ("place", None, "no valid fix"),
        ("place", (math.nan,) * 3, "no valid fix"),
        ("frame_stamp", lambda _: 0, "no stamp"),
        ("frame_stamp", lambda _: stuck, "repeat a stamp"),
        ("frame_stamp", lambda now: now - 1e6, "another clock"),
        ("frame_stamp", lambda now: now - 3, "lag behind the poses"),
        ("frame_stamp", lambda now: now + 1e6, "another clock"),
        ("place", place_of((30, 0, 0)), "jumped"),
    ):
        hover.mend()
        hover.until_said("inspecting")
        for _ in range(6):
            hover.step()
        setattr(hover, name, value)
        hover.until_said(words, NAMED_WITHIN_S)
    hover.until_said("inspecting")


@pytest.mark.parametrize("at", [6, 12, 18])
def test_a_gps_jump_during_a_pass_sends_no_wrong_position(harness, start, at):
    node = start()
    fly_past(harness, gps_error=lambda index: np.array([6, -8, 0]) * (index >= at))
    harness.stop(node)
    assert len(harness.active_alerts) == 1
    for alert in filter(lambda each: each["geometry"], harness.alerts):
        assert math.dist(point_of(alert)[:2], DEFECT[:2]) < alert["properties"]["error_m"]


@pytest.fixture
def piloted(harness):
    address = f"127.0.0.1:{free_port()}"
    harness.start("mavlink", {"url": f"udpin:{address}", "text_bytes_per_s": 2000.0})
    peer = Peer(f"udpout:{address}")
    yield Hover(harness, peer)
    peer.link.close()


def test_the_pilot_hears_ready_stopped_and_which_tower_was_missed(
    harness, start, piloted, tmp_path
):
    latitude, longitude, _ = place_of((0, 20, 0))
    (tmp_path / "a.csv").write_text(f"name,lat,lon\nT17,{latitude},{longitude}")
    piloted.peer.heartbeat.base_mode = 0
    piloted.peer.turn = lambda: piloted.peer.received.extend(piloted.peer.poll())  # No poses.
    node = start(assets=str(tmp_path / "a.csv"))
    piloted.pixels = None
    piloted.until_told("NOT READY: no camera frames")
    piloted.mend()
    piloted.until_told("Inspection READY")

    doctor = [
        "doctor",
        "--namespace",
        harness.namespace,
        "--record-dir",
        tmp_path,
        "--seconds",
        "2",
    ]
    with psutil.Popen(["defect-perception", *doctor], stdout=-1, text=True) as checking:
        piloted.until(lambda: checking.poll() is not None, 60)
        said = checking.stdout.read()
    assert all(
        f"ok      {each}" in said for each in ("back end", "camera", "calibration", "poses")
    ), said

    assert "connected to system 42, but no ground station" in said

    piloted.peer.heartbeat.base_mode = mavlink.MAV_MODE_FLAG_SAFETY_ARMED
    piloted.peer.set_mode(0x05040000)  # Return to launch.
    piloted.until_told("Seen poorly: T17")
    piloted.pixels = None
    piloted.until_told("STOPPED: no camera frames")
    piloted.mend()
    piloted.until_told("Inspection missed")
    node.kill()
    harness.stop(node)
    piloted.until_said("perception is silent", NAMED_WITHIN_S, "mavlink")
    piloted.until(lambda: "Inspection STOPPED: perception is silent" in piloted.peer.texts)
    assert not piloted.peer.commands


def test_the_pilot_hears_why_the_node_cannot_start(harness, piloted):
    piloted.until(lambda: piloted.peer.received)
    command = [
        sys.executable,
        "-m",
        "defect_perception.nodes.perception",
        "--ros-args",
        "-p",
        "model:=none",
    ]
    with psutil.Popen([*command, "-r", f"__ns:={harness.namespace}"]):
        piloted.until_told("NOT READY: bad model")


def test_a_long_rest_after_a_flight_begins_a_new_inspection(harness, spot_model, tmp_path):
    code = "import defect_perception.nodes.perception as p; p._LEAST_REST_S = 1"
    parameters = {"model": str(spot_model), "record_dir": str(tmp_path), "resume_within_s": 1.0}
    harness.run([sys.executable, "-c", f"{code}; p.run_node(p.PerceptionNode)"], parameters)
    hover = Hover(harness)
    hover.until_said("inspecting")
    hover.place = place_of((50, 0, 0))
    hover.until(lambda: len(list(tmp_path.rglob("inspection.sqlite"))) == 2)
    assert len(list(tmp_path.rglob("report.html"))) == 1


def test_doctor_says_what_to_do_when_nothing_runs(harness, tmp_path):
    (tmp_path / "file").touch()
    result = run(
        "doctor",
        "--namespace",
        harness.namespace,
        "--seconds",
        1,
        "--record-dir",
        tmp_path / "file",
    )
    assert result.returncode == 1 and result.stdout.count("->") >= result.stdout.count("FAULT") == 4
    assert "no frame arrives" in result.stdout and "cannot write" in result.stdout


def test_doctor_does_not_blame_the_cable_when_only_perception_is_missing(harness, start, piloted):
    node = start()
    piloted.until_told("Inspection")
    node.kill()
    harness.stop(node)
    piloted.until_said("connected to system 42", node="mavlink")
    doctor = ["defect-perception", "doctor", "--namespace", harness.namespace, "--seconds", "2"]
    piloted.until_said("perception", 30, "mavlink")
    with psutil.Popen([*doctor, "--depth", "off"], stdout=-1, text=True) as checking:
        piloted.until(lambda: checking.poll() is not None, 60)
        said = checking.stdout.read()
    assert "perception node: not running" in said and "cable" not in said


def test_inference_that_throws_resumes_and_one_that_hangs_ends_the_process(
    harness, start, tmp_path
):
    node = start(model=str(write_fickle_model(tmp_path / "fickle")), depth="off")
    hover = Hover(harness)
    hover.until_said("inspecting")
    hover.pixels = np.zeros_like(hover.pixels)
    hover.until_said("out of data bounds", NAMED_WITHIN_S)
    hover.mend()
    hover.until_said("inspecting")
    hover.pixels = np.full_like(hover.pixels, 255)
    hover.until_said("inference hangs", NAMED_WITHIN_S)
    with pytest.raises(UserError, match="ended with status 1"):
        hover.until(lambda: False)
    harness.stop(node)


def test_depth_that_hangs_is_named_and_stops_neither_alerts_nor_the_end(harness, start, tmp_path):
    node = start(depth=str(write_endless_depth_model(tmp_path / "endless")), depth_rate_hz=10.0)
    hover = Hover(harness)
    hover.until_said("inspecting")
    hover.pixels = np.full_like(hover.pixels, 255)
    hover.until_said("depth hangs", NAMED_WITHIN_S)
    fly_past(harness)
    harness.stop(node)
    assert node.returncode == 1 and len(harness.active_alerts) == 1
    assert len(features_in(next(tmp_path.rglob("alerts.geojson")))) == 1


def test_what_a_full_disk_refused_is_written_once_there_is_room(harness, start, tmp_path):
    node = psutil.Process((process := start()).pid)
    hover = Hover(harness)
    hover.until_said("inspecting")
    node.rlimit(psutil.RLIMIT_FSIZE, (4096, psutil.RLIM_INFINITY))
    hover.until_said("cannot write", NAMED_WITHIN_S)
    hover.place = None
    hover.until_said("no valid fix", NAMED_WITHIN_S)  # The one fault does not hide the other.
    fly_past(harness)
    assert harness.wait(PATIENCE_S, lambda: harness.alerts)
    assert harness.alerts[0]["properties"]["recorded"] is False
    node.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    harness.stop(process)
    assert [each["id"] for each in features_in(next(tmp_path.rglob("alerts.geojson")))] == ["D1"]


def test_alerts_that_the_disk_refused_outlive_a_kill_and_keep_their_ids(harness, start, tmp_path):
    node = start()
    fly_past(harness)
    assert harness.wait(PATIENCE_S, lambda: harness.alerts)
    (record,) = tmp_path.rglob("inspection.sqlite")
    with closing(sqlite3.connect(record)) as db:
        db.execute("BEGIN EXCLUSIVE")  # Stalls every write, as a worn card does.
        fly_past(harness, DEFECT + np.array([50, 0, 0]), START + 20)
        assert harness.wait(PATIENCE_S, lambda: len(harness.active_alerts) == 2)
        assert harness.active_alerts[1]["properties"]["recorded"] is False
        node.kill()
        harness.stop(node)
    (spare,) = Path("/dev/shm").glob(f"*{record.parent.name}*")
    assert run("report", spare, "--out", tmp_path / "held").returncode == 0
    assert "D2" in [each["id"] for each in features_in(tmp_path / "held/alerts.geojson")]
    node = start()
    fly_past(harness, DEFECT + np.array([100, 0, 0]), START + 40)
    harness.stop(node)
    stored = features_in(record.with_name("alerts.geojson"))
    assert [(x["id"], round(point_of(x)[0])) for x in stored] == [
        ("D1", 0),
        ("D2", 50),
        ("D3", 100),
    ]
    assert not spare.exists()


def test_a_killed_nodes_shared_memory_is_freed_and_a_living_ones_is_not(harness, start):
    def segments_of(node):
        locks = (file.path for file in psutil.Process(node.pid).open_files())
        own = (lock for lock in locks if "fastrtps_" in lock and "port" not in lock)
        return [Path(lock.removesuffix("_el")) for lock in own]

    dead, living = start(), harness.start("overlay_decoder", {})
    assert harness.wait(PATIENCE_S, lambda: segments_of(living))
    abandoned, in_use = segments_of(dead), segments_of(living)
    dead.kill()
    harness.stop(dead)
    harness.wait(2)
    assert abandoned and all(map(Path.exists, abandoned))
    start()
    assert not any(map(Path.exists, abandoned)) and all(map(Path.exists, in_use))


def test_unreadable_frames_reach_the_pilot_and_hold_back_no_alert(harness, start, piloted):
    piloted.peer.turn = lambda: piloted.peer.received.extend(piloted.peer.poll())
    start()
    piloted.until_told("Inspection READY")
    corrupt = compressed_message(b"no JPEG", Header())

    def corrupt_until(condition):
        def after_a_burst():
            for _ in range(4):
                harness.publishers["image/compressed"].publish(corrupt)
                harness.wait(0.03)
            return condition()

        piloted.until(after_a_burst)

    corrupt_until(lambda: "Inspection WARNING: most frames fail" in piloted.peer.texts)
    piloted.pixels = spot_image((200, 100))  # In a hover, its alert waits 3 s for a position.
    for _ in range(8):
        piloted.step()
    piloted.pixels = None
    corrupt_until(lambda: harness.alerts)


def boot(harness, start, tmp_path, utc, east):
    """A flight on a computer that thinks that it is 1970, and then is switched off."""
    node, stamp = start(), 100.0
    topic, message = reading_message(GpsTime(stamp, utc), "")
    for _ in range(2):
        harness.publishers[topic].publish(message)
        answer_to(harness, image_message(spot_image(), Header()))
    fly_past(harness, DEFECT + np.array([east, 0, 0]), stamp + 2)
    harness.stop(node)
    for record in tmp_path.rglob("inspection.sqlite"):
        with closing(sqlite3.connect(record)) as db, db:
            (alive,) = db.execute("SELECT json FROM about WHERE name = 'alive'").fetchone()
            earlier = json.dumps(["an earlier boot", *json.loads(alive)[1:]])
            db.execute("UPDATE about SET json = ? WHERE name = 'alive'", [earlier])


def test_by_gps_time_a_battery_swap_carries_on_and_next_week_does_not(harness, start, tmp_path):
    for later_s, east in ((0, 0), (600, 60), (7 * 86400, 0)):
        boot(harness, start, tmp_path, START + later_s, east)
    first, second = sorted(path.parent for path in tmp_path.rglob("inspection.sqlite"))
    assert (first.name[:13], second.name[:13]) == ("20270115T0800", "20270122T0800")
    alerts = [features_in(folder / "alerts.geojson") for folder in (first, second)]
    assert [[(x["id"], x["properties"]["first_seen"][:19]) for x in each] for each in alerts] == [
        [("D1", "2027-01-15T08:00:02"), ("D2", "2027-01-15T08:10:02")],
        [("D1", "2027-01-22T08:00:02")],
    ]
    assert point_of(alerts[0][1]) == pytest.approx((60, 15, -2), abs=0.1)


@pytest.mark.parametrize("step_s", [-1e7, 1e7])
def test_a_step_of_the_clock_loses_and_repeats_nothing(harness, start, step_s):
    node = start()
    fly_past(harness)
    fly_past(harness, start=START + step_s)
    fly_past(harness, DEFECT + np.array([50, 0, 0]), START + step_s + 20)
    harness.stop(node)
    assert [round(point_of(alert)[0]) for alert in harness.active_alerts] == [0, 50]
