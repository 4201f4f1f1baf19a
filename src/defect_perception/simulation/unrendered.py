"""A flight with noisy true boxes in place of pixels, which tests geotagging alone, and quickly."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from defect_perception.detections import Detections
from defect_perception.frame import Frame
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.geotagger import Geotagger
from defect_perception.pictures import ArrayPicture
from defect_perception.simulation.flight import FRAME_SIZE, Flight, Wobble
from defect_perception.simulation.labels import true_box
from defect_perception.simulation.sensors import Sensors
from defect_perception.simulation.training_photos import LABELS

_MISSED = 0.2
_EDGE_NOISE, _CENTRE_WANDER = 0.06, 0.08  # Shares of the box's size.
_FALSE_BOXES_PER_FRAME = 0.1


def noisy_boxes(flight: Flight, sensors: Sensors) -> Iterator[tuple[Frame, Detections]]:
    rng = np.random.default_rng([flight.scene.seed, 4])
    blank = ArrayPicture(np.broadcast_to(np.uint8(0), (*FRAME_SIZE[::-1], 3)))
    defects = [
        [(each, Wobble(rng, (_CENTRE_WANDER,) * 2, 20.0)) for each in tower.defects]
        for tower in flight.scene.towers
    ]
    for index, shot in enumerate(flight.shots()):
        boxes, labels = [], []
        for defect, wander in defects[shot.tower]:
            box = true_box(defect, shot, flight.camera)
            if box is not None and rng.random() > _MISSED:
                error = np.tile(wander(np.array([shot.time]))[0], 2) + rng.normal(0, _EDGE_NOISE, 4)
                boxes.append((box + error * np.tile(box[2:] - box[:2], 2)).clip(0, FRAME_SIZE * 2))
                labels.append(LABELS.index(defect.label))
        if rng.random() < _FALSE_BOXES_PER_FRAME:
            corner = rng.uniform(0, np.subtract(FRAME_SIZE, 80))
            boxes.append(np.concatenate([corner, corner + rng.uniform(30, 80, 2)]))
            labels.append(int(rng.integers(1, len(LABELS))))
        found = Detections(
            np.array(boxes, np.float32).reshape(-1, 4),
            rng.uniform(0.45, 0.9, len(boxes)).astype(np.float32),
            np.array(labels, np.intp),
            LABELS,
        )
        yield Frame(blank, f"frame#{index}", sensors.frame_stamp(shot.time)), found


def fly_unrendered(flight: Flight, sensors: Sensors, geotagger: Geotagger) -> list[Alert]:
    """Every alert and revision, in order."""
    geotagger.lens.add(flight.camera)
    readings, alerts = deque(sensors.readings), []
    for frame, found in noisy_boxes(flight, sensors):
        while readings and frame.stamp and readings[0].stamp <= frame.stamp:
            geotagger.add_pose(readings.popleft())
        alerts += geotagger.add_frame(frame, found)
    for reading in readings:
        geotagger.add_pose(reading)
    return alerts + geotagger.conclude(end_tracks=True)
