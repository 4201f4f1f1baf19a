"""A table as any spreadsheet saves it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from defect_perception.errors import InputError
from defect_perception.files import check_size, read_text, unpacked_names

# The names of a column, the likeliest first.
LATITUDE = ("latitude", "lat", "gpslatitude", "osdlatitude", "breitengrad", "latitud", "y")
LONGITUDE = (
    *("longitude", "lon", "lng", "long", "gpslongitude", "osdlongitude", "längengrad"),
    *("lngengrad", "laengengrad", "longitud", "x"),  # As Windows-1252 and ASCII leave it.
)
NORTHING = ("northing", "northings", "utmnorthing", "utmy", "hochwert", "pointy", "ycoord")
EASTING = ("easting", "eastings", "utmeasting", "utmx", "rechtswert", "pointx", "xcoord")
GEOMETRY = ("wkt", "geometry", "geom", "thegeom", "wktgeom", "wktgeometry")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
# For each kind of quantity, what takes its units to metres, degrees or seconds.
METRES = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0),
    **dict.fromkeys(("ft", "feet", "foot"), 0.3048),
    **dict.fromkeys(("mm", "millimeters", "millimetres"), 1e-3),
    **dict.fromkeys(("cm", "centimeters", "centimetres"), 0.01),
    "dm": 0.1,
    "km": 1e3,
}
DEGREES = {
    **dict.fromkeys(("deg", "degree", "degrees", "dd"), 1.0),
    **dict.fromkeys(("rad", "radian", "radians"), 180 / math.pi),
    **dict.fromkeys(("cdeg", "centideg", "centidegrees"), 0.01),
    **dict.fromkeys(("ddeg", "decidegrees"), 0.1),
    **dict.fromkeys(("dege7", "e7"), 1e-7),
    "mdeg": 1e-3,
    "mrad": 0.18 / math.pi,
}
SECONDS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "usec", "microsecond", "microseconds"), 1e-6),
}
_UNIT = "|".join([*METRES, *DEGREES, *(unit for unit in SECONDS if unit != "s")])
_REMARK = re.compile(rf"[(\[](.*?)[)\]]|[\W_]({_UNIT})(?![^\W_])")
_NO_PART_OF_A_NAME = re.compile(r"wgs ?84|epsg\W*\d+|[\W_]")
# What may stand beside a unit, and leaves the numbers as they are.
_HARMLESS = re.compile(
    r"0|1|180|360|84|wgs(84)?|gps|gnss|rtk|a?msl|asl|agl|ato|hae|ellipsoid(al)?|true|decimal|in|to"
    r"|above|sea|level|takeoff|relative|egm\d*|n|north|utc"
)
_HEMISPHERES = {"n": "N", "north": "N", "s": "S", "south": "S"}
_HEMISPHERES |= {"e": "E", "east": "E", "w": "W", "west": "W"}
_HEMISPHERE_WORDS = ("ref", "hem", "hemi", "hemisphere", "dir", "direction", "indicator", "sign")
_OF_A_HEADER = {*LATITUDE, *NORTHING, *GEOMETRY}
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 30
_MOST_PACKED = 4  # A workbook's XML is that much longer than the same CSV.
_NUMBER = r"\d{1,12}(?:[.,]\d*)?"
_DEGREES = re.compile(
    rf"(?P<before>[-+NSEW]?) *({_NUMBER})(?: ?[°º]? *(?<![\d.,])({_NUMBER}) ?['\u2032\u2019]?"
    rf"(?: *(?<![\d.,])({_NUMBER}) ?(?:[\"\u2033\u201d]|'')?)?| ?[°º])? *(?P<after>[NSEW]?)"
)


class Row(NamedTuple):
    where: str
    cells: dict[str, str]  # By our name for the column.
    others: Mapping[str, str] = {}  # The further cells that are filled, by their headings.

    @contextmanager
    def at_fault(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OverflowError) as error:
            raise InputError(f"{self.where}: {error}") from error


Lines = Iterator[tuple[int, list[str]]]


class Table:
    """The header is the first line, of any sheet, whose plain names satisfy `is_header`."""

    def __init__(self, path: Path, most_mb: float, is_header: Callable[[set[str]], object]) -> None:
        self.path = path
        is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
        found = []
        for name, lines in (_sheets if is_workbook else _ways_to_split)(path, most_mb):
            title = ""
            for _, cells in islice(lines, _MOST_TITLE_LINES):
                if is_header(set(map(plain_name, cells))):
                    found.append((name, title, cells, lines))
                    break
                title += " ".join(cells) + "\n"
            if found and not is_workbook:
                break
        if not found:
            raise InputError(
                f"none of the first {_MOST_TITLE_LINES} lines of {path} names the columns latitude "
                "and longitude"
            )
        name, self.title, self.header, lines = found[0]
        if other := [each[0] for each in found if each[2] != self.header]:
            raise InputError(f"the sheets {name} and {other[0]} of {path} differ in their columns")
        self._parts = [
            (f"{path}, {x[0]}, row" if is_workbook else f"{path}, line", x[3]) for x in found
        ]
        self._has_commas = not is_workbook and name == ","
        self._plain = list(map(plain_name, self.header))

    def column(self, names: Sequence[str]) -> int | None:
        """That of the first of these names. Twins may differ in their unit or their time zone."""
        if not (name := next((n for n in map(plain_name, names) if n in self._plain), None)):
            return None
        twins = [index for index, plain in enumerate(self._plain) if plain == name]
        twins = [i for i in twins if "local" not in remarks(self.header[i])] or twins
        marked = [tuple(remarks(self.header[i])) for i in twins]
        if len(set(marked)) < len(marked):
            raise InputError(f"{self.path} has {len(twins)} columns called {name}; keep one")
        if name in (*LATITUDE, *LONGITUDE):
            if {f"{name}min", f"{name}minutes"} & set(self._plain):
                raise InputError(
                    f"{self.path} splits {name}; its degrees and minutes must share a cell"
                )
            if turned := {"w", "west", "s", "south"} & set(marked[0]):
                raise InputError(
                    f"{self.path} has {name} in {turned.pop().upper()}; give degrees that are "
                    "negative to the south and the west"
                )
        return twins[0]

    def factor(self, column: int, units: Mapping[str, float], is_strict: bool = True) -> float:
        """What the heading's unit is in metres, degrees or seconds. A heading that says something
        else is refused, if `is_strict`, as that may be a unit too.
        """
        words = remarks(heading := self.header[column])
        if is_strict and any(x not in units and not _HARMLESS.fullmatch(x) for x in words):
            raise InputError(
                f"{self.path}: the unit of '{heading[:80]}' is not known; it may be "
                + ", ".join(
                    {factor: unit for unit, factor in reversed(list(units.items()))}.values()
                )
            )
        factors = [units[word] for word in words if word in units]
        return next((factor for factor in factors if factor != 1), 1.0)

    def rows(self, places: Mapping[str, int]) -> Iterator[Row]:
        """`places` gives each column that is wanted a name. A hemisphere in a column of its own
        is joined to the `latitude` or the `longitude`.
        """
        header, sides = self.header, self._hemisphere_columns(places)
        used = {*places.values(), *sides.values()}
        further = [(i, name) for i, name in enumerate(header) if name and i not in used]
        axes = [name for name in ("latitude", "longitude") if name in places]
        for part, lines in self._parts:
            for line, cells in lines:
                if not any(cells):
                    continue
                where, width = f"{part} {line}", len(cells)
                cells += [""] * (len(header) + 1 - width)
                own = {name: cells[index] for name, index in places.items()}
                is_split = self._has_commas and width > 4 and _look_split([own[x] for x in axes])
                if is_split or any(cells[len(header) :]):
                    raise InputError(
                        f"{where}: its cells do not fit the header. If commas are also its decimal "
                        "marks, save it with semicolons"
                    )
                beside = {x: _HEMISPHERES.get(cells[places[x] + 1].lower(), "") for x in axes}
                for axis in axes:  # Under any heading, if both have one.
                    side = cells[sides[axis]] if axis in sides else ""
                    own[axis] = _with_side(own[axis], side or beside[axis] * all(beside.values()))
                yield Row(where, own, {name: cells[i] for i, name in further if cells[i]})

    def _hemisphere_columns(self, places: Mapping[str, int]) -> dict[str, int]:
        found = {}
        for axis, names, pairs in (
            ("latitude", LATITUDE, ("ns", "nors", "northsouth")),
            ("longitude", LONGITUDE, ("ew", "we", "eorw", "eastwest")),
        ):
            words = (*pairs, *_HEMISPHERE_WORDS)
            known = {name + word for name in (*names, *pairs) for word in words} | set(pairs)
            columns = [index for index, plain in enumerate(self._plain) if plain in known]
            if columns and axis in places:
                found[axis] = columns[0]
        return found


def _look_split(position: list[str]) -> bool:
    """Whole degrees, or a number's two halves."""
    if not all(re.fullmatch(r"-?\d{1,9}", text) for text in position):
        return False
    sizes = [abs(int(text)) for text in position]
    return any(sizes) and min(sizes) <= 180


