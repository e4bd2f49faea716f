# Camera paths designed by hand, as the paper's were. Run `make demo` first: it provides the footage.
#   dynacam build manifests/designed.yaml --out out/designed
models: portable
size: [960, 540]

sources:
  - path: ../out/demo/footage/sports2d.mp4
    fov_deg: 60
    split: train
    paths:
      - keyframes: # a sliding window that follows the walker
          - {time_s: 2.0, x_px: 1280, y_px: 700, width_px: 960}
          - {time_s: 4.0, x_px: 820, y_px: 700, width_px: 900}
          - {time_s: 5.5, x_px: 500, y_px: 690, width_px: 960}

  - path: ../out/demo/footage/sports2d-on-sphere.mp4
    split: train
    paths:
      - keyframes: # turn across the seam, tilting down as the man jumps
          - {time_s: 2.2, yaw_deg: 172, pitch_deg: 6, fov_deg: 40}
          - {time_s: 5.0, yaw_deg: 181, pitch_deg: 5, roll_deg: 4, fov_deg: 44}
          - {time_s: 6.5, yaw_deg: 189, pitch_deg: -6, fov_deg: 36}
