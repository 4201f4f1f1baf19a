"""Videos, and the flight data in their subtitles."""

import math

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cards import (
    DEFECT,
    EQUIVALENT_MM,
    EYES,
    as_srt,
    clock,
    dji_xmp,
    inspected,
    write_photo,
    write_video,
)
from defect_perception.frame import Frame
from defect_perception.geometry.poses import Fix
from defect_perception.obstacles import Reason
from defect_perception.sources.inputs import open_source
from defect_perception.sources.source import Skipped
from defect_perception.sources.subtitles import read_subtitles, split_cues
from support import SITE, pixel_of, place_of, point_of, spot_image

PATH = [(step / 4 - 2, 0, 25) for step in range(40)]
FRAMES = [spot_image(pixel_of(DEFECT, eye, 3, 15)) for eye in PATH]
NAN = math.nan


def cue(index, angles="[gb_yaw: 3.0 gb_pitch: -15.0 gb_roll: 0.0]", ahead_s=0):
    """The GPS gives a new fix for every second frame."""
    latitude, longitude, height = place_of(PATH[index // 2 * 2])
    return (
        f'<font size="28">FrameCnt: {index + 1}, DiffTime: 100ms\n'
        f"{clock(index / 10 + ahead_s, '%Y-%m-%d %H:%M:%S.%f')[:-3]}\n"
        f"[focal_len: {EQUIVALENT_MM / 2:.2f}] [dzoom_ratio: 2.00], [latitude: {latitude:.6f}] "
        f"[longitude: {longitude:.6f}] [rel_alt: 25.000 abs_alt: {height:.3f}] {angles} </font>"
    )


def events_in(path):
    return list(open_source(path, {}, "auto").events)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "[focal_len: 161.00] [latitude: 48.123456] [longitude: -11.5] "
            "[rel_alt: 30.5 abs_alt: 530.5] [gb_yaw: 10.0 gb_pitch: -25.0 gb_roll: 1.0]",
            (30.5, 530.5, 10, -25, 1, 161),
        ),
        (
            "[focal_len : 240] [dzoom_ratio: 20000, delta:0],[latitude : 48.123456] "
            "[longtitude : -11.5] [altitude: 530.5]",
            (NAN, 530.5, NAN, NAN, NAN, 48),
        ),
        (
            "F/5.6, SS 400, GPS (-11.5, 48.123456, 15), HOME (-11.4, 48.2, -57.98m), D 69.70m, "
            "H 30.50m, H.S 0.00m/s, F.PRY (2.7°, -7.0°, 110.1°), G.PRY (-25.0°, 1.0°, 10.0°)",
            (30.5, NAN, 10, -25, 1, NAN),
        ),
        ("EV -1.7, GPS (-11.5, 48.123456, 17), D 21.2m, H 30.5m, H.S n/a", (30.5, *[NAN] * 5)),
        (
            "HOME(-11.4,48.2) 2017.08.05 14:11:51\nGPS(-11.5,48.123456,16) BAROMETER:30.5",
            (30.5, *[NAN] * 5),
        ),
        (
            "HOME(-11.4,48.2) 2017.8.5 14:11:51\nGPS(-11.5,48.123456,16) Hb:30.5 Hs:1",
            (30.5, *[NAN] * 5),
        ),
        ("2022.06.21 16:06:17\nGPS(48.123456,-11.5,0.0M) BAROMETER:30.5M", (30.5, *[NAN] * 5)),
        ("GPS(W: 11.5, N: 48.123456, 530.5m)", (NAN, 530.5, *[NAN] * 4)),
    ],
    ids=range(8),
)
def test_each_dialect_is_read(text, expected):
    (found,) = read_subtitles(split_cues(as_srt([text]).replace("\n", "\r\n"))).cues
    assert found[2:-1] == pytest.approx((48.123456, -11.5, *expected), nan_ok=True)


def test_subtitles_without_timecodes_go_by_their_dates():
    text = "".join(
        f"{i}\n2017.08.05 14:11:5{i},393,525\n[latitude : 48.1] [longtitude : 11.5]\n\n"
        for i in (1, 2)
    )
    assert [each.time for each in read_subtitles(split_cues(text)).cues] == [0, 1]


@given(st.integers(0, 900))
def test_subtitles_that_are_cut_off_give_no_wrong_position(length):
    for each in read_subtitles(split_cues(as_srt(map(cue, range(4)))[:length])).cues:
        assert each.place[:2] == pytest.approx(SITE[:2], abs=1e-4)


@pytest.mark.parametrize("where", ["utf-8", "utf-16", "inside"])
def test_a_video_is_placed_by_its_subtitles(spot_model, tmp_path, where):
    if where == "inside" and not hasattr(av.container.OutputContainer, "add_mux_stream"):
        pytest.skip("this PyAV cannot write subtitles")
    cues = list(map(cue, range(len(PATH))))
    video = write_video(tmp_path / "DJI_0001.MP4", FRAMES, cues=cues * (where == "inside"))
    if where != "inside":
        video.with_suffix(".SRT").write_bytes(as_srt(cues).encode(where))
    result, (alert,) = inspected(video, spot_model, tmp_path / "out")
    assert result.exit_code == 0 and "inspected, and placed by" in result.output
    assert point_of(alert)[:2] == pytest.approx(DEFECT[:2], abs=0.25)
    assert alert["properties"]["above_takeoff_m"] == pytest.approx(20, abs=0.25)


