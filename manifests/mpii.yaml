# The paper's recipe for translating cameras: sliding windows over MPII Human Pose's videos.
# Unpack MPII's video archives into footage/mpii beside this file; each folder of frames is one source.
#   dynacam build manifests/mpii.yaml --out data/translating --dry-run
# Only a fixed camera gives windows. Clips of the others have `estimated` in the index's `cameras` column.
recipe: paper # `world` gives better labels, sooner
models: auto  # YOLOX and ViTPose, as in the paper, where the hub gives them
clips: 1
frames: 100   # or all that a source has

shutter_deg: 0 # the paper adds no blur
sources:
  - path: footage/mpii
    projection: flat
    moves: [follow, drift, return, shake]
    licence: MPII's terms; the videos belong to their uploaders
    credit: Andriluka, Pishchulin, Gehler and Schiele, CVPR 2014
