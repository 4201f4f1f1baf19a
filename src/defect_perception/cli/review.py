"""`review` and `export-reviewed`."""

import signal
import threading
import webbrowser
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import note, results
from defect_perception.records.database import Record, record_in
from defect_perception.review.decisions import Review
from defect_perception.review.reviewed_frames import export_reviewed as write_coco


def review(
    inspection: Annotated[Path, typer.Argument(metavar="DIR", help="An inspection's folder.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in the browser.")] = True,
) -> None:
    """Confirm, reject or correct an inspection's alerts, on a local page."""
    from defect_perception.review.server import ReviewServer

    with (
        closing(Record(record_in(inspection))) as record,
        closing(Review(record, note)) as decisions,
        ReviewServer(decisions, port) as server,
        suppress(KeyboardInterrupt),
    ):
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        results.print(f"review at {server.url} and end with Ctrl-C")
        if browser:  # On a thread, as a text browser would wait for the page.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()


def export_reviewed(
    inspections: Annotated[list[Path], typer.Argument(help="Each reviewed inspection's folder.")],
    out: Annotated[Path, typer.Option(help="An empty or new folder.")],
) -> None:
    """Write the frames of reviewed alerts as a COCO set, without marks, for `train --relearn`."""
    with ExitStack() as stack:
        records = [stack.enter_context(closing(Record(record_in(path)))) for path in inspections]
        confirmed, rejected = write_coco(records, out)
    results.print(f"wrote {confirmed.total()} defects and {rejected.total()} false alarms to {out}")
    if unlearned := sorted(rejected.keys() - confirmed.keys()):
        note(
            f"`train` cannot relearn {', '.join(unlearned)} until it also has true ones to look at"
        )
