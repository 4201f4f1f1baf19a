"""Late, turned or missing inputs, on flights over a textured field. None may give a sure error."""

import math

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from defect_perception.calibration.lens_file import read_calibration
from defect_perception.detections import Detections
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.lens import FieldOfView, Lens
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude
from defect_perception.inspection.geotagger import Geotagger
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pictures import ArrayPicture
from defect_perception.settings import Settings
from support import FOCAL, SIZE, START, pixel_of, place_of, point_of, quaternion_of

STEP_S, DOWN_DEG, HEIGHT_M = 0.13, 20, 20.0
FIELD = cv2.resize(np.random.default_rng(0).integers(0, 255, (150, 150), np.uint8), (1200, 1200))
BLANK = np.full((*SIZE[::-1], 3), 100, np.uint8)


def picture(eye, heading):
    """The field has 5 pixels to the metre, and lies HEIGHT_M below the flight."""
    corners = np.array([(0, 0.3), (1, 0.3), (1, 1), (0, 1)]) * SIZE
    aside = (corners - np.divide(SIZE, 2)) / FOCAL
    rays = Rotation.from_quat(quaternion_of(heading, DOWN_DEG)).apply(np.insert(-aside, 0, 1, 1))
    on_field = (eye[:2] + rays[:, :2] * -HEIGHT_M / rays[:, 2:]) * 5 + 600
    warp = cv2.getPerspectiveTransform(np.float32(on_field), np.float32(corners))
    grey = cv2.warpPerspective(FIELD, warp, SIZE, borderValue=128)
    grey[: round(0.2 * SIZE[1])] = 128
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


class Aircraft:
    def __init__(self, has_texture=True, **settings):
        self.geotagger = Geotagger(Settings(mount_pitch_deg=DOWN_DEG, **settings))
        self.geotagger.lens = Lens(Camera.pinhole(SIZE, FOCAL))
        self.has_texture, self.stamp, self.reasons = has_texture, START, set()

    def step(self, eye, heading, reported=None, defects=(), seen_from=None, gimbal=False):
        """`reported` is the attitude that the autopilot gives."""
        self.stamp += STEP_S
        eye = np.array(eye, float)
        self.geotagger.add_pose(Fix(self.stamp, Geodetic(*place_of(eye)), (0.03, 0.05)))
        attitude = quaternion_of(heading) if reported is None else reported
        self.geotagger.add_pose((GimbalAttitude if gimbal else BodyAttitude)(self.stamp, attitude))
        eye = eye if seen_from is None else seen_from
        boxes = []
        for defect in defects:
            centre = pixel_of(defect, eye, heading, DOWN_DEG)
            half = 0.15 * FOCAL / math.dist(defect, eye)
            if (centre > 0).all() and (centre < SIZE).all():
                boxes.append([*(centre - half), *(centre + half)])
        scores, labels = np.full(len(boxes), 0.8), np.zeros(len(boxes), int)
        found = Detections(np.float32(boxes).reshape(-1, 4), scores, labels, ("flashover",))
        pixels = picture(eye, heading) if self.has_texture else BLANK
        self.geotagger.add_frame(Frame(ArrayPicture(pixels), "frame", self.stamp), found)
        self.reasons.add(self.geotagger.obstacle and self.geotagger.obstacle.reason)

    def misses(self, *defects):
        """Of each placed alert, as a share of its `error_m`."""
        self.geotagger.conclude(end_tracks=True)
        alerts = [alert.feature() for alert in self.geotagger.alerting.active if alert.geotag]
        return [
            min(math.dist(point_of(a)[:2], d[:2]) for d in defects) / a["properties"]["error_m"]
            for a in alerts
        ]


def pass_by(aircraft, heading=0.0, reported=None, speed=3.0, delay_s=0.0, ahead=15.0, asides=(0,)):
    """Sideways, with the camera towards the defects. Returns them."""
    turn = Rotation.from_euler("z", -heading, degrees=True)
    defects = [turn.apply((aside, ahead, -0.3 * ahead)) for aside in asides]
    for along in np.arange(-7, 7, speed * STEP_S):
        eye, earlier = (turn.apply((x, 0, 0)) for x in (along, along - speed * delay_s))
        aircraft.step(eye, heading, reported, defects, earlier)
    return defects


@pytest.mark.parametrize("speed", [3.0, 8.0])
def test_error_m_covers_a_usual_delay_until_it_is_measured(speed):
    unmeasured, measured = Aircraft(False), Aircraft(False, time_offset_s=-0.2)
    (miss,) = unmeasured.misses(*pass_by(unmeasured, speed=speed, delay_s=0.2))
    assert 0.5 < miss < 1
    assert max(measured.misses(*pass_by(measured, speed=speed, delay_s=0.2))) < 0.1
    wide, narrow = (x.geotagger.alerting.active[0].feature() for x in (unmeasured, measured))
    assert narrow["properties"]["error_m"] < 0.7 * wide["properties"]["error_m"]


def test_neighbours_share_the_delays_error_and_stay_apart():
    aircraft = Aircraft(False)
    first = pass_by(aircraft, speed=5.0)
    aircraft.stamp += 30
    second = pass_by(aircraft, speed=5.0, asides=(1.5,))
    assert len(aircraft.misses(*first, *second)) == 2


