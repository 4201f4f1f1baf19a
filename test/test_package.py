"""The package's files agree with its code."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import cv2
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
from support import ROOT, spot_image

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
    for node in launch.findall(".//node[@pkg='defect_perception']"):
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


@pytest.fixture
def checkout(tmp_path):
    """A copy of the tracked files, so that no build touches this one, or leans on it."""
    listed = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in filter(lambda name: (ROOT / name).exists(), listed.splitlines()):
        (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "checkout" / name)
    return tmp_path / "checkout"


def inspects_with_its_own_files(prelude, tmp_path):
    cv2.imwrite(str(tmp_path / "a.jpg"), spot_image())
    code = "from defect_perception.resources import *; print(share_folder())"
    python = f'"{sys.executable}"'
    script = (
        f'{prelude} && {python} -m defect_perception inspect a.jpg --out o && {python} -c "{code}"'
    )
    result = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    share = Path(result.stdout.splitlines()[-1])
    assert share.is_relative_to(tmp_path) and (tmp_path / "o/report.html").is_file()
    assert (share / "launch/onboard.launch.xml").is_file() and (
        share / "config/fastdds.xml"
    ).is_file()


@pytest.mark.parametrize("options", [[], ["--symlink-install"]])
@pytest.mark.slow
def test_colcon_builds_a_package_that_inspects(checkout, tmp_path, options):
    command = ["colcon", "build", "--paths", checkout, *options]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
    prefix = tmp_path / "install/defect_perception"
    assert (prefix / "lib/defect_perception/perception").stat().st_mode & 0o100
    assert (prefix / "share/ament_index/resource_index/packages/defect_perception").is_file()
    assert (prefix / "share/defect_perception/launch/onboard.launch.xml").is_file()
    inspects_with_its_own_files(". install/setup.sh", tmp_path)


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.slow
def test_pip_installs_a_package_that_inspects(checkout, tmp_path, origin):
    pip, only_it = (
        [sys.executable, "-m", "pip", "-q"],
        ["--no-deps", "--no-build-isolation", "--no-index"],
    )
    if origin == "git":
        who = "-c user.name=test -c user.email=test@example.org -c core.hooksPath=/dev/null"
        subprocess.run(
            f"git init -q && git add . && git {who} commit -qm a",
            shell=True,
            cwd=checkout,
            check=True,
        )
        source = f"git+file://{checkout}"
    else:
        subprocess.run([*pip, "wheel", *only_it, checkout, "-w", tmp_path], check=True)
        (source,) = tmp_path.glob("*.whl")
    subprocess.run(
        [*pip, "install", *only_it, "--ignore-installed", "--prefix", tmp_path / "prefix", source],
        check=True,
    )
    shutil.rmtree(checkout)
    (site,) = (path.parent for path in tmp_path.glob("prefix/**/defect_perception-*-info"))
    inspects_with_its_own_files(f"export PYTHONPATH={site}", tmp_path)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit():
    command = ["systemd-analyze", "verify", ROOT / "config/systemd/defect-perception.service"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "defect-perception" not in result.stderr


@pytest.mark.parametrize(
    "given",
    [["bird_nest=serious", "rust=minor"], ["Bird Nest = serious, rust=minor"]],
)
def test_severities_add_to_the_defaults_however_they_are_typed(given):
    levels = map(NodeSettings(severities=given).severity_of, ("bird_nest", "rust", "no_helmet"))
    assert list(levels) == ["serious", "minor", "critical"]


@pytest.mark.parametrize("node", ["perception", "mavlink"])
def test_the_launch_file_gives_a_node_no_url_or_ground_station_unasked(node):
    launch = ElementTree.parse(ROOT / "launch/onboard.launch.xml")
    defaults = {each.get("name"): each.get("default") for each in launch.findall("arg")}
    assert defaults["url"] == defaults["ground_station"] == ""
    for each in launch.iterfind(f".//node[@exec='{node}']"):
        assert each.find("env[@name='ROS_STATIC_PEERS']") is not None
        assert each.find("param[@name='url']") is None or each.get("if") == "$(var has_url)"


@pytest.mark.parametrize("is_general_first", [True, False])
def test_a_parameter_file_that_the_node_could_read_in_two_ways_is_refused(
    tmp_path, is_general_first
):
    sections = [
        ("/**", {"gps_error_m": 2.0, "zoom": "off"}),
        ("/**/perception", {"gps_error_m": 3.0}),
    ]
    content = {
        name: {"ros__parameters": x} for name, x in sections[:: 1 if is_general_first else -1]
    }
    (file := tmp_path / "parameters.yaml").write_text(yaml.dump(content, sort_keys=False))
    if is_general_first:
        assert read_parameter_file(file) == {"gps_error_m": 3.0, "zoom": "off"}
    else:
        with pytest.raises(SettingError, match=r"gps_error_m.*move /\*\* to the top"):
            read_parameter_file(file)
