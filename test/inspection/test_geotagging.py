"""Boxes and poses in, alerts out, on flights whose geometry is written by hand."""

from dataclasses import replace

import numpy as np
import pytest

from defect_perception.detections import Detections
from defect_perception.discs import Details
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.lens import Lens
from defect_perception.geometry.poses import BodyAttitude, Fix
from defect_perception.inspection.geotagger import Geotagger
from defect_perception.pictures import ArrayPicture
from defect_perception.settings import Settings
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.recording import truth_features
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.scoring import compare
from defect_perception.simulation.sensors import Sensors
from defect_perception.simulation.unrendered import fly_unrendered
from support import (
    FOCAL,
    SITE,
    SIZE,
    START,
    pixel_of,
    place_of,
    point_of,
    quaternion_of,
    spot_image,
)

DEFECT = (0.0, 15.0, -2.0)
PASS = np.linspace((-7, 0, 0), (7, 0, 0), 48)
HOVER = np.zeros((48, 3))


class Aircraft:
    def __init__(self, site=SITE, gps_sigma=0.03, details=None, is_busy=False):
        self.is_busy = is_busy
        self.details = [details] if details else []
        self.geotagger = Geotagger(Settings())
        self.geotagger.lens = Lens(Camera.pinhole(SIZE, FOCAL))
        self.site, self.gps_sigma, self.stamp, self.told = site, gps_sigma, START, []

    def fly(self, path, defects=(DEFECT,), heading=0.0, bias=0.0, gps=(0, 0, 0), step=0.1):
        """`gps` is the receiver's error, or None for no fix."""
        for eye, facing in zip(path, np.broadcast_to(heading, len(path)), strict=True):
            self.stamp += step
            if gps is not None:
                place = Geodetic(*place_of(np.add(eye, gps), self.site))
                self.geotagger.add_pose(Fix(self.stamp, place, (self.gps_sigma,) * 2))
            self.geotagger.add_pose(BodyAttitude(self.stamp, quaternion_of(facing + bias)))
            boxes = []
            for defect in defects:
                centre, half = (
                    pixel_of(defect, eye, facing),
                    0.15 * FOCAL / np.linalg.norm(defect - eye),
                )
                if (centre > 0).all() and (centre < SIZE).all():
                    boxes.append([*(centre - half), *(centre + half)])
            count = len(boxes)
            boxes = np.float32(boxes).reshape(-1, 4)
            found = Detections(
                boxes,
                np.full(count, 0.8),
                np.zeros(count, int),
                ("flashover",),
                tuple(self.details * count),
            )
            frame = Frame(ArrayPicture(spot_image()), "frame", self.stamp)
            frame = replace(frame, follows_uninspected=self.is_busy)
            self.told += self.geotagger.add_frame(frame, found)
        return self

    def wait(self, seconds):
        self.stamp += seconds
        return self

    def land(self):
        self.told += self.geotagger.conclude(end_tracks=True)
        self.told = [alert.feature() for alert in self.told if alert.is_news]
        return [alert.feature() for alert in self.geotagger.alerting.active]


@pytest.mark.parametrize("site", [SITE, (51.5, -0.1, 50), (-16.8, 179.99999, 10), (64, -150, 200)])
@pytest.mark.parametrize("heading", range(0, 360, 45))
def test_a_defect_is_placed_at_every_compass_point_anywhere_on_earth(site, heading):
    cos, sin = np.cos(np.radians(heading)), np.sin(np.radians(heading))
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    (alert,) = Aircraft(site).fly(PASS[::3] @ turn, [DEFECT @ turn], heading).land()
    assert point_of(alert, site) == pytest.approx(DEFECT @ turn, abs=0.02)
    assert -180 <= alert["geometry"]["coordinates"][0] <= 180


def test_an_alert_has_the_documented_form():
    (alert,) = Aircraft().fly(PASS).land()
    about = alert["properties"]
    assert (alert["type"], alert["id"], alert["geometry"]["type"]) == ("Feature", "D1", "Point")
    assert (about["label"], about["severity"], about["status"]) == (
        "flashover",
        "serious",
        "active",
    )
    assert (about["method"], about["views"], about["score"]) == ("triangulated", 48, 0.8)
    assert about["first_seen"] == "2027-01-15T08:00:00.100Z"
    assert 0.1 < about["error_m"] < 1.2 and 0.1 < about["error_up_m"] < 0.7


@pytest.mark.parametrize(("sigma", "drift"), [(0.03, (0.03, 0, 0)), (1.5, (1.0, -0.8, 2.0))])
def test_a_second_pass_repeats_nothing_and_neighbours_stay_apart(sigma, drift):
    twins = [DEFECT, (1.5, 15.0, -2.0)]
    aircraft = Aircraft(gps_sigma=sigma).fly(PASS, twins).wait(90).fly(PASS[::-1], twins, gps=drift)
    assert [alert["properties"]["views"] for alert in aircraft.land()] == [96, 96]
    assert {alert["id"] for alert in aircraft.told} == {"D1", "D2"}


