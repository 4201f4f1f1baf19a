"""Ours and the peers in turns, on the same frames. docs/performance.md gives the method."""

import json
import shutil
import subprocess
import tempfile
from contextlib import closing
from itertools import cycle
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from laps import lap_shift_s, moved

from common import peer_command, save_jpeg, timed
from defect_perception.cli.console import note, print_table
from defect_perception.nodes.trials.bench import Load, measure_node
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.recording import render_frames
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.sensors import Sensors
from defect_perception.sources.bag_writer import BagWriter

HD, STILL = (1920, 1080), (5472, 3648)
PLAIN = ["--zoom", "off", "--depth", "off"]
TOPICS = [(HD, "bgr8"), (HD, "nv12"), (HD, "jpeg"), ((640, 480), "bgr8"), ((3840, 2160), "bgr8")]


def main(
    photos: Annotated[Path, typer.Argument(help="A folder of large photos of towers.")],
    only: Annotated[list[str] | None, typer.Option(help="photos, node, bag or growth.")] = None,
    rounds: int = 3,
):
    originals = [cv2.imread(str(p)) for p in sorted(photos.iterdir()) if p.suffix.lower() == ".jpg"]
    peer = peer_command()
    prepared = subprocess.run([*peer, "prepare"], check=True, capture_output=True, text=True)
    note(f"the peer's fastest models: {json.loads(prepared.stdout.splitlines()[-1])}")
    for part in (photos_part, node_part, bag_part, growth_part):
        if not only or part.__name__.removesuffix("_part") in only:
            with tempfile.TemporaryDirectory() as scratch:
                part(originals, peer, Path(scratch), rounds)


def scaled(originals, size):
    return [cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in originals]


def folder_of(path, frames, count):
    firsts = [save_jpeg(path.parent / f"{path.name}-{i}.jpg", x, 90) for i, x in enumerate(frames)]
    path.mkdir()
    for index, first in zip(range(count), cycle(firsts)):
        (path / f"{index:05}.jpg").hardlink_to(first)
    return path


def video_of(path, frames, count):
    video = cv2.VideoWriter(f"{path}.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 30, HD)
    for index in range(count):
        video.write(np.roll(frames[0], 4 * index, axis=1))
    video.release()
    return f"{path}.mp4"


def inspect(path, out, *options):
    shutil.rmtree(out, ignore_errors=True)
    return timed("defect-perception", "inspect", path, "--out", out, *options)


def photos_part(originals, peer, scratch, rounds):
    """The cost of each further frame: a long run less a short one, which takes out the start."""
    rows = []
    for name, size, make, counts, options, theirs, own_rounds in (
        ("1080p JPEGs", HD, folder_of, (10, 210), PLAIN, "folder", rounds),
        ("640x480 JPEGs", (640, 480), folder_of, (10, 210), PLAIN, "folder", 1),
        ("4K JPEGs", (3840, 2160), folder_of, (10, 80), PLAIN, "folder", 1),
        ("1080p video", HD, video_of, (10, 210), PLAIN, "folder", 1),
        ("20 MP JPEGs, zoom against SAHI", STILL, folder_of, (2, 16), [], "sliced", 1),
    ):
        frames, costs = scaled(originals, size), []
        their_counts = (1, 4) if theirs == "sliced" else counts
        inputs = {n: make(scratch / f"{name}-{n}", frames, n) for n in {*counts, *their_counts}}
        inspect(inputs[counts[0]], scratch / "out", *options)  # Warms the disk's cache.
        for _ in range(own_rounds):
            ours = [inspect(inputs[n], scratch / "out", *options) for n in counts]
            other = [timed(*peer, theirs, inputs[n], scratch / "peer") for n in their_counts]
            costs.append(
                [
                    (1000 * (long[0] - short[0]) / (many - few), long[1])
                    for (short, long), (few, many) in ((ours, counts), (other, their_counts))
                ]
            )
        (ms, mb), (peer_ms, peer_mb) = np.median(costs, axis=0)
        rows.append(
            (name, f"{ms:.1f}", f"{peer_ms:.1f}", f"{peer_ms / ms:.1f}", f"{mb:.0f}, {peer_mb:.0f}")
        )
    print_table(("each further frame", "ours, ms", "peer, ms", "ratio", "MB"), rows)


def node_part(originals, peer, _, rounds):
    """At a rate with which both keep up, so that neither's delay is its queue."""
    rows = []
    for size, encoding in TOPICS:
        still = scaled(originals[:1], size)[0]
        frames = [np.roll(still, 4 * step, axis=1) for step in (*range(5), *range(5, 0, -1))]
        load = Load(frames, encoding, 10.0, 10.0, False)
        runs = [
            [measure_node({}, load), measure_node({}, load, [*peer, "node"])] for _ in range(rounds)
        ]
        figures = [
            (
                *np.percentile([ms for run in side for ms in run.latencies_ms], (50, 99)),
                max(run.memory_mb for run in side),
                np.median([run.start_s for run in side]),
            )
            for side in zip(*runs, strict=True)
        ]
        cells = [f"{ours:.1f} / {theirs:.1f}" for ours, theirs in zip(*figures, strict=True)]
        rows.append(
            ("{}x{} {}".format(*size, encoding), *cells, f"{figures[1][0] / figures[0][0]:.1f}")
        )
    print_table(("ours / peer", "median ms", "99th ms", "MB", "start s", "ratio"), rows)


def looped_bag(path, minutes):
    """A simulated pass, at tower after tower. `minutes` counts only the passes."""
    flight = Flight(Scene(0, 1))
    frames, sensors = list(render_frames(flight)), Sensors(flight, "rtk")
    start, period = sensors.frame_stamp(frames[0][0].time), len(frames) / 10
    readings = [each for each in sensors.readings if 0 <= each.stamp - start < period]
    events = [(sensors.frame_stamp(shot.time), jpeg) for shot, jpeg in frames]
    events = sorted(events + [(each.stamp, each) for each in readings], key=lambda e: e[0])
    with closing(BagWriter(path)) as bag:
        for lap in range(round(60 * minutes / period)):
            shift = lap_shift_s(lap, period)
            for stamp, event in events:
                if isinstance(event, bytes):
                    bag.write_frame(stamp + shift, stamp + shift, event, flight.camera)
                else:
                    bag.write_reading(stamp + shift, moved(event, shift, lap))
    return path


def bag_part(originals, peer, scratch, _):
    rows = []
    for minutes in (1, 10):
        seconds, mb = inspect(looped_bag(scratch / f"{minutes}", minutes), scratch / "out")
        alerts = json.loads((scratch / "out/alerts.geojson").read_text())["features"]
        located = f"{sum(bool(alert['geometry']) for alert in alerts)} of {len(alerts)}"
        pace = f"{60 * minutes / seconds:.1f}"
        rows.append((f"{minutes} min", f"{seconds:.0f}", pace, f"{mb:.0f}", located))
    print_table(("1080p bag, all defaults", "s", "times real time", "MB", "located"), rows)


def growth_part(originals, peer, scratch, _):
    frames, rows = scaled(originals, HD), []
    for count in (10, 1000, 10_000):
        seconds, mb = inspect(
            folder_of(scratch / f"{count}", frames, count), scratch / "out", *PLAIN
        )
        rows.append((count, f"{seconds:.1f}", f"{mb:.0f}"))
    print_table(("1080p JPEGs", "s", "MB"), rows)


if __name__ == "__main__":
    typer.run(main)
