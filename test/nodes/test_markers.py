"""The map as RViz would build it up."""

from visualization_msgs.msg import Marker, MarkerArray

from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import Fix
from defect_perception.nodes.markers import MarkerPublisher
from defect_perception.pipeline.pipeline import Pipeline
from defect_perception.settings import Settings
from flying import PATIENCE_S, listen
from made_alerts import alert
from support import START, place_of


def shown(messages):
    labels = {}
    for marker in (marker for message in messages for marker in message.markers):
        if marker.action == Marker.DELETEALL:
            labels.clear()
        elif marker.ns.endswith("labels"):
            labels[marker.id] = marker.text if marker.action == Marker.ADD else None
    return set(labels.values()) - {None}


def test_a_large_map_comes_in_parts_and_follows_merges_and_revisions(harness):
    pipeline = Pipeline(Settings(zoom="off", depth="off"), print)
    pipeline.add_reading(Fix(START, Geodetic(*place_of((0, 0, 0)))))
    publisher, heard = (
        MarkerPublisher(harness.node, pipeline),
        listen(harness, MarkerArray, "markers"),
    )
    located = {f"D{number}": alert(number) for number in range(1, 251)}

    def is_shown():
        publisher.publish(located)
        return shown(heard) == {f"{each.id} {each.label}" for each in located.values()}

    assert harness.wait(PATIENCE_S, is_shown)
    del located["D7"]
    located["D9"] = alert(9, "bird_nest")
    assert harness.wait(PATIENCE_S, is_shown)
    sizes = [len(message.markers) for message in heard]
    assert max(sizes) < 310 and sum(sizes) - len(sizes) < 3 * 260
