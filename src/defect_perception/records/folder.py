"""The folder that an inspection writes."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path

from defect_perception.files import replacing
from defect_perception.inspection.alert import Alert
from defect_perception.records.detections_log import DETECTIONS_FILE

ALERTS_FILE = "alerts.geojson"


def make_room(folder: Path) -> Path | None:
    """Moves an earlier inspection's files into a subfolder, and returns that."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = [folder / name for name in (DETECTIONS_FILE, ALERTS_FILE) if (folder / name).exists()]
    if not earlier:
        return None
    aside = next(p for n in itertools.count(1) if not (p := folder / f"earlier-{n}").exists())
    aside.mkdir()
    for path in earlier:
        path.rename(aside / path.name)
    return aside


def write_alerts(folder: Path, alerts: Iterable[Alert]) -> None:
    lines = ",\n".join(json.dumps(alert.feature()) for alert in alerts)
    with replacing(folder / ALERTS_FILE) as path:
        path.write_text(f'{{"type": "FeatureCollection", "features": [\n{lines}\n]}}\n')
