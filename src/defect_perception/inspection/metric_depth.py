"""Gives relative depth its metres, from features that the aircraft's motion triangulates."""

import math
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from defect_perception.arrays import Floats
from defect_perception.frame import Frame, Pixels
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.depth_fit import NEAR_FROM, fit_depth
from defect_perception.geometry.geodesy import WorldFrame
from defect_perception.geometry.parallax import PosedImage, triangulate_features
from defect_perception.geometry.poses import CameraPose, PoseHistory
from defect_perception.geometry.triangulation import gps_wander_m
from defect_perception.inference.depth import DepthMap
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pictures import grey_copy

_FEATURE_IMAGE_PX = 640
_FEATURES_PER_GROUP, _FEATURE_SPACING_PX = 70, 7
_BASELINE_M, _KEPT_EVERY_M, _KEPT_IMAGES = 1.0, 0.25, 8
_MOST_WAITING = 4
# 1-sigma errors of one pose against another. A check on features cannot see these.
_TURN_ERROR, _POSITION_ERROR_M = math.radians(0.2), 0.04
_TURN_DRIFT, _OLDEST_S = math.radians(0.08), 10.0  # A second, and for how long.
_MOST_SCALE_ERROR, _MOST_RANGE_ERROR = 0.2, 0.25
_IN_A_BOX_ERROR = 0.05
_OBJECT_PERCENTILE = 85  # A thin object fills only a part of its box.


@dataclass(frozen=True, eq=False)
class MetricDepth:
    stamp: float
    metres: DepthMap  # Along the optical axis; infinite beyond what the baseline can tell.
    camera: Camera
    hardware_within_m: float  # Further than this is the background.
    error: float  # 1 sigma, as a share of the depth,
    error_per_m: float  # which grows by this much with each metre.

    def range_of(self, box_shares: Floats) -> tuple[float, float] | None:
        """The distance to what a box shows, and its sigma. The box is in shares of the frame."""
        size = self.metres.shape[::-1]
        corners = box_shares.reshape(2, 2) * size
        (x1, y1), (x2, y2) = np.floor(corners[0]).astype(int), np.ceil(corners[1]).astype(int)
        inverse_range = np.percentile(1 / self.metres[y1:y2, x1:x2], _OBJECT_PERCENTILE)
        # The map has missed it, and shows what is behind.
        if inverse_range * self.hardware_within_m < 1:
            return None
        distance = 1 / float(
            inverse_range * self.camera.rays(corners.mean(axis=0)[None], size)[0, 2]
        )
        return distance, distance * math.hypot(
            self.error, self.error_per_m * distance, _IN_A_BOX_ERROR
        )


