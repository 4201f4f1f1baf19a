"""The perception node: frames and poses in, detections and alerts out."""

import math
import threading
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from defect_perception.errors import UserError
from defect_perception.inspection.geotagger import STILL_GAP_S
from defect_perception.inspection.health import Health
from defect_perception.inspection.mailbox import Mailbox
from defect_perception.inspection.pipeline import Pipeline
from defect_perception.inspection.twins import Twins
from defect_perception.nodes.depth import DepthPublisher
from defect_perception.nodes.diagnostics import Diagnostics
from defect_perception.nodes.markers import MarkerPublisher
from defect_perception.nodes.outputs import Outputs
from defect_perception.nodes.overlay import OverlayPublisher
from defect_perception.nodes.parameters import declare_settings
from defect_perception.nodes.perception_status import figures, verdict
from defect_perception.nodes.runtime import run_node, steady_timer
from defect_perception.nodes.topics import IMAGE_TYPES, READING_TYPES
from defect_perception.records.scribe import Scribe
from defect_perception.settings import NODE_NAME, NodeSettings
from defect_perception.sources.messages import READINGS, frame_from, stamp_of

_READING_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)


class PerceptionNode(Node):
    def __init__(self) -> None:
        super().__init__(NODE_NAME, automatically_declare_parameters_from_overrides=True)
        settings, log = declare_settings(self, NodeSettings), self.get_logger()
        self._pipeline = pipeline = Pipeline(settings, lambda text: log.info(text), live=True)
        models = pipeline.models
        self._health = Health()
        self._outputs = Outputs(self)
        self._overlay = OverlayPublisher(self, models.components)
        self._depth = DepthPublisher(self, pipeline, models.depth) if models.depth else None
        self._markers = MarkerPublisher(self, pipeline.geotagger)
        self._diagnostics = Diagnostics(self, models.main.backend.description)
        root = Path(settings.record_dir).expanduser() / self.get_namespace().strip("/")
        self._scribe = Scribe(
            pipeline,
            root,
            settings.resume_within_s,
            "replay" if self.get_parameter("use_sim_time").value else "live",
            self._outputs.publish_alerts,
            lambda text: log.error(text),
        )
        log.info(
            f"{'carrying on' if self._scribe.is_resumed else 'recording'} in {self._scribe.folder}"
        )

        self._frames: Mailbox[Image | CompressedImage] = Mailbox()
        self._twins = Twins()
        for topic, (_, read) in READINGS.items():
            callback = partial(self._on_reading, read)
            self.create_subscription(READING_TYPES[topic], topic, callback, _READING_QOS)
        qos = QoSProfile(depth=2, reliability=ReliabilityPolicy[settings.image_reliability.upper()])
        for topic, kind in IMAGE_TYPES.items():
            if settings.image_transport in ("both", "raw" if kind is Image else "compressed"):
                self.create_subscription(kind, topic, self._on_image, qos)
        steady_timer(self, self._report)

        # Inference has its own thread, so that it never keeps a pose or a newer frame waiting.
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def destroy_node(self) -> None:
        self._frames.close()
        self._worker.join()
        self._scribe.finish(self._health.failed)  # First, as a busy machine starves the next two.
        self._overlay.close()
        if self._depth:
            self._depth.close()
        self._outputs.publish_map()
        if not self._scribe.fault:
            self.get_logger().info(f"the report is in {self._scribe.folder}")
        self._pipeline.models.close()
        super().destroy_node()

    def _on_reading(self, read: Callable[[Any], Any], message: Any) -> None:
        self._pipeline.add_reading(read(message))

    def _on_image(self, message: Image | CompressedImage) -> None:
        if not self._twins.is_second(isinstance(message, Image), stamp_of(message)):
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
                    self._scribe.submit(geotagger.conclude(end_tracks=False))
            except Exception as error:  # A bad frame, or a bug, must not end the inspection.
                cause = str(error) if isinstance(error, UserError) else traceback.format_exc()
                if self._health.frame_failed(cause):
                    self.get_logger().error(f"skipped a frame: {cause}")
            is_busy = message is not None
        self._scribe.submit(geotagger.conclude(end_tracks=True))

    def _answer(self, message: Image | CompressedImage) -> None:
        header = message.header
        frame = frame_from(
            message, f"{header.frame_id}@{header.stamp.sec}.{header.stamp.nanosec:09}"
        )
        detections = self._pipeline.detect(frame)
        with self._pipeline.models.timer.stage("publish"):
            self._outputs.publish_detections(header, detections)
        now = self.get_clock().now().nanoseconds * 1e-9
        self._health.frame_answered(now - frame.stamp if frame.stamp else math.nan)
        self._scribe.submit(self._pipeline.geotag(frame, detections))
        self._overlay.offer(header, frame.picture, detections)
        if self._depth:
            self._depth.offer(header, frame)

    def _report(self) -> None:
        pipeline = self._pipeline
        self._outputs.publish_map()
        self._markers.publish(self._outputs.located)
        fault = self._scribe.fault or (self._depth.health.fault if self._depth else "")
        level, text = verdict(self, self._health, fault, pipeline.geotagger.obstacle)
        values = figures(pipeline.models.main, self._health, self._frames.dropped)
        values |= self._depth.figures() if self._depth else {}
        self._diagnostics.publish(level, text, values | {"record": str(self._scribe.folder)})


if __name__ == "__main__":
    run_node(PerceptionNode)
