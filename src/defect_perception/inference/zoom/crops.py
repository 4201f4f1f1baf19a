"""Which parts of a frame get a close look, and how they share the network's input."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from defect_perception.detections import Detections
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.nms import HAS_A_VOTE

_LEAST_GAIN = 1.3  # A look must magnify by this much.
_USUAL_GAIN = 1.8
# Even without more detail, the network finds a small defect better if it is enlarged.
_MOST_EMPTY_GAIN, _MOST_SCALE = 2.3, 2.3
_SEARCH_FROM_GAIN = 3.5  # Above 1080p.
# These count in the network's pixels.
_LENGTH, _MARGIN, _OVERLAP, _GAP = 640, 24, 96, 8
_FAINT_PX = 20
_DEFECT_PX, _LONGEST_DEFECT_PX, _MOST_SECOND_GAIN = 48, 120, 3.0
_SECOND_LOOKS = (3, 2)  # Columns and rows of one run.
_MOST_LEADS, _WORTH_FOLLOWING = 4, 0.6  # The latter is a sum of scores.

Size = tuple[int, int]


def crops_of(box: Sequence[float], whole: Letterbox, canvas: Size) -> list[Letterbox]:
    """A component at the size that the networks learn from, in as many pieces as that takes."""
    x1, y1, x2, y2 = box
    scale = max(_LENGTH / math.hypot(x2 - x1, y2 - y1), _USUAL_GAIN * whole.scale)
    scale = min(scale, max(1.0, _MOST_EMPTY_GAIN * whole.scale), _MOST_SCALE)
    if scale < _LEAST_GAIN * whole.scale:
        return []
    margin = _MARGIN / scale
    region = np.clip([x1 - margin, y1 - margin, x2 + margin, y2 + margin], 0, whole.size * 2)
    return _tiles(region.tolist(), scale, canvas)


def search_crops(whole: Letterbox, canvas: Size) -> list[Letterbox]:
    """A large frame in four, for nests, foreign objects and the hardware that is far away."""
    if whole.scale * _SEARCH_FROM_GAIN > 1:
        return []
    scale = min(
        (2 * side - _OVERLAP - 1) / own for side, own in zip(canvas, whole.size, strict=True)
    )
    return _tiles(whole.region, scale, canvas)


def lead_crops(
    hints: Detections, searched: Letterbox, whole: Letterbox, canvas: Size
) -> list[Letterbox]:
    """Twice as close as the search, where faint, small boxes gather: they are a distant tower."""
    scale = min(2 * searched.scale, 1.0)
    window = np.minimum(np.divide(((canvas[0] - _GAP) // 2, canvas[1]), scale), whole.size).astype(
        int
    )
    sides, centres = (
        hints.boxes[:, 2:] - hints.boxes[:, :2],
        (hints.boxes[:, :2] + hints.boxes[:, 2:]) / 2,
    )
    weights = (
        hints.scores
        * (sides.min(axis=1) * searched.scale < _FAINT_PX)
        * (hints.scores >= HAS_A_VOTE)
    )
    centres, weights = centres[weights > 0], weights[weights > 0]
    reach = window / 2 - _MARGIN / scale
    crops: list[Letterbox] = []
    is_near = (np.abs(centres[:, None] - centres) < reach).all(axis=2)
    while len(crops) < _MOST_LEADS and (is_near @ weights).max(initial=0) >= _WORTH_FOLLOWING:
        gathered = is_near[(is_near @ weights).argmax()] & (weights > 0)
        middle = (centres[gathered].min(axis=0) + centres[gathered].max(axis=0)) / 2
        start = (middle - window / 2).clip(0, whole.size - window).astype(int)
        crops += _tiles([*start, *(start + window)], scale, canvas)
        weights[gathered] = 0
    return crops


def second_crops(boxes: NDArray[np.float32], whole: Letterbox, canvas: Size) -> list[Letterbox]:
    """The first few defects again, mirrored and at the size that suits the network best. Its
    errors differ from view to view, and so partly cancel.
    """
    room = np.add(canvas, _GAP) // _SECOND_LOOKS - _GAP
    crops: list[Letterbox] = []
    for start, end in boxes.reshape(-1, 2, 2):
        scale = _DEFECT_PX / math.sqrt(math.prod(end - start))
        closest = min(max(_LEAST_GAIN, _MOST_SECOND_GAIN * whole.scale), _MOST_SECOND_GAIN)
        scale = max(min(scale, closest), whole.scale)
        is_shown = is_covered(_tiles([*start, *end], scale, canvas)[0], crops, -_MARGIN / 2)
        if is_shown or max(end - start) * scale > _LONGEST_DEFECT_PX:
            continue
        window = (room / scale).clip(1, whole.size).astype(int)
        corner = ((start + end - window) / 2).clip(0, whole.size - window).astype(int)
        (crop,) = _tiles([*corner, *(corner + window)], scale, canvas)
        crops.append(replace(crop, is_mirrored=True))
        if len(crops) == math.prod(_SECOND_LOOKS):
            break
    return crops


def is_covered(crop: Letterbox, others: Iterable[Letterbox], but_px: float = _MARGIN / 2) -> bool:
    """Whether another shows all of it but a rim, and about as closely."""
    inner = np.add(crop.region, np.array([1, 1, -1, -1]) * but_px / crop.scale)
    return any(
        other.scale * _LEAST_GAIN > crop.scale
        and (other.region[:2] <= inner[:2]).all()
        and (other.region[2:] >= inner[2:]).all()
        for other in others
    )


def packed(crops: Iterable[Letterbox], canvas: Size) -> list[list[Letterbox]]:
    """The crops of each run. Side by side they fill one input, so that any engine takes a batch."""
    runs: list[list[Letterbox]] = []
    free: list[tuple[int, int, int, int, int]] = []  # Run, x, y, width and height.
    for crop in sorted(crops, key=lambda each: -math.prod(each.fitted)):
        width, height = crop.fitted
        room = next((r for r in free if r[3] >= width and r[4] >= height), None)
        if room:
            free.remove(room)
        else:
            room = len(runs), 0, 0, *canvas
            runs.append([])
        run, x, y, across, down = room
        runs[run].append(replace(crop, offset=(x, y)))
        right, below = across - width - _GAP, down - height - _GAP
        is_cut_down = right * down > below * across  # The cut that leaves the larger piece.
        free.append((run, x + width + _GAP, y, right, down if is_cut_down else height))
        free.append((run, x, y + height + _GAP, width if is_cut_down else across, below))
    return runs


def _tiles(region: Sequence[float], scale: float, canvas: Size) -> list[Letterbox]:
    columns, rows = (_spans(region[i], region[i + 2], scale, canvas[i]) for i in (0, 1))
    return [
        Letterbox((width, height), (across, down), origin=(x, y))
        for (x, width, across), (y, height, down) in product(columns, rows)
    ]


def _spans(start: float, end: float, scale: float, most: int) -> list[tuple[int, int, int]]:
    """Equal pieces that overlap: each one's start and length, and its length when scaled."""
    start, end, overlap = math.floor(start), math.ceil(end), min(_OVERLAP, most / 4)
    count = max(1, math.ceil(((end - start) * scale - overlap) / (most - overlap)))
    length = math.ceil((end - start + (count - 1) * overlap / scale) / count)
    fitted = min(most, max(1, round(length * scale)))
    return [(round(at), length, fitted) for at in np.linspace(start, end - length, count)]
