"""Photos with the tags of a DJI aircraft."""

from PIL import Image

from support import FOCAL, pixel_of, place_of, spot_image

DEFECT = (3.0, 12.0, 20.0)


def write_dji_photo(path, eye, heading, model, gimbal_yaw, flight_yaw):
    latitude, longitude, _ = place_of(eye)
    exif = Image.Exif()
    exif[272] = model
    # 27 mm, on the 800 px diagonal of a 4:3 sensor that is 640 px wide.
    exif[0x8769] = {41989: round(FOCAL / 800 * 43.27), 36867: "2027:01:01 10:00:00"}
    exif[0x8825] = {1: "S", 2: (0, 0, -latitude * 3600), 3: "E", 4: (0, 0, longitude * 3600)}
    tags = {
        "RelativeAltitude": eye[2],
        "AbsoluteAltitude": 77,
        "GimbalPitchDegree": -20,
        "GimbalYawDegree": gimbal_yaw,
        "FlightYawDegree": flight_yaw,
    }
    xmp = " ".join(f'drone-dji:{name}="{value:+.2f}"' for name, value in tags.items())
    pixels = spot_image(pixel_of(DEFECT, eye, heading, down_deg=20))[..., ::-1]
    Image.fromarray(pixels).save(
        path, exif=exif, xmp=f"<rdf:Description {xmp}/>".encode(), quality=95
    )
