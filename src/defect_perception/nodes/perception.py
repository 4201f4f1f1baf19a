"""The perception node: frames and poses in, detections and alerts out."""

import math
import os
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import QoSProfile, ReliabilityPolicy

from defect_perception.detections import Detections
from defect_perception.errors import UserError
from defect_perception.inspection.geotagger import STILL_GAP_S
from defect_perception.nodes.camera import Arrival, CameraInput
from defect_perception.nodes.depth import DepthPublisher
from defect_perception.nodes.diagnostics import Diagnostics
from defect_perception.nodes.markers import MarkerPublisher
from defect_perception.nodes.network import Network
from defect_perception.nodes.outputs import Outputs
from defect_perception.nodes.overlay import OverlayPublisher
from defect_perception.nodes.parameters import declare_settings
from defect_perception.nodes.perception_status import condition_of, figures, verdict
from defect_perception.nodes.runtime import InspectionNode, StartAnew, run_node, steady_timer
from defect_perception.nodes.starting import starting
from defect_perception.nodes.topics import IMAGE_TYPES, READING_TYPES
from defect_perception.pictures import DecodedOnce
from defect_perception.pipeline.health import Health
from defect_perception.pipeline.idle import IdleDetector
from defect_perception.pipeline.pipeline import Pipeline
from defect_perception.pipeline.status import CONDITION_KEY, InspectionStatus
from defect_perception.records.async_recorder import LIVE, REPLAY, AsyncRecorder
from defect_perception.reports.exports import write_all_exports
from defect_perception.settings import NODE_NAME, NodeSettings
from defect_perception.sources.messages import READINGS

_READING_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
_GIVE_UP_AFTER_S, _LEAST_REST_S = 8.0, 600.0


