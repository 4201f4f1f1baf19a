from pathlib import Path

from setuptools import find_packages, setup

NAME = "defect_perception"
# JetPack brings its own OpenCV, which a wheel would hide, and a NumPy that may be too old for
# ONNX Runtime, which TensorRT replaces there anyway.
NOT_ON_A_JETSON = '"tegra" not in platform_release'


def shared(*patterns):
    files = sorted(path for pattern in patterns for path in Path().glob(pattern))
    return [(f"share/{NAME}/{path.parent}".removesuffix("/."), [str(path)]) for path in files]


setup(
    name=NAME,
    version="0.4.0",
    description="Power-line inspection from a drone: detections and geotagged alerts.",
    license="Apache-2.0",
    python_requires=">=3.10",
    package_dir={"": "src"},
    packages=find_packages("src"),
    package_data={NAME: ["py.typed", "reports/templates/*", "review/templates/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"lib/{NAME}", [str(path) for path in Path("scripts").iterdir()]),
        *shared("package.xml", "launch/*", "config/**/*.*", "models/*/*"),
    ],
    install_requires=[
        "jinja2>=3",
        "mcap>=1.2.1",
        "numpy>=1.21",
        "onnx>=1.16",
        f"onnxruntime>=1.18; {NOT_ON_A_JETSON}",
        f"opencv-python-headless>=4.5.4; {NOT_ON_A_JETSON}",
        "pillow>=11",
        "psutil>=5.9",
        "pydantic>=2.7",
        "pymap3d>=3.1",
        "pymavlink>=2.4.41",
        "pyogrio>=0.10",
        "pyproj>=3.6",
        "pyserial>=3.5",
        "python-calamine>=0.3.1",
        "pyyaml>=5.4",
        "rich>=13",
        "rosbags>=0.11",
        "scipy>=1.8",
        "shapely>=2",
        "threadpoolctl>=3.1",
        "typer>=0.16",
        "zstandard>=0.19",
    ],
    extras_require={
        # PyAV's wheel bundles x264 and x265, which are GPL, and pyulog needs NumPy 1.25.
        "ground": ["av>=15", "pyulog>=1.1"],
        "simulation": ["embreex>=2.17", "panda3d>=1.10.14"],
        "training": [
            "faster-coco-eval>=1.6",
            "matplotlib>=3.7",
            "onnxscript>=0.5",
            "safetensors>=0.4",
            "timm>=1.0.15",
            "torch>=2.9",
            "torchvision>=0.24",
            "transformers>=5",
        ],
    },
    entry_points={"console_scripts": ["defect-perception = defect_perception.__main__:main"]},
)
