"""Inputs as they come back from the field."""

import io
import os
import shutil
import signal
import sqlite3
import struct
import subprocess
import sys
import time
from contextlib import closing, suppress

import cv2
import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import IndexType
from mcap.writer import Writer as McapWriter
from PIL import Image
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer

from defect_perception.errors import InputError
from defect_perception.frame import Frame
from defect_perception.obstacles import Obstacle
from defect_perception.pictures import CompressedPicture
from defect_perception.sources.inputs import open_source
from defect_perception.sources.photo_tags import read_tags
from defect_perception.sources.source import Skipped
from dji_photos import write_dji_photo
from support import features_in, lines_in, place_of, run, spot_image

SPOT = spot_image((100, 200))
JPEG = cv2.imencode(".jpg", SPOT)[1].tobytes()


def centre_of(line):
    return np.reshape(line["detections"][0]["box"], (2, 2)).mean(axis=0).tolist()


def test_a_real_card_is_done_whole_and_what_is_not_is_named(spot_model, tmp_path):
    turned, exif = io.BytesIO(), Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(SPOT)[..., ::-1]).save(turned, "JPEG", exif=exif)
    huge = bytearray(cv2.imencode(".bmp", SPOT)[1].tobytes())
    huge[18:26] = struct.pack("<ii", 13_000, 13_000)
    good = {
        "DCIM/100/A.JPG": JPEG,
        "DCIM/101/A.JPG": JPEG,
        "DCIM/101/b.Jpeg": turned.getvalue(),
        "塔/deep.png": cv2.imencode(".png", SPOT.astype(np.uint16) * 257)[1].tobytes(),
    }
    bad = {"DCIM/101/raw.DNG": b"II*", "a.HIF": b"ftyp", "huge.bmp": bytes(huge), "vast.jpg": b""}
    bad["a.MP4"] = b""
    quiet = {
        "MISC/THM/100/A.jpg": JPEG,
        "DCIM/100/A.DNG": b"II*",
        "__MACOSX/a.jpg": b"",
        "DCIM/100/DJI_0001_S.MP4": b"",
    }
    grey = {"塔/grey.png": cv2.imencode(".png", SPOT[..., 0])[1].tobytes()}
    card = tmp_path / "card"
    for name, content in (good | bad | quiet | grey).items():
        (card / name).parent.mkdir(parents=True, exist_ok=True)
        (card / name).write_bytes(content)
    os.truncate(card / "vast.jpg", 5 * 10**9)
    os.mkfifo(card / "pipe.jpg")
    (card / "DCIM/loop").symlink_to(card)
    result = run("inspect", card, "--out", tmp_path / "out", "--model", spot_model)
    assert result.returncode == 3 and result.stderr.count("skipped ") == len(bad) + 1
    assert all(f"skipped {name}: " in result.stderr for name in bad)
    assert "left out 1 thumbnails" in result.stderr and "left out 1 recordings" in result.stderr
    report = (tmp_path / "out/report.html").read_text()
    assert all(f"<li>{name}: " in report for name in bad) and "left out 1 recordings" in report
    *lines, last = lines_in(tmp_path / "out")
    assert [line["source"] for line in (*lines, last)] == [*good, *grey]
    for line in lines:
        assert centre_of(line) == pytest.approx([100, 200], abs=1)


def test_running_again_resumes_and_notices_a_changed_photo(spot_model, tmp_path):
    (card := tmp_path / "card").mkdir()
    for index in range(600):
        (card / f"{index:03}.jpg").write_bytes(JPEG)
    out, command = (
        tmp_path / "out",
        ["inspect", card, "--out", tmp_path / "out", "--model", spot_model],
    )
    log = out / "detections.jsonl"
    with subprocess.Popen([sys.executable, "-m", "defect_perception", *command]) as first:
        while first.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.01)
        first.send_signal(signal.SIGINT)
    done = len(lines_in(out))
    (card / "000.jpg").write_bytes(cv2.imencode(".jpg", spot_image((300, 50)))[1].tobytes())
    result = run(*command)
    assert 0 < done - 1 <= int(result.stderr.split("resumed: ")[1].split()[0]) < 600
    lines = lines_in(out)
    assert len(lines) == 600 and centre_of(lines[0]) == pytest.approx([300, 50], abs=1)
    assert lines[1]["detections"] == lines[-1]["detections"]
    assert len(lines_in(out / "earlier-1")) == done and features_in(
        out / "earlier-1/alerts.geojson"
    )
    assert "resumed" not in run(*command, "--min-score", 0.1).stderr


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    path = tmp_path_factory.mktemp("tagged") / "a.jpg"
    write_dji_photo(path, (0, 0, 25), 20, "FC550", 20, 20)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'AbsoluteAltitude="+77.00"', b'GpsLatitude="+12.3456789"', "different positions"),
        (b'PitchDegree="-20.00"', b'PitchDegree="-999.0"', "impossible"),
        (b"Altitude", b"Anything", "lack a height"),
    ],
)
def test_tags_that_contradict_or_lack_give_no_pose(tagged, old, new, cause):
    assert cause in str(read_tags(CompressedPicture(tagged.replace(old, new), True), "auto").pose)


