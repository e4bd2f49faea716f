# TRACE, from simple_romp in github.com/Arthur151/ROMP. It needs CUDA.
# Set the environment to where you installed it.
name: trace-official
run:
  commands:
    - [conda, run, -n, romp, trace2, -i, "{frames}", --subject_num, "{subjects}", --save_path, "{out}"]
  importer: trace
  time_limit_s: 1800
