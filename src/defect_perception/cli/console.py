"""What the commands print."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from defect_perception.errors import without_passwords
from defect_perception.inference.model_store import SetScore

# Without markup, so that a file name or a label is only ever text.
results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
notes = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    notes.print(without_passwords(text).encode(errors="backslashreplace").decode())


def progress_bar(is_shown: bool = True) -> Progress:
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=notes, disable=not is_shown)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*headings, box=None)
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row))
    results.print(table)


def print_scores(scores: Mapping[str, SetScore], thresholds: Mapping[str, float]) -> None:
    for photos, score in scores.items():
        rows = [(name, x.objects, x.ap50, x.ap50_95) for name, x in score.labels.items()]
        rows.append(("mean", sum(row[1] for row in rows), score.map50, score.map50_95))
        results.print(photos)
        print_table(("label", "objects", "AP50", "AP50-95"), rows)
        if score.ap_small is not None:
            results.print(f"AP50-95 of objects under 32 px: {score.ap_small:.3f}")
    numbered = (f"{n} {label} {x}" for n, (label, x) in enumerate(thresholds.items(), start=1))
    results.print("thresholds: " + ", ".join(numbered))