def _with_side(angle: str, side: str) -> str:
    side = _HEMISPHERES.get(side.lower(), side)
    if not (angle and side) or angle.upper().endswith(side):
        return angle
    return f"{angle.lstrip('+-' if side in ('S', 'W') else '+')} {side}"


def _ways_to_split(path: Path, most_mb: float) -> Iterator[tuple[str, Lines]]:
    text = read_text(path, most_mb, errors="replace")
    for separator in _SEPARATORS:
        yield separator, _split(text, separator, path)


def _split(text: str, separator: str, path: Path) -> Lines:
    """A line above the header need not be CSV, nor any line if this is the wrong separator."""
    file = io.StringIO(text, newline="")
    rows = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    has_columns = False
    while True:
        try:
            cells = [cell.strip() for cell in next(rows)]
        except StopIteration:
            return
        except csv.Error as error:
            if has_columns:
                cause = f"a quotation mark may be open ({error})"
                raise InputError(f"{path} is not CSV; {cause}") from error
            cells = []
        has_columns = has_columns or bool(_OF_A_HEADER & set(map(plain_name, cells)))
        yield rows.line_num, cells


def _sheets(path: Path, most_mb: float) -> Iterator[tuple[str, Lines]]:
    from python_calamine import CalamineError, CalamineWorkbook

    check_size(path, most_mb)
    if path.suffix.lower() != ".xls":
        unpacked_names(path, _MOST_PACKED * most_mb)
    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {x: book.get_sheet_by_name(x).to_python(False) for x in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise InputError(f"{path} is not a spreadsheet that can be read: {error}") from error
    for name, rows in sheets.items():
        yield name, ((line, list(map(as_text, row))) for line, row in enumerate(rows, start=1))


def as_text(value: Any) -> str:
    """A cell as its owner sees it: a tower 12 is stored as 12.0."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    return "" if value is None else str(value).strip()


def number(text: str) -> float:
    try:
        if math.isfinite(value := float(text.replace(",", ".").replace("\u2212", "-"))):
            return value
    except ValueError:
        pass
    raise ValueError(f"'{text[:40]}' is not a number")


def degrees(text: str, hemispheres: str) -> float:
    """Decimal, or with minutes and seconds. `hemispheres` is NS or EW."""
    match = _DEGREES.fullmatch(text[:80].replace("\u2212", "-").upper())
    if not match:
        return number(text)
    whole, minutes, seconds = (number(part or "0") for part in match.groups()[1:4])
    sign = match["before"] + match["after"]
    if sign not in ("", "+", "-", *hemispheres) or max(minutes, seconds) >= 60:
        raise ValueError(f"'{text}' is not a {'latitude' if 'N' in hemispheres else 'longitude'}")
    return (whole + minutes / 60 + seconds / 3600) * (-1 if sign in ("-", "S", "W") else 1)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """Without its case, its punctuation and its unit."""
    return _NO_PART_OF_A_NAME.sub("", _REMARK.sub("", _folded(name)))


def remarks(heading: str) -> list[str]:
    """The words in its brackets, and a unit that follows its name."""
    text = " ".join(map("".join, _REMARK.findall(_folded(heading))))
    text = re.sub(r"(deg\w*|°)\W*(1e7|10\^7)", "dege7", text.replace("\u03bc", "u"))
    return re.findall(r"[^\W_]+", text)


def _folded(heading: str) -> str:
    return unicodedata.normalize("NFKC", heading[:200]).casefold()
