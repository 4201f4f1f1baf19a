# The last of its early stages: gentler, and mostly on real strings.
base: mobile-yolo.yaml
shares: {insulators: 1.1, rendered: 0.35}
learning_rate: 0.0012
backbone_learning_rate: 0.0005
seed: 1
