"""Generates the standard messages that the ROS wheels lack, into the running environment."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy

DEFINITIONS = Path(__file__).parent / "ros_messages"
MANIFEST = """<package format="3">
  <name>{name}</name>
  <version>0.0.0</version>
  <description>The messages of {name} that defect_perception uses.</description>
  <maintainer email="maintainers@example.org">The defect_perception maintainers</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
"""


def repair_header_paths() -> None:
    """The wheels' CMake files name the headers of the machine that built them."""

    def local(match: re.Match[str]) -> str:
        return numpy.get_include() if "numpy" in match[0] else sysconfig.get_path("include")

    for path in Path(sys.prefix, "share").glob("*/cmake/*.cmake"):
        text, count = re.subn(r'/opt/python/[^;"\s]*include[^;"\s]*', local, path.read_text())
        if count:
            path.write_text(text)


def build(name: str) -> None:
    environment = os.environ | {
        "AMENT_PREFIX_PATH": sys.prefix,
        "CMAKE_PREFIX_PATH": sys.prefix,
        "PATH": f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}",
    }
    with tempfile.TemporaryDirectory() as scratch:
        source, binaries = Path(scratch, name), Path(scratch, "build")
        shutil.copytree(DEFINITIONS / name, source)
        shutil.copy(DEFINITIONS / "CMakeLists.txt", source)
        (source / "package.xml").write_text(MANIFEST.format(name=name))
        options = [
            f"-DPACKAGE={name}",
            f"-DPython3_EXECUTABLE={sys.executable}",
            f"-DCMAKE_INSTALL_PREFIX={sys.prefix}",
            "-DCMAKE_BUILD_TYPE=Release",
            "-DBUILD_TESTING=OFF",
        ]
        for command in (
            ["cmake", "-S", source, "-B", binaries, *options],
            ["cmake", "--build", binaries, "--target", "install", "-j", str(os.cpu_count())],
        ):
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{done.stdout}{done.stderr}\ncould not generate {name}")


if __name__ == "__main__":
    repair_header_paths()
    for folder in sorted(DEFINITIONS.glob("*/msg")):
        print(f"generating {folder.parent.name}", flush=True)
        build(folder.parent.name)
