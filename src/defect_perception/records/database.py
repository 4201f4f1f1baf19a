"""`inspection.sqlite`: the record of an inspection. Every other file derives from it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from defect_perception.errors import RecordError
from defect_perception.geometry.fusion import Located
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.triangulation import TRIANGULATED
from defect_perception.inspection.alert import Alert, Geotag
from defect_perception.records.evidence import Evidence

RECORD_FILE = "inspection.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = 0x44465043

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE about (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE defects (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, feature TEXT NOT NULL, state TEXT NOT NULL
);
CREATE TABLE revisions (
    id TEXT NOT NULL, revision INTEGER NOT NULL, feature TEXT NOT NULL, PRIMARY KEY (id, revision)
);
CREATE TABLE evidence (id TEXT PRIMARY KEY, close_up BLOB NOT NULL, context BLOB NOT NULL);
CREATE TABLE path (latitude REAL NOT NULL, longitude REAL NOT NULL, height REAL NOT NULL);
COMMIT;
"""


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
            if create:
                self._db.executescript(_SCHEMA)
            kind, version = (
                self._one(f"PRAGMA {name}") for name in ("application_id", "user_version")
            )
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
    ) -> None:
        with self._errors("write"), self._db as db:
            entries = [(name, json.dumps(value)) for name, value in about.items()]
            db.executemany("REPLACE INTO about VALUES (?, ?)", entries)
            db.executemany("INSERT INTO path VALUES (?, ?, ?)", path)
            for alert in alerts:
                feature = json.dumps(alert.feature())
                row = alert.number, alert.id, feature, json.dumps(_state(alert))
                db.execute("REPLACE INTO defects VALUES (?, ?, ?, ?)", row)
                revision = alert.id, alert.revision, feature
                db.execute("INSERT OR IGNORE INTO revisions VALUES (?, ?, ?)", revision)
            pictures = [(name, *pair) for name, pair in evidence.items()]
            db.executemany("REPLACE INTO evidence VALUES (?, ?, ?)", pictures)

    def about(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._all("SELECT * FROM about")}

    def features(self) -> list[dict[str, Any]]:
        """The active alerts, in order of id."""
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

    def flown_path(self) -> list[Geodetic]:
        return [Geodetic(*row) for row in self._all("SELECT * FROM path ORDER BY rowid")]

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
    *("first_seen", "revision", "status", "merged_into", "kind"),
)


def _state(alert: Alert) -> dict[str, Any]:
    state = {name: getattr(alert, name) for name in _STORED}
    if geotag := alert.geotag:
        state["geotag"] = {
            "place": geotag.place,
            "datum": geotag.datum,
            "covariance_enu": geotag.covariance_enu.tolist(),
            "position": geotag.in_world.position.tolist(),
            "covariance": geotag.in_world.covariance.tolist(),
            "size_m": geotag.size_m,
            "method": geotag.method,
        }
    return state


def _alert(state: dict[str, Any]) -> Alert:
    geotag = None
    if tag := state.get("geotag"):
        in_world = Located(np.array(tag["position"]), np.array(tag["covariance"]))
        covariance = np.array(tag["covariance_enu"])
        place, method = Geodetic(*tag["place"]), tag.get("method", TRIANGULATED)
        geotag = Geotag(place, tag["datum"], covariance, in_world, tag["size_m"], method)
    return Alert(geotag=geotag, **{name: state[name] for name in _STORED if name in state})
