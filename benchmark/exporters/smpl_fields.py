"""Provide body shapes and translations for formats whose readers will pose SMPL."""

from pathlib import Path

import numpy as np

from dynacam.benchmark.importers.convert import to_hips
from dynacam.benchmark.points import body_family
from dynacam.pipeline.body.model import OPEN_BODY, Body, affine, load_body
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.motion.library import smpl_hips
from dynacam.pipeline.skeleton import LIMBS, PELVIS

ZERO_SHAPE = "shapes are zero, as the open body's do not carry over to SMPL; give --smpl to refit them"
ROUGH_TRANSL = "translations assume the usual place of SMPL's hips, within about 2 cm; --smpl makes them exact"
_PRIOR_M = 0.01


def _measures(body: Body) -> np.ndarray:
    """Return the measurements by which two body models are compared, as a basis (M, 11) over their shapes.

    They are the limb joints relative to the hips and, with a larger weight, the stature.
    """
    return np.vstack(
        [(body.keypoint_basis[LIMBS] - body.keypoint_basis[PELVIS]).reshape(-1, 11), 5 * body.stature_basis]
    )


def smpl_betas(labels: Labels, smpl: Path | None) -> np.ndarray | None:
    """Return the labels' shapes if they are SMPL's, or else refit them to `smpl`, or else return None."""
    if body_family(labels) == "smpl":
        return labels.betas
    if smpl is None or body_family(labels) != OPEN_BODY or labels.betas is None:
        return None
    theirs = _measures(load_body(smpl))
    slopes, wanted = theirs[:, 1:], affine(labels.betas) @ _measures(load_body()).T - theirs[:, 0]
    return np.asarray(wanted @ slopes @ np.linalg.inv(slopes.T @ slopes + _PRIOR_M**2 * np.eye(10)))


def smpl_transl(labels: Labels, betas: np.ndarray, smpl: Path | None) -> np.ndarray:
    """Return the translation that puts the hips of an SMPL body with this one shape where the labels have them."""
    orientation = labels["pose"][:, 0]
    if smpl is None:
        return np.asarray(labels["root_world"] - smpl_hips(orientation))
    hips = to_hips(0 * orientation, "transl", orientation, np.tile(betas, (len(labels), 1)), smpl)
    return np.asarray(labels["root_world"] - hips)
