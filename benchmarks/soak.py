"""The long runs: many kills, and an hour of overload. Each ends with an error if it fails."""

import json
import random
import shutil
import sqlite3
import subprocess
import tempfile
import time
from collections import deque
from contextlib import closing
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
import typer
from laps import lap_shift_s, moved
from std_msgs.msg import Header

from defect_perception.cli.console import note, print_table
from defect_perception.geometry.poses import BodyAttitude
from defect_perception.nodes.messages import (
    camera_info_message,
    compressed_message,
    reading_message,
    time_message,
)
from defect_perception.nodes.trials.harness import local_harness
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.recording import render_frames
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.sensors import Sensors
from defect_perception.sources.messages import stamp_of

app = typer.Typer(add_completion=False)

TOWERS = 100


class Aircraft:
    """Flies one simulated pass at each tower of a line, and then the line again."""

    def __init__(self, harness, towers=TOWERS):
        flight = Flight(Scene(0, 1))
        self.harness, self.camera, sensors = harness, flight.camera, Sensors(flight, "rtk")
        frames = [(sensors.frame_stamp(shot.time), jpeg) for shot, jpeg in render_frames(flight)]
        self.start, self.period = frames[0][0], len(frames) / 10
        self.readings = [r for r in sensors.readings if 0 <= r.stamp - self.start < self.period]
        self.frames = cycle([(stamp, compressed_message(jpeg, Header())) for stamp, jpeg in frames])
        self.towers, self.lap, self.waiting, self.sent_at = towers, -1, deque(), {}

    def send_frame(self):
        stamp, message = next(self.frames)
        if stamp == self.start:
            self.lap, self.waiting = (
                self.lap + 1,
                deque(r for r in self.readings if not isinstance(r, BodyAttitude)),
            )
        shift, publishers = lap_shift_s(self.lap, self.period), self.harness.publishers
        while self.waiting and self.waiting[0].stamp <= stamp + 0.1:
            reading = moved(self.waiting.popleft(), shift, self.lap % self.towers)
            topic, pose = reading_message(reading, "")
            publishers[topic].publish(pose)
        message.header.stamp = time_message(stamp + shift)
        publishers["camera_info"].publish(camera_info_message(self.camera, message.header))
        self.sent_at[stamp_of(message)] = time.time()
        publishers["image/compressed"].publish(message)

    def fly(self, seconds, rate_hz):
        """Returns each answer's delay."""
        started, self.sent_at = time.monotonic(), {}
        for index in range(round(seconds * rate_hz)):
            self.send_frame()
            self.harness.wait(max(1e-4, started + (index + 1) / rate_hz - time.monotonic()))
        answers, self.harness.answers[:] = list(self.harness.answers), []
        return [at - self.sent_at[stamp_of(x)] for at, x in answers if stamp_of(x) in self.sent_at]


@app.command()
def kills(count: int = 200, seed: int = 0):
    """SIGKILL at random moments, one in five of them during the start."""
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as scratch, local_harness() as harness:
        aircraft, parameters = Aircraft(harness), {"record_dir": scratch}
        shared = shutil.disk_usage("/dev/shm").used
        for _ in range(count):
            if rng.random() < 0.2:
                node = harness.start("perception", parameters, subprocess.DEVNULL)
                harness.wait(rng.uniform(0, 1.5))
            else:
                node = harness.start_perception(parameters, subprocess.DEVNULL)
                aircraft.fly(rng.uniform(0.1, 2.5), 25)
            node.kill()
            harness.stop(node)
        harness.stop(harness.start_perception(parameters))
        leaked_mb = round((shutil.disk_usage("/dev/shm").used - shared) / 1e6)
        stored, records = [], list(Path(scratch).rglob("inspection.sqlite"))
        for path in records:
            with closing(sqlite3.connect(path)) as db:
                assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
                stored += [
                    json.loads(row[0]) for row in db.execute("SELECT feature FROM revisions")
                ]
        told, kept = (
            {(f["properties"]["inspection"], f["id"], f["properties"]["revision"]) for f in x}
            for x in (harness.alerts, stored)
        )
    print_table(
        ("kills", "revisions published", "of those lost", "records", "MB more in /dev/shm"),
        [(count, len(told), len(told - kept), len(records), leaked_mb)],
    )
    assert told and told <= kept and len(records) == 1 and leaked_mb < 100


@app.command()
def overload(minutes: float = 60, towers: int = TOWERS):
    """1080p JPEGs at twice the rate that the node answers, with all defaults."""
    with tempfile.TemporaryDirectory() as scratch, local_harness() as harness:
        aircraft = Aircraft(harness, towers)
        node = psutil.Process(harness.start_perception({"record_dir": scratch}).pid)
        # The best of several rates, as a faster camera takes more of the same cores.
        rate_hz, rows = 2 * max(len(aircraft.fly(5, hz)) / 5 for hz in (30, 60, 90, 120)), []
        for _ in range(6):
            delays = 1000 * np.hstack([aircraft.fly(minutes, rate_hz) for _ in range(10)])
            alerts, memory = harness.active_alerts, node.memory_info()
            # Less the pages of files, which the kernel takes back, and which could hide a leak.
            own_mb = (memory.rss - memory.shared) / 1e6
            located = sum(bool(alert["geometry"]) for alert in alerts)
            figures = len(delays) / minutes / 10, *np.percentile(delays, (50, 99, 100)), own_mb
            rows.append((*map(round, figures), len(alerts), located))
            note(str(rows[-1]))
    delay_columns = "median ms", "99th ms", "worst ms"
    print_table((f"answered of {rate_hz:.0f} Hz", *delay_columns, "MB", "alerts", "located"), rows)
    _, _, slow_ms, _, mb, _, _ = zip(*rows, strict=True)
    defects = len(Scene(0, 1).defects()) * min(towers, aircraft.lap + 1)
    note(f"{len(alerts)} alerts for {defects} defects, in {aircraft.lap + 1} passes")
    assert len(alerts) <= 1.02 * defects
    assert mb[-1] < 1.1 * mb[0] and max(slow_ms) < 500 and located > 0.9 * len(alerts)


if __name__ == "__main__":
    app()