def test_two_alerts_that_later_passes_bring_to_one_spot_are_merged():
    aircraft = Aircraft().fly(PASS).wait(90).fly(PASS, gps=(0, 0, 0.7))
    assert len(aircraft.geotagger.alerting.active) == 2
    for error in (0.3, 0.5, 0.3, 0.45):
        aircraft.wait(90).fly(PASS, gps=(0, 0, error))
    (alert,) = aircraft.land()
    assert (alert["id"], alert["properties"]["views"]) == ("D1", 6 * len(PASS))


def test_an_orbit_gives_one_alert():
    angles = np.radians(np.arange(0, 720, 2))
    path = np.column_stack([-12 * np.sin(angles), 15 - 12 * np.cos(angles), 0 * angles])
    (alert,) = Aircraft().fly(path, heading=np.degrees(angles)).land()
    assert point_of(alert) == pytest.approx(DEFECT, abs=0.05)


def test_the_heading_bias_is_estimated_and_taken_out():
    aircraft = Aircraft()
    defects = [(20.0 * tower, 12.0 + tower % 3, -2.0) for tower in range(8)]
    alerts = aircraft.fly(np.linspace((-8, 0, 0), (150, 0, 0), 520), defects, bias=2.0).land()
    assert np.degrees(aircraft.geotagger.alerting.heading.value) == pytest.approx(2.0, abs=0.6)
    errors = [np.linalg.norm(point_of(a) - d) for a, d in zip(alerts, defects, strict=True)]
    assert max(errors) < 0.2  # Left in, it would be 0.45 m.


@pytest.mark.parametrize("path", [HOVER, np.linspace((0, 0, -2), (0, 9, -2), 48)])
def test_without_parallax_there_is_an_alert_but_no_position(path):
    aircraft = Aircraft().fly(path)
    (alert,) = aircraft.land()
    assert alert["geometry"] is None and "error_m" not in alert["properties"]
    assert len(aircraft.told) == 1


def test_a_position_follows_as_a_revision_once_the_aircraft_moves():
    aircraft = Aircraft().fly(HOVER).fly(PASS[24:])
    (alert,) = aircraft.land()
    assert aircraft.told[0]["geometry"] is None
    assert point_of(alert) == pytest.approx(DEFECT, abs=0.05)
    revisions = [each["properties"]["revision"] for each in aircraft.told]
    assert revisions == list(range(1, len(revisions) + 1)) and len(revisions) < 8


def test_hovering_at_a_mapped_defect_raises_nothing_new():
    assert len(Aircraft().fly(PASS).wait(30).fly(HOVER).land()) == 1


def test_a_neighbour_in_line_with_a_mapped_defect_gets_its_own_alert():
    neighbour = (6.0, 19.0, -2.0)
    aircraft = Aircraft(gps_sigma=1.5).fly(PASS).wait(30)
    alerts = aircraft.fly(HOVER, [neighbour]).fly(PASS[24:] * 2, [neighbour]).land()
    assert np.array([point_of(a) for a in alerts]) == pytest.approx(
        np.array([DEFECT, neighbour]), abs=0.1
    )


def test_an_alert_without_a_position_is_not_repeated_but_gets_one():
    aircraft = Aircraft().fly(HOVER).wait(15).fly(HOVER).wait(15).fly(PASS)
    (alert,) = aircraft.land()
    assert alert["geometry"] and {each["id"] for each in aircraft.told} == {"D1"}


@pytest.mark.parametrize("seed", range(4))
def test_a_gps_that_wanders_in_a_hover_is_not_taken_for_a_baseline(seed):
    aircraft, rng = Aircraft(gps_sigma=1.5), np.random.default_rng(seed)
    for index, drift in enumerate(rng.normal(0, 0.04, (300, 3)).cumsum(axis=0)):
        aircraft.fly([np.array([0.4 * np.sin(index / 10), 0, 0])], gps=drift)
    (alert,) = aircraft.land()
    assert (
        not alert["geometry"]
        or np.hypot(*(point_of(alert) - DEFECT)[:2]) < alert["properties"]["error_m"]
    )


@pytest.mark.parametrize("step", [0.9, 1.001, 1.1, 1.3, 5])
def test_a_slow_camera_gives_one_placed_alert(step):
    (alert,) = Aircraft().fly(PASS[::8], step=step).land()
    assert point_of(alert) == pytest.approx(DEFECT, abs=0.05)


def test_a_node_that_inspects_few_frames_needs_two_of_them_and_repeats_nothing():
    aircraft, rng = Aircraft(is_busy=True), np.random.default_rng(0)
    for first in rng.integers(20, size=30):
        flicker = rng.uniform((-6, 12, -5), (6, 30, 3))
        aircraft.wait(35).fly(PASS[first : first + 1], [DEFECT, flicker], step=2.5)
        aircraft.fly(PASS[first + 25 :: 25], step=2.5)
    (alert,) = aircraft.land()
    assert point_of(alert) == pytest.approx(DEFECT, abs=0.05)


