"""What each maker's photos say of their pose, lens and kind."""

import cv2
import numpy as np
import pytest

from cards import (
    DEFECT,
    EYES,
    attributes,
    dji_xmp,
    heading_from,
    inspected,
    view_from,
    write_photo,
)
from defect_perception.geometry.geoid import geoid_height
from defect_perception.obstacles import Reason
from defect_perception.sources.inputs import open_source
from defect_perception.sources.photos import photo_source
from support import FOCAL, SITE, START, lines_in, place_of, point_of, spot_image

EYE = EYES[0]
RTK = {"RtkFlag": 50, "RtkStdLat": 0.01, "RtkStdLon": 0.011, "RtkStdHgt": 0.024}
ABOVE_SEA = SITE[2] + EYE[2] - geoid_height(*SITE[:2])
ANGLES = {"Roll": 0, "Pitch": -15, "Yaw": heading_from(EYE)}

PARROT = attributes("drone-parrot", CameraYawDegree=1, CameraPitchDegree=2)


def photos_in(path, yaw="auto"):
    return list(photo_source(path, yaw).events)


def elements(prefix, **tags):
    return "".join(f"<{prefix}:{name}>{x}</{prefix}:{name}>" for name, x in tags.items())


def skydio(camera):
    """The vehicle's angles and the FLU ones have the same inner names as the camera's."""
    other = elements("drone-skydio", Roll=9, Pitch=9, Yaw=9)
    before = elements("drone-skydio", AbsoluteAltitude=ABOVE_SEA, VehicleOrientationNED=other)
    return before + camera + elements("drone-skydio", CameraOrientationFLU=other)


@pytest.mark.parametrize(
    ("make", "xmp", "datum"),
    [
        ("DJI", dji_xmp(EYE, "drone-DJI"), "takeoff"),
        ("DJI", dji_xmp(EYE, **RTK), "ellipsoid"),
        ("DJI", dji_xmp(EYE, RtkFlag=16), "takeoff"),
        ("Autel Robotics", dji_xmp(EYE, "drone"), "takeoff"),
        (
            "Autel Robotics",
            attributes("Camera", **ANGLES | {"Pitch": 75}, AboveGroundAltitude="50/2"),
            "takeoff",
        ),
        (
            "Skydio",
            skydio(
                elements("drone-skydio", CameraOrientationNED=elements("drone-skydio", **ANGLES))
            ),
            "ellipsoid",
        ),
        (
            "Skydio",
            skydio(
                attributes("drone-skydio", **ANGLES).replace(
                    "rdf:Description", "drone-skydio:CameraOrientationNED"
                )
            ),
            "ellipsoid",
        ),
        (
            "Parrot",
            elements("drone-parrot", **{f"Camera{name}Degree": x for name, x in ANGLES.items()}),
            "ellipsoid",
        ),
    ],
    ids=range(8),
)
def test_each_makers_tags_give_the_same_pose(tmp_path, make, xmp, datum):
    path = write_photo(tmp_path / "a.jpg", EYE, xmp, camera=(make, "1"), gps={6: ABOVE_SEA})
    (photo,) = photos_in(path)
    east, north, up = photo.pose.rotation[:, 2]
    assert np.degrees([np.arctan2(east, north), np.arcsin(up)]) == pytest.approx([40, -15])
    assert photo.pose.place[:2] == pytest.approx(place_of(EYE)[:2], abs=1e-7)
    height = EYE[2] + SITE[2] * (datum == "ellipsoid")
    assert (photo.datum, photo.pose.place.height) == (datum, pytest.approx(height, abs=0.01))


@pytest.mark.parametrize("yaw", ["auto", "north", "nose"])
def test_angles_that_are_all_zero_give_no_pose_but_keep_the_height(tmp_path, yaw):
    xmp = dji_xmp(EYE, GimbalPitchDegree="+0.00", GimbalYawDegree="-0.00")
    (photo,) = photos_in(write_photo(tmp_path / "a.jpg", EYE, xmp), yaw)
    assert photo.pose.reason is Reason.ZERO_GIMBAL
    assert (photo.place.height, photo.height_m, photo.datum) == (25, 25, "takeoff")


