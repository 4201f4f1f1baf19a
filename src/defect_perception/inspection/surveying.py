"""Gives posed frames to the map of strings, and their defects what that map knows of them."""

import math
from dataclasses import replace

from defect_perception.assets.frusta import frustum
from defect_perception.assets.strings.keyframes import Keyframe, Mark, Verdict
from defect_perception.assets.surveyor import Surveyor
from defect_perception.detections import Detections
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.poses import CameraPose
from defect_perception.inference.policies import Policies
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.alerting import Alerting
from defect_perception.inspection.observation import Observation

_MOST_POOLED, _SUREST = 6, 0.9


class Surveying:
    def __init__(self, alerting: Alerting, policies: Policies, gps_error_m: float) -> None:
        self.surveyor = Surveyor(alerting.towers, policies.needed_px)
        self._alerting, self._policies, self._gps_error_m = alerting, policies, gps_error_m

    def observe(self, seen: Observation, camera: Camera, pose: CameraPose) -> list[Alert]:
        """Casts the frame's rays, and then passes it on for alerting."""
        surveyor, world, alerts = self.surveyor, self._alerting.world, []
        near_misses, hardware, _, quality = seen.context
        assert world
        frame, sure = None, len(seen.defects)
        if quality and hardware is not None:
            view = frustum(*pose.in_world(world), camera, seen.size, quality)
            frame = Keyframe(view, seen.source, seen.time, seen.cadence.stands_alone)
            frame = frame if surveyor.is_new_view(frame) else None
        if frame and near_misses:
            seen.defects = Detections.chained([seen.defects, near_misses])
        if len(seen.defects):
            seen.cast_rays(camera, pose, world, self._gps_error_m)
        if frame and quality and hardware is not None:
            frame.add(hardware, seen.defects, seen.views or [], camera, seen.size, self._policies)
            surveyor.glimpse(frame, world, quality)
            if surveyor.ends_the_visit(frame, pose):
                alerts = self.sum_up(is_last=True)
            surveyor.add(frame, pose, pose.sigma_m or (self._gps_error_m, 2 * self._gps_error_m))
            seen.marks = dict(enumerate(frame.marks))
            _promote(seen, sure)
        alerts += self._alerting.observe(seen)
        return alerts + (self.sum_up(is_last=False) if surveyor.is_due else [])

    def sum_up(self, is_last: bool) -> list[Alert]:
        alerting = self._alerting
        changed = alerting.world and self.surveyor.sum_up(alerting.world, alerting.datum, is_last)
        return alerting.follow_surveys(changed or [], is_last)


def _promote(seen: Observation, sure: int) -> None:
    """Near misses follow the `sure` defects. Only those that other views bear out are kept."""
    scores, rows = seen.defects.scores.copy(), list(range(sure))
    shown = {seen.marks[row].finding for row in rows}
    for row in range(sure, len(scores)):
        finding = seen.marks[row].finding
        if finding and finding.verdict is Verdict.SURE and finding not in shown:
            shown.add(finding)
            scores[row] = _pooled_score(finding.marks)
            rows.append(row)
    seen.defects = replace(seen.defects, scores=scores)
    seen.keep(rows)


def _pooled_score(marks: list[Mark]) -> float:
    best = sorted(mark.score for mark in marks)[-_MOST_POOLED:]
    return min(1 - math.prod(1 - score for score in best), _SUREST)
