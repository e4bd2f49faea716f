"""Another program's 3D bodies for some footage, in the one form that the fit takes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class GivenBodies:
    """The bodies in another program's file, with a row per person per frame, sorted by person and then by frame."""

    frame: np.ndarray
    """(N,), counted from the first frame of the video, or of the shot after `during`."""
    person: np.ndarray
    """(N,): the other program's identities, which say nothing of ours."""
    keypoints_m: np.ndarray
    """(N, 25, 3) in BODY-25 order, right-handed and NaN where unknown. Each row may have its own frame of reference."""
    box_xyxy: np.ndarray
    """(N, 4) in the source's pixels, or NaN if the file does not say where in the picture a person is."""

    def __len__(self) -> int:
        return len(self.frame)

    def rows(self, which: np.ndarray) -> GivenBodies:
        """Select rows by mask or index."""
        return GivenBodies(self.frame[which], self.person[which], self.keypoints_m[which], self.box_xyxy[which])

    def during(self, start: int, stop: int) -> GivenBodies:
        """Select a range of frames, and number them from 0 again."""
        kept = self.rows((self.frame >= start) & (self.frame < stop))
        return GivenBodies(kept.frame - start, kept.person, kept.keypoints_m, kept.box_xyxy)
