# The student, for `--teacher` with a run of dense-yolo.yaml. The teacher's time limits the batch.
base: mobile-yolo.yaml
shares: {rendered: 0, rendered-close: 0}
crops_per_step: 12
