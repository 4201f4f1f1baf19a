"""The bridge and the mavlink node against an autopilot on loopback."""

import math
import os
import socket
import time

import pytest
from sensor_msgs.msg import Imu, NavSatFix
from std_msgs.msg import String

from defect_perception.autopilot.bridge import Bridge
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.loopback import free_port
from defect_perception.autopilot.notice import Notice
from defect_perception.nodes.topics import ALERTS_QOS
from defect_perception.settings import MavlinkSettings
from peer import COPTER_LOITER, LATITUDE, LONGITUDE, PX4_MISSION, PX4_POSITION, Peer, feature

REPOSITION, PAUSE_CONTINUE, SET_MODE, POINT, FREE, PHOTO = 192, 193, 176, 195, 197, 2000


class Pair:
    def __init__(self, stack="px4", ours="udpin", theirs="udpout", **settings):
        address = f"127.0.0.1:{free_port()}"
        settings = {"text_bytes_per_s": 5000, "settle_s": 0.3, **settings}
        self.bridge = Bridge(MavlinkSettings(url=f"{ours}:{address}", **settings))
        self.peer = Peer(f"{theirs}:{address}", stack)
        assert self.run(until=lambda: self.peer.received)
        self.run(0.1)

    def alert(self, *arguments, **properties):
        self.bridge.submit(Notice.parse(feature(*arguments, **properties)))

    def run(self, seconds=15, until=lambda: False):
        deadline = time.monotonic() + seconds
        while not until() and time.monotonic() < deadline:
            self.peer.turn()
            self.bridge.poll()
            time.sleep(0.002)
        return until()

    @property
    def commands(self):
        return [message.command for message in self.peer.commands]

    def says(self, words):
        return self.run(until=lambda: any(words in text for text in self.peer.texts))


@pytest.mark.parametrize(
    ("ours", "theirs"), [("udpin", "udpout"), ("udpout", "udpin"), ("tcp", "tcpin")]
)
def test_an_alert_is_one_text_from_the_aircrafts_system_and_no_command(ours, theirs):
    pair = Pair(ours=ours, theirs=theirs)
    pair.alert(12)
    pair.alert(12)
    pair.run(1.2)
    assert pair.peer.texts == ["D12 flashover 87% -35.363262,149.165237"] and not pair.commands
    text, beat = (
        [m for m in pair.peer.received if m.get_type() == kind][-1]
        for kind in ("STATUSTEXT", "HEARTBEAT")
    )
    assert {(m.get_srcSystem(), m.get_srcComponent()) for m in (text, beat)} == {(42, 191)}
    assert (text.severity, beat.type) == (
        mavlink.MAV_SEVERITY_WARNING,
        mavlink.MAV_TYPE_ONBOARD_CONTROLLER,
    )
    assert {m.param1 for m in pair.peer.received if m.get_type() == "COMMAND_LONG"} == {
        2,
        24,
        30,
        33,
        271,
        285,
    }


def test_a_serial_port():
    master, slave = os.openpty()
    os.set_blocking(master, False)
    bridge = Bridge(MavlinkSettings(url=f"{os.ttyname(slave)},921600"))
    bridge.poll()
    autopilot = mavlink.MAVLink(None, 7, 1)
    os.write(master, b"noise" + autopilot.heartbeat_encode(2, 3, 0, 0, 3).pack(autopilot))
    bridge.submit(Notice.parse(feature()))
    for _ in range(10):
        bridge.poll()
    (text,) = [
        m for m in autopilot.parse_buffer(os.read(master, 4096)) if m.get_type() == "STATUSTEXT"
    ]
    assert text.get_srcSystem() == 7 and text.text.startswith("D1 flashover")


def test_a_tcp_server_that_hangs_up_is_called_again():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(0.1)
        bridge = Bridge(MavlinkSettings(url=f"tcp:127.0.0.1:{server.getsockname()[1]}"))
        bridge.poll()
        server.accept()[0].close()
        bridge.poll()
        assert "closed" in bridge.link.problem
        time.sleep(1.1)
        bridge.poll()
        assert server.accept() and not bridge.link.problem


