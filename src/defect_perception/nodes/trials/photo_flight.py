"""Publishes photos to a node as an aircraft would, with the poses in their tags."""

import math
import time

from geometry_msgs.msg import QuaternionStamped
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from defect_perception.errors import InputError
from defect_perception.geometry import rotations
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.poses import CameraPose
from defect_perception.inspection.geotagger import STILL_GAP_S
from defect_perception.nodes.messages import (
    camera_info_message,
    compressed_message,
    fix_message,
    quaternion_message,
    time_message,
)
from defect_perception.nodes.trials.harness import Harness
from defect_perception.pictures import as_jpeg
from defect_perception.pipeline.pipeline import Photo

# What a node needs to know of the messages below.
PHOTO_PARAMETERS = {"fix_datum": "takeoff", "camera_mount": "gimbal"}
_ANSWER_TIMEOUT_S = 20.0
_POSE_LEAD_S = 0.02


class PhotoFlight:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._stamp = harness.node.get_clock().now().nanoseconds * 1e-9
        self._last_taken: float | None = None
        self._sent_at = -math.inf

    def show(self, photo: Photo) -> Detection2DArray:
        """Sends one photo and returns the node's answer."""
        harness = self._harness
        pixels = photo.picture.bgr(*photo.picture.size)
        # Keep the time between photos, but never so little that they would pass for a video.
        apart = abs(photo.stamp - self._last_taken) if photo.stamp and self._last_taken else 0.0
        self._stamp += min(max(apart, 2 * STILL_GAP_S), 3600)
        self._last_taken = photo.stamp
        # The node's time for close looks is a share of the time between photos.
        harness.wait(max(0.0, self._sent_at + 2 * STILL_GAP_S - time.monotonic()))
        self._sent_at = time.monotonic()
        name = photo.source.encode(errors="backslashreplace").decode()
        header = Header(stamp=time_message(self._stamp), frame_id=name)
        image = compressed_message(as_jpeg(pixels), header)

        if photo.camera and isinstance(photo.pose, CameraPose):
            self._publish_pose(image.header, photo.camera, photo.pose)
            harness.wait(_POSE_LEAD_S)
        harness.answers.clear()
        harness.publishers["image/compressed"].publish(image)
        if not harness.wait(_ANSWER_TIMEOUT_S, lambda: harness.answers):
            raise InputError("the node did not answer")
        return harness.answers[0][1]

    def _publish_pose(self, header: Header, camera: Camera, pose: CameraPose) -> None:
        publishers = self._harness.publishers
        publishers["camera_info"].publish(camera_info_message(camera, header))
        publishers["fix"].publish(fix_message(header, pose.place, None))
        turn = quaternion_message(
            rotations.to_quaternion(pose.rotation @ rotations.OPTICAL_TO_FLU.T)
        )
        publishers["gimbal"].publish(QuaternionStamped(header=header, quaternion=turn))
