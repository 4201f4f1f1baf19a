"""Joins what the reader sees on each string with what the detector found there."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats, lengths
from defect_perception.detections import Detections
from defect_perception.discs import BROKEN, FLASHOVER, INSULATOR, Damage, Details, DiscState, Unread
from defect_perception.inference.model_store import Suppression
from defect_perception.inference.nms import HAS_A_VOTE, eiou
from defect_perception.inference.reader.maps import CELL_PX, Map
from defect_perception.inference.reader.reader import LEAST_DIAMETER_PX, belongs_to, share_inside
from defect_perception.inference.reader.rows import Row

_PLAIN_IOU = Suppression(distance_weight=0, shape_weight=0)
_SAME_STRING = 0.55  # The IoU from which a detector's box is kept for a row.
_IS_A_STRING, _IS_CLEAR, _MOST_UNSEEN = 0.6, 0.75, 0.5
_IS_HIDDEN, _SURELY_A_STRING = 0.5, 0.6
_TRUST_BY_SIZE = (LEAST_DIAMETER_PX, 18), (0.6, 1.0)
_AT_AN_END = 2.0  # The power of a gap's score there, as many a fitting looks like a bare cap.
_SAME_SPOT = 0.65  # In disc diameters.
_READER_ALONE = {Map.MISSING: 1.0, Map.CHIPPED: 0.6, Map.FLASHED: 0.6}
_LABELS = {Map.MISSING: BROKEN, Map.CHIPPED: BROKEN, Map.FLASHED: FLASHOVER}


class _Found(NamedTuple):
    label: str
    score: float
    box: Floats
    details: Details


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
    others = [_Found(name, s, np.array(box), Details()) for name, s, box in found[~was_read].rows()]
    for row, chance in strings.items():
        if row.frame_diameter >= LEAST_DIAMETER_PX:
            for each, box, score in _defects_on(row, chance):
                if _LABELS[each] in found.names:
                    _join(others, each, box, score, row.frame_diameter)
    sure = [each for each in others if is_sure(each.label, each.score)]
    every = [*others, *_insulators(boxed, strings, sure, size)]
    return (
        Detections(
            np.reshape([each.box for each in every], (-1, 4)).clip(0, size * 2).astype(np.float32),
            np.array([each.score for each in every], np.float32),
            np.array([found.names.index(each.label) for each in every], np.intp),
            found.names,
            tuple(_with_damage(each) for each in every),
        )
        .with_an_area()
        .ranked()
    )


def _is_a_string(row: Row) -> bool:
    """A pin insulator, or a piece of a fitting, may pass for a disc or two."""
    is_long = row.frame_length > 2 * row.frame_diameter if row.is_rod else row.discs[1].sum() >= 3
    return bool(row.strength >= _IS_A_STRING and is_long)


def _chance_of(row: Row, boxed: Detections) -> float:
    """That it is a string, by the word of both networks."""
    boxes, own = boxed.boxes.astype(float), row.strength**4
    if (is_its := belongs_to(row, boxes)).any():
        return 1 - (1 - float(boxed.scores[is_its].max())) * (1 - own / 2)
    return float(boxed.scores[share_inside(row, boxes) >= 0.4].max(initial=0)) * own


def _defects_on(row: Row, chance: float) -> Iterator[tuple[Map, Floats, float]]:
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
            yield each, _box_around(row, x, aside * (not is_gap), *half), score * trust


def _box_around(row: Row, x: float, aside: float, along: float, across: float) -> Floats:
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    rim = row.to_frame(x + along * np.cos(angles), aside + across * np.sin(angles))
    return np.concatenate([rim.min(axis=0), rim.max(axis=0)])


def _join(found: list[_Found], each: Map, box: Floats, score: float, diameter: float) -> None:
    """Two networks that agree are surer than either. The reader never lowers a detector's score,
    as a detector may know damage that it does not.
    """
    label, centre = _LABELS[each], _centre(box)
    details = Details(damage="missing_disc" if each == Map.MISSING else None)
    own = _Found(label, score * _READER_ALONE[each], box, details)
    near = [
        index
        for index, other in enumerate(found)
        if other.label == label
        and other.score >= HAS_A_VOTE
        and not (other.details.damage and details.damage)  # Two missing neighbours stay two.
        and lengths(_centre(other.box) - centre) < _SAME_SPOT * diameter
    ]
    if not near:
        found.append(own)
        return
    other = found[best := max(near, key=lambda index: found[index].score)]
    is_gap = each == Map.MISSING and score > other.score / 2
    both = 1 - (1 - other.score) * (1 - own.score)
    found[best] = (own if is_gap else other)._replace(score=both)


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
        yield _Found(INSULATOR, chance, box, _details(row, defects, size))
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
        return Details(axis, unread=unread)
    hidden = row.profile(Map.HIDDEN, 0.2)[0][(xs / CELL_PX).astype(int)] > _IS_HIDDEN
    states = [DiscState.HIDDEN if x else DiscState.SOUND for x in hidden | ~is_seen]
    for defect in sorted(defects, key=lambda each: each.score):
        distances = lengths(centres - _centre(defect.box))
        if defect.label in _LABELS.values() and distances.min() < _SAME_SPOT * row.frame_diameter:
            states[distances.argmin()] = _state_of(defect)
    return Details(axis, tuple(states), unread)


def _state_of(defect: _Found) -> DiscState:
    if defect.label == FLASHOVER:
        return DiscState.FLASHED
    return DiscState.MISSING if defect.details.damage else DiscState.CHIPPED


def _with_damage(each: _Found) -> Details:
    damage: Damage = each.details.damage or "chipped"
    return each.details._replace(damage=damage) if each.label == BROKEN else each.details


def _centre(box: Floats) -> Floats:
    return (box[:2] + box[2:]) / 2
