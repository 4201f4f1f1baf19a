"""Reads a utility's list of towers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from defect_perception.assets.tower_formats import Feature, read_features
from defect_perception.errors import InputError
from defect_perception.files import UNREADABLE
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import is_on_earth
from defect_perception.tables import plain_name

_KINDS = ("tower", "pylon", "mast", "structure", "struct", "pole", "asset")
_NUMBERS = ("name", "number", "no", "nr", "num", "id")
# The likeliest first: "name" may be the line's, and "no" the row's.
_NAMES = (*map("".join, product(_KINDS, _NUMBERS)), "tower", "name", "ref", *_KINDS, *_NUMBERS)
_OSM_NAMES = ("ref", "name", "id", "osmid")
_OSM_SUPPORTS = ("tower", "pole", "portal", "terminal", "catenary_mast")
_LONGEST_NAME = 200
_MOST_COLUMNS, _LONGEST_CELL = 40, 500
_SAME_PLACE_DEG = 2e-5


class Tower(NamedTuple):
    name: str
    latitude: float
    longitude: float
    about: Mapping[str, str] = {}  # The list's further columns, such as line and voltage.


def read_towers(path: Path) -> list[Tower]:
    features = read_features(path)
    if is_of_osm := any(each.fields.get("power") in _OSM_SUPPORTS for each in features):
        features = list(filter(_is_osm_support, features))
    if not features:
        raise InputError(
            f"{path} has no towers: each must be a row, a point or a small outline, and not a line"
        )
    named = _osm_names(features) if is_of_osm else _names(features, path)
    towers: dict[str, Tower] = {}
    # A tower may have both a point and an outline. The point comes first, and counts.
    for feature, (heading, name) in sorted(zip(features, named, strict=True), key=_is_outline):
        tower = _tower(feature, heading, name)
        first = towers.setdefault(name, tower)
        apart = abs(first[1] - tower[1]) + abs(first[2] - tower[2])
        if apart > _SAME_PLACE_DEG * (10 if feature.is_outline else 1):
            raise InputError(
                f"{feature.where}: two towers are called {name}; add the line to each name"
            )
    return list(towers.values())


def _is_osm_support(feature: Feature) -> bool:
    """An export also has substations, and bare points along the lines."""
    power = feature.fields.get("power")
    return power in _OSM_SUPPORTS if power else feature.is_row


def _is_outline(entry: tuple[Feature, object]) -> bool:
    return entry[0].is_outline


def _names(features: Sequence[Feature], path: Path) -> list[tuple[str, str]]:
    """For each, its name's heading and its name."""
    headings = dict.fromkeys(heading for each in features for heading in each.fields)
    ranked = sorted((x for x in headings if plain_name(x) in _NAMES), key=_rank)
    ranked = [x for x in ranked if not _tells_the_design(x, features)] or ranked
    if not ranked:
        raise InputError(f"{path} has no column for name; give one that heading")
    if features[0].is_row:  # In a table, an empty cell is a mistake and not another naming.
        del ranked[1:]
    return [_first_filled(each, ranked) for each in features]


def _rank(heading: str) -> int:
    return _NAMES.index(plain_name(heading))


def _tells_the_design(heading: str, features: Sequence[Feature]) -> bool:
    """A column `structure` may hold numbers, or words such as lattice that many towers share."""
    if plain_name(heading) not in _KINDS:
        return False
    values = [text for each in features if (text := each.fields.get(heading))]
    return len(set(values)) < len(values) and not any(map(str.isdigit, "".join(set(values))))


def _osm_names(features: Sequence[Feature]) -> list[tuple[str, str]]:
    """Each line counts its `ref` from 1, so one that repeats gets its id too."""
    headings = dict.fromkeys(heading for each in features for heading in each.fields)
    ranked = [x for name in _OSM_NAMES for x in headings if plain_name(x) == name]
    ids = [heading for heading in ranked if plain_name(heading).endswith("id")]
    named = [_first_filled(each, ranked) for each in features]
    counts = Counter(name for _, name in named)
    return [
        (heading, f"{name} ({_first_filled(each, ids)[1]})")
        if counts[name] > 1 and ids and heading not in ids
        else (heading, name)
        for each, (heading, name) in zip(features, named, strict=True)
    ]


def _first_filled(feature: Feature, headings: Sequence[str]) -> tuple[str, str]:
    return next(((x, text) for x in headings if (text := feature.fields.get(x))), ("", ""))


def _tower(feature: Feature, heading: str, name: str) -> Tower:
    where, position = feature.where, feature.position
    if not 0 < len(name) <= _LONGEST_NAME:
        raise InputError(f"{where}: a tower needs a name of 1 to {_LONGEST_NAME} letters")
    if UNREADABLE in name:
        raise InputError(f"{where}: the name {name} is not Unicode text; save it as UTF-8")
    if position is None:
        raise InputError(f"{where}: {name} has no position")
    longitude, latitude = position
    if not is_on_earth(Geodetic(latitude, longitude, 0)):
        raise InputError(
            f"{where}: {latitude:.12g}, {longitude:.12g} is no latitude and longitude. They may be "
            "swapped, or lack their decimal marks. If they are in a projection such as UTM, state "
            "it in a .prj file beside the list, or in a heading, as in 'X (EPSG:25832)'"
        )
    further = ((key, text) for key, text in feature.fields.items() if text and key != heading)
    about = {key[:_LONGEST_NAME]: x[:_LONGEST_CELL] for key, x in islice(further, _MOST_COLUMNS)}
    return Tower(name, latitude, longitude, about)
