"""Each kind of flight log gives the same poses, and the photos' own GPS sets their clock."""

import math
import struct

import numpy as np
import pytest

from cards import clock, dji_xmp, write_photo
from defect_perception.autopilot.link import mavlink
from defect_perception.cli.poses import with_poses
from defect_perception.errors import InputError
from defect_perception.geometry.geoid import geoid_height
from defect_perception.obstacles import Reason
from defect_perception.settings import InspectSettings
from defect_perception.sources.inputs import open_source
from defect_perception.sources.source import Skipped
from support import SITE, START, place_of

TIMES = [0.35 + step / 10 for step in range(600)]
TAKEN = (10, 20, 30)
NOSE, YAW, PITCH = 30.0, 10.0, -25.0
SEA_M, FOOT_M, BOOT_S = geoid_height(*SITE[:2]), 0.3048, 80
WEEK, WEEK_S = 2453, 460_818  # Of START, in GPS time.


def eye_at(time):
    return 2 * time, 0, 25


def posed(tmp_path, log, ahead_s=0, eyes=None, xmp="", **settings):
    eyes = eyes or list(map(eye_at, TAKEN))
    for time, eye in zip(TAKEN, eyes, strict=True):
        write_photo(
            tmp_path / f"card/{time}.jpg", eye, xmp, time + ahead_s, np.zeros((8, 8, 3), "u1")
        )
    source = open_source(tmp_path / "card", {}, "auto")
    source = with_poses(source, tmp_path / "card", log, {}, InspectSettings(**settings))
    return list(source.events), " ".join(source.notes)


def check(photos, datum):
    for photo, time in zip(photos, TAKEN, strict=True):
        east, north, up = photo.pose.rotation[:, 2]
        angles = np.degrees([np.arctan2(east, north), np.arcsin(up)])
        assert angles == pytest.approx([YAW, PITCH], abs=0.01) and photo.datum == datum
        assert photo.pose.place[:2] == pytest.approx(place_of(eye_at(time))[:2], abs=2e-6)
        height = 25 + SITE[2] * (datum == "ellipsoid")
        assert photo.pose.place.height == pytest.approx(height, abs=0.02)


def write_table(path, header, row, eye=eye_at):
    lines = (row(time, *place_of(eye(time))[:2]) for time in TIMES)
    path.write_bytes("\r\n".join([header, *lines]).encode("cp1252"))
    return path


def exact(time):
    return clock(time, "%F %T.%f")[:-3]


def us_style(time):
    return clock(time, "1/15/%Y,%I:%M:%S.%f")[:-4] + " AM"


