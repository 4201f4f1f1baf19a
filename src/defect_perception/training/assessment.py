"""A run's calibration, thresholds and scores, from photos that it never trained on."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from defect_perception.inference.detector import Detector
from defect_perception.inference.model_store import Calibration, SetScore
from defect_perception.training.calibration import fit_calibration
from defect_perception.training.data.sets import LoadedSet
from defect_perception.training.evaluation import detect_all, score, with_zoom
from defect_perception.training.recipe import Recipe
from defect_perception.training.thresholds import (
    Curve,
    Judged,
    Outcome,
    choose_threshold,
    curve_of,
    outcomes_of,
)


class Assessment(NamedTuple):
    thresholds: dict[str, float]
    calibration: dict[str, Calibration]
    scores: dict[str, SetScore]
    curves: dict[str, Curve]  # This and the next are of the val photos.
    mistakes: list[Outcome]  # The worst first: sure of nothing, or blind to something.


def seconds_to_assess(detector: Detector, sets: Sequence[LoadedSet]) -> float:
    """Judged by two photos, after one to warm up."""
    photos = [photo for each in sets for photo in {*each.parts.held_out, *each.parts.val}]
    detect_all(zoom := with_zoom(detector), photos[:1])
    started = time.monotonic()
    detect_all(zoom, photos[-2:])
    return (time.monotonic() - started) * len(photos) / 2


def assess(detector: Detector, recipe: Recipe, sets: Sequence[LoadedSet]) -> Assessment:
    held_out: dict[str, list[Outcome]] = defaultdict(list)
    val: dict[str, list[Outcome]] = defaultdict(list)
    scores, zoom = {}, with_zoom(detector)
    for entry, name, parts in sets:
        photos = list({*parts.held_out, *parts.val})
        found = dict(zip(photos, detect_all(zoom, photos), strict=True))
        for label in entry.known_labels:
            held_out[label] += outcomes_of(label, [Judged(p, found[p]) for p in parts.held_out])
            val[label] += outcomes_of(label, [Judged(p, found[p]) for p in parts.val])
        if any(photo.labels for photo in parts.val):
            scores[f"{name} val"] = score(parts.val, [found[p].rows() for p in parts.val])

    # Sets differ in whether a double string is one box or two, so hardware is left as it is.
    alerted = [label for label in recipe.labels if label not in recipe.components]
    fits = {label: fit_calibration(held_out[label]) for label in alerted}
    calibration = {label: fit for label, fit in fits.items() if fit}
    thresholds = {
        label: choose_threshold(curve_of(held_out[label]), recipe.lowest_threshold)
        for label in recipe.labels
    }
    for label, fit in calibration.items():
        thresholds[label] = round(fit(thresholds[label]), 3)
        val[label] = [each._replace(score=fit(each.score)) for each in val[label]]
    mistakes = [
        outcome
        for label in recipe.labels
        for outcome in val[label]
        if outcome.is_object != (outcome.score >= thresholds[label])
    ]
    mistakes.sort(key=lambda outcome: -abs(outcome.score - thresholds[outcome.label]))
    curves = {label: curve_of(val[label]) for label in recipe.labels}
    return Assessment(thresholds, calibration, scores, curves, mistakes)
