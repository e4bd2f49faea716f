"""This package re-implements TRACE (Sun et al., CVPR 2023): its network, data, trainer and inference."""
