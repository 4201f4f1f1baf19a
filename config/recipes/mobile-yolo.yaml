# The default detector. Each folder is relative to `train --data`, with the files of labels/ added.
architecture: mobile-yolo
options: {detail: true}
labels: [insulator, broken_insulator, flashover, bird_nest, foreign_object]
components: [insulator]
limits: >-
  It has learned from about 1,100 real photos of lines: glass strings on towers, chipped and
  scorched porcelain in close-up, pin and disc insulators on poles, and nests, kites and balloons.
  It has seen no real flashover on glass and no real damage to a composite insulator. It does not
  look for corrosion, cracks, loose clamps, dampers, broken strands, tie wires, vegetation or pole
  damage. A line without alerts is not proven sound.
far: 0.2
mix: 0.25
paste: 0.25
paint: 0.55
stretch: 1.4
recolour: 0.15
on_a_defect: 0.75
learning_rate: 0.0018
backbone_learning_rate: 0.0007
weight_decay: 0.1
seed: 7

sets:
  - folder: insulators
    labels: {insulator: insulator, broken: broken_insulator, pollution-flashover: flashover}
    absent: [bird_nest, foreign_object]
    lends_defects: true
    zoom: [0.8, 3.0]
    share: 1.1
    credit: >-
      Zheng, Wu, Zhang, Wang and Xu, Sensors 22(22) 8801, 2022; doi:10.6084/m9.figshare.21200986
    licence: CC BY 4.0

  - folder: towers
    labels: {insulator: insulator}
    absent: [broken_insulator, flashover, bird_nest, foreign_object]  # Every string is sound.
    zoom: [0.5, 3.4]
    share: 0.22
    credit: &cplid >-
      CPLID: Tao et al., IEEE TSMC: Systems, 2018; github.com/InsulatorData/InsulatorDataSet
    licence: none stated

  - folder: pasted-defects
    labels: {insulator: insulator, defect: broken_insulator}
    share: 0.03
    scored: false  # Strings pasted over backgrounds.
    credit: *cplid
    licence: none stated

  - folder: glass-unlabelled
    labels: &glass {insulator: insulator, missing_disc: broken_insulator, nest: bird_nest}
    strings: strings.json
    absent: [flashover, foreign_object]
    zoom: [0.3, 2.6]
    share: 0.35
    credit: github.com/Emp-8/DVDI, model-labelled by this project
    licence: none stated

  - folder: glass-towers
    labels: *glass
    strings: strings.json
    absent: [flashover, foreign_object]
    zoom: [0.4, 2.8]
    share: 0.35
    credit: github.com/oroiteS/image_detection, model-labelled by this project
    licence: none stated

  - folder: poles
    labels:
      insulator_pin: insulator
      insulator_disc: insulator
      defect_pin: broken_insulator
      defect_disc: broken_insulator
    also: {defect_pin: insulator, defect_disc: insulator}
    absent: [flashover, bird_nest, foreign_object]
    zoom: [0.6, 2.6]
    share: 0.7
    credit: github.com/DzhiWang/defect_insulator_imple
    licence: none stated

  # A creeper is no nest.
  - folder: overgrown-poles
    labels: {}
    absent: [insulator, broken_insulator, flashover, bird_nest, foreign_object]
    zoom: [0.7, 3.0]
    share: 0.35
    credit: github.com/PrathamPShetty/eletric-pole-detection
    licence: none stated

  - folder: foreign-objects
    labels: {nest: bird_nest, kite: foreign_object, balloon: foreign_object}
    zoom: [0.45, 1.6]
    share: 0.62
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

  # Made by `defect-perception simulate --photos 540 --out DATA/rendered`.
  - &rendered
    folder: rendered
    labels:
      insulator: insulator
      broken_insulator: broken_insulator
      flashover: flashover
      bird_nest: bird_nest
      foreign_object: foreign_object
    zoom: [0.6, 3.6]
    share: 0.45
    scored: false
    credit: Rendered by this project's simulator
    licence: Apache-2.0

  # Made by `defect-perception simulate --photos 225 --zoom 3 --seed 1 --out DATA/rendered-close`.
  - <<: *rendered
    folder: rendered-close
    zoom: [0.6, 1.6]
    share: 0.14
