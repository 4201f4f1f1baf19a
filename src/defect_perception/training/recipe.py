"""A recipe says what to train, on which sets, and how."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, model_validator

from defect_perception.discs import BROKEN, INSULATOR
from defect_perception.errors import SettingError, describe_invalid
from defect_perception.files import read_yaml


class TrainingSet(BaseModel):
    model_config = ConfigDict(extra="forbid")

    folder: str
    labels: dict[str, str] = Field(description="The set's name for a class, and ours.")
    also: dict[str, str] = Field(default={}, description="A second label for a class's boxes.")
    strings: str = Field(default="", description="Its file that says where each string runs.")
    cut_out: bool = Field(default=False, description="Each photo is one string, on black.")
    absent: list[str] = Field(default=[], description="Our labels that are known not to occur.")
    background: list[str] = Field(default=[], description="Its classes that are none of ours.")
    lends_defects: bool = Field(default=False, description="To paste onto other photos.")
    zoom: tuple[PositiveFloat, PositiveFloat] | None = Field(
        default=None, description="Replaces the recipe's."
    )
    share: float = Field(default=1.0, gt=0, description="Relative share of the training crops.")
    scored: bool = Field(default=True, description="False for photos too artificial to score on.")
    credit: str = ""
    licence: str = ""

    @property
    def known_labels(self) -> set[str]:
        """The labels for which a missing box means that there is no such object."""
        return {*self.labels.values(), *self.also.values(), *self.absent}


class Schedule(BaseModel):
    """What the trainer reads of any recipe."""

    model_config = ConfigDict(extra="forbid")

    architecture: str
    sets: list[TrainingSet] = Field(min_length=1)
    limits: str = Field(default="", description="What the model cannot do, for its card.")
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = Field(default=3e-3, gt=0)
    backbone_learning_rate: float = Field(default=1.2e-3, ge=0)
    warm_up_steps: int = Field(default=0, ge=0, description="0 for a fiftieth of the time.")
    final_rate: float = Field(default=0.02, ge=0, le=1, description="As a share of the peak.")
    weight_decay: float = Field(default=0.05, ge=0)
    frozen_stages: int = Field(default=0, ge=0, description="Backbone stages that stay fixed.")
    pretrained: bool = True
    seed: int = Field(default=0, ge=0)


class Recipe(Schedule):
    options: dict[str, bool | str] = Field(default={}, description="The architecture's switches.")
    depth_model: str = Field(default="", description="Feeds a network that takes depth.")
    labels: list[str] = Field(min_length=1)
    components: list[str] = Field(default=[], description="Labels that are never alerted.")
    crew: list[str] = Field(default=[], description="Labels on people, which are never mapped.")
    keep_labels: bool = Field(default=False, description="Keep the labels of the start model too.")
    relearn: bool = Field(default=False, description="Only the new network answers for ours.")
    not_relearned: list[str] = Field(default=[], description="Both answer for these even so.")
    input_width: int = Field(default=640, gt=0, multiple_of=32)
    input_height: int = Field(default=384, gt=0, multiple_of=32)
    crop_size: int = Field(default=192, gt=0, multiple_of=32)
    crops_per_step: int = Field(default=32, ge=2)
    zoom: tuple[PositiveFloat, PositiveFloat] = Field(
        default=(0.65, 1.8), description="Relative to the scale at which a photo is detected."
    )
    far: float = Field(default=0.1, ge=0, le=1, description="Share of crops made smaller still.")
    stretch: float = Field(default=1.25, ge=1, description="The most change of aspect.")
    mix: float = Field(default=0.0, ge=0, le=1, description="Share of crops made of two photos.")
    paste: float = Field(default=0.0, ge=0, le=1, description="Share of crops with a lent patch.")
    paint: float = Field(default=0.0, ge=0, le=1, description="Share with painted strings.")
    upright: bool = Field(default=False, description="Never turn a photo on its side or head.")
    recolour: float = Field(default=0.15, ge=0, le=1, description="Share of crops in any hue.")
    on_a_defect: float = Field(default=0.85, ge=0, le=1, description="Share of crops aimed at one.")
    one_to_many: bool = Field(default=True, description="A DETR learns at every cell too.")
    temperature: float = Field(default=4.0, gt=0, description="Softens a teacher's scores.")
    teacher_weight: float = Field(default=1.0, ge=0, description="The paper's lambda_D.")
    lowest_threshold: float = Field(default=0.3, ge=0.05, le=0.95)

    @model_validator(mode="after")
    def _is_coherent(self) -> "Recipe":
        used = {*self.components, *self.crew}.union(*(entry.known_labels for entry in self.sets))
        if unknown := used - set(self.labels):
            raise ValueError(f"not listed under labels: {', '.join(sorted(unknown))}")
        if self.paint and not {INSULATOR, BROKEN} <= set(self.labels):
            raise ValueError(f"paint needs the labels {INSULATOR} and {BROKEN}")
        if self.keep_labels and not self.frozen_stages:
            raise ValueError("keep_labels needs frozen_stages, as the branches share the first")
        return self


class DepthRecipe(Schedule):
    architecture: Literal["depth-lite"]
    exact: str = Field(description="The set that `simulate --photos` made, which has true depth.")
    input_width: int = Field(default=512, gt=0, multiple_of=32)
    input_height: int = Field(default=288, gt=0, multiple_of=32)
    crop_width: int = Field(default=192, gt=0, multiple_of=32, description="Crops are full height.")
    rendered_per_step: int = Field(default=4, ge=1)
    real_per_step: int = Field(default=4, ge=1)

    @model_validator(mode="after")
    def _has_both_kinds_of_set(self) -> "DepthRecipe":
        if self.exact not in [entry.folder for entry in self.sets] or len(self.sets) < 2:
            raise ValueError(f"sets must hold {self.exact}, and a real set")
        return self


class ReaderRecipe(Schedule):
    """Its sets' labels are insulator, missing, chipped, flashed and no_string."""

    architecture: Literal["disc-reader"]
    strips_per_step: int = Field(default=32, ge=2)
    paint: float = Field(default=0.5, ge=0, le=1, description="Share of strips that are painted.")
    recolour: float = Field(default=0.2, ge=0, le=1, description="Share of strips in any hue.")

    @model_validator(mode="after")
    def _has_strings_and_backgrounds(self) -> "ReaderRecipe":
        if not any(x.strings for x in self.sets) or all(x.cut_out for x in self.sets):
            raise ValueError("sets must hold one with strings, and one that is not cut_out")
        return self


