"""Names each string by its place on the tower, in words that a crew can follow from the ground."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.assets.survey import Survey
from defect_perception.assets.tower_list import Tower

_COMPASS = ("north", "east", "south", "west")
_ARMS_APART_M, _PHASES_APART_M, _ENDS_APART_M, _MIDDLE_M = 1.6, 0.9, 0.7, 0.8
_LEVEL = 0.6


def tower_axes(survey: Survey) -> Floats:
    """Along the cross-arms and along the line, as rows; each points more east than west."""
    lines = survey.ends[:, 1] - survey.ends[:, 0]
    level = lines[np.abs(lines[:, 2]) < _LEVEL * lengths(lines), :2]
    hangers = survey.ends[:, 0, :2] - survey.ends[:, 0, :2].mean(axis=0)
    # Tension strings run along the line. Without them, the widest spread is that of the arms.
    spread = level if len(level) > 1 else hangers
    axes = np.linalg.eigh(spread.T @ spread)[1].T[:: 1 if len(level) > 1 else -1]
    return np.asarray(axes * np.where(axes[:, :1] < 0, -1, 1))


def named(survey: Survey, tower: Tower | None) -> Survey:
    """The listed position tells the side if only one was seen."""
    axes, hangers = tower_axes(survey), survey.ends[:, 0]
    across, along = hangers[:, :2] @ axes[0], survey.ends.mean(axis=1)[:, :2] @ axes[1]
    middle = (across.min() + across.max()) / 2
    listed = survey.position_of(tower.latitude, tower.longitude)[:2] @ axes[0] if tower else middle
    middle = middle if across.min() - _MIDDLE_M < listed < across.max() + _MIDDLE_M else listed
    across = across - middle
    names: list[list[str]] = [
        ["middle" if abs(x) < _MIDDLE_M else f"{_compass(x * axes[0])} side"] for x in across
    ]

    def divide(values: Floats, gap_m: float, words: Callable[[int], Sequence[str]]) -> None:
        for members in _alike(names):
            ranks = _ranks(values[members], gap_m)
            for member, rank in zip(members, ranks, strict=True):
                names[member] += [words(ranks.max() + 1)[rank]] if ranks.max() else []

    divide(hangers[:, 2], _ARMS_APART_M, lambda n: _ranked(n, "lowest", "middle", "top", " arm"))
    divide(np.abs(across), _PHASES_APART_M, lambda n: _ranked(n, "inner", "middle", "outer"))
    first, last = _compass(-axes[1]), _compass(axes[1])
    divide(along, _ENDS_APART_M, lambda n: _ranked(n, first, "centre", last, " string"))
    for members in _alike(names):  # The rows of a double string.
        if len(members) > 1:
            widest = max((across[members], along[members], hangers[members, 2]), key=np.ptp)
            for row, index in enumerate(np.argsort(widest), start=1):
                names[members[index]].append(f"row {row}")
    strings = (
        replace(x, name=", ".join(own)) for x, own in zip(survey.strings, names, strict=True)
    )
    return replace(survey, strings=tuple(strings))


def _alike(names: Sequence[Sequence[str]]) -> Iterator[list[int]]:
    groups = defaultdict(list)
    for index, name in enumerate(names):
        groups[tuple(name)].append(index)
    return iter(groups.values())


def _ranks(values: Floats, gap: float) -> Floats:
    """The number of each value's cluster, from the lowest."""
    ranks = np.append(0, np.cumsum(np.diff(np.sort(values)) > gap))
    return ranks[values.argsort().argsort()]


def _ranked(count: int, first: str, middle: str, last: str, noun: str = "") -> list[str]:
    numbered = [f"number {rank} from the {first}{noun}" for rank in range(2, count)]
    return [first + noun, *([middle + noun] if count == 3 else numbered), last + noun]


def _compass(direction: Floats) -> str:
    return _COMPASS[round(math.atan2(direction[0], direction[1]) / (math.pi / 2)) % 4]
