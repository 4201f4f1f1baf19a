"""What matching costs as a card grows, and how near the simulated truth its poses come.

Ten towers are rendered, with ten photos around each. A larger card repeats those pictures further
along a line, with new errors in the tags.
"""

import io
import math
import resource
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image
from scipy.spatial.transform import Rotation

from defect_perception.cli.console import print_table, progress_bar
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.rotations import OPTICAL_TO_FLU
from defect_perception.matching.matched_source import with_matched_poses
from defect_perception.pictures import as_jpeg
from defect_perception.settings import InspectSettings
from defect_perception.simulation.flight import FRAME_SIZE
from defect_perception.simulation.orbit import Orbit
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene
from defect_perception.sources.photos import photo_source

TOWERS, PHOTOS_PER_TOWER, SPAN_M = 10, 10, 300.0
WORLD = WorldFrame(Geodetic(47.0, 8.0, 0.0))
LENS = Camera(FRAME_SIZE, Camera.pinhole(FRAME_SIZE, 1400).matrix, np.array([-0.03, 0.01, 0, 0, 0]))
TAGGED_MM = 24  # 5% short.
# 1 sigma, for a whole tower and for each photo: east, north and up; roll, pitch and heading.
SHARED_M, OWN_M = (1.4, 1.4, 2.0), (0.5, 0.5, 0.4)
SHARED_DEG, OWN_DEG = (0.5, 1.0, 4.0), (0.5, 1.0, 3.0)
ACROSS_THE_HEAD = np.array([(x, y, z) for x in (-2, 2) for y in (-2, 2) for z in (-1, 1)])


def main(
    counts: Annotated[list[int] | None, typer.Argument(help="Photos; 100 and 1000.")] = None,
    first_seed: int = 8000,
):
    # Each step has a process of its own, so that its peak of memory is its own.
    with ProcessPoolExecutor(1) as process:
        needed = min(TOWERS, math.ceil(max(counts or [1000]) / PHOTOS_PER_TOWER))
        towers = list(process.map(rendered, range(first_seed, first_seed + needed)))
    columns = []
    for count in counts or (100, 1000):
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as process:
            (card := Path(scratch) / "card").mkdir()
            truth = write_card(card, towers, count)
            columns.append(process.submit(measured, card, truth).result())
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    print_table(("simulated", *[""] * len(columns)), rows)


def rendered(seed):
    """Each photo as a JPEG, its position from the tower's head, and its rotation."""
    flight = Orbit(Scene(seed, 1))
    flight.camera = LENS
    renderer, shots, head = Renderer(flight), flight.shots(), flight.scene.towers[0].head
    chosen = np.linspace(0, len(shots), PHOTOS_PER_TOWER, endpoint=False).astype(int)
    return [
        (as_jpeg(renderer.render(shots[n])), shots[n].position - head, shots[n].rotation)
        for n in chosen
    ]


def write_card(folder, towers, count):
    """Returns each photo's tower, with the true place of its head and the true pose."""
    truth, rng = {}, np.random.default_rng(0)
    for number in range(count):
        tower, index = divmod(number, PHOTOS_PER_TOWER)
        if not index:
            shift, bias = rng.normal(0, SHARED_M), rng.normal(0, SHARED_DEG)
            site = WorldFrame(WORLD.place_of(np.array([SPAN_M * tower, 0, 0]))._replace(height=25))
        jpeg, position, rotation = towers[tower % len(towers)][index]
        roll, down, yaw = Rotation.from_matrix(rotation @ OPTICAL_TO_FLU.T).as_euler("xyz", True)
        angles = np.array([roll, -down, 90 - yaw]) + rng.normal(bias, OWN_DEG)
        name = f"{number:05}.JPG"
        write_tagged(
            folder / name, jpeg, site.place_of(position + rng.normal(shift, OWN_M)), angles
        )
        truth[name] = tower, site, position, rotation
    return truth


