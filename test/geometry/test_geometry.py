import math

import cv2
import numpy as np
import pytest

from defect_perception.geometry.camera import Camera
from defect_perception.geometry.fusion import error_radii
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.geoid import geoid_height
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude, PoseHistory
from defect_perception.geometry.triangulation import View, triangulate
from defect_perception.settings import Settings
from support import SITE, quaternion_of

ROOT_HALF = math.sqrt(0.5)
HERE = Geodetic(*SITE)


def history(*samples, **settings):
    poses = PoseHistory(Settings(**settings))
    for sample in samples:
        poses.add(sample)
    return poses


@pytest.mark.parametrize(
    ("xyzw", "forward", "right"),
    [
        ((0, 0, 0, 1), (1, 0, 0), (0, -1, 0)),  # East
        ((0, 0, ROOT_HALF, ROOT_HALF), (0, 1, 0), (1, 0, 0)),  # North
        ((0, 0, 1, 0), (-1, 0, 0), (0, 1, 0)),  # West
        ((0, 0, -ROOT_HALF, ROOT_HALF), (0, -1, 0), (-1, 0, 0)),  # South
        ((0, ROOT_HALF, 0, ROOT_HALF), (0, 0, -1), (0, -1, 0)),  # Down
    ],
)
@pytest.mark.parametrize("kind", [BodyAttitude, GimbalAttitude])
def test_the_camera_looks_where_rep_103_says(kind, xyzw, forward, right):
    rotation = history(Fix(5, HERE), kind(5, np.array(xyzw, float))).at(5).rotation
    assert rotation[:, 2] == pytest.approx(forward, abs=1e-9)
    assert rotation[:, 0] == pytest.approx(right, abs=1e-9)


def test_a_fixed_mount_and_its_lever_arm_turn_with_the_body():
    facing_north = Fix(5, HERE), BodyAttitude(5, quaternion_of(0))
    pose = history(*facing_north, mount_yaw_deg=90, mount_pitch_deg=45, lever_arm_m=(1, 2, 3)).at(5)
    assert pose.rotation[:, 2] == pytest.approx((-ROOT_HALF, 0, -ROOT_HALF))
    assert pose.offset == pytest.approx((-2, 1, 3))


def test_a_gimbal_that_counts_from_the_heading_ignores_the_bodys_pitch():
    turned_left = GimbalAttitude(5, np.array([0, 0, ROOT_HALF, ROOT_HALF]))
    samples = Fix(5, HERE), BodyAttitude(5, quaternion_of(180, down_deg=20)), turned_left
    forward = history(*samples, gimbal_frame="heading").at(5).rotation[:, 2]
    assert forward == pytest.approx((1, 0, 0), abs=1e-9)


def test_a_pose_is_interpolated_at_the_exposure_even_across_the_date_line():
    fixes = Fix(10, Geodetic(10, 179.9999, 0)), Fix(11, Geodetic(12, -179.9999, 8))
    turns = BodyAttitude(10, quaternion_of(350)), BodyAttitude(10.5, -quaternion_of(10))
    pose = history(*fixes, *turns, time_offset_s=-0.25).at(10.5)
    assert pose.place == pytest.approx((10.5, 179.99995, 2))
    assert pose.rotation[:, 2] == pytest.approx((0, 1, 0), abs=1e-9)


@pytest.mark.parametrize(
    ("fix", "reason"),
    [
        (Fix(5, Geodetic(0, 0, 0)), "no valid fix yet"),
        (Fix(5, Geodetic(math.nan, 8, 0)), "no valid fix yet"),
        (Fix(5, Geodetic(47, 8, math.nan)), "no valid fix yet"),
        (Fix(4.5, HERE), "no valid fix near the frame's stamp"),
    ],
)
def test_a_bad_or_stale_fix_gives_no_pose(fix, reason):
    assert str(history(fix, BodyAttitude(5, quaternion_of(0))).at(5)) == reason


