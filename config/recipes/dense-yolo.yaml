# The teacher. DenseNet costs some 30 times the student's backbone, so its first stage stays fixed.
base: mobile-yolo.yaml
shares: {rendered: 0, rendered-close: 0}
architecture: dense-yolo
options: {}
crops_per_step: 12
learning_rate: 0.002
backbone_learning_rate: 0.00025
frozen_stages: 1
