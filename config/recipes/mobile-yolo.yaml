# How the shipped mobile-yolo is trained. Each folder is relative to `train --data`.
architecture: mobile-yolo
labels: [insulator, broken_insulator, flashover, bird_nest, foreign_object]
components: [insulator]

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