def test_two_defects_in_separate_photos_stay_two():
    aircraft = Aircraft(gps_sigma=1.5).fly(PASS[::20], step=4)
    assert len(aircraft.fly(PASS[::20], [(5.0, 15.0, -2.0)], step=4).land()) == 2


def test_an_alert_that_turns_out_to_be_a_mapped_defect_is_merged():
    aircraft = Aircraft().fly(PASS).wait(30).fly(PASS[:8], gps=None).fly(PASS[8:])
    assert [alert["id"] for alert in aircraft.land()] == ["D1"]
    last = [alert for alert in aircraft.told if alert["id"] == "D2"][-1]["properties"]
    assert (last["status"], last["merged_into"]) == ("merged", "D1")


@pytest.mark.parametrize("camera", [None, Camera.pinhole((640, 480), FOCAL)])
def test_without_a_fitting_calibration_there_is_no_position(camera):
    aircraft = Aircraft()
    aircraft.geotagger.lens = Lens(camera)
    assert [alert["geometry"] for alert in aircraft.fly(PASS).land()] == [None]
    assert "calibration" in str(aircraft.geotagger.obstacle)


@pytest.mark.parametrize("step", [0.1, 0.0])
def test_without_poses_a_moving_defect_is_alerted_once(step):
    assert [a["geometry"] for a in Aircraft().fly(PASS, gps=None, step=step).land()] == [None]


def test_poses_that_contradict_the_frames_cost_the_position_but_not_the_alert():
    aircraft, rng = Aircraft(), np.random.default_rng(0)
    for eye in PASS:
        aircraft.fly([eye], bias=rng.uniform(-25, 25))
    assert [alert["geometry"] for alert in aircraft.land()] == [None]


def test_a_glimpse_is_not_alerted_but_a_lone_photo_is():
    assert not Aircraft().fly(PASS[:5], []).fly(PASS[5:7]).fly(PASS[7:], []).land()
    assert len(Aircraft().fly(PASS[:1]).land()) == 1


def test_a_bag_that_loops_repeats_nothing_and_gains_no_false_confidence():
    (once,) = Aircraft().fly(PASS).land()
    aircraft = Aircraft()
    for _ in range(12):
        aircraft.fly(PASS).stamp = START
    (looped,) = aircraft.land()
    assert point_of(looped) == pytest.approx(DEFECT, abs=0.02)
    assert looped["properties"]["error_m"] >= 0.9 * once["properties"]["error_m"]


@pytest.mark.parametrize("gps", ["rtk", "plain"])
def test_noisy_flights_alert_each_defect_once(gps):
    for seed in range(3):
        flight, geotagger = Flight(Scene(seed, 3)), Geotagger(Settings())
        fly_unrendered(flight, Sensors(flight, gps), geotagger)
        alerts = [alert.feature() for alert in geotagger.alerting.active]
        outcome = compare(alerts, truth_features(flight.scene), gps)
        assert not outcome.missed and not outcome.false


def test_a_defect_gets_a_picture_though_its_first_frame_could_not_be_kept():
    aircraft, first = Aircraft().fly(HOVER[:1], defects=[]), (-5.0, 15.0, 1.0)
    aircraft.fly(HOVER[:12], [first], gps=None, step=1 / 30)
    aircraft.fly(np.zeros((150, 3)), [first, DEFECT], gps=None, step=1 / 30)
    told = aircraft.told + aircraft.geotagger.conclude(end_tracks=True)
    assert {alert.id for alert in told if alert.picture} == {"D1", "D2"}


@pytest.mark.parametrize(("sigma", "other"), [(1.5, (3.0, 21.3, -2.0)), (0.03, (0.0, 20.0, -2.67))])
def test_a_hover_at_a_doubtful_twin_is_alerted_and_names_the_mapped_defect(sigma, other):
    aircraft = Aircraft(gps_sigma=sigma).fly(PASS).wait(30).fly(np.zeros((300, 3)), [other])
    first, second = aircraft.land()
    assert "may_repeat" not in first["properties"]
    assert second["properties"]["may_repeat"] == "D1" and not second["geometry"]


def test_a_doubtful_twin_that_proves_to_be_the_mapped_defect_is_merged():
    aircraft = Aircraft(gps_sigma=1.5).fly(PASS).wait(30).fly(HOVER)
    assert len(aircraft.geotagger.alerting.active) == 2
    assert [alert["id"] for alert in aircraft.fly(PASS[24:]).land()] == ["D1"]


@pytest.mark.parametrize(("frames", "alerts"), [(6, 0), (14, 1)])
def test_a_gap_must_stay_for_a_second_however_sure_it_looks(frames, alerts):
    aircraft = Aircraft(details=Details(damage="missing_disc"))
    assert len(aircraft.fly(PASS[:frames]).fly(PASS[frames:], defects=[]).land()) == alerts
