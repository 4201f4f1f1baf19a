"""The sets of a recipe, read and divided."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from defect_perception.errors import InputError
from defect_perception.inference.model_store import TrainingData
from defect_perception.training.checkpoint import RunState
from defect_perception.training.data.formats.folder import Dataset, read_dataset
from defect_perception.training.data.formats.parts import Parts, divide
from defect_perception.training.recipe import Schedule, TrainingSet


class LoadedSet(NamedTuple):
    entry: TrainingSet
    name: str
    parts: Parts

    @property
    def credits(self) -> TrainingData:
        about = self.entry.model_dump(include={"labels", "credit", "licence"})
        return TrainingData(name=self.name, photos=len(self.parts.trained), **about)


def load_sets(recipe: Schedule, data: Path) -> list[LoadedSet]:
    return [
        load_set(entry, read_dataset(data / entry.folder, needs_objects=bool(entry.labels)))
        for entry in recipe.sets
    ]


def load_set(entry: TrainingSet, dataset: Dataset) -> LoadedSet:
    if unknown := set(dataset.names) - {*entry.labels, *entry.background}:
        names = ", ".join(sorted(unknown))
        raise InputError(f"{dataset.folder} has classes that the recipe lacks: {names}")
    name = dataset.folder.resolve().name if entry.folder == "." else entry.folder
    ours = dataset.without(entry.background).doubled(entry.also).renamed(entry.labels)
    if entry.strings:
        ours = ours.with_strings(entry.strings)
    return LoadedSet(entry, name, divide(ours, entry.scored))


def split_digest(sets: Sequence[LoadedSet]) -> str:
    names = [[sorted(p.path.name for p in photos) for photos in each.parts] for each in sets]
    return hashlib.sha256(ascii(names).encode()).hexdigest()


def check_same_split(state: RunState, sets: Sequence[LoadedSet]) -> None:
    """Other photos divide otherwise, and some that were trained on would be scored."""
    if state.split != split_digest(sets):
        raise InputError(
            f"photos were added to {state.data}, or removed, since this run began; "
            "undo that, or train into another folder"
        )
