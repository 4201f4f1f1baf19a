"""Writes the files that derive from a record."""

import csv
import html
import json
import re
from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from defect_perception.errors import RecordError
from defect_perception.files import replacing
from defect_perception.records.database import RECORD_FILE, Record
from defect_perception.records.file_names import (
    CHANGES_FILE,
    COVERAGE_FILE,
    CSV_FILE,
    GEOJSON_FILE,
    KML_FILE,
    REPORT_FILE,
    STRINGS_FILE,
)
from defect_perception.reports.findings import Findings, findings_of
from defect_perception.reports.jobs import column_name, for_a_crew, jobs_of
from defect_perception.reports.report import write_report
from defect_perception.reports.statuses import (
    StringStatus,
    TowerStatus,
    string_statuses,
    tower_statuses,
)

_COLUMNS = (
    *("inspection", "id", "label", "severity", "score", "latitude", "longitude"),
    *("ellipsoidal_height_m", "above_takeoff_m", "error_m", "error_up_m", "views", "first_seen"),
    *("source", "method", "tower", "review", "note", "change"),
    *("possible_towers", "model_label", "also", "earlier", "damage", "may_repeat"),
    *("job", "string", "disc", "discs", "above_foot_m"),
    *("seen_from_latitude", "seen_from_longitude", "seen_from_bearing_deg"),
)
_RESERVED = {
    *(*_COLUMNS, *TowerStatus._fields, "box", "revision", "status", "span", "kind"),
    *("merged_into", "seen_from", "recorded", "earlier_flight"),
}
_MOST_FURTHER, _MARKED_WITHIN = 60, 600
_MARKS = {
    GEOJSON_FILE: '{"type": "FeatureCollection", "features": [\n',
    KML_FILE: "<Document><name>Inspection ",
    REPORT_FILE: "<title>Inspection ",
    COVERAGE_FILE: '"name","status","reason"',
    STRINGS_FILE: '"tower","string","discs"',
    **dict.fromkeys((CSV_FILE, CHANGES_FILE), '"inspection","id","label"'),
}
_LISTS = ("possible_towers", "also")
_UNWRITABLE = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\ud800-\\udfff\\ufffe\\uffff]")
_KML_COLOURS = {"critical": "ff2020d0", "serious": "ff0080ff", "minor": "ff00d7ff"}  # aabbggrr

Row = dict[str, Any]


def check_exports_are_ours(findings: Findings, folder: Path) -> None:
    """Raises if writing into this folder would replace a file that the user made."""
    is_written = {COVERAGE_FILE: bool(findings.towers), CHANGES_FILE: findings.earlier is not None}
    is_written[STRINGS_FILE] = bool(findings.surveys)
    for name, mark in _MARKS.items():
        if (path := folder / name).exists() and is_written.get(name, True):
            with path.open("rb") as file:
                if mark.encode() not in file.read(_MARKED_WITHIN):
                    raise RecordError(
                        f"{path} is not from a report; move it, or choose another --out"
                    )


def write_all_exports(folder: Path) -> None:
    """Beside the record of one inspection."""
    with closing(Record(folder / RECORD_FILE)) as record:
        write_exports(findings_of(record), folder)


