"""Fetches Depth Anything V2 Small, and exports it."""

from pathlib import Path

import numpy as np
from transformers import AutoConfig, DepthAnythingForDepthEstimation

from defect_perception.errors import ModelError, SettingError
from defect_perception.inference.model_store import DepthCard, ModelInput
from defect_perception.networks.depth_anything import DepthAnything
from defect_perception.pictures import ArrayPicture
from defect_perception.training.export.depth import export_depth

_SMALL_WIDTH = 384


def export_depth_anything(source: str, width: int, height: int, out: Path) -> None:
    """`source` is a name on the model hub, or a folder in its format."""
    try:
        config = AutoConfig.from_pretrained(source)
        if config.model_type != "depth_anything" or config.depth_estimation_type != "relative":
            raise ModelError(f"{source} is not a Depth Anything model for relative depth")
        model, loading = DepthAnythingForDepthEstimation.from_pretrained(
            source, attn_implementation="eager", use_safetensors=True, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(
            f"cannot get {source}; without the model hub, give --source a folder with its "
            f"config.json and model.safetensors ({str(error).splitlines()[0]})"
        ) from error
    if missing := loading["missing_keys"]:
        raise ModelError(f"{source} lacks weights, such as {min(missing)}")
    if width % config.patch_size or height % config.patch_size:
        raise SettingError(f"the width and the height must be multiples of {config.patch_size}")

    is_small = config.backbone_config.hidden_size == _SMALL_WIDTH
    card = DepthCard(
        architecture="depth-anything-v2",
        input=ModelInput(width=width, height=height),
        sha256="",
        licence="Apache-2.0" if is_small else "see its source: V2 Base and Large are CC BY-NC 4.0",
        training=f"the weights of {Path(source).name}, unchanged",
        limits="Its depth is relative, not metres.",
    )
    blotches = np.random.default_rng(0).integers(0, 256, (9, 16, 3), np.uint8)
    network = DepthAnything(model.float(), width, height)
    export_depth(network, card, [ArrayPicture(blotches.repeat(40, 0).repeat(40, 1))], out)
