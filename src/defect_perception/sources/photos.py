"""A photo, or the photos of a card."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from defect_perception.errors import InputError
from defect_perception.files import check_size, read_bytes, version_of
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import CameraPose, Fix
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pictures import CompressedPicture, PictureHeader
from defect_perception.pipeline.pipeline import Photo
from defect_perception.settings import Settings
from defect_perception.sources.card import PHOTO_SUFFIXES, Card, read_card
from defect_perception.sources.heights import Flights, Heights, Level, Visit
from defect_perception.sources.photo_lens import Unzoomed
from defect_perception.sources.photo_tags import PhotoTags, read_tags
from defect_perception.sources.rtk import read_marks
from defect_perception.sources.source import Moment, Skipped, Source, period_of
from defect_perception.sources.thermal import NOT_ANALYSED, is_named_thermal
from defect_perception.sources.triggers import trigger_of

__all__ = ["PHOTO_SUFFIXES", "CardPhotos", "open_photo", "photo_source"]

_MOST_MB = 400
_NUMBER_IN_NAME = re.compile(r"(?<!\d)\d{4}(?!\d)")
_SAME_PHOTO_DEG = 2e-4  # A mark further than this from the photo's own GPS is of another photo.
_USUAL_GPS_ERROR_M = Settings().gps_error_m


def open_photo(path: Path) -> CompressedPicture:
    return CompressedPicture(read_bytes(path, _MOST_MB), upright=True)


def photo_source(path: Path, yaw_from: str) -> Source:
    """Photos in order of their path, without the card's videos."""
    card = read_card(path)
    if not card.photos:
        raise InputError(f"{path} holds no photos ({', '.join(sorted(PHOTO_SUFFIXES))})")
    return CardPhotos(card, yaw_from, Flights()).source()


