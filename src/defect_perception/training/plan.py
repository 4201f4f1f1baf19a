"""From what the user asks of `train` to a recipe, its photos and the weights to begin from."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from defect_perception.errors import SettingError
from defect_perception.settings import Settings
from defect_perception.training.data.formats.folder import read_dataset
from defect_perception.training.data.sets import LoadedSet, load_set, load_sets
from defect_perception.training.fine_tuning import recipe_for
from defect_perception.training.recipe import AnyRecipe, read_recipe
from defect_perception.training.weights import Weights

_LEAST_TO_RELEARN = 5  # With fewer, the new network would forget more than it learns.


class Plan(NamedTuple):
    recipe: AnyRecipe
    sets: list[LoadedSet]
    start: Weights | None


def plan_run(
    data: Path,
    recipe_file: Path | None,
    start: str | None,
    architecture: str | None,
    components: Sequence[str],
    keep_labels: bool,
    relearn: bool,
    log: Callable[[str], None],
) -> Plan:
    if recipe_file:
        if architecture or components or relearn or not keep_labels:
            raise SettingError(
                "a recipe sets the architecture, the components, keep_labels and relearn"
            )
        recipe = read_recipe(recipe_file)
        return Plan(recipe, load_sets(recipe, data), Weights.load(start) if start else None)
    if architecture and start:
        raise SettingError("give --architecture or --start, not both")

    weights = None if architecture else Weights.load(start or Settings().model)
    if weights and not weights.labels:
        raise SettingError(f"{start} is no detector; continue it with its --recipe")
    origin = weights.card if weights else architecture
    if origin is None:
        raise SettingError(f"{start} is a run; export it, and start from that model")
    dataset = read_dataset(data)
    recipe = recipe_for(dataset, origin, components, keep_labels, log)
    recipe = recipe.model_copy(update={"relearn": relearn})
    loaded = load_set(recipe.sets[0], dataset)
    trained, held_out, val = loaded.parts
    counts = Counter(label for photo in trained for label in photo.labels)
    log(f"{' and '.join(dataset.formats)}: {len(trained)} photos to train on, {len(val)} to score")
    log("objects: " + ", ".join(f"{counts[label]} {label}" for label in recipe.labels))
    if unscored := set(recipe.labels) - {label for photo in val for label in photo.labels}:
        log(f"no photo is left to score {', '.join(sorted(unscored))} on")
    counts.update(label for photo in held_out for label in photo.labels)
    if relearn and (few := [x for x in recipe.labels if counts[x] < _LEAST_TO_RELEARN]):
        lack = f"under {_LEAST_TO_RELEARN} training examples of {', '.join(few)}"
        if few == recipe.labels:
            raise SettingError(f"--relearn needs more true examples: {lack}")
        log(f"{lack}, so the shipped network still answers there too")
        recipe = recipe.model_copy(update={"not_relearned": few})
    if not recipe.keep_labels:
        log("the model will know only these labels")
    if alerted := [label for label in recipe.labels if label not in recipe.components]:
        log(f"will raise alerts: {', '.join(alerted)}; --component names those that must not")
    for text in dataset.notes:
        log(text)
    return Plan(recipe, [loaded], weights)