@pytest.mark.parametrize(
    ("angles", "reason"),
    [
        ("", Reason.NO_ANGLES_IN_SUBTITLES),
        ("[gb_yaw: 0.0 gb_pitch: 0.0 gb_roll: 0.0]", Reason.ZERO_GIMBAL),
    ],
)
def test_subtitles_without_angles_still_say_where_the_aircraft_was(tmp_path, angles, reason):
    video = write_video(tmp_path / "a.mp4", FRAMES[:3])
    video.with_suffix(".srt").write_text(as_srt(cue(index, angles) for index in range(3)))
    fix, frame, *_ = events_in(video)
    assert isinstance(fix, Fix) and frame.pose.reason is reason
    assert frame.place == fix.place == pytest.approx((*place_of(PATH[0])[:2], 25), abs=1e-6)


def test_an_alert_without_a_position_says_where_it_was_seen_from(spot_model, tmp_path):
    video = write_video(tmp_path / "a.mp4", FRAMES[:12])
    video.with_suffix(".srt").write_text(as_srt(cue(index, "") for index in range(12)))
    _, (alert,) = inspected(video, spot_model, tmp_path / "out")
    assert alert["geometry"] is None
    assert alert["properties"]["seen_from"] == pytest.approx([SITE[1], SITE[0]], abs=3e-5)


def test_a_card_of_videos_and_rtk_photos_gives_each_defect_once(spot_model, tmp_path):
    card = tmp_path / "card/DCIM"
    video = write_video(card / "DJI_0001_V.MP4", FRAMES)
    video.with_suffix(".SRT").write_text(as_srt(map(cue, range(len(PATH)))))
    write_video(card / "DJI_0001_T.MP4", FRAMES[:3])
    (card / "DJI_0009.MP4").write_bytes(video.read_bytes()[:3000])
    for index, eye in enumerate(EYES):
        write_photo(card / f"DJI_000{index + 2}.JPG", eye, dji_xmp(eye, RtkFlag=50), 60 + index)
    result, (alert,) = inspected(card.parent, spot_model, tmp_path / "out")
    assert point_of(alert) == pytest.approx(DEFECT, abs=0.25)
    assert alert["properties"]["views"] == 43
    assert "43 frames inspected, 1 skipped, 1 thermal not analysed" in result.output
    assert result.exit_code == 3 and "without its index" in result.output


@pytest.mark.parametrize("has_subtitles", [False, True])
def test_a_video_takes_its_poses_from_a_log_by_its_start(spot_model, tmp_path, has_subtitles):
    created = None if has_subtitles else clock(0, "%Y-%m-%dT%H:%M:%SZ")
    video = write_video(tmp_path / "a.mp4", FRAMES, created=created)
    if has_subtitles:  # In local time, by a clock that is 27 s fast.
        video.with_suffix(".srt").write_text(as_srt(cue(i, "", 7227) for i in range(len(PATH))))
    rows = [
        "{},{},{},{},-15,3".format(clock(step / 10, "%F %T.%f"), *place_of((step / 4 - 2, 0, 25)))
        for step in range(-100, 100)
    ]
    header = "time,lat,lon,ellipsoidal_height,gimbal_pitch,gimbal_yaw"
    (log := tmp_path / "log.csv").write_text("\n".join([header, *rows]))
    (lens := tmp_path / "lens.yaml").write_text(
        "cam0: {camera_model: pinhole, intrinsics: [500, 500, 319.5, 191.5], "
        "distortion_model: none, resolution: [640, 384]}"
    )
    options = ["--poses", log, *["--calibration-file", lens] * (not has_subtitles)]
    result, (alert,) = inspected(video, spot_model, tmp_path / "out", *options)
    assert point_of(alert) == pytest.approx(DEFECT, abs=0.3)
    assert alert["properties"]["first_seen"].startswith("2027-01-15T08:00:00")
    assert ("added -7227.0 s" in result.output) == has_subtitles


@pytest.mark.parametrize("damaged", [[15], [3, 22], [39]])
def test_a_bad_packet_costs_only_its_own_frame(tmp_path, damaged):
    video = write_video(tmp_path / "a.mp4", FRAMES)
    with av.open(str(video)) as container:
        packets = [(each.pos, each.size) for each in container.demux() if each.size]
    with video.open("r+b") as file:
        for index in damaged:
            file.seek(packets[index][0])
            file.write(bytes(packets[index][1]))
    events = events_in(video)
    frames = [each for each in events if isinstance(each, Frame)]
    assert len(frames) == 40 - len(damaged)
    assert {each.is_a_photo for each in events if isinstance(each, Skipped)} == {False}
    assert all(each.source == f"a.mp4#{round(each.stamp * 10)}" for each in frames)
    assert frames[0].pose.reason is Reason.NO_SUBTITLES


def test_a_video_keeps_its_colours(tmp_path):
    (frame,) = events_in(write_video(tmp_path / "a.mkv", FRAMES[:1]))
    assert np.abs(frame.picture.bgr(640, 384).astype(int) - FRAMES[0]).max(axis=2).mean() < 8


def test_each_video_of_a_card_has_its_own_depth_maps(spot_model, tmp_path):
    for name in "ab":
        write_video(tmp_path / f"card/{name}.mp4", FRAMES[:2])
    inspected(
        tmp_path / "card", spot_model, tmp_path / "out", "--depth", "depth-lite", "--save-depth"
    )
    maps = sorted(str(x).partition("depth/")[2] for x in tmp_path.glob("out/depth/**/*.png"))
    assert maps == [f"{name}.mp4/00000{index}.png" for name in "ab" for index in (0, 1)]
