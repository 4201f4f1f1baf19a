"""Several flights, and what has changed since the last campaign."""

from dataclasses import replace

import numpy as np
import pytest

from defect_perception.discs import Details
from defect_perception.reports.campaigns import merged
from defect_perception.reports.comparison import compared
from defect_perception.reports.exports import write_exports
from defect_perception.reports.statuses import tower_statuses
from made_towers import AROUND, HANGERS, NORTH, SOUTH, Inspection, disc, gap
from support import place_of

NEST = "bird_nest", (0, 0, 34), 0.9, None
BURN = "flashover", disc(SOUTH, 5), 0.9, None


@pytest.fixture(scope="module")
def last_year(tmp_path_factory):
    flight = Inspection(tmp_path_factory.mktemp("old")).orbit([gap(NORTH, 4), BURN])
    return flight.orbit([NEST], aim=(0, 0, 34), focal=4000).end()


@pytest.fixture
def flight(tmp_path):
    return Inspection(tmp_path, gps=(1.0, -1.5, 2.0))


def fates(now, before):
    return {
        x["properties"]["label"]: x["properties"]["change"] for x in compared(now, before).earlier
    }


def test_only_what_was_in_view_with_the_pixels_for_its_label_is_gone(flight, last_year):
    now = flight.orbit(focal=3600).end()
    assert fates(now, last_year) == {
        "broken_insulator": "gone",
        "flashover": "not_seen_again",  # Too few pixels.
        "bird_nest": "not_seen_again",  # 12 m higher, outside every frame.
    }
    write_exports(compared(now, last_year), flight.folder)
    assert "<td>gone, to verify</td>" in (flight.folder / "report.html").read_text()


def test_all_are_gone_once_each_is_seen_well(flight, last_year):
    flight.orbit().orbit(focal=6500).orbit(aim=(0, 0, 34), focal=2500)
    assert set(fates(flight.end(), last_year).values()) == {"gone"}


def test_a_gap_that_is_now_only_faint_is_not_gone(flight, last_year):
    flight.orbit([gap(NORTH, 4, 0.45)], AROUND[:2]).orbit(bearings=AROUND[2:])
    assert fates(flight.end(), last_year)["broken_insulator"] == "not_seen_again"


def test_a_string_that_is_not_found_again_keeps_its_defect_and_its_tower_poor(flight, last_year):
    now = flight.orbit(hide=[NORTH]).end()
    assert fates(now, last_year)["broken_insulator"] == "not_seen_again"
    assert "but it has 4" in tower_statuses(compared(now, last_year))[0].reason


def test_nothing_is_gone_beside_a_skipped_photo(flight, last_year):
    now = flight.orbit().end(skipped_photos=[("cut.jpg", place_of((0, 20, 0))[:2])])
    assert "gone" not in fates(now, last_year).values()


def test_an_alert_without_a_position_is_not_called_new_and_nothing_like_it_gone(flight, last_year):
    now = flight.orbit().show([(np.array([9.0, 9, 60, 60]), 0.9, 1, Details())]).end()
    assert compared(now, last_year).features[0]["properties"]["change"] == "not_known"
    assert "gone" not in fates(now, last_year).values()


def test_a_defect_persists_by_its_string_and_disc_and_its_neighbour_is_new(flight, last_year):
    now = compared(flight.orbit([gap(NORTH, 4), gap(NORTH, 9)]).end(), last_year)
    assert {(x["properties"]["disc"], x["properties"]["change"]) for x in now.features} == {
        (4, "persisting"),
        (9, "new"),
    }


def test_a_defect_from_before_strings_were_mapped_needs_every_string_near_it(flight, last_year):
    old = replace(last_year, surveys={}, string_numbers={})
    assert fates(flight.orbit(focal=2400).end(), old)["broken_insulator"] == "gone"
    unread = Inspection(flight.folder / "b").orbit(focal=1200).end()
    assert fates(unread, old)["broken_insulator"] == "not_seen_again"


def test_two_flights_from_one_side_each_prove_a_tower_together(tmp_path):
    east = Inspection(tmp_path / "east").orbit(bearings=range(50, 100, 15)).end()
    west = Inspection(tmp_path / "west", gps=(2, 1, -3)).orbit(bearings=range(230, 280, 15)).end()
    statuses = [tower_statuses(x)[0].status for x in (east, west, merged([east, west]))]
    assert statuses == ["seen_poorly", "seen_poorly", "clear"]


def test_another_string_that_looks_the_same_proves_nothing_gone(tmp_path):
    top, others = "north side, top arm", lambda name: HANGERS.keys() - {name}
    old = Inspection(tmp_path / "old").orbit([gap(top, 4)], hide=others(top)).end()
    now = Inspection(tmp_path / "now").orbit(hide=others(NORTH), aim=disc(NORTH, 5), focal=16000)
    assert fates(now.end(), old) == {"broken_insulator": "not_seen_again"}
