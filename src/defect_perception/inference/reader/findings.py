"""Joins what the reader sees on each string with what the detector found there."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats, lengths
from defect_perception.detections import Detections
from defect_perception.discs import (
    BROKEN,
    CHIPPED,
    FLASHOVER,
    INSULATOR,
    MISSING_DISC,
    Details,
    DiscState,
    Unread,
)
from defect_perception.inference.model_store import Suppression
from defect_perception.inference.nms import HAS_A_VOTE, eiou
from defect_perception.inference.reader.maps import CELL_PX, Map
from defect_perception.inference.reader.reader import LEAST_DIAMETER_PX, belongs_to, share_inside
from defect_perception.inference.reader.rows import Row

_PLAIN_IOU = Suppression(distance_weight=0, shape_weight=0)
_SAME_STRING = 0.55  # The IoU from which a detector's box is kept for a row.
_IS_A_STRING, _IS_CLEAR, _MOST_UNSEEN = 0.6, 0.75, 0.5
_IS_HIDDEN, _SURELY_A_STRING, _MOST_OF_IT = 0.5, 0.6, 0.7
_TRUST_BY_SIZE = (LEAST_DIAMETER_PX, 18), (0.4, 1.0)
_AT_AN_END = 2.0  # The power of a gap's score there, as many a fitting looks like a bare cap.
_SAME_SPOT, _SAME_MARK = 0.65, 0.45  # In disc diameters.
# They put its scores on the scale of a detector's, so that one calibration serves for both.
_READERS_WEIGHT = {Map.MISSING: 1.0, Map.CHIPPED: 0.4, Map.FLASHED: 0.4}
_LABELS = {Map.MISSING: BROKEN, Map.CHIPPED: BROKEN, Map.FLASHED: FLASHOVER}


class _Found(NamedTuple):
    label: str
    score: float
    box: Floats
    details: Details
    diameter: float = 0.0  # Of its string, if the reader found it.


def with_readings(
    found: Detections,
    was_read: NDArray[np.bool_],
    rows: Sequence[Row],
    size: tuple[int, int],
    is_sure: Callable[[str, float], bool],
) -> Detections:
    """`rows` are what the reader found in the boxes that `was_read` marks."""
    boxed = found[was_read]
    strings = {row: _chance_of(row, boxed) for row in rows if _is_a_string(row)}
    rest = found[~was_read]
    detected = [
        _Found(name, score, np.array(box), details)
        for (name, score, box), details in zip(rest.rows(), rest.all_details, strict=True)
    ]
    readable = [row for row in strings if row.frame_diameter >= LEAST_DIAMETER_PX]
    marks = [x for row in readable for x in _marks_on(row, strings[row]) if x.label in found.names]
    others = [_with_damage(each, readable) for each in _joined(detected, marks)]
    sure = [each for each in others if is_sure(each.label, each.score)]
    every = [*others, *_insulators(boxed, strings, sure, size)]
    together = Detections(
        np.reshape([each.box for each in every], (-1, 4)).clip(0, size * 2).astype(np.float32),
        np.array([each.score for each in every], np.float32),
        np.array([found.names.index(each.label) for each in every], np.intp),
        found.names,
        tuple(each.details for each in every),
    )
    return together.with_an_area().ranked()


def _is_a_string(row: Row) -> bool:
    """A pin insulator, or a piece of a fitting, may pass for a disc or two."""
    is_long = row.frame_length > 2 * row.frame_diameter
    has_discs = is_long if row.is_rod else row.discs[1].sum() >= 3
    return bool(has_discs and row.strength >= (_IS_A_STRING if is_long else _IS_CLEAR))


def _chance_of(row: Row, boxed: Detections) -> float:
    """That it is a string, by the word of both networks."""
    boxes, own = boxed.boxes.astype(float), row.strength**6
    if (is_its := belongs_to(row, boxes)).any():
        return 1 - (1 - float(boxed.scores[is_its].max())) * (1 - own / 2)
    return float(boxed.scores[share_inside(row, boxes) >= 0.4].max(initial=0)) * own


def _marks_on(row: Row, chance: float) -> Iterator[_Found]:
    """The defects that the reader sees."""
    trust = min(1.0, chance / _SURELY_A_STRING) * np.interp(row.frame_diameter, *_TRUST_BY_SIZE)
    for each in _LABELS:
        is_gap = each == Map.MISSING
        if is_gap and row.is_rod:
            continue
        peaks = row.peaks(each, 0.25 if is_gap else 0.55, HAS_A_VOTE)
        for x, aside, score in zip(*peaks, strict=True):
            if is_gap and np.abs(x - row.ends).min() < row.pitch:
                score **= _AT_AN_END
            # A gap reaches from one neighbour to the other. A mark's size is not known.
            half = (0.65 * row.pitch, 0.35 * row.diameter) if is_gap else (0.18 * row.diameter,) * 2
            box = _box_around(row, x, aside * (not is_gap), *half)
            details = Details(damage=MISSING_DISC if is_gap else None)
            weighted = score * trust * _READERS_WEIGHT[each]
            yield _Found(_LABELS[each], weighted, box, details, row.frame_diameter)


def _box_around(row: Row, x: float, aside: float, along: float, across: float) -> Floats:
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    rim = row.to_frame(x + along * np.cos(angles), aside + across * np.sin(angles))
    return np.concatenate([rim.min(axis=0), rim.max(axis=0)])


def _joined(detected: list[_Found], marks: list[_Found]) -> list[_Found]:
    """Two networks that agree are surer than either. The reader never lowers a detector's score,
    as a detector may know damage that it does not.
    """
    joined: list[_Found] = []
    for mark in sorted(marks, key=lambda each: -each.score):
        if any(_is_at(other, mark, _SAME_MARK) for other in joined):
            continue  # As a gap and a chip, or from both rows of a double string.
        near = [x for x in detected if x.score >= HAS_A_VOTE and _is_at(x, mark, _SAME_SPOT)]
        if other := max(near, key=lambda each: each.score, default=None):
            detected = [each for each in detected if each is not other]
            is_gap = mark.details.damage and mark.score > other.score / 2
            both = 1 - (1 - other.score) * (1 - mark.score)
            mark = (mark if is_gap else other)._replace(score=both)
        elif not mark.details.damage and any(_covers(x, mark) for x in (*joined, *detected)):
            continue  # One burn over several discs is one defect.
        joined.append(mark)
    return [*detected, *joined]


def _covers(one: _Found, mark: _Found) -> bool:
    centre = _centre(mark.box)
    is_inside = ((one.box[:2] < centre) & (centre < one.box[2:])).all()
    return bool(is_inside and one.label == mark.label and one.score >= mark.score)


def _is_at(one: _Found, mark: _Found, diameters: float) -> bool:
    reach = diameters * mark.diameter
    if one.details.damage and mark.details.damage:
        reach /= 2  # Two missing neighbours stay two.
    return one.label == mark.label and math.dist(_centre(one.box), _centre(mark.box)) < reach


def _insulators(
    boxed: Detections, strings: dict[Row, float], defects: Sequence[_Found], size: tuple[int, int]
) -> Iterator[_Found]:
    """One for each string, and one for each box that holds none."""
    owns = {row: belongs_to(row, boxed.boxes.astype(float)) for row in strings}
    row_counts = np.sum([np.zeros(len(boxed), int), *owns.values()], axis=0)
    for row, chance in strings.items():
        box = np.concatenate([row.outline.min(axis=0), row.outline.max(axis=0)]).clip(0, size * 2)
        is_same = eiou(box[None], boxed.boxes, _PLAIN_IOU)[0] >= _SAME_STRING
        is_same &= owns[row] & (row_counts == 1)
        box = boxed.boxes[is_same.argmax()] if is_same.any() else box
        details = _details(row, defects, size)
        # A trace may stop at a bar, though the detector's box shows that the string goes on.
        is_likely = boxed.scores >= _SURELY_A_STRING / 2
        alone_in = boxed.boxes[owns[row] & (row_counts == 1) & is_likely]
        longest = lengths(alone_in[:, 2:] - alone_in[:, :2]).max(initial=0)
        if not details.unread and row.frame_length + row.frame_diameter < _MOST_OF_IT * longest:
            details = details._replace(unread="unclear")
        yield _Found(INSULATOR, chance, box, details)
    for _, score, edges in boxed[row_counts == 0].rows():
        is_small = min(np.subtract(edges[2:], edges[:2])) < 1.5 * LEAST_DIAMETER_PX
        why: Unread = "too_small" if is_small else "no_string_found"
        yield _Found(INSULATOR, score, np.array(edges), Details(unread=why))


def _details(row: Row, defects: Sequence[_Found], size: tuple[int, int]) -> Details:
    if row.frame_diameter < LEAST_DIAMETER_PX:
        return Details(unread="too_small")
    xs, is_seen = (row.ends, np.ones(2, bool)) if row.is_rod else row.discs
    if len(xs) < 2 or row.strength < _IS_CLEAR or (~is_seen).mean() > _MOST_UNSEEN:
        return Details(unread="unclear")
    centres = row.to_frame(xs)
    # Unless the place of one more disc is in the frame, the string may go on.
    beyond = row.to_frame(xs[[0, -1]] + np.array([-1, 1]) * row.pitch)
    unread: Unread | None = None if ((beyond > 0) & (beyond < size)).all() else "cut_off"
    axis = tuple(centres[[0, -1]].ravel().tolist())
    if row.is_rod:
        return Details(axis, unread=unread, diameter=row.frame_diameter)
    hidden = row.profile(Map.HIDDEN, 0.2)[0][(xs / CELL_PX).astype(int)] > _IS_HIDDEN
    states = [DiscState.HIDDEN if x else DiscState.SOUND for x in hidden | ~is_seen]
    for defect in sorted(defects, key=lambda each: each.score):
        distances = lengths(centres - _centre(defect.box))
        if defect.label in _LABELS.values() and distances.min() < _SAME_SPOT * row.frame_diameter:
            states[distances.argmin()] = _state_of(defect)
    return Details(axis, tuple(states), unread, diameter=row.frame_diameter)


def _state_of(defect: _Found) -> DiscState:
    if defect.label == FLASHOVER:
        return DiscState.FLASHED
    return DiscState.MISSING if defect.details.damage == MISSING_DISC else DiscState.CHIPPED


def _with_damage(each: _Found, readable: Sequence[Row]) -> _Found:
    """What is broken on a string that was read, and is no gap, is a chip."""
    if each.label != BROKEN or each.details.damage:
        return each
    centre = _centre(each.box)
    is_on_one = any(row.distance_to(centre) < _SAME_SPOT * row.frame_diameter for row in readable)
    return each._replace(details=Details(damage=CHIPPED)) if is_on_one else each


def _centre(box: Floats) -> Floats:
    return (box[:2] + box[2:]) / 2