def write_exports(findings: Findings, folder: Path) -> None:
    jobs, coverage = jobs_of(findings), tower_statuses(findings)
    headings = list(dict.fromkeys(name for tower in findings.towers for name in tower.about))
    further = [column_name(name, _RESERVED) for name in headings[:_MOST_FURTHER]]
    features = for_a_crew(findings, jobs, _RESERVED)
    rows = [_row(feature, further) for feature in features]
    with replacing(folder / GEOJSON_FILE) as path:
        lines = ",\n".join(map(json.dumps, features))
        path.write_text(f'{{"type": "FeatureCollection", "features": [\n{lines}\n]}}\n')
    _write_csv(folder / CSV_FILE, (*_COLUMNS, *further), (row.values() for row in rows))
    earlier = [_row(feature, further) for feature in findings.earlier or []]
    changes = (row.values() for row in (*rows, *earlier) if row["change"])
    towers = (
        (*status, *map(tower.about.get, headings[:_MOST_FURTHER]))
        for status, tower in zip(coverage, findings.towers, strict=True)
    )
    tables: list[tuple[str, object, Iterable[str], Iterable[Iterable[Any]]]] = [
        (COVERAGE_FILE, coverage, (*TowerStatus._fields, *further), towers),
        (STRINGS_FILE, findings.surveys, StringStatus._fields, string_statuses(findings)),
        (CHANGES_FILE, findings.earlier is not None, (*_COLUMNS, *further), changes),
    ]
    for name, is_wanted, header, table in tables:
        if is_wanted:
            _write_csv(folder / name, header, table)
        else:
            _remove_if_ours(folder / name)
    with replacing(folder / KML_FILE) as path:
        _write_kml(rows, findings.name, path)
    with replacing(folder / REPORT_FILE) as path:
        by_kind: dict[str, list[Row]] = {"defect": [], "crew": []}
        for feature, row in zip(features, rows, strict=True):
            by_kind[feature["properties"].get("kind", "defect")].append(row)
        write_report(findings, by_kind["defect"], by_kind["crew"], earlier, coverage, jobs, path)


def _row(feature: dict[str, Any], further: Iterable[str]) -> Row:
    """A flat form of an alert, with None for what is not known."""
    coordinates = feature["geometry"]["coordinates"] if feature["geometry"] else []
    place = dict(zip(("longitude", "latitude", "ellipsoidal_height_m"), coordinates, strict=False))
    values = {"id": feature["id"], **feature["properties"], **place}
    camera = ("seen_from_longitude", "seen_from_latitude", "seen_from_bearing_deg")
    values |= dict(zip(camera, values.get("seen_from", ()), strict=False))
    values |= {name: "; ".join(values[name]) or None for name in _LISTS if name in values}
    return {_printable(name): _printable(values.get(name)) for name in (*_COLUMNS, *further)}


def _printable(value: Any) -> Any:
    """A file name may hold control characters or stray bytes, which XML and UTF-8 cannot."""
    return _UNWRITABLE.sub("\ufffd", value) if isinstance(value, str) else value


def _write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    # With a byte order mark, without which Excel misreads UTF-8.
    with replacing(path) as new, new.open("w", newline="", encoding="utf-8-sig") as file:
        # Text is quoted, for spreadsheets that also split at semicolons.
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerows(map(_never_a_formula, map(_printable, x)) for x in chain([header], rows))


def _remove_if_ours(path: Path) -> None:
    """It would pass for a part of the new report."""
    start = ("\ufeff" + _MARKS[path.name]).encode()
    if path.is_file() and path.read_bytes().startswith(start):
        path.unlink()


def _never_a_formula(value: Any) -> Any:
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
        else value
    )


def _write_kml(rows: list[Row], inspection_id: str, path: Path) -> None:
    def add(
        parent: ElementTree.Element, tags: str, text: object = None, **attributes: str
    ) -> ElementTree.Element:
        first, *rest = tags.split("/")
        outer = inner = ElementTree.SubElement(parent, first, attributes)
        for tag in rest:
            inner = ElementTree.SubElement(inner, tag)
        inner.text = None if text is None else str(text)
        return outer

    root = ElementTree.Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = add(root, "Document")
    add(document, "name", f"Inspection {inspection_id}")
    for severity, colour in _KML_COLOURS.items():
        style = add(document, "Style/IconStyle/color", colour, id=severity)
        # A viewer shows its balloon as HTML. So it gets the escaped description, and nothing else.
        add(style, "BalloonStyle/text", "$[description]")
    for row in rows:
        placemark = add(document, "Placemark")
        add(placemark, "name", f"{row['id']} {row['label']}")
        known = {name: value for name, value in row.items() if value is not None}
        add(
            placemark,
            "description",
            "<br>".join(html.escape(f"{n}: {v}") for n, v in known.items()),
        )
        add(placemark, "styleUrl", f"#{row['severity']}")
        details = add(placemark, "ExtendedData")
        for name, value in known.items():
            add(details, "Data/value", value, name=name)
        # On the ground: KML's heights count from sea level, and ours from the ellipsoid.
        if row["latitude"] is not None:
            add(placemark, "Point/coordinates", f"{row['longitude']:.8f},{row['latitude']:.8f}")
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
