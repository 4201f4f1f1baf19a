"""Makes blocks of linked photos, and keeps only those that stand up to checks.

A wrong pose is worse than the tags' rough one, since later stages trust it far more.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.matching.adjustment import Adjusted, adjust
from defect_perception.matching.features import Features
from defect_perception.matching.first_guess import averaged_rotations, poses_in_world
from defect_perception.matching.links import Link
from defect_perception.matching.neighbours import Indices, Pair, components, sets_of
from defect_perception.matching.priors import Prior
from defect_perception.matching.tie_points import Sightings, sightings_of
from defect_perception.matching.uncertainty import Errors, errors_of

_MOST_ATTEMPTS = 4
_LEAST_SHARE_KEPT, _LEAST_KEPT = 0.25, 15  # Of a link's points, by the adjustment.
_MOST_TAG_SIGMAS, _MOST_RMS_TAG_SIGMAS = 5.0, 1.6  # For one photo, and for a block.
_MOST_MEDIAN_MISS_PX = 1.0
_MOST_OWN_ANGLE = math.radians(3.0)  # Tags do about as well.
_MOST_SCALE_SIGMA, _MOST_SHARED_SHARE_OF_RANGE = 0.3, 0.4
_FARTHEST_M = 200.0  # Beyond it, the photos show no parallax to speak of.
_MOST_LENS_CHANGE = np.array([0.2, 0.4, 0.3])
_LEAST_AGAINST_THE_COMPASS = 3  # Photos. Two fit any GPS positions, so those check nothing.


class Block(NamedTuple):
    photos: Indices  # Into the group.
    adjusted: Adjusted
    errors: list[Errors]


def blocks_of(
    priors: Sequence[Prior],
    features: Mapping[int, Features],
    links: Mapping[Pair, Link],
    attempts: int = _MOST_ATTEMPTS,
) -> Iterator[Block]:
    """Where a check fails, the links to blame are cut, and what is left is adjusted again."""
    for photos in sets_of(components(len(priors), links)):
        index = {photo: n for n, photo in enumerate(photos.tolist())}
        own = {(index[a], index[b]): link for (a, b), link in links.items() if a in index}
        own_priors = [priors[photo] for photo in index]
        if not any(prior.has_height for prior in own_priors):
            continue
        rotations, wrong = averaged_rotations(len(photos), own)
        left_attempts = attempts if wrong else attempts - 1
        if not wrong:
            sightings = sightings_of([features[photo] for photo in index], own)
            adjusted = _adjusted(rotations, own_priors, own, sightings)
            if adjusted is None:
                continue
            wrong = _broken_links(own, sightings, adjusted.sightings)
            if not wrong:
                errors = errors_of(adjusted)
                wrong = _links_of_misfits(adjusted, errors, own)
                if not wrong and _is_plausible(adjusted, errors):
                    yield Block(photos, adjusted, errors)
        if wrong and left_attempts:
            left = {(photos[a], photos[b]): x for (a, b), x in own.items() if (a, b) not in wrong}
            yield from blocks_of(priors, features, left, left_attempts)


def _adjusted(
    rotations: Floats, priors: Sequence[Prior], links: Mapping[Pair, Link], sightings: Sightings
) -> Adjusted | None:
    if not len(sightings.points):
        return None
    try:
        return adjust(*poses_in_world(rotations, priors, links), priors, sightings)
    except np.linalg.LinAlgError:  # Nothing holds some pose in place.
        return None


def _broken_links(links: Mapping[Pair, Link], before: Sightings, after: Sightings) -> list[Pair]:
    """Those whose points the adjustment could not fit."""

    def shared(seen: Sightings, pair: Pair) -> int:
        return len(np.intersect1d(*(seen.points[seen.photos == photo] for photo in pair)))

    return [
        pair
        for pair in links
        if shared(after, pair) < max(_LEAST_SHARE_KEPT * shared(before, pair), _LEAST_KEPT)
    ]


def _links_of_misfits(
    adjusted: Adjusted, errors: Sequence[Errors], links: Mapping[Pair, Link]
) -> list[Pair]:
    """Those of the photos that are far from their GPS position or tilt, or only loosely held."""
    misses = adjusted.tag_misses
    from_tags = np.maximum(lengths(misses[:, :2]), lengths(misses[:, 3:])) / _MOST_TAG_SIGMAS
    faults = np.maximum(from_tags, np.array([each.angle for each in errors]) / _MOST_OWN_ANGLE)
    # One bad photo drags its neighbours along, so only the worst go.
    is_misfit = (faults > 1) & (faults >= 0.7 * faults.max())
    return [pair for pair in links if is_misfit[list(pair)].any()]


def _is_plausible(adjusted: Adjusted, errors: Sequence[Errors]) -> bool:
    range_m = np.median([each.range_m for each in errors])
    is_against_compass = (np.abs(adjusted.tag_misses[:, 2]) > _MOST_TAG_SIGMAS).any()
    return bool(
        np.median(adjusted.misses_px) < _MOST_MEDIAN_MISS_PX
        and (np.abs(adjusted.bundle.lenses) < _MOST_LENS_CHANGE).all()
        and np.mean(np.delete(adjusted.tag_misses, 2, axis=1) ** 2) < _MOST_RMS_TAG_SIGMAS**2
        and range_m < _FARTHEST_M
        and np.median([each.scale for each in errors]) < _MOST_SCALE_SIGMA
        and np.median([max(each.shared_m) for each in errors])
        < _MOST_SHARED_SHARE_OF_RANGE * range_m
        and (len(errors) >= _LEAST_AGAINST_THE_COMPASS or not is_against_compass)
    )
