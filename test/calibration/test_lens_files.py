"""The calibration files of OpenCV and Kalibr."""

import cv2
import numpy as np
import pytest

from defect_perception.calibration.lens_file import read_calibration
from defect_perception.errors import InputError

MATRIX = np.array([[500.0, 0, 320], [0, 501, 240], [0, 0, 1]])
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [500.0, 501.0, 320.0, 240.0]
  distortion_model: radtan
  distortion_coeffs: [-0.2, 0.1, 0.0, 0.0]
  resolution: [640, 480]
"""


def opencv_text(suffix, **fields):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in fields.items():
        storage.write(name, value)
    return storage.releaseAndGetString()


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize(("count", "is_fisheye"), [(5, 0), (8, 0), (4, 1)])
def test_opencvs_files_are_read(tmp_path, suffix, count, is_fisheye):
    distortion = np.linspace(-0.2, 0.1, count)[:, None]
    size = {"image_width": 640, "image_height": 480, "fisheye_model": is_fisheye}
    text = opencv_text(suffix, **size, cameraMatrix=MATRIX, dist_coeffs=distortion)
    (path := tmp_path / f"a{suffix}").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    camera = read_calibration(path)
    assert (camera.size, camera.fisheye) == ((640, 480), is_fisheye)
    assert np.allclose(camera.matrix, MATRIX) and np.allclose(camera.distortion, distortion.ravel())


@pytest.mark.parametrize("model", ["radtan", "equidistant"])
def test_kalibrs_chain_is_read(tmp_path, model):
    (path := tmp_path / "camchain.yaml").write_text(KALIBR.replace("radtan", model))
    camera = read_calibration(path)
    assert (camera.size, camera.fisheye) == ((640, 480), model == "equidistant")
    assert np.allclose(camera.matrix, MATRIX) and camera.distortion[0] == -0.2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (KALIBR + KALIBR.replace("cam0", "cam1"), "several cameras"),
        (KALIBR.replace("pinhole", "omni"), "must be pinhole"),
        (KALIBR.replace("640, 480", "2560, 1920"), "has its centre at 320, 240"),
        (opencv_text(".yml", K=MATRIX, D=np.zeros((1, 5))), "lacks 'image_width'"),
        ("%YAML:1.0\na: [1, ", "OpenCV cannot read it"),
        ("%YAML:1.0\na: " + "[" * 50_000, "over 500 lists"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, text, cause):
    (path := tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_calibration(path)
