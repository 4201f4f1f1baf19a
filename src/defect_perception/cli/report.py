"""`report`: the exports, from one record or several."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import results
from defect_perception.errors import RecordError, SettingError
from defect_perception.records.database import RECORD_FILE, Record, record_in
from defect_perception.records.file_names import REPORT_FILE
from defect_perception.reports.exports import check_exports_are_ours, write_exports
from defect_perception.reports.findings import findings_of


def report(
    inspections: Annotated[
        list[Path], typer.Argument(help=f"Each flight's folder, or its {RECORD_FILE}.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="Where to write. Default: beside a single record.")
    ] = None,
    against: Annotated[
        list[Path] | None, typer.Option(help="A flight of an earlier campaign. Repeat it for each.")
    ] = None,
) -> None:
    """Write the report, GeoJSON, KML and CSV of an inspection, or of a campaign of several."""
    from defect_perception.reports.campaigns import merged  # SciPy is slow to import.
    from defect_perception.reports.comparison import compared

    now, before = (list(map(record_in, each)) for each in (inspections, against or []))
    if len(now + before) > 1 and not out:
        raise SettingError("a report of several inspections needs --out")
    folder = out or now[0].parent
    with ExitStack() as stack:
        flights = [findings_of(stack.enter_context(closing(Record(p)))) for p in now + before]
        if len({flight.name for flight in flights}) < len(flights):
            raise SettingError("one inspection is given twice")
        own = folder / RECORD_FILE
        if own.exists() and not (len(flights) == 1 and own.samefile(now[0])):
            raise RecordError(f"{folder} holds another inspection; choose another with --out")
        findings = merged(flights[: len(now)])
        if before:
            findings = compared(findings, merged(flights[len(now) :]))
        check_exports_are_ours(findings, folder)
        folder.mkdir(parents=True, exist_ok=True)
        write_exports(findings, folder)
    results.print(f"report: {folder / REPORT_FILE}")
