"""`inspect`, as a user calls it."""

import json
import os
from contextlib import closing

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import Reader, Writer

from defect_perception.records.database import Record
from defect_perception.sources.photos import photo_source
from dji_photos import DEFECT, write_dji_photo
from support import (
    SITE,
    SIZE,
    features_in,
    lines_in,
    point_of,
    run,
    spot_image,
)


@pytest.mark.parametrize("model", ["FC550", "FC7203"])
def test_photos_are_triangulated_in_both_of_djis_conventions(spot_model, tmp_path, model):
    for index, (east, heading) in enumerate([(-6, 30), (2, -5), (11, -25)]):
        yaws = (heading, heading + 100) if model == "FC550" else (-1, heading + 1)
        write_dji_photo(tmp_path / f"{index}.JPG", (east, 0, 25), heading, model, *yaws)
    assert (
        run("inspect", tmp_path, "--out", tmp_path / "out", "--model", spot_model).returncode == 0
    )
    (alert,) = features_in(tmp_path / "out/alerts.geojson")
    assert point_of(alert, SITE)[:2] == pytest.approx(DEFECT[:2], abs=0.15)
    assert len(alert["geometry"]["coordinates"]) == 2  # The tags' height has no known datum.
    assert alert["properties"]["above_takeoff_m"] == pytest.approx(20, abs=0.15)
    assert alert["properties"]["views"] == 3 and alert["properties"]["error_m"] > 3


def test_an_ambiguous_yaw_gives_no_position_until_the_user_decides(spot_model, tmp_path):
    for index, (east, heading) in enumerate([(-6, 30), (11, -25)]):
        write_dji_photo(tmp_path / f"{index}.jpg", (east, 0, 25), heading, "FC9999", 0, heading)
    command = "inspect", tmp_path, "--out", tmp_path / "out", "--model", spot_model
    assert "set photo_yaw" in run(*command).stderr
    assert [a["geometry"] for a in features_in(tmp_path / "out/alerts.geojson")] == [None, None]
    run(*command, "--photo-yaw", "nose")
    (alert,) = features_in(tmp_path / "out/alerts.geojson")
    assert point_of(alert)[:2] == pytest.approx(DEFECT[:2], abs=0.15)
    assert len(features_in(tmp_path / "out/earlier-1/alerts.geojson")) == 2


@pytest.mark.parametrize(
    ("photo", "place", "heading", "pitch", "focal"),
    [
        ("towers/JPEGImages/0056.jpg", (38.965367, 117.348170, 46.7), 20.8, -36.6, 932),
        ("flights/tower-orbit/DJI_0033.JPG", (55.872592, 48.783912, 15.9), -21.1, -12.9, 2773),
        ("flights/nadir/DJI_0018.JPG", (46.842607, -91.994560, 39.8), 45.0, -89.9, 1156),
    ],
)
def test_real_tags(data, photo, place, heading, pitch, focal):
    (found,) = photo_source(data / photo, "auto").events
    east, north, up = found.pose.rotation[:, 2]
    assert found.pose.place == pytest.approx(place, abs=1e-6)
    assert np.degrees([np.arctan2(east, north), np.arcsin(up)]) == pytest.approx([heading, pitch])
    assert found.camera.matrix[0, 0] == pytest.approx(focal, abs=1)


def test_a_bad_photo_never_stops_a_folder(spot_model, tmp_path):
    card = tmp_path / "card"
    (card / "sub").mkdir(parents=True)
    jpeg = cv2.imencode(".jpg", spot_image((100, 100)))[1].tobytes()
    files = {
        "a empty.jpg": b"",
        "b cut.jpg": jpeg[:900],
        "c [bold]text.jpg": b"not a photo",
        "._d.jpg": b"left by a Mac",
        "notes.txt": b"",
        "sub/Мачта.JPG": jpeg,
        os.fsdecode(b"sub/\xe9.png"): cv2.imencode(".png", spot_image((400, 300)))[1].tobytes(),
    }
    for name, content in files.items():
        (card / name).write_bytes(content)
    result = run("inspect", card, "--out", tmp_path / "out", "--model", spot_model, "--zoom", "off")
    assert result.returncode == 3 and "Traceback" not in result.stderr
    assert all(f"skipped {name}: " in result.stderr for name in list(files)[:3])
    first, _ = lines_in(tmp_path / "out")
    (found,) = first["detections"]
    assert (first["source"], found["label"], found["score"]) == ("sub/Мачта.JPG", "flashover", 0.9)
    assert found["box"] == pytest.approx([90, 90, 110, 110], abs=0.5)
    assert [a["geometry"] for a in features_in(tmp_path / "out/alerts.geojson")] == [None, None]


