"""`inspect --poses`, for photos whose tags have a time and a lens, and nothing else."""

import math
from contextlib import closing, suppress
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.tlog import read_tlog
from defect_perception.errors import InputError
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.geoid import geoid_height
from defect_perception.geometry.poses import BodyAttitude, Fix, is_on_earth
from defect_perception.sources.bag_writer import BagWriter
from defect_perception.sources.pose_table import read_pose_table
from support import (
    FOCAL,
    START,
    features_in,
    pixel_of,
    place_of,
    point_of,
    quaternion_of,
    run,
    spot_image,
)

DEFECT, HEADING, AHEAD_S = (3.0, 14.0, 24.0), 10.0, 7200 + 13
TIMES = [step / 5 for step in range(60)]
HEADER = "Flight 3\nTime;Longitude;Latitude;Ellipsoidal height [m];Gimbal pitch;Gimbal yaw\n"


def eye_at(time):
    return time - 6, 0, 25


def as_csv(path):
    def row(time):
        latitude, longitude, height = place_of(eye_at(time))
        moment = datetime.fromtimestamp(START + time, timezone.utc).isoformat()
        return f"{moment};{longitude};{latitude};{height};0;{HEADING}\n".replace(".", ",")

    path.with_suffix(".csv").write_text(HEADER + "".join(map(row, TIMES)))
    return path.with_suffix(".csv")


def as_bag(path):
    with closing(BagWriter(path)) as bag:
        for time in TIMES:
            bag.write_reading(START + time, Fix(START + time, Geodetic(*place_of(eye_at(time)))))
            bag.write_reading(START + time, BodyAttitude(START + time, quaternion_of(HEADING)))
    return path


def tlog_bytes():
    """The station's clock is a minute slow."""
    codec, packets = mavlink.MAVLink(None, 1, 1), []
    for time in TIMES:
        (latitude, longitude, height), boot_ms = place_of(eye_at(time)), round(1000 * time + 5000)
        place = latitude * 1e7, longitude * 1e7, (height - geoid_height(latitude, longitude)) * 1e3
        for message in (
            codec.heartbeat_encode(mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_PX4, 0, 0, 0),
            codec.global_position_int_encode(boot_ms, *map(round, place), 0, 0, 0, 0, 0),
            codec.attitude_encode(boot_ms, 0, 0, math.radians(HEADING), 0, 0, 0),
            codec.system_time_encode(round((START + time) * 1e6), boot_ms),
        ):
            packets.append(
                round((START + time - 60) * 1e6).to_bytes(8, "big") + message.pack(codec)
            )
    return b"".join(packets)


def as_tlog(path):
    path.with_suffix(".tlog").write_bytes(tlog_bytes())
    return path.with_suffix(".tlog")


@pytest.mark.parametrize("write", [as_csv, as_bag, as_tlog])
def test_photos_are_matched_by_time(spot_model, tmp_path, write):
    (tmp_path / "card").mkdir()
    for time in (1.25, 5.25, 10.25):
        exif, taken = Image.Exif(), datetime.fromtimestamp(START + time + AHEAD_S, timezone.utc)
        exif[0x8769] = {
            41989: round(FOCAL / 800 * 43.27),
            36867: f"{taken:%Y:%m:%d %H:%M:%S}",
            37521: "25",
        }
        pixels = spot_image(pixel_of(DEFECT, eye_at(time), HEADING))[..., ::-1]
        Image.fromarray(pixels).save(tmp_path / f"card/{time:05}.jpg", exif=exif, quality=95)
    command = "inspect", tmp_path / "card", "--out", tmp_path / "out", "--model", spot_model
    command += "--poses", write(tmp_path / "log")
    assert "--clock-offset-s must be from -7214 to -7211" in run(*command).stderr
    assert run(*command, "--clock-offset-s", -AHEAD_S).returncode == 0
    (alert,) = features_in(tmp_path / "out/alerts.geojson")
    assert point_of(alert) == pytest.approx(DEFECT, abs=0.15)
    assert alert["properties"]["first_seen"] == "2027-01-15T08:00:01.250Z"


def test_a_real_tlog_with_corrupt_packets_gives_its_poses(data):
    fixes = [each for each in read_tlog(data / "telemetry/flight.tlog") if isinstance(each, Fix)]
    assert len(fixes) > 1000 and all(is_on_earth(fix.place) for fix in fixes)
    assert 300 < fixes[-1].stamp - fixes[0].stamp < 18 * 60


@given(st.integers(0, 3000), st.integers(0, 60), st.binary(max_size=20))
def test_damage_to_a_tlog_costs_only_the_packets_near_it(tmp_path_factory, at, cut, noise):
    path, whole = tmp_path_factory.getbasetemp() / "a.tlog", tlog_bytes()
    path.write_bytes(whole[:at] + noise + whole[at + cut :])
    assert sum(isinstance(each, Fix) for each in read_tlog(path)) >= len(TIMES) - 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "01/02/2027 10:00:00;11;48;500;0;0", "line 3: the time"),
        (HEADER.replace("[m]", "(fathoms)"), "unit of .* is not known"),
        (
            HEADER.replace("Gimbal yaw", "Speed") + "1800000000;11;48;500;0;0",
            "no column for gimbal_heading",
        ),
        (HEADER.replace("Ellipsoidal height", "z") + "1800000000;11;48;500;0;0", "the height"),
    ],
)
def test_an_ambiguous_table_says_why(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_pose_table(tmp_path / "a.csv")


@given(
    st.lists(
        st.sampled_from(["1800000000", "2027-13-01 0:00:00", "", "nan", "1e400", "48", "-0", "x"]),
        min_size=6,
        max_size=6,
    )
)
def test_no_row_gives_anything_but_a_pose_or_a_message(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "poses.csv"
    path.write_text(HEADER + ";".join(cells))
    with suppress(InputError):
        assert all(math.isfinite(each.stamp) for each in read_pose_table(path)[0])


def test_a_table_with_the_newest_row_first_gives_the_same_poses(tmp_path):
    rows = [f"{int(START) + step // 5};{11 + step * 1e-5};48;500;0;0\n" for step in range(20)]
    fixes = []
    for order in (rows, rows[::-1]):
        (tmp_path / "a.csv").write_text(HEADER + "".join(order))
        fixes.append([each for each in read_pose_table(tmp_path / "a.csv")[0] if type(each) is Fix])
    assert fixes[0] == fixes[1] and len(fixes[0]) == 20
