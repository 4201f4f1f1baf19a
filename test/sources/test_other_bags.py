"""Bags of ROS 1, and the topics of other drivers."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from rosbags.convert import convert
from rosbags.typesys import get_types_from_msg
from scipy.spatial.transform import Rotation

from cards import DEFECT, inspected
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude
from defect_perception.pictures import as_jpeg
from defect_perception.sources import bag_writer
from defect_perception.sources.gimbal_topics import MAVROS_STATUS, MAVROS_STATUS_FIELDS
from support import FOCAL, SIZE, START, pixel_of, place_of, point_of, quaternion_of, spot_image

NOSE, YAW, DOWN = 40, 5, 15
CAMERA = Camera.pinhole(SIZE, FOCAL)
VECTOR = "geometry_msgs/msg/Vector3Stamped"


def write_bag(path, gimbal=None, camera=CAMERA):
    """`gimbal` writes its own message."""
    with closing(bag_writer.BagWriter(path)) as bag:
        for step in range(20):
            stamp, eye = START + step / 10, (step / 2 - 2, 0, 25)
            bag.write_reading(stamp, Fix(stamp, Geodetic(*place_of(eye)), (0.03, 0.05)))
            bag.write_reading(stamp + 0.001, BodyAttitude(stamp, quaternion_of(NOSE, 4)))
            if gimbal:
                gimbal(bag, stamp + 0.002)
            else:
                bag.write_reading(stamp + 0.002, GimbalAttitude(stamp, quaternion_of(YAW, DOWN)))
            jpeg = as_jpeg(spot_image(pixel_of(DEFECT, eye, YAW, DOWN)))
            bag.write_frame(stamp + 0.003, stamp, jpeg, camera)
    return path


def frd(yaw):
    return Rotation.from_euler("xyz", [0, -DOWN, yaw], degrees=True).as_quat().tolist()


def vector(topic, *xyz):
    def write(bag, stamp):
        own = bag._new("geometry_msgs/msg/Vector3", *map(float, xyz))
        bag._write(topic, stamp, header=bag._header(stamp, ""), vector=own)

    return topic, VECTOR, write


def mavros(flags, yaw):
    def write(bag, stamp):  # With a field that its first release lacks.
        bag._store.register(
            get_types_from_msg(f"{MAVROS_STATUS_FIELDS}float64 more", MAVROS_STATUS)
        )
        rest = dict.fromkeys(["target_system", "target_component", "failure_flags", "more"], 0)
        rest |= {f"angular_velocity_{axis}": 0 for axis in "xyz"}
        q = bag._new("geometry_msgs/msg/Quaternion", *frd(yaw))
        bag._write(topic, stamp, header=bag._header(stamp, ""), flags=flags, q=q, **rest)

    topic = "mavros/gimbal_control/device/attitude_status"
    return topic, MAVROS_STATUS, write


def mount_orientation(topic="mavros/mount_control/orientation"):
    def write(bag, stamp):
        bag._write(topic, stamp, **dict(zip("xyzw", frd(YAW - NOSE), strict=True)))

    return topic, "geometry_msgs/msg/Quaternion", write


@pytest.mark.parametrize(
    ("topic", "kind", "write"),
    [
        vector("wrapper/psdk_ros2/gimbal_angles", 0, math.radians(DOWN), math.radians(90 - YAW)),
        vector("dji_sdk/gimbal_angle", -DOWN, 0, YAW),
        vector("mavros/mount_control/status", *np.radians([0, -DOWN, YAW - NOSE])),
        mavros(16, YAW),
        mavros(32, YAW - NOSE),
        mount_orientation(),
    ],
)
def test_each_drivers_gimbal_places_the_defect(
    spot_model, tmp_path, monkeypatch, topic, kind, write
):
    monkeypatch.setitem(bag_writer._TYPES, topic, kind)
    result, (alert,) = inspected(write_bag(tmp_path / "bag", write), spot_model, tmp_path / "out")
    assert point_of(alert) == pytest.approx(DEFECT, abs=0.15)
    assert f"gimbal from /{topic}" in result.output


def test_an_unknown_gimbal_is_named_and_not_taken_for_a_fixed_camera(
    spot_model, tmp_path, monkeypatch
):
    topic, kind, write = vector("siyi/gimbal/attitude", 1, 2, 3)
    monkeypatch.setitem(bag_writer._TYPES, topic, kind)
    result, (alert,) = inspected(write_bag(tmp_path / "bag", write), spot_model, tmp_path / "out")
    assert alert["geometry"] is None and "/siyi/gimbal/attitude" in result.output


def test_a_ros_1_bag_is_read(spot_model, tmp_path):
    source, old = write_bag(tmp_path / "bag"), tmp_path / "flight.bag"
    convert([source], old, "sqlite3", 8, None, "file", None, None, (), (), (), ())
    _, (alert,) = inspected(old, spot_model, tmp_path / "out")
    assert point_of(alert) == pytest.approx(DEFECT, abs=0.15)


@pytest.mark.parametrize("binning", [2, 4])
def test_a_camera_info_with_the_matrix_of_a_binned_frame_is_named(spot_model, tmp_path, binning):
    camera = replace(CAMERA, size=(640 * binning, 384 * binning))
    result, (alert,) = inspected(
        write_bag(tmp_path / "a", camera=camera), spot_model, tmp_path / "b"
    )
    assert alert["geometry"] is None and "camera_info is wrong" in result.output
