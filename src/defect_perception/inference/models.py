"""The models that the settings name, running together."""

from collections.abc import Callable
from dataclasses import replace

from defect_perception.detections import Detections
from defect_perception.discs import BROKEN, INSULATOR
from defect_perception.errors import SettingError
from defect_perception.frame import Picture
from defect_perception.inference.backend import Backend
from defect_perception.inference.backend_choice import open_backend
from defect_perception.inference.depth import DepthEstimator
from defect_perception.inference.detector import THRESHOLDS_ONLY, CropResult, Detector
from defect_perception.inference.frame_resizer import FrameResizer, resizer_model
from defect_perception.inference.model_store import (
    Card,
    Model,
    ModelCard,
    load_depth_model,
    load_model,
    load_reader,
)
from defect_perception.inference.policies import Policies
from defect_perception.inference.reader.reader import StringReader
from defect_perception.inference.steps import Steps, finish
from defect_perception.inference.zoom.zoom import Zoom
from defect_perception.pictures import DecodedOnce
from defect_perception.settings import OFF, Settings
from defect_perception.timing import StageTimer

_READERS_THRESHOLD = 0.5


class Models:
    """The detector, a crew detector beside it, the reader of strings, and depth."""

    def __init__(
        self,
        settings: Settings,
        log: Callable[[str], None],
        depth_aside: bool = False,
        is_extra_worker: bool = False,
    ) -> None:
        """Depth that no detector waits for keeps to its caller's thread with `depth_aside`, and
        is left out of a spare copy.
        """

        def opened(model: Model[Card], threads: int) -> Backend:
            backend = open_backend(model, settings.backend, threads, log)
            log(f"{model.name} runs on {backend.description}")
            return backend

        names = [settings.model, *[settings.crew_model] * (settings.crew_model != OFF)]
        models = [load_model(name) for name in names]
        self.reader: StringReader | None = None
        if OFF not in (settings.zoom, settings.reader) and INSULATOR in models[0].card.labels:
            models[0] = _with_the_readers_label(models[0])
            reader = load_reader(settings.reader)
            self.reader = StringReader(reader, opened(reader, settings.threads))
        cards = [model.card for model in models]
        self.labels = tuple(label for card in cards for label in card.labels)
        if len(set(self.labels)) < len(self.labels):
            raise SettingError("model and crew_model have labels in common; use one of them")
        if not all(card.crew for card in cards[1:]):
            raise SettingError(f"crew_model {settings.crew_model} has no labels for people")
        self.components = tuple(label for card in cards for label in card.components)
        self.policies = Policies(settings, cards, reads_strings=bool(self.reader))

        self.depth: DepthEstimator | None = None
        in_step = {card.depth_model for card in cards if card.depth_model}
        if settings.depth != OFF and (in_step or not is_extra_worker):
            model = load_depth_model(settings.depth)
            threads = 1 if depth_aside and not in_step else settings.threads
            self.depth = DepthEstimator(model, opened(model, threads))
            if others := in_step - {model.name, settings.depth}:
                log(f"the detector has learned from the maps of {others.pop()}, not {model.name}")
        self.detectors = [Detector(m, opened(m, settings.threads), self.depth) for m in models]
        if settings.largest_on_gpu and self.is_on_gpu:
            model_of_resizer = resizer_model(settings.largest_on_gpu, self.main.canvas)
            self.main.resizer = FrameResizer(opened(model_of_resizer, 1))
        elif settings.largest_on_gpu:
            log("gpu_frame needs TensorRT; frames are resized on the CPU")
        self.timer: StageTimer = self.main.timer
        self.zoom = Zoom(self.main, self.reader) if settings.zoom != OFF else None

    @property
    def main(self) -> Detector:
        return self.detectors[0]

    @property
    def is_on_gpu(self) -> bool:
        return self.main.backend.description.startswith("tensorrt")

    @property
    def runners(self) -> list[Detector | DepthEstimator | StringReader]:
        return [each for each in (*self.detectors, self.depth, self.reader) if each]

    @property
    def loaded(self) -> list[Model[Card]]:
        return [each.model for each in self.runners]

    def detect(self, picture: Picture, min_score: float = THRESHOLDS_ONLY) -> Detections:
        picture = self.zoom.decoded(picture) if self.zoom else DecodedOnce.of(picture)
        first = self.first_look(picture, min_score)
        return self.answer(finish(self.look_closer(picture, first, min_score)), first, min_score)

    def first_look(self, picture: Picture, min_score: float) -> list[CropResult]:
        """That of each detector at the whole frame."""
        looks = [self.main.look_at_frame(picture, min_score)]
        for other in self.detectors[1:]:
            with self.timer.stage("crew"):
                looks.append(other.look_at_frame(picture, min_score))
        return looks

    def look_closer(
        self, picture: Picture, first: list[CropResult], min_score: float
    ) -> Steps[Detections]:
        if not self.zoom:
            return first[0].found
        return (yield from self.zoom.steps(picture, first[0], min_score))

    def answer(self, found: Detections, first: list[CropResult], min_score: float) -> Detections:
        """What the main detector has `found`, calibrated and with what the others saw."""
        found = self.main.answer(found, min_score)
        for other, look in zip(self.detectors[1:], first[1:], strict=True):
            found = found.joined(other.answer(look.found, min_score))
        return found

    def close(self) -> None:
        for each in (*self.runners, self.main.resizer):
            if each:
                each.backend.close()


def _with_the_readers_label(model: Model[ModelCard]) -> Model[ModelCard]:
    """A detector that only finds strings still gets their missing discs."""
    card = model.card
    if BROKEN in card.labels:
        return model
    thresholds = card.thresholds | {BROKEN: _READERS_THRESHOLD}
    more = {"labels": (*card.labels, BROKEN), "thresholds": thresholds}
    return replace(model, card=card.model_copy(update=more))
