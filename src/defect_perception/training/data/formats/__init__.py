"""Labelled photos, from COCO, Pascal VOC and YOLO folders as labelling tools write them."""
