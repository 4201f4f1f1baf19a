"""The status of each tower and of each string."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from defect_perception.assets.coverage import Coverage, coverage_of, is_read, short_strings
from defect_perception.assets.survey import Survey, SurveyedString
from defect_perception.assets.tower_list import Tower
from defect_perception.assets.towers import foot_height
from defect_perception.discs import MISSING_DISC
from defect_perception.reports.findings import Findings, possible_towers

DEFECTS, SEEN_POORLY, NOT_SEEN, CLEAR = STATUSES = ("defects", "seen_poorly", "not_seen", "clear")


class TowerStatus(NamedTuple):
    name: str
    status: str
    reason: str  # Why it was not seen well, which may also hold for one with defects.
    defects: str
    latitude: float
    longitude: float
    strings_seen: int
    strings_read: int
    checked_for: str
    not_checked_for: str


class StringStatus(NamedTuple):
    tower: str
    string: str
    discs: int | None
    status: str
    views: int
    defects: str
    missing_discs: str
    unread_discs: str
    checked_for: str
    latitude: float
    longitude: float
    ellipsoidal_height_m: float | None
    above_takeoff_m: float | None
    above_foot_m: float | None


def tower_statuses(findings: Findings) -> list[TowerStatus]:
    on: dict[str, list[str]] = defaultdict(list)
    maybe_on: dict[str, list[str]] = defaultdict(list)
    for feature in findings.features:
        on[feature["properties"].get("tower")].append(feature["id"])
        for name in possible_towers(feature, findings.surveys):
            maybe_on[name].append(feature["id"])
    return [_tower_status(findings, x, on[x.name], maybe_on[x.name]) for x in findings.towers]


def _tower_status(findings: Findings, tower: Tower, on: list[str], maybe: list[str]) -> TowerStatus:
    name, coverage = tower.name, Coverage({})
    if survey := findings.surveys.get(name):
        expected = findings.earlier_strings.get(name, 0)
        coverage = coverage_of(survey, tower, findings.needed_px, expected)
    elif glimpse := findings.glimpses.get(name):
        coverage = Coverage({glimpse: glimpse.value})
    reasons = [text for x, text in coverage.shortfalls.items() if not (on and x.is_a_finding)]
    is_seen = bool(survey or reasons or maybe)
    reasons += [f"{' '.join(maybe)} may be on it"] * bool(maybe)
    reasons += [findings.unsettled[name]] if is_seen and name in findings.unsettled else []
    status = DEFECTS if on else SEEN_POORLY if reasons else CLEAR if survey else NOT_SEEN
    unchecked = [x for x in findings.needed_px if x not in coverage.checked_for]
    return TowerStatus(
        name,
        status,
        "; ".join(reasons),
        " ".join(on),
        tower.latitude,
        tower.longitude,
        coverage.strings_seen,
        coverage.strings_read,
        " ".join(coverage.checked_for),
        " ".join(unchecked),
    )


def string_statuses(findings: Findings) -> Iterator[StringStatus]:
    on: dict[SurveyedString, list[str]] = defaultdict(list)
    for feature in findings.features:
        if place := findings.string_of(feature):
            on[place[1]].append(feature["id"])
    listed, unlisted = {tower.name: tower for tower in findings.towers}, 0
    for survey in findings.surveys.values():
        unlisted += not survey.tower
        foot = foot_height(listed[survey.tower]) if survey.tower in listed else None
        short = short_strings(survey)
        for string in sorted(survey.strings, key=lambda each: each.name):
            status = "sound" if is_read(string, findings.needed_px) else "unread"
            status = "in_doubt" if string.suspect or string in short else status
            yield StringStatus(
                survey.tower or f"unlisted {unlisted}",
                string.name,
                string.discs or None,
                DEFECTS if on[string] else status,
                string.views,
                " ".join(on[string]),
                *(_discs_of(string, findings) + _place_of(survey, string, foot)),
            )


def _discs_of(string: SurveyedString, findings: Findings) -> tuple[str, str, str]:
    least_px = findings.needed_px.get(MISSING_DISC, 0)
    unread = [index for index, px in enumerate(string.read_px) if px < least_px and string.discs]
    checked = (name for name, px in findings.needed_px.items() if min(string.read_px) >= px)
    missing, unread_discs = (" ".join(str(i + 1) for i in x) for x in (string.missing, unread))
    return missing, unread_discs, " ".join(checked)


def _place_of(
    survey: Survey, string: SurveyedString, foot: float | None
) -> tuple[float, float, float | None, float | None, float | None]:
    latitude, longitude, height = survey.place_of(string.ends.mean(axis=0))
    is_absolute = survey.datum == "ellipsoid"
    return (
        round(latitude, 8),
        round(longitude, 8),
        round(height, 2) if is_absolute else None,
        round(height, 2) if survey.datum == "takeoff" else None,
        round(height - foot, 1) if is_absolute and foot is not None else None,
    )
