"""Alerts and a recorder, for the tests of what stores and shows them."""

import numpy as np

from defect_perception.geometry.fusion import Located
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.inspection.alert import Alert, Geotag
from defect_perception.pictures import ArrayPicture
from defect_perception.pipeline.pipeline import Pipeline
from defect_perception.records.recorder import Recorder
from defect_perception.settings import Settings
from support import place_of, spot_image

LABEL = "=1+1</td><script>window.ran = 1</script>'); DROP TABLE defects;--"
SOURCE = '@"><img src=x onerror="window.ran = 1">\x07é.jpg'


def alert(number, label="flashover", severity="serious", is_located=True, source="a.jpg"):
    position, covariance = np.array([20.0 * number, 3.0, 0.0]), np.eye(3) * 0.01 * number
    place = Geodetic(*place_of(position))
    geotag = Geotag(place, "ellipsoid", covariance, Located(position, covariance), 0.3)
    picture = ArrayPicture(spot_image((200, 100)))
    rest = (
        0.5 + number % 40 / 100,
        9,
        geotag if is_located else None,
        source,
        [190, 90, 210, 110],
        1.8e9,
    )
    return Alert("flight-7", number, label, severity, *rest, picture=picture)


def recorder_in(folder, model):
    return Recorder(folder, Pipeline(Settings(model=str(model)), print), "flight-7", "a bag")
