"""`D1` of one inspection must never be `D1` of another."""

import numpy as np

from defect_perception.pictures import as_jpeg
from defect_perception.simulation.flight import Flight
from defect_perception.simulation.recording import record_flight
from defect_perception.simulation.scene import Scene
from defect_perception.sources.bags import bag_source


def test_one_flight_with_another_gps_is_another_input(tmp_path):
    flight, identities = Flight(Scene(0, 1)), []
    for name, gps in (("a", "rtk"), ("b", "rtk"), ("c", "plain")):
        black = as_jpeg(np.zeros((8, 8, 3), np.uint8))
        record_flight(flight, gps, ((shot, black) for shot in flight.shots()[:3]), tmp_path / name)
        identities.append(bag_source(tmp_path / name / "flight", {}).identity)
    assert identities[0] == identities[1] != identities[2]
