"""Photos of mottled ground with a raised board, whose geometry is made apart from the product's."""

import math
import os
import signal
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rich.progress import Progress
from scipy.spatial.transform import Rotation

from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.poses import CameraPose
from defect_perception.matching import group
from defect_perception.matching.matched_source import with_matched_poses
from defect_perception.matching.neighbours import MOST_IN_A_GROUP, groups_of
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pictures import ArrayPicture
from defect_perception.pipeline.pipeline import Photo
from defect_perception.settings import InspectSettings, parse_settings
from defect_perception.sources.photos import open_photo, photo_source
from defect_perception.sources.source import Skipped, Source
from support import FOCAL, SITE, SIZE, place_of, run

WORLD = WorldFrame(Geodetic(*SITE))
TARGET = np.array([1.0, 0.5, 8.0])
BEARINGS = (0, 20, 40, 60, 80)


def true_pose(bearing_deg):
    """On an arc around the target, looking at it from above."""
    angle = math.radians(bearing_deg)
    eye = np.array([-15 * math.sin(angle), -15 * math.cos(angle), 20 + 2 * math.sin(5 * angle)])
    forward = (TARGET - eye) / np.linalg.norm(TARGET - eye)
    right = np.cross(forward, (0, 0, 1))
    right /= np.linalg.norm(right)
    return eye, np.column_stack([right, np.cross(forward, right), forward])


def picture_of(eye, rotation, seed=0):
    rng, image = np.random.default_rng(seed), np.zeros(SIZE[::-1], np.uint8)
    for side_m, height, cells in ((120, 0, 110), (7, TARGET[2], 18)):
        texture = cv2.resize(
            rng.integers(256, size=(cells, cells), dtype=np.uint8), None, fx=4, fy=4
        )
        step = side_m / len(texture)
        corner = np.array([-side_m / 2, -side_m / 2, height]) - eye
        plane = np.column_stack([(step, 0, 0), (0, step, 0), corner])
        warp = Camera.pinhole(SIZE, FOCAL).matrix @ rotation.T @ plane
        cv2.warpPerspective(texture, warp, SIZE, image, borderMode=cv2.BORDER_TRANSPARENT)
    return image


def photos_in(folder, bearings=BEARINGS, east_m=0.0, compass_deg=0.0, are_related=True):
    """With tags that are 0.5 m and 2° off, and a focal length that is 4% short."""
    rng, photos = np.random.default_rng(1), []
    for number, bearing in enumerate(bearings):
        eye, rotation = true_pose(bearing)
        path = folder / f"{east_m:.0f}-{number}.png"
        cv2.imwrite(str(path), picture_of(eye, rotation, 0 if are_related else number))
        place = Geodetic(*place_of(eye + rng.normal((east_m, 0, 0), 0.5)))
        error = Rotation.from_euler("xyz", rng.normal((0, 0, compass_deg), (1, 1, 2)), degrees=True)
        photos.append(
            Photo(
                open_photo(path),
                path.name,
                camera=Camera.pinhole(SIZE, 0.96 * FOCAL),
                pose=CameraPose(place, error.as_matrix() @ rotation, np.zeros(3)),
                place=place._replace(height=0.0),
                height_m=place.height,
            )
        )
    return photos


def matching(folder, events, out=None, **settings):
    source, bar = Source([], None, iter(events)), Progress(disable=True)
    return with_matched_poses(source, folder, out or folder, InspectSettings(**settings), bar)


def matched(*arguments, **settings):
    return list(matching(*arguments, **settings).events)


def located(photos):
    """How far the rays to a point miss each other, in degrees, and the truth, in metres."""
    point, origins, rays = TARGET + np.array([2, -1, 0]), [], []
    for photo, bearing in zip(photos, BEARINGS, strict=True):
        eye, rotation = true_pose(bearing)
        seen = (point - eye) @ rotation
        pixel = FOCAL * seen[:2] / seen[2] + np.divide(SIZE, 2)
        origin, turn = photo.pose.in_world(WORLD)
        origins.append(origin)
        rays.append(turn @ photo.camera.rays(pixel[None], SIZE)[0])
    across = np.array([np.eye(3) - np.outer(ray, ray) for ray in rays])
    found = np.linalg.solve(across.sum(axis=0), np.einsum("nij,nj->i", across, origins))
    offsets = found - origins
    sines = np.linalg.norm(np.cross(offsets, rays), axis=1) / np.linalg.norm(offsets, axis=1)
    return math.degrees(sines.max()), np.linalg.norm(found - point)


