"""`doctor`: the pre-flight check. It imports ROS on first need."""

from collections.abc import Iterator
from typing import Annotated

import typer

from defect_perception.cli.console import note, results
from defect_perception.cli.options import with_settings
from defect_perception.pipeline.checks import Check, check_machine
from defect_perception.settings import NodeSettings

GET_ROS = "source ROS 2 with vision_msgs, or run `make env`"
_SETTINGS = ("model", "depth", "backend", "assets", "calibration_file", "record_dir")


@with_settings(NodeSettings, only=[*_SETTINGS, "image_reliability"])
def doctor(
    settings: NodeSettings,
    namespace: Annotated[str, typer.Option(help="That of the nodes.")] = "/",
    seconds: Annotated[float, typer.Option(min=1, max=60, help="How long to listen.")] = 3.0,
) -> None:
    """Check the computer and the running nodes before a flight, and say what to do."""
    faults = 0
    for subject, verdict, found, advice in _checks(settings, namespace, seconds):
        results.print(f"{verdict:8}{subject}: {found}")
        if verdict != "ok":
            results.print(f"{'':8}-> {advice}")
        faults += verdict == "FAULT"
    results.print(f"not ready: {faults} faults" if faults else "ready")
    raise typer.Exit(bool(faults))


def _checks(settings: NodeSettings, namespace: str, seconds: float) -> Iterator[Check]:
    yield from check_machine(settings, note)
    try:
        from defect_perception.nodes.doctor import check_topics
    except ImportError as error:
        yield Check("ROS", "FAULT", str(error), GET_ROS)
    else:
        yield from check_topics(settings, namespace, seconds)
