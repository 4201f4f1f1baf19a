"""What the commands print."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

# Without markup, so that a file name or a label is only ever text.
results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
notes = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    notes.print(text.encode(errors="backslashreplace").decode())


def progress_bar() -> Progress:
    return Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=notes)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*headings, box=None)
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row))
    results.print(table)
