"""The list of commands, and how errors reach the user."""

import sys
from io import TextIOWrapper

import typer

from defect_perception.cli import (
    bench,
    calibrate,
    demo,
    doctor,
    evaluate,
    export,
    inspect,
    models,
    report,
    review,
    simulate,
    train,
)
from defect_perception.cli.console import note
from defect_perception.errors import UserError
from defect_perception.memory import keep_freed_memory

_TRAINING_EXTRA = "pip install '.[training]'"
_HOW_TO_GET = {
    **dict.fromkeys(("torch", "torchvision", "timm", "transformers"), _TRAINING_EXTRA),
    **dict.fromkeys(("faster_coco_eval", "matplotlib", "safetensors"), _TRAINING_EXTRA),
    **dict.fromkeys(("rclpy", "vision_msgs", "diagnostic_msgs", "geometry_msgs"), doctor.GET_ROS),
    **dict.fromkeys(("panda3d", "embreex"), "pip install '.[simulation]'"),
}

app = typer.Typer(
    help="Power-line inspection from a drone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    inspect.inspect,
    review.review,
    report.report,
    calibrate.calibrate,
    doctor.doctor,
    simulate.simulate,
    demo.demo,
    bench.bench,
    models.models,
    models.fetch_depth,
    models.build_engine,
    review.export_reviewed,
    train.train,
    export.export,
    evaluate.evaluate,
):
    app.command()(command)


def run_command() -> None:
    keep_freed_memory()
    if isinstance(sys.stdout, TextIOWrapper):  # A tower's name may not fit the terminal's locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (UserError, OSError) as error:
        note(f"error: {error}")
        sys.exit(1)
    except ModuleNotFoundError as error:
        if error.name not in _HOW_TO_GET:
            raise
        note(f"error: this command needs {error.name}: {_HOW_TO_GET[error.name]}")
        sys.exit(1)
