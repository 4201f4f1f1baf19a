"""A closer look never strands the aircraft in silence, and never overrules the pilot."""

import math

import pytest

from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.notice import Notice
from peer import (
    CONTROL,
    COPTER_LOITER,
    DIGICAM,
    FREE,
    LATITUDE,
    LONGITUDE,
    PAUSE_CONTINUE,
    PHOTO,
    PITCH_YAW,
    POINT,
    PX4_MISSION,
    PX4_POSITION,
    REPOSITION,
    SET_MODE,
    YAW,
    feature,
)

REMINDER = "Inspection paused the mission"
STACKS = pytest.mark.parametrize("stack", ["px4", "ardupilot"])
GIMBAL = {"gimbal": (-30.0, 40.0)}


@pytest.fixture
def flying(connect):
    def flying(stack="px4", **settings):
        pair = connect(stack, closer_look=True, **settings)
        pair.run(2)
        return pair

    return flying


@pytest.fixture
def holding(flying):
    def holding(stack, **settings):
        pair = flying(stack, **{"settle_s": 5, **settings})
        pair.alert()
        assert pair.run(until=lambda: POINT in pair.commands)
        return pair

    return holding


def look(pair):
    pair.alert()
    assert pair.run(until=lambda: pair.peer.is_paused)
    assert pair.run(until=lambda: not pair.peer.is_paused)
    pair.run(4)


@pytest.mark.parametrize(
    ("stack", "expected"),
    [
        ("px4", [REPOSITION, POINT, DIGICAM, FREE, SET_MODE]),
        ("ardupilot", [PAUSE_CONTINUE, POINT, PHOTO, FREE, YAW, PAUSE_CONTINUE]),
    ],
)
def test_it_pauses_points_shoots_and_resumes_once(flying, stack, expected):
    look(pair := flying(stack))
    pair.alert(revision=2)
    pair.run(12)
    assert pair.commands == expected and not pair.count(REMINDER)
    assert "D1 photo taken" in pair.peer.texts
    pause, point, photo, *_, resume = pair.peer.commands
    assert (point.get_type(), point.x, point.y) == ("COMMAND_INT", -353632620, 1491652370)
    assert point.z == pytest.approx(630 - 19.4, abs=0.3)  # Above sea level.
    if stack == "px4":
        assert (pause.param1, pause.param2) == (-1, 1) and math.isnan(pause.param5)
        assert (photo.param5, resume.param2, resume.param3) == (1, 4, 4)
    else:
        assert (pause.param1, photo.param3, photo.param4, resume.param1) == (0, 1, 1, 1)


def test_a_mavlink_camera_gets_the_shutter_command_itself(flying):
    pair = flying()
    for component in (100, 101):
        pair.peer.send_as(component, mavlink.MAVLink_heartbeat_message(30, 8, 0, 0, 4, 3))
    look(pair)
    assert [m.target_component for m in pair.peer.commands if m.command == PHOTO] == [100]


@STACKS
def test_the_photo_is_taken_at_rest_and_on_target_and_the_aim_comes_back(flying, stack):
    look(pair := flying(stack, settle_s=0, peer={"speed": 10, "cruise": 10, **GIMBAL}))
    ((speed, angles),) = pair.peer.photos
    assert speed == 0 and angles == pytest.approx((3, 180), abs=1)
    assert pair.peer.gimbal == pytest.approx(GIMBAL["gimbal"], abs=0.1)
    assert pair.peer.heading == pytest.approx(0, abs=0.1) and pair.peer.controller is None
    assert pair.commands.count(CONTROL) == 2 * (stack == "px4") and PITCH_YAW in pair.commands


@STACKS
def test_the_missions_own_region_of_interest_comes_back(connect, stack):
    pair = connect(stack, closer_look=True, peer=GIMBAL)
    pair.peer.add_item(POINT, frame=3, place=(-353640000, 1491660000, 12))
    for _ in range(3):
        pair.peer.add_item(mavlink.MAV_CMD_NAV_WAYPOINT)
    pair.peer.add_item(FREE)
    pair.run(2)
    look(pair)
    assert pair.peer.region == pytest.approx((-35.364, 149.166, 580 + 12))


def test_a_photo_that_the_camera_does_not_confirm_is_not_called_taken(flying):
    pair = flying()
    pair.peer.losses[DIGICAM] = 1
    look(pair)
    assert pair.count("D1 photo not confirmed") and not pair.count("taken")


@STACKS
def test_three_alerts_get_three_photos_in_one_pause(flying, stack):
    pair = flying(stack, settle_s=3)
    pair.alert(2), pair.alert(3)
    look(pair)
    assert len(pair.peer.photos) == 3
    assert sum(map(pair.commands.count, (REPOSITION, SET_MODE, PAUSE_CONTINUE))) == 2


