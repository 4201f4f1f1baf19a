"""`bench`, which drives a real node. It imports ROS on first need."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from defect_perception.cli.console import print_table
from defect_perception.cli.options import INFERENCE_SETTINGS, with_settings
from defect_perception.errors import SettingError
from defect_perception.frame import Pixels
from defect_perception.pictures import resize
from defect_perception.pipeline.throughput import measure_photos
from defect_perception.settings import NodeSettings, Settings
from defect_perception.sources.inputs import first_pictures

_BENCH_FRAMES = 10
_PHOTO_LOADS = (((1920, 1080), "off", 100), ((1920, 1080), "on", 40), ((5472, 3648), "on", 8))


@with_settings(
    NodeSettings, only=[*INFERENCE_SETTINGS, "crew_model", "depth_rate_hz", "image_reliability"]
)
def bench(
    settings: NodeSettings,
    frames: Annotated[
        Path | None, typer.Option(help="Photos, a video or a bag to show. Default: a pattern.")
    ] = None,
    width: Annotated[int, typer.Option(min=16, max=8192)] = 1920,
    height: Annotated[int, typer.Option(min=16, max=8192)] = 1080,
    rate: Annotated[float, typer.Option(min=0.1, max=1000, help="Frames a second.")] = 30.0,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600)] = 20.0,
    watched: Annotated[
        bool, typer.Option(help="Subscribe to the overlay and markers too.")
    ] = False,
    jpeg: Annotated[bool, typer.Option(help="Send JPEG in place of raw bgr8.")] = False,
    nv12: Annotated[bool, typer.Option(help="Send NV12 in place of raw bgr8.")] = False,
) -> None:
    """Measure how the node keeps up with a camera here, and `inspect` with photos."""
    from defect_perception.nodes.trials.bench import Load, measure_node

    if nv12 and (jpeg or width % 2 or height % 2):
        raise SettingError("--nv12 needs an even size, and no --jpeg")
    encoding = "jpeg" if jpeg else "nv12" if nv12 else "bgr8"
    pixels = _bench_frames(frames, width, height)
    # The bench is the camera, whichever one the aircraft has.
    parameters = settings.model_dump(mode="json", exclude={"stream", "image_transport"})
    result = measure_node(parameters, Load(pixels, encoding, rate, seconds, watched))
    answered = len(result.latencies_ms)
    stages = {name: ms for name, ms in result.diagnostics.items() if name.endswith("_ms")}
    stages.pop("frame_age_ms", None)
    print_table(
        (f"{width}x{height} {encoding} at {rate:g} Hz", ""),
        [
            ("back end", result.diagnostics.get("backend", "not reported")),
            ("launch to first detection", f"{result.start_s:.1f} s"),
            ("frames answered", f"{answered} of {result.sent} ({answered / result.sent:.1%})"),
            ("stamp to detections, median", f"{result.percentile_ms(50):.1f} ms"),
            ("stamp to detections, 99th percentile", f"{result.percentile_ms(99):.1f} ms"),
            ("peak memory", f"{result.memory_mb:.0f} MB"),
            *([("overlay", f"{result.overlay_mbit_s:.2f} Mbit/s")] if watched else []),
            ("depth maps a second", result.diagnostics.get("depth_rate_hz", "off")),
            ("cores used", f"{result.cores_used:.2f}"),
            *((f"stage {name.removesuffix('_ms')}", f"{ms} ms") for name, ms in stages.items()),
        ],
    )
    rows = []
    for size, zoom, count in _PHOTO_LOADS:
        offline = Settings.model_validate(
            settings.model_dump(include={*INFERENCE_SETTINGS}) | {"zoom": zoom}
        )
        figures = measure_photos(offline, [resize(each, *size) for each in pixels[:3]], count)
        rows.append(("{}x{} JPEG".format(*size), zoom, *(f"{ms:.1f} ms" for ms in figures)))
    print_table(("inspect", "zoom", "each photo", "network alone", "decoding alone"), rows)


def _bench_frames(path: Path | None, width: int, height: int) -> list[Pixels]:
    if path is None:
        noise = np.random.default_rng(0).integers(0, 256, (_BENCH_FRAMES, 135, 240, 3), np.uint8)
        return [resize(pattern, width, height) for pattern in noise]
    return [picture.bgr(width, height) for picture in first_pictures(path, _BENCH_FRAMES)]
