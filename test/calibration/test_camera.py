"""Lenses that zoom, calibration files, wrong settings, and `calibrate`."""

import math
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from defect_perception.calibration.lens_file import read_calibration
from defect_perception.detections import Detections
from defect_perception.errors import InputError
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.lens import FieldOfView, Lens
from defect_perception.geometry.poses import (
    BodyAttitude,
    CameraPose,
    Fix,
    GimbalAttitude,
    PoseHistory,
)
from defect_perception.inspection.geotagger import Geotagger
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.settings import Settings, read_parameter_file
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.orbit import Orbit
from defect_perception.simulation.recording import record_flight, render_frames
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.sensors import Sensors
from defect_perception.simulation.unrendered import fly_unrendered, noisy_boxes
from defect_perception.sources.inputs import open_source
from support import SIZE, place_of, quaternion_of, run

FILE = """image_width: 640
image_height: 384
camera_matrix: {rows: 3, cols: 3, data: [5e2, 0, 319.5, 0, 500, 191.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.1, 0, 0, 0, 0]}
"""


def test_each_frame_gets_the_calibration_of_its_own_moment():
    lens = Lens()
    for stamp, focal in ((10, 500), (11, 1000), (12, 2000)):
        lens.add(replace(Camera.pinhole(SIZE, focal), stamp=stamp))
    assert [lens.at(stamp, SIZE).matrix[0, 0] for stamp in (10, 11, 11.9, 50)] == [
        500,
        1000,
        1000,
        2000,
    ]


