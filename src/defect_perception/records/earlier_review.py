"""Carries the decisions of a review over to another run on the same input."""

from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from defect_perception.errors import RecordError
from defect_perception.records.database import RECORD_FILE, Record


def adopt_review(folder: Path, earlier: Iterable[Path]) -> tuple[int, int]:
    """Repeats the decisions on the same alerts. Returns how many, and of how many.

    `earlier` begins with the latest run. One that was cut short has only some of the alerts, so
    the one before it counts too.
    """
    decided: dict[str, dict[str, str]] = {}
    for path in earlier:
        with suppress(RecordError), closing(Record(path / RECORD_FILE)) as old:
            marks = _marks(old)
            for name, decision in old.decisions().items():
                decided.setdefault(marks[name], decision)
            if old.one_about("finished"):
                break
    with closing(Record(folder / RECORD_FILE)) as record:
        same = {name: decided[mark] for name, mark in _marks(record).items() if mark in decided}
        for name, decision in same.items():
            record.decide(name, decision)
    return len(same), len(decided)


def _marks(record: Record) -> dict[str, str]:
    """For each alert's id, what it is known by in any run."""
    about = {each["id"]: each["properties"] for each in record.features()}
    return {name: str([each["label"], each["source"], each["box"]]) for name, each in about.items()}
