"""The points in a table or in a file from a GIS, in WGS 84. Its libraries are slow to import."""

import json
import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from defect_perception import tables
from defect_perception.errors import InputError
from defect_perception.files import check_size, read_bytes, read_text, unpacked_names
from defect_perception.geometry.projections import Position, is_projected, system_named_in, to_wgs84
from defect_perception.tables import DEGREES, Table, as_text, degrees, number, plain_name

_MOST_MB, _MOST_UNPACKED_MB = 30, 120
_WIDEST_TOWER_M, _M_PER_DEGREE = 80.0, 111_320.0
_SYSTEM = ("crs", "epsg", "srid", "srs", "epsg code", "coordinate system", "projection", "datum")
_ZONE = ("utm zone", "zone")
_NORTH, _EAST = (*tables.LATITUDE, *tables.NORTHING), (*tables.LONGITUDE, *tables.EASTING)
# GDAL goes by the contents, and would follow a file that only points to other files or hosts.
_MARKS = {".shp": b"\0\0'\n", ".gpkg": b"SQLite format 3", ".gpx": b"<gpx"}


class Feature(NamedTuple):
    where: str
    fields: Mapping[str, str]
    position: Position | None
    is_outline: bool = False
    is_row: bool = False


def read_features(path: Path) -> list[Feature]:
    suffix = path.suffix.lower()
    if suffix in (".geojson", ".json"):
        return list(_geojson(path))
    if suffix in (".kml", ".kmz"):
        return list(_kml(path))
    if suffix in (".dbf", ".shx", ".prj"):
        raise InputError(f"{path} is one part of a shapefile; give its .shp")
    return list(_through_gdal(path) if suffix in (*_MARKS, ".zip") else _table(path))


