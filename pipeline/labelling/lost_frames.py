"""Cut a moving shot where its picture cannot be followed, so that a blur or a flash costs only its own frames."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from dynacam.pipeline.cameras.lens import given_camera
from dynacam.pipeline.odometry.points import follow_points
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.stage import StageContext
from dynacam.pipeline.video.footage import Footage, ShotFootage
from dynacam.pipeline.video.survey import Shot, Survey

MIN_CARRIED = 25
"""The picture is followed into a frame if this many points carry on from the one before."""
MIN_PIECE_S = 1.0
"""A briefer piece of a cut shot is not labelled."""
_LOST = "the camera moves, and is lost here, where the picture is blurred, plain or suddenly changed"


def _pieces(footage: ShotFootage, context: StageContext) -> Iterator[Shot]:
    shot, survey = footage.shot, footage.survey
    points = follow_points(footage.frames(context), given_camera(survey.size, survey.panoramic, Hints())[0])
    first_frames = points.frame[np.unique(points.point, return_index=True)[1]]
    seen, new = (np.bincount(frames, minlength=shot.stop - shot.start) for frames in (points.frame, first_frames))
    # No point is carried into the first frame, so that is the first bound.
    bounds = [*(shot.start + np.flatnonzero(seen - new < MIN_CARRIED)).tolist(), shot.stop]

    def is_kept(piece: tuple[int, int]) -> bool:
        return len(bounds) == 2 or bool(np.ptp(survey.time_s[slice(*piece)]) >= MIN_PIECE_S)

    for kept, run in groupby(pairwise(bounds), is_kept):
        pieces = [replace(shot, start=start, stop=stop) for start, stop in run]
        yield from pieces if kept else [replace(pieces[0], stop=pieces[-1].stop, rejection=_LOST)]


def cut_where_lost(footage: Footage, survey: Survey, context: StageContext) -> Survey:
    """Give the survey with each moving shot in the pieces through which its picture can be followed."""
    pieces = [
        list(_pieces(ShotFootage(footage, shot, survey), context)) if shot.camera_moves else [shot]
        for shot in survey.shots
    ]
    backgrounds = np.repeat(survey.backgrounds, list(map(len, pieces)), axis=0)
    return replace(survey, shots=[shot for own in pieces for shot in own], backgrounds=backgrounds)