@given(st.lists(st.tuples(st.integers(20, 620), st.integers(0, 255)), min_size=1, max_size=6))
@pytest.mark.filterwarnings("ignore")
def test_no_damage_to_tags_gives_anything_but_tags_or_a_message(tagged, changes):
    data = bytearray(tagged)
    for at, value in changes:
        data[at] = value
    with suppress(InputError):
        pose = read_tags(CompressedPicture(bytes(data), True), "auto").pose
        assert isinstance(pose, Obstacle) or np.isfinite(pose.rotation).all()


def copy_bag(source, path, storage, compression=None, frames=range(30)):
    writer = Writer(path, version=8, storage_plugin=storage)
    if compression:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    with closing(Reader(source)) as reader, writer:
        reader.open()
        (camera,) = [each for each in reader.connections if "image" in each.topic]
        definition = {"msgdef": camera.msgdef.data, "rihs01": camera.digest}
        ours, overlay = (
            writer.add_connection(n, camera.msgtype, **definition)
            for n in (camera.topic, "/overlay/compressed")
        )
        for index, (_, stamp, data) in enumerate(reader.messages([camera])):
            if index in frames:
                writer.write(ours, stamp, data)
        writer.write(overlay, stamp, data)
    return next(file for file in path.iterdir() if file.name != "metadata.yaml")


def read(path):
    events = list(open_source(path, {}, "auto").events)
    stamps = [event.stamp for event in events if isinstance(event, Frame)]
    assert stamps == sorted(set(stamps))
    return len(stamps), [event.reason for event in events if isinstance(event, Skipped)]


