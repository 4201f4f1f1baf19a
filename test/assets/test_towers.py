"""The utility's list, the naming of alerts, and coverage."""

import csv
import json
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from defect_perception.assets.image_quality import image_quality
from defect_perception.assets.tower_list import Tower, read_towers
from defect_perception.assets.towers import Towers
from defect_perception.detections import Detections
from defect_perception.errors import InputError
from defect_perception.frame import Frame
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.pictures import ArrayPicture, resize
from defect_perception.pipeline.pipeline import Analysis, Pipeline
from defect_perception.reports.findings import Findings
from defect_perception.reports.statuses import tower_statuses
from defect_perception.settings import Settings
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.labels import true_box
from defect_perception.simulation.renderer import Renderer
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.scoring import compare
from defect_perception.simulation.sensors import Sensors
from defect_perception.tables import degrees
from support import features_in, place_of, run

CLEAN = [Tower("007", 48.5, -11.25), Tower("Süd 2", 48.51, -11.26)]
POINTS = [
    {"geometry": {"type": "Point", "coordinates": [x, y, 3]}, "properties": {"Tower No.": name}}
    for name, y, x, _ in CLEAN
]
LINE = {"geometry": {"type": "LineString", "coordinates": []}, "properties": {}}
MARKS = "".join(
    f"<Placemark><name>{n}</name>"
    f"<Point><coordinates>\n {x},{y},0 </coordinates></Point></Placemark>"
    for n, y, x, _ in CLEAN
)


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.csv", "name,latitude,longitude\n007,48.5,-11.25\nSüd 2,48.51,-11.26", "utf-8"),
        (
            "a.CSV",
            "Line 4; 2027\r\n\r\nLON;Tower;Lat\r\n-11,25;007;48,5\r\n-11,26;Süd 2;48,51\r\n;;\r\n",
            "utf-8-sig",
        ),
        (
            "a.txt",
            "ID\tName\tLatitude (deg)\tLongitude (deg)\n"
            "1\t007\t48.5\t-11.25\n2\tSüd 2\t48.51\t-11.26",
            "utf-16",
        ),
        ("a.csv", 'name, lat, lng\r007, "48,5", "-11,25"\rSüd 2, "48,51", "-11,26"', "utf-8"),
        ("a.csv", "sep=;\nmast;Y;X\n007;48°30'N;11°15'W\nSüd 2;N 48 30 36;W 11 15 36", "utf-8"),
        ("a.geojson", json.dumps({"features": [LINE, *POINTS]}), "utf-8-sig"),
        (
            "a.kml",
            f'<kml xmlns="http://www.opengis.net/kml/2.2"><Folder>{MARKS}</Folder></kml>',
            "utf-8",
        ),
    ],
)
def test_a_list_as_people_save_it_gives_the_same_towers(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    towers = read_towers(tmp_path / name)
    assert [tower.name for tower in towers] == [tower.name for tower in CLEAN]
    assert np.allclose([tower[1:3] for tower in towers], [tower[1:3] for tower in CLEAN])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,lat,lon\nA,48,5,11,25", "line 2: its cells do not fit"),
        ("name;Lat Deg;Lat Min;Lon Deg;Lon Min\nA;48;51;11;25", "share a cell"),
        ("name,lat,Longitude (deg W)\nA,48.5,11.2", "negative to the south and the west"),
        ("name,lat,lon,height,note\nA,48,51,11,25", "decimal marks"),
        ('name,lat,lon,note\nA,48.1,11,"5 inch\nB,48.2,11,', "quotation mark"),
        ("name,lat,lon (°W)\nA,48.1,3.7", "negative to the south and the west"),
        ("name,x,y\nA,691000,5334000", "projection"),
        ("name,right,up\nA,1,2", "names the columns latitude and longitude"),
        ("lat,lon\n48,11", "no column for name"),
        ("name,lat,lat,lon\nA,1,2,3", "2 columns called lat"),
        ("name,lat,lon\nA,48,11\nA,49,11", "line 3: two towers are called A"),
        ("name,lat,lon\nA,,", "A has no position"),
        ("name,lat,lon\nA,48E,11N", "not a latitude"),
        ("name,lat,lon\nS\xfcd,48,11", "save it as UTF-8"),
        ("name,lat,lon\n", "no towers"),
    ],
)
def test_an_ambiguous_list_says_why(tmp_path, text, cause):
    (tmp_path / "a.csv").write_bytes(text.encode("latin-1" if "\xfc" in text else "utf-8"))
    with pytest.raises(InputError, match=cause):
        read_towers(tmp_path / "a.csv")


@given(st.floats(-180, 180), st.sampled_from(".,"))
def test_any_angle_reads_back_in_both_notations(value, mark):
    whole, rest = divmod(round(abs(value) * 360_000), 360_000)
    sexagesimal = f"{whole}° {rest // 6000}' {rest % 6000 / 100:.2f}\" {'EW'[value < 0]}"
    for text in (f"{value:.7f}", sexagesimal):
        assert degrees(text.replace(".", mark), "EW") == pytest.approx(value, abs=3e-6)


SCRAPS = st.sampled_from([*',;"\n\t\0{}[]:°', "48", "1e999", "nan", "-", "A", '"features"', "null"])


