"""Triangulates the six strings in the real `flights/tower-orbit`, and prints how well rays meet.

The strings' centres in tower_orbit_points.csv are model-labelled, to about 20 px. Nobody surveyed
this tower, so the reprojection error is all that can be measured.
"""

import csv
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import typer

from defect_perception.cli.console import note, print_table, progress_bar
from defect_perception.detections import Detections
from defect_perception.geometry.fusion import error_radii, fuse
from defect_perception.geometry.geodesy import WorldFrame
from defect_perception.geometry.heading import HeadingBias
from defect_perception.geometry.triangulation import triangulate
from defect_perception.inspection.cadence import MATCHED_STILLS, STILLS
from defect_perception.inspection.observation import Observation
from defect_perception.matching.matched_source import with_matched_poses
from defect_perception.settings import InspectSettings
from defect_perception.sources.photos import photo_source

HALF_BOX_PX = 60


def main(folder: Path, match_photos: str = "on"):
    settings, started = InspectSettings(match_photos=match_photos), time.process_time()
    with tempfile.TemporaryDirectory() as out, progress_bar() as bar:
        source = with_matched_poses(photo_source(folder, "auto"), folder, Path(out), settings, bar)
        photos = {photo.source: photo for photo in source.events}
    cost = (time.process_time() - started) / len(photos)
    note("; ".join([*source.notes, f"{cost:.2f} CPU seconds a photo"]))
    world = WorldFrame(next(iter(photos.values())).pose.place)
    sightings = defaultdict(list)
    with Path(__file__).with_name("tower_orbit_points.csv").open() as file:
        for row in csv.DictReader(file):
            photo, pixel = photos[row["photo"]], np.float32([row["x"], row["y"]])
            box = np.concatenate([pixel - HALF_BOX_PX, pixel + HALF_BOX_PX])[None]
            found = Detections(box, np.ones(1), np.zeros(1, int), ("insulator",))
            cadence = MATCHED_STILLS if photo.pose.block else STILLS
            seen = Observation(
                found, photo.picture.size, photo.source, None, None, 0, photo.stamp, cadence
            )
            seen.cast_rays(photo.camera, photo.pose, world, settings.gps_error_m)
            sightings[row["string"]].append((photo, pixel, seen.views[0]))

    rows, every_miss = [], []
    for name, seen in sightings.items():
        estimate = triangulate([view for *_, view in seen])
        if estimate is None:
            rows.append((name, len(seen), "no position"))
            continue
        position, covariance = fuse([estimate], HeadingBias(settings.heading_error_deg))
        misses = []
        for photo, pixel, view in seen:
            ray = (position - view.origin) @ photo.pose.in_world(world)[1]
            misses.append(
                np.linalg.norm(photo.camera.pixels(ray[None], photo.picture.size) - pixel)
            )
        every_miss += misses
        figures = estimate.range_m, world.place_of(position).height, error_radii(covariance)[0]
        rows.append(
            (name, len(seen), *(f"{each:.1f}" for each in figures), f"{np.median(misses):.0f}")
        )
    rows.append(("all", len(every_miss), "", "", "", f"{np.median(every_miss):.0f}"))
    print_table(
        ("string", "views", "range m", "above take-off m", "error_m", "median miss px"), rows
    )


if __name__ == "__main__":
    typer.run(main)
