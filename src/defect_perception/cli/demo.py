"""`demo`: a flight through the real nodes, over DDS. It imports ROS on first need."""

import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from defect_perception.cli.console import note, results
from defect_perception.cli.options import INFERENCE_SETTINGS, with_settings
from defect_perception.cli.simulate import simulate
from defect_perception.errors import InputError
from defect_perception.inspection.alert import summary
from defect_perception.pipeline.pipeline import Photo
from defect_perception.records.file_names import REPORT_FILE
from defect_perception.settings import InspectSettings
from defect_perception.simulation import MAX_FLIGHT_SEED
from defect_perception.sources.photos import photo_source
from defect_perception.sources.source import Skipped, Source

if TYPE_CHECKING:
    from defect_perception.nodes.trials.harness import Harness

_QUIET_S = 2.5  # The pilot's texts have ended when none has come for this long.


@with_settings(InspectSettings, only=[*INFERENCE_SETTINGS, "photo_yaw"])
def demo(
    settings: InspectSettings,
    photos: Annotated[
        Path | None, typer.Option(exists=True, help="Publish these photos, not a simulated flight.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Where the inspection is recorded.")] = Path("runs"),
    seed: Annotated[
        int, typer.Option(min=0, max=MAX_FLIGHT_SEED, help="Of the simulated flight.")
    ] = 0,
    towers: Annotated[int, typer.Option(min=1, max=200)] = 4,
) -> None:
    """Fly a simulated flight, or a folder of photos, through the ROS 2 nodes."""
    from defect_perception.nodes.trials.harness import local_harness

    parameters = settings.model_dump(include=set(INFERENCE_SETTINGS))
    parameters |= {"record_dir": str(out.resolve()), "image_reliability": "reliable"}
    with local_harness() as harness, tempfile.TemporaryDirectory() as scratch:
        if photos:
            _show_photos(harness, parameters, photo_source(photos, settings.photo_yaw))
        else:
            simulate(Path(scratch), seed, towers)
            _fly(harness, parameters, Path(scratch))
    for report in (out.resolve() / harness.namespace.strip("/")).glob(f"*/{REPORT_FILE}"):
        results.print(f"report: {report}")


def _show_photos(harness: "Harness", parameters: dict[str, Any], source: Source) -> None:
    from defect_perception.nodes.trials.photo_flight import PHOTO_PARAMETERS, PhotoFlight

    node = harness.start_perception(parameters | PHOTO_PARAMETERS)
    flight = PhotoFlight(harness)
    for event in source.events:
        if isinstance(event, Photo):
            try:
                answer = flight.show(event)
            except InputError as error:
                event = Skipped(event.source, str(error))
            else:
                found = Counter(each.results[0].hypothesis.class_id for each in answer.detections)
                listing = ", ".join(f"{count} {label}" for label, count in found.items())
                results.print(f"{answer.header.frame_id}: {listing or 'nothing'}")
        if isinstance(event, Skipped):
            note(f"skipped {event.source}: {event.reason}")
    harness.stop(node)
    for alert in harness.active_alerts:
        results.print(f"{summary(alert)}, in {alert['properties']['source'].rpartition('@')[0]}")
    results.print(f"{len(harness.active_alerts)} alerts")


def _fly(harness: "Harness", parameters: dict[str, Any], folder: Path) -> None:
    from defect_perception.autopilot.loopback import LoopbackAutopilot, free_port
    from defect_perception.nodes.trials.bag_flight import play_bag
    from defect_perception.simulation.recording import BAG_FOLDER, TRUTH_FILE

    address = f"127.0.0.1:{free_port()}"
    autopilot = LoopbackAutopilot(f"udpout:{address}")
    last_text_at = time.monotonic()

    def print_texts() -> bool:
        nonlocal last_text_at
        for message in autopilot.poll():
            if message.get_type() == "STATUSTEXT":
                last_text_at = time.monotonic()
                results.print(f"pilot sees: {message.text}")
        return time.monotonic() - last_text_at > _QUIET_S

    harness.start("mavlink", {"url": f"udpin:{address}", "use_sim_time": True})
    node = harness.start_perception(parameters | {"use_sim_time": True})
    for _ in play_bag(harness, folder / BAG_FOLDER):
        print_texts()
    harness.stop(node)
    last_text_at = time.monotonic()
    harness.wait(60.0, print_texts)
    autopilot.link.close()
    _print_errors(harness.active_alerts, json.loads((folder / TRUTH_FILE).read_text())["features"])


def _print_errors(alerts: list[dict[str, Any]], truth: list[dict[str, Any]]) -> None:
    from defect_perception.simulation.scoring import compare

    outcome = compare(alerts, truth, "rtk")
    for match in outcome.matches:
        tower = match.truth["properties"]["tower"]
        results.print(
            f"{summary(match.alert)}: {match.distance_m:.2f} m from the truth, on {tower}"
        )
    for alert in outcome.false:
        results.print(f"{summary(alert)}: matches no defect")
    for missed in outcome.missed:
        results.print("missed: {label} on {tower}".format(**missed["properties"]))
    results.print(
        f"simulated: {len(outcome.matches)} of {len(truth)} defects alerted, "
        f"{len(outcome.false)} false alerts"
    )
