# The last stage of the shipped model. It knows the defects of `insulators` by heart by now, so it
# gets more pasted and mixed ones, and at the scale of a close look.
base: inspection.yaml
shares: {foreign-objects: 0.48, rendered: 0.38, helmets: 0.06}
zooms:
  insulators: [0.8, 3.0]
  towers: [0.5, 3.4]
  pasted-defects: [0.65, 2.6]
  glass: [0.45, 3.4]
far: 0.2
mix: 0.33
paste: 0.33
stretch: 1.4
recolour: 0.2
learning_rate: 0.0016
backbone_learning_rate: 0.0006
seed: 5

more_sets:
  # Made by `defect-perception simulate --photos 315 --zoom 3 --seed 1 --out DATA/rendered-close`.
  - folder: rendered-close
    labels:
      insulator: insulator
      broken_insulator: broken_insulator
      flashover: flashover
      bird_nest: bird_nest
      foreign_object: foreign_object
    zoom: [0.6, 1.6]
    share: 0.14
    scored: false
    credit: Rendered by this project's simulator
    licence: Apache-2.0
