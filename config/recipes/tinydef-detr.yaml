# `--start mobile-yolo` gives it its backbone.
base: mobile-yolo.yaml
shares: {rendered: 0, rendered-close: 0}
architecture: tinydef-detr
options: {}
crops_per_step: 16
learning_rate: 0.0015
backbone_learning_rate: 0.0005