def blocks(photos):
    return [photo.pose.block if isinstance(photo.pose, CameraPose) else None for photo in photos]


@pytest.fixture
def extractions(monkeypatch):
    """One entry for each photo whose features are taken."""
    calls, real = [], group.features_of
    monkeypatch.setattr(group, "features_of", lambda *given: calls.append(1) or real(*given))
    return calls


@pytest.mark.parametrize("compass_deg", [0, 180])
def test_rays_meet_whatever_the_compass_says(tmp_path, compass_deg):
    tagged = photos_in(tmp_path, compass_deg=compass_deg)
    source = matching(tmp_path, tagged)
    photos = list(source.events)
    miss_deg, error_m = located(photos)
    assert located(tagged)[0] > 1 and miss_deg < 0.1 and error_m < 2 * photos[0].pose.sigma_m[0]
    assert source.notes == ["matched 5 of 5 photos"]
    for photo in photos:
        assert photo.pose.block == 1 and photo.pose.angle_sigma < math.radians(0.5)
        assert photo.camera.matrix[0, 0] == pytest.approx(FOCAL, rel=0.015)
        assert 1.5 < photo.pose.sigma_m[0] < 2.5 and photo.pose.sigma_m[1] > 3


def test_tags_without_angles_get_them(tmp_path):
    tagged = [replace(each, pose=Obstacle(Reason.NO_POSE_TAGS)) for each in photos_in(tmp_path)]
    tagged[2] = replace(tagged[2], height_m=None, datum="unknown")
    photos = matched(tmp_path, tagged)
    miss_deg, error_m = located(photos)
    assert miss_deg < 0.1 and error_m < 2 * photos[0].pose.sigma_m[0]
    assert {photo.datum for photo in photos} == {"takeoff"}


def test_no_height_is_made_up(tmp_path, extractions):
    lacking = {"pose": Obstacle(Reason.NO_POSE_TAGS), "height_m": None}
    photos = matched(tmp_path, [replace(each, **lacking) for each in photos_in(tmp_path)])
    assert blocks(photos) == [None] * 5 and not extractions


def test_a_photo_that_contradicts_its_gps_keeps_its_tags(tmp_path):
    tagged = photos_in(tmp_path)
    tagged[2] = replace(tagged[2], pose=replace(tagged[2].pose, offset=np.array([15.0, 0, 0])))
    source = matching(tmp_path, tagged)
    photos = list(source.events)
    assert blocks(photos) == [1, 1, 0, 1, 1] and photos[2].pose is tagged[2].pose
    assert source.notes[0].startswith("matched 4 of 5 photos")


@pytest.mark.parametrize("changes", [{"are_related": False}, {"bearings": (0, 0, 0.5)}])
def test_unrelated_photos_and_a_hover_keep_their_tags(tmp_path, changes):
    tagged = photos_in(tmp_path, **changes)
    for photo, before in zip(matched(tmp_path, tagged), tagged, strict=True):
        assert photo.pose is before.pose and photo.camera is before.camera


def test_each_tower_is_a_block_in_any_order(tmp_path):
    towers = (photos_in(tmp_path, BEARINGS[:3], east_m) for east_m in (0, 300))
    tagged = [photo for pair in zip(*towers, strict=True) for photo in pair]
    photos = matched(tmp_path, tagged)
    assert [photo.source for photo in photos] == [photo.source for photo in tagged]
    assert blocks(photos) == [1, 2] * 3


def test_a_calibration_is_used_and_left_alone(tmp_path):
    matrix = Camera.pinhole(SIZE, FOCAL).matrix.ravel().tolist()
    (tmp_path / "lens.yaml").write_text(
        f"image_width: {SIZE[0]}\nimage_height: {SIZE[1]}\ncamera_matrix: {{data: {matrix}}}\n"
        "distortion_coefficients: {data: [0, 0, 0, 0, 0]}"
    )
    tagged = [replace(photo, camera=None) for photo in photos_in(tmp_path)]
    photos = matched(tmp_path, tagged, calibration_file=str(tmp_path / "lens.yaml"))
    assert all(photo.camera is None for photo in photos)
    assert located([replace(each, camera=Camera.pinhole(SIZE, FOCAL)) for each in photos])[0] < 0.1


