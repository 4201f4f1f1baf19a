"""Estimates and publishes depth from a thread of low priority, so that detections never wait."""

import time
import traceback
from collections import deque

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from defect_perception.errors import UserError
from defect_perception.frame import Frame
from defect_perception.inference.depth import DepthEstimator, DepthMap
from defect_perception.nodes.messages import camera_info_message, image_message
from defect_perception.pipeline.background import Background
from defect_perception.pipeline.health import Health
from defect_perception.pipeline.pipeline import Pipeline

_AWAIT_POSES_EVERY_S = 0.1
_REMEMBERED_HEADERS = 8

_Offer = tuple[Header, Frame, DepthMap | None]


class DepthPublisher:
    def __init__(self, node: Node, pipeline: Pipeline, estimator: DepthEstimator) -> None:
        self.health = Health()
        self._pipeline, self._estimator, self._log = pipeline, estimator, node.get_logger()
        self._relative = node.create_publisher(Image, "depth/relative", 2)
        self._metres = node.create_publisher(Image, "depth/image", 2)
        self._calibration = node.create_publisher(CameraInfo, "depth/camera_info", 2)
        self._headers: deque[tuple[float | None, Header]] = deque(maxlen=_REMEMBERED_HEADERS)
        self._background: Background[_Offer] = Background(self._work, _AWAIT_POSES_EVERY_S)

    def offer(self, header: Header, frame: Frame, known: DepthMap | None) -> None:
        """The map is `known` if a detector has needed it."""
        if self._pipeline.is_depth_due(time.monotonic()):
            self._background.put((header, frame, known))

    def close(self) -> bool:
        return self._background.close()

    def figures(self) -> dict[str, str]:
        return {
            "depth_model": self._estimator.model.name,
            "depth_rate_hz": f"{self.health.rate_hz:.1f}",
            "depth_scale": str(self._pipeline.depth_obstacle or "known"),
            **{
                f"{name}_ms": f"{ms:.2f}" for name, ms in self._estimator.timer.medians_ms().items()
            },
        }

    def _work(self, offer: _Offer | None) -> None:
        try:
            self._publish(offer)
        except Exception as error:  # Detection goes on without depth.
            cause = str(error) if isinstance(error, UserError) else traceback.format_exc()
            if self.health.frame_failed(cause):
                self._log.error(f"no depth for a frame: {cause}")

    def _publish(self, offer: _Offer | None) -> None:
        frame, relative = None, None
        if offer:
            header, frame, relative = offer
            with self.health.working():
                relative = self._pipeline.relative_depth(frame, relative)
            self._relative.publish(image_message(relative, header))
            self._headers.append((frame.stamp, header))
            self.health.frame_answered(0.0)
        for metric in self._pipeline.scale_depth(frame, relative):
            if header := dict(self._headers).get(metric.stamp):
                camera = metric.camera.resized(metric.metres.shape[::-1])
                self._calibration.publish(camera_info_message(camera, header))
                self._metres.publish(image_message(metric.metres, header))
