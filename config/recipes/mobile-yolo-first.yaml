# The first stage of the shipped model: real photos only.
base: mobile-yolo.yaml
shares: {rendered: 0}