@given(st.sampled_from(["csv", "geojson", "kml"]), st.lists(SCRAPS), st.booleans())
def test_no_list_gives_anything_but_towers_or_a_message(tmp_path_factory, suffix, scraps, headed):
    path = tmp_path_factory.getbasetemp() / f"towers.{suffix}"
    path.write_text("name,lat,lon\n" * headed + "".join(scraps))
    with suppress(InputError):
        assert all(t.name and abs(t.latitude) <= 90 for t in read_towers(path))


@pytest.mark.parametrize(
    ("point", "error_m", "name"),
    [
        ((204, 3), 0.5, "B"),
        ((100, 6), 0.5, "A to B"),
        ((290, -12), 4.0, "B to C"),
        ((100, 200), 0.5, "unknown"),
        ((404, 9), 4.0, "unknown"),  # Between C and the tower of another line.
        ((200, 0), 40.0, "unknown"),
    ],
)
def test_a_place_names_its_tower_or_span_or_admits_that_it_cannot(point, error_m, name):
    sites = {"C": (400, 0), "A": (0, 0), "Other": (400, 22), "B": (200, 0)}
    towers = Towers([Tower(n, *place_of((*at, 0))[:2]) for n, at in sites.items()])
    assert towers.assignment(Geodetic(*place_of((*point, 25))), error_m).name == name


@pytest.fixture(scope="module")
def passed():
    flight = Flight(Scene(11, 3))
    renderer = Renderer(flight)
    return flight, [(shot, renderer.render(shot)) for shot in flight.shots()[16:32:2]]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda x: x, "could not be placed"),
        (lambda x: cv2.GaussianBlur(x, (0, 0), 6), "blurred"),
        (lambda x: cv2.blur(x, (25, 1)), "blurred"),
        (lambda x: x // 8, "badly exposed"),
        (lambda x: cv2.convertScaleAbs(x, alpha=8), "badly exposed"),
        (lambda x: resize(x, 480, 270), "too few pixels"),
        (None, "no hardware recognised"),
    ],
)
def test_a_tower_whose_strings_were_not_read_says_what_its_frames_lacked(
    passed, spot_model, tmp_path, spoil, reason
):
    flight, shots = passed
    rows = [
        (n, *flight.scene.world.place_of(b)[:2])
        for n, b in zip("ABC", flight.scene.bases, strict=True)
    ]
    (tmp_path / "a.csv").write_text(
        "name,lat,lon\n" + "".join(f"{n},{y},{x}\n" for n, y, x in rows)
    )
    pipeline = Pipeline(
        Settings(model=str(spot_model), depth="off", assets=str(tmp_path / "a.csv")), print
    )
    sensors = Sensors(flight, "rtk")
    for reading in (flight.camera, *sensors.readings[:1000]):
        pipeline.add_reading(reading)
    strings = [each for each in flight.scene.towers[0].part.objects if each.label == "insulator"]
    for shot, pixels in shots:
        frame = Frame(
            ArrayPicture(spoil(pixels) if spoil else pixels), "", sensors.frame_stamp(shot.time)
        )
        boxes = [
            box
            for each in strings
            if spoil and (box := true_box(each, shot, flight.camera)) is not None
        ]
        boxes = np.float32(boxes).reshape(-1, 4) * frame.picture.size[0] / 1920
        found = Detections(
            boxes, np.ones(len(boxes)), np.zeros(len(boxes), int), pipeline.models.labels
        )
        pipeline.process(frame, Analysis(found, image_quality(frame.picture, found, 1.0)))
    glimpses = dict(pipeline.snapshot().glimpses)
    first, *others = tower_statuses(Findings([], [], [], None, pipeline.towers, glimpses=glimpses))
    assert first.status == "seen_poorly" and reason in first.reason
    assert [tower.status for tower in others] == ["not_seen"] * 2


def test_hardware_ahead_does_not_clear_a_tower_behind():
    towers = Towers(
        [Tower(n, *place_of((0, y, 0))[:2]) for n, y in (("behind", -12), ("ahead", 20))]
    )
    assert towers.along(Geodetic(*place_of((0, 0, 25))), np.array([0, 1, -0.2])) == ["ahead"]


def test_inspect_names_towers_and_lists_the_one_that_was_missed(simulated, tmp_path):
    (tmp_path / "a.csv").write_text((simulated / "towers.csv").read_text() + "=Far,10,10\n")
    result = run("inspect", simulated / "flight", "--out", tmp_path, "--assets", tmp_path / "a.csv")
    assert result.returncode == 0 and "disagree" not in result.stderr
    alerts, truth = (
        features_in(tmp_path / "alerts.geojson"),
        features_in(simulated / "truth.geojson"),
    )
    pairs = [
        (m.alert["properties"], m.truth["properties"])
        for m in compare(alerts, truth, "rtk").matches
    ]
    assert sum("string" in ours for ours, _ in pairs) >= 4
    assert len(pairs) >= 6 and all(ours["tower"] == true["tower"] for ours, true in pairs)
    with (tmp_path / "coverage.csv").open(encoding="utf-8-sig") as file:
        statuses = [(row["name"], row["status"]) for row in csv.DictReader(file)]
    assert statuses == [("T1", "defects"), ("T2", "defects"), ("'=Far", "not_seen")]
    assert "1 not at all" in (tmp_path / "report.html").read_text()
