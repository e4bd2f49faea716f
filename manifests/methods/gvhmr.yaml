# GVHMR, from github.com/zju3dv/GVHMR. It needs CUDA and follows one person; its importer needs --smpl with SMPL-X.
# Set the environment and folder to where you installed it.
name: gvhmr-official
run:
  folder: ~/GVHMR
  commands:
    - [conda, run, -n, gvhmr, python, tools/demo/demo.py, --video, "{video}", --output_root, "{out}"]
  importer: gvhmr
  time_limit_s: 1800
