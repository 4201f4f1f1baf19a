# How the shipped depth-lite is trained: a short run with `--start mobile-yolo` for its backbone,
# and then a longer one with that run as both `--start` and `--teacher`.
architecture: depth-lite
limits: >-
  It is not distilled from Depth Anything. It has learned from the simulator's exact depth, and was
  carried over to real photos by pasted hardware, self-training, and the rule that a labelled box
  holds something near. It parts strings and most lattice from the ground. It loses some pale
  towers, and takes some bushes, shadows and tree lines for hardware. It knows little of the shape
  of the ground, of buildings or of people, and has not been checked against real depth.
exact: rendered

sets:
  - folder: rendered
    labels:
      insulator: insulator
      broken_insulator: broken_insulator
      flashover: flashover
      bird_nest: bird_nest
      foreign_object: foreign_object
    scored: false
    credit: Rendered by this project's simulator
    licence: Apache-2.0

  - folder: towers
    labels: {insulator: insulator}
    share: 0.55
    credit: >-
      CPLID: Tao et al., IEEE TSMC: Systems, 2018; github.com/InsulatorData/InsulatorDataSet
    licence: none stated

  - folder: insulators
    labels: {insulator: insulator, broken: broken_insulator, pollution-flashover: flashover}
    share: 0.3
    credit: >-
      Zheng, Wu, Zhang, Wang and Xu, Sensors 22(22) 8801, 2022; doi:10.6084/m9.figshare.21200986
    licence: CC BY 4.0

  - folder: foreign-objects
    labels: {nest: bird_nest, kite: foreign_object, balloon: foreign_object}
    share: 0.15
    credit: github.com/Changping-Li/FOTL_Drone
    licence: none stated
