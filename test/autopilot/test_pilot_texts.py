from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from defect_perception.autopilot.notice import Notice
from defect_perception.autopilot.pilot_status import PilotStatus, tower_texts
from defect_perception.autopilot.text_queue import TextQueue
from defect_perception.errors import InputError
from defect_perception.pipeline.status import InspectionStatus
from peer import LATITUDE, LONGITUDE, feature


def notice(*arguments, **properties):
    return Notice.parse(feature(*arguments, **properties))


def drain(queue, now):
    return [text.words for second in range(50) if (text := queue.take(now + second))]


def test_the_usual_texts():
    assert notice(12).text() == "D12 flashover 87% -35.363262,149.165237"
    assert notice(3, "bird_nest", None).text() == "D3 bird_nest 87% no position"
    longest = notice(99999, "broken_insulator", (-179.999999, -89.999999))
    assert longest.text() == "D99999 broken_insulator -89.999999,-179.999999"


@given(st.integers(1, 10**9), st.text(min_size=1), st.floats(-180, 180), st.floats(-90, 90))
def test_the_label_gives_way_and_never_the_position(number, label, longitude, latitude):
    text = notice(number, label, (longitude, latitude)).text()
    assert len(text.encode()) <= 49 and text.isprintable() and text.startswith(f"D{number} ")
    told = map(float, text.rsplit(" ", 1)[1].split(","))
    assert list(told) == pytest.approx([latitude, longitude], abs=1e-6)


@pytest.mark.parametrize("text", ["", "[]", "{}", feature(place=(200, 0)), "[" * 100_000])
def test_a_malformed_alert_is_refused(text):
    with pytest.raises(InputError, match="malformed"):
        Notice.parse(text)


def test_the_worst_go_first_and_the_budget_holds():
    queue = TextQueue(bytes_per_second=100)
    for number, severity in enumerate(["minor", "serious", "critical", "serious"] * 10):
        queue.add_notice(notice(number, severity=severity))
    sent = [text for tick in range(1000) if (text := queue.take(tick / 100))]
    assert [text.words.split()[0] for text in sent[:12]] == [
        f"D{n}" for n in (*range(2, 40, 4), 1, 3)
    ]
    assert 900 < sum(len(text.words) + 13 for text in sent) <= 1000 + 62


def test_only_a_revision_that_matters_makes_another_text():
    queue = TextQueue(1000)
    queue.add_notice(notice(place=None))
    assert drain(queue, 0) == ["D1 flashover 87% no position"]
    for revision, north, texts in ((2, 0, 1), (2, 0, 0), (3, 4e-6, 0), (4, 3e-5, 1)):
        queue.add_notice(notice(place=(LONGITUDE, LATITUDE + north), revision=revision))
        assert len(drain(queue, 100 * revision + 60 * (not texts))) == texts
    queue.add_notice(notice(status="merged", merged_into="D7", revision=5))
    queue.add_notice(notice(2))
    queue.add_notice(notice(2, status="merged", merged_into="D7", revision=2))
    assert drain(queue, 1000) == ["D1 is the same as D7"]


def told_with_heartbeats(autopilot, station, alerts):
    """The ids that are sent, where the arguments are moments in tenths of a second."""
    queue, sent = TextQueue(1000), []
    for tick in range(200):
        if tick in autopilot:
            queue.on_autopilot(tick / 10)
        if tick in station:
            queue.on_station(tick / 10)
        if tick in alerts:
            queue.add_notice(notice(tick))
        if any(tick - 25 < beat <= tick for beat in autopilot) and (text := queue.take(tick / 10)):
            sent.append(text.words.split()[0])
    return sent


def beats(first, lost=()):
    return [tick for tick in range(first, 200, 10) if tick not in lost]


@pytest.mark.parametrize(
    ("autopilot", "station", "expected"),
    [
        (beats(0), beats(7), ["D12", "D52"]),
        (beats(0), [], ["D12", "D52"]),
        (beats(0), beats(7, lost=[57]), ["D12", "D52", "D52"]),
        (beats(0), beats(107), ["D12", "D52", "D12", "D52"]),
        (beats(0, lost=range(25, 100)), beats(7, lost=range(25, 100)), ["D12", "D52"]),
    ],
)
def test_a_text_goes_again_only_if_it_may_have_been_missed(autopilot, station, expected):
    assert told_with_heartbeats(autopilot, station, alerts=[12, 52]) == expected


@pytest.mark.parametrize("prefix", ["Tower ", "一号线铁塔"])
def test_no_towers_name_is_broken_or_cut(prefix):
    names = [f"{prefix}{number}" for number in range(11, 15)]
    texts = tower_texts(names)
    assert [x for text in texts for x in text.split(": ")[1].split(", ")] == names
    many = tower_texts(names * 9)
    assert many[-1].endswith("...") and all(len(text.encode()) <= 50 for text in texts + many)


@pytest.mark.parametrize(("is_armed", "word"), [(False, "ENDED"), (True, "STOPPED")])
def test_an_end_on_purpose_is_a_fault_only_in_the_air(is_armed, word):
    queue, heartbeat = TextQueue(1000), SimpleNamespace(base_mode=128 * is_armed, type=0)
    status, said = PilotStatus(queue, 0), []
    status.hear(InspectionStatus(is_detecting=True), 0)
    for tick in range(60):
        if tick == 12:
            status.hear(InspectionStatus(is_detecting=False, has_ended=True, problem="x"), 1.2)
        status.tick(heartbeat, tick / 10)
        said += drain(queue, 100 * tick)
    assert {text.split()[1].rstrip(":") for text in said} == {"READY", word}
