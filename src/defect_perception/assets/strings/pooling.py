"""Pools what every view says of a place: faint in six is sure, and once in six is nothing."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from defect_perception.arrays import Floats, dots, lengths, unit
from defect_perception.assets.frusta import ORIGIN, disc_px
from defect_perception.assets.strings.keyframes import (
    Finding,
    Keyframe,
    Mark,
    Verdict,
    along_and_aside,
)
from defect_perception.assets.strings.mapped_string import MappedString

# Of the views that had the place in sight: the most strength for each that still refutes, and
# the fewest that must show nothing there.
_REFUTING_SHARE, _LEAST_AGAINST = 0.2, 3
_SURE_SHARE, _SURE_STRENGTH, _A_GLIMPSE = 0.5, 2.2, 0.7
_FRAMES_FOR_A_STILL = 3  # Neighbouring frames of a stream err alike.
_SAME_SPOT_DISCS, _IF_CROSSED, _WATCHED_FRAMES = 2, 0.3, 20
_BODY_M, _WIDEST_TOWER_M = 0.9, 20.0  # The former is half its width.
# From further round, a chip may be out of sight. A stream has the frames in between to tell.
_ONE_SIDE, _ONE_SIDE_IN_A_STREAM = np.cos(np.radians([30, 60]))
_IF_TOO_SMALL = 0.6  # With too few pixels for a chip, most boxes are steel in front.
_NEARLY_AS_CLOSE, _ENOUGH_PX = 0.75, 24.0
_MOST_LEADS, _STEP_M, _SLACK_M, _FURTHEST_M = 40, 0.3, 0.15, 120.0
_BEHIND = np.geomspace(1.1, 20, 16)  # Multiples of the range at which a ray leaves the tower.
_FITS_BETTER, _NEARLY_AS_WELL = 0.15, 0.75


class Loose(NamedTuple):
    """A box that is on no mapped string."""

    frame: Keyframe
    ray: Floats
    radius: float  # An angle.
    strength: float
    ranges_m: tuple[float, float] = (1.0, _FURTHEST_M)


def pool(string: MappedString, neighbours: Sequence[MappedString]) -> None:
    """Gives the string, and each mark on it, their findings."""
    string.findings = []
    if not (string.strays or any(view.marks for view in string.views)):
        return
    table, by_label = string.table(neighbours), defaultdict(list)
    frames = dict.fromkeys([*(view.frame for view in string.views), *string.strays.values()])
    rows, last = {frame: row for row, frame in enumerate(frames)}, table.px.shape[1] - 1
    for view, (start, end) in zip(string.views, table.spans.tolist(), strict=True):
        for mark in view.marks:
            by_label[mark.label].append(
                (mark, rows[view.frame], start + (end - start) * mark.share)
            )
    for mark, frame in string.strays.items():
        along, _ = along_and_aside(mark.ray, unit(string.ends - frame.origin))
        by_label[mark.label].append((mark, rows[frame], along * last))
    eyes = np.array([frame.origin for frame in frames])
    px = np.pad(table.px, ((0, len(frames) - len(table.px)), (0, 0)))
    for own in by_label.values():
        string.findings += _findings(string, neighbours, own, eyes, px)
    for finding in string.findings:
        for mark in finding.marks:
            mark.finding = finding


def _findings(
    string: MappedString,
    neighbours: Sequence[MappedString],
    marked: Sequence[tuple[Mark, int, float]],
    eyes: Floats,
    px: Floats,
) -> Iterator[Finding]:
    """Each mark has its frame's row in `eyes` and `px`, and its place along the string in discs."""
    marks, last = [mark for mark, _, _ in marked], px.shape[1] - 1
    rows, discs = np.array([x[1:] for x in marked]).round().astype(int).T
    discs = discs.clip(0, last)
    # Where two strings meet in the picture, they look like one with a gap or a chip. And behind
    # the tower's body, so does one alone. Such a view counts for little, whatever it shows.
    centres = string.centres(last + 1)
    is_crossed = string.is_crossed(eyes[:, None], centres, neighbours, only_hidden=False)
    weights = np.where(is_crossed | _is_behind_the_tower(eyes, centres, neighbours), _IF_CROSSED, 1)
    strengths, directions = np.array([x.strength for x in marks]), unit(eyes - centres[0])
    votes = strengths * weights[rows, discs] * [1 + mark.score for mark in marks]
    is_stream = not string.views[0].frame.is_still
    one_side = _ONE_SIDE_IN_A_STREAM if is_stream else _ONE_SIDE
    is_too_small = px.max() < np.array([mark.policy.least_disc_px for mark in marks])
    strengths *= np.where(is_too_small & is_stream, _IF_TOO_SMALL, 1)
    while votes.any():
        disc = int(np.bincount(discs, votes).argmax())
        own = ((np.abs(discs - disc) <= _SAME_SPOT_DISCS) & (votes > 0)).nonzero()[0]
        votes[own] = 0
        by_frame, weight = np.zeros(len(eyes)), weights[:, disc].copy()
        np.maximum.at(by_frame, rows[own], strengths[own])
        weight[rows[own]] = weights[rows[own], discs[own]]
        own_px = px[rows[own]].max(axis=1)
        is_plain = (weight == 1) | (not is_stream)  # A stream has other frames from that side.
        sides = [(min(float(np.median(own_px)), _ENOUGH_PX), np.ones(len(eyes), bool))]
        sides += [
            (its_px, is_plain & (directions @ directions[rows[index]] > one_side))
            for index, its_px in zip(own, own_px, strict=True)
            if is_plain[rows[index]] and _needs_its_own_side(marks[index], its_px)
        ]
        is_witness = [
            is_near & ((px[:, disc] > _NEARLY_AS_CLOSE * least_px) | (by_frame > 0))
            for least_px, is_near in sides
        ]
        verdict = _verdict(by_frame, np.where(is_witness, weight, 0.0), is_stream)
        if verdict is Verdict.REFUTED and any(_was_watched(marks[x]) for x in own):
            verdict = Verdict.IN_DOUBT
        yield Finding(string, disc, [marks[index] for index in own], verdict, last)


