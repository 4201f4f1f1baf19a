"""Plays a camera to a real node over DDS, and measures the answers."""

import tempfile
import time
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import psutil
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from defect_perception.errors import UserError
from defect_perception.frame import Pixels
from defect_perception.nodes.diagnostics import values_from
from defect_perception.nodes.messages import compressed_message, image_message, time_message
from defect_perception.nodes.trials.harness import START_TIMEOUT_S, Harness, local_harness
from defect_perception.pictures import as_jpeg
from defect_perception.sources.messages import stamp_of

_WARM_UP_S, _FIRST_TRIES = 1.0, 200


class Load(NamedTuple):
    frames: Sequence[Pixels]
    encoding: str  # bgr8, nv12 or jpeg
    rate_hz: float
    seconds: float
    watched: bool


@dataclass(frozen=True)
class BenchResult:
    start_s: float  # From the start of the process to its first answer.
    sent: int
    latencies_ms: list[float]
    memory_mb: float  # The node's peak resident size, with the shared memory that it maps.
    cores_used: float
    overlay_mbit_s: float
    diagnostics: dict[str, str]

    def percentile_ms(self, percent: float) -> float:
        return float(np.percentile(self.latencies_ms, percent))


def measure_node(
    parameters: Mapping[str, Any], load: Load, peer: Sequence[str] = ()
) -> BenchResult:
    """`peer` is another program to measure in place of ours."""
    messages = [_message(frame, load.encoding) for frame in load.frames]
    with tempfile.TemporaryDirectory() as scratch, local_harness() as harness:
        launched = time.monotonic()
        ours = {**parameters, "record_dir": scratch}
        process = harness.run(peer, {}) if peer else harness.start("perception", ours)
        camera = harness.publishers["image/compressed" if load.encoding == "jpeg" else "image"]
        harness.wait(START_TIMEOUT_S, camera.get_subscription_count)
        for _ in range(_FIRST_TRIES):
            camera.publish(messages[0])
            if harness.wait(0.05, lambda: harness.answers):
                break
        start_s = time.monotonic() - launched
        node, usage = harness.node, psutil.Process(process.pid)
        reported: dict[str, str] = {}
        overlay_bytes: list[int] = []

        def on_diagnostics(message: DiagnosticArray) -> None:
            reported.update(values_from(message, harness.namespace))

        node.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 10)
        if load.watched:
            node.create_subscription(MarkerArray, "markers", lambda _: None, 1)
            node.create_subscription(
                CompressedImage,
                "overlay/compressed",
                lambda m: overlay_bytes.append(len(m.data)),
                1,
            )
        _play(harness, camera, messages, load.rate_hz, _WARM_UP_S)
        del harness.answers[:], overlay_bytes[:]
        busy_before = sum(usage.cpu_times()[:2])
        sent = _play(harness, camera, messages, load.rate_hz, load.seconds)
        if not harness.answers:
            raise UserError("the node answered no frame; is /dev/shm large enough?")
        return BenchResult(
            start_s=start_s,
            sent=sent,
            latencies_ms=[1000 * (arrival - stamp_of(each)) for arrival, each in harness.answers],
            memory_mb=_peak_memory_mb(process.pid),
            cores_used=(sum(usage.cpu_times()[:2]) - busy_before) / load.seconds,
            overlay_mbit_s=8e-6 * sum(overlay_bytes) / load.seconds,
            diagnostics=reported,
        )


def _message(frame: Pixels, encoding: str) -> Image | CompressedImage:
    if encoding == "jpeg":
        return compressed_message(as_jpeg(frame), Header())
    message = image_message(frame, Header())
    if encoding == "nv12":
        luma, chroma = np.split(
            cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420).ravel(), [frame.size // 3]
        )
        message.encoding, message.step = encoding, message.width
        message.data = array("B", luma.tobytes() + chroma.reshape(2, -1).T.tobytes())
    return message


def _play(
    harness: Harness, camera: Any, messages: list[Any], rate_hz: float, seconds: float
) -> int:
    count, started = max(1, round(rate_hz * seconds)), time.monotonic()
    for index in range(count):
        message = messages[index % len(messages)]
        message.header.stamp = time_message(time.time())
        camera.publish(message)
        harness.wait(max(1e-3, started + (index + 1) / rate_hz - time.monotonic()))
    harness.wait(0.5)
    return count


def _peak_memory_mb(pid: int) -> float:
    with open(f"/proc/{pid}/status") as status:
        kibibytes = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return kibibytes * 1024 / 1e6
