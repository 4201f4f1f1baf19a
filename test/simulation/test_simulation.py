import csv
import itertools
import json
from collections import Counter

import numpy as np
import pytest
from mcap_ros2.reader import read_ros2_messages

from cards import inspected
from defect_perception.pictures import as_jpeg
from defect_perception.simulation.dji_card import record_card, with_djis_camera
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.labels import RayCaster, true_box
from defect_perception.simulation.recording import record_flight
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.scoring import compare
from defect_perception.training.data.formats.folder import read_dataset
from support import features_in, point_of, run, spot_image

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(6))
def test_a_scene_has_what_the_manual_promises(seed):
    flight = Flight(Scene(seed, 4))
    defects = [defect for _, defect in flight.scene.defects()]
    assert len(defects) >= 12 and len({defect.label for defect in defects}) == 4
    gaps = [np.hypot(*(a.centre - b.centre)[:2]) for a, b in itertools.combinations(defects, 2)]
    assert pytest.approx(1.5) in gaps
    for shot in flight.shots():
        for defect in flight.scene.towers[shot.tower].defects:
            assert 8 <= np.linalg.norm(defect.centre - shot.position) <= 25


def test_pixels_boxes_and_depth_agree():
    flight = Flight(Scene(1, 2))
    renderer, shot = Renderer(flight), [s for s in flight.shots() if s.tower == 1][20]
    tower = flight.scene.towers[1]
    kite = next(defect for defect in tower.defects if defect.label == "foreign_object")
    box = true_box(kite, shot, flight.camera)
    x, y = box.reshape(2, 2).mean(axis=0).astype(int)
    depth = RayCaster(renderer.surroundings(1)).depth(shot, flight.camera, (480, 270))
    assert depth[y // 4, x // 4] == pytest.approx(
        (kite.centre - shot.position) @ shot.rotation[:, 2], abs=0.35
    )

    # Painting it black changes exactly the pixels in its box.
    plain, painted = Flight(Scene(1, 2)), Flight(Scene(1, 2))
    mesh = painted.scene.towers[1].part.mesh
    mesh.colours[np.isin(mesh.vertices, kite.outline).all(axis=1)] = 0
    before = Renderer(plain).render(shot).astype(int)
    rows, columns = np.nonzero(np.abs(Renderer(painted).render(shot) - before).max(axis=2) > 25)
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == pytest.approx(
        box, abs=4
    )


def test_another_library_reads_the_bag(simulated):
    (file,) = (simulated / "flight").glob("*.mcap")
    messages = list(read_ros2_messages(file))
    counts = Counter(message.channel.topic for message in messages)
    assert set(counts) == {"/image/compressed", "/camera_info", "/fix", "/imu", "/gimbal"}
    assert counts["/imu"] > counts["/gimbal"] > counts["/fix"] and counts["/camera_info"] > 80
    info = next(each.ros_msg for each in messages if each.channel.topic == "/camera_info")
    assert (info.width, info.height) == (1920, 1080) and info.d[0] < 0
    with (simulated / "towers.csv").open() as towers:
        assert [row["name"] for row in csv.DictReader(towers)] == ["T1", "T2"]


def test_inspect_places_the_defects_and_does_so_the_same_each_time(simulated, tmp_path):
    for name in ("first", "second"):
        assert run("inspect", simulated / "flight", "--out", tmp_path / name).returncode == 0
    first, second = (
        features_in(tmp_path / name / "alerts.geojson") for name in ("first", "second")
    )
    assert first == second
    outcome = compare(first, features_in(simulated / "truth.geojson"), "rtk")
    assert len(outcome.missed) + len(outcome.false) <= 1
    assert np.median([match.distance_m for match in outcome.matches]) < 0.5


def test_close_ups_show_strings_larger(tmp_path):
    lengths = []
    for zoom in (1, 3):
        out = tmp_path / str(zoom)
        assert run("simulate", "--photos", 1, "--zoom", zoom, "--out", out).returncode == 0
        (photo,) = read_dataset(out).split("train")
        lengths.append((photo.boxes[:, 3] - photo.boxes[:, 1]).max())
    assert 2 < lengths[1] / lengths[0] < 4


def test_training_photos_are_a_coco_set_with_depth(tmp_path):
    assert run("simulate", "--photos", 4, "--out", tmp_path).returncode == 0
    photos = read_dataset(tmp_path).split("train")
    assert len(photos) == 4 and all(photo.labels.count("insulator") >= 6 for photo in photos)
    assert 6 < np.load(tmp_path / "depth/000000.npy").min() < 25
    assert "not empty" in run("simulate", "--out", tmp_path).stderr
    assert len(json.loads((tmp_path / "train.json").read_text())["images"]) == 4


@pytest.mark.slow
def test_a_flight_written_as_a_dji_card_gives_the_same_alert_as_its_bag(spot_model, tmp_path):
    flight = Flight(Scene(5, 1))
    (_, defect), *_ = flight.scene.defects()

    def frames(own):
        for shot in own.shots()[12:38]:
            centre = shot.project(defect.centre[None], own.camera)[0]
            yield shot, spot_image(centre, own.camera.size)

    record_flight(flight, "rtk", ((shot, as_jpeg(x)) for shot, x in frames(flight)), tmp_path)
    record_card(in_4k := with_djis_camera(flight), "rtk", frames(in_4k), tmp_path)
    site = flight.scene.world.place_of(defect.centre)
    (of_bag,), (of_card,) = (
        inspected(tmp_path / name, spot_model, tmp_path / f"{name}-out")[1]
        for name in ("flight", "card")
    )
    for alert in (of_bag, of_card):
        east, north, up = point_of(alert, site)
        assert np.hypot(east, north) < min(alert["properties"]["error_m"], 1.0) and abs(up) < 0.5
        assert len(alert["geometry"]["coordinates"]) == 3
    assert np.linalg.norm(point_of(of_card, site) - point_of(of_bag, site)) < 0.4
    assert (of_bag["properties"]["views"], of_card["properties"]["views"]) == (26, 29)