@pytest.mark.parametrize("properties", [{}, {"tower": "T17"}])
def test_a_tower_has_a_limit_of_time_over_all_its_pauses(flying, properties):
    pair = flying(settle_s=3, look_limit_s=14)
    for number in (1, 2, 3, 4):
        pair.alert(number, **properties)
    assert pair.run(until=lambda: pair.peer.is_paused)
    assert pair.run(16, until=lambda: not pair.peer.is_paused)
    pair.run(3)
    pair.alert(5, **properties)
    assert pair.says("D5 no look: this tower's time is up") and len(pair.peer.photos) == 2
    pair.alert(6, place=(LONGITUDE, LATITUDE + 5e-4, 630))
    assert pair.says("D6 photo taken")


def test_each_alert_that_waits_is_checked_again(holding):
    pair = holding("px4", settle_s=12, look_limit_s=100)
    for number in (2, 3, 4):
        pair.alert(number)
    pair.alert(2, status="merged", merged_into="D1", revision=2)
    assert pair.says("D4 no look: too late")
    assert [text[:2] for text in pair.peer.texts if "taken" in text] == ["D1", "D3"]


@pytest.mark.parametrize(
    ("heartbeat", "alert"),
    [
        ({"base_mode": 0}, {}),
        ({"custom_mode": PX4_POSITION}, {}),  # Which the bridge has not heard of yet.
        ({"system_status": mavlink.MAV_STATE_CRITICAL}, {}),
        ({"type": mavlink.MAV_TYPE_FIXED_WING}, {}),
        ({}, {"place": None}),
        ({}, {"place": (LONGITUDE, LATITUDE)}),
        ({}, {"place": (LONGITUDE, LATITUDE + 0.01, 630)}),
        ({}, {"first_seen": "2026-01-01T00:00:00Z"}),
    ],
)
def test_no_look_unless_every_guard_holds(flying, heartbeat, alert):
    pair = flying()
    vars(pair.peer.heartbeat).update(heartbeat)
    pair.alert(**alert)
    pair.run(4)
    assert pair.count("D1") and not pair.commands


def test_an_alert_from_elsewhere_is_only_told(flying):
    pair = flying()
    pair.bridge.submit(Notice.parse(feature()), is_from_aircraft=False)
    pair.run(4)
    assert pair.count("D1") and not pair.commands


@pytest.mark.parametrize(
    ("stack", "parameters", "words"),
    [
        ("px4", {"COM_LOW_BAT_ACT": 0}, "no low-battery action"),
        ("ardupilot", {"BATT_FS_LOW_ACT": 0}, "no low-battery action"),
        ("ardupilot", {"BATT_FS_LOW_ACT": 0, "BATT_FS_CRT_ACT": 1}, "no low-battery action"),
        ("ardupilot", {"BATT_MONITOR": 0}, "no low-battery action"),
        ("ardupilot", {"BATT_FS_LOW_ACT": 0, "BATT_FS_CRT_ACT": 1, "BATT_CRT_MAH": 900}, "taken"),
    ],
)
def test_no_look_unless_a_low_battery_would_end_it(flying, stack, parameters, words):
    pair = flying(stack)
    pair.peer.parameters |= parameters
    pair.run(16)
    pair.alert()
    assert pair.says(words) and bool(pair.commands) == (words == "taken")


def test_no_look_if_the_parameters_cannot_be_read(flying):
    pair = flying(peer={"parameters": {}})
    pair.alert()
    assert pair.says("cannot read battery failsafe") and not pair.commands


@pytest.mark.parametrize(
    ("stack", "item", "is_refused"),
    [("px4", 2, True), ("px4", 4, False), ("px4", 0, False), ("ardupilot", 2, False)],
)
def test_px4_gets_no_look_while_its_mission_triggers_the_camera(connect, stack, item, is_refused):
    pair = connect(stack, closer_look=True, peer={"item": item})
    for distance in (5, 0):
        pair.peer.add_item(mavlink.MAV_CMD_DO_SET_CAM_TRIGG_DIST, distance)
        pair.peer.add_item(mavlink.MAV_CMD_NAV_WAYPOINT)
    pair.run(2)
    pair.alert()
    assert pair.says("is taking photos" if is_refused else "taken")
    assert bool(pair.commands) != is_refused and pair.peer.of_type("MISSION_ACK")


def test_the_pilots_pause_is_left_alone_while_the_aircraft_still_brakes(flying):
    pair = flying("ardupilot", peer={"speed": 10, "cruise": 10})
    pair.peer.is_paused = True
    pair.alert()
    pair.run(15)
    assert not pair.commands and not pair.count(REMINDER)


@pytest.mark.parametrize(
    ("command", "result", "words", "expected"),
    [
        (REPOSITION, 2, "pause refused", [REPOSITION]),
        (REPOSITION, None, "pause unanswered", [REPOSITION]),
        (POINT, 3, "would not point", [REPOSITION, POINT, FREE, SET_MODE]),
        (DIGICAM, 4, "photo failed", [REPOSITION, POINT, DIGICAM, FREE, SET_MODE]),
        (FREE, 4, "aim not restored", [REPOSITION, POINT, DIGICAM, FREE, SET_MODE]),
        (SET_MODE, 2, "resume failed", [REPOSITION, POINT, DIGICAM, FREE, SET_MODE]),
    ],
)
def test_a_refused_command_is_told_to_the_pilot(flying, command, result, words, expected):
    pair = flying()
    pair.peer.results[command] = result
    pair.alert()
    assert pair.says(words)
    pair.run(5)
    assert pair.commands == expected and bool(pair.count(REMINDER)) == (command == SET_MODE)


