"""`export`. It imports on first need, as the aircraft has no torch."""

from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import print_scores, results
from defect_perception.sources.inputs import first_pictures

_MOST_PROBES = 20


def export(
    run: Annotated[Path, typer.Argument(help="The folder of a training run.")],
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    data: Annotated[
        Path | None, typer.Option(help="The run's photos, if they have moved since.")
    ] = None,
    probes: Annotated[
        Path | None,
        typer.Option(
            help="Photos, of which the model keeps three to check its engines by.",
            show_default="training photos",
        ),
    ] = None,
) -> None:
    """Turn a training run into a model folder, with its thresholds and scores."""
    from defect_perception.training.checkpoint import Checkpoint
    from defect_perception.training.export.depth import export_depth_run
    from defect_perception.training.export.detector import export_detector
    from defect_perception.training.export.model_folder import check_room
    from defect_perception.training.export.reader import export_reader
    from defect_perception.training.recipe import DepthRecipe, ReaderRecipe

    check_room(out)
    pictures = first_pictures(probes, _MOST_PROBES) if probes else []
    checkpoint = Checkpoint.load(run)
    checkpoint.state.data = data or checkpoint.state.data
    if isinstance(recipe := checkpoint.state.recipe, DepthRecipe):
        export_depth_run(checkpoint, recipe, out, pictures)
        results.print(f"wrote {out}; use it with --depth {out}")
    elif isinstance(recipe, ReaderRecipe):
        export_reader(checkpoint, recipe, out)
        results.print(f"wrote {out}; use it with --reader {out}")
    else:
        card = export_detector(checkpoint, out, pictures)
        print_scores(card.scores, card.thresholds)
        results.print(f"wrote {out}; use it with --model {out}")
