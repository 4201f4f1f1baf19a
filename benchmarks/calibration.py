"""`calibrate` on simulated orbits whose delay and mount are off. See docs/results.md."""

import numpy as np
import typer

from defect_perception.calibration.mount import MountCalibration
from defect_perception.cli.console import print_table
from defect_perception.frame import Frame
from defect_perception.pictures import CompressedPicture
from defect_perception.settings import Settings
from defect_perception.simulation.orbit import Orbit
from defect_perception.simulation.recording import render_frames
from defect_perception.simulation.scene import Scene
from defect_perception.simulation.sensors import GPS, Sensors


def main(first_seed: int = 4100, flights: int = 5):
    outcomes = {gps: [] for gps in GPS}
    for seed in range(first_seed, first_seed + flights):
        flight, rng = Orbit(Scene(seed, 1)), np.random.default_rng(seed)
        frames, (roll, pitch, yaw) = list(render_frames(flight)), rng.uniform(-10, 10, 3)
        # The true mount is straight, so a wrong setting is an unknown mount.
        wrong = Settings(mount_roll_deg=roll, mount_pitch_deg=pitch, mount_yaw_deg=yaw)
        for gps, found in outcomes.items():
            sensors, calibration = Sensors(flight, gps), MountCalibration(wrong, flight.camera)
            sensors.latency_s = rng.uniform(0, 0.3)
            for reading in sensors.readings:
                calibration.add_reading(reading)
            for shot, jpeg in frames:
                calibration.add_frame(
                    Frame(CompressedPicture(jpeg, False), "", sensors.frame_stamp(shot.time))
                )
            values, within = np.transpose(list(calibration.solve().values()))
            found.append((np.abs(values + np.array([sensors.latency_s, 0, 0, 0])), within))
    rows = []
    for gps, found in outcomes.items():
        errors, within = np.transpose(found, (1, 0, 2)) * (1000, 1, 1, 1)
        rows += [
            (f"{gps}, median", *np.median(errors, axis=0)),
            (f"{gps}, worst", *errors.max(axis=0)),
        ]
        rows.append(
            (f"{gps}, as stated", *(f"{n} of {flights}" for n in (errors <= within).sum(axis=0)))
        )
    print_table(("simulated error", "delay, ms", "roll", "pitch", "yaw"), rows)


if __name__ == "__main__":
    typer.run(main)
