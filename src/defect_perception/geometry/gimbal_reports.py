"""A gimbal's attitude as MAVLink's GIMBAL_DEVICE_ATTITUDE_STATUS has it, in a log or a bag."""

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.geometry import rotations

_NED_TO_ENU = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
_FLU_TO_FRD = np.diag([1.0, -1, -1])
_YAW_LOCK, FROM_HEADING, FROM_NORTH = 16, 32, 64


def in_enu(xyzw: Floats, flags: int, body: Floats | None = None) -> Floats | None:
    """From FRD in NED to FLU in ENU. `body` is the airframe's quaternion, already in those.

    None if it is not valid, or if it counts from a heading that is not known.
    """
    frame = flags & (FROM_HEADING | FROM_NORTH) or (
        FROM_NORTH if flags & _YAW_LOCK else FROM_HEADING
    )
    if not abs(xyzw @ xyzw - 1) < 0.1:
        return None
    turn = rotations.from_quaternion(xyzw) @ _FLU_TO_FRD
    if frame == FROM_NORTH:
        return rotations.to_quaternion(_NED_TO_ENU @ turn)
    if frame == FROM_HEADING and body is not None:
        level = rotations.yaw_only(rotations.from_quaternion(body))
        return rotations.to_quaternion(level @ _FLU_TO_FRD @ turn)
    return None
