"""How good depth is, and what it adds to geotagging. docs/results.md gives the method."""

import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import typer
from scipy.stats import spearmanr

from defect_perception.cli.console import print_table, progress_bar
from defect_perception.frame import Frame
from defect_perception.inference.models import Models
from defect_perception.matching.group import match_group
from defect_perception.matching.priors import priors_of
from defect_perception.pictures import ArrayPicture
from defect_perception.pipeline.pipeline import Pipeline
from defect_perception.settings import Settings
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.labels import RayCaster
from defect_perception.simulation.recording import truth_features
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.scoring import compare
from defect_perception.simulation.sensors import GPS, Sensors
from defect_perception.simulation.unrendered import noisy_boxes
from defect_perception.sources.photos import open_photo, photo_source
from defect_perception.training.data.formats.folder import read_dataset

STRIP_PX, CLEARLY = 60, 0.15
HARDWARE_WITHIN_M, EDGE_RATIO = 35.0, 1.5
LEAST_PARALLAX, ABOVE_GROUND_M = np.radians(3), 6.0
app = typer.Typer(add_completion=False)


@app.command()
def real(towers: Path, depth: str = "depth-lite"):
    """Is the largest string of each val photo clearly nearer than its background?"""
    estimator, margins = Models(Settings(depth=depth), print).depth, []
    for photo in read_dataset(towers).split("val"):
        inverse_range = cv2.resize(estimator.estimate(open_photo(photo.path)), photo.size)
        areas = (photo.boxes[:, 2:] - photo.boxes[:, :2]).prod(axis=1)
        x1, y1, x2, y2 = photo.boxes[areas.argmax()].round().astype(int)
        strips = (
            inverse_range[max(0, y1 - STRIP_PX) : y1, x1:x2],
            inverse_range[y2 : y2 + STRIP_PX, x1:x2],
        )
        behind = max(np.percentile(strip, 70) for strip in strips if strip.size)
        margins.append(
            (np.percentile(inverse_range[y1:y2, x1:x2], 85) - behind) / np.ptp(inverse_range)
        )
    frame, seconds = ArrayPicture(open_photo(photo.path).bgr(1920, 1080)), []
    for _ in range(200):
        started = time.perf_counter()
        estimator.estimate(frame)
        seconds.append(time.perf_counter() - started)
    rows = [
        ("clearly nearer", f"{np.sum(np.greater(margins, CLEARLY))} of {len(margins)}"),
        ("median margin", f"{np.median(margins):.0%} of the map's range"),
        ("a raw 1080p frame, median", f"{1000 * np.median(seconds):.1f} ms"),
    ]
    print_table((depth, ""), rows)


@app.command()
def matched(folder: Path, depth: str = "depth-lite"):
    """Against the points that matching finds in the photos of one tower, with heights in tags."""
    settings, photos = Settings(depth=depth), list(photo_source(folder, "auto").events)
    estimator = Models(settings, print).depth
    world, priors = priors_of(photos, None, settings.gps_error_m)
    with ThreadPoolExecutor() as pool:
        blocks = match_group([photo.picture for photo in photos], priors, pool, lambda _: None)
    rows = defaultdict(list)
    for block in blocks:
        for index, number in enumerate(block.photos):
            seen_at, true, heights = sure_points(block.adjusted, index)
            relative, camera = estimator.estimate(photos[number].picture), priors[number].camera
            rays = np.column_stack([seen_at, np.ones(len(seen_at))])
            x, y = camera.pixels(rays, relative.shape[::-1]).astype(int).T
            is_raised = heights + world.origin.height > ABOVE_GROUND_M
            # On open ground the row of a pixel says much, so a model must do better than that.
            for name, guess in ((depth, relative[y, x]), ("the row alone", seen_at[:, 1])):
                fitted = np.polyval(np.polyfit(guess, true, 1), guess).clip(min=1 / 500)
                rows[name].append((true / fitted, is_raised, spearmanr(guess, true)[0]))
    table = []
    for name, each in rows.items():
        ratios, are_raised, ranks = zip(*each, strict=True)
        ratios, are_raised = np.concatenate(ratios), np.concatenate(are_raised)
        for part, ratio in (("all", ratios), ("raised", ratios[are_raised])):
            within = np.mean(np.maximum(ratio, 1 / ratio) < 1.25)
            rank = np.mean(ranks) if part == "all" else ""
            table.append((name, part, len(ratio), np.abs(ratio - 1).mean(), within, rank))
    print_table(("", "points", "count", "AbsRel", "within 1.25", "rank correlation"), table)


def sure_points(adjusted, photo):
    """Those of a photo that have enough parallax: where they are seen, 1 / z, and their height."""
    bundle, seen = adjusted.bundle, adjusted.sightings
    baselines = bundle.positions[seen.photos] - bundle.anchors[seen.points]
    across = np.linalg.norm(np.cross(baselines, bundle.bearings[seen.points]), axis=1)
    is_sure = np.bincount(seen.points, across * bundle.nearness[seen.points] > LEAST_PARALLAX) > 0
    own = is_sure[seen.points] & (seen.photos == photo)
    points = seen.points[own]
    heights = bundle.anchors[points, 2] + bundle.bearings[points, 2] / bundle.nearness[points]
    return seen.seen_at[own], adjusted.inverse_depths[own], heights


