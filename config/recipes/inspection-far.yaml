# Gentler, and with more far hardware, for the search of zoom.
base: inspection.yaml
shares: {rendered: 0.45}
far: 0.22
learning_rate: 0.0017
backbone_learning_rate: 0.0007
seed: 3