AnyRecipe = Recipe | DepthRecipe | ReaderRecipe
_RECIPES: dict[str, type[AnyRecipe]] = {"depth-lite": DepthRecipe, "disc-reader": ReaderRecipe}


def _validated(fields: Any) -> AnyRecipe:
    architecture = fields.get("architecture") if isinstance(fields, dict) else None
    return _RECIPES.get(str(architecture), Recipe).model_validate(fields)


class _Variant(BaseModel):
    """Another recipe with some fields replaced, also of its sets. A share of 0 drops a set."""

    model_config = ConfigDict(extra="allow")

    base: str
    shares: dict[str, float] = {}
    zooms: dict[str, tuple[float, float]] = {}
    more_sets: list[TrainingSet] = []

    def applied(self, folder: Path) -> AnyRecipe:
        base = read_recipe(folder / self.base).model_dump()
        if unknown := {*self.shares, *self.zooms} - {entry["folder"] for entry in base["sets"]}:
            raise SettingError(f"{self.base} has no set {', '.join(sorted(unknown))}")
        for entry in base["sets"]:
            entry["share"] = self.shares.get(entry["folder"], entry["share"])
            entry["zoom"] = self.zooms.get(entry["folder"], entry["zoom"])
        kept = [entry for entry in base["sets"] if entry["share"]]
        return _validated(base | {"sets": kept + self.more_sets} | (self.model_extra or {}))


def read_recipe(path: Path) -> AnyRecipe:
    try:
        fields = read_yaml(path)
        if isinstance(fields, dict) and "base" in fields:
            return _Variant.model_validate(fields).applied(path.parent)
        return _validated(fields)
    except ValidationError as error:
        raise SettingError(f"recipe {path}: {describe_invalid(error)}") from error
    except RecursionError as error:
        raise SettingError(f"the recipe {path} is its own base") from error
