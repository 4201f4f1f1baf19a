"""A real node in its own process, over real DDS."""

import json
import sqlite3
import subprocess
import sys
import time
from array import array

import cv2
import numpy as np
import pytest
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, NavSatFix
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from defect_perception.nodes import messages
from defect_perception.nodes.messages import (
    compressed_message,
    image_message,
    time_message,
)
from defect_perception.nodes.overlay import OverlayPublisher
from defect_perception.nodes.topics import ALERTS_QOS, LATCHED_QOS
from defect_perception.nodes.trials.bag_flight import play_bag
from defect_perception.nodes.trials.harness import Harness
from defect_perception.simulation.scoring import compare
from flying import DEFECT, PATIENCE_S, answer_to, fly_past, listen, status_of
from support import (
    START,
    features_in,
    point_of,
    run,
    spot_image,
    write_crew_model,
    write_nan_depth_model,
)


def test_a_frame_is_answered_in_its_own_pixels_whatever_its_stamp(harness, start):
    start()
    pixels = spot_image((1500, 300), (1920, 1080))
    for index, stamp in enumerate((0, 0, START, 5, 5)):
        header = Header(stamp=time_message(stamp), frame_id=f"camera{index}")
        answer = answer_to(harness, image_message(pixels, header))
        assert answer.header == header
    jpeg = compressed_message(cv2.imencode(".jpg", pixels)[1].tobytes(), Header())
    for each in (answer, answer_to(harness, jpeg)):
        (found,) = each.detections
        centre = found.bbox.center.position
        assert (centre.x, centre.y, found.bbox.size_x) == pytest.approx((1500, 300, 60), abs=2)
        assert found.results[0].hypothesis.class_id == "flashover"
    assert harness.wait(PATIENCE_S, lambda: harness.alerts)
    assert harness.alerts[0]["geometry"] is None


def test_large_frames_from_a_best_effort_camera_arrive_and_nothing_is_drawn_for_nobody(
    harness, start
):
    camera = harness.node.create_publisher(Image, "image", qos_profile_sensor_data)
    start()
    assert harness.wait(PATIENCE_S, camera.get_subscription_count)
    message = image_message(spot_image((1500, 300), (1920, 1080)), Header())
    assert isinstance(message.data, array)
    for count in range(1, 21):
        camera.publish(message)
        assert harness.wait(PATIENCE_S, lambda count=count: len(harness.answers) == count)
    overlay = OverlayPublisher(harness.node, ())
    overlay.offer(Header(), picture := Untouched(), None)
    harness.wait(0.2)
    overlay.close()
    assert not picture.was_read


class Untouched:
    was_read = False

    def __getattr__(self, _):
        self.was_read = True


def test_bad_frames_get_one_message_each_and_the_node_goes_on(harness, start, tmp_path):
    start(image_reliability="reliable")
    bad = {
        "'sepia12'": Image(width=2, height=2, step=2, encoding="sepia12", data=array("B", b"abcd")),
        "short buffer": Image(width=9, height=9, step=27, encoding="bgr8", data=array("B", b"ab")),
        "not a JPEG": compressed_message(b"nonsense", Header()),
    }
    for cause, message in bad.items():
        for _ in range(3):
            harness.publishers[
                "image" if isinstance(message, Image) else "image/compressed"
            ].publish(message)
            harness.wait(0.05)
        assert (
            status_of(harness, lambda status, cause=cause: cause in status.message).level == b"\x02"
        )
    assert not answer_to(harness, image_message(spot_image(), Header())).detections
    log = (tmp_path / "log").read_text()
    assert [log.count(cause) for cause in bad] == [1, 1, 1] and "Traceback" not in log


def test_the_newest_frame_wins_and_diagnostics_say_how_it_goes(harness, start):
    start(model="mobile-yolo", backend="onnxruntime", image_reliability="reliable")
    assert status_of(harness, lambda status: "no frames" in status.message)
    for index in range(1, 101):
        message = image_message(spot_image(), Header(stamp=time_message(index)))
        harness.publishers["image"].publish(message)
        time.sleep(0.001)
    assert harness.wait(
        PATIENCE_S, lambda: any(a.header.stamp.sec == 100 for _, a in harness.answers)
    )
    assert len(harness.answers) < 100
    status = status_of(harness, lambda status: "without positions" in status.message)
    values = {entry.key: entry.value for entry in status.values}
    assert values["backend"].startswith("onnxruntime") and int(values["frames_dropped"]) > 0
    assert all(float(values[key]) > 0 for key in ("frame_age_ms", "decode_ms", "network_ms"))


