"""Gives the photos of a source their matched poses, one group at a time."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from rich.progress import Progress
from threadpoolctl import threadpool_limits

from defect_perception.calibration.lens_file import calibration_in
from defect_perception.errors import InputError
from defect_perception.frame import Pixels
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import on_ellipsoid
from defect_perception.matching.group import match_group
from defect_perception.matching.neighbours import groups_of
from defect_perception.matching.priors import camera_of, has_height, place_of, priors_of
from defect_perception.matching.refined import GroupCache, Refined, refined_in
from defect_perception.pipeline.pipeline import Photo
from defect_perception.settings import OFF, InspectSettings
from defect_perception.sources.photos import open_photo
from defect_perception.sources.source import Event, Skipped, Source

_CACHE_FOLDER = ".matched"
_MOST_THREADS = 8


def with_matched_poses(
    source: Source, path: Path, out: Path, settings: InspectSettings, bar: Progress
) -> Source:
    """`path` is the photos' folder. The note on the outcome is there once the events have ended."""
    if settings.match_photos == OFF or path.is_file():
        return source
    notes = list(source.notes)
    matcher = _Matcher(path, out / _CACHE_FOLDER, settings, bar, notes.append)
    return source._replace(events=matcher.posed(source.events), notes=notes)


@dataclass(frozen=True)
class _OnDisk:
    """A picture that takes no memory while it waits."""

    path: Path
    size: tuple[int, int]

    def bgr(self, width: int, height: int) -> Pixels:
        return open_photo(self.path).bgr(width, height)


class _Matcher:
    def __init__(
        self,
        folder: Path,
        cache: Path,
        settings: InspectSettings,
        bar: Progress,
        note: Callable[[str], None],
    ) -> None:
        self._folder, self._cache, self._settings = folder, cache, settings
        self._bar, self._note = bar, note
        self._calibrated: Camera | None = calibration_in(settings)
        self._blocks = 0

    def posed(self, events: Iterator[Event]) -> Iterator[Event]:
        """Until a photo has a position, nothing is held back or read twice."""
        for event in events:
            if self._can_match(event):
                waiting: list[Event] = []
                for each in chain([event], events):
                    waiting.append(self._set_aside(each))
                    if not isinstance(each, Photo | Skipped):  # A video would fill the memory.
                        break
                yield from map(self._reopened, self._matched(waiting))
            else:
                yield event

    def _matched(self, events: list[Event]) -> Iterator[Event]:
        photos = [e for e in events if isinstance(e, Photo) and self._can_match(e)]
        groups = {group[0].source: group for group in _groups_of(photos)}
        if not groups:
            yield from events
            return
        task = self._bar.add_task("Matching", total=sum(map(len, groups.values())))
        matched: dict[str, Photo] = {}
        done = 0
        for event in events:
            if isinstance(event, Photo) and (group := groups.get(event.source)):
                datum = next(filter(has_height, group)).datum
                results = self._refined(group, lambda steps: self._bar.advance(task, steps))
                for each in results:
                    photo = replace(group[each.photo], datum=datum)
                    matched[photo.source] = each.applied_to(photo, self._blocks + 1)
                self._blocks += len({each.block for each in results})
                done += len(group)
                self._bar.update(task, completed=done)
            yield matched.get(event.source, event) if isinstance(event, Photo) else event
        rest = "; the others keep the poses that they came with" * (len(matched) < len(photos))
        self._note(f"matched {len(matched)} of {len(photos)} photos{rest}")

    def _refined(self, photos: Sequence[Photo], advance: Callable[[float], None]) -> list[Refined]:
        world, priors = priors_of(photos, self._calibrated, self._settings.gps_error_m)
        cache = GroupCache(self._cache, photos, priors)
        if (known := cache.read()) is not None:
            return known
        threads = self._settings.threads or len(os.sched_getaffinity(0))
        pool = ThreadPoolExecutor(min(threads, _MOST_THREADS))
        try:
            with threadpool_limits(1, "blas"):  # Its sums would depend on the number of cores.
                blocks = match_group([photo.picture for photo in photos], priors, pool, advance)
        finally:
            pool.shutdown(cancel_futures=True)  # For Ctrl-C.
        cache.write(results := list(refined_in(blocks, priors, world)))
        return results

    def _can_match(self, event: Event) -> bool:
        return isinstance(event, Photo) and bool(
            place_of(event) and camera_of(event, self._calibrated)
        )

    def _set_aside(self, event: Event) -> Event:
        if not isinstance(event, Photo):
            return event
        return replace(event, picture=_OnDisk(self._folder / event.source, event.picture.size))

    def _reopened(self, event: Event) -> Event:
        if not isinstance(event, Photo):
            return event
        try:
            return replace(event, picture=open_photo(self._folder / event.source))
        except InputError as error:
            return Skipped(event.source, str(error), event.place)


def _groups_of(photos: Sequence[Photo]) -> Iterator[list[Photo]]:
    """Photos near each other, whose heights count from the same datum. Some may have none."""
    latitudes, longitudes, _ = np.array([place_of(photo) for photo in photos]).T
    for indices in groups_of(on_ellipsoid(latitudes, longitudes)):
        near = [photos[n] for n in indices]
        for datum, _ in Counter(photo.datum for photo in near if has_height(photo)).most_common(1):
            yield [photo for photo in near if photo.datum == datum or not has_height(photo)]
