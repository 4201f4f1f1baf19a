import math
import socket
import struct

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from defect_perception.autopilot.bridge import Bridge
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.loopback import free_port
from defect_perception.autopilot.telemetry import Telemetry
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.clocks import BootClock
from defect_perception.geometry.poses import BodyAttitude, Fix
from defect_perception.settings import MavlinkSettings


def axes(reading):
    """Forward and left, in ENU."""
    return Rotation.from_quat(reading.xyzw).as_matrix().T[:2]


def attitude(roll=0.0, pitch=0.0, yaw=0.0):
    return mavlink.MAVLink_attitude_message(0, *np.radians([roll, pitch, yaw]), 0, 0, 0)


@pytest.mark.parametrize(
    ("angles", "forward", "left"),
    [
        ((0, 0, 0), (0, 1, 0), (-1, 0, 0)),
        ((0, 0, 90), (1, 0, 0), (0, 1, 0)),
        ((0, 0, -90), (-1, 0, 0), (0, -1, 0)),
        ((0, 30, 180), (0, -0.866, 0.5), (1, 0, 0)),
        ((30, 0, 0), (0, 1, 0), (-0.866, 0, 0.5)),
    ],
)
def test_attitude_becomes_flu_in_enu(angles, forward, left):
    assert axes(Telemetry("auto").read(attitude(*angles), 1)) == pytest.approx(
        np.array([forward, left]), abs=1e-3
    )


@pytest.mark.parametrize(
    ("flags", "setting", "forward"),
    [
        (0, "auto", "south"),
        (16, "auto", "east"),
        (32 | 16, "auto", "south"),
        (64, "auto", "east"),
        (32 | 64, "auto", None),
        (32, "north", "east"),
    ],
)
def test_the_gimbals_flags_say_what_its_yaw_counts_from(flags, setting, forward):
    telemetry = Telemetry(setting)
    telemetry.read(attitude(roll=20, pitch=-10, yaw=90), 1)
    x, y, z, w = Rotation.from_euler("ZY", [90, -30], degrees=True).as_quat()  # Right, and down.
    status = mavlink.MAVLink_gimbal_device_attitude_status_message(
        0, 0, 0, flags, [w, x, y, z], 0, 0, 0, 0
    )
    reading = telemetry.read(status, 1.1)
    if forward is None:
        assert reading is None
    else:
        expected = {"east": (0.866, 0, -0.5), "south": (0, -0.866, -0.5)}[forward]
        assert axes(reading)[0] == pytest.approx(expected, abs=1e-3)


def sent_by(component, message):
    return mavlink.MAVLink(None).decode(
        bytearray(message.pack(mavlink.MAVLink(None, 1, component)))
    )


def telemetry_of(autopilot, parameters=(), **ids):
    vehicle = Vehicle(0)
    vehicle.on_message(sent_by(1, mavlink.MAVLink_heartbeat_message(2, autopilot, 0, 0, 3, 3)), 0)
    vehicle.parameters.update(parameters)
    return Telemetry("auto", vehicle, **ids), vehicle


def gimbal_status(component, flags, pitch=0, yaw=0, device=0, roll=0):
    x, y, z, w = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_quat()
    fields = 0, 0, 0, flags, [w, x, y, z], 0, 0, 0, 0, 0, 0, device
    return sent_by(component, mavlink.MAVLink_gimbal_device_attitude_status_message(*fields))


ARDUPILOT, PX4 = mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, mavlink.MAV_AUTOPILOT_PX4


@pytest.mark.parametrize(
    ("autopilot", "parameters", "flags", "pitch"),
    [
        (ARDUPILOT, {"MNT1_TYPE": 1}, 4 | 8 | 32, 27),
        (ARDUPILOT, {"MNT1_TYPE": 7}, 4 | 8 | 32, 0),
        (PX4, {"MNT_DO_STAB": 1}, 2 | 4 | 8 | 16, 27),
        (PX4, {"MNT_DO_STAB": 2}, 2 | 4 | 8 | 16, 0),
    ],
)
def test_a_servo_gimbal_counts_from_the_airframe_whatever_its_flags_say(
    autopilot, parameters, flags, pitch
):
    telemetry, _ = telemetry_of(autopilot, parameters)
    telemetry.read(attitude(pitch=-27, yaw=90), 1)
    level_and_east = telemetry.read(gimbal_status(1, flags, pitch), 1)
    assert axes(level_and_east)[0] == pytest.approx((1, 0, 0), abs=1e-3)


@pytest.mark.parametrize(("lock", "yaw"), [(0, 20), (16, 110)])
def test_a_servo_gimbals_command_is_recovered_while_the_aircraft_leans(lock, yaw):
    """ArduCopter's report for a pitch of -30° and a yaw of 20°, when flying sideways."""
    telemetry, _ = telemetry_of(ARDUPILOT, {"MNT1_TYPE": 1})
    telemetry.read(attitude(roll=-29, yaw=90), 1)
    telemetry.read(gimbal_status(1, 4 | 8 | 32 | lock, pitch=-39.9, yaw=20, roll=27.3), 1)
    assert telemetry.gimbal.angles.command == pytest.approx((-30, yaw, lock), abs=0.1)


