"""Zoom in the node: each frame is answered at once, and the newest gets all of zoom in turn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from defect_perception.detections import Detections
from defect_perception.frame import Picture
from defect_perception.inference.depth import DepthMap
from defect_perception.inference.detector import THRESHOLDS_ONLY, CropResult
from defect_perception.inference.models import Models
from defect_perception.inference.nms import HAS_A_VOTE
from defect_perception.inference.steps import Steps
from defect_perception.inference.zoom.carryover import Carryover
from defect_perception.inference.zoom.scheduler import CropScheduler

T = TypeVar("T")
Told = Callable[[Detections], None]


@dataclass(frozen=True)
class Turn(Generic[T]):
    answer: Detections
    done: list[T]  # The frames that zoom has finished meanwhile, in their order.
    is_begun: bool  # Whether zoom has taken this frame.
    depth: DepthMap | None


class LiveZoom(Generic[T]):
    def __init__(self, models: Models, share: float) -> None:
        self._models, self._scheduler = models, CropScheduler[T](share)
        self._finished: Carryover | None = None
        self._begun: Carryover | None = None

    def take(
        self, picture: Picture, steps: Callable[[list[CropResult], Told], Steps[T]], publish: Told
    ) -> Turn[T]:
        """`steps` makes the work on a frame from its first look, and tells what that finds."""
        models, scheduler = self._models, self._scheduler
        assert models.zoom
        has_time = scheduler.arrive()
        first = models.first_look(picture, THRESHOLDS_ONLY)
        seen = models.answer(first[0].found, first, HAS_A_VOTE)
        own = Carryover(seen, models.policies.defects, models.main.model.card.suppression)
        is_prompt = has_time or (scheduler.is_idle and not models.zoom.has_work(first[0]))

        def tell(found: Detections) -> None:
            own.verdict, self._finished = found, own
            if is_prompt:
                publish(found)

        if is_prompt:
            done = scheduler.finish(steps(first, tell))
            assert own.verdict is not None
            return Turn(own.verdict, done, True, depth_in(first))
        corrected = self._finished.corrected(seen, picture.size) if self._finished else seen
        publish(answer := models.policies.passing(corrected))
        if self._begun and self._begun is not self._finished:
            self._begun.follow(seen)
        with models.timer.stage("zoom"):
            done, is_begun = scheduler.spend(steps(first, tell))
        self._begun = own if is_begun else self._begun
        return Turn(answer, done, is_begun, depth_in(first))

    def finish(self) -> list[T]:
        return [] if self._scheduler.is_idle else self._scheduler.finish()


def depth_in(first: list[CropResult]) -> DepthMap | None:
    """The frame's map, if a detector has needed it."""
    return next((look.depth for look in first if look.depth is not None), None)
