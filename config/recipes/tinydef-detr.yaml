# How the shipped tinydef-detr is trained, with `--start mobile-yolo` for its backbone.
base: depth-yolo.yaml
architecture: tinydef-detr
depth_model: ""
learning_rate: 0.0015
