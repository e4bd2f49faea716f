# BEV's bodies under DPVO's cameras, at the scale at which the people move least.
# Set the environment and folder to where you installed it.
name: bev-dpvo-official
run:
  commands:
    - [conda, run, -n, romp, bev, -m, video, -i, "{frames}", -o, "{out}", -t]
  importer: bev
  time_limit_s: 1800
camera:
  folder: ~/DPVO
  commands:
    - [conda, run, -n, dpvo, python, demo.py, --imagedir, "{frames}", --calib, "{calibration}", --stride, "1", --name, "{name}", --save_trajectory]
  results: "saved_trajectories/{name}.txt"
  importer: dpvo
  stride: 1
  time_limit_s: 1800
