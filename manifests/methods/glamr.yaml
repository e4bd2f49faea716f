# GLAMR, from github.com/NVlabs/GLAMR.
# Set the environment and folder to where you installed it.
name: glamr-official
run:
  folder: ~/GLAMR
  commands:
    - [conda, run, -n, glamr, python, global_recon/run_demo.py, --cfg, glamr_dynamic_multi, --multi, --video_path, "{video}", --out_dir, "{out}"]
  results: "{out}/grecon"
  importer: glamr
  time_limit_s: 1800
