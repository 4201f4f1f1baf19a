"""Two computers as network namespaces, and, run as a program, a stock ROS node for either."""

import os
import subprocess
import sys
import time
from array import array
from contextlib import ExitStack, closing

AIRCRAFT, GROUND = "10.77.0.1", "10.77.0.2"
# What sourcing ROS sets, and nothing of ours.
SOURCED = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOCALHOST_ONLY": "0"}


class Host(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        command = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo up && exec cat"]
        self._holder = self.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1))
        self.is_up = bool(self._holder.stdout.readline())

    def start(self, *command, **variables):
        """Returns the process, with `said()` for all of its output so far."""
        kept = {name: x for name, x in os.environ.items() if not name.startswith("FAST")}
        environment = kept | SOURCED | {"XDG_CACHE_HOME": str(self._folder)} | variables
        log = self._folder / f"{time.monotonic_ns()}.log"
        entering = "nsenter", f"--net=/proc/{self._holder.pid}/ns/net"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*entering, *map(str, command)], env=environment, stdout=output, stderr=output
            )
        self.enter_context(process)
        self.callback(process.terminate)
        process.said = log.read_text
        return process

    def node(self, name, parameters, **variables):
        given = (x for key, value in parameters.items() for x in ("-p", f"{key}:={value}"))
        module = f"defect_perception.nodes.{name}"
        return self.start(sys.executable, "-m", module, "--ros-args", *given, **variables)

    def stock(self, role, **variables):
        return self.start(sys.executable, "-u", __file__, role, **variables)

    def link_to(self, ground):
        pair = f"ip link add radio type veth peer name radio netns {ground._holder.pid}"
        assert self.start(*pair.split()).wait() == 0
        for host, address in ((self, AIRCRAFT), (ground, GROUND)):
            script = f"ip address add {address}/24 dev radio && ip link set radio up"
            assert host.start("sh", "-c", script).wait() == 0
        wait_for(lambda: self._is_running() and ground._is_running())

    def _is_running(self):
        (shown := self.start("ip", "link", "show", "radio")).wait()
        return "state UP" in shown.said()


def wait_for(condition, seconds=50):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def _play(role):
    """Prints what it hears, and every second or so does what its role says."""
    import rclpy
    from diagnostic_msgs.msg import DiagnosticArray
    from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
    from sensor_msgs.msg import Image
    from std_msgs.msg import String

    sys.path.append(os.path.dirname(os.path.dirname(__file__)))
    from peer import Peer, feature

    def hear(message):
        for status in message.status:
            print("heard", status.name, *(f"{x.key}={x.value}" for x in status.values))

    rclpy.init()
    node = rclpy.create_node(f"stock_{os.getpid()}")
    node.create_subscription(DiagnosticArray, "/diagnostics", hear, 10)
    if role == "camera":
        frames = node.create_publisher(Image, "image", qos_profile_sensor_data)
        frame = Image(width=64, height=48, step=64, encoding="mono8", data=array("B", bytes(3072)))
        node.create_timer(0.3, lambda: frames.publish(frame))
    elif role.isdigit():
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        alerts = node.create_publisher(String, "alerts", latched)
        node.create_timer(1, lambda: alerts.publish(String(data=feature(int(role)))))
    print("started")
    if role != "autopilot":
        rclpy.spin(node)
    with closing((peer := Peer("udpout:127.0.0.1:14540")).link):
        while rclpy.ok():
            peer.turn()
            for each in (*peer.texts, *(f"command {m.command}" for m in peer.commands)):
                print(each)
            peer.received.clear()
            rclpy.spin_once(node, timeout_sec=0.05)


if __name__ == "__main__":
    _play(sys.argv[1])