def write_tagged(path, jpeg, place, angles):
    exif = Image.Exif()
    exif[272], exif[0x8769] = "FC300S", {41989: TAGGED_MM}
    degrees = [(int(x), int(x * 60 % 60), x * 3600 % 60) for x in place[:2]]
    exif[0x8825] = {1: "N", 2: degrees[0], 3: "E", 4: degrees[1]}
    names = "RelativeAltitude", "GimbalRollDegree", "GimbalPitchDegree", "GimbalYawDegree"
    values = zip(names, (place.height, *angles), strict=True)
    xmp = " ".join(f'drone-dji:{name}="{value:+.2f}"' for name, value in values)
    Image.open(io.BytesIO(jpeg)).save(
        path, exif=exif, xmp=f"<rdf:Description {xmp}/>".encode(), quality="keep"
    )


def measured(card, truth):
    def run(match_photos):
        started, settings = time.process_time(), InspectSettings(match_photos=match_photos)
        with progress_bar() as bar:
            source = with_matched_poses(
                photo_source(card, "auto"), card, card.parent, settings, bar
            )
            poses = {photo.source: (photo.camera, photo.pose) for photo in source.events}
        return poses, (time.process_time() - started) / len(poses)

    (tagged, _), (poses, cost), (_, cost_again) = run("off"), run("on"), run("on")
    matched = {name: each for name, each in poses.items() if each[1].block}
    misses, stated, errors, radii = np.transpose(list(located(matched, truth)))
    tagged_misses, _, tagged_errors, _ = np.transpose(list(located(tagged, truth)))
    return {
        "photos": len(poses),
        "matched": len(matched),
        "blocks": len({pose.block for _, pose in matched.values()}),
        "CPU seconds a photo": f"{cost:.2f}",
        "the same, run again": f"{cost_again:.3f}",
        "peak memory, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "rays miss by, median, tags": f"{np.median(tagged_misses):.2f}°",
        "rays miss by, median, matched": f"{np.median(misses):.2f}°",
        "rays miss by, worst block": f"{misses.max():.2f}°",
        "within twice `angle_sigma`": f"{np.mean(misses < 2 * stated):.0%}",
        "horizontal error, median, tags": f"{np.median(tagged_errors):.1f} m",
        "horizontal error, median, matched": f"{np.median(errors):.1f} m",
        "within the stated 95% radius": f"{np.mean(errors < radii):.0%}",
    }


def located(poses, truth):
    """For each block, from the exact pixels of points about the head: how far the rays miss their
    meeting point and how far that is from the truth, each with what the poses state of it.
    """
    blocks = defaultdict(list)
    for name, (camera, pose) in poses.items():
        tower, site, position, rotation = truth[name]
        pixels = LENS.pixels((ACROSS_THE_HEAD - position) @ rotation, FRAME_SIZE)
        origin, turn = pose.in_world(site)
        sigma = pose.sigma_m[0] if pose.sigma_m else math.nan, pose.angle_sigma
        blocks[tower, pose.block].append((origin, camera.rays(pixels, FRAME_SIZE) @ turn.T, sigma))
    for views in blocks.values():
        origins, rays, sigmas = map(np.array, zip(*views, strict=True))
        across = np.eye(3) - rays[..., None] * rays[..., None, :]
        points = np.linalg.solve(across.sum(0), (across @ origins[:, None, :, None]).sum(0))[..., 0]
        offsets = points - origins[:, None]
        sines = np.linalg.norm(np.cross(offsets, rays), axis=2) / np.linalg.norm(offsets, axis=2)
        error = np.linalg.norm((points - ACROSS_THE_HEAD)[:, :2], axis=1).mean()
        sigma_m, angle_sigma = sigmas.mean(axis=0)
        yield np.degrees(np.median(sines)), np.degrees(angle_sigma), error, 2.448 * sigma_m


if __name__ == "__main__":
    typer.run(main)
