"""What a long flight costs: geotagging with a full map, and the report of many defects."""

import tempfile
import time
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from defect_perception.cli.console import print_table
from defect_perception.detections import Detections
from defect_perception.geometry.fusion import Located
from defect_perception.geometry.lens import Lens
from defect_perception.inference.nms import suppress
from defect_perception.inspection.alert import Alert, Geotag
from defect_perception.inspection.geotagger import Geotagger
from defect_perception.pictures import ArrayPicture
from defect_perception.pipeline.pipeline import Analysis, Pipeline
from defect_perception.records.database import RECORD_FILE, Record
from defect_perception.records.file_names import REPORT_FILE
from defect_perception.records.recorder import Recorder
from defect_perception.reports.exports import write_exports
from defect_perception.reports.findings import findings_of
from defect_perception.settings import Settings
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.sensors import Sensors
from defect_perception.simulation.unrendered import noisy_boxes


def main(out: Annotated[Path | None, typer.Option(help="Keep the large report here.")] = None):
    flight = Flight(Scene(0, 12))
    rows = []
    for count in (0, 10_000):
        milliseconds = np.median([frame_ms(flight, count) for _ in range(5)])
        rows.append((f"tracking and locating, {count} defects mapped", f"{milliseconds:.2f} ms"))
    rows.append(("a frame with 300 defect boxes", f"{crowded_ms(flight):.0f} ms"))
    with tempfile.TemporaryDirectory() as scratch:
        rows += report_rows(flight, out or Path(scratch))
    print_table(("simulated", ""), rows)


def earlier_alerts(flight, count):
    """Four defects for each 75 m of the line, behind where the flight starts."""
    world, covariance = flight.scene.world, 0.04 * np.eye(3)
    for number in range(1, count + 1):
        position = flight.scene.line_axes @ (-75.0 * (number // 4) - 30, number % 4, 20)
        place, located = world.place_of(position), Located(position, covariance)
        geotag = Geotag(place, "ellipsoid", covariance, located, 0.3)
        box = [900.0, 500.0, 960.0, 560.0]
        yield Alert("scale", number, "flashover", "serious", 0.7, 30, geotag, "frame", box, 1.8e9)


def frame_ms(flight, mapped):
    sensors, geotagger = Sensors(flight, "rtk"), Geotagger(Settings())
    geotagger.lens, geotagger.alerting.world = Lens(flight.camera), flight.scene.world
    geotagger.alerting.restore(list(earlier_alerts(flight, mapped)))
    readings, seconds = deque(sensors.readings), []
    for frame, found in list(noisy_boxes(flight, sensors)):
        while readings[0].stamp <= frame.stamp:
            geotagger.add_pose(readings.popleft())
        started = time.perf_counter()
        geotagger.add_frame(frame, found)
        seconds.append(time.perf_counter() - started)
    return 1000 * np.mean(seconds)


def crowded_ms(flight):
    """Suppression, tracking and locating, for as many boxes as a graph can give."""
    sensors, pipeline = Sensors(flight, "rtk"), Pipeline(Settings(), lambda _: None)
    for reading in (flight.camera, *sensors.readings[:2000]):
        pipeline.add_reading(reading)
    grid = np.stack(np.meshgrid(np.linspace(-3, 3, 20), [0], np.linspace(-2.5, 2.5, 15)), axis=3)
    points, seconds = (
        flight.scene.towers[0].head + grid.reshape(-1, 3) @ flight.scene.line_axes.T,
        [],
    )
    for shot, (frame, _) in zip(flight.shots()[:45], noisy_boxes(flight, sensors), strict=False):
        boxes = np.float32(
            np.tile(shot.project(points, flight.camera), 2) + np.array([-12, -12, 12, 12])
        )
        found = Detections(boxes, np.full(300, 0.9), np.full(300, 2), pipeline.models.labels)
        started = time.perf_counter()
        pipeline.process(
            frame, Analysis(suppress(found, pipeline.models.main.model.card.suppression))
        )
        seconds.append(time.perf_counter() - started)
    return 1000 * np.mean(seconds)


def report_rows(flight, folder):
    recorder = Recorder(folder, Pipeline(Settings(), lambda _: None), "scale", "simulated")
    picture = ArrayPicture(Renderer(flight).render(flight.shots()[20]))
    recorder.store([replace(alert, picture=picture) for alert in earlier_alerts(flight, 1000)])
    started = time.perf_counter()
    write_exports(findings_of(Record(folder / RECORD_FILE)), folder)
    seconds, size = time.perf_counter() - started, (folder / REPORT_FILE).stat().st_size
    return [("report and exports, 1000 defects", f"{seconds:.1f} s, {size / 1e6:.0f} MB")]


if __name__ == "__main__":
    typer.run(main)
