"""The axis conventions, in one place. Bodies are FLU and the world is ENU (REP-103)."""

import math

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats

# Columns: the optical frame's right, down and forward, in FLU.
OPTICAL_TO_FLU = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


def from_roll_pitch_yaw(roll_deg: float, pitch_deg: float, yaw_deg: float) -> Floats:
    """REP-103's angles: pitch is positive down, and yaw counter-clockwise."""
    turn = Rotation.from_euler("xyz", [roll_deg, pitch_deg, yaw_deg], degrees=True)
    return np.asarray(turn.as_matrix())


def from_aviation_angles(roll_deg: float, pitch_deg: float, heading_deg: float) -> Floats:
    """FLU to ENU, where pitch is positive up and the heading is clockwise from north."""
    return from_roll_pitch_yaw(roll_deg, -pitch_deg, 90 - heading_deg)


def from_quaternion(xyzw: Floats) -> Floats:
    """Through OpenCV, because this runs for every frame and SciPy takes ten times as long."""
    *axis, w = xyzw.tolist()
    sine = math.hypot(*axis)
    return np.asarray(cv2.Rodrigues(xyzw[:3] * (2 * math.atan2(sine, w) / (sine or 1.0)))[0], float)


def to_quaternion(rotation: Floats) -> Floats:
    return np.asarray(Rotation.from_matrix(rotation).as_quat())


def yaw_only(body: Floats) -> Floats:
    """The level frame that faces where the body does."""
    yaw = math.atan2(body[1, 0], body[0, 0])
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])
