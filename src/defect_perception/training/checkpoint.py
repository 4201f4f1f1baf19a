"""A run's whole state in one safetensors file, which is replaced atomically."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from defect_perception.errors import ModelError
from defect_perception.files import replacing
from defect_perception.inference.model_store import ModelCard
from defect_perception.training.recipe import AnyRecipe

CHECKPOINT_FILE = "checkpoint.safetensors"
_STEPS_PER_LOSS = 8  # A multiple of the period of the batches' kinds, so that the curve is smooth.


class RunState(BaseModel):
    recipe: AnyRecipe
    data: Path
    split: str = ""  # A digest of which photos are trained on, and which are not.
    step: int = 0
    seconds: float = 0.0
    loading_seconds: float = 0.0
    overhead_seconds: float = 0.0  # Of the time given, what is set aside for reading and scoring.
    losses: list[float] = []  # Means over a few steps each.
    teacher: str = ""
    earlier_stages: str = ""
    start_card: ModelCard | None = None
    kept_branches: list[list[str]] = []  # The labels of each.

    @property
    def history(self) -> str:
        stage = f"{self.step} steps in {self.seconds / 60:.0f} minutes"
        stage += f", taught by {self.teacher}" * bool(self.teacher)
        return f"{self.earlier_stages}, then {stage}" if self.earlier_stages else stage

    def note_step(self, loss: float) -> None:
        summed = self.step % _STEPS_PER_LOSS
        mean = self.losses.pop() if summed and self.losses else loss
        self.losses.append(round(mean + (loss - mean) / (summed + 1), 4))
        self.step += 1


@dataclass(frozen=True)
class Checkpoint:
    state: RunState
    groups: dict[str, dict[str, Tensor]]  # Tensors by owner: "network", "average", "kept/0"...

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
