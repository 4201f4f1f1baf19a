# The first stage of the shipped tinydef-detr, with `--start mobile-yolo` for its backbone.
base: depth-yolo.yaml
architecture: tinydef-detr
depth_model: ""
learning_rate: 0.0015
