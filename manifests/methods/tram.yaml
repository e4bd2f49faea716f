# TRAM, from github.com/yufu-wang/tram. It needs CUDA; its importer needs --smpl with SMPL.
# Set the environment and folder to where you installed it.
name: tram-official
run:
  folder: ~/tram
  commands:
    - [conda, run, -n, tram, python, scripts/estimate_camera.py, --video, "{video}"]
    - [conda, run, -n, tram, python, scripts/estimate_humans.py, --video, "{video}"]
  results: "results/{name}"
  importer: tram
  time_limit_s: 1800
