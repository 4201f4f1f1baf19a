"""A run's whole state in one safetensors file, which is replaced atomically."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from defect_perception.errors import ModelError
from defect_perception.files import replacing
from defect_perception.training.recipe import Recipe

CHECKPOINT_FILE = "checkpoint.safetensors"


class RunState(BaseModel):
    recipe: Recipe
    data: Path
    step: int = 0
    seconds: float = 0.0
    earlier_stages: str = ""

    @property
    def history(self) -> str:
        stage = f"{self.step} steps in {self.seconds / 60:.0f} minutes"
        return f"{self.earlier_stages}, then {stage}" if self.earlier_stages else stage


@dataclass(frozen=True)
class Checkpoint:
    state: RunState
    groups: dict[str, dict[str, Tensor]]  # Tensors by owner: "network", "average", "optimizer/0"...

    def save(self, run: Path) -> None:
        tensors = {
            f"{group}:{name}": tensor.contiguous()
            for group, members in self.groups.items()
            for name, tensor in members.items()
        }
        with replacing(run / CHECKPOINT_FILE) as path:
            save_file(tensors, path, {"state": self.state.model_dump_json()})

    @classmethod
    def load(cls, run: Path) -> "Checkpoint":
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(run / CHECKPOINT_FILE, "pt") as stored:
                for key in stored.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split(":")
                    groups.setdefault(group, {})[name] = stored.get_tensor(key)
                return cls(RunState.model_validate_json(stored.metadata()["state"]), groups)
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{run} has no usable {CHECKPOINT_FILE}: {error}") from error
