"""`report.html`: one file that works offline, for a repair crew."""

import base64
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import jinja2

from defect_perception.reports.findings import Findings
from defect_perception.reports.jobs import Job
from defect_perception.reports.plan import WIDTH, draw_plan
from defect_perception.reports.statuses import NOT_SEEN, STATUSES, TowerStatus
from defect_perception.settings import Severity

_SEVERITIES = get_args(Severity)
_MOST_TOWERS = 1000  # Of a longer list, the page only counts those that were not seen.


def write_report(
    findings: Findings,
    rows: Sequence[dict[str, Any]],
    crew: Sequence[dict[str, Any]],
    earlier: Sequence[dict[str, Any]],
    coverage: Sequence[TowerStatus],
    jobs: Sequence[Job],
    path: Path,
) -> None:
    towers = sorted(coverage, key=lambda tower: STATUSES.index(tower.status))
    if len(towers) > _MOST_TOWERS:
        towers = [tower for tower in towers if tower.status != NOT_SEEN]
    by_id = {row["id"]: row for row in rows}
    loader = jinja2.PackageLoader("defect_perception.reports")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["jpeg"] = lambda data: f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"
    pages.filters["words"] = lambda label: label.replace("_", " ")
    pages.filters["listing"] = lambda names: ", ".join(names.split()).replace("_", " ")
    stream = pages.get_template("report.html").stream(
        findings=findings,
        earlier=earlier,
        changes=Counter(row["change"] for row in (*rows, *earlier)),
        towers=towers,
        by_status={name: sum(tower.status == name for tower in coverage) for name in STATUSES},
        rows=[by_id[name] for job in jobs for name in job.ids],
        jobs=[(job, [by_id[name] for name in job.ids]) for job in jobs],
        listed={tower.name: tower.about for tower in findings.towers},
        crew=crew,
        severities=_SEVERITIES,
        by_severity=Counter(row["severity"] for row in rows),
        by_label=Counter(row["label"] for row in rows).most_common(),
        seen=sorted(row["first_seen"] for row in rows if row["first_seen"]),
        plan=draw_plan(findings.paths, rows, towers),
        plan_width=WIDTH,
    )
    stream.dump(str(path), encoding="utf-8", errors="replace")
