"""All that the aircraft reports besides its frames."""

from defect_perception.geometry.camera import Camera
from defect_perception.geometry.lens import FieldOfView
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude, GpsTime

Telemetered = Fix | BodyAttitude | GimbalAttitude | FieldOfView | GpsTime
Reading = Telemetered | Camera
