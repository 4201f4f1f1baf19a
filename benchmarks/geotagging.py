"""How well defects are placed on simulated flights. docs/results.md gives the method."""

import json
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from defect_perception.cli.console import note, print_table, progress_bar
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import PoseHistory
from defect_perception.inspection.geotagger import Geotagger
from defect_perception.settings import Settings
from defect_perception.simulation.flight import FRAME_RATE_HZ, Flight
from defect_perception.simulation.recording import record_flight, render_frames, truth_features
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.scoring import compare
from defect_perception.simulation.sensors import GPS, Sensors
from defect_perception.simulation.unrendered import fly_unrendered

TOWERS = 4
app = typer.Typer(add_completion=False)


@app.command()
def rendered(
    first_seed: int = 7100,
    flights: int = 10,
    model: str = "mobile-yolo",
    keep: Annotated[Path | None, typer.Option(help="Keep the bags here, and reuse them.")] = None,
):
    """Rendered flights through a plain `inspect`."""
    outcomes, overshoots = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(first_seed, first_seed + flights):
            flight, frames = Flight(Scene(seed, TOWERS)), []
            for gps in GPS:
                folder, out = (
                    (keep or Path(scratch)) / f"{seed}-{gps}",
                    Path(scratch, f"{seed}{gps}"),
                )
                if not folder.exists():
                    frames = frames or list(render_frames(flight))  # The same for either GPS.
                    record_flight(flight, gps, frames, folder)
                command = ["inspect", folder / "flight", "--out", out, "--model", model]
                subprocess.run(["defect-perception", *command], check=True, capture_output=True)
                alerts, truth = (
                    json.loads(path.read_text())["features"]
                    for path in (out / "alerts.geojson", folder / "truth.geojson")
                )
                outcome = compare(alerts, truth, gps)
                outcomes[gps].append(outcome)
                overshoots[gps] += ray_onto_terrain_errors(flight, gps, outcome.matches)
                missed, false = ([f["properties"]["label"] for f in part] for part in outcome[1:])
                note(f"seed {seed}, {gps}: {len(outcome.matches)} found, {missed=}, {false=}")
    peer = [f"{np.median(errors):.0f} m" for errors in overshoots.values()]
    report(outcomes, [("one ray onto the true terrain, median horizontal error", *peer)])


@app.command()
def live(first_seed: int = 7100, flights: int = 10, gps: str = "rtk"):
    """The same flights through the perception node, at their own pace."""
    from defect_perception.nodes.trials.bag_flight import play_bag
    from defect_perception.nodes.trials.harness import local_harness

    outcomes = []
    for seed in range(first_seed, first_seed + flights):
        flight = Flight(Scene(seed, TOWERS))
        with tempfile.TemporaryDirectory() as scratch, local_harness() as harness:
            record_flight(flight, gps, render_frames(flight), Path(scratch))
            node = harness.start_perception({"record_dir": scratch, "use_sim_time": True})
            started = time.monotonic()
            for steps, _ in enumerate(play_bag(harness, Path(scratch, "flight")), start=1):
                harness.wait(max(1e-4, started + steps / FRAME_RATE_HZ - time.monotonic()))
            pace = steps / FRAME_RATE_HZ / (time.monotonic() - started)
            harness.stop(node)
            outcomes.append(compare(harness.active_alerts, truth_features(flight.scene), gps))
        missed, false = ([f["properties"]["label"] for f in part] for part in outcomes[-1][1:])
        note(f"seed {seed}, at {pace:.2f} of its pace: {missed=}, {false=}")
    report({gps: outcomes}, [])


@app.command()
def unrendered(first_seed: int = 2000, flights: int = 200):
    """Flights with noisy true boxes: enough of them to test `error_m`."""
    outcomes = defaultdict(list)
    with progress_bar() as bar:
        for seed in bar.track(range(first_seed, first_seed + flights)):
            flight = Flight(Scene(seed, TOWERS))
            for gps in GPS:
                geotagger = Geotagger(Settings())
                fly_unrendered(flight, Sensors(flight, gps), geotagger)
                alerts = [alert.feature() for alert in geotagger.alerting.active]
                outcomes[gps].append(compare(alerts, truth_features(flight.scene), gps))
    report(outcomes, [])


def ray_onto_terrain_errors(flight, gps, matches):
    """The peers' method, on each alert's best frame. Missing the ground is infinitely off."""
    sensors, poses, shots = Sensors(flight, gps), PoseHistory(Settings()), flight.shots()
    for reading in sensors.readings:
        poses.add(reading)
    world, errors = flight.scene.world, []
    for match in matches:
        about = match.alert["properties"]
        pose = poses.at(sensors.frame_stamp(shots[int(about["source"].split("#")[1])].time))
        centre = np.reshape(about["box"], (2, 2)).mean(axis=0, keepdims=True)
        ray = pose.rotation @ flight.camera.rays(centre, flight.camera.size)[0]
        points = world.position_of(pose.place) + np.arange(0, 3000, 0.25)[:, None] * ray
        underground = points[points[:, 2] <= flight.scene.terrain.height(points)]
        longitude, latitude, height = match.truth["geometry"]["coordinates"]
        truth = world.position_of(Geodetic(latitude, longitude, height))
        errors.append(np.hypot(*(underground[0] - truth)[:2]) if len(underground) else np.inf)
    return errors


def report(outcomes, more_rows):
    columns = [figures(each) for each in outcomes.values()]
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    print_table(("simulated", *outcomes), rows + more_rows)


def figures(outcomes):
    matches = [match for outcome in outcomes for match in outcome.matches]
    defects = len(matches) + sum(len(outcome.missed) for outcome in outcomes)
    false = sum(len(outcome.false) for outcome in outcomes)
    within = [m.horizontal_m <= m.alert["properties"]["error_m"] for m in matches]
    within_up = [abs(m.up_m) <= m.alert["properties"]["error_up_m"] for m in matches]
    return {
        "median error in 3D": f"{np.median([m.distance_m for m in matches]):.2f} m",
        "median horizontal error": f"{np.median([m.horizontal_m for m in matches]):.2f} m",
        "alerted, with the right label": f"{len(matches) / defects:.1%} of {defects}",
        "false or repeated alerts": f"{false} on {TOWERS * len(outcomes)} towers",
        "truth within error_m": f"{np.mean(within):.1%}",
        "truth within error_up_m": f"{np.mean(within_up):.1%}",
        "median error_m": f"{np.median([m.alert['properties']['error_m'] for m in matches]):.2f} m",
    }


if __name__ == "__main__":
    app()