def test_the_same_poses_with_any_threads_and_from_the_cache(tmp_path, extractions):
    tagged = photos_in(tmp_path, BEARINGS[:3])

    def poses(out, threads):
        (tmp_path / out).mkdir(exist_ok=True)
        photos = matched(tmp_path, tagged, tmp_path / out, threads=threads)
        assert blocks(photos) == [1] * 3
        return [(p.pose.place, p.pose.rotation.tolist(), p.camera.matrix.tolist()) for p in photos]

    assert poses("a", 1) == poses("b", 3) == poses("a", 2)
    assert len(extractions) == 6
    next((tmp_path / "a/.matched").iterdir()).write_text('[[0, 0, "cut')
    assert poses("a", 1) == poses("b", 1) and len(extractions) == 9
    tagged[0] = replace(tagged[0], version="edited")
    assert poses("a", 1) and len(extractions) == 12


def test_a_damaged_or_blank_photo_spoils_no_other(tmp_path):
    tagged = photos_in(tmp_path)
    (tmp_path / tagged[0].source).write_bytes(b"no picture")
    cv2.imwrite(str(tmp_path / tagged[4].source), np.zeros(SIZE[::-1], np.uint8))
    first, *rest = matched(tmp_path, tagged)
    assert isinstance(first, Skipped) and blocks(rest) == [1, 1, 1, 0]


def test_what_cannot_be_matched_is_not_held_back(tmp_path):
    picture = ArrayPicture(np.zeros((4, 4, 3), np.uint8))
    plain = [Photo(picture, "a"), Photo(picture, "b")]
    events = iter([*plain, photos_in(tmp_path, [0])[0], *[Frame(picture)] * 9])
    passed = matching(tmp_path, events).events
    assert next(passed) is plain[0] and events.__length_hint__() == 11
    assert next(passed) is plain[1] and next(passed).pose.block == 0
    assert events.__length_hint__() == 8


def test_it_can_be_switched_off(tmp_path, extractions):
    tagged = photos_in(tmp_path, BEARINGS[:3])
    assert blocks(matched(tmp_path, tagged, match_photos="off")) == [0] * 3 and not extractions
    for yaml_value, meaning in ((False, "off"), (True, "on")):
        assert parse_settings(InspectSettings, {"match_photos": yaml_value}).match_photos == meaning


def test_ctrl_c_does_not_wait_for_the_group(tmp_path, monkeypatch):
    calls, real = [], group.features_of

    def interrupted(*given):
        calls.append(1)
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGINT)
        return real(*given)

    monkeypatch.setattr(group, "features_of", interrupted)
    photo = photos_in(tmp_path, [0])[0]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    with pytest.raises(KeyboardInterrupt):
        matched(tmp_path, [photo] * 100, threads=1)
    signal.signal(signal.SIGINT, before)
    assert len(calls) < 100 and not (tmp_path / ".matched").exists()


def test_a_long_line_is_cut_between_its_towers():
    towers = np.repeat(np.arange(100), 30)
    along = 70.0 * towers + np.random.default_rng(0).uniform(-15, 15, len(towers))
    groups = groups_of(np.outer(along, (1, 0, 0)))
    assert sorted(np.concatenate(groups)) == list(range(3000))
    assert max(map(len, groups)) <= MOST_IN_A_GROUP
    assert sum(len(set(towers[each])) for each in groups) == 100


def test_the_real_tower(data, tmp_path):
    """Two pixels of one string's centre, from views that are 70° apart, as rays that meet."""
    folder = data / "flights/tower-orbit"
    photos = {p.source: p for p in matched(folder, photo_source(folder, "auto").events, tmp_path)}
    assert blocks(photos.values()) == [1] * 7
    world, origins, rays = WorldFrame(photos["DJI_0033.JPG"].pose.place), [], []
    for name, pixel in (("DJI_0033.JPG", (876, 1056)), ("DJI_0040.JPG", (2610, 1590))):
        origin, rotation = photos[name].pose.in_world(world)
        origins.append(origin)
        rays.append(rotation @ photos[name].camera.rays(np.array([pixel]), (4000, 2250))[0])
    normal = np.cross(*rays)
    assert abs(np.subtract(*origins) @ normal) / np.linalg.norm(normal) < 0.08


def test_inspect_matches_by_default(data, tmp_path, spot_model):
    options = "--out", tmp_path, "--model", spot_model, "--depth", "off", "--zoom", "off"
    result = run("inspect", data / "flights/nadir", *options)
    assert result.returncode == 0 and "matched 5 of 5 photos" in result.stderr


def test_a_real_pair_that_contradicts_its_tags_keeps_them(data, tmp_path):
    """They match well, but the move between them is not the one in their tags."""
    folder = data / "towers/JPEGImages"
    tagged = [next(photo_source(folder / name, "auto").events) for name in ("0060.jpg", "1897.jpg")]
    assert blocks(matched(folder, tagged, tmp_path)) == [0, 0]
