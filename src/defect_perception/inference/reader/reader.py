"""Finds the strings in a detector's boxes, and looks at each until it lies straight and in scale.

A box does not say which way its string runs, how thick it is, or whether it has a twin. So the
first strips follow the box's diagonals, and each row that they show gets a better strip.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats, lengths
from defect_perception.errors import ModelError
from defect_perception.frame import Pixels
from defect_perception.inference.backend import Backend
from defect_perception.inference.letterbox import PADDING
from defect_perception.inference.model_store import Model, ReaderCard
from defect_perception.inference.reader.maps import (
    CELL_PX,
    DIAMETER_PX,
    PITCH_PX,
    STRETCH,
    STRIP_HEIGHT,
)
from defect_perception.inference.reader.rows import Maps, Row, rows_in
from defect_perception.inference.reader.strips import Strip
from defect_perception.inference.steps import Steps
from defect_perception.timing import StageTimer

LEAST_DIAMETER_PX = 10  # In the frame.
# The lengths that a box's diagonal is given: the usual one, then for stout and for slender strings.
_USUAL_LENGTH, _OTHER_LENGTHS = 176, [96, 480]
_LEAST_DIAGONAL_PX = 3 * LEAST_DIAMETER_PX
_MOST_SCALE = DIAMETER_PX / LEAST_DIAMETER_PX
_LEVEL = 0.27  # A box this flat has no diagonals worth telling apart.
_MOST_ROUNDS, _MOST_GROWTH = 4, 2.6
_MARGIN_PX, _CONTEXT_PX = 36, 32
_TOLERANCE = math.log(1.25)
_WORTH_FOLLOWING, _SPANS_ITS_BOX = 0.45, 0.45
_IS_A_PIECE, _IS_LIKELY = 0.8, 0.3


class StringReader:
    def __init__(self, model: Model[ReaderCard], backend: Backend) -> None:
        self.model = model
        self.backend = backend
        self.timer = StageTimer()
        model.check_inputs(backend.inputs, {"image": (1, STRIP_HEIGHT, model.card.input.width, 3)})

    def steps(
        self, pixels: Pixels, boxes: Floats, scores: NDArray[np.floating]
    ) -> Steps[list[Row]]:
        """Each string once, though several boxes may hold it. The boxes come best first."""
        is_large = lengths(boxes[:, 2:] - boxes[:, :2]) >= _LEAST_DIAGONAL_PX
        boxes, scores = boxes[is_large], scores[is_large]
        # Many a box is a piece of a better one, and needs no strips once that one is read.
        was_skipped = np.asarray(np.tril(_shares_held(boxes, boxes) > _IS_A_PIECE, -1).any(axis=1))
        strips = [x for box in boxes[~was_skipped] for x in _first_strips(box, _USUAL_LENGTH)]
        rows, strips = (yield from self._refined(pixels, strips, boxes, [])), []
        is_open = np.ones(len(boxes), bool)
        for row in rows:
            is_open &= ~belongs_to(row, boxes)
        for index in is_open.nonzero()[0]:
            box, is_likely = boxes[index], scores[index] >= _IS_LIKELY
            tried = [_USUAL_LENGTH] * int(was_skipped[index]) + _OTHER_LENGTHS * int(is_likely)
            strips += [x for length in tried for x in _first_strips(box, length)]
        return (yield from self._refined(pixels, strips, boxes, rows))

    def _refined(
        self, pixels: Pixels, strips: list[Strip], boxes: Floats, done: list[Row]
    ) -> Steps[list[Row]]:
        size = pixels.shape[1], pixels.shape[0]
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            if not strips:
                break
            is_final = dict.fromkeys(done, True)
            for strip, maps in zip(strips, (yield from self._maps_of(pixels, strips)), strict=True):
                yield
                for row in rows_in(strip, maps, size):
                    if row.strength >= _WORTH_FOLLOWING and share_inside(row, boxes).max() >= 0.4:
                        is_final[row] = not rounds_left or _is_well_placed(row)
            rows = _distinct(is_final)
            done = [row for row in rows if is_final[row]]
            strips = [_better_strip(row) for row in rows if not is_final[row]]
        return done

    def _maps_of(self, pixels: Pixels, strips: Sequence[Strip]) -> Steps[list[Maps]]:
        """The strips are joined end to end, and pass through the network's one input size."""
        ribbon, window = np.hstack([x.cut(pixels) for x in strips]), self.backend.inputs["image"][0]
        width, parts, done = window.shape[1], [], 0
        while done < ribbon.shape[1]:
            yield
            start = max(0, done - _CONTEXT_PX)
            piece = ribbon[:, start : start + width]
            window.fill(PADDING)
            window[:, : piece.shape[1]] = piece
            is_last = start + width >= ribbon.shape[1]
            end = ribbon.shape[1] if is_last else start + width - _CONTEXT_PX
            maps = self.backend.run()["maps"][0]
            parts.append(maps[..., (done - start) // CELL_PX : (end - start) // CELL_PX].copy())
            done = end
        joined = np.concatenate(parts, axis=2)
        if not np.isfinite(joined).all():
            raise ModelError(f"{self.model.name} gave numbers that are not finite")
        return np.split(joined, np.cumsum([x.width // CELL_PX for x in strips])[:-1], axis=2)


def share_inside(row: Row, boxes: Floats) -> Floats:
    """How much of the row each box holds."""
    points, slack = row.course[:, None], row.frame_diameter / 4
    is_inside = (boxes[:, :2] - slack <= points) & (points <= boxes[:, 2:] + slack)
    return np.asarray(is_inside.all(axis=2).mean(axis=0))


def belongs_to(row: Row, boxes: Floats) -> NDArray[np.bool_]:
    """Whether each box was drawn around the row, around it and its twins, or around a piece."""
    inside = share_inside(row, boxes) * row.frame_length
    spans = inside + row.frame_diameter / 2 >= _SPANS_ITS_BOX * lengths(boxes[:, 2:] - boxes[:, :2])
    return np.asarray(spans & (inside > 0))


def _shares_held(boxes: Floats, others: Floats) -> Floats:
    """[boxes, others]: how much of each box lies in each other."""
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(
        boxes[:, None, :2], others[:, :2]
    )
    return np.asarray(
        sides.clip(min=0).prod(axis=2) / (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)[:, None]
    )


def _first_strips(box: Floats, length_px: int) -> Iterator[Strip]:
    centre, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2
    scale, flatness = length_px / (2 * math.hypot(*half)), half.min() / half.max()
    if length_px > _USUAL_LENGTH and scale > _MOST_SCALE / 2:
        return  # A slender string in so small a box could not be read.
    scale = min(scale, _MOST_SCALE)
    reaches = [half, half * (1, -1)] * int(flatness >= _LEVEL)
    if flatness < _LEVEL or length_px < _USUAL_LENGTH:
        reaches.append(half * (np.arange(2) == half.argmax()))
    for reach in reaches:
        yield Strip.through(np.array([centre - reach, centre + reach]), scale, scale, (24, 24))


def _scales(row: Row) -> tuple[float, float]:
    """Along and across, for the diameter and the pitch at which the network reads best."""
    across = min(DIAMETER_PX / row.frame_diameter, _MOST_SCALE)
    stretch = 1.0 if row.is_rod else PITCH_PX / row.pitch * row.strip.along / across
    return across * float(np.clip(stretch, *STRETCH)), across


def _runs_off(row: Row) -> tuple[bool, bool]:
    start, end = row.ends
    return start < PITCH_PX, end > row.strip.width - PITCH_PX


def _is_well_placed(row: Row) -> bool:
    if row.frame_diameter < 0.7 * LEAST_DIAMETER_PX and row.diameter > 2 * CELL_PX:
        return True  # No better strip will make it readable.
    misfit = np.abs(np.log(np.divide(_scales(row), (row.strip.along, row.strip.across))))
    aside = np.polyval(row.curve, row.spread(3)) - STRIP_HEIGHT / 2
    is_centred = np.abs(aside).max() < DIAMETER_PX / 3
    return bool(misfit.max() < _TOLERANCE and is_centred and not any(_runs_off(row)))


def _better_strip(row: Row) -> Strip:
    along, across = _scales(row)
    # A thin line may be two or three strings, which a strip in between tells apart.
    damping = min(1.0, _MOST_GROWTH * row.strip.across / across)
    further = max(0.4 * row.frame_length * along * damping, 2 * _MARGIN_PX)
    before, after = (_MARGIN_PX + further * goes_on for goes_on in _runs_off(row))
    return Strip.through(row.course, along * damping, across * damping, (before, after))


def _distinct(is_final: dict[Row, bool]) -> list[Row]:
    """Of several sightings of one string, that which shows most of it, and best."""
    rows = sorted(is_final, key=lambda x: -x.strength * x.frame_length * (1 + is_final[x] / 2))
    courses, kept = np.array([row.course for row in rows]), []
    is_repeat = np.zeros(len(rows), bool)
    for index, row in enumerate(rows):
        if not is_repeat[index]:
            kept.append(row)
            is_repeat |= _lie_on(courses, row)
    return kept


def _lie_on(courses: Floats, row: Row) -> NDArray[np.bool_]:
    chord, diameter = (row.course[-1] - row.course[0]) / row.frame_length, row.frame_diameter
    axes = np.column_stack([chord, chord[::-1] * (-1, 1)])
    along, aside = ((courses - row.course[0]) @ axes).T
    aside = np.abs(aside - np.interp(along, *((row.course - row.course[0]) @ axes).T))
    is_on = (along > -diameter) & (along < row.frame_length + diameter) & (aside < 0.42 * diameter)
    return np.asarray(is_on.mean(axis=0) > 0.4)
