"""`inspection.sqlite`: the record of an inspection. Every other file derives from it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from defect_perception.assets.coverage import Shortfall
from defect_perception.assets.survey import Survey
from defect_perception.assets.towers import TowerAssignment
from defect_perception.errors import RecordError
from defect_perception.geometry.fusion import Located
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.triangulation import TRIANGULATED
from defect_perception.inspection.alert import Alert, Geotag, OnString
from defect_perception.inspection.observation import SeenFrom
from defect_perception.records.evidence import Evidence, Sample
from defect_perception.records.surveys import as_row, from_row

RECORD_FILE = "inspection.sqlite"
FORMAT_VERSION = 3
_APPLICATION_ID = 0x44465043

# A record of format n takes the steps from the nth on, when it is first written to.
_FORMAT_1 = f"""
PRAGMA application_id = {_APPLICATION_ID};
CREATE TABLE about (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE defects (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, feature TEXT NOT NULL, state TEXT NOT NULL
);
CREATE TABLE revisions (
    id TEXT NOT NULL, revision INTEGER NOT NULL, feature TEXT NOT NULL, PRIMARY KEY (id, revision)
);
CREATE TABLE evidence (id TEXT PRIMARY KEY, close_up BLOB NOT NULL, context BLOB NOT NULL);
CREATE TABLE path (latitude REAL NOT NULL, longitude REAL NOT NULL, height REAL NOT NULL);
"""
_FORMAT_2 = """
CREATE TABLE samples (id TEXT PRIMARY KEY, jpeg BLOB NOT NULL, objects TEXT NOT NULL);
CREATE TABLE reviews (step INTEGER PRIMARY KEY, id TEXT NOT NULL, decision TEXT NOT NULL);
"""
_FORMAT_3 = """
CREATE TABLE surveys (key TEXT PRIMARY KEY, json TEXT NOT NULL, frusta BLOB NOT NULL);
"""
_STEPS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)


_EARLIER_REASONS = {
    "too far": Shortfall.TOO_FEW_PIXELS,
    "no hardware recognised": Shortfall.NO_HARDWARE,
    "badly exposed": Shortfall.BADLY_EXPOSED,
    "blurred": Shortfall.BLURRED,
}


def record_in(folder_or_file: Path) -> Path:
    return folder_or_file / RECORD_FILE if folder_or_file.is_dir() else folder_or_file


class Record:
    """Each write is one transaction, synced before it returns. The journal is the plain kind,
    so that the one file is the whole record when somebody copies it.
    """

    def __init__(self, path: Path, create: bool = False) -> None:
        self.path = path
        if not (create or path.is_file()):
            raise RecordError(f"{path} does not exist")
        with self._errors("open"):
            self._db = sqlite3.connect(path, check_same_thread=False)
            self._db.execute("PRAGMA synchronous = FULL")
            self._version = self._one("PRAGMA user_version")
            if create:
                self._migrate()
            kind, version = self._one("PRAGMA application_id"), self._version
        if kind != _APPLICATION_ID:
            raise RecordError(f"{path} is not the record of an inspection")
        if version > FORMAT_VERSION:
            raise RecordError(f"{path} has format {version}; it needs a newer defect_perception")

    def close(self) -> None:
        self._db.close()

    def write(
        self,
        about: Mapping[str, Any],
        alerts: Sequence[Alert],
        evidence: Mapping[str, Evidence],
        path: Iterable[Geodetic],
        surveys: Iterable[tuple[str, Survey | None]] = (),
    ) -> None:
        """A survey of None is one that is no more."""
        with self._writing() as db:
            for key, survey in surveys:
                db.execute("DELETE FROM surveys WHERE key = ?", [key])
                if survey:
                    db.execute("INSERT INTO surveys VALUES (?, ?, ?)", (key, *as_row(survey)))
            entries = [(name, json.dumps(value)) for name, value in about.items()]
            db.executemany("REPLACE INTO about VALUES (?, ?)", entries)
            db.executemany("INSERT INTO path VALUES (?, ?, ?)", path)
            for alert in alerts:
                feature = json.dumps(alert.feature())
                row = alert.number, alert.id, feature, json.dumps(_state(alert))
                db.execute("REPLACE INTO defects VALUES (?, ?, ?, ?)", row)
                revision = alert.id, alert.revision, feature
                db.execute("INSERT OR IGNORE INTO revisions VALUES (?, ?, ?)", revision)
            for name, (close_up, context, sample) in evidence.items():
                db.execute("REPLACE INTO evidence VALUES (?, ?, ?)", (name, close_up, context))
                if sample:
                    values = name, sample.jpeg, json.dumps(sample.objects)
                    db.execute("REPLACE INTO samples VALUES (?, ?, ?)", values)

    def decide(self, alert_id: str, decision: Mapping[str, str]) -> None:
        with self._writing() as db:
            db.execute("INSERT INTO reviews VALUES (NULL, ?, ?)", (alert_id, json.dumps(decision)))

    def undo(self) -> str | None:
        """Takes back the last decision, and returns its alert's id."""
        with self._writing() as db:
            last = self._all("SELECT step, id FROM reviews ORDER BY step DESC LIMIT 1")
            db.executemany("DELETE FROM reviews WHERE step = ? AND id = ?", last)
        return last[0][1] if last else None

    def decisions(self) -> dict[str, dict[str, str]]:
        """For each alert, what its decisions add up to."""
        merged: dict[str, dict[str, str]] = {}
        if self._version >= 2:
            for name, decision in self._all("SELECT id, decision FROM reviews ORDER BY step"):
                merged.setdefault(name, {}).update(json.loads(decision))
        return merged

    def sample(self, alert_id: str) -> Sample | None:
        query = "SELECT jpeg, objects FROM samples WHERE id = ?"
        rows = self._all(query, alert_id) if self._version >= 2 else []
        return Sample(rows[0][0], json.loads(rows[0][1])) if rows else None

    def about(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._all("SELECT * FROM about")}

    def one_about(self, name: str) -> Any:
        rows = self._all("SELECT json FROM about WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def features(self) -> list[dict[str, Any]]:
        """The active alerts, in order of id, as they were found."""
        rows = self._all("SELECT feature FROM defects ORDER BY number")
        features = (json.loads(feature) for (feature,) in rows)
        return [feature for feature in features if feature["properties"]["status"] == "active"]

    def alerts(self) -> list[Alert]:
        """The latest of each defect, whatever its status, for carrying on."""
        rows = self._all("SELECT state FROM defects ORDER BY number")
        return [_alert(json.loads(state)) for (state,) in rows]

    def evidence(self, alert_id: str) -> Evidence | None:
        rows = self._all("SELECT close_up, context FROM evidence WHERE id = ?", alert_id)
        return Evidence(*rows[0]) if rows else None

    def surveys(self) -> dict[str, Survey]:
        rows = self._all("SELECT * FROM surveys ORDER BY rowid") if self._version >= 3 else []
        return {key: from_row(*row) for key, *row in rows}

    def glimpses(self) -> dict[str, Shortfall]:
        """Before format 3 there was only `coverage`, in which even "well" proved nothing."""
        earlier = (self.one_about("coverage") or {}).items()
        glimpses = {name: _EARLIER_REASONS.get(how, Shortfall.UNPROVEN) for name, how in earlier}
        return glimpses | {n: Shortfall[x] for n, x in (self.one_about("glimpses") or {}).items()}

    def flown_path(self) -> list[Geodetic]:
        return [Geodetic(*row) for row in self._all("SELECT * FROM path ORDER BY rowid")]

    def _migrate(self) -> None:
        if steps := "".join(_STEPS[self._version :]):
            with self._db:  # Rolls back what a full disk leaves half done.
                self._db.executescript(
                    f"BEGIN; {steps} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )
            self._version = FORMAT_VERSION

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._errors("write"):
            self._migrate()
            with self._db:
                yield self._db

    def _all(self, query: str, *values: object) -> list[Any]:
        with self._errors("read"):
            return self._db.execute(query, values).fetchall()

    def _one(self, query: str) -> Any:
        return self._all(query)[0][0]

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RecordError(f"cannot {verb} {self.path}: {error}") from error


# These names are part of the format: they must outlive any renaming of Alert's fields.
_STORED = (
    *("inspection", "number", "label", "severity", "score", "views", "source", "box"),
    *("first_seen", "revision", "status", "merged_into", "kind", "damage", "may_repeat"),
)


def _state(alert: Alert) -> dict[str, Any]:
    state = {name: getattr(alert, name) for name in _STORED}
    state |= {"on_string": alert.on_string, "seen_from": alert.seen_from}
    if alert.assignment:
        state["whereabouts"] = alert.assignment
    if geotag := alert.geotag:
        state["geotag"] = {
            "place": geotag.place,
            "datum": geotag.datum,
            "covariance_enu": geotag.covariance_enu.tolist(),
            "position": geotag.in_world.position.tolist(),
            "covariance": geotag.in_world.covariance.tolist(),
            "size_m": geotag.size_m,
            "method": geotag.method,
            "takeoff_height": geotag.takeoff_height,
        }
    return state


def _alert(state: dict[str, Any]) -> Alert:
    geotag = None
    if tag := state.get("geotag"):
        in_world = Located(np.array(tag["position"]), np.array(tag["covariance"]))
        covariance = np.array(tag["covariance_enu"])
        place, method = Geodetic(*tag["place"]), tag.get("method", TRIANGULATED)
        geotag = Geotag(
            place,
            tag["datum"],
            covariance,
            in_world,
            tag["size_m"],
            method,
            tag.get("takeoff_height"),
        )
    assignment = TowerAssignment(*state["whereabouts"]) if "whereabouts" in state else None
    stored = {name: state[name] for name in _STORED if name in state}
    for name, kind in (("on_string", OnString), ("seen_from", SeenFrom)):
        stored[name] = state.get(name) and kind(*state[name])
    return Alert(geotag=geotag, assignment=assignment, **stored)