class DepthScaler:
    def __init__(self, poses: PoseHistory, gps_error_m: float) -> None:
        # Why the last map got no metres, if so.
        self.obstacle: Obstacle | None = Obstacle(Reason.NO_FRAME_YET)
        self._poses, self._gps_error_m = poses, gps_error_m
        self._world: WorldFrame | None = None
        self._waiting: deque[tuple[float, Camera, Pixels, DepthMap, CameraPose | None]] = deque()
        self._earlier: deque[PosedImage] = deque(maxlen=_KEPT_IMAGES)
        self._gps_epoch = 0

    def add(
        self,
        frame: Frame,
        camera: Camera | Obstacle,
        relative: DepthMap,
        pose: CameraPose | None = None,
    ) -> None:
        """`pose` is for a frame that brings its own."""
        if not (frame.stamp and (pose or self._poses.is_in_use)):
            self.obstacle = Obstacle(Reason.NO_POSES)
        elif isinstance(camera, Obstacle):
            self.obstacle = camera
        else:
            grey = grey_copy(frame.picture, _FEATURE_IMAGE_PX)
            self._waiting.append((frame.stamp, camera, grey, relative, pose))

    def release(self) -> list[MetricDepth]:
        """The maps whose poses have come in, where their fit is good."""
        maps, waiting = [], self._waiting
        while waiting and (
            len(waiting) > _MOST_WAITING or waiting[0][-1] or self._poses.has_passed(waiting[0][0])
        ):
            stamp, camera, grey, relative, own = waiting.popleft()
            pose = own or self._poses.at(stamp)
            if isinstance(pose, Obstacle):
                result: MetricDepth | Obstacle = pose
            else:
                self._world = self._world or WorldFrame(pose.place)
                image = PosedImage(grey, camera, *pose.in_world(self._world), stamp)
                result = self._scale(image, pose, relative)
            self.obstacle = result if isinstance(result, Obstacle) else None
            maps += [] if isinstance(result, Obstacle) else [result]
        return maps

    def _scale(
        self, now: PosedImage, pose: CameraPose, relative: DepthMap
    ) -> MetricDepth | Obstacle:
        if pose.gps_epoch != self._gps_epoch:  # The GPS's jump would count as baseline.
            self._gps_epoch = pose.gps_epoch
            self._earlier.clear()
        if (before := self._partner_of(now)) is None:
            return Obstacle(Reason.NOT_MOVED)
        age = now.stamp - before.stamp
        gps_sigma = pose.sigma_m[0] if pose.sigma_m else self._gps_error_m
        wander = gps_wander_m(gps_sigma, age)
        scale_error = math.hypot(wander, _POSITION_ERROR_M, pose.position_sigma_m) / math.dist(
            now.origin, before.origin
        )
        if scale_error > _MOST_SCALE_ERROR:
            return Obstacle(Reason.ROUGH_GPS)

        # A corner lies on an outline, and moves with whatever is in front.
        in_front: Pixels = cv2.resize(cv2.dilate(relative, np.ones((3, 3))), now.grey.shape[::-1])
        if not len(corners := _corners(now.grey, in_front)):
            return Obstacle(Reason.NO_FEATURES)
        points, inverse_range, baselines = triangulate_features(corners, now, before)
        x, y = points.astype(int).T
        sigmas = math.hypot(_TURN_ERROR, _TURN_DRIFT * age, pose.angle_sigma) / baselines
        fit = fit_depth(in_front[y, x], inverse_range, sigmas)
        if isinstance(fit, Obstacle):
            return fit
        error_per_m, fitted = float(np.median(sigmas)), fit.scale * relative + fit.shift
        metres = np.full_like(fitted, np.inf)
        np.divide(1, fitted, out=metres, where=fitted * _MOST_RANGE_ERROR > error_per_m)
        within_m = 1 / max(fit.scale * NEAR_FROM + fit.shift, error_per_m / _MOST_RANGE_ERROR)
        error = math.hypot(fit.error, scale_error)
        return MetricDepth(now.stamp, metres, now.camera, within_m, error, error_per_m)

    def _partner_of(self, now: PosedImage) -> PosedImage | None:
        """The latest image that is far enough away. A hover keeps those from before it a while."""
        earlier = self._earlier
        if earlier and (earlier[-1].stamp > now.stamp or earlier[-1].grey.shape != now.grey.shape):
            earlier.clear()
        while earlier and now.stamp - earlier[0].stamp > _OLDEST_S:
            earlier.popleft()
        apart = [(math.dist(each.origin, now.origin), each) for each in reversed(earlier)]
        if not apart or apart[0][0] >= _KEPT_EVERY_M:
            earlier.append(now)
        return next((each for distance, each in apart if distance >= _BASELINE_M), None)


def _corners(grey: Pixels, relative: DepthMap) -> Floats:
    """As many on the near things as on the far ones, which fill most of the frame."""
    is_near = (relative >= NEAR_FROM).astype(np.uint8)
    is_far = 1 - cv2.dilate(is_near, np.ones((9, 9)))
    found = (
        cv2.goodFeaturesToTrack(grey, _FEATURES_PER_GROUP, 0.02, _FEATURE_SPACING_PX, mask=mask)
        for mask in (is_near, is_far)
    )
    return np.concatenate([np.zeros((0, 2)), *(x[:, 0] + 0.5 for x in found if x is not None)])
