"""`simulate`. It imports the renderer on first need, as the aircraft has none."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import progress_bar, results
from defect_perception.errors import SettingError
from defect_perception.simulation import MAX_FLIGHT_SEED


class Gps(str, Enum):
    rtk = "rtk"
    plain = "plain"


def simulate(
    out: Annotated[Path, typer.Option(help="An empty or new folder.")],
    seed: Annotated[int, typer.Option(min=0, max=MAX_FLIGHT_SEED, help="Decides everything.")] = 0,
    towers: Annotated[int, typer.Option(min=1, max=200)] = 4,
    gps: Gps = Gps.rtk,
    orbit: Annotated[
        bool, typer.Option("--orbit", help="Circle one tower, framed on its whole head.")
    ] = False,
    no_defects: Annotated[bool, typer.Option("--no-defects", help="Sound towers only.")] = False,
    card: Annotated[
        bool, typer.Option("--card", help="Also write it as a DJI card: 4K video and photos.")
    ] = False,
    photos: Annotated[
        int | None,
        typer.Option(min=1, help="Write this many training photos, with boxes and depth, instead."),
    ] = None,
    zoom: Annotated[
        float, typer.Option(min=1, max=6, help="For --photos: a longer lens, aimed at one object.")
    ] = 1,
) -> None:
    """Render a flight along a line, as a rosbag2 with its exact truth."""
    from defect_perception.simulation.dji_card import record_card, with_djis_camera
    from defect_perception.simulation.flight import Flight
    from defect_perception.simulation.orbit import Orbit
    from defect_perception.simulation.recording import record_flight, render_frames
    from defect_perception.simulation.renderer import Renderer
    from defect_perception.simulation.scene import Scene
    from defect_perception.simulation.training_photos import write_training_photos

    if out.exists() and any(out.iterdir()):
        raise SettingError(f"{out} is not empty; choose another folder")
    with progress_bar() as bar:
        if photos:
            for _ in bar.track(
                write_training_photos(seed, photos, out, zoom), photos, description="Rendering"
            ):
                pass
            written = f"{photos} labelled photos"
        else:
            scene = Scene(seed, 1 if orbit else towers, has_defects=not no_defects)
            flight = Orbit(scene) if orbit else Flight(scene)
            frames = bar.track(render_frames(flight), len(flight.shots()), description="Rendering")
            record_flight(flight, gps.value, frames, out)
            if card:
                renderer = Renderer(in_4k := with_djis_camera(flight))
                shots = bar.track(flight.shots(), description="Rendering the card")
                record_card(in_4k, gps.value, ((x, renderer.render(x)) for x in shots), out)
            written = (
                f"a flight past {len(scene.towers)} towers with {len(scene.defects())} defects"
            )
    results.print(f"wrote {written} to {out}")