TABLES = {
    "units": (
        "time_usec,lat (degE7),lon (degE7),relative_alt (mm),gimbal_pitch (cdeg),gimbal_yaw_rad",
        lambda t, y, x: f"{(START + t) * 1e6:.0f},{y * 1e7:.0f},{x * 1e7:.0f},25000,-2500,0.174533",
    ),
    "hemispheres": (
        "time;lat;N/S;lon;E/W;Above takeoff [cm];gimbal pitch (°);gimbal yaw (°)",
        lambda t, y, x: f"{exact(t)};{-y};S;{x};E;2500;-25;10".replace(".", ","),
    ),
    "litchi": (
        "latitude,longitude,altitude(feet),time(millisecond),datetime(local),datetime(utc),"
        "pitch(deg),yaw(deg),pitchRaw,gimbalPitchRaw,gimbalRollRaw,gimbalYawRaw",
        lambda t, y, x: (
            f"{y},{x},82.02,{t * 1e3:.0f},{exact(t + 7200)},{exact(t)},1,30,10,-250,0,100"
        ),
    ),
    "airdata": (
        "time(millisecond),datetime(utc),latitude,longitude,height_above_takeoff(feet),"
        "altitude_above_seaLevel(feet), compass_heading(degrees), pitch(degrees),"
        "gimbal_heading(degrees),gimbal_pitch(degrees),message",
        lambda t, y, x: f"{t * 1e3:.0f},{clock(t, '%F %T')},{y},{x},82.02,9,30,1,10,-25,Böe 5°",
    ),
    "airdata from a spreadsheet": (
        "time(millisecond),datetime(utc),latitude,longitude,height_above_takeoff(meters),"
        "gimbal_heading(degrees),gimbal_pitch(degrees)",
        lambda t, y, x: f"{t * 1e3:.0f},{clock(t, '1/15/%Y %H:%M')},{y},{x},25,10,-25",
    ),
    "dji": (
        "sep=,\r\nCUSTOM.date [local],CUSTOM.updateTime [local],OSD.flyTime,OSD.flyTime [s],"
        "OSD.latitude,OSD.longitude,OSD.height [ft],OSD.altitude [ft],OSD.pitch,OSD.yaw,"
        "OSD.yaw [360],GIMBAL.pitch,GIMBAL.roll,GIMBAL.yaw,GIMBAL.yaw [360],HOME.latitude",
        lambda t, y, x: f"{us_style(t)},0m 1s,{t},{y},{x},82.02,9,1,30,30,-25,0,10,10,1",
    ),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_is_read_in_the_units_of_its_header(tmp_path, kind):
    photos, _ = posed(tmp_path, write_table(tmp_path / "log.csv", *TABLES[kind]))
    check(photos, "takeoff")
    assert photos[0].stamp_is_utc == (kind != "dji")


def test_millimetres_with_a_mark_for_thousands_are_refused(tmp_path):
    header, row = TABLES["units"]
    log = write_table(
        tmp_path / "a.csv", header, lambda *x: row(*x).replace(",25000,", ',"25,000",')
    )
    with pytest.raises(InputError, match="line 2: the mark in '25,000'"):
        posed(tmp_path, log)


def test_a_table_whose_gimbal_is_always_zero_gives_no_angles(tmp_path):
    header, row = TABLES["litchi"]
    log = write_table(
        tmp_path / "log.csv", header, lambda *x: row(*x).replace("-250,0,100", "0,0,0")
    )
    assert {photo.pose.reason for photo in posed(tmp_path, log)[0]} == {Reason.NO_ANGLES_IN_LOG}


def wxyz(pitch, yaw):
    p, y = math.radians(pitch) / 2, math.radians(yaw) / 2
    return (
        math.cos(p) * math.cos(y),
        -math.sin(p) * math.sin(y),
        math.sin(p) * math.cos(y),
        math.cos(p) * math.sin(y),
    )


def ulog_bytes(is_new):
    def record(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    place = "int32_t lat;int32_t lon;int32_t alt;int32_t alt_ellipsoid"
    if is_new:
        place = "double latitude_deg;double longitude_deg;double altitude_msl_m;"
        place += "double altitude_ellipsoid_m"
    formats = {
        "vehicle_gps_position": f"uint64_t time_utc_usec;{place};float eph;float epv;"
        "uint8_t fix_type",
        "vehicle_attitude": "float[4] q",
        "gimbal_device_attitude_status": "float[4] q;uint16_t device_flags",
        "vehicle_global_position": "double lat;double lon;float alt;float eph;float epv",
    }
    parts = [b"ULog\x01\x12\x35\x01" + bytes(8)]
    parts += [record("F", f"{n}:uint64_t timestamp;{x};".encode()) for n, x in formats.items()]
    parts += [record("A", struct.pack("<BH", 0, i) + n.encode()) for i, n in enumerate(formats)]
    for time in TIMES:
        y, x, height = place_of(eye_at(time))
        fix = [round(y * 1e7), round(x * 1e7), round((height - 20) * 1e3), round(height * 1e3)]
        fix = struct.pack("<4d", y, x, height - 20, height) if is_new else struct.pack("<4i", *fix)
        bodies = [
            struct.pack("<Q", round((START + time) * 1e6)) + fix + struct.pack("<2fB", 1, 2, 3),
            struct.pack("<4f", *wxyz(4, NOSE)),
            struct.pack("<4fH", *wxyz(PITCH, YAW - NOSE * is_new), 32 if is_new else 16),
            *[struct.pack("<2d3f", y, x, height - 20, 1, 2)] * is_new,
        ]
        boot_us = round((BOOT_S + time) * 1e6)
        parts += [record("D", struct.pack("<HQ", i, boot_us) + x) for i, x in enumerate(bodies)]
    return b"".join(parts)


def dataflash_bytes(is_from_north):
    formats = [
        ("GPS", "QBBIH", "QBBIH", "TimeUS,I,Status,GMS,GWk"),
        ("POS", "QLLf", "Qiif", "TimeUS,Lat,Lng,Alt"),
        ("ATT", "Qfff", "Qfff", "TimeUS,Roll,Pitch,Yaw"),
        ("MNT", "QBffff", "QBffff", "TimeUS,I,Roll,Pitch,YawB,YawE"),
    ]
    parts = [
        b"\xa3\x95\x80"
        + struct.pack(
            "<BB4s16s64s",
            i,
            3 + struct.calcsize(f"<{packing}"),
            *map(str.encode, (name, form, columns)),
        )
        for i, (name, form, packing, columns) in enumerate(formats, start=1)
    ]
    for time in TIMES:
        y, x, height = place_of(eye_at(time))
        rows = [
            (0, 3, round((WEEK_S + time) * 1e3), WEEK),
            (round(y * 1e7), round(x * 1e7), height - SEA_M),
            (1, 4, NOSE),
            (0, 0, PITCH, *((math.nan, YAW) if is_from_north else (YAW - NOSE, math.nan))),
        ]
        for i, (row, (_, _, packing, _)) in enumerate(zip(rows, formats, strict=True), start=1):
            parts.append(
                b"\xa3\x95" + struct.pack(f"<B{packing}", i, round((BOOT_S + time) * 1e6), *row)
            )
    return b"".join(parts)


@pytest.mark.parametrize("variant", [False, True])
@pytest.mark.parametrize(
    ("name", "build"), [("a.ulg", ulog_bytes), ("00000007.BIN", dataflash_bytes)]
)
def test_an_autopilots_own_log_gives_poses_though_it_is_cut_off(tmp_path, name, build, variant):
    (log := tmp_path / name).write_bytes(build(variant)[:-1001])
    photos, notes = posed(tmp_path, log)
    check(photos, "ellipsoid")
    assert not notes and photos[0].stamp == START + 10 and photos[0].stamp_is_utc


def test_junk_in_a_dataflash_log_is_named_and_passed_over(tmp_path):
    whole = dataflash_bytes(True)
    (log := tmp_path / "a.bin").write_bytes(whole[:2000] + b"\xa3\x95\x77" * 5000 + whole[2000:])
    (damage, *photos), _ = posed(tmp_path, log)
    check(photos, "ellipsoid")
    assert damage.source == "a.bin"


@pytest.mark.parametrize("suffix", [".ulg", ".bin", ".mrk", ".tlog", ".csv", ".xlsx"])
@pytest.mark.parametrize("content", [b"", b"\xa3\x95ULog" * 99])
def test_a_file_that_is_no_log_gets_a_message(tmp_path, suffix, content):
    (log := tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(InputError):
        posed(tmp_path, log)


def test_a_tlog_goes_on_after_megabytes_of_junk_and_says_so(tmp_path):
    codec, packets = mavlink.MAVLink(None, 1, 1), []
    for time in TIMES:
        (y, x, height), boot_ms = place_of(eye_at(time)), round(1000 * (BOOT_S + time))
        place = map(round, (y * 1e7, x * 1e7, (height - SEA_M) * 1e3))
        for message in (
            codec.heartbeat_encode(mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_PX4, 0, 0, 0),
            codec.global_position_int_encode(boot_ms, *place, 0, 0, 0, 0, 0),
            codec.attitude_encode(boot_ms, 0, math.radians(PITCH), math.radians(YAW), 0, 0, 0),
        ):
            packets.append(round((START + time) * 1e6).to_bytes(8, "big") + message.pack(codec))
    packets.insert(30, np.random.default_rng(0).bytes(3_000_000))
    (log := tmp_path / "a.tlog").write_bytes(b"".join(packets))
    (damage, *photos), _ = posed(tmp_path, log)
    check(photos, "ellipsoid")
    assert isinstance(damage, Skipped) and "3000000 bytes" in damage.reason


@pytest.mark.parametrize("ahead_s", [0, 7200])
def test_an_mrk_file_gives_positions_to_the_angles_in_the_tags(tmp_path, ahead_s):
    line = (
        "{}\t{}\t[2453]\t0,N\t0,E\t0,V\t{:.8f},Lat\t{:.8f},Lon\t{:.3f},Ellh\t0.1, 0.1, 0.2\t50,Q\n"
    )
    (log := tmp_path / "a.MRK").write_text(
        "".join(line.format(t, WEEK_S + t + 0.7, *place_of(eye_at(t))) for t in TAKEN)
    )
    xmp = dji_xmp(eye_at(0), GimbalYawDegree=YAW, GimbalPitchDegree=PITCH)
    photos, _ = posed(tmp_path, log, ahead_s, xmp=xmp)
    check(photos, "ellipsoid")
    assert photos[0].pose.sigma_m == pytest.approx((0.1, 0.2))


@pytest.fixture
def log(tmp_path):
    return write_table(tmp_path / "log.csv", *TABLES["litchi"])


@pytest.mark.parametrize("ahead_s", [27, -4, 7200, 19_800 + 27, -4 * 10**8])
def test_a_wrong_clock_is_found_by_the_photos_own_positions(tmp_path, log, ahead_s):
    photos, notes = posed(tmp_path, log, ahead_s)
    check(photos, "takeoff")
    assert float(notes.split()[1]) == pytest.approx(-ahead_s, abs=0.6)


def test_a_right_clock_is_left_alone_though_the_receivers_differ(tmp_path, log):
    eyes = [np.add(eye_at(time), (2, 2, 0)).tolist() for time in TAKEN]
    photos, notes = posed(tmp_path, log, eyes=eyes)
    assert not notes and [photo.stamp - START for photo in photos] == list(TAKEN)


def test_a_given_offset_is_checked(tmp_path, log):
    check(posed(tmp_path, log, 27, clock_offset_s=-27)[0], "takeoff")
    with pytest.raises(InputError, match=r"does not fit the photos' own GPS .* give -27"):
        posed(tmp_path, log, 27, clock_offset_s=0)


def test_the_log_of_another_flight_is_refused_unless_the_user_insists(tmp_path, log):
    eyes = [(2 * time, 300, 25) for time in TAKEN]
    with pytest.raises(InputError, match="300 m from the log's"):
        posed(tmp_path, log, eyes=eyes)
    assert "300 m from the log's" in posed(tmp_path, log, eyes=eyes, clock_offset_s=0)[1]


def test_a_hover_tells_a_time_zone_but_no_other_offset(tmp_path):
    log = write_table(tmp_path / "log.csv", *TABLES["litchi"], eye=lambda _: eye_at(0))
    assert "added -3600.0 s" in posed(tmp_path, log, 3600, [eye_at(0)] * 3)[1]
    with pytest.raises(InputError, match="from -411 to -370; give the right one"):
        posed(tmp_path, log, 400, [eye_at(0)] * 3)
