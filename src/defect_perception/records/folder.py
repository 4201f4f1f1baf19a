"""The folder that `inspect` writes."""

import hashlib
import re
from importlib.metadata import version
from pathlib import Path

from defect_perception.errors import RecordError
from defect_perception.files import DEPTH_MARKER
from defect_perception.pipeline.pipeline import Pipeline
from defect_perception.records.database import RECORD_FILE
from defect_perception.records.depth_maps import DEPTH_FOLDER
from defect_perception.records.detections_log import DETECTIONS_FILE
from defect_perception.records.file_names import EXPORTS
from defect_perception.records.flights import claim

_FILES = (RECORD_FILE, f"{RECORD_FILE}-journal", DETECTIONS_FILE, *EXPORTS)
_SAMPLE_BYTES = 1 << 16
_SAMPLED_FILES = 16


def make_room(folder: Path) -> Path | None:
    """Moves an earlier inspection's files into a subfolder, and returns that."""
    folder.mkdir(parents=True, exist_ok=True)
    if not claim(folder):
        raise RecordError(f"another inspection is writing to {folder}")
    earlier = [folder / name for name in _FILES if (folder / name).exists()]
    earlier += [marker.parent for marker in folder.glob(f"{DEPTH_FOLDER}/{DEPTH_MARKER}")]
    if not earlier:
        return None
    aside = folder / f"earlier-{max(map(_number_of, earlier_runs(folder)), default=0) + 1}"
    aside.mkdir()
    for path in earlier:
        path.rename(aside / path.name)
    return aside


def earlier_runs(folder: Path) -> list[Path]:
    """The latest first."""
    runs = (path for path in folder.iterdir() if re.fullmatch(r"earlier-[0-9]+", path.name))
    return sorted(runs, key=_number_of, reverse=True)


def _number_of(run: Path) -> int:
    return int(run.name.removeprefix("earlier-"))


def method_of(pipeline: Pipeline, min_score: float) -> str:
    """All that decides what is found in a frame."""
    models, settings = pipeline.models, pipeline.settings
    cards = [each.card.model_dump_json() for each in models.loaded if each.card.kind != "depth"]
    choices = settings.zoom, settings.backend, settings.gpu_frame, bool(settings.assets), min_score
    return hashlib.sha256(
        ascii((version("defect_perception"), cards, choices)).encode()
    ).hexdigest()


def repeatable_id(files: list[Path], identity: str, pipeline: Pipeline) -> str:
    """The same input, model and settings give the same alerts, and so the same id."""
    settings = pipeline.settings.model_dump_json(
        exclude={"model", "crew_model", "reader", "depth", "threads", "assets", "calibration_file"}
    )
    cards = "".join(model.card.model_dump_json() for model in pipeline.models.loaded)
    digest = hashlib.sha256((cards + settings + identity).encode())
    if camera := pipeline.calibration:
        digest.update(camera.matrix.tobytes() + camera.distortion.tobytes())
    for index, path in enumerate(files):
        try:
            size = path.stat().st_size
            digest.update(ascii((path.name, size)).encode())
            if index % (len(files) // _SAMPLED_FILES + 1) == 0 and path.is_file():
                with path.open("rb") as file:
                    file.seek(max(0, size - _SAMPLE_BYTES) // 2)
                    digest.update(file.read(_SAMPLE_BYTES))
        except OSError:
            continue  # It is reported when its turn comes.
    return digest.hexdigest()[:12]
