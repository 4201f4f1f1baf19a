"""`report.html`: one file that works offline, for a repair crew."""

import base64
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import jinja2

from defect_perception.records.database import Record
from defect_perception.records.plan import WIDTH, draw_plan
from defect_perception.settings import Severity

_SEVERITIES = get_args(Severity)


def write_report(
    record: Record, rows: Sequence[dict[str, Any]], crew: Sequence[dict[str, Any]], path: Path
) -> None:
    loader = jinja2.PackageLoader("defect_perception.records")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["jpeg"] = lambda data: f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"
    pages.filters["words"] = lambda label: label.replace("_", " ")
    stream = pages.get_template("report.html").stream(
        about=record.about(),
        rows=sorted(rows, key=lambda row: _SEVERITIES.index(row["severity"])),
        crew=crew,
        severities=_SEVERITIES,
        by_severity=Counter(row["severity"] for row in rows),
        by_label=Counter(row["label"] for row in rows).most_common(),
        seen=sorted(row["first_seen"] for row in rows if row["first_seen"]),
        plan=draw_plan(record.flown_path(), rows),
        plan_width=WIDTH,
        evidence_of=record.evidence,
    )
    stream.dump(str(path), encoding="utf-8", errors="replace")
