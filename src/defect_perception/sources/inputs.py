"""Tells what kind of input a path is."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path

from defect_perception.errors import InputError
from defect_perception.frame import Frame, Picture
from defect_perception.settings import Settings
from defect_perception.sources.card import BAG_SUFFIXES, PHOTO_SUFFIXES, kind_of, read_card
from defect_perception.sources.heights import Flights
from defect_perception.sources.photos import CardPhotos
from defect_perception.sources.source import Event, Skipped, Source
from defect_perception.sources.thermal import NOT_ANALYSED, is_named_thermal
from defect_perception.sources.video import Video

_MOST_LOGS_NAMED = 5


def is_bag(path: Path) -> bool:
    """A card stays one, though a bag's file was saved on it."""
    if not path.is_dir():
        return kind_of(path) in BAG_SUFFIXES
    if not any(kind_of(each) in BAG_SUFFIXES for each in path.glob("[!.]*")):
        return False
    return (path / "metadata.yaml").is_file() or not _pictures_in(path)


def _pictures_in(path: Path) -> int:
    card = read_card(path)
    return len(card.photos) + len(card.videos)


def open_source(
    path: Path, topics: Mapping[str, str], photo_yaw: str, settings: Settings | None = None
) -> Source:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not is_bag(path):
        return _card_source(path, photo_yaw, settings or Settings())
    from defect_perception.sources.bags import bag_source  # Slow to import.

    source = bag_source(path, topics)
    if beside := path.is_dir() and _pictures_in(path):
        text = f"left out {beside} photos and videos beside the bag; to inspect them, name them"
        return source._replace(notes=[*source.notes, text])
    return source


def _card_source(path: Path, photo_yaw: str, settings: Settings) -> Source:
    card, flights = read_card(path), Flights()
    if not (card.photos or card.videos):
        kinds = ", ".join(sorted(PHOTO_SUFFIXES))
        raise InputError(f"{path} holds no photos ({kinds}) or videos, and is not a bag")
    photos = CardPhotos(card, photo_yaw, flights, settings.gps_error_m)
    parts = []
    for file in card.videos:
        name = card.name_of(file)
        if is_named_thermal(name):
            parts.append(_passed_over(file, Skipped(name, NOT_ANALYSED, is_thermal=True)))
            continue
        try:
            parts.append(Video(file, name, flights, settings, photos.only_lens_mm).source())
        except InputError as error:
            if file == path:
                raise
            parts.append(_passed_over(file, Skipped(name, str(error))))
    parts.append(photos.source())

    notes = list(chain.from_iterable(part.notes for part in parts))
    if shifts := flights.shifts_m:
        notes.append(
            f"{len(shifts)} flights took off higher or lower than another nearby, by up to "
            f"{max(map(abs, shifts)):.0f} m; their heights were matched by their altitudes"
        )
    contents = list(chain.from_iterable(part.contents for part in parts))
    if logs := ", ".join(map(card.name_of, card.logs[:_MOST_LOGS_NAMED])):
        contents.append(f"{logs}: not read, unless given with --poses or --assets")

    def events() -> Iterator[Event]:
        for part in parts:
            known = len(part.notes)
            yield from part.events
            notes.extend(part.notes[known:])

    counts = [part.frame_count for part in parts]
    return Source(
        [file for part in parts for file in part.files],
        None if None in counts else sum(filter(None, counts)),
        events(),
        notes,
        contents=contents,
        moments={name: own for part in parts for name, own in part.moments.items()},
    )


def _passed_over(video: Path, why: Skipped) -> Source:
    plan = "a thermal video: not analysed" if why.is_thermal else "a video that cannot be read"
    return Source([video], 1, iter([why]), contents=[f"{why.source}, {plan}"])


def first_pictures(path: Path, most: int) -> list[Picture]:
    frames = (event for event in open_source(path, {}, "auto").events if isinstance(event, Frame))
    if pictures := [frame.picture for frame in islice(frames, most)]:
        return pictures
    raise InputError(f"{path} has no frame that can be read")
