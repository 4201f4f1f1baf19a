"""What one or several inspections come to, once reviewed. The exports derive from this."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from defect_perception.assets.coverage import WELL
from defect_perception.assets.tower_list import Tower
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.records.database import Record
from defect_perception.records.evidence import Evidence

Feature = dict[str, Any]
CONFIRMED, REJECTED = "confirmed", "rejected"
STATUSES = ("defects", "seen_poorly", "not_seen", "clear")  # The worst first.


class TowerStatus(NamedTuple):
    name: str
    status: str
    reason: str  # Why it was not seen well, which may also hold for one with defects.
    defects: str
    latitude: float
    longitude: float


@dataclass
class Findings:
    flights: list[dict[str, Any]]  # Each record's `about`.
    features: list[Feature]
    paths: list[list[Geodetic]]
    evidence_of: Callable[[str], Evidence | None]
    towers: list[Tower]
    seen: dict[str, str]
    rejected: int = 0
    earlier: list[Feature] | None = None  # What an earlier campaign found, and this one did not.
    earlier_ids: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ", ".join(about["id"] for about in self.flights)

    def coverage(self) -> list[TowerStatus]:
        on, maybe_on = self._ids_by("tower"), self._ids_by("possible_towers")
        statuses = []
        for name, *place, _ in self.towers:
            how = self.seen.get(name, "")
            if how in (WELL, "") and name in maybe_on:
                how = f"{maybe_on[name]} may be on it"
            status = {WELL: "clear", "": "not_seen"}.get(how, "seen_poorly")
            reason = "" if how == WELL else how
            statuses.append(
                TowerStatus(
                    name, "defects" if name in on else status, reason, on.get(name, ""), *place
                )
            )
        return statuses

    def _ids_by(self, key: str) -> dict[str, str]:
        ids: dict[str, list[str]] = {}
        for feature in self.features:
            names = feature["properties"].get(key, [])
            for name in [names] if isinstance(names, str) else names:
                ids.setdefault(name, []).append(feature["id"])
        return {name: " ".join(own) for name, own in ids.items()}


def findings_of(record: Record) -> Findings:
    about, features = record.about(), reviewed(record.features(), record.decisions())
    kept = [each for each in features if each["properties"].get("review") != REJECTED]
    towers = [Tower(*row) for row in about.pop("towers", [])]
    paths, rejected = [record.flown_path()], len(features) - len(kept)
    return Findings(
        [about], kept, paths, record.evidence, towers, about.get("coverage", {}), rejected
    )


def reviewed(features: Iterable[Feature], decisions: Mapping[str, dict[str, str]]) -> list[Feature]:
    result = []
    for feature in features:
        found = feature["properties"]
        decided = {name: text for name, text in decisions.get(feature["id"], {}).items() if text}
        # A new label brings its own severity, unless one was chosen.
        about = found | {"severity": decided.pop("usual_severity", found["severity"])} | decided
        if about["label"] != found["label"]:
            about["model_label"] = found["label"]
            about.pop("damage", None)
        result.append(feature | {"properties": about})
    return result
