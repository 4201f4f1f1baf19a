"""A job is one climb: all the defects on one string, or one defect that is on none."""

from collections import defaultdict
from typing import NamedTuple, get_args

from defect_perception.assets.towers import foot_height
from defect_perception.discs import MISSING_DISC
from defect_perception.reports.findings import Feature, Findings, with_properties
from defect_perception.settings import Severity


class Job(NamedTuple):
    name: str
    ids: list[str]
    discs_lost: int
    discs: int


def jobs_of(findings: Findings) -> list[Job]:
    """The most severe first, and then by the share of the string that is lost."""
    groups: dict[object, list[Feature]] = defaultdict(list)
    for feature in findings.features:
        if "kind" not in feature["properties"]:
            groups[findings.string_of(feature) or feature["id"]].append(feature)
    ranked: list[tuple[int, float, int, int, Job]] = []
    for features in groups.values():
        about, place = [each["properties"] for each in features], findings.string_of(features[0])
        gaps = sum(each.get("damage") == MISSING_DISC for each in about)
        # One alert may stand for neighbouring gaps.
        lost, discs = (
            (gaps and max(gaps, len(place[1].missing)), place[1].discs) if place else (0, 0)
        )
        severity = min(get_args(Severity).index(each["severity"]) for each in about)
        job = Job("", [each["id"] for each in features], lost, discs)
        ranked.append((severity, -lost / (discs or 1), -len(features), len(ranked), job))
    return [row[-1]._replace(name=f"J{n}") for n, row in enumerate(sorted(ranked), start=1)]


def for_a_crew(findings: Findings, jobs: list[Job], reserved: set[str]) -> list[Feature]:
    """Each alert with its job, its string's last name, and what the list says of its tower."""
    job_of = {name: job.name for job in jobs for name in job.ids}
    towers = {tower.name: tower for tower in findings.towers}
    features = []
    for feature in findings.features:
        place = findings.string_of(feature)
        feature = with_properties(
            feature, job=job_of.get(feature["id"]), string=place and place[1].name
        )
        if tower := towers.get(feature["properties"].get("tower")):
            height = (feature["geometry"] or {}).get("coordinates", [])[2:]
            if height and (foot := foot_height(tower)) is not None:
                feature = with_properties(feature, above_foot_m=round(height[0] - foot, 1))
            further = {column_name(name, reserved): text for name, text in tower.about.items()}
            feature = feature | {"properties": feature["properties"] | further}
        features.append(feature)
    return features


def column_name(heading: str, reserved: set[str]) -> str:
    """A column of the list must not pass for one of ours."""
    return f"tower_{heading}" if heading.casefold() in reserved else heading
