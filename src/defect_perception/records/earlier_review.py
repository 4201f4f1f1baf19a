"""Carries the decisions of a review over to another run on the same input."""

from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from defect_perception.errors import RecordError
from defect_perception.records.database import RECORD_FILE, Record


def adopt_review(folder: Path, earlier: Iterable[Path]) -> tuple[int, int]:
    """Repeats the decisions on the same alerts. Returns how many, and of how many.

    `earlier` begins with the latest run. The latest that has an alert rules on it, as a decision
    may have been undone there; but one that was cut short may not have taken the decisions over.
    """
    decided: dict[str, dict[str, str]] = {}
    settled: set[str] = set()
    for path in earlier:
        with suppress(RecordError), closing(Record(path / RECORD_FILE)) as old:
            marks = _marks(old)
            for name, decision in old.decisions().items():
                if marks[name] not in settled:
                    decided.setdefault(marks[name], decision)
            if old.one_about("finished"):
                settled.update(marks.values())
    with closing(Record(folder / RECORD_FILE)) as record:
        same = {name: decided[mark] for name, mark in _marks(record).items() if mark in decided}
        for name, decision in same.items():
            record.decide(name, decision)
    return len(same), len(decided)


def _marks(record: Record) -> dict[str, str]:
    """For each alert's id, what it is known by in any run."""
    about = {each["id"]: each["properties"] for each in record.features()}
    return {name: str([each["label"], each["source"], each["box"]]) for name, each in about.items()}
