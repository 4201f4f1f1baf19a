# How the shipped small-target is trained. The folder is relative to `train --data`.
architecture: small-target
labels: [person, helmet, no_helmet]
components: [person, helmet]
crew: [person, helmet, no_helmet]
limits: >-
  It has learned from 332 photos taken on the ground, and none from the air. It tells a hard hat
  from a bare head or another hat, and knows no other safety gear. It identifies nobody.
upright: true
zoom: [0.55, 1.5]
on_a_defect: 0.4
stretch: 1.6  # Its photos were squeezed into squares.
mix: 0.6
recolour: 0.25
crop_size: 256
crops_per_step: 16
learning_rate: 0.0025
backbone_learning_rate: 0.0005
weight_decay: 0.1
frozen_stages: 1

sets:
  - folder: helmets
    labels: {person: person, hard_hat: helmet, no_hard_hat: no_helmet, no_head_wear: no_helmet}
    credit: Roboflow Universe, iaespecializacion/hard_hat_detection-3onnc, version 2
    licence: CC BY 4.0
