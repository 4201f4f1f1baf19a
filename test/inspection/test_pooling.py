"""What the views of one disc come to together."""

import pytest

from defect_perception.pipeline.pipeline import Pipeline
from defect_perception.records.database import Record
from defect_perception.records.recorder import Recorder
from made_towers import AROUND, NORTH, SOUTH, Inspection, disc, gap
from support import SITE, features_in, point_of


@pytest.fixture
def flight(tmp_path):
    return Inspection(tmp_path)


def test_a_gap_is_alerted_once_with_its_string_its_disc_and_where_it_was_seen_from(flight):
    flight.orbit([gap(NORTH, 4)]).end()
    (alert,) = features_in(flight.folder / "alerts.geojson")
    about = alert["properties"]
    assert [about[x] for x in ("tower", "string", "disc", "discs", "views")] == [
        "T1",
        NORTH,
        4,
        10,
        8,
    ]
    assert point_of(alert) == pytest.approx(disc(NORTH, 4), abs=0.05)
    assert about["seen_from"][2] == pytest.approx(192, abs=1)
    assert f"T1, {NORTH}, disc 4 of 10" in (flight.folder / "report.html").read_text()


def test_a_gap_that_is_faint_in_six_views_is_one_sure_alert(flight):
    flight.orbit([gap(SOUTH, 9, 0.35)], AROUND[:6]).end()
    (alert,) = flight.alerts
    assert (alert["string"], alert["disc"], alert["views"]) == (SOUTH, "9", "6")
    assert float(alert["score"]) > 0.7 and alert["latitude"]


@pytest.mark.parametrize("when", [0, 5])
def test_a_false_gap_in_one_view_of_six_is_none(flight, when):
    for index, bearing in enumerate(range(10, 360, 60)):
        flight.photograph(bearing, [gap(NORTH, 4)] * (index == when))
    flight.end()
    assert not flight.alerts and flight.status == "clear"
    assert [alert.status for alert in flight.told][-1:] == ["withdrawn"] * (when == 0)


def test_a_chip_that_shows_from_one_side_stays(flight):
    flight.photograph(80, [("broken_insulator", disc(NORTH, 2), 0.6, "chipped")]).orbit().end()
    assert [(x["damage"], x["disc"]) for x in flight.alerts] == [("chipped", "2")]


def test_the_defects_of_a_string_are_one_job_and_the_greater_loss_comes_first(tmp_path):
    columns = ",Line,label,Elevation (m)", ",=North 110,x,580"
    marks = [gap(NORTH, 5), gap(SOUTH, 2), gap(SOUTH, 8), ("flashover", disc(SOUTH, 5), 0.9, None)]
    flight = Inspection(tmp_path, columns=columns).orbit(
        [("bird_nest", (0, 0, 24), 0.9, None), *marks]
    )
    flight.end()
    assert sorted((x["job"], x["string"], x["disc"]) for x in flight.alerts) == [
        *(("J1", SOUTH, number) for number in "258"),
        ("J2", NORTH, "5"),
        ("J3", "", ""),
    ]
    nest = next(x for x in flight.alerts if x["job"] == "J3")
    assert (nest["Line"], nest["tower_label"], nest["label"]) == ("'=North 110", "x", "bird_nest")
    # The sea is 19.3 m above the ellipsoid there.
    assert float(nest["above_foot_m"]) == pytest.approx(SITE[2] + 24 - 580 - 19.3, abs=0.5)
    assert "2 of 10 discs lost" in (tmp_path / "report.html").read_text()


def test_a_second_visit_completes_the_first_though_the_gps_has_drifted(flight):
    flight.orbit([gap(NORTH, 4)], range(50, 100, 15)).pipeline.conclude(end_tracks=True)
    flight.gps = (1.5, -2.0, 3.0)
    flight.told += [alert.without_picture() for alert in flight.pipeline.alerts]
    flight.orbit([gap(NORTH, 4)], range(230, 280, 15)).end()
    assert (len(flight.alerts), flight.towers[0]["strings_read"], flight.reason) == (1, "4", "")


def test_the_map_of_strings_outlives_a_restart(flight):
    flight.orbit([gap(NORTH, 4)], range(50, 100, 15)).end()
    assert "one side" in flight.reason
    flight.pipeline, flight.told = Pipeline(flight.pipeline.settings, print), []
    flight.recorder = Recorder(flight.folder, flight.pipeline, "again", "card")
    flight.recorder.resume(Record(flight.folder / "inspection.sqlite"))
    flight.orbit([gap(NORTH, 4)], range(230, 280, 15)).end()
    assert ([x["id"] for x in flight.alerts], flight.reason) == (["D1"], "")


def test_a_refuted_gap_does_not_come_back_at_the_next_tower(flight):
    flight.photograph(0, [gap(NORTH, 4)]).orbit().orbit(aim=(300, 0, 21)).end()
    assert not flight.alerts and flight.status == "clear"


def test_a_visit_that_mostly_misses_a_gap_does_not_withdraw_an_earlier_visits_alert(flight):
    flight.orbit([gap(NORTH, 4)]).orbit(aim=(300, 0, 21), bearings=[0])
    flight.told += flight.pipeline.conclude(end_tracks=True)
    flight.orbit([gap(NORTH, 4)], [0, 5]).orbit().orbit(bearings=range(30, 360, 45)).end()
    assert [alert["id"] for alert in flight.alerts] == ["D1"]


def test_a_gap_stays_a_gap_though_a_box_that_calls_it_a_chip_scores_higher(flight):
    chip = "broken_insulator", disc(NORTH, 4), 0.99, "chipped"
    flight.orbit([gap(NORTH, 4)]).photograph(80, [chip]).end()
    assert [alert["damage"] for alert in flight.alerts] == ["missing_disc"]