@pytest.mark.parametrize("rtk", [RTK, {}], ids=["rtk", "plain"])
def test_a_defect_seen_after_two_takeoffs_is_one(spot_model, tmp_path, rtk):
    for flight, takeoff in enumerate((0, 18)):
        for index, eye in enumerate(EYES):
            xmp, time = dji_xmp(eye, takeoff=takeoff, **rtk), 900 * flight + 4 * index
            write_photo(tmp_path / f"card/{flight}{index}.jpg", eye, xmp, time)
    result, (alert,) = inspected(tmp_path / "card", spot_model, tmp_path / "out")
    about = alert["properties"]
    assert point_of(alert)[:2] == pytest.approx(DEFECT[:2], abs=0.15) and about["views"] == 6
    assert about["above_takeoff_m"] == pytest.approx(20, abs=0.15)
    assert alert["geometry"]["coordinates"][2:] == pytest.approx([620] * bool(rtk), abs=0.15)
    assert (about["error_m"] < 2) == bool(rtk) == ("took off higher" not in result.output)


def test_flights_far_apart_keep_their_own_heights(spot_model, tmp_path):
    for index, eye in enumerate(EYES):
        write_photo(tmp_path / f"card/a{index}.jpg", eye, dji_xmp(eye, **RTK), 4 * index)
        far, xmp = np.add(eye, (0, 2000, 0)).tolist(), dji_xmp(eye, takeoff=-30)
        write_photo(tmp_path / f"card/b{index}.jpg", far, xmp, 900 + index, view_from(eye))
    _, alerts = inspected(tmp_path / "card", spot_model, tmp_path / "out")
    assert [len(each["geometry"]["coordinates"]) for each in alerts] == [3, 2]
    heights = [each["properties"]["above_takeoff_m"] for each in alerts]
    assert heights == pytest.approx([20, 50], abs=0.2)


@pytest.mark.parametrize("is_dewarped", [0, 1])
def test_the_factorys_calibration_is_scaled_to_the_photo(tmp_path, is_dewarped):
    xmp = dji_xmp(
        EYE,
        CalibratedFocalLength=4040,
        CalibratedOpticalCenterX=2560,
        DewarpData=" 2020-01-01;4000,3992,-16,24,-0.26,0.11,0.001,0.0001,-0.03",
        DewarpFlag=is_dewarped,
    )
    (photo,) = photos_in(write_photo(tmp_path / "a.jpg", EYE, xmp))
    (fx, _, x), (_, fy, y), _ = photo.camera.matrix
    expected = (505, 505, 319.5, 191.5, 0) if is_dewarped else (500, 499, 317.5, 194.5, -0.26)
    assert (fx, fy, x, y, photo.camera.distortion[0]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "tagged_mm", "true_mm", "unzoomed_mm", "equivalent_mm"),
    [
        ("DJI", 24, 4.5, None, 48),  # No lens of 12 mm is there to zoom.
        ("Parrot", 46, 4.0, None, 46),  # No sensor is that small.
        ("DJI", 162, 29.9, None, 324),
        ("Other", 140, 30.0, 70, 140),
        ("Other", 70, 30.0, 70, 140),
        ("Other", 70, 30.0, None, None),
        ("DJI", 48, 8.6, None, None),
    ],
)
def test_digital_zoom_is_counted_once_or_named_as_the_doubt(
    tmp_path, make, tagged_mm, true_mm, unzoomed_mm, equivalent_mm
):
    for name, length, zoom in (("a", tagged_mm, 2.0), ("b", unzoomed_mm, 1.0)):
        if length:
            details = {41989: length, 37386: true_mm, 41988: zoom}
            path = tmp_path / f"{name}.jpg"
            xmp = dji_xmp(EYE) if make == "DJI" else PARROT
            write_photo(path, EYE, xmp, camera=(make, "1"), details=details)
    photo = photos_in(tmp_path)[0]
    if equivalent_mm:
        assert photo.camera.matrix[0, 0] == pytest.approx(FOCAL * equivalent_mm / 27.04, rel=1e-3)
    else:
        assert photo.pose.reason is Reason.DIGITAL_ZOOM


@pytest.mark.parametrize(
    "text", ["2027:01:15 08:00:02", "2027-01-15 08:00:02", "2027-01-15T09:00:02+01:00"]
)
def test_a_date_is_read_however_it_is_punctuated(tmp_path, text):
    (photo,) = photos_in(write_photo(tmp_path / "a.jpg", EYE, details={36867: text}))
    assert photo.stamp == START + 2


@pytest.mark.parametrize(
    ("name", "camera", "xmp", "size"),
    [
        ("DJI_20270115080000_0001_T.JPG", ("DJI", "M30T"), "", (640, 384)),
        ("IRX_0001.JPG", ("Autel Robotics", "XT709"), "", (640, 384)),
        ("a.jpg", ("DJI", "M3T"), dji_xmp(EYE, ImageSource="InfraredCamera"), (640, 384)),
        ("a.jpg", ("Skydio", "X2"), elements("drone-skydio", CameraSource="INFRARED"), (640, 384)),
        ("a.jpg", ("", ""), "<F:BandName><rdf:Seq><rdf:li>LWIR</rdf:li></rdf:Seq>", (640, 384)),
        ("a.jpg", ("DJI", "ZH20T"), "", (640, 512)),
    ],
    ids=range(6),
)
def test_a_thermal_photo_is_known_and_tells_where_it_was_taken(tmp_path, name, camera, xmp, size):
    pixels = spot_image(size=size)
    (event,) = photos_in(write_photo(tmp_path / name, EYE, xmp, 0, pixels, camera))
    assert event.is_thermal and event.place[:2] == pytest.approx(place_of(EYE)[:2])


