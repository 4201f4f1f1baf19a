"""The node on a real RTSP server."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import CompressedImage

from defect_perception.autopilot.loopback import free_port
from defect_perception.errors import without_passwords
from defect_perception.sources.messages import stamp_of
from flying import PATIENCE_S, listen, status_of
from support import ROOT

pytestmark = pytest.mark.slow

PASSWORD = "hunter2Secret"


@contextmanager
def camera(port, codec, password=PASSWORD):
    command = ["/usr/bin/python3", ROOT / "test/rtsp_server.py", str(port), codec, password]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            if not server.stdout.readline():
                pytest.skip("GStreamer's RTSP server is not installed; .ci/run names the packages")
            yield server
        finally:
            server.kill()


def test_a_stream_is_inspected_through_a_stall_and_a_restart_and_keeps_its_secret(
    harness, start, tmp_path
):
    def detects():
        harness.answers.clear()
        return harness.wait(
            PATIENCE_S, lambda: sum(bool(x.detections) for _, x in harness.answers) > 5
        )

    port = free_port()
    with camera(port, "264", "another"):
        node = start(stream=f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/main")
        said = [status_of(harness, lambda status: "cannot open rtsp://127" in status.message)]
    with camera(port, "264") as server:
        copies = listen(harness, CompressedImage, "stream/compressed")
        assert detects() and harness.wait(PATIENCE_S, lambda: copies)
        arrival, answer = harness.answers[-1]
        assert 0 < arrival - stamp_of(answer) < 1
        server.send_signal(signal.SIGSTOP)
        said.append(status_of(harness, lambda status: "no frames" in status.message))
        harness.wait(3)
        server.send_signal(signal.SIGCONT)
        assert detects()
    harness.wait(1)
    with camera(port, "265"):
        assert detects()
    client = harness.node.create_client(GetParameters, "perception/get_parameters")
    assert client.wait_for_service(PATIENCE_S)
    asked = client.call_async(GetParameters.Request(names=["stream"]))
    assert harness.wait(PATIENCE_S, asked.done)
    harness.stop(node)
    assert harness.alerts and PASSWORD not in str([said, asked.result(), harness.alerts])
    assert not [
        p for p in tmp_path.rglob("*") if p.is_file() and PASSWORD.encode() in p.read_bytes()
    ]


@pytest.mark.parametrize(
    "address", [f"http://admin:{PASSWORD}@cam", f"rtsp://admin:{PASSWORD}@cam: ["]
)
def test_a_bad_address_is_refused_without_being_repeated(address):
    command = [sys.executable, "-m", "defect_perception.nodes.perception", "--ros-args"]
    result = subprocess.run([*command, "-p", f"stream:={address}"], capture_output=True, text=True)
    assert result.returncode == 1 and PASSWORD not in result.stderr + result.stdout


@pytest.mark.parametrize(
    "address",
    ["rtsp://a:p@ss/w@cam/1", "rtsp://cam/user=a&password=p@ss/w&x=1", "rtsp://cam/1?pass=x"],
)
def test_odd_passwords_are_hidden_whole(address):
    assert "ss" not in without_passwords(address).replace("password", "")
