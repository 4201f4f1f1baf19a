"""Plays a camera to a real node over DDS, and measures the answers."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import psutil
from diagnostic_msgs.msg import DiagnosticArray

from defect_perception.errors import UserError
from defect_perception.frame import Pixels
from defect_perception.nodes.harness import (
    Harness,
    compressed_message,
    image_message,
    running_node,
    time_message,
)
from defect_perception.sources.messages import stamp_of

_WARM_UP_S = 1.0


@dataclass(frozen=True)
class BenchResult:
    sent: int
    latencies_ms: list[float]
    memory_mb: float  # The node's peak resident size, with the shared memory that it maps.
    cores_used: float
    diagnostics: dict[str, str]

    def percentile_ms(self, percent: float) -> float:
        return float(np.percentile(self.latencies_ms, percent))


def measure_node(
    parameters: Mapping[str, Any],
    frames: Sequence[Pixels],
    jpeg: bool,
    rate_hz: float,
    seconds: float,
) -> BenchResult:
    messages = [
        compressed_message(cv2.imencode(".jpg", frame)[1].tobytes())
        if jpeg
        else image_message(frame)
        for frame in frames
    ]
    topic = "image/compressed" if jpeg else "image"
    with running_node(parameters) as harness:
        reported: dict[str, str] = {}

        def on_diagnostics(message: DiagnosticArray) -> None:
            for status in message.status:
                if status.name.startswith(harness.node.get_namespace()):
                    reported.update({entry.key: entry.value for entry in status.values})

        harness.node.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 10)
        node = psutil.Process(harness.process.pid)
        _play(harness, topic, messages, rate_hz, _WARM_UP_S)
        harness.answers.clear()
        busy_before = sum(node.cpu_times()[:2])
        sent = _play(harness, topic, messages, rate_hz, seconds)
        cores_used = (sum(node.cpu_times()[:2]) - busy_before) / seconds
        latencies = [1000 * (arrival - stamp_of(answer)) for arrival, answer in harness.answers]
        if not latencies:
            raise UserError("the node answered no frame; is /dev/shm large enough?")
        return BenchResult(sent, latencies, _peak_memory_mb(node.pid), cores_used, reported)


def _play(harness: Harness, topic: str, messages: list[Any], rate_hz: float, seconds: float) -> int:
    count, started = max(1, round(rate_hz * seconds)), time.monotonic()
    for index in range(count):
        message = messages[index % len(messages)]
        message.header.stamp = time_message(time.time())
        harness.publishers[topic].publish(message)
        harness.wait(started + (index + 1) / rate_hz - time.monotonic())
    harness.wait(0.5)
    return count


def _peak_memory_mb(pid: int) -> float:
    with open(f"/proc/{pid}/status") as status:
        kibibytes = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return kibibytes * 1024 / 1e6
