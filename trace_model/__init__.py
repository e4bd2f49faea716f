"""A re-implementation of TRACE (Sun et al., CVPR 2023): its network, data, trainer and inference."""
