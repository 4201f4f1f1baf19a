"""From the coordinate system that a file states to WGS 84. pyproj is imported on first need."""

import re
from collections.abc import Callable
from functools import lru_cache

Position = tuple[float, float]  # East first, and then north.

_DATUMS = {"ed50": 4230, "nad27": 4267, "osgb36": 4277, "dhdn": 4314, "agd66": 4202, "agd84": 4203}
_DATUM = re.compile(
    rf"(?i)(?<![a-z])({'|'.join(name[:-2] + ' ?' + name[-2:] for name in _DATUMS)})"
)
_EPSG = re.compile(r"(?i)(?:epsg|srid)\W{0,3}(\d{4,6})")
_UTM = re.compile(r"(?i)utm\W{0,3}(?:zone\W{0,3})?(\d\d?) ?(north|south|[c-x])(?![a-z])")
_WGS84_RADIUS_M = 6378137.0
_MARGIN_DEG = 6.0  # A country uses one zone well beyond its edges.


def system_named_in(text: str) -> str:
    """The coordinate system that a title or a heading mentions, if any."""
    if match := _EPSG.search(text):
        return f"EPSG:{match[1]}"
    datum = _DATUM.search(text)
    if match := _UTM.search(text):
        if datum or (band := match[2].lower()) == "s":  # The band S lies north of the equator.
            raise ValueError(f"'{match[0]}' may mean several systems; give its EPSG code")
        is_south = band == "south" or band < "n"
        return f"EPSG:{(32700 if is_south else 32600) + int(match[1])}"
    return f"EPSG:{_DATUMS[datum[1].lower().replace(' ', '')]}" if datum else ""


@lru_cache(maxsize=128)
def is_projected(system: str) -> bool:
    from pyproj import CRS
    from pyproj.exceptions import ProjError

    try:
        return bool(CRS(system).is_projected)
    except ProjError as error:
        raise ValueError(f"the coordinate system '{system[:60]}' is not known") from error


@lru_cache(maxsize=128)
def to_wgs84(system: str) -> Callable[[float, float], Position]:
    """`system` is an EPSG code, WKT or a name. Both it and the result raise a ValueError."""
    if system in ("", "EPSG:4326"):
        return lambda east, north: (east, north)
    from pyproj import CRS, Transformer
    from pyproj.exceptions import ProjError

    is_projected(system)
    own = CRS(system).to_2d()
    # Without a known shift, only a modern datum may be taken for WGS 84. Others are 100 m off.
    is_modern = bool(own.ellipsoid and own.ellipsoid.semi_major_metre == _WGS84_RADIUS_M)
    try:
        transformer = Transformer.from_crs(own, 4326, always_xy=True, allow_ballpark=is_modern)
    except ProjError as error:
        raise ValueError(f"no way is known from '{own.name}' to WGS 84") from error
    west, south, east, north = own.area_of_use.bounds if own.area_of_use else (-180, -90, 180, 90)
    width, name = east - west + 360 * (east < west) + 2 * _MARGIN_DEG, own.name

    def convert(x: float, y: float) -> Position:
        longitude, latitude = transformer.transform(x, y)
        is_between = south - _MARGIN_DEG <= latitude <= north + _MARGIN_DEG
        if not (is_between and (longitude - west + _MARGIN_DEG) % 360 <= width):
            raise ValueError(
                f"{x:.12g}, {y:.12g} lies outside '{name}'; are east and north swapped?"
            )
        return longitude, latitude

    return convert