class Stopping(Flight):
    """Stops beside the first tower, and then only creeps."""

    def __init__(self, scene):
        super().__init__(scene)
        self.stop = float(self._abeam[0])

    def positions(self, times):
        return super().positions(self._slowed(times))

    def gimbal(self, times):
        return super().gimbal(self._slowed(times))

    def _slowed(self, times):
        return np.minimum(times, self.stop + 0.02 * (times - self.stop))


@app.command()
def simulated(first_seed: int = 3000, flights: int = 16, depth: str = "depth-lite"):
    """Flights that stop at a tower, whose defects get their boxes only in the hover."""
    scores, outcomes = defaultdict(list), defaultdict(list)
    with progress_bar() as bar:
        for seed in bar.track(range(first_seed, first_seed + flights)):
            flight = Stopping(Scene(seed, 1))
            renderer = Renderer(flight)
            pictures = [ArrayPicture(renderer.render(shot)) for shot in flight.shots()]
            caster = RayCaster(renderer.surroundings(0))
            for gps in GPS:
                for name in (depth, "off"):
                    pipeline = Pipeline(Settings(depth=name), lambda _: None)
                    for kind, value in fly(pipeline, flight, gps, pictures, caster):
                        scores[kind, gps].append(value)
                    alerts = [alert.feature() for alert in pipeline.alerts]
                    truth = truth_features(flight.scene)
                    outcomes[gps, name].append(compare(alerts, truth, gps, within_m=(12.0, 12.0)))

    kinds = dict.fromkeys(kind for kind, _ in scores)
    means = [(kind, *(f"{np.mean(scores[kind, gps]):.3f}" for gps in GPS)) for kind in kinds]
    print_table(("simulated maps, mean", *GPS), means)
    rows = [(f"{gps}, depth {name}", *placed(each)) for (gps, name), each in outcomes.items()]
    headings = "placed", "astray", "median error", "median error_m", "truth within it"
    print_table(("simulated hover", *headings), rows)


def fly(pipeline, flight, gps, pictures, caster):
    """Yields the scores of the maps, as names and values."""
    sensors, shots = Sensors(flight, gps), flight.shots()
    readings, due = deque(sensors.readings), {}
    pipeline.add_reading(flight.camera)
    for shot, picture, (blank, found) in zip(
        shots, pictures, noisy_boxes(flight, sensors), strict=True
    ):
        frame = Frame(picture, blank.source, blank.stamp)
        while readings and readings[0].stamp <= frame.stamp:
            pipeline.add_reading(readings.popleft())
        if (relative := pipeline._follow_depth(frame, None, always=False)) is not None:
            due[frame.stamp] = caster.depth(shot, flight.camera, relative.shape[::-1])
            if shot.time < flight.stop:
                yield from relative_scores(relative, due[frame.stamp])
        for metric in pipeline._geotagger.alerting.depth_maps:
            if (truth := due.pop(metric.stamp, None)) is not None:
                yield "share of the maps that get metres", 1
                yield from metric_scores(metric.metres, truth)
        pipeline._geotagger.add_frame(frame, found[found.scores * (shot.time > flight.stop) > 0])
    yield from [("share of the maps that get metres", 0)] * len(due)
    pipeline.conclude(end_tracks=True)


def relative_scores(relative, truth):
    """After the best scale and shift in 1 / z, as is usual for relative depth."""
    scale, shift = np.polyfit(relative.ravel(), 1 / truth.ravel(), 1)
    metres, known = 1 / (scale * relative + shift).clip(min=1 / 500), truth < 200
    ratio = (metres / truth)[known]
    yield "relative: AbsRel within 200 m", np.abs(ratio - 1).mean()
    yield "relative: share within a factor of 1.25", (np.maximum(ratio, 1 / ratio) < 1.25).mean()
    ours, true = metres < HARDWARE_WITHIN_M, truth < HARDWARE_WITHIN_M
    yield "relative: IoU of the hardware", (ours & true).sum() / (ours | true).sum()
    ours, true = (edges_of(each.clip(max=200)) for each in (metres, truth))
    precision, recall = (
        cv2.dilate(b, np.ones((3, 3)))[a > 0].mean() for a, b in ((ours, true), (true, ours))
    )
    yield "relative: F1 of the edges, within 1 px", 2 * precision * recall / (precision + recall)


def edges_of(metres):
    metres, window = metres.astype(np.float32), np.ones((2, 2))
    return (cv2.dilate(metres, window) > EDGE_RATIO * cv2.erode(metres, window)).astype(np.uint8)


def metric_scores(metres, truth):
    given = np.isfinite(metres)
    yield "metres: share of the pixels that are given", given.mean()
    for name, part in (("hardware", truth < HARDWARE_WITHIN_M), ("ground", truth > 50)):
        if (both := given & part & np.isfinite(truth)).any():
            yield (
                f"metres: median error on {name}",
                np.median(np.abs(metres[both] / truth[both] - 1)),
            )


def placed(outcomes):
    matches = [match for outcome in outcomes for match in outcome.matches]
    count = f"{len(matches)} of {len(matches) + sum(len(each.missed) for each in outcomes)}"
    astray = sum(bool(alert["geometry"]) for outcome in outcomes for alert in outcome.false)
    if not matches:
        return count, astray, "", "", ""
    errors, radii = np.transpose(
        [(m.horizontal_m, m.alert["properties"]["error_m"]) for m in matches]
    )
    within = f"{np.sum(errors <= radii) / (len(matches) + astray):.0%}"
    return count, astray, f"{np.median(errors):.2f} m", f"{np.median(radii):.2f} m", within


if __name__ == "__main__":
    app()
