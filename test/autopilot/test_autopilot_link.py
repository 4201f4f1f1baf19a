"""The bridge and the mavlink node against an autopilot on loopback."""

import math
import os
import random
import socket
import time

import pytest
from sensor_msgs.msg import Imu, NavSatFix
from std_msgs.msg import String

from defect_perception.autopilot.bridge import Bridge
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.loopback import free_port
from defect_perception.autopilot.notice import Notice
from defect_perception.geometry.poses import GimbalAttitude
from defect_perception.nodes.topics import ALERTS_QOS
from defect_perception.settings import MavlinkSettings
from peer import ATTITUDE, GIMBAL, INTERVAL, POSITION, Peer, feature


def asked(pair):
    requests = (m for m in pair.peer.of_type("COMMAND_LONG") if m.command == INTERVAL)
    return {(m.target_component, m.param1) for m in requests}


@pytest.mark.parametrize(
    ("ours", "theirs"), [("udpin", "udpout"), ("udpout", "udpin"), ("tcp", "tcpin")]
)
def test_an_alert_is_one_text_from_the_aircrafts_system_and_no_command(connect, ours, theirs):
    pair = connect(ours=ours, theirs=theirs)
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
    assert asked(pair) == {(1, message) for message in (2, 24, 30, 271, 285)}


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


def test_alerts_raised_while_the_link_is_down_follow_the_worst_first(connect):
    pair = connect()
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
    assert pair.run(2, until=lambda: asked(pair))


def test_the_pilot_is_told_when_alerts_are_not_saved(connect):
    pair = connect()
    pair.alert(recorded=False)
    assert pair.says("NOT saved") and pair.says("D1 flashover")


def test_bytes_that_are_no_mavlink_are_named():
    master, slave = os.openpty()
    bridge = Bridge(MavlinkSettings(url=f"{os.ttyname(slave)},57600"))
    bridge.poll()
    assert "no heartbeat" in bridge.problem
    os.write(master, random.Random(0).randbytes(4000))
    for _ in range(10):
        bridge.poll()
    assert "but none is MAVLink" in bridge.problem


def test_a_rate_that_another_station_lowers_is_asked_for_again(connect):
    pair = connect()
    pair.run(5)
    pair.peer.rates_hz[ATTITUDE] = 4
    assert pair.run(7, until=lambda: pair.peer.rates_hz[ATTITUDE] > 29)


def test_beside_mavros_no_rate_is_lowered(connect):
    rates = {ATTITUDE: 50, POSITION: 30, GIMBAL: 0, 42: 1}
    pair = connect(beside_mavros=True, peer={"rates_hz": dict(rates)})
    pair.run(10)
    assert not asked(pair) & {(1, ATTITUDE), (1, POSITION)}


@pytest.mark.parametrize(("url", "port"), [({}, "14556"), ({"url": "udpin:127.0.0.1:9"}, "9")])
def test_beside_mavros_the_usual_port_is_its_routers(url, port):
    assert Bridge(MavlinkSettings(beside_mavros=True, **url)).link.url.endswith(f":{port}")


def heartbeat_of(kind):
    return mavlink.MAVLink_heartbeat_message(kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, 4, 3)


def test_a_gimbal_and_a_camera_are_asked_themselves(connect):
    pair = connect()
    pair.peer.send_as(154, heartbeat_of(mavlink.MAV_TYPE_GIMBAL))
    pair.peer.send_as(100, heartbeat_of(mavlink.MAV_TYPE_CAMERA))
    pair.run(2)
    assert {each for each in asked(pair) if each[0] != 1} == {(154, GIMBAL), (100, 271)}


@pytest.mark.parametrize("sign", [None, "heartbeat", "manager", "MNT_MODE_IN", "MNT1_TYPE"])
def test_a_gimbal_without_an_attitude_is_published_as_unknown(connect, sign):
    pair = connect("ardupilot" if sign == "MNT1_TYPE" else "px4")
    if sign == "heartbeat":
        pair.peer.send_as(154, heartbeat_of(mavlink.MAV_TYPE_GIMBAL))
    elif sign == "manager":
        pair.peer.send(mavlink.MAVLink_gimbal_manager_status_message(0, 0, 154, 0, 0, 0, 0))
    elif sign:
        pair.peer.parameters[sign] = 4
    pair.run(17)
    gimbals = [each.xyzw.any() for each in pair.readings if isinstance(each, GimbalAttitude)]
    assert pair.bridge.misses_a_gimbal == bool(gimbals) == bool(sign) and not any(gimbals)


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
            if harness.wait(0.02, until):
                return True

    assert fly(30, lambda: peer.received and alerts.get_subscription_count())
    fly(0.5)
    alerts.publish(String(data='{"not": "an alert"}'))
    alerts.publish(String(data=feature()))
    assert fly(20, lambda: peer.texts)
    fly(10 if is_commanded else 1.5, lambda: peer.commands)
    peer.heartbeat.base_mode = 0
    fly(0.7)
    assert {message.get_srcComponent() for message in peer.received} == {component}
    assert bool(peer.commands) == is_commanded
    # The harness has publishers on these topics too, but sends nothing.
    assert bool(fixes) == bool(attitudes) == has_poses
    if has_poses:
        assert fixes[-1].altitude == pytest.approx(610 + 19.4, abs=0.3)
        assert fixes[-1].header.stamp.sec == pytest.approx(time.time(), abs=5)
        assert attitudes[-1].orientation.z == pytest.approx(math.sqrt(0.5))
