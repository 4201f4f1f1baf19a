"""What the perception node says of itself on /diagnostics."""

from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus

from defect_perception.inference.detector import Detector
from defect_perception.nodes.camera import CameraInput
from defect_perception.obstacles import Reason
from defect_perception.pipeline.health import Health
from defect_perception.pipeline.pipeline import Snapshot
from defect_perception.pipeline.status import InspectionStatus
from defect_perception.records.async_recorder import AsyncRecorder

_MOST_TOWERS = 30


def figures(detector: Detector, health: Health, camera: CameraInput) -> dict[str, str]:
    return {
        "model": detector.model.name,
        "backend": detector.backend.description,
        "rate_hz": f"{health.rate_hz:.1f}",
        "frame_age_ms": f"{1000 * health.frame_age_s:.1f}",
        "frames_answered": str(health.answered),
        "frames_dropped": str(camera.arrivals.dropped),
        "frames_missing": str(camera.gaps.missing),
        "frames_failed": str(health.failed),
        **{f"{stage}_ms": f"{ms:.2f}" for stage, ms in detector.timer.medians_ms().items()},
    }


class Verdict(NamedTuple):
    level: bytes
    text: str
    for_the_pilot: str = ""
    is_detecting: bool = True


def verdict(
    camera: CameraInput, health: Health, state: Snapshot, recorder: AsyncRecorder, depth: Health
) -> Verdict:
    error, warning = DiagnosticStatus.ERROR, DiagnosticStatus.WARN
    obstacle = state.obstacle
    if health.stuck_for_s:
        return Verdict(error, "inference hangs", "inference hangs", False)
    if health.is_silent and health.fault:
        words = "inference fails" if health.failing_for_s else "frames are unreadable"
        return Verdict(error, health.fault, words, False)
    if health.is_silent:
        found = Verdict(warning, camera.why_no_frames(), "no camera frames", False)
    elif obstacle and obstacle.reason is Reason.FROZEN:
        found = Verdict(error, str(obstacle), "camera is frozen", False)
    elif obstacle:
        words = obstacle.for_the_pilot
        found = Verdict(warning, f"detecting, but without positions: {obstacle}", words)
    elif state.warning:
        found = Verdict(warning, state.warning, "geotags are rough")
    else:
        found = Verdict(DiagnosticStatus.OK, "inspecting")
    if depth.stuck_for_s:  # Only a warning, as its thread gives way to all others.
        found = found._replace(
            level=max(found.level, warning), text=f"{found.text}; depth hangs, or gets no CPU time"
        )
    if health.mostly_fails and found.is_detecting:
        found = found._replace(for_the_pilot="most frames fail")
    elif recorder.fault and found.is_detecting and not obstacle:
        words = "cannot save, check disk" if recorder.is_disk_at_fault else "an alert was not sent"
        found = found._replace(for_the_pilot=words)
    if faults := list(filter(None, (health.fault, recorder.fault, depth.fault))):
        warnings = [] if found.level == DiagnosticStatus.OK else [found.text]
        return found._replace(level=error, text="; ".join(faults + warnings))
    return found


def condition_of(found: Verdict, poor: dict[str, tuple[bool, int]]) -> InspectionStatus:
    latest = list(poor.items())[-_MOST_TOWERS:]
    return InspectionStatus(
        is_detecting=found.is_detecting,
        problem=found.for_the_pilot,
        seen_poorly={name: is_left for name, (is_left, _) in latest},
        unread_strings={name: unread for name, (_, unread) in latest if unread},
    )
