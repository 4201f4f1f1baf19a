"""`calibrate`: the camera's delay and mount angles, from a recorded orbit."""

from pathlib import Path
from typing import Annotated

import typer
import yaml

from defect_perception.calibration.lens_file import calibration_in
from defect_perception.cli.console import note, print_table, progress_bar, results
from defect_perception.cli.options import TopicOption, chosen_topics, with_settings
from defect_perception.errors import InputError, SettingError
from defect_perception.frame import Frame
from defect_perception.settings import NODE_NAME, Settings
from defect_perception.sources.source import Skipped

_POSE_SETTINGS = (
    *("calibration_file", "camera_mount", "gimbal_frame", "lever_arm_m", "time_offset_s"),
    *("mount_roll_deg", "mount_pitch_deg", "mount_yaw_deg", "gps_error_m", "image_kind"),
)
_GOOD_S, _GOOD_DEG = 0.02, 0.8
_USELESS_S, _USELESS_DEG = 0.2, 6.0


@with_settings(Settings, only=_POSE_SETTINGS)
def calibrate(
    settings: Settings,
    bag: Annotated[Path, typer.Argument(help="One orbit of a tower, with frames and poses.")],
    out: Annotated[Path, typer.Option(help="The parameter file to write.")] = Path("mount.yaml"),
    topic: TopicOption = None,
) -> None:
    """Estimate the camera's delay and mount angles, and write them as a parameter file."""
    from defect_perception.calibration.mount import MountCalibration
    from defect_perception.sources.bags import bag_source

    if out.exists():
        raise SettingError(f"{out} exists; choose another file with --out")
    source = bag_source(bag, chosen_topics(topic))
    values, rows = settings.model_dump(mode="json", exclude_defaults=True), []
    settings = settings.for_camera_topic(source.camera_topic)
    calibration = MountCalibration(settings, calibration_in(settings))
    with progress_bar() as bar:
        task = bar.add_task("Following features", total=source.frame_count)
        for event in source.events:
            if isinstance(event, Skipped):
                note(f"skipped {event.source}: {event.reason}")
            elif isinstance(event, Frame):
                calibration.add_frame(event)
                bar.advance(task)
            elif event is not None:
                calibration.add_reading(event)

    for name, (value, within) in calibration.solve().items():
        good, useless = (_GOOD_S, _USELESS_S) if name.endswith("_s") else (_GOOD_DEG, _USELESS_DEG)
        if within < useless:
            values[name] = round(float(value), 3)
            if name == "time_offset_s":  # 0 would mean that it has not been measured.
                values[name] = values[name] or -0.001
        remark = "" if within < good else "rough" if within < useless else "unknown, left as it was"
        rows.append((name, float(value), float(within), remark))
    print_table(("", "estimate", "within, 95 in 100", ""), rows)
    if all(remark.startswith("unknown") for *_, remark in rows):
        raise InputError("this flight shows none of them; fly an orbit, and nod the gimbal")
    if any(remark for *_, remark in rows):
        note("to be surer, fly a whole orbit, and nod the gimbal up and down on the way")
    out.write_text(yaml.safe_dump({f"/**/{NODE_NAME}": {"ros__parameters": values}}))
    results.print(f"wrote {out}; copy its values into your parameter file")
