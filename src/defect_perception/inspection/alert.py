"""What the outside world is told of a defect, or of a worker in danger."""

from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any, Literal, NamedTuple

from defect_perception.arrays import Floats
from defect_perception.assets.survey import SurveyedString
from defect_perception.assets.towers import TowerAssignment
from defect_perception.detections import Detections
from defect_perception.discs import Damage
from defect_perception.frame import Picture
from defect_perception.geometry.fusion import Located, error_radii
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.triangulation import TRIANGULATED
from defect_perception.inspection.observation import SeenFrom


@dataclass(frozen=True, eq=False)
class Geotag:
    place: Geodetic
    datum: str  # What the height counts from: ellipsoid, takeoff or unknown.
    covariance_enu: Floats  # At `place`.
    in_world: Located
    size_m: float
    method: str = TRIANGULATED
    takeoff_height: float | None = None  # In the same datum, where it is known.


class OnString(NamedTuple):
    number: int  # By which the surveys know the string.
    disc: int  # From 1 at the tower's end.
    discs: int = 0  # Of a rod it stays 0, and then `disc` only tells defects apart.
    name: str = ""
    tower: str = ""

    def on(self, string: SurveyedString, tower: str) -> "OnString":
        disc = min(self.disc, len(string.read_px))
        return OnString(self.number, disc, string.discs, string.name, tower)

    def properties(self) -> dict[str, object]:
        counted = {"disc": self.disc, "discs": self.discs} if self.discs else {}
        return {"string": self.name, **counted} if self.name else {}


@dataclass(frozen=True, eq=False)
class Alert:
    inspection: str
    number: int
    label: str
    severity: str
    score: float
    views: int
    geotag: Geotag | None
    source: str  # The photo or frame that shows it best,
    box: list[float]  # and where.
    first_seen: float | None
    revision: int = 1
    status: Literal["active", "merged", "withdrawn"] = "active"
    merged_into: str | None = None
    may_repeat: str | None = None  # An earlier alert that may be of the same defect.
    kind: Literal["defect", "crew"] = "defect"
    assignment: TowerAssignment | None = None  # Given a list of towers.
    damage: Damage | None = None  # Of a broken insulator, if its string was read.
    on_string: OnString | None = None
    seen_from: SeenFrom | None = None
    recorded: bool = True
    is_old: bool = False  # From before a reboot, and only repeated for the map.
    is_news: bool = True  # False where only the views, the score or the evidence have improved.
    picture: Picture | None = None  # The frame of `source`, when the record has not had it yet,
    beside: Detections | None = None  # and all that was found in it.

    @property
    def id(self) -> str:
        return f"{'D' if self.kind == 'defect' else 'W'}{self.number}"

    def without_picture(self) -> "Alert":
        return replace(self, picture=None, beside=None)

    def feature(self) -> dict[str, Any]:
        """The GeoJSON Feature."""
        properties: dict[str, Any] = {
            "label": self.label,
            "damage": self.damage,
            "score": round(self.score, 3),
            "severity": self.severity,
        }
        geometry = None
        if geotag := self.geotag:
            latitude, longitude, height = geotag.place
            coordinates = [round(longitude, 8), round(latitude, 8)]
            geometry = {"type": "Point", "coordinates": coordinates}
            error_m, error_up_m = error_radii(geotag.covariance_enu)
            properties |= {"error_m": round(error_m, 2), "error_up_m": round(error_up_m, 2)}
            if geotag.datum == "ellipsoid":
                coordinates.append(round(height, 2))
            if geotag.datum == "takeoff" or geotag.takeoff_height is not None:
                properties["above_takeoff_m"] = round(height - (geotag.takeoff_height or 0.0), 2)
        if self.assignment:
            properties |= self.assignment.properties()
        if self.on_string:
            properties |= self.on_string.properties()
        if camera := self.seen_from:
            bearing = [] if camera.bearing_deg is None else [round(camera.bearing_deg, 1)]
            properties["seen_from"] = [round(camera[0], 7), round(camera[1], 7), *bearing]
        properties |= {
            "method": geotag.method if geotag else "none",
            "views": self.views,
            "source": self.source,
            "box": [round(edge, 1) for edge in self.box],
            "first_seen": self.first_seen and iso_time(self.first_seen),
            "revision": self.revision,
            "status": self.status,
            "merged_into": self.merged_into,
            "may_repeat": self.may_repeat,
            "kind": None if self.kind == "defect" else self.kind,
            "inspection": self.inspection,
            "earlier_flight": self.is_old or None,
            "recorded": None if self.recorded else False,
        }
        known = {name: value for name, value in properties.items() if value is not None}
        return {"type": "Feature", "id": self.id, "geometry": geometry, "properties": known}


def summary(feature: dict[str, Any]) -> str:
    """An alert's Feature in one line, for a log or a terminal."""
    about = feature["properties"]
    if about["status"] != "active":
        return f"{feature['id']} {about['status']} {about.get('merged_into', '')}".strip()
    where = "no position"
    if feature["geometry"]:
        longitude, latitude = feature["geometry"]["coordinates"][:2]
        where = f"{latitude:.6f}, {longitude:.6f} within {about['error_m']} m"
    where += f", tower {about['tower']}" if "tower" in about else ""
    where += f", {about['string']}" if "string" in about else ""
    where += f", disc {about['disc']} of {about['discs']}" if "disc" in about else ""
    where += f", perhaps {about['may_repeat']} again" if "may_repeat" in about else ""
    revised = f" (revision {about['revision']})" if about["revision"] > 1 else ""
    what = about["label"] + (f" ({about['damage']})" if "damage" in about else "")
    return f"{feature['id']} {what} {about['score']:.0%}, {where}{revised}"


def iso_time(stamp: float) -> str:
    moment = datetime.fromtimestamp(stamp, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
