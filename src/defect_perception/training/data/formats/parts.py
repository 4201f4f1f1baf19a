"""Divides a set into the photos that train, those that choose thresholds, and those that score."""

import math
from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from defect_perception.training.data.formats.folder import Dataset
from defect_perception.training.data.formats.photo import LabelledPhoto

_LONGEST_RUN = 5


class Parts(NamedTuple):
    trained: list[LabelledPhoto]
    held_out: list[LabelledPhoto]
    val: list[LabelledPhoto]


def divide(dataset: Dataset, is_scored: bool = True) -> Parts:
    """A tenth of the training photos is held out. With no val split, a fifth does both jobs."""
    photos = dataset.split("train")
    if not is_scored:
        return Parts(photos, [], [])
    if val := dataset.scored:
        return Parts(*_hold_out(photos, every=10), val)
    trained, held_out = _hold_out(photos, every=5)
    return Parts(trained, held_out, held_out)


def _hold_out(
    photos: list[LabelledPhoto], every: int
) -> tuple[list[LabelledPhoto], list[LabelledPhoto]]:
    """In runs, because photos with neighbouring names often show the same string."""
    run = min(max(1, len(photos) // (2 * every)), _LONGEST_RUN)
    is_out: dict[str, bool] = {}
    for index, photo in enumerate(photos):
        is_out.setdefault(_original(photo), index // run % every == 1)
    learned = {label for p in photos if not is_out[_original(p)] for label in p.labels}
    for photo in photos:  # A rare label's only examples must teach.
        if set(photo.labels) - learned:
            is_out[_original(photo)] = False
    originals = defaultdict(set)
    for photo in photos:
        for label in photo.labels:
            originals[label].add(_original(photo))
    for _, own in sorted(originals.items()):  # And one that the runs missed needs a score.
        if not any(is_out[name] for name in own):
            spare = (
                name
                for name in sorted(own)
                if all(sum(not is_out[n] for n in o) > 2 for o in originals.values() if name in o)
            )
            for name in islice(spare, math.ceil(len(own) / every)):
                is_out[name] = True
    held_out = [photo for photo in photos if is_out[_original(photo)]]
    return [photo for photo in photos if not is_out[_original(photo)]], held_out


def _original(photo: LabelledPhoto) -> str:
    """Roboflow names the augmented copies of one photo alike, up to .rf."""
    return str(photo.path).partition(".rf.")[0]
