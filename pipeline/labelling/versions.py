"""What a result depends on in DynaCam itself: the version of each stage, and the weights that DynaCam ships."""

from functools import cache

from dynacam.pipeline.files import ASSETS, sha256_of

VERSIONS = {
    "survey": 5,
    "cut": 1,
    "detect": 2,
    "track": 1,
    "observe": 2,
    "follow": 1,
    "fit": 3,
    "paths": 2,
    "render": 1,
    "film": 3,
}
"""Raise a stage's number when the same input would give another result, so that users' results are renewed."""
LABELLING_STAGES = ("survey", "cut", "detect", "track", "observe", "follow", "fit")
_WEIGHTS = {"world": ("pose_space.npz", "track_regressor.safetensors"), "paper": ("frame_regressor.safetensors",)}


def versions_of(*stages: str) -> dict[str, int]:
    return {stage: VERSIONS[stage] for stage in stages}


@cache
def shipped_weights(recipe: str) -> dict[str, str]:
    """Give the hashes of the files that a recipe fits bodies with. The paper's needs those of `world` too."""
    return {name: sha256_of(ASSETS / name) for name in _WEIGHTS[recipe]}
