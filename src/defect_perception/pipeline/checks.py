"""The pre-flight checks that need no ROS."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from defect_perception.assets.tower_list import read_towers
from defect_perception.calibration.lens_file import calibration_in
from defect_perception.errors import UserError
from defect_perception.inference.models import Models
from defect_perception.inference.probes import disagreement
from defect_perception.settings import NodeSettings

_LEAST_DISK_GB, _AMPLE_DISK_GB, _LEAST_SHARED_MB = 0.2, 2.0, 260


class Check(NamedTuple):
    subject: str
    verdict: Literal["ok", "warning", "FAULT"]
    found: str
    advice: str = ""  # Shown unless all is well.


def check_machine(settings: NodeSettings, log: Callable[[str], None]) -> Iterator[Check]:
    yield _back_end(settings, log)
    if settings.assets:
        try:
            yield Check(
                "towers", "ok", f"{len(read_towers(Path(settings.assets).expanduser()))} listed"
            )
        except UserError as error:
            yield Check("towers", "FAULT", str(error), "correct the file that `assets` names")
    try:
        calibration_in(settings)
    except UserError as error:
        yield Check("calibration", "FAULT", str(error), "correct that file")
    yield _disk(Path(settings.record_dir).expanduser().absolute())
    free_mb = shutil.disk_usage("/dev/shm").free / 1e6
    yield Check(
        "shared memory",
        "ok" if free_mb > _LEAST_SHARED_MB else "warning",
        f"{free_mb:.0f} MB free in /dev/shm",
        "run `fastdds shm clean`; in Docker, use --ipc=host or --shm-size=1g",
    )


def _back_end(settings: NodeSettings, log: Callable[[str], None]) -> Check:
    """Builds any engine that is missing, and puts each model through its probes."""
    try:
        models = Models(settings, log)
        for each in models.runners:
            if each.model.probes and (fault := disagreement(each.backend, each.model.probes)):
                advice = "delete ~/.cache/defect_perception, and run `build-engine`"
                return Check("back end", "FAULT", f"{each.model.name} gives {fault}", advice)
    except UserError as error:
        return Check("back end", "FAULT", str(error), "check model and backend, and `make env`")
    found = f"{', '.join(each.name for each in models.loaded)} on {models.main.backend.description}"
    models.close()
    if "tegra" in os.uname().release and not models.is_on_gpu:
        return Check("back end", "warning", found, "install nvidia-jetpack, and run `make env`")
    return Check("back end", "ok", found)


def _disk(folder: Path) -> Check:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        return Check("disk", "FAULT", f"cannot write in {existing}", "choose another record_dir")
    free_gb = shutil.disk_usage(existing).free / 1e9
    found = f"{free_gb:.1f} GB free for {folder}"
    if free_gb > _AMPLE_DISK_GB:
        return Check("disk", "ok", found)
    verdict: Literal["warning", "FAULT"] = "warning" if free_gb > _LEAST_DISK_GB else "FAULT"
    return Check("disk", verdict, found, "move old inspections elsewhere")
