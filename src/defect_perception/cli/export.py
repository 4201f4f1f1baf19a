"""`export`. It imports on first need, as the aircraft has no torch."""

from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import print_scores, results


def export(
    run: Annotated[Path, typer.Argument(help="The folder of a training run.")],
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    data: Annotated[
        Path | None, typer.Option(help="The run's photos, if they have moved since.")
    ] = None,
) -> None:
    """Turn a training run into a model folder, with its thresholds and scores."""
    from defect_perception.training.checkpoint import Checkpoint
    from defect_perception.training.depth.export import export_depth_run
    from defect_perception.training.export import export_detector
    from defect_perception.training.model_folder import check_room
    from defect_perception.training.recipe import DepthRecipe

    check_room(out)
    checkpoint = Checkpoint.load(run)
    checkpoint.state.data = data or checkpoint.state.data
    if isinstance(recipe := checkpoint.state.recipe, DepthRecipe):
        export_depth_run(checkpoint, recipe, out)
        results.print(f"wrote {out}; use it with --depth {out}")
    else:
        card = export_detector(checkpoint, out)
        print_scores(card.scores, card.thresholds)
        results.print(f"wrote {out}; use it with --model {out}")
