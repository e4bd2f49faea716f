# BEV, from simple_romp in github.com/Arthur151/ROMP. -t makes it track.
# Set the environment to where you installed it.
name: bev-official
run:
  commands:
    - [conda, run, -n, romp, bev, -m, video, -i, "{frames}", -o, "{out}", -t]
  importer: bev
  time_limit_s: 1800
