# DPVO, from github.com/princeton-vl/DPVO. It needs CUDA, and gives cameras only.
# Set the environment and folder to where you installed it.
name: dpvo-official
run:
  folder: ~/DPVO
  commands:
    - [conda, run, -n, dpvo, python, demo.py, --imagedir, "{frames}", --calib, "{calibration}", --stride, "1", --name, "{name}", --save_trajectory]
  results: "saved_trajectories/{name}.txt"
  importer: dpvo
  stride: 1
  time_limit_s: 1800