@pytest.mark.parametrize("has_texture", [True, False])
@pytest.mark.parametrize(("heading", "ahead"), [(9, 40), (20, 15), (70, 40), (90, 40), (135, 15)])
def test_an_attitude_in_ned_gives_no_position_outside_its_error(heading, ahead, has_texture):
    aircraft, ned = Aircraft(has_texture), Rotation.from_euler("z", heading, degrees=True).as_quat()
    defects = pass_by(aircraft, heading, ned, ahead=ahead)
    assert max(aircraft.misses(*defects), default=0) < 1
    assert aircraft.geotagger.alerting.active
    assert not has_texture or aircraft.reasons & {Reason.OFF_COURSE, Reason.VIEWS_DISAGREE}


@pytest.mark.parametrize("bias", [0, 4])
def test_a_compass_that_is_a_little_off_is_not_taken_for_that(bias):
    aircraft = Aircraft()
    (miss,) = aircraft.misses(*pass_by(aircraft, 30, quaternion_of(30 + bias)))
    assert aircraft.reasons == {None} and miss < 1


def test_a_heading_that_slews_on_the_ground_is_forgotten_once_it_has_settled():
    aircraft = Aircraft()
    for error in [*np.linspace(17, 0, 20), *[0] * 12]:
        aircraft.step((0, 0, 0), 0, quaternion_of(error))
    assert aircraft.reasons == {None, Reason.HEADING_SETTLES}
    assert not (aircraft.geotagger.obstacle or aircraft.geotagger.doubt)


def test_a_picture_that_turns_by_itself_gives_no_positions_until_the_gimbal_reports():
    aircraft, level = Aircraft(), quaternion_of(0)
    for heading in [*np.linspace(0, 12, 10), *[12] * 30]:
        aircraft.step((0, 0, 0), heading, level)
    assert not aircraft.misses(*pass_by(aircraft, 12, level))
    assert aircraft.geotagger.obstacle == Obstacle(Reason.UNREPORTED_GIMBAL)
    for _ in range(4):
        aircraft.step((7, 0, 0), 12, gimbal=True)
    assert not (aircraft.geotagger.obstacle or aircraft.geotagger.doubt)


def test_a_late_picture_of_the_airframes_own_turn_is_not_taken_for_a_gimbal():
    aircraft, headings = Aircraft(), [*[0] * 12, *np.linspace(0, 30, 8), *[30] * 12]
    for now, late in zip(headings[4:], headings, strict=False):
        aircraft.step((0, 0, 0), late, quaternion_of(now))
    assert Reason.UNREPORTED_GIMBAL not in aircraft.reasons


def test_a_gimbal_that_is_only_heard_of_withholds_positions():
    aircraft = Aircraft(False)
    aircraft.geotagger.add_pose(GimbalAttitude.unknown(START))
    assert not aircraft.misses(*pass_by(aircraft))
    assert aircraft.geotagger.obstacle.for_the_pilot == "no gimbal attitude"


def field_of_view(stamp, focal):
    return FieldOfView(stamp, 2 * math.atan(SIZE[0] / 2 / focal))


def test_a_field_of_view_holds_only_while_it_is_reported():
    lens = Lens(calibrated := Camera.pinhole(SIZE, 500))
    lens.add(field_of_view(10, 2000))
    assert lens.at(11, SIZE).matrix[0, 0] == pytest.approx(2000)
    assert lens.at(20, SIZE) is calibrated
    lens.add(field_of_view(21, 1000))
    assert lens.at(30, SIZE) == Obstacle(Reason.ZOOM_UNKNOWN)
    lens.add(field_of_view(31, 500))
    assert lens.at(40, SIZE) is calibrated


CALIBRATION = """image_width: 640
image_height: 384
camera_matrix: {data: [500, 0, 319.5, 0, 500, 191.5, 0, 0, 1]}
distortion_coefficients: {data: [-0.3, 0.1, 0, 0, 0]}
projection_matrix: {data: [440, 0, 329.5, 0, 0, 450, 191.5, 0, 0, 0, 1, 0]}
"""


@pytest.mark.parametrize("is_from_file", [True, False])
def test_rectified_frames_go_by_the_projection_matrix(tmp_path, is_from_file):
    (file := tmp_path / "a.yaml").write_text(CALIBRATION)
    settings = Settings(calibration_file=str(file) * is_from_file)
    lens = Geotagger(settings.for_camera_topic("/left/image_rect_color/compressed")).lens
    lens.add(read_calibration(file))
    (ray,) = lens.at(1, SIZE).rays(np.array([[330 + 220, 192 + 90.0]]), SIZE)
    assert ray / ray[2] == pytest.approx([0.5, 0.2, 1])


@pytest.mark.parametrize(
    ("kind", "topic", "expected"),
    [
        ("auto", "/zed/rgb/image_rect", True),
        ("auto", "/direct/image_raw", False),
        ("raw", "/image_rect", False),
        ("rectified", "/image", True),
    ],
)
def test_the_topics_name_says_whether_frames_are_rectified(kind, topic, expected):
    assert Settings(image_kind=kind).for_camera_topic(topic).is_rectified == expected
