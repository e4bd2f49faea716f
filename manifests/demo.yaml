# What `dynacam demo` builds. The demo copies this file into its output folder and puts the footage beside it.
models: portable
clips: 2
frames: 100
size: [960, 540]

sources:
  # A static clip from Sports2D (BSD-3-Clause). Its lens is not published; 60° is assumed.
  - path: footage/sports2d.mp4
    fov_deg: 60
    moves: [follow, track]
    split: train

  # Not a real 360° recording: the same clip, placed on a sphere across the seam.
  - path: footage/sports2d-on-sphere.mp4
    moves: [handover, shake]
    split: train

  # Rendered by the demo, so its exact labels are known. The build is told nothing about it.
  - path: footage/synthetic-panorama.mp4
    moves: [follow, pan_past]
    split: train

  # Also rendered by the demo, from a camera that walks forward. The shot itself becomes the clip.
  - path: footage/synthetic-walk.mp4
    split: train