def test_alerts_raised_while_the_link_is_down_follow_the_worst_first():
    pair = Pair()
    pair.peer.is_silent = True
    pair.alert(1, severity="minor")  # Sent into the void, before the silence is noticed.
    pair.run(3)
    pair.alert(2, severity="serious")
    pair.alert(3, severity="critical")
    pair.run(0.2)
    pair.peer.received.clear()
    pair.peer.is_silent = False
    assert pair.says("D1")
    assert [text.split()[0] for text in pair.peer.texts] == ["D3", "D2", "D1"]
    assert any(message.get_type() == "COMMAND_LONG" for message in pair.peer.received)  # Streams.


def test_the_pilot_is_told_when_alerts_are_not_saved():
    pair = Pair()
    pair.alert(recorded=False)
    assert pair.says("NOT saved") and pair.says("D1 flashover")


@pytest.mark.parametrize(
    ("stack", "expected"),
    [
        ("px4", [REPOSITION, POINT, PHOTO, FREE, SET_MODE]),
        ("ardupilot", [PAUSE_CONTINUE, POINT, PHOTO, FREE, PAUSE_CONTINUE]),
    ],
)
def test_a_closer_look_pauses_points_shoots_and_resumes_once(stack, expected):
    pair = Pair(stack, closer_look=True)
    pair.alert()
    assert pair.run(until=lambda: len(pair.commands) == 5)
    pair.run(0.6)
    pair.alert(revision=2)
    pair.run(0.3)
    assert pair.commands == expected
    pause, point, photo, _, resume = pair.peer.commands
    assert (point.get_type(), point.x, point.y) == ("COMMAND_INT", -353632620, 1491652370)
    assert point.z == pytest.approx(630 - 19.4, abs=0.3)  # Above sea level.
    assert (photo.param3, photo.param4) == (1, 1)
    if stack == "px4":
        assert (pause.param1, pause.param2) == (-1, 1) and math.isnan(pause.param5)
        assert (resume.param2, resume.param3) == (4, 4)
    else:
        assert (pause.param1, resume.param1) == (0, 1)


@pytest.mark.parametrize(
    ("heartbeat", "alert"),
    [
        ({"base_mode": 0}, {}),
        ({"custom_mode": PX4_POSITION}, {}),
        ({"system_status": mavlink.MAV_STATE_CRITICAL}, {}),
        ({"type": mavlink.MAV_TYPE_FIXED_WING}, {}),
        ({}, {"place": None}),
        ({}, {"place": (LONGITUDE, LATITUDE)}),
        ({}, {"place": (LONGITUDE, LATITUDE + 0.01, 630)}),
        ({}, {"first_seen": "2026-01-01T00:00:00Z"}),
    ],
)
def test_no_closer_look_unless_every_guard_holds(heartbeat, alert):
    pair = Pair(closer_look=True)
    vars(pair.peer.heartbeat).update(heartbeat)
    pair.peer.send(pair.peer.heartbeat)
    pair.run(0.2)
    pair.alert(**alert)
    assert pair.says("D1")
    pair.run(0.8)
    assert not pair.commands


@pytest.mark.parametrize(
    ("command", "result", "words", "expected"),
    [
        (REPOSITION, mavlink.MAV_RESULT_DENIED, "pause refused", [REPOSITION]),
        (REPOSITION, None, "pause unanswered", [REPOSITION]),
        (
            POINT,
            mavlink.MAV_RESULT_UNSUPPORTED,
            "would not point",
            [REPOSITION, POINT, FREE, SET_MODE],
        ),
        (
            PHOTO,
            mavlink.MAV_RESULT_FAILED,
            "photo failed",
            [REPOSITION, POINT, PHOTO, FREE, SET_MODE],
        ),
        (
            SET_MODE,
            mavlink.MAV_RESULT_DENIED,
            "resume failed",
            [REPOSITION, POINT, PHOTO, FREE, SET_MODE],
        ),
    ],
)
def test_a_refused_command_is_told_to_the_pilot(command, result, words, expected):
    pair = Pair(closer_look=True)
    pair.peer.results[command] = result
    pair.alert()
    assert pair.says(words)
    pair.run(1.5)
    assert pair.commands == expected


