"""A table as any spreadsheet saves it."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from defect_perception.errors import InputError

# The names of a column, the likeliest first.
LATITUDE = ("latitude", "lat", "gpslatitude", "breitengrad", "latitud", "y")
LONGITUDE = ("longitude", "lon", "lng", "long", "gpslongitude", "längengrad", "longitud", "x")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 30
_UNITS = re.compile(r"[(\[].*?[)\]]|(?<![a-z])(deg(rees)?|dd|wgs ?84)(?![a-z])|[\W_]")
_OTHER_UNITS = re.compile(
    r"[(\[](?i:deg(?:rees)?)?[° ]*((?i:feet|ft|rad|radians|west|south)|W|S) ?[)\]]"
)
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


def read_table(
    text: str, path: Path, columns: Mapping[str, Sequence[str]], needed: Collection[str]
) -> Iterator[Row]:
    """The header is the first line that names a latitude and a longitude."""
    try:
        separator, line, header = _header(text, path)
        places = {n: i for n in columns if (i := _place(header, columns[n], path)) is not None}
        if missing := [name for name in needed if name not in places]:
            raise InputError(f"{path} has no column for {missing[0]}; give one that heading")
        further = [(i, x.strip()) for i, x in enumerate(header) if x and i not in places.values()]
        rows = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
        )
        for row in islice(rows, line + 1, None):
            where, cells = f"{path}, line {rows.line_num}", [cell.strip() for cell in row]
            place = [cells[i] for n, i in places.items() if n.endswith("itude") and i < len(cells)]
            is_split = separator == "," and all(re.fullmatch(r"-?\d{1,9}", x) for x in place)
            if any(cells[len(header) :]) or (is_split and len(cells) > 4 and any(map(int, place))):
                raise InputError(
                    f"{where}: its cells do not fit the header. If commas are also its decimal "
                    "marks, save it with semicolons"
                )
            if any(cells):
                cells += [""] * len(header)
                others = {name: cells[index] for index, name in further if cells[index]}
                yield Row(where, {name: cells[index] for name, index in places.items()}, others)
    except csv.Error as error:
        raise InputError(f"{path} is not CSV; a quotation mark may be open ({error})") from error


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


def plain_name(name: str) -> str:
    return _UNITS.sub("", name[:200].casefold())


def _header(text: str, path: Path) -> tuple[str, int, list[str]]:
    for separator in _SEPARATORS:
        start = io.StringIO(text[:100_000], newline="")
        rows = csv.reader(start, delimiter=separator, skipinitialspace=True)
        for line, row in enumerate(islice(rows, _MOST_TITLE_LINES)):
            names = set(map(plain_name, row))
            if names & set(LATITUDE) and names & set(LONGITUDE):
                return separator, line, row
    raise InputError(
        f"none of the first {_MOST_TITLE_LINES} lines of {path} names the columns latitude and "
        "longitude, which must be in degrees of WGS 84"
    )


def _place(header: list[str], names: Sequence[str], path: Path) -> int | None:
    plain = list(map(plain_name, header))
    if not (name := next((name for name in map(plain_name, names) if name in plain), None)):
        return None
    if plain.count(name) > 1:
        raise InputError(f"{path} has {plain.count(name)} columns called {name}; keep one")
    if {f"{name}min", f"{name}minutes"} & set(plain) and name in (*LATITUDE, *LONGITUDE):
        raise InputError(f"{path} splits {name}; its degrees and minutes must share a cell")
    if units := _OTHER_UNITS.search(header[plain.index(name)]):
        raise InputError(
            f"{path} has {name} in {units[1]}; give metres, and degrees that are negative to the "
            "south and the west"
        )
    return plain.index(name)
