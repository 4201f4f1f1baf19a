"""A recipe says what to train, on which sets, and how."""

from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from defect_perception.errors import SettingError, describe_invalid


class TrainingSet(BaseModel):
    model_config = ConfigDict(extra="forbid")

    folder: str
    labels: dict[str, str] = Field(description="The set's name for a class, and ours.")
    absent: list[str] = Field(default=[], description="Our labels that are known not to occur.")
    share: float = Field(default=1.0, gt=0, description="Relative share of the training crops.")
    scored: bool = Field(default=True, description="False for photos too artificial to score on.")
    credit: str = ""
    licence: str = ""

    @property
    def known_labels(self) -> set[str]:
        """The labels for which a missing box means that there is no such object."""
        return {*self.labels.values(), *self.absent}


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid")

    architecture: str
    labels: list[str] = Field(min_length=1)
    components: list[str] = Field(default=[], description="Labels of hardware: never alerted.")
    sets: list[TrainingSet] = Field(min_length=1)
    limits: str = Field(default="", description="What the model cannot do, for its card.")
    input_width: int = Field(default=640, gt=0, multiple_of=32)
    input_height: int = Field(default=384, gt=0, multiple_of=32)
    crop_size: int = Field(default=192, gt=0, multiple_of=32)
    crops_per_step: int = Field(default=32, ge=2)
    learning_rate: float = Field(default=3e-3, gt=0)
    backbone_learning_rate: float = Field(default=1.2e-3, ge=0)
    weight_decay: float = Field(default=0.05, ge=0)
    pretrained: bool = True
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _uses_only_its_labels(self) -> "Recipe":
        used = set(self.components).union(*(entry.known_labels for entry in self.sets))
        if unknown := used - set(self.labels):
            raise ValueError(f"not listed under labels: {', '.join(sorted(unknown))}")
        return self


class _Variant(BaseModel):
    """Another recipe with some fields replaced, and with other shares. A share of 0 drops a set."""

    model_config = ConfigDict(extra="allow")

    base: str
    shares: dict[str, float] = {}

    def applied(self, folder: Path) -> Recipe:
        base = Recipe.model_validate(yaml.safe_load((folder / self.base).read_bytes())).model_dump()
        if unknown := set(self.shares) - {entry["folder"] for entry in base["sets"]}:
            raise SettingError(f"{self.base} has no set {', '.join(sorted(unknown))}")
        sets = [s | {"share": self.shares.get(s["folder"], s["share"])} for s in base["sets"]]
        kept = [entry for entry in sets if entry["share"]]
        return Recipe.model_validate(base | {"sets": kept} | (self.model_extra or {}))


def read_recipe(path: Path) -> Recipe:
    try:
        fields = yaml.safe_load(path.read_bytes())
        if isinstance(fields, dict) and "base" in fields:
            return _Variant.model_validate(fields).applied(path.parent)
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise SettingError(f"recipe {path}: {describe_invalid(error)}") from error
    except (OSError, yaml.YAMLError) as error:
        raise SettingError(f"cannot read the recipe {path}: {error}") from error
