# The early stages of the shipped mobile-yolo. Each folder is relative to `train --data`.
architecture: mobile-yolo
labels: [insulator, broken_insulator, flashover, bird_nest, foreign_object]
components: [insulator]
limits: >-
  It has learned from a few hundred real photos, mostly close-ups of porcelain strings, and has seen
  glass only in renderings. It does not look for corrosion, loose clamps, tie wires or pole damage.
  A line without alerts is not proven sound.

sets:
  - folder: insulators
    labels: {insulator: insulator, broken: broken_insulator, pollution-flashover: flashover}
    share: 0.62
    credit: >-
      Zheng, Wu, Zhang, Wang and Xu, Sensors 22(22) 8801, 2022; doi:10.6084/m9.figshare.21200986
    licence: CC BY 4.0

  - folder: towers
    labels: {insulator: insulator}
    absent: [broken_insulator, flashover]  # Every string is known to be sound.
    share: 0.14
    credit: &cplid >-
      CPLID: Tao et al., IEEE TSMC: Systems, 2018; github.com/InsulatorData/InsulatorDataSet
    licence: none stated

  - folder: pasted-defects
    labels: {insulator: insulator, defect: broken_insulator}
    share: 0.06
    scored: false  # Strings pasted over backgrounds.
    credit: *cplid
    licence: none stated

  - folder: foreign-objects
    labels: {nest: bird_nest, kite: foreign_object, balloon: foreign_object}
    share: 0.18
    credit: github.com/Changping-Li/FOTL_Drone
    licence: none stated

  # Made by `defect-perception simulate --photos 1260 --out DATA/rendered`.
  - folder: rendered
    labels:
      insulator: insulator
      broken_insulator: broken_insulator
      flashover: flashover
      bird_nest: bird_nest
      foreign_object: foreign_object
    share: 0.5
    scored: false
    credit: Rendered by this project's simulator
    licence: Apache-2.0