@pytest.mark.parametrize(
    ("node", "parameter", "cause"),
    [
        ("perception", "model:=nowhere", "model 'nowhere' not found"),
        ("perception", "backnd:=auto", "did you mean 'backend'"),
        ("perception", "confirm_frames:=0", "bad parameter confirm_frames"),
        ("perception", "lever_arm_m:=[1.0,2.0]", "bad parameter lever_arm_m"),
        ("mavlink", "url:=/usr/bin/true", "bad parameter url"),
    ],
)
def test_a_bad_parameter_ends_the_node_with_one_message(node, parameter, cause):
    command = [
        sys.executable,
        "-m",
        f"defect_perception.nodes.{node}",
        "--ros-args",
        "-p",
        parameter,
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and result.stderr.count(cause) == 1
    assert "Traceback" not in result.stderr


def test_a_station_that_joins_late_gets_the_whole_map(harness, start):
    start()
    fly_past(harness)
    harness.wait(2.5)
    (alert,) = harness.active_alerts
    assert point_of(alert) == pytest.approx(DEFECT, abs=0.1)

    alerts, fixes = (
        listen(harness, String, "alerts", ALERTS_QOS),
        listen(harness, NavSatFix, "alerts/fix", ALERTS_QOS),
    )
    maps, markers = (
        listen(harness, Detection3DArray, "defects", LATCHED_QOS),
        listen(harness, MarkerArray, "markers"),
    )
    anchors = listen(harness, TFMessage, "/tf_static", LATCHED_QOS)
    count = len(harness.alerts)
    assert harness.wait(
        PATIENCE_S, lambda: len(alerts) == len(fixes) == count and maps and markers and anchors
    )
    assert json.loads(alerts[-1].data) == alert
    fix, (defect,) = fixes[-1], maps[-1].detections
    assert fix.header.frame_id == defect.id == "D1" and fix.position_covariance[0] > 0
    assert [fix.longitude, fix.latitude, fix.altitude] == pytest.approx(
        alert["geometry"]["coordinates"], abs=0.006
    )
    centre = defect.bbox.center.position  # The map's origin is the first fix.
    assert (centre.x, centre.y, centre.z) == pytest.approx((6, 15, -2), abs=0.1)
    frame = f"{harness.namespace[1:]}/inspection_map"
    assert {m.header.frame_id for m in (maps[-1], *markers[0].markers)} == {frame}
    assert frame in {anchor.transforms[0].child_frame_id for anchor in anchors}
    groups = {marker.ns.split("/")[-1] for marker in markers[0].markers}
    assert groups >= {"defects", "uncertainty", "labels", "aircraft", "path"}
    assert "D1 flashover" in {marker.text for marker in markers[0].markers}


def test_two_aircraft_share_no_topic_frame_or_id(harness, start):
    other = Harness()
    try:
        maps = [listen(each, Detection3DArray, "defects", LATCHED_QOS) for each in (harness, other)]
        for each, east in ((harness, 0), (other, 300)):
            start(each)
            fly_past(each, DEFECT + np.array([east, 0, 0]))
        for each, heard in zip((harness, other), maps, strict=True):
            assert each.wait(
                PATIENCE_S, lambda e=each, h=heard: e.alerts and h and h[-1].detections
            )
        (ours,), (theirs,) = harness.active_alerts, other.active_alerts
        assert ours["properties"]["inspection"] != theirs["properties"]["inspection"]
        assert maps[0][-1].header.frame_id != maps[1][-1].header.frame_id
    finally:
        other.close()


def test_the_overlay_reaches_rviz_through_the_decoder(harness, start):
    start()
    harness.start("overlay_decoder", {})
    sent, decoded = (
        listen(harness, CompressedImage, "overlay/compressed"),
        listen(harness, Image, "overlay/decoded"),
    )
    frame = image_message(spot_image((960, 540), (1920, 1080)), Header(frame_id="camera"))
    assert harness.wait(PATIENCE_S, lambda: answer_to(harness, frame) and decoded)
    image = decoded[0]
    assert (image.width, image.height, image.header.frame_id) == (960, 540, "camera")
    blue, _, red = np.frombuffer(image.data, np.uint8).reshape(540, 960, 3)[270, 465].astype(int)
    assert red > blue + 60  # On the box's left edge.
    assert len(sent[0].data) < 50_000


def test_a_killed_node_is_carried_on_and_a_new_flight_overwrites_nothing(harness, start, tmp_path):
    node = start()
    fly_past(harness)
    assert harness.wait(PATIENCE_S, lambda: harness.alerts)
    node.kill()
    harness.stop(node)
    (record,) = tmp_path.rglob("inspection.sqlite")
    stored = [
        json.loads(row[0])
        for row in sqlite3.connect(record).execute("SELECT feature FROM revisions")
    ]
    assert all(alert in stored for alert in harness.alerts)

    node = start()
    fly_past(harness, start=START + 60)
    fly_past(harness, DEFECT + np.array([50, 0, 0]), START + 90)
    harness.stop(node)
    first, second = exported = features_in(record.with_name("alerts.geojson"))
    assert (first["id"], second["id"]) == ("D1", "D2") and first["properties"]["views"] > 25
    assert point_of(second) == pytest.approx((50, 15, -2), abs=0.1)
    assert {alert["properties"]["inspection"] for alert in harness.alerts} == {record.parent.name}

    harness.stop(start())
    assert len(list(tmp_path.rglob("report.html"))) == 2
    assert features_in(record.with_name("alerts.geojson")) == exported


def test_an_alert_goes_out_when_the_disk_fails(harness, start, tmp_path):
    (tmp_path / "file").touch()
    start(record_dir=str(tmp_path / "file"))
    answer_to(harness, image_message(spot_image((99, 99)), Header()))
    assert harness.wait(PATIENCE_S, lambda: harness.alerts)
    assert harness.alerts[0]["properties"]["recorded"] is False
    assert status_of(harness, lambda status: "cannot create" in status.message)


def test_a_replayed_bag_is_alerted_where_the_truth_is(harness, start, simulated):
    node = start(model="mobile-yolo", use_sim_time=True, image_reliability="reliable")
    for _ in play_bag(harness, simulated / "flight"):
        harness.wait(0.09)  # At the flight's own pace, as zoom gets only the time between frames.
    harness.stop(node)
    outcome = compare(harness.active_alerts, features_in(simulated / "truth.geojson"), "rtk")
    assert len(outcome.missed) + len(outcome.false) <= 1
    assert np.median([match.distance_m for match in outcome.matches]) < 0.5


def test_the_demo_shows_alerts_texts_and_the_report(tmp_path):
    result = run("demo", "--towers", 2, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert "pilot sees: D1 " in result.stdout and "m from the truth" in result.stdout
    assert "Inspection READY" in result.stdout and "Inspection ENDED" in result.stdout
    assert "STOPPED" not in result.stdout, result.stdout
    (report,) = tmp_path.rglob("report.html")
    assert result.stdout.endswith(f"report: {report}\n")


def test_the_demo_publishes_real_photos(data, tmp_path):
    result = run("demo", "--photos", data / "flights/nadir", "--out", tmp_path)
    assert result.returncode == 0 and result.stdout.count(".JPG: ") == 5
    assert "could give no positions" not in next(tmp_path.rglob("report.html")).read_text()


def test_bench_reports_its_figures():
    result = run("bench", "--seconds", 1, "--rate", 5, "--watched")
    assert result.returncode == 0
    assert all(word in result.stdout for word in ("of 5", "99th percentile", "MB", "Mbit/s"))


def test_without_poses_depth_is_relative_and_never_metres(harness, start):
    relative, metres = (listen(harness, Image, f"depth/{name}") for name in ("relative", "image"))
    start()
    header = Header(stamp=time_message(START), frame_id="camera")
    for _ in range(40):
        answer_to(harness, image_message(spot_image((99, 99), (800, 600)), header))
        if harness.wait(0.5, lambda: len(relative) > 1):
            break
    first = relative[0]
    values = np.frombuffer(first.data, np.float32).reshape(first.height, first.width)
    assert (first.header, first.encoding, first.width / first.height) == (header, "32FC1", 4 / 3)
    assert (values.min(), values.max()) == pytest.approx((0, 1), abs=1e-5) and not metres


@pytest.mark.parametrize("model", ["depth-yolo", "tinydef-detr"])
def test_other_detectors_fly_and_depth_gets_its_metres(harness, start, simulated, model):
    metres = listen(harness, Image, "depth/image")
    calibrations = listen(harness, CameraInfo, "depth/camera_info")
    start(model=model, image_reliability="reliable", depth_rate_hz=30.0)
    labels = set()
    for _ in play_bag(harness, simulated / "flight"):
        for _, answer in harness.answers:
            labels |= {box.results[0].hypothesis.class_id for box in answer.detections}
            harness.wait(0.2)  # Depth has the lowest priority.
        if metres and calibrations and "insulator" in labels:
            break
    first, calibration = metres[0], calibrations[0]
    assert (first.width, first.height) == (calibration.width, calibration.height)
    assert 5 < np.frombuffer(first.data, np.float32).min() < 25
    assert "insulator" in labels


def test_depth_that_is_not_finite_is_reported_and_never_published(harness, start, tmp_path):
    maps = listen(harness, Image, "depth/relative")
    start(depth=str(write_nan_depth_model(tmp_path / "nan")))
    assert answer_to(harness, image_message(spot_image((99, 99)), Header())).detections
    assert status_of(harness, lambda status: "not finite" in status.message) and not maps


def test_a_bare_off_turns_depth_off_and_depth_yolo_then_refuses(harness):
    command = [sys.executable, "-m", "defect_perception.nodes.perception", "--ros-args"]
    command += ["-r", f"__ns:={harness.namespace}", "-p", "depth:=off", "-p", "model:=depth-yolo"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "depth-yolo needs depth, which is off" in result.stderr


def test_a_crew_model_runs_beside_the_detector_and_maps_nobody(harness, start, tmp_path):
    maps = listen(harness, Detection3DArray, "defects", LATCHED_QOS)
    process = start(crew_model=str(write_crew_model(tmp_path / "crew")))
    fly_past(harness)
    labels = {each.results[0].hypothesis.class_id for each in harness.answers[0][1].detections}
    harness.stop(process)
    (worker,) = (each for each in harness.alerts if each["properties"]["label"] == "no_helmet")
    assert labels == {"flashover", "no_helmet"} and worker["geometry"] is None
    assert [each.results[0].hypothesis.class_id for each in maps[-1].detections] == ["flashover"]


def test_a_camera_that_cannot_serve_a_reliable_node_is_named(harness, start):
    start(image_reliability="reliable")
    harness.node.destroy_publisher(harness.publishers.pop("image"))
    harness.node.create_publisher(Image, "image", qos_profile_sensor_data)
    assert status_of(harness, lambda status: "image_reliability" in status.message)


def test_frames_that_never_arrive_are_counted(harness, start):
    start(image_reliability="reliable")
    for index in (*range(10), *range(13, 16)):
        header = Header(stamp=time_message(100 + index / 30))
        harness.publishers["image"].publish(image_message(spot_image(), header))
        assert harness.wait(PATIENCE_S, lambda: harness.answers)
        harness.answers.clear()
    assert status_of(
        harness, lambda s: ("frames_missing", "3") in ((v.key, v.value) for v in s.values)
    )


def test_pixels_are_handed_over_as_an_array_which_ros_does_not_check_byte_by_byte(monkeypatch):
    given = []
    for name in ("Image", "CompressedImage"):
        monkeypatch.setattr(messages, name, lambda data, **_: given.append(type(data)))
    image_message(spot_image(), Header())
    compressed_message(b"jpeg", Header())
    assert given == [array, array]
