"""SIFT features of a photo, as it is and as if its ground were seen from above.

Grass looks quite different after a turn of 70° around a tower, but the same from above.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats, lengths
from defect_perception.frame import Picture, Pixels
from defect_perception.matching.neighbours import Indices
from defect_perception.matching.priors import Prior
from defect_perception.pictures import grey_copy

_LONG_SIDE_PX = 1400
_MOST_PLAIN, _MOST_FROM_ABOVE = 3000, 4000
_CONTRAST = 0.02  # Half the usual, for fields.
_LEAST_DIP = math.radians(20)  # Ground that is nearer to the horizon is too smeared.
_LOOKS_DOWN = math.radians(70)
_LEAST_GROUND_SHARE = 0.1
# For a photo without angles. Even a view that is 15° off matches better than the plain one.
_USUAL_UP = -np.array([0, math.cos(math.radians(32)), math.sin(math.radians(32))])
_DESCRIPTOR_LENGTH = 512
_RATIO = 0.85


class Described(NamedTuple):
    spots: Indices  # Into `Features.points`. SIFT may describe one spot in several turns.
    descriptors: NDArray[np.uint8]


class Features(NamedTuple):
    points: Floats  # On the plane z = 1 of the prior's camera.
    focal_px: float  # Of the copy in which they were found.
    plain: Described
    from_above: Described


def features_of(picture: Picture, prior: Prior) -> Features:
    grey = grey_copy(picture, min(_LONG_SIDE_PX, max(picture.size)))
    size = grey.shape[::-1]
    matrix = prior.camera.resized(size).matrix
    up = _USUAL_UP if prior.rotation is None else prior.rotation[2]
    looks_down = -up[2] > math.sin(_LOOKS_DOWN)
    pixels, plain = _sift(grey, _MOST_FROM_ABOVE if looks_down else _MOST_PLAIN)
    count, from_above = len(pixels), plain[:0]
    if not looks_down and (view := _view_from_above(size, matrix, up)):
        warp, warped_size = view
        inside = cv2.warpPerspective(np.ones_like(grey), warp, warped_size)
        mask = cv2.erode(inside, np.ones((9, 9), np.uint8))
        more, from_above = _sift(
            cv2.warpPerspective(grey, warp, warped_size), _MOST_FROM_ABOVE, mask
        )
        more = np.column_stack([more, np.ones(len(more))]) @ np.linalg.inv(warp).T
        pixels = np.concatenate([pixels, more[:, :2] / more[:, 2:]])
    pixels, spots = np.unique(pixels, axis=0, return_inverse=True)
    rays = prior.camera.rays(pixels + 0.5, size) if len(pixels) else np.zeros((0, 3))
    as_it_is = Described(spots.ravel()[:count], plain)
    return Features(
        rays[:, :2] / rays[:, 2:],
        float(matrix[0, 0]),
        as_it_is,
        as_it_is if looks_down else Described(spots.ravel()[count:], from_above),
    )


def likely_matches(first: Features, second: Features) -> tuple[Indices, NDArray[np.bool_]]:
    """[N, 2]: spots that look alike, each at most once; and which of them do so from above."""
    matches = _alike(first.from_above, second.from_above)
    count = len(matches)
    if first.from_above is not first.plain or second.from_above is not second.plain:
        matches = np.concatenate([matches, _alike(first.plain, second.plain)])
    kept = np.arange(len(matches))
    for side in range(2):
        kept = kept[np.sort(np.unique(matches[kept, side], return_index=True)[1])]
    return matches[kept], kept < count


def _alike(first: Described, second: Described) -> Indices:
    """Lowe's ratio test, the most distinct first. A matrix product beats OpenCV's matchers."""
    if min(len(first.spots), len(second.spots)) < 2:
        return np.zeros((0, 2), np.intp)
    likeness = first.descriptors.astype(np.float32) @ second.descriptors.astype(np.float32).T
    rows, best = np.arange(len(likeness)), likeness.argmax(axis=1)
    nearest = _DESCRIPTOR_LENGTH**2 - likeness[rows, best]
    likeness[rows, best] = 0
    ratios = nearest.clip(min=1) / (_DESCRIPTOR_LENGTH**2 - likeness.max(axis=1)).clip(min=1)
    kept = np.argsort(ratios, kind="stable")[: np.count_nonzero(ratios < _RATIO**2)]
    return np.column_stack([first.spots[kept], second.spots[best[kept]]])


def _sift(grey: Pixels, most: int, mask: Pixels | None = None) -> tuple[Floats, NDArray[np.uint8]]:
    """With RootSIFT descriptors."""
    found, descriptors = cv2.SIFT.create(most, 3, _CONTRAST).detectAndCompute(grey, mask)
    if not found:
        return np.zeros((0, 2)), np.zeros((0, 128), np.uint8)
    roots = np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True).clip(min=1))
    # OpenCV doubles the picture first, which shifts every point by a quarter of a pixel.
    pixels = np.array([each.pt for each in found]) - 0.25
    return pixels, (roots * _DESCRIPTOR_LENGTH).round().clip(max=255).astype(np.uint8)


def _view_from_above(
    size: tuple[int, ...], matrix: Floats, up: Floats
) -> tuple[Floats, tuple[int, int]] | None:
    """The homography to a camera that looks straight down, and the size of its picture."""
    grid = np.meshgrid(np.linspace(0, size[0] - 1, 40), np.linspace(0, size[1] - 1, 40), [1.0])
    right = np.cross((0, 0, 1), up)
    right /= max(float(lengths(right)), 1e-9)
    to_rays = np.array([right, np.cross(-up, right), -up]) @ np.linalg.inv(matrix)
    rays = np.stack(grid, axis=-1).reshape(-1, 3) @ to_rays.T
    is_ground = rays[:, 2] > math.sin(_LEAST_DIP) * lengths(rays)
    if is_ground.mean() < _LEAST_GROUND_SHARE:
        return None
    ground = rays[is_ground, :2] / rays[is_ground, 2:]
    low, extent = ground.min(axis=0), np.ptp(ground, axis=0)
    scale = math.sqrt(min(1, 2 * is_ground.mean()) * size[0] * size[1] / extent.prod())
    placed = np.array([[scale, 0, -scale * low[0]], [0, scale, -scale * low[1]], [0, 0, 1]])
    return placed @ to_rays, (math.ceil(scale * extent[0]), math.ceil(scale * extent[1]))
