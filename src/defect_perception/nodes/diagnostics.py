"""The perception node's entry on /diagnostics."""

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from defect_perception.inspection.health import Health
from defect_perception.inspection.pipeline import Pipeline
from defect_perception.sources.messages import IMAGES


class Diagnostics:
    def __init__(self, node: Node, pipeline: Pipeline, health: Health) -> None:
        self._node, self._pipeline, self._health = node, pipeline, health
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def publish(self, dropped: int) -> None:
        health, detector = self._health, self._pipeline.detector
        values = {
            "model": detector.model.name,
            "backend": detector.backend.description,
            "rate_hz": f"{health.rate_hz:.1f}",
            "frame_age_ms": f"{1000 * health.frame_age_s:.1f}",
            "frames_answered": str(health.answered),
            "frames_dropped": str(dropped),
            "frames_failed": str(health.failed),
            **{f"{stage}_ms": f"{ms:.2f}" for stage, ms in detector.timer.medians_ms().items()},
        }
        level, text = self._verdict()
        status = DiagnosticStatus(
            level=level,
            name=self._node.get_fully_qualified_name(),
            message=text,
            hardware_id=detector.backend.description,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _verdict(self) -> tuple[bytes, str]:
        if fault := self._health.fault:
            return DiagnosticStatus.ERROR, fault
        if self._health.is_silent:
            return DiagnosticStatus.WARN, self._why_no_frames()
        if obstacle := self._pipeline.geotagger.obstacle:
            return DiagnosticStatus.WARN, f"detecting, but without positions: {obstacle}"
        return DiagnosticStatus.OK, "inspecting"

    def _why_no_frames(self) -> str:
        topics = [self._node.resolve_topic_name(topic) for topic in IMAGES]
        if offered := [topic for topic in topics if self._node.count_publishers(topic)]:
            return (
                f"no frames, though {offered[0]} has a publisher: check that the camera runs, "
                "that it uses the DDS profile, and image_reliability"
            )
        return f"no frames: nothing publishes {' or '.join(topics)}"
