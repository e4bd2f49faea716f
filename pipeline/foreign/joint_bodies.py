"""Read bodies from a plain array of 3D joints."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline.foreign.found import Found
from dynacam.pipeline.foreign.plausibility import ImplausibleBodies, in_metres, misproportion
from dynacam.pipeline.foreign.smpl_points import keypoints_of_joints
from dynacam.pipeline.perception.given_bodies import GivenBodies
from dynacam.pipeline.skeleton import BODY25, COCO17, H36M17, LIMBS, as_body25

_LAYOUTS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "limbs12": (12, partial(as_body25, names=[BODY25[k] for k in LIMBS])),
    "coco17": (17, partial(as_body25, names=[BODY25[k] for k in COCO17])),
    "h36m17": (17, partial(as_body25, names=H36M17)),
    "smpl22": (22, keypoints_of_joints),
    "smpl24": (24, keypoints_of_joints),
    "body25": (25, partial(as_body25, names=BODY25)),
}
"""Each layout's number of joints, and its conversion to BODY-25."""


def _joints_field(data: Fields) -> Fields:
    """Find the array of joints: the whole file, the entry `joints`, or the only entry that could be it."""
    if isinstance(data.value, np.ndarray):
        return data
    if "joints" in data:
        return data["joints"]
    entries = data.value.items() if isinstance(data.value, dict) else ()
    names = [name for name, value in entries if getattr(value, "ndim", 0) == 3 and value.shape[1] > value.shape[2] == 3]
    if len(names) > 1:
        raise data.problem(f"has several arrays of joints ({', '.join(map(str, names))}); save one of them as joints")
    if not names:
        raise data.problem("is neither the output of a known method nor an array of 3D joints")
    return data[names[0]]


def _as_keypoints(joints: np.ndarray, field: Fields, data: Fields) -> np.ndarray:
    """Convert joints to BODY-25. Of two layouts with as many joints, the one that gives a human's build is taken."""
    layout = str(data["layout"].value).lower().replace("-", "").replace("_", "") if "layout" in data else None
    if layout is not None and layout not in _LAYOUTS:
        raise data["layout"].problem(f"should be one of {', '.join(_LAYOUTS)}")
    allowed = {name: each for name, each in _LAYOUTS.items() if layout in (None, name)}
    options = [convert(joints) for count, convert in allowed.values() if count == joints.shape[1]]
    if not options:
        raise field.problem(f"has {joints.shape[1]} joints for each body, which does not fit {', '.join(allowed)}")
    return min(options, key=misproportion)


def joint_bodies(data: Fields) -> Found:
    """Read joints (T, J, 3) of one person in every frame, or (N, J, 3) with `frame` and `person_id`."""
    field = _joints_field(data)
    joints = field.array("N", "J", 3, gaps=True)
    # Programs also write zeros for a person whom they did not find.
    joints[~np.isfinite(joints).all(-1) | ~np.nan_to_num(joints).any((1, 2))[:, None]] = np.nan
    if "person_id" in data and "frame" not in data:
        raise data.problem("has person_id, so it needs frame too")
    frame = data["frame"].frames("N") if "frame" in data else np.arange(len(joints))
    person = data["person_id"].whole("N") if "person_id" in data else np.zeros(len(joints), int)
    box = data["box_xyxy"].array("N", 4, gaps=True) if "box_xyxy" in data else np.full((len(joints), 4), np.nan)
    try:
        keypoints_m = in_metres(_as_keypoints(joints, field, data))
    except ImplausibleBodies as error:
        raise field.problem(str(error)) from error
    return Found([GivenBodies(frame, person, keypoints_m, box)], None if "frame" in data else len(joints))