class CardPhotos:
    """Reads all the tags first, since a photo's height and zoom are judged beside the others'."""

    def __init__(
        self, card: Card, yaw_from: str, flights: Flights, gps_error_m: float = _USUAL_GPS_ERROR_M
    ) -> None:
        self._card, self._yaw_from, self._gps_error_m = card, yaw_from, gps_error_m
        self._notes: list[str] = []
        self._tags = {path: tags for path in card.photos if (tags := self._read(path, {}))}
        self._thermal = {
            path
            for path in card.photos
            if is_named_thermal(path.name) or (path in self._tags and self._tags[path].is_thermal)
        }
        self._colour = [path for path in self._tags if path not in self._thermal]
        lenses = [self._tags[path].lens for path in self._colour]
        unzoomed = {(x.camera, x.true_mm): x.tagged_mm for x in lenses if not x.is_zoomed}
        for path, lens in zip(self._colour, lenses, strict=True):
            if lens.is_zoomed:
                self._tags[path] = self._read(path, unzoomed) or self._tags[path]
        self._marked = sum(map(self._apply_marks, card.marks))
        visits = {
            path: Visit(tags.stamp, tags.place, tags.heights)
            for path in self._colour
            if isinstance((tags := self._tags[path]).place, Geodetic)
        }
        self._levels = dict(zip(visits, flights.add(list(visits.values())), strict=True))

    @property
    def only_lens_mm(self) -> float:
        """The 35 mm equivalent, if all the colour photos have the same; otherwise 0."""
        lengths = {self._tags[path].lens.tagged_mm for path in self._colour}
        return lengths.pop() if len(lengths) == 1 else 0.0

    def source(self) -> Source:
        card = self._card
        moments = [
            Moment(tags.stamp, tags.stamp_step_s, self._place_of(path))
            for path, tags in self._tags.items()
            if tags.stamp
        ]
        return Source(
            [*card.photos, *card.marks],
            len(card.photos) + len(card.skipped),
            self._events(),
            [*self._notes, *(f"left out {n} {what}" for what, n in card.left_out.items() if n)],
            contents=list(self._contents()),
            moments={"": moments} if card.photos else {},
        )

    def _read(self, path: Path, unzoomed: Unzoomed) -> PhotoTags | None:
        try:
            check_size(path, _MOST_MB)
            with path.open("rb") as file:
                return read_tags(PictureHeader(file, upright=True), self._yaw_from, unzoomed)
        except (InputError, OSError):
            return None  # It is reported when its turn comes.

    def _apply_marks(self, file: Path) -> int:
        """To the photos of its folder whose tags have no RTK. Says to how many."""
        try:
            marks = read_marks(file)
        except InputError as error:
            self._notes.append(f"{error}; the photos keep the positions in their tags")
            return 0
        count = 0
        for path in (each for each in self._colour if each.parent == file.parent):
            numbers, tags = _NUMBER_IN_NAME.findall(path.stem), self._tags[path]
            mark = marks.get(int(numbers[-1])) if numbers else None
            if mark and not tags.sigma_m and _improves(mark, tags.place):
                heights = Heights(tags.heights.above_takeoff, mark.place.height, True)
                self._tags[path] = replace(
                    tags, place=mark.place, heights=heights, sigma_m=mark.sigma_m
                )
                count += 1
        return count

    def _place_of(self, path: Path) -> Geodetic | None:
        if not (tags := self._tags.get(path)) or isinstance(tags.place, Obstacle):
            return None
        height = self._levels.get(path, Level()).height_of(tags.heights)
        return tags.place._replace(height=height[0] if height else 0.0)

    def _events(self) -> Iterator[Photo | Skipped]:
        yield from self._card.skipped
        # The thermal ones first, so that none comes between the other photos of its trigger.
        for path in sorted(self._card.photos, key=lambda each: each not in self._thermal):
            name, place = self._card.name_of(path), self._place_of(path)
            if path in self._thermal:
                yield Skipped(name, NOT_ANALYSED, place, is_thermal=True)
                continue
            try:
                picture, version = open_photo(path), version_of(path)
            except (InputError, OSError) as error:
                yield Skipped(name, str(error), place)
                continue
            tags = self._tags.get(path) or read_tags(picture, self._yaw_from)
            level = self._levels.get(path, Level())
            pose, height = tags.pose_at(level), level.height_of(tags.heights)
            yield Photo(
                picture,
                name,
                tags.stamp,
                tags.stamp_is_utc,
                version=version,
                camera=tags.camera,
                pose=level.widened(pose, self._gps_error_m)
                if isinstance(pose, CameraPose)
                else pose,
                datum=height[1] if height else "unknown",
                takeoff_height=level.takeoff_height
                if height and height[1] == level.datum
                else None,
                stamp_step_s=tags.stamp_step_s,
                is_turned=tags.is_turned,
                place=place,
                height_m=height[0] if height else None,
                trigger=trigger_of(name),
            )

    def _contents(self) -> Iterator[str]:
        groups: dict[tuple[str, bool], list[PhotoTags]] = {}
        for path, tags in self._tags.items():
            groups.setdefault((tags.lens.camera[:60], path in self._thermal), []).append(tags)
        for (camera, is_thermal), group in groups.items():
            what = f"{len(group)} {'thermal ' * is_thermal}photos" + f" from {camera}" * bool(
                camera
            )
            plans = Counter("not analysed" if is_thermal else _plan(tags) for tags in group)
            listing = "; ".join(f"{count} " * (len(plans) > 1) + x for x, count in plans.items())
            yield f"{what}{period_of([tags.stamp for tags in group])}: {listing}"
        triggers = Counter(trigger_of(self._card.name_of(path)) for path in self._colour)
        if shared := sum(count > 1 for trigger, count in triggers.items() if trigger):
            yield f"{shared} triggers with a wide and a zoom photo: each counts as one view"
        if self._marked:
            yield f"RTK positions in MRK files: used for {self._marked} photos"
        if unread := len(self._card.photos) - len(self._tags) + len(self._card.skipped):
            yield f"{unread} files that cannot be read: each is named below"


def _improves(mark: Fix, own: Geodetic | Obstacle) -> bool:
    if isinstance(own, Obstacle):
        return own.reason is not Reason.NOT_A_JPEG
    return bool(mark.sigma_m) and math.dist(own[:2], mark.place[:2]) < _SAME_PHOTO_DEG


def _plan(tags: PhotoTags) -> str:
    if isinstance(pose := tags.pose, Obstacle):
        return f"inspected, but the tags give no pose ({pose})"
    if not tags.camera:
        return f"inspected, but {Obstacle(Reason.NO_FOCAL_LENGTH)}"
    return "inspected, and placed by their tags" + " with RTK" * bool(tags.sigma_m)
