"""A model is a folder: an ONNX graph, and a card that says how to use it."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError, model_validator

from defect_perception.errors import ModelError, describe_invalid
from defect_perception.resources import share_folder

CARD_FILE = "card.json"
GRAPH_FILE = "model.onnx"
PROBES_FILE = "probes.npz"
WEIGHTS_FILE = "weights.safetensors"


class ModelInput(BaseModel):
    width: int = Field(gt=0)
    height: int = Field(gt=0)
    channels: Literal["bgr"] = "bgr"


class Suppression(BaseModel):
    """EIoU-NMS. With both weights at 0 it is plain NMS."""

    threshold: float = Field(default=0.35, gt=0, le=1)
    distance_weight: float = Field(default=0.5, ge=0)
    shape_weight: float = Field(default=0.1, ge=0)


class Calibration(BaseModel):
    """Turns a score into the chance that its box is right, by a straight line in the log odds."""

    slope: float = Field(default=1.0, gt=0, le=20)
    offset: float = Field(default=0.0, ge=-20, le=20)

    def __call__(self, score: Any) -> Any:
        return score**self.slope / (
            score**self.slope + (1 - score) ** self.slope / math.exp(self.offset)
        )


class TrainingData(BaseModel):
    name: str
    photos: int
    labels: dict[str, str]
    credit: str
    licence: str


class LabelScore(BaseModel):
    objects: int
    ap50: float
    ap50_95: float


class SetScore(BaseModel):
    photos: int
    map50: float
    map50_95: float
    ap_small: float | None = None  # COCO's, of objects under 32 x 32 px, if there are any.
    labels: dict[str, LabelScore]


class Card(BaseModel):
    format_version: Literal[1] = 1
    kind: Literal["detector", "depth", "reader"] = "detector"
    architecture: str
    input: ModelInput
    sha256: str
    probes: int = 0  # How many frames the probes' file holds.
    training: str = ""
    limits: str = ""
    training_data: list[TrainingData] = []


class ModelCard(Card):
    """Of a detector."""

    options: dict[str, bool | str] = {}
    depth_model: str = ""  # If the graph takes `depth`: the model whose maps it has learned from.
    labels: tuple[str, ...] = Field(min_length=1)
    branches: list[list[str]] = []  # The labels of each, where fine-tuning has kept earlier ones.
    components: tuple[str, ...] = ()  # Labels that are detected but never alerted.
    crew: tuple[str, ...] = ()  # Labels on people, who move, and so never enter the map.
    thresholds: dict[str, Annotated[float, Field(ge=0, le=1)]]
    calibration: dict[str, Calibration] = {}  # The thresholds count after it.
    suppression: Suppression = Suppression()
    scores: dict[str, SetScore] = {}

    @model_validator(mode="after")
    def _has_a_threshold_for_each_label(self) -> "ModelCard":
        if odd := set(self.labels) ^ set(self.thresholds):
            raise ValueError(f"labels and thresholds disagree on {', '.join(sorted(odd))}")
        return self

    @property
    def renames(self) -> dict[str, str]:
        """Our label for each class name of the training sets."""
        return {old: new for data in self.training_data for old, new in data.labels.items()}


class DepthCard(Card):
    kind: Literal["depth"] = "depth"
    licence: str = "Apache-2.0"


class ReaderCard(Card):
    """Of the network that reads a string disc by disc."""

    kind: Literal["reader"] = "reader"


_CARDS: dict[str, type[Card]] = {"detector": ModelCard, "depth": DepthCard, "reader": ReaderCard}
_KINDS = {"detector": "a detector", "depth": "a depth model", "reader": "a reader of strings"}

CardT = TypeVar("CardT", bound=Card, covariant=True)


@dataclass(frozen=True)
class Model(Generic[CardT]):
    name: str
    card: CardT
    graph: bytes
    probes: bytes = b""

    def check_inputs(self, inputs: Mapping[str, Any], wanted: dict[str, tuple[int, ...]]) -> None:
        if (shapes := {name: array.shape for name, array in inputs.items()}) != wanted:
            raise ModelError(f"the graph of {self.name} takes {shapes}, not its card's input")


def shipped_models() -> dict[str, Path]:
    cards = sorted((share_folder() / "models").glob(f"*/{CARD_FILE}"))
    return {card.parent.name: card.parent for card in cards}


def model_folder(name_or_folder: str) -> Path:
    shipped = shipped_models()
    folder = shipped.get(name_or_folder, Path(name_or_folder).expanduser())
    if not folder.is_dir():
        raise ModelError(
            f"model '{name_or_folder}' not found: it is neither a folder nor one of the shipped "
            f"models ({', '.join(shipped)})"
        )
    return folder


def load_model(name_or_folder: str) -> Model[ModelCard]:
    return _load(name_or_folder, ModelCard)


def load_depth_model(name_or_folder: str) -> Model[DepthCard]:
    return _load(name_or_folder, DepthCard)


def load_reader(name_or_folder: str) -> Model[ReaderCard]:
    return _load(name_or_folder, ReaderCard)


def _load(name_or_folder: str, wanted: type[CardT]) -> Model[CardT]:
    model = load_any_model(name_or_folder)
    if not isinstance(model.card, wanted):
        kind = wanted.model_fields["kind"].default
        raise ModelError(f"{model.name} is {_KINDS[model.card.kind]}, not {_KINDS[kind]}")
    return Model(model.name, model.card, model.graph, model.probes)


def load_any_model(name_or_folder: str) -> Model[Card]:
    folder = model_folder(name_or_folder)
    try:
        text = (folder / CARD_FILE).read_text(encoding="utf-8-sig")
        card = _CARDS[Card.model_validate_json(text).kind].model_validate_json(text)
        graph = (folder / GRAPH_FILE).read_bytes()
        probes = (folder / PROBES_FILE).read_bytes() if card.probes else b""
    except OSError as error:
        raise ModelError(f"cannot read the model's {error.filename}: {error.strerror}") from error
    except ValidationError as error:
        raise ModelError(f"{folder / CARD_FILE} is damaged: {describe_invalid(error)}") from error
    except UnicodeError as error:
        raise ModelError(f"{folder / CARD_FILE} is not UTF-8 text: {error}") from error
    if hashlib.sha256(graph).hexdigest() != card.sha256:
        raise ModelError(f"{folder / GRAPH_FILE} is damaged: its checksum is not the card's")
    return Model(folder.resolve().name, card, graph, probes)
