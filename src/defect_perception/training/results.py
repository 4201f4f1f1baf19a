"""What a run leaves for its user: scores, curves and a sheet of its worst mistakes."""

import json
import math
import warnings
from itertools import zip_longest
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from defect_perception.sources.photos import open_photo
from defect_perception.training.assessment import Assessment
from defect_perception.training.checkpoint import RunState
from defect_perception.training.thresholds import CANDIDATES, Outcome

SCORES_FILE, CURVES_FILE, MISTAKES_FILE = "scores.json", "curves.png", "mistakes.jpg"
_COLUMNS, _MOST_MISTAKES = 4, 16
_VIEW_IN_BOXES, _LEAST_VIEW_PX, _DECODED_PX = 2.5, 120, 1600
_NAME_LETTERS = 34


def write_results(folder: Path, state: RunState, assessment: Assessment) -> None:
    scores = {
        "thresholds": assessment.thresholds,
        "scores": {name: score.model_dump() for name, score in assessment.scores.items()},
        "steps": state.step,
        "seconds": round(state.seconds, 1),
        "loading_seconds": round(state.loading_seconds, 1),
    }
    text = json.dumps(scores, indent=2, ensure_ascii=False)
    (folder / SCORES_FILE).write_text(text + "\n", encoding="utf-8")
    # The font lacks some scripts, so each label also has the number that the printed table gives.
    names = {label: f"{n} {label}" for n, label in enumerate(assessment.thresholds, start=1)}
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        _curves(state, assessment, names).savefig(folder / CURVES_FILE)
        _mistakes(_worst(assessment.mistakes), names).savefig(folder / MISTAKES_FILE)


def _curves(state: RunState, assessment: Assessment, names: dict[str, str]) -> Figure:
    figure = Figure((14, 4.4), layout="tight")
    loss, precision, f2 = figure.subplots(1, 3)
    loss.plot(np.linspace(0, state.step, len(state.losses)), state.losses)
    loss.set(xlabel="step", ylabel="loss", title="Training")
    for label, curve in assessment.curves.items():
        chosen = [int(np.abs(CANDIDATES - assessment.thresholds[label]).argmin())]
        precision.plot(curve.recall, curve.precision, "o-", markevery=chosen, label=names[label])
        f2.plot(CANDIDATES, curve.f2, "o-", markevery=chosen)
    shares = {"xlim": (0, 1.02), "ylim": (0, 1.02)}
    precision.set(xlabel="recall", ylabel="precision", title="On val", **shares)
    f2.set(xlabel="threshold", ylabel="F2", title="Dots: the chosen thresholds", **shares)
    precision.legend(loc="lower left", fontsize="small")
    return figure


def _worst(mistakes: list[Outcome]) -> list[Outcome]:
    """False boxes and misses by turns, as their scores do not compare."""
    false, missed = ([m for m in mistakes if m.is_object == kind] for kind in (False, True))
    return [each for pair in zip_longest(false, missed) for each in pair if each][:_MOST_MISTAKES]


def _mistakes(mistakes: list[Outcome], names: dict[str, str]) -> Figure:
    rows = max(1, math.ceil(len(mistakes) / _COLUMNS))
    figure = Figure((3 * _COLUMNS, 3.2 * rows))
    figure.subplots_adjust(0.01, 0.01, 0.99, 1 - 0.13 / rows, 0.04, 0.2)
    for index, mistake in enumerate(mistakes, start=1):
        _draw(figure.add_subplot(rows, _COLUMNS, index), mistake, names[mistake.label])
    if not mistakes:
        figure.text(0.5, 0.5, "No mistakes on val", ha="center")
    return figure


def _draw(axes: Axes, mistake: Outcome, name: str) -> None:
    scale = min(1.0, _DECODED_PX / max(mistake.photo.size))
    size = np.multiply(mistake.photo.size, scale).round().astype(int).clip(min=1)
    corner, far_corner = mistake.box.reshape(2, 2) * scale
    view = np.minimum(max(_LEAST_VIEW_PX, _VIEW_IN_BOXES * max(far_corner - corner)), size)
    first = ((corner + far_corner - view) / 2).clip(0, size - view).astype(int)
    (x1, y1), (x2, y2) = first, first + view.astype(int)
    pixels = open_photo(mistake.photo.path).bgr(*size)[y1:y2, x1:x2, ::-1]
    axes.imshow(pixels, extent=(x1, x2, y2, y1))
    kind, colour = ("missed", "deepskyblue") if mistake.is_object else ("false", "red")
    axes.add_patch(Rectangle(corner, *(far_corner - corner), fill=False, color=colour, lw=2))
    file = mistake.photo.path.name.encode(errors="replace").decode()
    title = f"{kind}: {name}, score {mistake.score:.2f}\n{file[:_NAME_LETTERS]}"
    axes.set_title(title, fontsize="small")
    axes.set_axis_off()
