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
from defect_perception.nodes.network import FOR_CAMERAS, FOR_NODES, Network
from defect_perception.nodes.segments import free_abandoned_segments

_SWITCH_S = 2e-4  # By default a frame could wait 5 ms for any other thread, again and again.


class StartAnew(Exception):
    """Raised by a node that wants to end cleanly, and to run again in a fresh process."""


class InspectionNode(Node):
    """A node that `run_node` can run."""

    def __init__(self, name: str, network: Network) -> None:
        super().__init__(name)
        self.network = network
        self.get_logger().info(str(network))

    def hand_over(self) -> None:
        """Ends the node for a fresh process that is to carry on its work."""
        self.destroy_node()


@contextmanager
def ros_context(arguments: list[str], network: Network | None = None) -> Iterator[None]:
    """rclpy with our DDS profile, unless the user has one, and with signals left to the caller."""
    keep_freed_memory()
    free_abandoned_segments()
    with (network or Network(FOR_CAMERAS)).applied():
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


def run_node(create: Callable[[Network], InspectionNode], listens_to_anyone: bool = False) -> None:
    """Spins until SIGINT or SIGTERM. ROS outlives the node, so its last words get out."""
    try:
        network = Network(FOR_NODES, listens_to_anyone)
        with ros_context(sys.argv, network):
            sys.setswitchinterval(_SWITCH_S)
            node = create(network)
            stop = threading.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: stop.set())
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            end = node.destroy_node
            try:
                while not stop.is_set():
                    executor.spin_once(timeout_sec=0.2)
                    if network.has_new_link.is_set():
                        node.get_logger().info("a link has come up; starting again to use it")
                        end = node.hand_over
                        raise StartAnew
            finally:
                end()
    except UserError as error:
        sys.exit(without_passwords(f"error: {error}"))
    except StartAnew:
        os.execv(sys.executable, sys.orig_argv)
    except KeyboardInterrupt:
        pass