@STACKS
def test_a_lost_resume_is_sent_again(holding, stack):
    pair = holding(stack)
    pair.peer.losses.update({SET_MODE: 2, PAUSE_CONTINUE: 2})
    assert pair.run(until=lambda: not pair.peer.is_paused) and not pair.count(REMINDER)


@STACKS
@pytest.mark.parametrize("moment", [0.3, 4.0])
def test_closing_resumes_the_mission(flying, stack, moment):
    pair = flying(stack, settle_s=10, peer=GIMBAL)
    pair.alert()
    assert pair.run(until=lambda: pair.peer.is_paused)
    pair.run(moment)
    pair.bridge.close()
    assert not (pair.peer.is_paused or pair.peer.region or pair.count(REMINDER))
    assert pair.peer.wanted_gimbal == pytest.approx(GIMBAL["gimbal"])


def test_closing_tells_the_pilot_if_it_cannot_resume(holding):
    pair = holding("ardupilot")
    pair.peer.losses[PAUSE_CONTINUE] = 99
    pair.bridge.close()
    assert pair.count(REMINDER)


@STACKS
@pytest.mark.parametrize("event", ["kill", "link cut", "stall", "failsafe", "other item"])
def test_a_pause_in_doubt_is_left_to_the_pilot_who_is_reminded_until_it_ends(holding, stack, event):
    pair = holding(stack, peer=GIMBAL)
    peer, before = pair.peer, pair.commands
    if event == "kill":
        pair.bridge.link.close()
        pair.start()
    elif event == "link cut":
        peer.is_silent = True
        pair.run(3)
        peer.is_silent = False
    elif event == "stall":
        pair.stall(4)
    elif event == "failsafe":
        peer.heartbeat.system_status = mavlink.MAV_STATE_CRITICAL
        pair.run(1)
        peer.heartbeat.system_status = mavlink.MAV_STATE_ACTIVE
    else:
        peer.item += 1
    pair.run(1)
    pair.alert(2)
    pair.run(30)
    assert pair.commands == before and pair.count(REMINDER) >= 3
    peer.set_mode(PX4_MISSION if stack == "px4" else peer.heartbeat.custom_mode)
    pair.run(4)
    told = pair.count(REMINDER)
    pair.run(12)
    assert pair.count(REMINDER) == told
    assert pair.count("may still point") if event == "kill" else peer.region is None


def test_a_restart_does_not_claim_the_pilots_pause(flying):
    look(pair := flying("ardupilot"))
    pair.peer.is_paused = True
    pair.bridge.link.close()
    pair.start()
    pair.run(12)
    assert not pair.count(REMINDER)


def test_no_look_if_a_restart_could_not_know_of_it(flying, tmp_path):
    (tmp_path / "cache").touch()
    (pair := flying()).alert()
    assert pair.says("cannot write") and not pair.commands


def test_a_waypoint_that_is_passed_while_braking_does_not_strand_the_aircraft(flying):
    pair = flying("ardupilot")
    pair.alert()
    assert pair.run(until=lambda: pair.peer.is_paused)
    pair.peer.send(mavlink.MAVLink_mission_item_reached_message(pair.peer.item))
    pair.peer.item += 1
    assert pair.run(until=lambda: not pair.peer.is_paused) and pair.peer.photos


@pytest.mark.parametrize("event", ["takes over", "resumes", "changes briefly"])
def test_the_pilot_always_wins(holding, event):
    pair = holding("ardupilot" if event == "changes briefly" else "px4")
    if event == "changes briefly":
        mode = pair.peer.heartbeat.custom_mode
        pair.peer.set_mode(COPTER_LOITER)
        pair.peer.set_mode(mode)
    else:
        pair.peer.set_mode(PX4_POSITION if event == "takes over" else PX4_MISSION)
    pair.run(12)
    assert pair.commands[1:] == [POINT, FREE] and not pair.count(REMINDER)
    assert pair.count("will not resume") == (event != "resumes")


def test_a_pause_from_the_pilot_on_a_shared_link_is_not_undone(holding):
    pair = holding("ardupilot")
    pair.peer.send(mavlink.MAVLink_command_ack_message(PAUSE_CONTINUE, 0, 0, 0, 255, 190))
    pair.run(15)
    assert pair.peer.is_paused


def test_an_aircraft_that_the_pilot_sent_elsewhere_is_not_resumed(holding):
    pair = holding("px4")
    pair.peer.is_paused = False  # Still in Hold.
    assert pair.says("will not resume") and SET_MODE not in pair.commands
