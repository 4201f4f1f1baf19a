"""`report`: the exports, from a record."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import results
from defect_perception.errors import RecordError
from defect_perception.records.database import RECORD_FILE, Record
from defect_perception.records.exports import REPORT_FILE, write_exports


def report(
    inspection: Annotated[
        Path, typer.Argument(help=f"An inspection's folder, or its {RECORD_FILE}.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="Where to write. Default: beside the record.")
    ] = None,
) -> None:
    """Write an inspection's report, GeoJSON, KML and CSV again from its record."""
    path = inspection / RECORD_FILE if inspection.is_dir() else inspection
    folder = out or path.parent
    with closing(Record(path)) as record:
        if (folder / RECORD_FILE).exists() and not (folder / RECORD_FILE).samefile(path):
            raise RecordError(f"{folder} holds another inspection; choose another with --out")
        folder.mkdir(parents=True, exist_ok=True)
        write_exports(record, folder)
    results.print(f"report: {folder / REPORT_FILE}")
