"""A tower of four strings, and exact readings of it from any side."""

import csv
import math

import numpy as np

from defect_perception.assets.image_quality import ImageQuality
from defect_perception.detections import Detections
from defect_perception.discs import Details, DiscState
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import CameraPose
from defect_perception.pictures import ArrayPicture
from defect_perception.pipeline.pipeline import Analysis, Photo, Pipeline
from defect_perception.records.database import Record
from defect_perception.records.recorder import Recorder
from defect_perception.reports.exports import write_exports
from defect_perception.reports.findings import findings_of
from defect_perception.settings import Settings
from support import START, place_of, write_spot_model

LABELS = ("insulator", "broken_insulator", "flashover", "bird_nest")
DISCS, PITCH, SIZE = 10, 0.146, (4000, 3000)
# Where each hangs: the line runs east, so the arms point north and south.
HANGERS = {
    "north side, lowest arm": (0, 4, 20),
    "north side, top arm": (0, 3, 23.5),
    "south side, lowest arm": (0, -4, 20),
    "south side, top arm": (0, -3, 23.5),
}
NORTH, SOUTH = "north side, lowest arm", "south side, top arm"
AROUND = range(10, 360, 45)
_BLANK = ArrayPicture(np.broadcast_to(np.uint8(90), (*SIZE[::-1], 3)))


def disc(string, number):
    return np.subtract(HANGERS[string], (0, 0, PITCH * (number - 1)))


def gap(string, number, score=0.9):
    return "broken_insulator", disc(string, number), score, "missing_disc"


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


class Inspection:
    """T1 stands at the origin. Thresholds are 0.5, and near misses begin at 0.3."""

    def __init__(self, folder, others=(), columns=("", ""), gps=(0, 0, 0)):
        self.folder, self.gps, self.told, self.count = folder, np.array(gps), [], 0
        folder.mkdir(exist_ok=True)
        rows = [f"name,lat,lon{columns[0]}"]
        for name, at in [("T1", (0, 0)), *others]:
            rows.append("{},{:.8f},{:.8f}{}".format(name, *place_of((*at, 0))[:2], columns[1]))
        (folder / "towers.csv").write_text("\n".join(rows))
        model = write_spot_model(folder / "model", LABELS)
        settings = Settings(model=str(model), depth="off", assets=str(folder / "towers.csv"))
        self.pipeline = Pipeline(settings, lambda _: None)
        self.recorder = Recorder(folder, self.pipeline, folder.name, "card")

    def orbit(self, marks=(), bearings=AROUND, **how):
        for bearing in bearings:
            self.photograph(bearing, marks, **how)
        return self

    def photograph(self, bearing, marks=(), focal=3000, aim=(0, 0, 21), hide=(), edit=None):
        """From 20 m away. `edit` changes the details of each string."""
        turn = math.radians(bearing)
        eye = np.add(aim, (20 * math.sin(turn), 20 * math.cos(turn), 4))
        ahead = (aim - eye) / math.dist(aim, eye)
        right = np.cross(ahead, (0, 0, 1)) / math.hypot(*ahead[:2])
        rotation = np.column_stack([right, np.cross(ahead, right), ahead])

        def seen(point):
            x, y, z = (point - eye) @ rotation
            return focal * np.array([x, y]) / z + np.divide(SIZE, 2), 0.255 * focal / z

        rows = []
        for name in HANGERS.keys() - hide:
            (top, px), (bottom, _) = seen(disc(name, 1)), seen(disc(name, DISCS))
            details = Details((*top, *bottom), (DiscState.SOUND,) * DISCS, diameter=px)
            box = np.hstack([np.minimum(top, bottom) - px / 2, np.maximum(top, bottom) + px / 2])
            rows.append((box, 0.9, 0, edit(name, details) if edit else details))
        for label, point, score, damage in marks:
            at, px = seen(np.array(point))
            box = np.hstack([at - px / 2, at + px / 2])
            rows.append((box, score, LABELS.index(label), Details(damage=damage)))
        rows = sorted(
            (x for x in rows if min(*x[0][:2], *(SIZE - x[0][2:])) > 0), key=lambda x: x[0][0]
        )
        pose = CameraPose(Geodetic(*place_of(eye + self.gps)), rotation, np.zeros(3), block=1)
        return self.show(rows, camera=Camera.pinhole(SIZE, focal), pose=pose)

    def show(self, rows, **tags):
        boxes, scores, labels, details = zip(*rows, strict=True) if rows else [()] * 4
        found = Detections(
            np.float32(boxes).reshape(-1, 4), np.float32(scores), np.intp(labels), LABELS, details
        )
        self.count += 1
        photo = Photo(
            _BLANK, f"{self.count}.jpg", START + 3 * self.count, datum="ellipsoid", **tags
        )
        policies = self.pipeline.models.policies
        analysis = Analysis(
            policies.passing(found), ImageQuality(), policies.sort(found).near_misses
        )
        self.told += self.pipeline.process(photo, analysis).alerts
        return self

    def end(self, is_complete=True, decisions=(), **about):
        """Writes the exports, and returns what they derive from."""
        self.told += self.pipeline.conclude(end_tracks=True)
        self.recorder.store([alert.without_picture() for alert in self.told])
        self.recorder.finish(is_complete, 0, **about)
        record = Record(self.folder / "inspection.sqlite")
        for decision in decisions:
            record.decide(*decision)
        write_exports(findings := findings_of(record), self.folder)
        self.towers = table(self.folder / "coverage.csv")
        self.alerts = table(self.folder / "alerts.csv")
        self.status, self.reason = self.towers[0]["status"], self.towers[0]["reason"]
        return findings
