"""The plan of a flight, from above with north up, in the units of the report's drawing."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.reports.statuses import TowerStatus

WIDTH, _LEAST_HEIGHT, _MOST_HEIGHT, _MARGIN = 1000, 260, 520, 50
_LEAST_SPAN_M = 20.0
_MOST_PATH_POINTS = 2000
_LABEL_WIDTH, _LABEL_HEIGHT = 44, 16


class Pin(NamedTuple):
    row: dict[str, Any]
    x: float
    y: float
    error: float
    label_y: float | None  # None where there is no room for a label.


class Plan(NamedTuple):
    height: int
    paths: list[list[list[float]]]
    towers: list[tuple[TowerStatus, list[float]]]
    pins: list[Pin]
    scale_bar_m: float
    scale_bar: float


def draw_plan(
    paths: Sequence[Sequence[Geodetic]],
    rows: Sequence[dict[str, Any]],
    towers: Sequence[TowerStatus],
) -> Plan | None:
    located = [row for row in rows if row["latitude"] is not None]
    paths = [path[:: len(path) // _MOST_PATH_POINTS + 1] for path in paths if path]
    flown = [place for path in paths for place in path]
    places = flown + [Geodetic(row["latitude"], row["longitude"], 0.0) for row in located]
    if not places:
        return None
    world = WorldFrame(places[0])
    metres = np.array([world.position_of(place)[:2] for place in places]) * (1, -1)
    low, high = metres.min(axis=0), metres.max(axis=0)
    span = np.maximum(high - low, _LEAST_SPAN_M)
    scale = float(min((np.array([WIDTH, _MOST_HEIGHT]) - 2 * _MARGIN) / span))
    height = max(_LEAST_HEIGHT, round(span[1] * scale) + 2 * _MARGIN)
    sites = [world.position_of(Geodetic(x.latitude, x.longitude, 0))[:2] * (1, -1) for x in towers]
    on_page = (np.vstack([metres, *sites]) - (low + high) / 2) * scale + (WIDTH / 2, height / 2)
    points, marks = (
        on_page[: len(places)].round(1).tolist(),
        on_page[len(places) :].round(1).tolist(),
    )
    shown = [
        (t, at)
        for t, at in zip(towers, marks, strict=True)
        if 0 < at[0] < WIDTH and 0 < at[1] < height
    ]
    lines = [points[start:end] for start, end in pairwise([0, *accumulate(map(len, paths))])]

    pins: list[Pin] = []
    taken: set[tuple[int, int]] = set()
    for row, (x, y) in zip(located, points[len(flown) :], strict=True):
        column, line = round(x / _LABEL_WIDTH), round(y / _LABEL_HEIGHT)
        free = next(
            (line + s for s in (0, 1, -1, 2, -2, 3) if (column, line + s) not in taken), None
        )
        if free is not None:
            taken |= {(column + step, free) for step in (-1, 0, 1)}
        label_y = None if free is None else free * _LABEL_HEIGHT + 5
        pins.append(Pin(row, x, y, round(row["error_m"] * scale, 1), label_y))
    bar_m = 10.0 ** math.floor(math.log10(WIDTH / 3 / scale))
    return Plan(height, lines, shown, pins, bar_m, round(bar_m * scale, 1))