def _is_behind_the_tower(
    eyes: Floats, points: Floats, strings: Sequence[MappedString]
) -> NDArray[np.bool_]:
    """[eyes, points]. Its body is taken to stand in the middle of its strings."""
    centres = np.array([string.ends.mean(axis=0)[:2] for string in strings])
    own = centres[lengths(centres - points[0, :2]) < _WIDEST_TOWER_M]
    body, sights = own.mean(axis=0) - eyes[:, None, :2], points[:, :2] - eyes[:, None, :2]
    along = dots(unit(sights), body)
    is_in_line = lengths(body - along[..., None] * unit(sights)) < _BODY_M
    return np.asarray(is_in_line & (along < lengths(sights) - _BODY_M))


def _was_watched(mark: Mark) -> bool:
    """A chip that stayed through a hover. No pass can be sure to have had just that angle."""
    return mark.frames >= _WATCHED_FRAMES and not mark.policy.shows_from_any_side


def _needs_its_own_side(mark: Mark, px: float) -> bool:
    """With too few pixels for a chip, one faint box is no sign of one."""
    is_telling = mark.strength == 1 or px >= mark.policy.least_disc_px
    return is_telling and not mark.policy.shows_from_any_side


def _verdict(strengths: Floats, weights: Floats, is_stream: bool) -> Verdict:
    """`weights` is [sides, frames], where the first side is all of them. Any side can make it
    sure, but only all together refute it.
    """
    total, marked, count = weights @ strengths, weights @ np.sign(strengths), weights.sum(axis=1)
    stills = total / (_FRAMES_FOR_A_STILL if is_stream else 1)
    if ((stills >= _SURE_STRENGTH) & (marked >= _SURE_SHARE * count)).any():
        return Verdict.SURE
    is_refuted = _is_refuted(total, marked, count)
    is_refuted[1:] |= (stills[1:] < _A_GLIMPSE) & is_stream
    return Verdict.REFUTED if is_refuted.all() else Verdict.IN_DOUBT


def _is_refuted(total: Floats, marked: NDArray[Any], count: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((total <= _REFUTING_SHARE * count) & (count - marked >= _LEAST_AGAINST))


def doubtful_places(
    boxes: Sequence[Loose], frames: Sequence[Keyframe], bounds: Floats, side_deg: float
) -> Floats:
    """The places within `bounds` at which the views from one side do not refute these boxes.

    What lies far behind a tower soon slides past any place in it, and so leaves no doubt.
    """
    frusta, rows = np.array([x.frustum for x in frames]), [frames.index(x.frame) for x in boxes]
    origins = frusta[:, ORIGIN]
    rays, radii, strengths = (np.array(x) for x in list(zip(*boxes, strict=True))[1:4])
    places = []
    for index in np.argsort(-strengths, kind="stable")[:: len(boxes) // _MOST_LEADS + 1]:
        nearest, furthest = np.clip(boxes[index].ranges_m, 1, _FURTHEST_M)
        eye, steps = (
            origins[rows[index]],
            np.outer(np.arange(nearest, furthest, _STEP_M), rays[index]),
        )
        steps = steps[((bounds[0] < eye + steps) & (eye + steps < bounds[1])).all(axis=1)]
        if not (inside := len(steps)):
            continue
        points = eye + np.vstack([steps, np.outer(_BEHIND, steps[-1])])
        offsets = points - origins[:, None]
        directions = unit(offsets)
        misses = lengths(directions[rows] - rays[:, None])
        misses /= radii[:, None] + _SLACK_M / lengths(offsets)[rows]
        fits = strengths @ (1 - misses**2).clip(min=0)
        if fits[inside:].max() > fits[:inside].max() + _FITS_BETTER:
            continue
        points, directions = points[:inside], directions[:, :inside]
        by_frame = np.zeros((len(frames), inside))
        np.maximum.at(by_frame, rows, strengths[:, None] * (misses[:, :inside] < 1))
        px = disc_px(frusta, points)
        is_witness = (px > _NEARLY_AS_CLOSE * px[rows[index]].clip(max=_ENOUGH_PX)) | (by_frame > 0)
        is_witness &= dots(directions, rays[index]) >= math.cos(math.radians(side_deg))
        total, marked = ((x * is_witness).sum(axis=0) for x in (by_frame, by_frame > 0))
        is_open = ~_is_refuted(total, marked, is_witness.sum(axis=0))
        is_open &= fits[:inside] >= _NEARLY_AS_WELL * fits[:inside].max()
        if not frames[0].is_still:  # Close before the camera, no other frame ever looks.
            is_open &= total > 1
        if is_open.any():
            places.append(points[is_open][total[is_open].argmax()])
    return np.reshape(places, (-1, 3))