def test_a_defect_in_a_video_is_alerted_once(spot_model, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "flight.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, SIZE)
    for index in range(40):
        video.write(spot_image((100 + 8 * index, 200)))
    video.release()
    result = run("inspect", tmp_path / "flight.mp4", "--out", tmp_path, "--model", spot_model)
    assert result.returncode == 0 and len(lines_in(tmp_path)) == 40
    (alert,) = features_in(tmp_path / "alerts.geojson")
    assert alert["geometry"] is None and "first_seen" not in alert["properties"]


def test_a_bag_with_two_cameras_asks_which(simulated, spot_model, tmp_path):
    with (
        closing(Reader(simulated / "flight")) as reader,
        Writer(tmp_path / "bag", version=8) as writer,
    ):
        reader.open()
        (camera,) = [each for each in reader.connections if "image" in each.topic]
        _, time, data = next(reader.messages([camera]))
        for side in ("left", "right"):
            definition = {"msgdef": camera.msgdef.data, "rihs01": camera.digest}
            writer.write(
                writer.add_connection(f"/{side}/image", camera.msgtype, **definition), time, data
            )
        (info,) = [each for each in reader.connections if "info" in each.topic]
        definition = {"msgdef": info.msgdef.data, "rihs01": info.digest}
        writer.write(
            writer.add_connection("/right/camera_info", info.msgtype, **definition),
            *next(reader.messages([info]))[1:],
        )
    command = "inspect", tmp_path / "bag", "--out", tmp_path / "out", "--model", spot_model
    assert "/left/image" in run(*command).stderr
    assert "another camera's" in run(*command, "--topic", "image=/left/image").stderr
    assert run(*command, "--topic", "image=/right/image").returncode == 0
    assert [line["source"] for line in lines_in(tmp_path / "out")] == ["/right/image#0"]
    left = "--topic", "image=/left/image", "--topic", "camera_info=/right/camera_info"
    assert run(*command, *left).returncode == 0
    records = (Record(tmp_path / "out" / name / "inspection.sqlite") for name in ("", "earlier-1"))
    assert len({record.one_about("id") for record in records}) == 2


@pytest.mark.parametrize("bag", ["talker-mcap", "talker-sqlite3"])
def test_a_bag_without_a_camera_lists_what_it_has(data, tmp_path, bag):
    result = run("inspect", data / "bags" / bag, "--out", tmp_path / "out")
    assert (
        result.returncode == 1 and "no camera topic" in result.stderr and "/topic" in result.stderr
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "missing does not exist"),
        (["."], "holds no photos"),
        (["notes.txt"], "not a photo, a rosbag2 or a video"),
        ([".", "--threads", "-2"], "bad parameter threads"),
        ([".", "--params", "notes.txt"], "ros__parameters"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(tmp_path, arguments, cause):
    (tmp_path / "notes.txt").write_text("hello")
    result = run("inspect", *arguments, "--out", "out", cwd=tmp_path)
    assert result.returncode == 1 and cause in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_missing_discs_of_a_real_tower_are_alerted(data, tmp_path):
    assert run("inspect", data / "flights/tower-orbit", "--out", tmp_path).returncode == 0
    coco = json.loads((data / "flights/tower-orbit.json").read_text())
    names = {image["id"]: os.path.basename(image["file_name"]) for image in coco["images"]}
    shown = []
    for alert in (each["properties"] for each in features_in(tmp_path / "alerts.geojson")):
        x, y = np.reshape(alert["box"], (2, 2)).mean(axis=0)
        for gap in coco["annotations"]:
            left, top, width, height = gap["bbox"]
            is_on_it = left <= x <= left + width and top <= y <= top + height
            if is_on_it and names[gap["image_id"]] == alert["source"]:
                shown.append((gap["disc"], alert["damage"]))
    assert sorted(shown) == [(disc, "missing_disc") for disc in "ABC"]
    assert len(features_in(tmp_path / "alerts.geojson")) <= 4
    assert len((tmp_path / "strings.csv").read_text().splitlines()) == 1 + 6
