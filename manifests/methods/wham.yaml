# WHAM, from github.com/yohanshin/WHAM. It needs CUDA; its importer needs --smpl with SMPL.
# Set the environment and folder to where you installed it.
name: wham-official
run:
  folder: ~/WHAM
  commands:
    - [conda, run, -n, wham, python, demo.py, --video, "{video}", --calib, "{calibration}", --output_pth, "{out}", --save_pkl]
  importer: wham
  time_limit_s: 1800
