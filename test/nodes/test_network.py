"""Who can reach the nodes, between an aircraft and a ground station in network namespaces."""

import re
import sys
from xml.etree import ElementTree

import pytest
from hosts import AIRCRAFT, GROUND, Host, wait_for

from defect_perception.errors import SettingError
from defect_perception.nodes.network import FOR_CAMERAS, FOR_NODES, Network
from defect_perception.nodes.network_checks import check_shared_memory
from support import ROOT


@pytest.fixture
def hosts(tmp_path):
    with Host(tmp_path) as aircraft, Host(tmp_path) as ground:
        if not aircraft.is_up:
            pytest.skip("network namespaces need root")
        yield aircraft, ground


@pytest.fixture
def light(spot_model, tmp_path):
    return {"model": spot_model, "depth": "off", "zoom": "off", "record_dir": tmp_path / "records"}


@pytest.mark.slow
def test_by_default_only_the_aircrafts_own_processes_reach_the_nodes(hosts, light, tmp_path):
    aircraft, ground = hosts
    aircraft.link_to(ground)
    camera, autopilot = aircraft.stock("camera"), aircraft.stock("autopilot")
    # The second range is what the manual used to advise.
    aircraft.node("perception", light)
    aircraft.node("mavlink", {"closer_look": True}, ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    stranger = ground.stock("7", ROS_STATIC_PEERS=AIRCRAFT)
    wait_for(lambda: "started" in stranger.said() and "heard /mavlink" in camera.said())
    wait_for(lambda: re.search(r"frames_answered=\d\d", camera.said()))
    options = "--model", light["model"], "--depth", "off", "--record-dir", tmp_path, "--seconds", 1
    (doctor := aircraft.start(sys.executable, "-m", "defect_perception", "doctor", *options)).wait()
    assert "heard" not in stranger.said() and not re.search("D7|command", autopilot.said())
    visible = re.search("visible on the network: ([^>]*)", doctor.said())[1]
    assert set(re.findall(r"\((\d+)\)", visible)) == {str(camera.pid), str(autopilot.pid)}


@pytest.mark.slow
def test_a_named_ground_station_is_reached_by_a_late_link_but_commands_nothing(hosts, light):
    aircraft, ground = hosts
    camera = aircraft.stock(
        "camera", FASTRTPS_DEFAULT_PROFILES_FILE=str(ROOT / "config/fastdds.xml")
    )
    autopilot = aircraft.stock("autopilot")
    perception = aircraft.node("perception", light, ROS_STATIC_PEERS=f";{GROUND}")
    aircraft.node("mavlink", {"closer_look": True}, ROS_STATIC_PEERS=f";{GROUND}")
    for name in ("perception", "mavlink"):
        wait_for(lambda: re.search(f"/{name}.*waits for a link to {GROUND}", camera.said()))  # noqa: B023
    aircraft.link_to(ground)
    station = ground.stock("7")
    wait_for(lambda: re.search(r"/perception.*frames_answered=\d\d", station.said()))
    wait_for(lambda: "D7" in autopilot.said() and station.said().count("heard /mavlink") > 12)
    assert "carrying on in" in perception.said() and "command" not in autopilot.said()
    (sockets := aircraft.start("ss", "--udp", "--all", "--numeric", "--processes")).wait()
    own = [line for line in sockets.said().splitlines() if f"pid={perception.pid}," in line]
    assert {line.split()[3].split(":")[0] for line in own} == {"127.0.0.1", AIRCRAFT}

    options = "--model", light["model"], "--depth", "off", "--seconds", 1
    doctor = aircraft.start(sys.executable, "-m", "defect_perception", "doctor", *options)
    aircraft.stock("8")
    wait_for(lambda: "command 192" in autopilot.said())
    doctor.wait()
    assert "shares no memory" in doctor.said() and f"DDS reaches {GROUND}" in doctor.said()


def test_a_profile_that_is_missing_is_refused_and_not_taken_for_an_open_network(monkeypatch):
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", "/nowhere/fastdds.xml")
    with pytest.raises(SettingError, match="not a file"):
        Network(FOR_NODES)


def test_a_profile_of_the_users_own_is_left_alone(monkeypatch, tmp_path):
    (own := tmp_path / "own.xml").touch()
    monkeypatch.setattr("os.environ", environment := {"FASTRTPS_DEFAULT_PROFILES_FILE": str(own)})
    with (network := Network(FOR_NODES)).applied():
        assert environment == {"FASTRTPS_DEFAULT_PROFILES_FILE": str(own)}
    assert not network.is_private


@pytest.mark.parametrize("name", [FOR_CAMERAS, FOR_NODES])
def test_a_profile_holds_a_large_frame_that_comes_by_udp(name):
    profile = ElementTree.parse(ROOT / "config" / name)
    assert int(profile.findtext(".//{*}receiveBufferSize")) > 3840 * 2160 * 3
    assert {each.text for each in profile.iterfind(".//{*}address")} == {"127.0.0.1"}


def test_doctor_says_nothing_of_processes_that_share_memory():
    assert check_shared_memory([b"\1\17ab01"], [b"\1\17ab02"]) is None
    assert "came or went" in check_shared_memory([b"\1\17ab01"], [b"\1\17cd02"]).found
