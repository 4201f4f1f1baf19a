# The reader of strings. A set's `strings` says where each runs; one without it gives backgrounds.
architecture: disc-reader
limits: >-
  It has learned from about 150 real missing discs, nearly all of glass, and from painted ones. Its
  chips and flashovers are of porcelain alone. It cannot read a string that is seen nearly end on,
  or a row that is behind another.
optimizer: muon
learning_rate: 0.004
backbone_learning_rate: 0.004
weight_decay: 0.08
paint: 0.4
seed: 2

sets:
  - folder: glass-towers
    labels: &glass {insulator: insulator, missing_disc: missing}
    background: [nest]
    strings: strings.json
    absent: [chipped, flashed]
    share: 1.0
    credit: github.com/oroiteS/image_detection, model-labelled by this project
    licence: none stated

  - folder: glass-unlabelled
    labels: *glass
    background: [nest]
    strings: strings.json
    absent: [chipped, flashed]
    share: 0.8
    credit: github.com/Emp-8/DVDI, model-labelled by this project
    licence: none stated

  - folder: strings
    labels: {missing_disc: missing}
    strings: strings.json
    cut_out: true
    absent: [chipped, flashed]
    share: 0.5
    credit: github.com/hhongker/zibaojueyuanzijiance
    licence: none stated

  - folder: insulators
    labels: {insulator: insulator, broken: chipped, pollution-flashover: flashed}
    strings: strings.json
    absent: [missing]
    share: 1.3
    credit: >-
      Zheng, Wu, Zhang, Wang and Xu, Sensors 22(22) 8801, 2022; doi:10.6084/m9.figshare.21200986
    licence: CC BY 4.0

  - folder: towers
    labels: {insulator: insulator}
    strings: strings.json
    absent: [missing, chipped, flashed]
    share: 0.7
    credit: >-
      CPLID: Tao et al., IEEE TSMC: Systems, 2018; github.com/InsulatorData/InsulatorDataSet
    licence: none stated

  - folder: overgrown-poles
    labels: {}
    share: 0.3
    credit: github.com/PrathamPShetty/eletric-pole-detection
    licence: none stated

  - folder: poles
    labels: {insulator_pin: no_string, insulator_disc: no_string}
    background: [defect_pin, defect_disc]
    share: 0.9
    credit: github.com/DzhiWang/defect_insulator_imple
    licence: none stated

  # As for mobile-yolo.yaml. Their strings.json has the state of every disc.
  - &rendered
    folder: rendered
    labels: {insulator: insulator}
    background: [broken_insulator, flashover, bird_nest, foreign_object]
    strings: strings.json
    absent: [missing, chipped, flashed]
    share: 0.2
    scored: false
    credit: Rendered by this project's simulator
    licence: Apache-2.0

  - <<: *rendered
    folder: rendered-close
    share: 0.3
