"""An engineer's decisions on the alerts of one record."""

import threading
from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from defect_perception.detections import plain_label
from defect_perception.errors import InputError, RecordError
from defect_perception.records.database import Record
from defect_perception.records.evidence import Evidence
from defect_perception.records.flights import claim
from defect_perception.reports.exports import write_exports
from defect_perception.reports.findings import Feature, findings_of, reviewed
from defect_perception.settings import Settings, Severity

_EXPORT_AFTER_S = 1.5


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    id: str
    review: Literal["confirmed", "rejected"] | None = None
    label: str | None = Field(default=None, min_length=1, max_length=200)
    severity: Severity | None = None
    note: str | None = Field(default=None, max_length=2000)


class Review:
    """Safe to call from several threads. The exports follow once the decisions pause."""

    def __init__(self, record: Record, complain: Callable[[str], None]) -> None:
        if not claim(record.path.parent):
            raise RecordError(f"an inspection or another review is using {record.path.parent}")
        self._record, self._complain = record, complain
        self._about = record.about()
        self._found = {feature["id"]: feature for feature in record.features()}
        self._lock = threading.Lock()
        self._export_timer: threading.Timer | None = None
        self._export()  # The last review may have been cut off.

    def overview(self) -> dict[str, Any]:
        card = self._about["model"]["card"]
        with self._lock:
            alerts = reviewed(self._found.values(), self._record.decisions())
        labels = [label for label in card["labels"] if label not in card["components"]]
        return {"inspection": self._about["id"], "labels": labels, "alerts": alerts}

    def evidence(self, alert_id: str) -> Evidence | None:
        with self._lock:
            return self._record.evidence(alert_id)

    def decide(self, decision: Decision) -> Feature:
        if decision.id not in self._found:
            raise InputError(f"there is no alert {decision.id}")
        changes = decision.model_dump(exclude={"id"}, exclude_none=True)
        if decision.label:
            known = {plain_label(x): x for x in self._about["model"]["card"]["labels"]}
            changes["label"] = known.get(plain_label(decision.label), decision.label)
            given = {n: x for n, x in self._about["settings"].items() if n == "severities"}
            changes["usual_severity"] = Settings(**given).severity_of(changes["label"])
        with self._lock:
            self._record.decide(decision.id, changes)
            return self._changed(decision.id)

    def undo(self) -> Feature | None:
        with self._lock:
            alert_id = self._record.undo()
            return self._changed(alert_id) if alert_id else None

    def close(self) -> None:
        if self._export_timer:
            self._export_timer.cancel()
            self._export()

    def _changed(self, alert_id: str) -> Feature:
        if self._export_timer:
            self._export_timer.cancel()
        self._export_timer = threading.Timer(_EXPORT_AFTER_S, self._export)
        self._export_timer.start()
        return reviewed([self._found[alert_id]], self._record.decisions())[0]

    def _export(self) -> None:
        try:
            with self._lock:
                write_exports(findings_of(self._record), self._record.path.parent)
        except (OSError, RecordError) as error:
            self._complain(f"the decisions are stored, but the exports are not: {error}")
