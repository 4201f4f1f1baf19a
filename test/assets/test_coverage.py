"""`clear` only with proof."""

import numpy as np
import pytest

from defect_perception.discs import Details, DiscState
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import Fix
from made_towers import AROUND, HANGERS, NORTH, SOUTH, Inspection, disc, gap, table
from support import place_of

BOX = np.array([900.0, 900, 960, 960])


@pytest.fixture
def flight(tmp_path):
    return Inspection(tmp_path)


def is_poor(flight, reason, **end):
    flight.end(**end)
    return flight.status == "seen_poorly" and reason in flight.reason


def test_a_sound_tower_is_clear_for_what_its_pixels_show_and_says_what_they_do_not(flight):
    flight.orbit().end()
    (tower,) = flight.towers
    assert (flight.status, tower["strings_seen"], tower["strings_read"]) == ("clear", "4", "4")
    assert tower["checked_for"] == "missing_disc bird_nest"
    assert tower["not_checked_for"] == "chipped flashover"
    assert "<td>chipped, flashover</td>" in (flight.folder / "report.html").read_text()
    strings = table(flight.folder / "strings.csv")
    assert [(x["tower"], x["string"], x["discs"], x["status"], x["views"]) for x in strings] == [
        ("T1", name, "10", "sound", "8") for name in HANGERS
    ]


def test_closer_views_check_for_chips_too(flight):
    flight.orbit().orbit(focal=6000).end()
    assert (flight.status, flight.towers[0]["not_checked_for"]) == ("clear", "")


def test_one_photo_proves_nothing(flight):
    assert is_poor(flight.orbit(bearings=[80]), "could not be placed")


def test_discs_that_are_too_small_are_unread_and_nobody_is_told_to_fly_closer(flight):
    assert is_poor(flight.orbit(focal=1200), "too few pixels") and "far" not in flight.reason


def test_the_head_must_be_in_view_beyond_its_strings(flight):
    assert is_poor(flight.orbit(focal=8500), "3 m beyond")


def test_one_side_is_not_enough(flight):
    assert is_poor(flight.orbit(bearings=range(60, 110, 10)), "one side")


def with_a_hidden_disc(name, details):
    states = (*details.disc_states[:3], DiscState.HIDDEN, *details.disc_states[4:])
    return details._replace(disc_states=states) if name == NORTH else details


def test_a_hidden_disc_waits_for_views_that_show_it(tmp_path):
    hidden = Inspection(tmp_path / "a").orbit(edit=with_a_hidden_disc)
    assert is_poor(hidden, "1 of 4 strings were not read")
    (unread,) = [x for x in table(hidden.folder / "strings.csv") if x["status"] == "unread"]
    assert (unread["string"], unread["unread_discs"]) == (NORTH, "4")
    shown = Inspection(tmp_path / "b").orbit(edit=with_a_hidden_disc).orbit(bearings=[70, 120])
    shown.end()
    assert shown.status == "clear"


def test_a_string_that_only_one_photo_shows_is_a_doubt(flight):
    assert is_poor(flight.orbit(hide=[SOUTH]).orbit(bearings=[77]), "further insulator")


def test_a_string_that_the_reader_always_fails_on_is_not_taken_for_one_without_discs(flight):
    flight.orbit(edit=lambda name, x: Details(unread="no_string_found") if name == NORTH else x)
    assert is_poor(flight, "further insulator")


def test_a_rod_is_read_when_it_is_wholly_visible(flight):
    flight.orbit(edit=lambda _, details: details._replace(disc_states=())).end()
    assert flight.status == "clear" and not table(flight.folder / "strings.csv")[0]["discs"]


def test_a_string_one_disc_shorter_than_the_others_may_have_lost_its_last(flight):
    def shortened(name, details):
        top, bottom = np.reshape(details.axis, (2, 2))
        short = details._replace(axis=(*top, *(bottom - (bottom - top) / 9)))
        return short._replace(disc_states=short.disc_states[1:]) if name == NORTH else details

    assert is_poor(flight.orbit(edit=shortened), f"one disc fewer than its neighbours ({NORTH})")


def test_fewer_strings_than_the_list_gives(tmp_path):
    flight = Inspection(tmp_path, columns=(",Strings", ",4")).orbit(hide=[SOUTH])
    assert is_poor(flight, "3 strings were found, but it has 4")


@pytest.mark.parametrize("mark", [gap(NORTH, 4, 0.47), ("bird_nest", (0, 1, 22), 0.45, None)])
def test_a_box_just_under_its_threshold_is_a_doubt(flight, mark):
    flight.orbit([mark], AROUND[:2]).orbit(bearings=AROUND[2:])
    assert is_poor(flight, "a possible defect")


