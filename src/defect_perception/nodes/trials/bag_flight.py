"""Plays a bag to a node on simulated time, where `ros2 bag play` may not be installed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rosgraph_msgs.msg import Clock

from defect_perception.nodes.messages import time_message
from defect_perception.nodes.topics import IMAGE_TYPES, TELEMETRY_TYPES
from defect_perception.nodes.trials.harness import Harness
from defect_perception.sources.bags import raw_messages

_ANSWER_TIMEOUT_S = 10.0
_STEP_S = 0.1  # Of the bag's time.
_SPEED = 10.0
_POSES_AROUND_S, _FIX_EVERY_S = 0.5, 2.0


def play_bag(harness: Harness, bag: Path) -> Iterator[None]:
    """Waits for each frame's answer, so that a slow machine loses none. Yields often.

    It skips the stretches without frames, but for their path. Played out, each would be a camera
    that has stopped, and the pilot would rightly be told so.
    """
    clock = harness.node.create_publisher(Clock, "clock", 10)
    frames = np.array([time for topic, time, _ in raw_messages(bag) if topic in IMAGE_TYPES])
    next_step = next_fix = 0.0
    for topic, recorded, data in raw_messages(bag):
        if topic in TELEMETRY_TYPES and np.abs(frames - recorded).min() > _POSES_AROUND_S:
            if topic == "fix" and recorded >= next_fix:
                next_fix = recorded + _FIX_EVERY_S
                harness.publishers[topic].publish(data)
            continue
        if recorded >= next_step:
            next_step = recorded + _STEP_S
            clock.publish(Clock(clock=time_message(recorded)))
            harness.wait(_STEP_S / _SPEED)
            yield
        if topic in IMAGE_TYPES:
            harness.answers.clear()
        harness.publishers[topic].publish(data)
        if topic in IMAGE_TYPES:
            harness.wait(_ANSWER_TIMEOUT_S, lambda: harness.answers)
