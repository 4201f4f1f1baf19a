"""Starting and stopping a process that carries large images."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from defect_perception.errors import UserError, without_passwords
from defect_perception.memory import keep_freed_memory
from defect_perception.nodes.segments import free_abandoned_segments
from defect_perception.resources import share_folder

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_SWITCH_S = 2e-4  # By default a frame could wait 5 ms for any other thread, again and again.
_FOR_CAMERAS, _FOR_NODES, _CONFINED = "fastdds.xml", "fastdds_node.xml", "fastdds_local.xml"


class StartAnew(Exception):
    """Raised by a node that wants to end cleanly, and to run again in a fresh process."""


@contextmanager
def ros_context(arguments: list[str], profile: str = _FOR_CAMERAS) -> Iterator[None]:
    """rclpy with our DDS profile, unless the user has one, and with signals left to the caller."""
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        profile = _CONFINED
    config = share_folder() / "config"
    given = {os.path.realpath(x) for x in filter(None, map(os.environ.get, _PROFILE_VARIABLES))}
    if given <= {os.path.realpath(config / _FOR_CAMERAS)}:
        os.environ |= dict.fromkeys(_PROFILE_VARIABLES, str(config / profile))
    keep_freed_memory()
    free_abandoned_segments()
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except Exception as error:  # rclpy does not export the classes of its parser's errors.
        raise UserError(f"ROS cannot start: {error}") from error
    try:
        yield
    finally:
        rclpy.try_shutdown()


def steady_timer(node: Node, report: Callable[[], None]) -> None:
    """Twice a second on the steady clock, so also while a bag's clock stands still."""
    node.create_timer(0.5, report, clock=Clock(clock_type=ClockType.STEADY_TIME))


def run_node(create: Callable[[], Node]) -> None:
    """Spins until SIGINT or SIGTERM. ROS outlives the node, so its last words get out."""
    try:
        with ros_context(sys.argv, _FOR_NODES):
            sys.setswitchinterval(_SWITCH_S)
            node = create()
            stop = threading.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: stop.set())
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            try:
                while not stop.is_set():
                    executor.spin_once(timeout_sec=0.2)
            finally:
                node.destroy_node()
    except UserError as error:
        sys.exit(without_passwords(f"error: {error}"))
    except StartAnew:
        os.execv(sys.executable, sys.orig_argv)
    except KeyboardInterrupt:
        pass
