"""Finds the models and configuration that ship with the package, and our cache."""

import os
from pathlib import Path

from defect_perception.errors import UserError


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "defect_perception"


def share_folder() -> Path:
    """The checkout that this code runs from, or `share/defect_perception` of its installation."""
    for parent in Path(__file__).resolve().parents:
        for folder in (parent, parent / "share" / "defect_perception"):
            if (folder / "package.xml").is_file():
                return folder
    raise UserError("share/defect_perception is missing; install the package again")
