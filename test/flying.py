"""What the tests of a real node share."""

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import BodyAttitude, Fix
from defect_perception.nodes.messages import (
    image_message,
    reading_message,
    time_message,
)
from support import (
    FOCAL,
    SIZE,
    START,
    pixel_of,
    place_of,
    quaternion_of,
    spot_image,
)

DEFECT = np.array([0.0, 15.0, -2.0])
PATIENCE_S = 20


def listen(harness, kind, topic, qos=10):
    heard = []
    harness.node.create_subscription(kind, topic, heard.append, qos)
    return heard


def status_of(harness, until=lambda _: True):
    heard = listen(harness, DiagnosticArray, "/diagnostics")

    def ours():
        statuses = (status for message in heard for status in message.status)
        return [s for s in statuses if s.name == f"{harness.namespace}/perception" and until(s)]

    assert harness.wait(PATIENCE_S, ours)
    return ours()[0]


def answer_to(harness, message):
    """Repeats the frame as a camera would, since best-effort DDS may lose one after a restart."""
    harness.answers.clear()
    camera = harness.publishers["image" if isinstance(message, Image) else "image/compressed"]
    for _ in range(10):
        camera.publish(message)
        if harness.wait(3, lambda: harness.answers):
            return harness.answers[0][1]
    pytest.fail("the node did not answer")


def fly_past(harness, defect=DEFECT, start=START, gps_error=lambda _: 0):
    matrix = [FOCAL, 0, SIZE[0] / 2 - 0.5, 0, FOCAL, SIZE[1] / 2 - 0.5, 0, 0, 1]
    info = CameraInfo(width=SIZE[0], height=SIZE[1], k=np.array(matrix))
    for index, east in enumerate(np.linspace(-6, 6, 25)):
        stamp, eye = start + 0.16 * index, (defect[0] + east, 0, 0)
        harness.publishers["camera_info"].publish(info)
        fix = Fix(stamp, Geodetic(*place_of(np.add(eye, gps_error(index)))), (0.03, 0.05))
        for reading in (fix, BodyAttitude(stamp, quaternion_of(0))):
            topic, message = reading_message(reading, "base_link")
            harness.publishers[topic].publish(message)
        harness.wait(0.01)
        pixels = spot_image(pixel_of(defect, eye, 0))
        answer_to(harness, image_message(pixels, Header(stamp=time_message(stamp))))
