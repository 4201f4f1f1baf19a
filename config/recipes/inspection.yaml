# Every set, at the scales of whole frames and of close looks. Folders are relative to `train --data`.
architecture: mobile-yolo
options: {detail: true}
labels: [insulator, broken_insulator, flashover, bird_nest, foreign_object]
components: [insulator]
limits: >-
  It has learned from about 800 real photos of lines: chipped and scorched porcelain in close-up,
  about 25 missing discs, and nests, kites and balloons. It has seen no real flashover on glass, no
  real damage to a composite insulator, and hardly any pin or post insulator. It does not look for
  corrosion, cracks, loose clamps, dampers, broken strands, tie wires, vegetation or pole damage.
  A line without alerts is not proven sound.
mix: 0.25
paste: 0.15
learning_rate: 0.0025
backbone_learning_rate: 0.001
weight_decay: 0.1
seed: 2

sets:
  - folder: insulators
    labels: {insulator: insulator, broken: broken_insulator, pollution-flashover: flashover}
    absent: [bird_nest, foreign_object]
    lends_defects: true
    zoom: [0.65, 2.3]
    share: 1.0
    credit: >-
      Zheng, Wu, Zhang, Wang and Xu, Sensors 22(22) 8801, 2022; doi:10.6084/m9.figshare.21200986
    licence: CC BY 4.0

  - folder: towers
    labels: {insulator: insulator}
    absent: [broken_insulator, flashover, bird_nest, foreign_object]  # Every string is sound.
    zoom: [0.5, 2.8]
    share: 0.17
    credit: &cplid >-
      CPLID: Tao et al., IEEE TSMC: Systems, 2018; github.com/InsulatorData/InsulatorDataSet
    licence: none stated

  - folder: pasted-defects
    labels: {insulator: insulator, defect: broken_insulator}
    share: 0.04
    scored: false  # Strings pasted over backgrounds.
    credit: *cplid
    licence: none stated

  # The photos of glass-unlabelled, with the files of glass-labels/ beside them.
  - folder: glass
    labels: {insulator: insulator, missing_disc: broken_insulator, nest: bird_nest}
    absent: [flashover, foreign_object]
    zoom: [0.4, 2.2]
    share: 0.3
    credit: github.com/Emp-8/DVDI, model-labelled by this project
    licence: none stated

  - folder: foreign-objects
    labels: {nest: bird_nest, kite: foreign_object, balloon: foreign_object}
    zoom: [0.45, 1.6]
    share: 0.35
    credit: github.com/Changping-Li/FOTL_Drone
    licence: none stated

  # A worker is no foreign object.
  - folder: helmets
    labels: {}
    background: [person, hard_hat, no_hard_hat, no_head_wear]
    absent: [insulator, broken_insulator, flashover, bird_nest, foreign_object]
    zoom: [0.3, 1.3]
    share: 0.07
    credit: Roboflow Universe, iaespecializacion/hard_hat_detection-3onnc, version 2
    licence: CC BY 4.0

  # Made by `defect-perception simulate --photos 1260 --out DATA/rendered`.
  - folder: rendered
    labels:
      insulator: insulator
      broken_insulator: broken_insulator
      flashover: flashover
      bird_nest: bird_nest
      foreign_object: foreign_object
    zoom: [0.6, 3.6]
    share: 0.35
    scored: false
    credit: Rendered by this project's simulator
    licence: Apache-2.0
