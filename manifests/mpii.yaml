# The paper's recipe for translating cameras: sliding windows over MPII Human Pose's videos.
# Unpack MPII's video archives into footage/mpii beside this file; each folder of frames is one source.
#   dynacam build manifests/mpii.yaml --out data/translating --dry-run
# Sources whose camera moves are rejected, so there is no need to pick the static ones by hand.
recipe: paper # `world` gives better labels, sooner
models: auto  # YOLOX and ViTPose, as in the paper, where the hub gives them
clips: 1
frames: 100   # or all that a source has

sources:
  - path: footage/mpii
    projection: flat
    moves: [follow, drift, return, shake]
    licence: MPII's terms; the videos belong to their uploaders
    credit: Andriluka, Pishchulin, Gehler and Schiele, CVPR 2014
