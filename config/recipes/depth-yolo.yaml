# The first stage of the shipped depth-yolo, with `--start mobile-yolo` for its colour branch.
base: mobile-yolo.yaml
shares: {insulators: 1.0, rendered: 0}
architecture: depth-yolo
depth_model: depth-lite
limits: >-
  It has learned from a few hundred real photos, mostly close-ups of porcelain strings, and none of
  glass. It does not look for corrosion, loose clamps, tie wires or pole damage. A line without
  alerts is not proven sound.
crops_per_step: 16
mix: 0.3
backbone_learning_rate: 0.0005
frozen_stages: 1
