"""Writes a simulated flight: the bag that the aircraft would record, and the truth beside it."""

import csv
import json
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from defect_perception.pictures import as_jpeg
from defect_perception.simulation.flight import Flight, Shot
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene, tower_name
from defect_perception.simulation.sensors import Sensors
from defect_perception.sources.bag_writer import BagWriter

BAG_FOLDER, TRUTH_FILE, TOWERS_FILE = "flight", "truth.geojson", "towers.csv"
_JPEG_QUALITY = 88
_FRAME_DELIVERY_S, _READING_DELIVERY_S = 0.03, 0.02


def render_frames(flight: Flight) -> Iterator[tuple[Shot, bytes]]:
    renderer = Renderer(flight)
    for shot in flight.shots():
        yield shot, as_jpeg(renderer.render(shot), _JPEG_QUALITY)


def record_flight(
    flight: Flight, gps: str, frames: Iterable[tuple[Shot, bytes]], out: Path
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    collection = {"type": "FeatureCollection", "features": truth_features(flight.scene)}
    (out / TRUTH_FILE).write_text(json.dumps(collection, indent=1) + "\n")
    with (out / TOWERS_FILE).open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["name", "latitude", "longitude"])
        for index, base in enumerate(flight.scene.bases):
            latitude, longitude, _ = flight.scene.world.place_of(base)
            table.writerow([tower_name(index), f"{latitude:.8f}", f"{longitude:.8f}"])

    sensors = Sensors(flight, gps)
    readings = deque((reading.stamp + _READING_DELIVERY_S, reading) for reading in sensors.readings)
    with closing(BagWriter(out / BAG_FOLDER)) as bag:
        for shot, jpeg in frames:
            stamp = sensors.frame_stamp(shot.time)
            while readings and readings[0][0] < stamp + _FRAME_DELIVERY_S:
                bag.write_reading(*readings.popleft())
            bag.write_frame(stamp + _FRAME_DELIVERY_S, stamp, jpeg, flight.camera)
        for recorded, reading in readings:
            bag.write_reading(recorded, reading)


def truth_features(scene: Scene) -> list[dict[str, Any]]:
    features = []
    for tower, defect in scene.defects():
        latitude, longitude, height = scene.world.place_of(defect.centre)
        coordinates = [round(longitude, 9), round(latitude, 9), round(height, 3)]
        features.append(
            {
                "type": "Feature",
                "geometry": {"type": "Point", "coordinates": coordinates},
                "properties": {"label": defect.label, "tower": tower},
            }
        )
    return features
