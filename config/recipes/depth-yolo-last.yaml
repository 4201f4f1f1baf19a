# The last stage of the shipped depth-yolo: every real set, and the whole backbone learning.
base: inspection.yaml
shares: {insulators: 1.3, glass: 0.2, helmets: 0.1, rendered: 0}
architecture: depth-yolo
options: {}
depth_model: depth-lite
crops_per_step: 16
learning_rate: 0.0015
backbone_learning_rate: 0.0006
