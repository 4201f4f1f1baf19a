"""Plays a bag to a node on simulated time, where `ros2 bag play` may not be installed."""

from collections.abc import Iterator
from pathlib import Path

from rosgraph_msgs.msg import Clock

from defect_perception.nodes.messages import time_message
from defect_perception.nodes.topics import IMAGE_TYPES
from defect_perception.nodes.trials.harness import Harness
from defect_perception.sources.bags import raw_messages

_ANSWER_TIMEOUT_S = 10.0
_STEP_S = 0.1  # Of the bag's time.
_SPEED = 10.0


def play_bag(harness: Harness, bag: Path) -> Iterator[None]:
    """Waits for each frame's answer, so that a slow machine loses none. Yields often."""
    clock = harness.node.create_publisher(Clock, "clock", 10)
    next_step = 0.0
    for topic, recorded, data in raw_messages(bag):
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
