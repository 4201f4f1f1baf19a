"""The package's files agree with its code."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml

from defect_perception.errors import SettingError
from defect_perception.settings import (
    InspectSettings,
    MavlinkSettings,
    NodeSettings,
    parse_settings,
    read_parameter_file,
)
from support import ROOT

PARAMETERS = ROOT / "config/parameters.yaml"


def test_the_parameter_file_holds_every_default():
    assert read_parameter_file(PARAMETERS) == NodeSettings().model_dump(mode="json")
    ours = yaml.safe_load(PARAMETERS.read_text())["/**/mavlink"]["ros__parameters"]
    assert ours == MavlinkSettings().model_dump(exclude={"url", "beside_mavros"})


def test_the_manuals_table_is_the_generated_one():
    table = subprocess.run(
        [sys.executable, ROOT / "tools/settings_table.py"], capture_output=True, text=True
    )
    assert table.stdout == (ROOT / "docs/settings.md").read_text()
    assert all(f"`{name}`" in table.stdout for name in InspectSettings.model_fields)


@pytest.mark.parametrize(
    "values",
    [{"threads": True}, {"time_offset_s": float("nan")}, {"severities": ["flashover=bad"]}],
)
def test_a_bad_value_names_its_parameter(values):
    with pytest.raises(SettingError, match=next(iter(values))):
        parse_settings(NodeSettings, values)


@pytest.mark.parametrize("path", sorted((ROOT / "launch").iterdir()), ids=lambda path: path.name)
def test_a_launch_file_names_only_what_exists(path):
    launch, text = ElementTree.parse(path), path.read_text()
    declared = {entry.get("name") for tag in ("arg", "let") for entry in launch.findall(tag)}
    assert set(re.findall(r"\$\(var (\w+)\)", text)) <= declared
    for file in re.findall(r"find-pkg-share defect_perception\)/([\w./]+)", text):
        assert (ROOT / file).is_file()
    for node in launch.findall("node[@pkg='defect_perception']"):
        assert (ROOT / "scripts" / node.get("exec")).is_file()


def test_rviz_needs_no_plugin():
    classes = re.findall(r"Class: (\w+)/", (ROOT / "config/ground_station.rviz").read_text())
    assert set(classes) == {"rviz_common", "rviz_default_plugins"}


def test_the_aircraft_needs_no_torch_and_inspect_no_ros():
    for module, unwanted in (
        ("nodes.perception", "torch"),
        ("cli.main", "rclpy"),
        ("cli.main", "torch"),
    ):
        code = f"import sys, defect_perception.{module}; sys.exit('{unwanted}' in sys.modules)"
        assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_colcon_builds_a_package_that_finds_its_model(tmp_path):
    command = ["colcon", "--log-base", tmp_path / "log", "build", "--paths", ROOT]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
    prefix = tmp_path / "install/defect_perception"
    assert (prefix / "lib/defect_perception/perception").stat().st_mode & 0o100
    assert (prefix / "share/ament_index/resource_index/packages/defect_perception").is_file()
    assert list(prefix.rglob("templates/report.html"))
    code = "from defect_perception.inference.model_store import *; print(shipped_models())"
    script = f'. install/setup.sh && "{sys.executable}" -c "{code}"'
    found = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert f"{prefix}/share/defect_perception/models/mobile-yolo" in found.stdout
