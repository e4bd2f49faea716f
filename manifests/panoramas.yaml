# The paper's recipe for rotating cameras: views that follow someone through a panoramic video.
# Put equirectangular videos into footage/panoramas beside this file.
#   dynacam build manifests/panoramas.yaml --out data/rotating --dry-run
# The paper designed its paths by hand. These are planned; designed.yaml shows the other way.
recipe: paper # `world` gives better labels, sooner
models: auto  # YOLOX and ViTPose, as in the paper, where the hub gives them
clips: 2
frames: 100
size: [1280, 720]

shutter_deg: 0 # the paper adds no blur
sources:
  - path: footage/panoramas
    projection: equirectangular
    moves: [follow, zoom]
    # licence: state the footage's terms here before you release