@pytest.mark.parametrize(
    ("senders", "setting", "expected"),
    [([(1, 1), (1, 2)], 0, 0), ([(1, 1), (1, 2)], 2, 1), ([(154, 0), (171, 0)], 0, 0)],
)
def test_only_one_of_two_gimbals_is_followed(senders, setting, expected):
    telemetry, _ = telemetry_of(ARDUPILOT, gimbal_id=setting)
    for index, (component, device) in [*enumerate(senders)] * 2:
        reading = telemetry.read(gimbal_status(component, 64, device=device), 1)
        assert bool(reading) == (index == expected)


@pytest.mark.parametrize(
    ("sender", "setting", "is_taken"),
    [(1, 0, False), (100, 0, True), (101, 0, False), (101, 101, True)],
)
def test_only_our_cameras_own_field_of_view_is_taken(sender, setting, is_taken):
    telemetry, vehicle = telemetry_of(ARDUPILOT, camera_id=setting)
    if sender > 1:
        vehicle.on_message(sent_by(100, mavlink.MAVLink_heartbeat_message(30, 8, 0, 0, 3, 3)), 0)
    status = mavlink.MAVLink_camera_fov_status_message(*[0] * 7, [1, 0, 0, 0], 32, 24)
    assert bool(telemetry.read(sent_by(sender, status), 1)) == is_taken


def test_height_goes_to_the_ellipsoid_by_the_receivers_geoid_or_else_by_egm96():
    telemetry, munich = Telemetry("auto"), (481400000, 115800000)
    position = mavlink.MAVLink_global_position_int_message(0, *munich, 500_000, 0, 0, 0, 0, 0)
    assert telemetry.read(position, 1).place.height == pytest.approx(545.5, abs=0.3)
    gps = mavlink.MAVLink_gps_raw_int_message(
        0, 6, *munich, 499_000, 0, 0, 0, 0, 20, 546_000, 30, 50
    )
    telemetry.read(gps, 1)
    fix = telemetry.read(position, 1)
    assert (fix.place.height, fix.sigma_m) == (547, (0.03, 0.05))
    gps.fix_type = mavlink.GPS_FIX_TYPE_NO_FIX
    assert telemetry.read(position, 1) is None


def test_the_clock_sheds_jitter_and_follows_a_reboot():
    clock, rng = BootClock(), np.random.default_rng(0)
    for booted_at in (1000.0, 1060.0):
        errors = [
            clock.stamp(ms, booted_at + ms / 1000 + 0.002 + rng.exponential(0.03))
            - booted_at
            - ms / 1000
            for ms in range(0, 50_000, 20)
        ]
        assert np.abs(errors[100:]).max() < 0.005


def packets_in(tlog):
    """A tlog's times and MAVLink 1 packets, and whether each one's checksum holds."""
    offset = 0
    while offset + 10 < len(tlog):
        (microseconds,) = struct.unpack_from(">Q", tlog, offset)
        if tlog[offset + 8] != 0xFE or not 1e15 < microseconds < 2e15:
            offset += 1
            continue
        packet = tlog[offset + 8 : offset + 16 + tlog[offset + 9]]
        offset += 8 + len(packet)
        yield microseconds / 1e6, packet


def checksum_holds(packet, extra):
    crc = 0xFFFF
    for byte in (*packet[1:-2], extra):
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x8408 if crc & 1 else 0)
    return crc == int.from_bytes(packet[-2:], "little")


def test_a_real_log_gives_the_poses_that_its_bytes_hold(data):
    port, now, readings = free_port(), [0.0], []
    bridge = Bridge(MavlinkSettings(url=f"udpin:127.0.0.1:{port}"), lambda: now[0])
    bridge.poll()
    positions, attitudes = [], []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as radio:
        for now[0], packet in packets_in((data / "telemetry/flight.tlog").read_bytes()):
            radio.sendto(packet, ("127.0.0.1", port))
            readings += [(now[0], reading) for reading in bridge.poll()]
            if bridge.vehicle.system and packet[5] == 33 and checksum_holds(packet, 104):
                positions.append(struct.unpack_from("<Iiii", packet, 6))
            if bridge.vehicle.system and packet[5] == 30 and checksum_holds(packet, 39):
                attitudes.append(struct.unpack_from("<Ifff", packet, 6))
    bridge.close()

    bodies = [reading for _, reading in readings if isinstance(reading, BodyAttitude)]
    assert len(bodies) == len(attitudes) > 2700
    for body, (_, roll, pitch, yaw) in zip(bodies, attitudes, strict=True):
        forward, left = axes(body)
        level = math.cos(pitch)
        assert forward == pytest.approx(
            (math.sin(yaw) * level, math.cos(yaw) * level, math.sin(pitch)), abs=1e-6
        )
        assert left[2] == pytest.approx(math.sin(roll) * level, abs=1e-6)

    above_sea = {}
    for _, latitude, longitude, millimetres in positions:
        above_sea.setdefault((latitude / 1e7, longitude / 1e7), []).append(millimetres / 1000)
    fixes = [reading for _, reading in readings if isinstance(reading, Fix)]
    assert (0, 0) in above_sea and len(fixes) > 0.9 * sum(bool(entry[1]) for entry in positions)
    for fix in fixes:  # Sea level is 19.4 m above the ellipsoid there.
        assert fix.place.latitude < -35
        assert min(abs(fix.place.height - 19.4 - each) for each in above_sea[fix.place[:2]]) < 0.3
    delays = [arrival - reading.stamp for arrival, reading in readings]
    assert min(delays) > -1e-6 and np.median(delays) < 0.5  # The log came over a slow radio.