def test_a_cut_off_photo_tells_where_it_was_taken(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (384, 640, 3), np.uint8)
    path = write_photo(tmp_path / "a.jpg", EYE, pixels=noise)
    path.write_bytes(path.read_bytes()[:50_000])
    (event,) = photos_in(path)
    assert "cut off" in event.reason and event.place[:2] == pytest.approx(place_of(EYE)[:2])


def test_thermal_photos_are_named_and_see_no_tower(spot_model, tmp_path):
    write_photo(tmp_path / "card/DJI_0001_T.JPG", EYE, dji_xmp(EYE))
    (towers := tmp_path / "towers.csv").write_text(
        "name,lat,lon\nA,{},{}".format(*place_of(DEFECT))
    )
    result, alerts = inspected(tmp_path / "card", spot_model, tmp_path / "out", "--assets", towers)
    assert (result.exit_code, alerts) == (0, []) and "0 frames inspected" in result.output
    assert "not analysed: DJI_0001_T.JPG" in (tmp_path / "out/report.html").read_text()
    assert "not_seen" in (tmp_path / "out/coverage.csv").read_text()


@pytest.mark.parametrize(("blur_px", "sharpest"), [(0.1, "_Z.JPG"), (7, "_W.JPG")])
def test_the_photos_of_one_trigger_are_one_view(spot_model, tmp_path, blur_px, sharpest):
    for index, eye in enumerate(EYES):
        close = cv2.dilate(view_from(eye, zoom=2)[..., 2], np.ones((13, 13))) > 200
        close = np.where(close[..., None], (0, 0, 255), 100).astype(np.uint8)
        shots = {"W": (view_from(eye), 27), "Z": (cv2.GaussianBlur(close, (0, 0), blur_px), 54)}
        for late, (lens, (pixels, length)) in enumerate((shots | {"T": shots["W"]}).items()):
            path = tmp_path / f"card/DJI_202701150800{index}{late}_000{index}_{lens}.JPG"
            write_photo(path, eye, dji_xmp(eye), 10 * index, pixels, details={41989: length})
    result, (alert,) = inspected(tmp_path / "card", spot_model, tmp_path / "out")
    assert alert["properties"]["views"] == 3 and alert["properties"]["source"].endswith(sharpest)
    assert point_of(alert)[:2] == pytest.approx(DEFECT[:2], abs=0.2)
    assert [len(line["detections"]) for line in lines_in(tmp_path / "out")] == [1] * 6
    assert result.output.startswith("found 6 photos from DJI M3E") and "3 triggers" in result.output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_mrk_file_gives_its_folders_photos_their_rtk_positions(tmp_path, encoding):
    lines = []
    for index, eye in enumerate(EYES, start=1):
        drifted = np.add(eye, (2, 1, 0) if index < 3 else (90, 0, 0)).tolist()
        write_photo(tmp_path / f"100_0007_000{index}.JPG", drifted, dji_xmp(eye), 0, view_from(eye))
        latitude, longitude, height = place_of(np.add(eye, (0.03, -0.1, 0.2)))
        lines.append(
            f"{index}\t460818.5\t[2453]\t   100,N\t   -30,E\t   200,V\t{latitude:.8f},Lat\t"
            f"{longitude:.8f},Lon\t{height:.3f},Ellh\t0.014000, 0.013000, 0.029000\t50,Q\r\n"
        )
    (tmp_path / "100_0007_Timestamp.MRK").write_bytes(f"{''.join(lines)}4\t4608".encode(encoding))
    (tmp_path / "other.MRK").write_text("nothing")
    source = open_source(tmp_path, {}, "auto")
    *marked, of_another_place = source.events
    for photo, eye in zip(marked, EYES, strict=False):
        assert photo.pose.place[:2] == pytest.approx(place_of(eye)[:2], abs=3e-8)
        assert photo.pose.place.height == pytest.approx(625, abs=0.002)
        assert (photo.datum, photo.pose.sigma_m) == ("ellipsoid", (0.02, 0.04))
    assert of_another_place.pose.sigma_m is None and "other.MRK has no line" in source.notes[0]