def test_a_reported_field_of_view_zooms_the_calibration():
    lens = Lens(calibrated := Camera.pinhole(SIZE, 500))
    for stamp, focal in ((10, 510), (11, 510), (12, 2000), (13, 2000)):
        lens.add(FieldOfView(stamp, 2 * math.atan(320 / focal)))
    assert lens.at(10.5, SIZE) is calibrated and str(lens.at(11.5, SIZE)) == "the lens is zooming"
    assert lens.at(12.5, SIZE).matrix.diagonal() == pytest.approx([2000, 2000, 1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_calibration_from_windows_is_read(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes(FILE.replace("\n", "\r\n").encode(encoding))
    camera = read_calibration(tmp_path / "a.yaml")
    assert (camera.size, camera.matrix[0, 0], camera.distortion[0]) == (SIZE, 500, -0.1)


def test_real_calibrations_are_read(data):
    sizes = [read_calibration(path).size for path in sorted(data.glob("calibration/*.yaml"))]
    assert sizes == [(960, 720), (640, 480)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FILE.replace("319.5", "319,5"), "decimal commas"),
        (FILE.replace("5e2", "0"), "not 0"),
        (FILE.replace("image_width", "width"), "lacks 'image_width'"),
        (FILE + "image_width: 1920", "line 6: image_width is given twice"),
        (FILE.replace("distortion_m", "\tdistortion_m"), "line 4"),
        (FILE.replace(" 384", " 0360"), "line 2: 0360 is octal for 240"),
        ("[" * 5000, "nested over"),
        ("#" * 200_000, "the limit is"),
    ],
    ids=range(8),
)
def test_a_bad_calibration_names_its_cause(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_calibration(tmp_path / "a.yaml")


@given(st.integers(0, len(FILE)), st.integers(0, 12), st.text("[]{}:,-.&*!0e \n", max_size=4))
def test_no_typo_gives_anything_but_a_calibration_or_a_message(tmp_path_factory, at, cut, typo):
    path = tmp_path_factory.getbasetemp() / "camera.yaml"
    path.write_text(FILE[:at] + typo + FILE[at + cut :])
    with suppress(InputError):
        assert np.isfinite(read_calibration(path).matrix).all()


def misses(flight, geotagger):
    """For each placed alert, its error as a share of its `error_m`."""
    shares = []
    for alert in filter(lambda each: each.geotag, geotagger.alerting.active):
        at = flight.scene.world.position_of(alert.geotag.place)[:2]
        error = min(
            math.dist(at, each.centre[:2])
            for _, each in flight.scene.defects()
            if each.label == alert.label
        )
        shares.append(error / alert.feature()["properties"]["error_m"])
    return shares


@pytest.mark.parametrize("yaw", [-15, 15])
def test_a_wrong_yaw_is_noticed_and_widens_the_error(yaw):
    flight, geotagger = Flight(Scene(2, 2)), Geotagger(Settings(mount_yaw_deg=yaw))
    fly_unrendered(flight, Sensors(flight, "rtk"), geotagger)
    assert "mount_yaw_deg" in geotagger.doubt and max(misses(flight, geotagger)) < 1


@pytest.fixture(scope="module")
def orbit(tmp_path_factory):
    flight, folder = Orbit(Scene(3, 1)), tmp_path_factory.mktemp("orbit")
    record_flight(flight, "rtk", render_frames(flight), folder)
    return flight, folder / "flight"


@pytest.mark.parametrize(("zoom", "delay_s"), [(1, 0), (4, 0), (1, 0.3)])
@pytest.mark.slow
def test_an_unreported_zoom_or_delay_costs_the_positions_but_not_the_alerts(orbit, zoom, delay_s):
    flight, bag = orbit
    sensors, geotagger = Sensors(flight, "rtk"), Geotagger(Settings(time_offset_s=delay_s))
    geotagger.lens = Lens(Camera.pinhole(flight.camera.size, flight.camera.matrix[0, 0] / zoom))
    for reading in sensors.readings:
        geotagger.add_pose(reading)
    frames = (event for event in open_source(bag, {}, "auto").events if hasattr(event, "picture"))
    for _, frame, (_, found) in zip(range(70), frames, noisy_boxes(flight, sensors), strict=False):
        geotagger.add_frame(frame, found)
    geotagger.conclude(end_tracks=True)
    is_wrong = (zoom, delay_s) != (1, 0)
    assert (
        (geotagger.obstacle == Obstacle(Reason.VIEWS_DISAGREE))
        == is_wrong
        == (not misses(flight, geotagger))
    )
    assert len(geotagger.alerting.active) >= 3


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.slow
def test_a_picture_that_stands_still_while_the_aircraft_moves_is_noticed(orbit, is_frozen):
    geotagger, first = Geotagger(Settings()), None
    nothing = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int), ())
    for event in islice(open_source(orbit[1], {}, "auto").events, 600):
        if isinstance(event, Camera):
            geotagger.lens.add(event)
        elif isinstance(event, Frame):
            first = first or event.picture
            frame = replace(event, picture=first) if is_frozen else event
            geotagger.add_frame(frame, nothing)
        else:
            geotagger.add_pose(event)
    assert geotagger.obstacle == (Obstacle(Reason.FROZEN) if is_frozen else None)


def test_a_gimbal_without_stamps_is_not_taken_for_a_fixed_camera():
    poses, level = PoseHistory(Settings()), quaternion_of(0)
    for sample in (Fix(5, Geodetic(*place_of((0, 0, 0)))), BodyAttitude(5, level)):
        poses.add(sample)
    assert isinstance(poses.at(5), CameraPose)
    poses.add(GimbalAttitude(0, level))
    assert str(poses.at(5)) == "no valid gimbal yet"


@pytest.mark.slow
def test_calibrate_finds_the_delay_and_the_mount(orbit, tmp_path):
    flight, bag = orbit
    command = "calibrate", bag, "--out", tmp_path / "mount.yaml"
    result = run(*command, "--time-offset-s", 0.3, "--mount-yaw-deg", 15, "--mount-roll-deg", -3)
    assert result.returncode == 0 and "within" in result.stdout
    found = Settings(**read_parameter_file(tmp_path / "mount.yaml"))
    assert found.time_offset_s == pytest.approx(-Sensors(flight, "rtk").latency_s, abs=0.01)
    assert (found.mount_roll_deg, found.mount_pitch_deg, found.mount_yaw_deg) == pytest.approx(
        (0, 0, 0), abs=0.3
    )
    assert "exists" in run(*command).stderr
