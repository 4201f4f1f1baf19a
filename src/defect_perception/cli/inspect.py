"""`inspect`: a recorded input through the pipeline, without ROS."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import note, progress_bar, results
from defect_perception.cli.options import with_settings
from defect_perception.errors import InputError, SettingError, UserError
from defect_perception.frame import Frame
from defect_perception.inspection.alert import summary
from defect_perception.inspection.pipeline import Photo, Pipeline
from defect_perception.records.depth_maps import begin_depth, write_depth
from defect_perception.records.detections_log import DETECTIONS_FILE, detections_line
from defect_perception.records.exports import REPORT_FILE
from defect_perception.records.folder import make_room, repeatable_id
from defect_perception.records.recorder import Recorder
from defect_perception.settings import OFF, InspectSettings
from defect_perception.sources.inputs import open_source
from defect_perception.sources.source import Skipped, Source

SOME_SKIPPED = 3


@with_settings(InspectSettings)
def inspect(
    settings: InspectSettings,
    path: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A photo, a folder, a video or a rosbag2.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Replaces the card's thresholds in detections.jsonl."),
    ] = None,
    save_depth: Annotated[
        bool, typer.Option("--save-depth", help="Write each frame's depth into depth/.")
    ] = False,
    topic: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TOPIC", help="A bag's topic to use, as in image=/left/image."),
    ] = None,
) -> None:
    """Find and geotag the defects in photos, a video or a bag."""
    if save_depth and settings.depth == OFF:
        raise SettingError("--save-depth needs a depth model, but depth is off")
    topics = dict(entry.partition("=")[::2] for entry in topic or [])
    source = open_source(path, topics, settings.photo_yaw)
    pipeline = Pipeline(settings, note)
    if aside := make_room(out):
        note(f"moved the earlier results to {aside}")
    if save_depth:
        begin_depth(out)

    recorder = Recorder(out, pipeline, repeatable_id(source.files, pipeline), path.resolve().name)
    recorder.store()

    geotagger, skipped, finished = pipeline.geotagger, 0, False
    depth_faults: Counter[str] = Counter()
    try:
        with (out / DETECTIONS_FILE).open("w") as log, progress_bar() as bar:
            steps = _inspect(source, pipeline, recorder, min_score, save_depth, depth_faults)
            for result in bar.track(steps, source.frame_count, description="Inspecting"):
                if isinstance(result, Skipped):
                    note(f"skipped {result.source}: {result.reason}")
                    skipped += 1
                else:
                    log.write(result)
        finished = True
    finally:  # What was found before Ctrl-C or an error is kept.
        recorder.store(geotagger.conclude(end_tracks=True))
        recorder.finish(finished, skipped)

    alerts = geotagger.alerting.active
    for alert in alerts:
        results.print(summary(alert.feature()))
    for obstacle, count in geotagger.obstacles.items():
        note(f"{count} frames could give no positions: {obstacle}")
    for fault, count in depth_faults.items():
        note(f"{count} frames got no depth: {fault}")
    results.print(f"{geotagger.frames} frames inspected, {skipped} skipped, {len(alerts)} alerts")
    results.print(f"report: {out / REPORT_FILE}")
    if skipped or (save_depth and depth_faults):
        raise typer.Exit(SOME_SKIPPED)


def _inspect(
    source: Source,
    pipeline: Pipeline,
    recorder: Recorder,
    min_score: float | None,
    save_depth: bool,
    faults: Counter[str],
) -> Iterator[str | Skipped]:
    """For each frame, its line of the log or the reason why it has none."""
    for event in source.events:
        if isinstance(event, Skipped):
            yield event
        elif isinstance(event, Frame):
            try:
                found = pipeline.detect(event, 1.0 if min_score is None else min_score)
            except InputError as error:
                yield Skipped(event.source, str(error))
                continue
            try:
                relative = pipeline.follow_depth(event, always=save_depth)
            except UserError as error:  # The detections are still good.
                faults[str(error)] += 1
            else:
                if save_depth and relative is not None:
                    write_depth(recorder.folder, event.source, isinstance(event, Photo), relative)
            if alerts := pipeline.geotag(event, found):
                recorder.store(alerts)
            yield detections_line(event.source, found[found.scores >= (min_score or 0.0)])
        else:
            pipeline.add_reading(event)
