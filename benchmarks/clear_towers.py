"""How often a simulated tower is called clear, rightly and wrongly. See docs/results.md."""

import csv
import subprocess
import tempfile
from collections import Counter, defaultdict, deque
from contextlib import closing
from pathlib import Path

import numpy as np
import typer

from defect_perception.cli.console import note, print_table
from defect_perception.discs import DiscState
from defect_perception.frame import Frame
from defect_perception.geometry.poses import CameraPose
from defect_perception.pictures import ArrayPicture
from defect_perception.pipeline.pipeline import Photo, Pipeline
from defect_perception.records.database import RECORD_FILE, Record
from defect_perception.records.recorder import Recorder
from defect_perception.reports.findings import findings_of
from defect_perception.reports.statuses import tower_statuses
from defect_perception.settings import Settings
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.labels import RayCaster
from defect_perception.simulation.orbit import Orbit
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.sensors import Sensors
from defect_perception.simulation.unrendered_strings import NoisyReader

KINDS = ("orbit", "part of an orbit", "one pass", "hidden string", "photos, some skipped")
SOUND = "sound orbit"
app = typer.Typer(add_completion=False)


@app.command()
def unrendered(first_seed: int = 4000, towers: int = 100, sound: int = 40):
    """Noisy true readings. Each has a listed neighbour on a parallel line, which is never read."""
    counts = defaultdict(Counter)
    kinds = [KINDS[index % len(KINDS)] for index in range(towers)] + [SOUND] * sound
    for seed, kind in enumerate(kinds, first_seed):
        with tempfile.TemporaryDirectory() as scratch:
            own, parallel = fly(seed, kind, Path(scratch))
        counts[kind].update([own.status, *["neighbour clear"] * (parallel.status == "clear")])
        if (own.status == "clear") != (kind == SOUND):
            note(f"seed {seed}, {kind}: {own.status} {own.reason} {own.defects}")
    columns = ("defects", "seen_poorly", "clear", "neighbour clear")
    print_table(("simulated", *columns), [(x, *(n[c] for c in columns)) for x, n in counts.items()])


@app.command()
def rendered(first_seed: int = 8000, towers: int = 10, gps: str = "rtk"):
    """Sound towers, through `simulate --orbit --no-defects` and a plain `inspect`."""
    rows = []
    for seed in range(first_seed, first_seed + towers):
        with tempfile.TemporaryDirectory() as scratch:
            sim, out = Path(scratch, "sim"), Path(scratch, "out")
            for command in (
                ["simulate", "--orbit", "--no-defects", "--seed", seed, "--gps", gps, "--out", sim],
                ["inspect", sim / "flight", "--assets", sim / "towers.csv", "--out", out],
            ):
                subprocess.run(
                    ["defect-perception", *map(str, command)], check=True, capture_output=True
                )
            with (out / "coverage.csv").open(encoding="utf-8-sig") as file:
                (row,) = csv.DictReader(file)
        rows.append((seed, row["status"], row["strings_read"], row["reason"]))
        note(str(rows[-1]))
    print_table(("seed", "status", "strings read", "reason"), rows)


def fly(seed, kind, folder):
    """Returns the statuses of the tower and of its neighbour."""
    rng, scene = np.random.default_rng(seed), Scene(seed, 1, has_defects=False)
    flight = Flight(scene) if kind == "one pass" else Orbit(scene)
    sites = scene.bases[0], scene.bases[0] + scene.line_axes[:, 1] * rng.uniform(20, 25)
    places = (scene.world.place_of(site) for site in sites)
    rows = "".join(f"T{n},{at.latitude:.8f},{at.longitude:.8f}\n" for n, at in enumerate(places))
    (folder / "towers.csv").write_text("name,latitude,longitude\n" + rows)
    pipeline = Pipeline(Settings(depth="off", assets=str(folder / "towers.csv")), lambda _: None)
    recorder = Recorder(folder, pipeline, str(seed), "bag")

    # One missing disc alone, so that no other defect can give the tower away.
    part, caster = scene.towers[0].part, RayCaster(scene.towers[0].part.mesh)
    objects = [x for x in part.objects if x.discs]
    kept = None if kind == SOUND else with_a_gap(objects.pop(rng.integers(len(objects))), rng)
    objects = [*objects, kept] if kept else objects

    shots, reader = (
        flight.shots()[::2],
        NoisyReader(seed, caster, flight.camera, pipeline.models.policies),
    )
    shots = (
        shots[: round(len(shots) * rng.uniform(0.1, 0.8))] if kind == "part of an orbit" else shots
    )
    shots, skipped = shots[:: 12 if "photos" in kind else 1], []
    sensors = Sensors(flight, ("rtk", "plain")[seed % 2])
    readings, glimpsed = deque([flight.camera, *sensors.readings]), rng.uniform(0, flight.duration)
    blank = ArrayPicture(np.zeros((*flight.camera.size[::-1], 3), np.uint8))
    for shot in shots:
        is_hidden = kind == "hidden string" and abs(shot.time - glimpsed) > rng.uniform(0, 2)
        analysis = reader.analyse(shot, [x for x in objects if not (is_hidden and x is kept)])
        frame = Frame(blank, f"#{shot.time}", sensors.frame_stamp(shot.time))
        if "photos" in kind:
            pose = CameraPose(
                scene.world.place_of(shot.position), shot.rotation, np.zeros(3), block=1
            )
            frame = Photo(blank, frame.source, frame.stamp, camera=flight.camera, pose=pose)
            if analysis.found.having(pipeline.models.policies.defects).any():
                skipped.append((frame.source, pose.place[:2]))
                continue
        while readings and readings[0].stamp < frame.stamp + 0.3:
            pipeline.add_reading(readings.popleft())
        recorder.store_soon([x.without_picture() for x in pipeline.process(frame, analysis).alerts])
    recorder.store([x.without_picture() for x in pipeline.conclude(end_tracks=True)])
    recorder.finish(True, len(skipped), skipped_photos=skipped)
    with closing(Record(folder / RECORD_FILE)) as record:
        return tower_statuses(findings_of(record))


def with_a_gap(string, rng):
    states = [DiscState.SOUND] * len(string.discs.states)
    states[rng.integers(len(states))] = DiscState.MISSING
    return string._replace(discs=string.discs._replace(states=tuple(states), material="glass"))


if __name__ == "__main__":
    app()