def test_what_lies_far_behind_the_tower_leaves_no_doubt(flight):
    flight.orbit(bearings=range(0, 360, 10)).orbit([("bird_nest", (0, -40, 10), 0.4, None)], [1])
    flight.end()
    assert flight.status == "clear"


def test_a_parallel_line_is_not_cleared_by_its_neighbour(tmp_path):
    flight = Inspection(tmp_path, others=[("P1", (0, 22))]).orbit()
    flight.end()
    assert [tower["status"] for tower in flight.towers] == ["clear", "seen_poorly"]


@pytest.mark.parametrize(("place", "status"), [((5, 20, 0), 0), (None, 0), ((900, 0, 0), 1)])
def test_a_skipped_photo_counts_against_the_towers_that_it_may_show(flight, place, status):
    flight.orbit().end(skipped_photos=[("cut.jpg", place and place_of(place)[:2])])
    assert (flight.status, flight.reason) == [
        ("seen_poorly", "cut.jpg was skipped, and may show it"),
        ("clear", ""),
    ][status]


def test_an_interrupted_run_clears_nothing(flight):
    assert is_poor(flight.orbit(), "did not run to its end", is_complete=False)


def test_an_untagged_photos_defect_may_be_on_any_tower(tmp_path):
    flight = Inspection(tmp_path, others=[("T3", (480, 0))]).orbit().photograph(0, aim=(480, 0, 21))
    assert is_poor(flight.show([(BOX, 0.9, 1, Details())]), "D1 may be on it")
    assert (flight.alerts[0]["tower"], flight.alerts[0]["possible_towers"]) == ("unknown", "")


def test_a_photo_with_only_a_place_names_the_one_tower_near_it_and_the_cameras_place(flight):
    place = Geodetic(*place_of((0, 30, 0)))
    flight.show([(BOX, 0.9, 1, Details())], place=place).end()
    (alert,) = flight.alerts
    assert (alert["tower"], alert["latitude"], alert["seen_from_bearing_deg"]) == ("T1", "", "")
    assert float(alert["seen_from_latitude"]) == pytest.approx(place.latitude, abs=1e-7)
    assert "<Point>" not in (flight.folder / "alerts.kml").read_text()


def test_rejecting_the_only_alert_does_not_clear_a_tower(flight):
    flight.orbit().orbit([("flashover", disc(NORTH, 2), 0.9, None)], [80])
    assert is_poor(flight, "D1 was rejected", decisions=[("D1", {"review": "rejected"})])


def test_the_pilot_hears_of_unread_strings_on_leaving(flight):
    flight.orbit(edit=with_a_hidden_disc)
    heard = []
    for stamp, east in enumerate((20, 24, 33)):
        flight.pipeline.add_reading(Fix(100 * stamp + 1, Geodetic(*place_of((east, 0, 25)))))
        heard.append(flight.pipeline.towers_seen_poorly())
    assert heard == [{"T1": (False, 1)}, {"T1": (False, 1)}, {"T1": (True, 1)}]


def test_strings_on_arms_of_which_none_was_placed_are_a_doubt(flight):
    south = [name for name in HANGERS if "south" in name]
    flight.orbit(hide=south).orbit(bearings=[80, 110])
    assert is_poor(flight, "further insulator")


def test_a_string_whose_trace_always_stops_short_is_not_read(flight):
    flight.orbit(edit=lambda name, x: x._replace(unread="unclear") if name == NORTH else x)
    assert is_poor(flight, "further insulator")


def test_a_near_miss_in_a_close_up_that_stands_apart_is_a_doubt(flight):
    flight.orbit().photograph(0, aim=(500, 0, 21)).photograph(80, [gap(NORTH, 4, 0.48)])
    assert is_poor(flight, "10.jpg may show a defect")


def test_so_is_one_in_a_photo_without_tags(flight):
    assert is_poor(flight.orbit().show([(BOX, 0.45, 1, Details())]), "9.jpg may show a defect")


def test_rejecting_an_alert_from_an_unknown_place_clears_no_tower(flight):
    flight.orbit().show([(BOX, 0.9, 1, Details())])
    assert is_poor(flight, "D1 was rejected", decisions=[("D1", {"review": "rejected"})])


@pytest.mark.parametrize(
    ("columns", "status"), [(("", ""), "seen_poorly"), ((",strings", ",4"), "clear")]
)
def test_an_uneven_tower_may_hide_a_string_unless_the_list_counts_them(
    tmp_path, monkeypatch, columns, status
):
    monkeypatch.setitem(HANGERS, SOUTH, (0, -1.5, 23.5))
    flight = Inspection(tmp_path, columns=columns).orbit()
    flight.end()
    assert flight.status == status and ("may be hidden" in flight.reason) == (status != "clear")
