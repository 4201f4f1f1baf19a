"""The perception node: frames and poses in, detections and alerts out."""

import math
import threading
import traceback
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from geometry_msgs.msg import QuaternionStamped
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, NavSatFix

from defect_perception.errors import UserError
from defect_perception.inspection.geotagger import STILL_GAP_S
from defect_perception.inspection.health import Health
from defect_perception.inspection.mailbox import Mailbox
from defect_perception.inspection.pipeline import Pipeline
from defect_perception.nodes.diagnostics import Diagnostics
from defect_perception.nodes.outputs import Outputs
from defect_perception.nodes.parameters import declare_settings
from defect_perception.nodes.runtime import run_node
from defect_perception.settings import NODE_NAME, NodeSettings
from defect_perception.sources.messages import READINGS, frame_from, stamp_of

READING_TYPES = {
    "camera_info": CameraInfo,
    "fix": NavSatFix,
    "imu": Imu,
    "gimbal": QuaternionStamped,
}
_READING_QOS = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
_REPORT_EVERY_S = 0.5


class PerceptionNode(Node):
    def __init__(self) -> None:
        super().__init__(NODE_NAME, automatically_declare_parameters_from_overrides=True)
        settings = declare_settings(self, NodeSettings)
        self._pipeline = Pipeline(settings, lambda text: self.get_logger().info(text))
        self._health = Health()
        self._outputs = Outputs(self)
        self._diagnostics = Diagnostics(self, self._pipeline, self._health)
        self._frames: Mailbox[Image | CompressedImage] = Mailbox()
        self._recent: deque[tuple[type, float]] = deque(maxlen=8)

        for topic, (_, read) in READINGS.items():
            callback = partial(self._on_reading, read)
            self.create_subscription(READING_TYPES[topic], topic, callback, _READING_QOS)
        reliability = ReliabilityPolicy[settings.image_reliability.upper()]
        for kind, topic in ((Image, "image"), (CompressedImage, "image/compressed")):
            qos = QoSProfile(depth=2, reliability=reliability)
            self.create_subscription(kind, topic, self._on_image, qos)
        # On the steady clock, so that it also reports while a bag's clock stands still.
        self.create_timer(
            _REPORT_EVERY_S, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

        # Inference has its own thread, so that it never keeps a pose or a newer frame waiting.
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def destroy_node(self) -> None:
        self._frames.close()
        self._worker.join()
        self._outputs.publish_map()
        self._pipeline.detector.backend.close()
        super().destroy_node()

    def _on_reading(self, read: Callable[[Any], Any], message: Any) -> None:
        self._pipeline.add_reading(read(message))

    def _on_image(self, message: Image | CompressedImage) -> None:
        # image_transport offers each frame in both forms. Take the one that comes first.
        stamp, other = (
            stamp_of(message),
            Image if isinstance(message, CompressedImage) else CompressedImage,
        )
        if not (stamp and (other, stamp) in self._recent):
            self._recent.append((type(message), stamp))
            self._frames.put(message)

    def _work(self) -> None:
        geotagger = self._pipeline.geotagger
        is_busy = False
        while self._frames.is_open:
            message = self._frames.take(STILL_GAP_S)
            try:
                if message is not None:
                    self._answer(message)
                elif is_busy:
                    self._outputs.publish_alerts(geotagger.conclude(end_tracks=False))
            except Exception as error:  # A bad frame, or a bug, must not end the inspection.
                cause = str(error) if isinstance(error, UserError) else traceback.format_exc()
                if self._health.frame_failed(cause):
                    self.get_logger().error(f"skipped a frame: {cause}")
            is_busy = message is not None
        self._outputs.publish_alerts(geotagger.conclude(end_tracks=True))

    def _answer(self, message: Image | CompressedImage) -> None:
        stamp = message.header.stamp
        frame = frame_from(message, f"{message.header.frame_id}@{stamp.sec}.{stamp.nanosec:09}")
        detections = self._pipeline.detect(frame)
        with self._pipeline.detector.timer.stage("publish"):
            self._outputs.publish_detections(message.header, detections)
        now = self.get_clock().now().nanoseconds * 1e-9
        self._health.frame_answered(now - frame.stamp if frame.stamp else math.nan)
        self._outputs.publish_alerts(self._pipeline.geotag(frame, detections))

    def _report(self) -> None:
        self._outputs.publish_map()
        self._diagnostics.publish(self._frames.dropped)


if __name__ == "__main__":
    run_node(PerceptionNode)
