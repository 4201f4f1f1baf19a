"""What the perception node says of itself on /diagnostics."""

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from defect_perception.inference.detector import Detector
from defect_perception.inspection.health import Health
from defect_perception.nodes.topics import IMAGE_TYPES


def figures(detector: Detector, health: Health, dropped: int) -> dict[str, str]:
    return {
        "model": detector.model.name,
        "backend": detector.backend.description,
        "rate_hz": f"{health.rate_hz:.1f}",
        "frame_age_ms": f"{1000 * health.frame_age_s:.1f}",
        "frames_answered": str(health.answered),
        "frames_dropped": str(dropped),
        "frames_failed": str(health.failed),
        **{f"{stage}_ms": f"{ms:.2f}" for stage, ms in detector.timer.medians_ms().items()},
    }


def verdict(node: Node, health: Health, other_fault: str, obstacle: str) -> tuple[bytes, str]:
    if fault := health.fault or other_fault:
        return DiagnosticStatus.ERROR, fault
    if health.is_silent:
        return DiagnosticStatus.WARN, _why_no_frames(node)
    if obstacle:
        return DiagnosticStatus.WARN, f"detecting, but without positions: {obstacle}"
    return DiagnosticStatus.OK, "inspecting"


def _why_no_frames(node: Node) -> str:
    topics = [node.resolve_topic_name(topic) for topic in IMAGE_TYPES]
    if offered := [topic for topic in topics if node.count_publishers(topic)]:
        return (
            f"no frames, though {offered[0]} has a publisher: check that the camera runs, "
            "that it uses the DDS profile, and image_reliability"
        )
    return f"no frames: nothing publishes {' or '.join(topics)}"
