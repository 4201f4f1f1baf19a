"""`inspect`: a recorded input through the pipeline, without ROS."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import note, progress_bar, results
from defect_perception.cli.options import TopicOption, chosen_topics, with_settings
from defect_perception.cli.poses import with_poses
from defect_perception.detections import Detections
from defect_perception.errors import InputError, SettingError
from defect_perception.frame import Frame
from defect_perception.inference.detector import THRESHOLDS_ONLY
from defect_perception.inspection.alert import summary
from defect_perception.matching.matched_source import with_matched_poses
from defect_perception.pipeline.pipeline import Analysis, Photo, Pipeline, VideoFrame
from defect_perception.pipeline.worker_pool import WorkerPool
from defect_perception.records.depth_maps import begin_depth, write_depth
from defect_perception.records.detection_cache import DetectionCache
from defect_perception.records.detections_log import DETECTIONS_FILE, detections_line
from defect_perception.records.earlier_review import adopt_review
from defect_perception.records.file_names import REPORT_FILE
from defect_perception.records.folder import earlier_runs, make_room, method_of, repeatable_id
from defect_perception.records.recorder import Recorder
from defect_perception.reports.exports import write_all_exports
from defect_perception.settings import OFF, InspectSettings
from defect_perception.sources.inputs import open_source
from defect_perception.sources.source import Event, Skipped, Source
from defect_perception.sources.triggers import seen_once

SOME_SKIPPED = 3
_MOST_NAMED, _MOST_IN_A_NOTE = 1000, 30  # In the report.


@with_settings(InspectSettings)
def inspect(
    settings: InspectSettings,
    path: Annotated[
        Path,
        typer.Argument(metavar="INPUT", help="A card or other folder, a photo, a video or a bag."),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Replaces the card's thresholds in detections.jsonl."),
    ] = None,
    save_depth: Annotated[
        bool, typer.Option("--save-depth", help="Write each frame's depth into depth/.")
    ] = False,
    poses: Annotated[
        Path | None,
        typer.Option(help="A log of the flight: CSV, tlog, ULog, DataFlash, MRK or a bag."),
    ] = None,
    topic: TopicOption = None,
) -> None:
    """Find and geotag the defects on a card, or in a photo, a video or a bag."""
    if save_depth and settings.depth == OFF:
        raise SettingError("--save-depth needs a depth model, but depth is off")
    source = open_source(path, chosen_topics(topic), settings.photo_yaw, settings)
    settings = settings.for_camera_topic(source.camera_topic)
    if poses:
        source = with_poses(source, path, poses, chosen_topics(topic), settings)
    for text in source.contents:
        note(f"found {text}")
    workers = WorkerPool(settings, note, source.frame_count)
    pipeline = workers.pipeline
    if aside := make_room(out):
        note(f"moved the earlier results to {aside}")
    if save_depth:
        begin_depth(out)

    recorder = Recorder(
        out, pipeline, repeatable_id(source.files, source.identity, pipeline), path.resolve().name
    )
    recorder.store()

    skipped: list[Skipped] = []
    thermal: list[str] = []
    finished = False
    depth_faults: Counter[str] = Counter()
    try:
        with (out / DETECTIONS_FILE).open("w") as log, progress_bar() as bar:
            source = with_matched_poses(source, path, out, settings, bar)
            steps = _inspect(source, workers, recorder, min_score, save_depth, depth_faults)
            for result in bar.track(steps, source.frame_count, description="Inspecting"):
                if isinstance(result, Skipped) and result.is_thermal:
                    note(f"not analysed {result.source}: {result.reason}")
                    thermal.append(result.source)
                elif isinstance(result, Skipped):
                    note(f"skipped {result.source}: {result.reason}")
                    skipped.append(result)
                else:
                    log.write(result)
        finished = True
    finally:  # What was found before Ctrl-C or an error is kept.
        recorder.store(pipeline.conclude(end_tracks=True))
        kept, decided = adopt_review(out, earlier_runs(out))
        if decided:
            note(f"{kept} of {decided} reviewed alerts are the same, and keep their decisions")
        named = [each[:2] for each in skipped[:_MOST_NAMED]]
        photos = [(x.source, x.place and x.place[:2]) for x in skipped if x.is_a_photo]
        notes = [*source.notes, *_thermal_note(thermal)]
        recorder.finish(finished, len(skipped), unread=named, skipped_photos=photos, notes=notes)
        write_all_exports(out)

    for text in source.notes:
        note(text)
    for fault, count in depth_faults.items():
        note(f"{count} frames got no depth: {fault}")
    _sum_up(pipeline, len(skipped), len(thermal))
    results.print(f"report: {out / REPORT_FILE}")
    if skipped or (save_depth and depth_faults):
        raise typer.Exit(SOME_SKIPPED)


def _thermal_note(names: list[str]) -> list[str]:
    listing = ", ".join(names[:_MOST_IN_A_NOTE]) + " and more" * (len(names) > _MOST_IN_A_NOTE)
    return [f"{len(names)} thermal photos or videos were not analysed: {listing}"] * bool(names)


def _sum_up(pipeline: Pipeline, skipped: int, thermal: int) -> None:
    alerts, state = pipeline.alerts, pipeline.snapshot()
    if alerts:
        results.out("\n".join(summary(alert.feature()) for alert in alerts))
    for obstacle, count in state.unplaced.items():
        note(f"{count} frames could give no positions: {obstacle}")
    if state.warning:
        note(state.warning)
    if pipeline.towers and not state.glimpses and state.frames > sum(state.unplaced.values()):
        note("no listed tower was in view: check the poses, and which column is the latitude")
    rest = f"{skipped} skipped" + f", {thermal} thermal not analysed" * bool(thermal)
    results.print(f"{state.frames} frames inspected, {rest}, {len(alerts)} alerts")


def _inspect(
    source: Source,
    workers: WorkerPool,
    recorder: Recorder,
    min_score: float | None,
    save_depth: bool,
    faults: Counter[str],
) -> Iterator[str | Skipped]:
    """For each frame, its line of the log or the reason why it has none."""
    pipeline, floor = workers.pipeline, THRESHOLDS_ONLY if min_score is None else min_score
    method = method_of(pipeline, floor)
    with closing(DetectionCache(recorder.folder, method, pipeline.models.labels)) as cache:
        for event, analysis, everything in _by_view(
            _analysed(source, workers, cache, floor), pipeline
        ):
            if isinstance(event, Skipped):
                yield event
            elif not isinstance(event, Frame):
                pipeline.add_reading(event)
            elif everything is not None:
                _, alerts, depth, fault, _ = pipeline.process(event, analysis, None, save_depth)
                recorder.store_soon(alerts)
                faults.update([fault] if fault else [])
                if save_depth and depth is not None:
                    write_depth(recorder.folder, *_depth_name(event, source), depth)
                yield detections_line(
                    event.source, everything[everything.scores >= (min_score or 0.0)]
                )
        if cache.reused:
            note(f"resumed: {cache.reused} frames had been done by an earlier run")


def _depth_name(frame: Frame, source: Source) -> tuple[str, bool]:
    """And whether it is a file's name. Each of a card's videos counts its frames from 0."""
    if isinstance(frame, VideoFrame) and len(source.moments) > 1:
        video, _, number = frame.source.rpartition("#")
        return f"{video}/{int(number):06}", True
    return frame.source, isinstance(frame, Photo)


def _analysed(
    source: Source, workers: WorkerPool, cache: DetectionCache, floor: float
) -> Iterator[tuple[Event, Analysis | None]]:
    for event, job in workers.ahead(source.events, floor, cache.known):
        if not (job and isinstance(event, Frame)):
            yield event, None
            continue
        try:
            analysis = job.result()
        except InputError as error:
            place = getattr(event, "place", None)
            yield Skipped(event.source, str(error), place, isinstance(event, Photo)), None
        else:
            cache.add(event, analysis)
            yield event, analysis


def _by_view(
    analysed: Iterable[tuple[Event, Analysis | None]], pipeline: Pipeline
) -> Iterator[tuple[Event, Analysis | None, Detections | None]]:
    """Takes out of each analysis the defects that another photo of its trigger shows better, and
    adds all that was found.
    """
    for trigger, group in groupby(analysed, key=lambda each: getattr(each[0], "trigger", "")):
        if not trigger:
            yield from ((event, own, own.found if own else None) for event, own in group)
            continue
        shots = [(event, own) for event, own in group if isinstance(event, Photo) and own]
        photos, found = [photo for photo, _ in shots], [own.found for _, own in shots]
        kept = seen_once(photos, found, lambda each: pipeline.models.policies.sort(each)[0])
        for (photo, own), defects in zip(shots, kept, strict=True):
            # It no longer shows those defects, and so must not count as a view without them.
            quality = own.quality if len(defects) == len(own.found) else None
            yield photo, own._replace(found=defects, quality=quality), own.found
