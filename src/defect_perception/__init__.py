"""Power-line inspection from a drone: detections and geotagged alerts."""