class PerceptionNode(InspectionNode):
    def __init__(self, network: Network) -> None:
        super().__init__(NODE_NAME, network)
        self._diagnostics, log = Diagnostics(self), self.get_logger()
        with starting(self._diagnostics) as hear:

            def tell(text: str) -> None:
                log.info(text)
                hear(text)

            settings = declare_settings(self, NodeSettings)
            for topic in () if settings.stream else IMAGE_TYPES:
                settings = settings.for_camera_topic(self.resolve_topic_name(topic))
            self._pipeline = pipeline = Pipeline(settings, tell, live=True)
        models = pipeline.models
        self._diagnostics.hardware = models.main.backend.description
        is_live = not self.get_parameter("use_sim_time").value
        self._idle = IdleDetector(
            max(settings.resume_within_s, _LEAST_REST_S) if is_live else math.inf
        )
        self._health = Health()
        self._outputs = Outputs(self)
        self._overlay = OverlayPublisher(self, models.components)
        self._depth = DepthPublisher(self, pipeline, models.depth) if models.depth else None
        self._markers = MarkerPublisher(self, pipeline)
        root = Path(settings.record_dir).expanduser() / self.get_namespace().strip("/")
        self._recorder = AsyncRecorder(
            pipeline,
            root,
            settings.resume_within_s,
            LIVE if is_live else REPLAY,
            self._outputs.publish_alerts,
            write_all_exports,
            lambda text: log.info(text),
            lambda text: log.error(text),
        )
        for topic, (_, read) in READINGS.items():
            callback = partial(self._on_reading, read)
            self.create_subscription(READING_TYPES[topic], topic, callback, _READING_QOS)
        self._camera = CameraInput(self, settings, lambda: pipeline.fix_stamp)
        steady_timer(self, self._report)

        # Inference has its own thread, so that it never keeps a pose or a newer frame waiting.
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def hand_over(self) -> None:
        """Leaves the record unfinished, as a crash does, so that the inspection is resumed."""
        self._stop_working()
        self._recorder.flush()
        self._overlay.close()
        if self._depth:
            self._depth.close()
        super().destroy_node()

    def destroy_node(self) -> None:
        ended = InspectionStatus(is_detecting=False, has_ended=True, problem="perception was ended")
        self._diagnostics.publish(
            DiagnosticStatus.WARN, "ending", {CONDITION_KEY: ended.model_dump_json()}
        )
        self._stop_working()
        # First, as a busy machine starves the next two.
        disk_hangs = not self._recorder.finish(self._health.failed)
        self._overlay.close()
        depth_hangs = self._depth and not self._depth.close()
        self._outputs.publish_map(is_last=True)
        if not self._recorder.fault:
            self.get_logger().info(f"the report is in {self._recorder.folder}")
        if depth_hangs or disk_hangs:  # Neither thread can be ended from outside.
            self.get_logger().fatal(
                f"{'depth' if depth_hangs else 'the disk'} hangs; ending anyway"
            )
            os._exit(1)
        self._pipeline.models.close()
        super().destroy_node()

    def _stop_working(self) -> None:
        self._camera.close()
        while self._worker.is_alive():
            self._worker.join(0.2)
            self._end_if_beyond_help()

    def _on_reading(self, read: Callable[[Any], Any], message: Any) -> None:
        self._pipeline.add_reading(read(message))

    def _work(self) -> None:
        pipeline, arrivals = self._pipeline, self._camera.arrivals
        conclude_at = math.inf
        while arrivals.is_open:
            arrival = arrivals.take(STILL_GAP_S)
            try:
                if self._recorder.has_new_gps_time:
                    with self._health.working():  # It waits for the disk, which may hang.
                        self._recorder.follow_gps_time()
                if time.monotonic() >= conclude_at:  # The frames have paused, or all fail.
                    conclude_at = math.inf
                    self._recorder.submit(pipeline.conclude(end_tracks=False))
                if arrival:
                    with self._health.working():
                        self._answer(arrival)
                    conclude_at = time.monotonic() + STILL_GAP_S
            except Exception as error:  # A bad frame, or a bug, must not end the inspection.
                cause = str(error) if isinstance(error, UserError) else traceback.format_exc()
                if self._health.frame_failed(cause):
                    self.get_logger().error(f"skipped a frame: {cause}")
        self._recorder.submit(pipeline.conclude(end_tracks=True))

    def _answer(self, arrival: Arrival) -> None:
        header, pipeline = arrival.header, self._pipeline
        frame = arrival.read(f"{header.frame_id}@{header.stamp.sec}.{header.stamp.nanosec:09}")
        frame = replace(frame, picture=DecodedOnce(frame.picture), fix_stamp=arrival.fix_stamp)

        def publish(detections: Detections) -> None:
            with pipeline.models.timer.stage("publish"):
                self._outputs.publish_detections(header, detections)
            now = self.get_clock().now().nanoseconds * 1e-9
            self._health.frame_answered(now - frame.stamp if frame.stamp else math.nan)

        result = pipeline.process(frame, on_detections=publish)
        self._recorder.submit(result.alerts)
        self._overlay.offer(header, frame.picture, result.detections)
        if self._depth and result.is_inspected:  # A map gives ranges to its own frame's boxes.
            self._depth.offer(header, frame, result.depth)

    def _report(self) -> None:
        pipeline, health = self._pipeline, self._health
        self._outputs.publish_map()
        self._markers.publish(self._outputs.located)
        place, is_resumed = pipeline.aircraft[0], self._recorder.is_resumed
        if place and self._idle.ends_the_inspection(place, time.monotonic(), is_resumed):
            raise StartAnew
        depth = self._depth.health if self._depth else Health()
        found = verdict(self._camera, health, pipeline.snapshot(), self._recorder, depth)
        values = figures(self._pipeline.models.main, health, self._camera)
        values |= self._depth.figures() if self._depth else {}
        values |= {"record": str(self._recorder.folder), **self.network.figures}
        values[CONDITION_KEY] = condition_of(found, pipeline.towers_seen_poorly()).model_dump_json()
        self._diagnostics.publish(found.level, found.text, values)
        self._end_if_beyond_help()

    def _end_if_beyond_help(self) -> None:
        """Only a new process frees a thread that hangs, or a GPU that has failed."""
        if max(self._health.stuck_for_s, self._health.failing_for_s) > _GIVE_UP_AFTER_S:
            self.get_logger().fatal("inference hangs or keeps failing; ending, to be started again")
            if self._health.stuck_for_s:  # The worker cannot tell what it has confirmed.
                with suppress(Exception):
                    self._recorder.submit(self._pipeline.conclude(end_tracks=True))
            self._recorder.flush()
            os._exit(1)


if __name__ == "__main__":
    run_node(PerceptionNode)
