"""How two photos stand to each other, from the features that they share."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats, dots, lengths
from defect_perception.matching.features import Features, likely_matches
from defect_perception.matching.neighbours import Indices
from defect_perception.matching.priors import Prior, heading_of

LEAST_MATCHES = 25  # Chance gives up to about 15.
_LEAST_AGAINST_THE_COMPASS = 100  # A tower looks much the same from the opposite side.
_MISS_PX = 2.0
# With a rough lens, the motion that fits the ground misses the tower, whose points are the ones
# that can correct the lens. So the adjustment gets those too.
_LOOSE_MISS_PX = 16.0
# From further apart, a lattice matches only its other faces, or bars that merely seem to cross.
_MOST_PLAIN_PARALLAX = math.radians(22)
_MORE_THAN_THE_GROUND = 1.3  # A match from above with so much parallax is on the lattice too.
_NEARLY_AS_MANY = 0.8
_MOST_SIGMAS = 4.0


class Link(NamedTuple):
    matches: Indices  # [N, 2], into the points of each photo.
    rotation: Floats  # From the second optical frame to the first.
    direction: Floats  # To the second camera, in the first's frame. Of any use only with parallax.


def link_between(
    first: Features, second: Features, first_prior: Prior, second_prior: Prior
) -> Link | None:
    matches, are_from_above = likely_matches(first, second)
    if len(matches) < LEAST_MATCHES:
        return None
    here, there = first.points[matches[:, 0]], second.points[matches[:, 1]]
    focal_px = min(first.focal_px, second.focal_px)

    def link_of(rotation: Floats, direction: Floats, miss_px: float) -> Link:
        agree, parallax = _agreeing(here, there, rotation, direction, miss_px / focal_px)
        of_ground = np.percentile([0, *parallax[agree & are_from_above]], 75)
        on_ground = are_from_above & (parallax < _MORE_THAN_THE_GROUND * of_ground)
        return Link(
            matches[agree & (on_ground | (parallax < _MOST_PLAIN_PARALLAX))], rotation, direction
        )

    links = [link_of(*motion, _MISS_PX) for motion in _motions(here, there, focal_px)]
    # Flat ground fits two motions equally well, so the tags choose between them.
    most = max((len(link.matches) for link in links), default=0)
    plausible = []
    for link in links:
        count = len(link.matches)
        tilt, heading = _sigmas_from_tags(link.rotation, first_prior, second_prior)
        least = _LEAST_AGAINST_THE_COMPASS if heading > _MOST_SIGMAS else LEAST_MATCHES
        if tilt < _MOST_SIGMAS and count >= max(least, _NEARLY_AS_MANY * most):
            plausible.append((count / most - 0.1 * (tilt + min(heading, _MOST_SIGMAS)), link))
    if not plausible:
        return None
    _, rotation, direction = max(plausible, key=lambda each: each[0])[1]
    return link_of(rotation, direction, _LOOSE_MISS_PX)


def _motions(here: Floats, there: Floats, focal_px: float) -> Iterator[tuple[Floats, Floats]]:
    """Those of the essential matrix and of the homography. OpenCV's sampling has a fixed seed."""
    matrix, pixels = np.diag([focal_px, focal_px, 1.0]), (there * focal_px, here * focal_px)
    essential, _ = cv2.findEssentialMat(*pixels, matrix, cv2.USAC_ACCURATE, 0.999, _MISS_PX)
    if essential is not None:
        one, other, direction = cv2.decomposeEssentialMat(essential[:3])
        for rotation in (one, other):
            for sign in (1, -1):
                yield np.asarray(rotation, float), sign * np.asarray(direction[:, 0], float)
    homography, _ = cv2.findHomography(*pixels, cv2.USAC_DEFAULT, 2 * _MISS_PX, maxIters=500)
    if homography is not None:
        _, rotations, shifts, _ = cv2.decomposeHomographyMat(homography, matrix)
        for rotation, shift in zip(rotations, shifts, strict=True):
            if np.isfinite(rotation).all() and np.isfinite(shift).all():
                shift = shift[:, 0] + 1e-9  # It is zero for a camera that only turned.
                yield np.asarray(rotation, float), shift / np.linalg.norm(shift)


def _agreeing(
    here: Floats, there: Floats, rotation: Floats, direction: Floats, miss: float
) -> tuple[NDArray[np.bool_], Floats]:
    """The matches whose rays meet in front of both cameras, or far away; and their angles."""
    first, second = (np.column_stack([each, np.ones(len(each))]) for each in (here, there))
    second = second @ rotation.T
    normals = np.cross(direction, first), np.cross(direction, second)
    slope = np.hypot(lengths(normals[0]), lengths(normals[1]))
    do_meet = np.abs(dots(normals[0], second)) < miss * slope
    parallax = np.cross(first, second)
    in_front = (dots(normals[0], parallax) > 0) & (dots(normals[1], parallax) > 0)
    angles = np.arctan2(lengths(parallax), dots(first, second))
    return do_meet & (in_front | (angles < 3 * miss)), angles


def _sigmas_from_tags(rotation: Floats, first: Prior, second: Prior) -> tuple[float, float]:
    """How far the tilt and the heading are from the tags'. A compass's bias cancels."""
    if first.rotation is None or second.rotation is None:
        return 0.0, 0.0
    turn = first.rotation @ rotation @ second.rotation.T
    return (
        math.acos(min(1.0, max(-1.0, turn[2, 2])))
        / math.hypot(first.tilt_sigma, second.tilt_sigma),
        abs(float(heading_of(turn))) / math.hypot(first.heading_sigma, second.heading_sigma),
    )