@contextmanager
def _at_fault(where: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise InputError(f"{where}: {error}") from error


def _table(path: Path) -> Iterator[Feature]:
    table = Table(path, _MOST_MB, _names_a_position)
    north, east = table.column(_NORTH), table.column(_EAST)
    if north is None or east is None:
        wanted = {"shape": table.column(tables.GEOMETRY)}
    else:
        wanted = {"latitude": north, "longitude": east}
    places = {name: index for name, index in wanted.items() if index is not None}
    headings = [table.header[index] for index in places.values()]
    factors = [table.factor(index, DEGREES, is_strict=False) for index in places.values()]
    are_degrees = plain_name(headings[0]) in tables.LATITUDE[:-1]
    system_column, zone_column = (
        "" if (index := table.column(names)) is None else table.header[index]
        for names in (_SYSTEM, _ZONE)
    )
    beside = [x for x in (path.with_suffix(".prj"), path.with_suffix(".PRJ")) if x.is_file()]
    with _at_fault(path):
        stated = system_named_in(" ".join(headings)) or system_named_in(table.title)
        stated = stated or (read_text(beside[0], 0.1).strip() if beside else "")

    for row in table.rows(places):
        with row.at_fault():
            own, zone = (row.others.get(name, "") for name in (system_column, zone_column))
            system = _system_in(own, is_certain=plain_name(system_column) != "datum") or stated
            if not (system or are_degrees) and plain_name(headings[0]) != "y":
                system = system_named_in(f"UTM {zone}")
            if are_degrees and system and is_projected(system):  # It is of other columns.
                system = ""
            fields = dict.fromkeys(table.header, "") | dict(row.others)
            if not all(row.cells.values()):
                yield Feature(row.where, fields, None, is_row=True)
            elif "shape" in row.cells:
                code, _, shape = row.cells["shape"].rpartition(";")
                found = _points_of(_from_wkt(shape), system_named_in(code) or system)
                yield from (Feature(row.where, fields, *each, is_row=True) for each in found)
            else:
                y, x = row.cells["latitude"], row.cells["longitude"]
                if system and is_projected(system):
                    position = number(x), number(y)
                else:
                    latitude = degrees(y, "NS") * factors[0]
                    position = degrees(x, "EW") * factors[1], latitude
                yield Feature(row.where, fields, to_wgs84(system)(*position), is_row=True)


def _names_a_position(names: set[str]) -> bool:
    return bool((names & set(_NORTH) and names & set(_EAST)) or names & set(tables.GEOMETRY))


def _system_in(cell: str, is_certain: bool) -> str:
    """A column `Datum` may also be German for a date."""
    if not is_certain:
        return system_named_in(cell)
    if plain_name(cell) == "" and "84" in cell and not system_named_in(cell):
        return "EPSG:4326"
    return f"EPSG:{cell}" if cell.isdecimal() else system_named_in(cell) or cell


def _from_wkt(text: str) -> Mapping[str, Any]:
    import shapely

    try:
        return shapely.from_wkt(text[:100_000]).__geo_interface__
    except shapely.errors.ShapelyError as error:
        raise ValueError(f"'{text[:40]}' is not WKT, such as POINT (6.87 51.0)") from error


def _points_of(
    geometry: Mapping[str, Any] | None, system: str
) -> list[tuple[Position | None, bool]]:
    """Of a GeoJSON geometry: its points, or else the middle of an outline that is small enough to
    be a tower's. Each comes with whether it is such a middle.
    """
    if not geometry:
        return [(None, False)]
    kind, convert = geometry["type"], to_wgs84(system)
    if kind == "GeometryCollection":
        found = [point for part in geometry["geometries"] for point in _points_of(part, system)]
        return [point for point in found if not point[1]] or found[:1]
    parts = geometry["coordinates"] if kind.startswith("Multi") else [geometry["coordinates"]]
    if kind.endswith("Point"):
        return [(convert(*_pair(point)) if point else None, False) for point in parts]
    rings = [part[0] for part in parts if part] if kind.endswith("Polygon") else parts
    if not rings or any(len(ring) < 4 or _pair(ring[0]) != _pair(ring[-1]) for ring in rings):
        return []
    easts, norths = zip(*(convert(*_pair(x)) for ring in rings for x in ring), strict=True)
    middle = (min(easts) + max(easts)) / 2, (min(norths) + max(norths)) / 2
    across = (max(easts) - min(easts)) * math.cos(math.radians(middle[1]))
    is_small = max(across, max(norths) - min(norths)) * _M_PER_DEGREE < _WIDEST_TOWER_M
    # An unstated projection is reported for the tower, and must not make it vanish.
    return [(middle, True)] if is_small or abs(middle[1]) > 90 else []


def _pair(point: Sequence[Any]) -> Position:
    return degrees(str(point[0]).strip(), "EW"), degrees(str(point[1]).strip(), "NS")


def _features(where: str, fields: Mapping[str, Any], geometry: Any, system: str) -> list[Feature]:
    texts = {name: as_text(value) for name, value in fields.items()}
    with _at_fault(where):
        return [Feature(where, texts, *point) for point in _points_of(geometry, system)]


def _geojson(path: Path) -> Iterator[Feature]:
    try:
        whole = json.loads(read_text(path, _MOST_MB))
        features = _overpass(whole) if "elements" in whole else whole.get("features", [whole])
        stated = (whole.get("crs") or {"properties": {"name": "CRS84"}})["properties"]
        system = f"EPSG:{stated['code']}" if "code" in stated else stated["name"]
        for index, feature in enumerate(features, start=1):
            fields = {"id": feature.get("id"), **(feature.get("properties") or {})}
            where = f"{path}, feature {index}"
            yield from _features(
                where, fields, feature["geometry"], system * ("CRS84" not in system)
            )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not GeoJSON: {cause}") from error


def _overpass(whole: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The JSON of OpenStreetMap's Overpass API, as GeoJSON's features."""
    for element in whole["elements"]:
        if "lat" in (place := element.get("center", element)):
            yield {
                "id": f"{element['type']}/{element['id']}",
                "properties": element.get("tags"),
                "geometry": {"type": "Point", "coordinates": [place["lon"], place["lat"]]},
            }


def _kml(path: Path) -> Iterator[Feature]:
    """GDAL makes a layer of each folder, and would parse the whole file again for each."""
    try:
        if path.suffix.lower() == ".kmz":
            names = [
                x for x in unpacked_names(path, _MOST_UNPACKED_MB) if x.lower().endswith(".kml")
            ]
            with zipfile.ZipFile(path) as archive:
                roots = [ElementTree.fromstring(archive.read(name)) for name in names]
        else:
            roots = [ElementTree.fromstring(read_bytes(path, _MOST_MB))]
        marks = (mark for root in roots for mark in root.iterfind(".//{*}Placemark"))
        for index, mark in enumerate(marks, start=1):
            data = (*mark.iterfind(".//{*}SimpleData"), *mark.iterfind(".//{*}Data"))
            fields = {each.get("name", ""): each.findtext("{*}value") or each.text for each in data}
            fields["name"] = mark.findtext("{*}name") or fields.get("name")
            yield from _features(f"{path}, placemark {index}", fields, _kml_geometry(mark), "")
    except (
        SyntaxError,
        ValueError,
        LookupError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"{path} is not KML: {error}") from error


def _kml_geometry(mark: ElementTree.Element) -> dict[str, Any]:
    parts: list[dict[str, Any]] = [
        {"type": "Point", "coordinates": (each.text or "").split(",")}
        for each in mark.iterfind(".//{*}Point/{*}coordinates")
    ]
    for tag in ("outerBoundaryIs/{*}LinearRing", "LineString"):
        for each in mark.iterfind(f".//{{*}}{tag}/{{*}}coordinates"):
            corners = (each.text or "").replace(", ", ",").split()
            parts.append({"type": "LineString", "coordinates": [x.split(",") for x in corners]})
    return {"type": "GeometryCollection", "geometries": parts}


def _through_gdal(path: Path) -> Iterator[Feature]:
    import pyogrio
    import shapely

    suffix, sources = path.suffix.lower(), [str(path.resolve())]
    if suffix == ".zip":
        inside = [x for x in unpacked_names(path, _MOST_UNPACKED_MB) if x.lower().endswith(".shp")]
        if not inside:
            raise InputError(f"{path} holds no shapefile; unpack it, and give the list itself")
        with zipfile.ZipFile(path) as archive:
            is_sound = all(archive.open(name).read(4) == _MARKS[".shp"] for name in inside)
        sources = [f"/vsizip/{sources[0]}/{name}" for name in inside]
    else:
        is_sound = _MARKS[suffix] in read_bytes(path, _MOST_UNPACKED_MB, first=2000)
    if not is_sound:
        raise InputError(f"{path} is damaged, or is not what its name says")
    if suffix == ".shp":
        check_size(path.with_suffix(".dbf" if path.suffix.islower() else ".DBF"), _MOST_UNPACKED_MB)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # On heights and measures, which are not used.
            layers = [
                (name, pyogrio.raw.read(source, layer=name, force_2d=True, datetime_as_string=True))
                for source in sources
                for name, kind in pyogrio.list_layers(source)
                if kind and (suffix != ".gpx" or name in ("waypoints", "route_points"))
            ]
        for name, (about, _, shapes, columns) in layers:
            rows = zip(shapely.from_wkb(shapes), *(x.tolist() for x in columns), strict=True)
            for index, (shape, *values) in enumerate(rows, start=1):
                fields = dict(zip(about["fields"], values, strict=True))
                where, geometry = f"{path}, {name} {index}", shape and shape.__geo_interface__
                yield from _features(where, fields, geometry, about["crs"] or "")
            if suffix == ".gpx" and len(shapes):  # A route passes the same points again.
                break
    except (RuntimeError, UnicodeError, shapely.errors.ShapelyError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
