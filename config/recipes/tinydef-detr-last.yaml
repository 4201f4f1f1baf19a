# The last stage of the shipped tinydef-detr: every real set, and the whole backbone learning.
base: inspection.yaml
shares: {insulators: 1.5, glass: 0.2, rendered: 0}
architecture: tinydef-detr
options: {}
crops_per_step: 16
learning_rate: 0.0012
backbone_learning_rate: 0.0005
