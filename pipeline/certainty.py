"""Gather what labels say of their own worth: the estimated joints, expected errors and foot contacts."""

from typing import Any

import numpy as np

from dynacam.pipeline.labels import Labels

MEASURES = ("pose_error_m", "position_error_m", "contact")
"""The keys that are numbers, and NaN in a row without a body."""
_DECIMALS = 4


def certainty_arrays(labels: Labels) -> dict[str, np.ndarray]:
    """Return the mask of labels that have poses, and whichever measures they have, by their keys."""
    mask = {} if labels.pose is None else {"joint_estimated": labels.estimated_joints}
    return mask | {key: labels[key] for key in MEASURES if getattr(labels, key) is not None}


def certainty_json(labels: Labels) -> dict[str, Any]:
    """Return the same as lists that JSON can hold, with each row's frame. Flags are 0 or 1, and NaN is None."""

    def listed(values: np.ndarray) -> Any:
        if values.dtype == bool:
            return values.astype(int).tolist()
        rounded = values.astype(float).round(_DECIMALS).astype(object)
        rounded[~np.isfinite(values)] = None
        return rounded.tolist()

    return {"frame": labels.frame.tolist()} | {key: listed(values) for key, values in certainty_arrays(labels).items()}
