"""Frames with known answers, stored with a model, by which a wrong engine is caught."""

import io
from collections.abc import Iterable, Iterator
from zipfile import BadZipFile

import cv2
import numpy as np

from defect_perception.errors import ModelError
from defect_perception.inference.backend import Arrays, Backend

_COMPARED_BOXES, _FOUND, _NEGLIGIBLE = 5, 0.25, 0.01
_SCORE_TOLERANCE, _BOX_TOLERANCE = 0.05, 0.04  # The latter is a share of the box's size.
_DEPTH_TOLERANCE, _DEPTH_STEP = 0.03, 8  # Of the map's range, for 99 sampled pixels in 100.
_MAP_TOLERANCE = 0.08


def record_probes(reference: Backend, inputs: Iterable[Arrays]) -> bytes:
    """An .npz of each input as a JPEG, and of what the reference answers to that very JPEG."""
    arrays = {}
    for index, given in enumerate(inputs):
        for name, batch in given.items():
            pixels = batch[0] if batch.dtype == np.uint8 else (255 * batch[0]).astype(np.uint8)
            arrays[f"{index}.in.{name}"] = jpeg = cv2.imencode(".jpg", pixels)[1]
            _fill(reference, {name: jpeg})
        arrays |= {f"{index}.out.{name}": x for name, x in answer_of(reference).items()}
    np.savez_compressed(file := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    return file.getvalue()


def disagreement(candidate: Backend, probes: bytes) -> str:
    """How a back end's answers differ from the recorded ones, or nothing."""
    for index, (inputs, known) in enumerate(_read(probes), start=1):
        _fill(candidate, inputs)
        if difference := difference_of(answer_of(candidate), known):
            return f"{difference} on probe {index}"
    return ""


def last_inputs(backend: Backend) -> Arrays:
    return {name: array.copy() for name, array in backend.inputs.items()}


def answer_of(backend: Backend) -> Arrays:
    return {
        name: (x[0, ::_DEPTH_STEP, ::_DEPTH_STEP] if name == "depth" else x[0]).copy()
        for name, x in backend.run().items()
    }


def difference_of(ours: Arrays, known: Arrays) -> str:
    if not all(np.isfinite(array).all() for array in ours.values()):
        return "numbers that are not finite"
    if "depth" in known:
        error = np.percentile(np.abs(ours["depth"] - known["depth"]), 99)
        return "another depth" if error > _DEPTH_TOLERANCE * np.ptp(known["depth"]) else ""
    if "maps" in known:
        return "other maps" * bool(np.abs(ours["maps"] - known["maps"]).max() > _MAP_TOLERANCE)
    return "" if _are_among(ours, known) and _are_among(known, ours) else "other boxes"


def _are_among(one: Arrays, other: Arrays) -> bool:
    """Nearly equal scores may swap places, so the best boxes need only be among the other's.
    They are the best of all, and the best two of each label that is found at all. One of the
    latter may be missing, as a DETR's last query may lose a tie.
    """
    rank_in_label = np.tril(one["labels"][:, None] == one["labels"]).sum(axis=1)
    is_top = (np.arange(len(rank_in_label)) < _COMPARED_BOXES) & (one["scores"] > _NEGLIGIBLE)
    best = (is_top | ((rank_in_label <= 2) & (one["scores"] >= _FOUND))).nonzero()[0]
    boxes, scores, labels = (one[name][best, None] for name in ("boxes", "scores", "labels"))
    tolerance = 1 + _BOX_TOLERANCE * (boxes[..., 2:] - boxes[..., :2]).max(axis=2)
    is_same = np.abs(boxes - other["boxes"]).max(axis=2) < tolerance
    is_same &= (labels == other["labels"]) & (np.abs(scores - other["scores"]) < _SCORE_TOLERANCE)
    is_missing = ~is_same.any(axis=1)
    return bool(is_missing.sum() <= 1 and not is_missing[is_top[best]].any())


def _fill(backend: Backend, jpegs: Arrays) -> None:
    for name, jpeg in jpegs.items():
        batch, pixels = backend.inputs[name], cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED)
        if pixels is None or pixels.shape != batch.shape[1:]:
            raise ModelError("the model's probes do not fit its graph")
        batch[0] = pixels if batch.dtype == np.uint8 else pixels / 255


def _read(probes: bytes) -> Iterator[tuple[Arrays, Arrays]]:
    try:
        arrays = dict(np.load(io.BytesIO(probes)))
    except (BadZipFile, ValueError, OSError) as error:
        raise ModelError(f"the model's probes are damaged: {error}") from error

    def within(prefix: str) -> Arrays:
        return {n.removeprefix(prefix): x for n, x in arrays.items() if n.startswith(prefix)}

    for index in sorted({name.partition(".")[0] for name in arrays}):
        yield within(f"{index}.in."), within(f"{index}.out.")