@pytest.mark.parametrize("storage", StoragePlugin)
@pytest.mark.parametrize("compression", [None, CompressionMode.FILE, CompressionMode.MESSAGE])
def test_a_bag_is_read_whole_and_after_a_power_cut_up_to_the_cut(
    simulated, tmp_path, storage, compression
):
    file = copy_bag(simulated / "flight", bag := tmp_path / "bag", storage, compression)
    assert read(bag) == (30, [])
    (bag / "metadata.yaml").unlink()
    assert read(bag) == (30, [])
    os.truncate(file, file.stat().st_size * 2 // 3 + 11)
    frames, (reason,) = read(bag)
    assert 12 <= frames <= 21 and "cut off" in reason


@pytest.mark.parametrize("layout", [{"use_chunking": False}, {"index_types": IndexType.CHUNK}])
def test_a_bag_without_a_message_index_is_read_whole(simulated, tmp_path, layout):
    source = copy_bag(simulated / "flight", tmp_path / "bag", StoragePlugin.MCAP)
    with source.open("rb") as old, (tmp_path / "FAST.mcap").open("wb") as new:
        writer, messages = McapWriter(new, **layout), list(make_reader(old).iter_messages())
        writer.start("ros2")
        schema, channel, _ = messages[0]
        kind = writer.register_schema(schema.name, schema.encoding, schema.data)
        ours = writer.register_channel(channel.topic, "cdr", kind)
        for index, (_, own, message) in enumerate(messages):
            if own.topic == channel.topic:  # A recorder's threads overtake one another.
                writer.add_message(ours, index ^ 1, message.data, index)
        writer.finish()
    assert read(tmp_path / "FAST.mcap") == (30, [])
    assert read((tmp_path / "FAST.mcap").rename(tmp_path / "FAST.MCAP")) == (30, [])


def test_a_cut_off_photo_with_a_preview_and_a_thumbnail_is_refused():
    noise = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    photo, exif, file = Image.fromarray(noise), Image.Exif(), io.BytesIO()
    exif[0x927C] = JPEG  # A maker's note, with a picture's end marker in it.
    photo.save(file, "MPO", save_all=True, append_images=[photo.reduce(8)], exif=exif)
    assert CompressedPicture(file.getvalue(), True).header.format == "MPO"
    with pytest.raises(InputError, match="cut off"):
        CompressedPicture(file.getvalue()[: file.tell() // 2], True)


def test_a_video_that_lacks_its_last_seconds_says_so(tmp_path):
    path = tmp_path / "a.avi"
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for _ in range(600):
        video.write(SPOT[:48, :64])
    video.release()
    assert read(path) == (600, [])
    os.truncate(path, path.read_bytes().rindex(b"idx1") * 95 // 100)
    source = open_source(path, {}, "auto")
    assert 550 < len(list(source.events)) < 590 and "s of 60" in source.notes[0]
    os.truncate(path, path.stat().st_size // 2)
    assert "breaks off" in read(path)[1][0]


def test_the_end_of_a_bag_that_is_still_in_sqlites_log_is_read(simulated, tmp_path):
    file = copy_bag(simulated / "flight", tmp_path / "bag", StoragePlugin.SQLITE3)
    with closing(sqlite3.connect(file)) as db:
        rows = db.execute("SELECT * FROM messages").fetchall()
        db.executescript("DELETE FROM messages WHERE id > 5; PRAGMA journal_mode = WAL")
        with db:
            db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows[5:])
        shutil.copytree(tmp_path / "bag", tmp_path / "torn")
    assert read(tmp_path / "torn") == (30, [])


def test_a_split_bag_is_read_in_order_and_a_missing_part_is_named(simulated, tmp_path):
    (bag := tmp_path / "bag").mkdir()
    for index in (8, 9, 10):
        part = copy_bag(
            simulated / "flight", tmp_path / f"{index}", StoragePlugin.MCAP, frames=[index]
        )
        shutil.copy(part, bag / f"a_{index}.mcap")
    (bag / "a_10.mcap.zstd").write_bytes(zstandard.compress(b"half done"))
    assert read(bag) == (3, [])
    (bag / "metadata.yaml").write_text("relative_file_paths: [a_8.mcap, a_7.mcap]")
    assert read(bag) == (3, ["this part of the bag is missing"])


def test_a_bag_beside_a_card_neither_hides_it_nor_is_passed_over_in_silence(tmp_path):
    (tmp_path / "DCIM/100").mkdir(parents=True)
    (tmp_path / "DCIM/100/a.jpg").write_bytes(JPEG)
    (tmp_path / "flight_0.mcap").write_bytes(b"")
    source = open_source(tmp_path, {}, "auto")
    assert source.frame_count == 1 and "1 files of a bag" in source.notes[0]


def test_a_photo_without_a_pose_is_put_down_to_the_tower_where_it_was_taken(spot_model, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    write_dji_photo(photos / "a.jpg", (0, 0, 25), 20, "FC550", 20, 20)
    exif = Image.open(photos / "a.jpg").getexif()
    exif.get_ifd(0x8825)[2] = (0, 0, -3600 * (far := place_of((0, 900, 0)))[0])
    Image.fromarray(SPOT[..., ::-1]).save(photos / "b.jpg", exif=exif)
    rows = ("T1,{},{}".format(*place_of((0, 15, 0))), "T2,{},{}".format(*far))
    (towers := tmp_path / "towers.csv").write_text("\n".join(["name,lat,lon", *rows]))
    run("inspect", photos, "--out", tmp_path, "--model", spot_model, "--assets", towers)
    found = (each["properties"] for each in features_in(tmp_path / "alerts.geojson"))
    assert {x["source"]: x["tower"] for x in found} == {"a.jpg": "T1", "b.jpg": "T2"}


@pytest.mark.parametrize("is_a_folder", [False, True])
def test_a_damaged_cache_is_replaced_or_done_without(spot_model, tmp_path, is_a_folder):
    (photo := tmp_path / "photo.jpg").write_bytes(JPEG)
    (out := tmp_path / "out").mkdir()
    cache = out / ".progress.sqlite"
    cache.mkdir() if is_a_folder else cache.write_bytes(b"not a database" * 99)
    first, second = (run("inspect", photo, "--out", out, "--model", spot_model) for _ in range(2))
    assert first.returncode == second.returncode == 0
    assert ("resumed" in second.stderr) != is_a_folder


def test_ctrl_c_during_the_imports_gives_no_traceback():
    script = (
        "import runpy, sys\n"
        "class Interrupt:\n"
        "    def find_spec(self, name, *_):\n"
        "        if name == 'cv2': raise KeyboardInterrupt\n"
        "sys.meta_path.insert(0, Interrupt())\n"
        "runpy.run_module('defect_perception', run_name='__main__')"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")


def test_a_second_ctrl_c_ends_the_saving_without_a_traceback():
    script = (
        "import signal, defect_perception.cli.main as cli, defect_perception.__main__ as entry\n"
        "def command():\n"
        "    try: signal.raise_signal(signal.SIGINT)\n"
        "    finally: signal.raise_signal(signal.SIGINT)\n"
        "cli.run_command = command\n"
        "entry.main()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (-2, "")
