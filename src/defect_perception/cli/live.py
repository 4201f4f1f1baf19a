"""`demo` and `bench`, which drive a real node. They import ROS on first need."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from defect_perception.cli.console import note, print_table, results
from defect_perception.cli.options import with_settings
from defect_perception.errors import InputError, SettingError
from defect_perception.frame import Frame, Pixels
from defect_perception.inspection.alert import summary
from defect_perception.inspection.geotagger import STILL_GAP_S
from defect_perception.inspection.pipeline import Photo
from defect_perception.pictures import resize
from defect_perception.settings import InspectSettings, NodeSettings
from defect_perception.sources.inputs import open_source
from defect_perception.sources.photos import photo_source
from defect_perception.sources.source import Skipped

_INFERENCE = ("model", "backend", "threads")
_BENCH_FRAMES = 10


@with_settings(InspectSettings, only=[*_INFERENCE, "photo_yaw"])
def demo(
    settings: InspectSettings,
    photos: Annotated[Path, typer.Option(exists=True, help="A folder of photos.")],
) -> None:
    """Publish photos to a perception node over DDS, and print what it finds."""
    from defect_perception.nodes.harness import running_node
    from defect_perception.nodes.photo_flight import PHOTO_PARAMETERS, PhotoFlight

    source = photo_source(photos, settings.photo_yaw)
    with running_node(settings.model_dump(include=set(_INFERENCE)) | PHOTO_PARAMETERS) as harness:
        flight = PhotoFlight(harness)
        for event in source.events:
            if isinstance(event, Photo):
                try:
                    answer = flight.show(event)
                except InputError as error:
                    event = Skipped(event.source, str(error))
                else:
                    found = Counter(d.results[0].hypothesis.class_id for d in answer.detections)
                    listing = ", ".join(f"{count} {label}" for label, count in found.items())
                    results.print(f"{answer.header.frame_id}: {listing or 'nothing'}")
            if isinstance(event, Skipped):
                note(f"skipped {event.source}: {event.reason}")
        harness.wait(2 * STILL_GAP_S)

    latest = {feature["id"]: feature for feature in harness.alerts}
    active = [feature for feature in latest.values() if feature["properties"]["status"] == "active"]
    for feature in active:
        results.print(
            f"{summary(feature)}, in {feature['properties']['source'].rpartition('@')[0]}"
        )
    results.print(f"{len(active)} alerts")


@with_settings(NodeSettings, only=[*_INFERENCE, "image_reliability"])
def bench(
    settings: NodeSettings,
    frames: Annotated[
        Path | None, typer.Option(help="Photos, a video or a bag to show. Default: a pattern.")
    ] = None,
    width: Annotated[int, typer.Option(min=16, max=8192)] = 1920,
    height: Annotated[int, typer.Option(min=16, max=8192)] = 1080,
    rate: Annotated[float, typer.Option(min=0.1, max=1000, help="Frames a second.")] = 30.0,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600)] = 20.0,
    jpeg: Annotated[bool, typer.Option(help="Send JPEG in place of raw bgr8.")] = False,
) -> None:
    """Measure how well the node keeps up with a camera on this machine."""
    from defect_perception.nodes.bench import measure_node

    pixels = _bench_frames(frames, width, height)
    result = measure_node(settings.model_dump(mode="json"), pixels, jpeg, rate, seconds)
    answered = len(result.latencies_ms)
    stages = {name: ms for name, ms in result.diagnostics.items() if name.endswith("_ms")}
    stages.pop("frame_age_ms", None)
    print_table(
        (f"{width}x{height} {'JPEG' if jpeg else 'bgr8'} at {rate:g} Hz", ""),
        [
            ("back end", result.diagnostics.get("backend", "not reported")),
            ("frames answered", f"{answered} of {result.sent} ({answered / result.sent:.1%})"),
            ("stamp to detections, median", f"{result.percentile_ms(50):.1f} ms"),
            ("stamp to detections, 99th percentile", f"{result.percentile_ms(99):.1f} ms"),
            ("peak memory", f"{result.memory_mb:.0f} MB"),
            ("cores used", f"{result.cores_used:.2f}"),
            *((f"stage {name.removesuffix('_ms')}", f"{ms} ms") for name, ms in stages.items()),
        ],
    )


def _bench_frames(path: Path | None, width: int, height: int) -> list[Pixels]:
    if path is None:
        noise = np.random.default_rng(0).integers(0, 256, (_BENCH_FRAMES, 135, 240, 3), np.uint8)
        return [resize(pattern, width, height) for pattern in noise]
    found = (event for event in open_source(path, {}, "auto").events if isinstance(event, Frame))
    if frames := [frame.picture.bgr(width, height) for frame in islice(found, _BENCH_FRAMES)]:
        return frames
    raise SettingError(f"{path} has no frame that can be read")
