"""The alerts that were raised on this computer, for a node whose DDS is open to others.

rclpy does not tell who sent a message, and a process has one DDS profile. So a second process,
which the network cannot reach, hears the same topic and passes on what it gets.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import rclpy
from std_msgs.msg import String

from defect_perception.nodes.network import FOR_NODES, Network, without_other_hosts
from defect_perception.nodes.runtime import ros_context
from defect_perception.nodes.topics import ALERTS_QOS


class OnboardAlerts:
    def __init__(self, topic: str, deliver: Callable[[str], None]) -> None:
        """`deliver` is called on a thread of its own."""
        ours, theirs = os.pipe()  # Not its output, where DDS may write too.
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, topic, str(theirs)],
            env=without_other_hosts(os.environ),
            stdin=subprocess.PIPE,
            pass_fds=[theirs],
        )
        os.close(theirs)
        threading.Thread(target=self._read, args=[ours, deliver], daemon=True).start()

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def close(self) -> None:
        self._process.communicate()

    @staticmethod
    def _read(pipe: int, deliver: Callable[[str], None]) -> None:
        with open(pipe, encoding="utf-8") as lines:
            for line in lines:
                deliver(line)


def _pass_on(topic: str, pipe: int) -> None:
    """Until its input closes, which it does however the node ends."""
    with ros_context([], Network(FOR_NODES)), open(pipe, "w", 1, "utf-8") as lines:
        node = rclpy.create_node("onboard_alerts", namespace=topic.rpartition("/")[0])
        node.create_subscription(
            String, topic, lambda m: print(*m.data.splitlines(), file=lines), ALERTS_QOS
        )
        (orphaned := threading.Thread(target=os.read, args=[0, 1], daemon=True)).start()
        while orphaned.is_alive():
            rclpy.spin_once(node, timeout_sec=0.2)
        node.destroy_node()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _pass_on(sys.argv[1], int(sys.argv[2]))
