# The paper's size and settings, for a GPU. Its authors trained for 200,000 steps.
base: tinydef-detr.yaml
options: {scale: r18}
one_to_many: false
mix: 0
paste: 0
paint: 0
input_height: 640
crop_size: 640
crops_per_step: 4
learning_rate: 0.0001
backbone_learning_rate: 0.0001
weight_decay: 0.0001
warm_up_steps: 2000
final_rate: 1.0
frozen_stages: 0
