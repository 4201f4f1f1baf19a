"""What one or several inspections come to, once reviewed. The exports derive from this."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from defect_perception.assets.coverage import Shortfall
from defect_perception.assets.survey import Survey, SurveyedString
from defect_perception.assets.surveyor import ANY_TOWER
from defect_perception.assets.tower_list import Tower
from defect_perception.assets.towers import SIGHT_M, UNKNOWN, Towers
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.records.database import Record
from defect_perception.records.evidence import Evidence

Feature = dict[str, Any]
CONFIRMED, REJECTED = "confirmed", "rejected"
_LIVE_SOURCES = ("live", "replay")


@dataclass
class Findings:
    flights: list[dict[str, Any]]  # Each record's `about`.
    features: list[Feature]
    paths: list[list[Geodetic]]
    evidence_of: Callable[[str], Evidence | None]
    towers: list[Tower]
    surveys: dict[str, Survey] = field(default_factory=dict)  # A listed tower's is by its name.
    glimpses: dict[str, Shortfall] = field(default_factory=dict)
    needed_px: dict[str, float] = field(default_factory=dict)
    string_numbers: dict[str, int] = field(default_factory=dict)  # By the alert's id.
    unsettled: dict[str, str] = field(default_factory=dict)  # Why a tower's proof does not count.
    rejected: int = 0
    earlier: list[Feature] | None = None  # What an earlier campaign found, and this one did not.
    earlier_ids: list[str] = field(default_factory=list)
    earlier_strings: dict[str, int] = field(default_factory=dict)  # How many each tower had then.

    @property
    def name(self) -> str:
        return ", ".join(about["id"] for about in self.flights)

    def string_of(self, feature: Feature) -> tuple[Survey, SurveyedString] | None:
        return self._strings.get(self.string_numbers.get(feature["id"], 0))

    @cached_property
    def _strings(self) -> dict[int, tuple[Survey, SurveyedString]]:
        surveys = self.surveys.values()
        return {n: (survey, x) for survey in surveys for x in survey.strings for n in x.numbers}


def findings_of(record: Record) -> Findings:
    about, features = record.about(), reviewed(record.features(), record.decisions())
    kept = [each for each in features if each["properties"].get("review") != REJECTED]
    towers = [Tower(*row) for row in about.pop("towers", [])]
    surveys = record.surveys()
    unlisted = [Tower(key, *x.origin) for key, x in surveys.items() if not x.tower]
    unsettled = dict(_unsettled(about, towers + unlisted))
    for feature in features:
        if feature["properties"].get("review") == REJECTED:
            # A model that errs on a tower may also have missed something there.
            names = feature["properties"].get("tower", ""), *possible_towers(feature, surveys)
            unsettled |= dict.fromkeys(names, f"its alert {feature['id']} was rejected")
    return Findings(
        flights=[about],
        features=kept,
        paths=[record.flown_path()],
        evidence_of=record.evidence,
        towers=towers,
        surveys=surveys,
        glimpses=record.glimpses(),
        needed_px=about.get("needed_px", {}),
        string_numbers={x.id: x.on_string.number for x in record.alerts() if x.on_string},
        unsettled=unsettled,
        rejected=len(features) - len(kept),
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


def with_properties(feature: Feature, **more: object) -> Feature:
    given = {name: value for name, value in more.items() if value is not None}
    return feature | {"properties": feature["properties"] | given}


def possible_towers(feature: Feature, seen: Iterable[str]) -> list[str]:
    """Where an alert names no tower. One from an unknown place may be on any that was `seen`."""
    about = feature["properties"]
    if "kind" in about or about.get("tower", UNKNOWN) != UNKNOWN:
        return []
    is_anywhere = not (feature["geometry"] or "seen_from" in about or "possible_towers" in about)
    return [*seen] if is_anywhere else about.get("possible_towers", [])


def labels_of(feature: Feature) -> set[str]:
    about = feature["properties"]
    return {about["label"], about.get("model_label", about["label"])}


def _unsettled(about: Mapping[str, Any], listed: list[Tower]) -> Iterator[tuple[str, str]]:
    """A photo that was never inspected, or never pooled, may be the one that shows the defect."""
    names, skipped = [tower.name for tower in listed], about.get("skipped_photos", [])
    for name, source in about.get("signs", {}).items():
        reason = f"{source} may show a defect, and could not be compared with other views"
        yield from ((each, reason) for each in (names if name == ANY_TOWER else [name]))
    if not about["finished"] and about["source"] not in _LIVE_SOURCES:
        yield from ((name, "the inspection did not run to its end") for name in names)
    if anywhere := next((source for source, place in skipped if not place), None):
        yield from ((name, f"{anywhere} was skipped, and may show it") for name in names)
    towers = Towers(listed) if listed and skipped else None
    for source, place in skipped:
        if towers and place:
            near = towers.near(Geodetic(place[0], place[1], 0.0), SIGHT_M)[0]
            yield from ((name, f"{source} was skipped, and may show it") for name in near)
