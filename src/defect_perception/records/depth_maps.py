"""`depth/`: a 16-bit PNG for each frame, in which larger is nearer."""

from pathlib import Path

import cv2
import numpy as np

from defect_perception.errors import RecordError
from defect_perception.files import DEPTH_MARKER
from defect_perception.inference.depth import DepthMap

DEPTH_FOLDER = "depth"


def begin_depth(out: Path) -> None:
    """Call it once the earlier results are out of the way."""
    folder = out / DEPTH_FOLDER
    if folder.exists() and any(folder.iterdir()):
        raise RecordError(f"{folder} holds other files; move them, or choose another folder")
    folder.mkdir(exist_ok=True)
    (folder / DEPTH_MARKER).touch()


def write_depth(out: Path, source: str, is_photo: bool, relative: DepthMap) -> None:
    """A photo's map has its stem, and its subfolder. A stream's maps have the frame's number."""
    name = Path(source) if is_photo else Path(f"{int(source.rpartition('#')[2]):06}")
    path = out / DEPTH_FOLDER / name.with_suffix(".png")
    while path.exists():  # As for a.jpg beside a.tif.
        path = path.with_name(f"{path.stem}{name.suffix or '+'}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        cv2.imencode(".png", np.round(relative * 65535).astype(np.uint16))[1].tobytes()
    )
