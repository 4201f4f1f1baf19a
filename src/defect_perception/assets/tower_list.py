"""Reads a utility's list of towers."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from defect_perception.errors import InputError
from defect_perception.files import read_bytes, read_text
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import is_on_earth
from defect_perception.tables import LATITUDE, LONGITUDE, Row, degrees, plain_name, read_table

_KINDS = ("tower", "pylon", "mast", "structure", "struct", "pole", "asset")
_NUMBERS = ("name", "number", "no", "nr", "num", "id")
# The likeliest first: "name" may be the line's, and "no" the row's.
_NAMES = (*map(" ".join, product(_KINDS, _NUMBERS)), "tower", "name", "ref", *_KINDS, *_NUMBERS)
_PLAIN_NAMES = list(map(plain_name, _NAMES))
_MOST_MB, _LONGEST_NAME = 30, 200
_MOST_COLUMNS, _LONGEST_CELL = 40, 500
_SAME_PLACE_DEG = 2e-5


class Tower(NamedTuple):
    name: str
    latitude: float
    longitude: float
    about: Mapping[str, str] = {}  # The list's further columns, such as line and voltage.


def read_towers(path: Path) -> list[Tower]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".kmz", ".shp", ".gpkg"):
        raise InputError(f"{path} cannot be read as it is; save it as CSV, GeoJSON or KML")
    read = {".kml": _kml, ".geojson": _geojson, ".json": _geojson}.get(suffix, _csv)
    towers: dict[str, Tower] = {}
    for row in read(path):
        with row.at_fault():
            further = islice(row.others.items(), _MOST_COLUMNS)
            about = {name[:_LONGEST_NAME]: text[:_LONGEST_CELL] for name, text in further}
            tower = _tower(**row.cells)._replace(about=about)
            first = towers.setdefault(tower.name, tower)
            if abs(first[1] - tower[1]) + abs(first[2] - tower[2]) > _SAME_PLACE_DEG:
                raise ValueError(f"two towers are called {tower.name}; add the line to each name")
    if not towers:
        raise InputError(f"{path} has no towers: each must be a row or a point, and not a line")
    return list(towers.values())


def _tower(name: str, latitude: str, longitude: str) -> Tower:
    if not 0 < len(name) <= _LONGEST_NAME:
        raise ValueError(f"a tower needs a name of 1 to {_LONGEST_NAME} letters")
    if not (latitude and longitude):
        raise ValueError(f"{name} has no position")
    tower = Tower(name, degrees(latitude, "NS"), degrees(longitude, "EW"))
    if not is_on_earth(Geodetic(tower.latitude, tower.longitude, 0)):
        raise ValueError(
            f"{latitude}, {longitude} is no latitude and longitude. They may be swapped, lack "
            "their decimal marks, or be in a projection such as UTM"
        )
    return tower


def _csv(path: Path) -> Iterator[Row]:
    columns = {"name": _NAMES, "latitude": LATITUDE, "longitude": LONGITUDE}
    return read_table(read_text(path, _MOST_MB), path, columns, needed=columns)


def _geojson(path: Path) -> Iterator[Row]:
    try:
        whole = json.loads(read_text(path, _MOST_MB))
        for index, feature in enumerate(whole.get("features", [whole]), start=1):
            geometry = feature["geometry"] or {"type": "Point", "coordinates": ["", ""]}
            if "Point" in geometry["type"]:
                is_single = geometry["type"] == "Point"
                for point in [geometry["coordinates"]] if is_single else geometry["coordinates"]:
                    about = {"id": feature.get("id"), **(feature.get("properties") or {})}
                    yield _point(f"{path}, feature {index}", about, point)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not GeoJSON: {error!r}") from error


def _kml(path: Path) -> Iterator[Row]:
    try:
        root = ElementTree.fromstring(read_bytes(path, _MOST_MB))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not KML: {error}") from error
    for index, mark in enumerate(root.iterfind(".//{*}Placemark"), start=1):
        if (point := mark.findtext(".//{*}Point/{*}coordinates")) is not None:
            fields = (*mark.iterfind(".//{*}SimpleData"), *mark.iterfind(".//{*}Data"))
            about = {f.get("name", ""): f.findtext("{*}value") or f.text for f in fields}
            about["name"] = mark.findtext("{*}name") or about.get("name")
            yield _point(f"{path}, placemark {index}", about, [*point.split(","), ""])


def _point(where: str, about: Mapping[str, Any], point: Any) -> Row:
    given = {plain_name(key): str(x).strip() for key, x in about.items() if x not in (None, "")}
    key = next((key for key in _PLAIN_NAMES if key in given), None)
    name = given.get(key or "", "")
    others = {n: str(x) for n, x in about.items() if x not in (None, "") and plain_name(n) != key}
    longitude, latitude = str(point[0]).strip(), str(point[1]).strip()
    return Row(where, {"name": name, "latitude": latitude, "longitude": longitude}, others)
