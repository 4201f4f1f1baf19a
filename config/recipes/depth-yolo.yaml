# `--start mobile-yolo` gives it its colour branch.
base: mobile-yolo.yaml
shares: {rendered: 0, rendered-close: 0}
architecture: depth-yolo
options: {}
depth_model: depth-lite
paint: 0  # A painted string would have the depth of its background.
crops_per_step: 16
learning_rate: 0.0015
backbone_learning_rate: 0.0006