@pytest.mark.parametrize("event", ["pilot", "pilot resumes", "brief change", "failsafe", "silence"])
def test_the_pilot_always_wins(event):
    pair = Pair("ardupilot" if event == "brief change" else "px4", closer_look=True, settle_s=4)
    pair.alert()
    assert pair.run(until=lambda: POINT in pair.commands)
    mode = pair.peer.heartbeat.custom_mode
    if event == "failsafe":
        pair.peer.heartbeat.system_status = mavlink.MAV_STATE_CRITICAL
    elif event == "silence":
        pair.peer.is_silent = True
        pair.run(3)
        pair.peer.is_silent = False
    elif event == "brief change":
        pair.peer.set_mode(COPTER_LOITER)
        pair.peer.set_mode(mode)
    else:
        pair.peer.set_mode(PX4_POSITION if event == "pilot" else PX4_MISSION)
    assert pair.says("will not resume")
    pair.run(1.0)
    assert pair.commands[1:] == [POINT, FREE]


def test_a_mode_change_that_we_have_not_heard_of_yet_stops_the_pause():
    pair = Pair(closer_look=True)
    pair.peer.heartbeat.custom_mode = PX4_POSITION
    pair.alert()
    pair.bridge.poll()
    pair.run(1.0)
    assert not pair.commands


def test_a_mission_that_the_pilot_may_have_paused_is_left_alone():
    pair = Pair("ardupilot", closer_look=True)
    pair.peer.speed_cm_s = 0
    pair.alert()
    pair.run(1.0)
    assert not pair.commands


def test_an_aircraft_that_the_pilot_sent_elsewhere_is_not_resumed():
    pair = Pair(closer_look=True)
    pair.alert()
    assert pair.run(until=lambda: POINT in pair.commands)
    pair.peer.speed_cm_s = 200
    assert pair.says("will not resume") and SET_MODE not in pair.commands


@pytest.mark.parametrize(
    ("parameters", "component", "has_poses", "is_commanded"),
    [
        ({}, 191, True, False),
        ({"beside_mavros": True}, 192, False, False),
        ({"closer_look": True}, 191, True, True),
        ({"closer_look": True, "use_sim_time": True}, 191, False, False),
    ],
)
def test_the_node(harness, parameters, component, has_poses, is_commanded):
    address = f"127.0.0.1:{free_port()}"
    peer, fixes, attitudes = Peer(f"udpout:{address}"), [], []
    alerts = harness.node.create_publisher(String, "alerts", ALERTS_QOS)
    harness.node.create_subscription(NavSatFix, "fix", fixes.append, 10)
    harness.node.create_subscription(Imu, "imu", attitudes.append, 10)
    harness.start("mavlink", {"url": f"udpin:{address}", **parameters})

    def fly(seconds, until=lambda: False):
        for _ in range(round(seconds / 0.02)):
            peer.turn()
            peer.send(
                mavlink.MAVLink_attitude_message(round(time.monotonic() * 1000), 0, 0, 0, 0, 0, 0)
            )
            if harness.wait(0.02, until):
                return True

    assert fly(30, lambda: peer.received and alerts.get_subscription_count())
    fly(0.5)
    alerts.publish(String(data='{"not": "an alert"}'))
    alerts.publish(String(data=feature()))
    assert fly(20, lambda: peer.texts)
    fly(1.0)
    assert {message.get_srcComponent() for message in peer.received} == {component}
    assert bool(peer.commands) == is_commanded
    # The harness has publishers on these topics too, but sends nothing.
    assert bool(fixes) == bool(attitudes) == has_poses
    if has_poses:
        assert fixes[-1].altitude == pytest.approx(610 + 19.4, abs=0.3)
        assert fixes[-1].header.stamp.sec == pytest.approx(time.time(), abs=5)
        assert attitudes[-1].orientation.z == pytest.approx(math.sqrt(0.5))