def test_a_silent_gimbal_is_not_taken_for_a_fixed_camera():
    samples = GimbalAttitude(1, quaternion_of(90)), Fix(5, HERE), BodyAttitude(5, quaternion_of(0))
    assert "gimbal" in str(history(*samples).at(5))


@pytest.mark.parametrize(
    ("origin", "place", "east", "north"),
    [
        # A degree is 110,574 m north and 111,319 m east at the equator; 111,412 and 55,800 at 60°.
        ((0, 30), (0.001, 30.001), 111.319, 110.574),
        ((60, -100), (60.001, -100.001), -55.800, 111.412),
        ((-60, 20), (-60.001, 20.001), 55.800, -111.412),
        ((0, 179.9995), (0, -179.9995), 111.319, 0),
    ],
)
def test_metres_against_tabulated_lengths_of_a_degree(origin, place, east, north):
    world = WorldFrame(Geodetic(*origin, 0))
    position = world.position_of(Geodetic(*place, 0))
    assert position == pytest.approx((east, north, 0), abs=0.005)
    assert world.place_of(position) == pytest.approx((*place, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("latitude", "longitude", "metres"), [(0, 0, 17.16), (48.14, 11.58, 45.48), (4.7, 78.8, -106.9)]
)
def test_the_geoid_against_published_values(latitude, longitude, metres):
    assert geoid_height(latitude, longitude) == pytest.approx(metres, abs=0.4)


@pytest.mark.parametrize("fisheye", [False, True])
def test_rays_undo_distortion_in_a_scaled_frame(fisheye):
    matrix, distortion = (
        np.array([[900.0, 0, 650], [0, 910, 350], [0, 0, 1]]),
        np.array([-0.2, 0.05, 0, 0]),
    )
    points = np.array([[[0.5, -0.3, 1.0]], [[-0.1, 0.2, 1.0]]])
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    pixels = project(points, np.zeros(3), np.zeros(3), matrix, distortion)[0][:, 0]
    rays = Camera((1280, 720), matrix, distortion, fisheye).rays((pixels + 0.5) / 2, (640, 360))
    assert rays / rays[:, 2:] == pytest.approx(points[:, 0], abs=1e-4)


@pytest.mark.parametrize("sigmas", [(1, 1), (1, 0.5), (0.1, 1)])
def test_the_error_radius_holds_95_in_100(sigmas):
    radius, _ = error_radii(np.diag([*np.square(sigmas), 1]))
    errors = np.random.default_rng(0).normal(0, sigmas, (100_000, 2))
    assert np.mean(np.hypot(*errors.T) <= radius) == pytest.approx(0.95, abs=0.005)


def views_of(targets):
    origins = np.linspace((-5, 0, 0), (5, 0, 0), len(targets))
    rays = (targets - origins) / np.linalg.norm(targets - origins, axis=1, keepdims=True)
    rest = 0.02, 0.003, 0.03, (0.03, 0.05), np.array([0.0, 0, 1])
    return [
        View(4 * index / len(rays), *pair, *rest)
        for index, pair in enumerate(zip(origins, rays, strict=True))
    ]


def test_stray_rays_do_not_move_the_point():
    targets = np.tile([1.0, 15, -3], (30, 1))
    targets[[3, 11, 29]] += (1.5, 0, 1)
    assert triangulate(views_of(targets)).position == pytest.approx((1, 15, -3), abs=0.03)


def test_more_views_do_not_shrink_the_errors_that_they_share():
    few, many = (triangulate(views_of(np.tile([0.0, 15, 0], (count, 1)))) for count in (20, 2000))
    assert many.covariance[0, 0] > few.covariance[0, 0] / 4


def test_rays_that_meet_behind_the_camera_give_nothing():
    views = [view._replace(ray=-view.ray) for view in views_of(np.tile([0.0, 15, 0], (10, 1)))]
    assert triangulate(views) is None
