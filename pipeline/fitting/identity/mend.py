"""Cut a shot's tracks, join them again in rounds, and keep those that show a person."""

from dataclasses import replace

import numpy as np

from dynacam.pipeline.fitting.identity.cut import cut_tracks
from dynacam.pipeline.fitting.identity.duplicates import merge_duplicates
from dynacam.pipeline.fitting.identity.join import Joiner
from dynacam.pipeline.fitting.identity.tracklet import Scene, Tracklet
from dynacam.pipeline.fitting.settings import RejoinSettings
from dynacam.pipeline.fitting.trust import overlaps
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.geometry.cameras import Camera
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.skeleton import LIMBS

_MAX_COSTS = (-3.0, -1.0, 1.0, 3.0, 5.0)
"""The greatest cost of a join in each round. Sure joins come first, and give the later ones more to go on."""
_LAST_MAX_COST, _LAST_MAX_GAP_S = 11.0, 1.0
"""The limits of a last round among clearly seen people, who are unlikely to vanish in plain sight."""
_CLEAR_POSED_SHARE = 0.5
"""Someone is clearly seen if more than this share of their rows have a pose."""
_EDGE_SHARE = 0.01
"""A box is at the picture's edge if it is within this share of the longer side."""
_CROWDING_IOU = 0.2
"""A row counts 1/e of its duration as clear if its box overlaps another by this much."""

_MIN_DURATION_S, _MIN_SHOT_SHARE = 0.6, 0.4
"""A person is seen for longer than this, or for more than that share of a brief shot."""
_SURE_SCORE = 0.75
"""A mean detection score above this shows a person, even without a pose."""
_MIN_SCORE, _MIN_CONFIDENCE, _MIN_SCORE_PLUS_CONFIDENCE = 0.2, 0.2, 0.9
"""Otherwise the mean detection score, the mean pose confidence and their sum must be above these."""


def _is_person(tracklet: Tracklet, shot_s: float) -> bool:
    """Say whether a tracklet lasts long enough, and convinces the detector alone or together with the pose model."""
    seen, rows = tracklet.scene.seen, tracklet.rows
    lasts = tracklet.scene.duration_s[rows].sum() > min(_MIN_DURATION_S, _MIN_SHOT_SHARE * shot_s)
    score = seen.score[rows].sum() / (np.ptp(seen.frame[rows]) + 1)
    confidence = np.nan_to_num(seen.keypoints[rows][:, LIMBS, 2]).mean()
    both_agree = score > _MIN_SCORE and confidence > _MIN_CONFIDENCE and score + confidence > _MIN_SCORE_PLUS_CONFIDENCE
    return bool(lasts and (score > _SURE_SCORE or both_agree))


def _as_track(tracklet: Tracklet, number: int) -> Observations:
    """Give a row for every frame from the tracklet's first to its last. A missing one gets only an interpolated box."""
    known = tracklet.scene.seen.rows(tracklet.rows)
    frame = np.arange(known.frame[0], known.frame[-1] + 1)
    following = np.searchsorted(known.frame, frame)
    track, missing = known.rows(following), known.frame[following] != frame
    track.score[missing] = 0
    track.keypoints[missing] = [np.nan, np.nan, 0]
    track.cue_m[missing] = track.appearance[missing] = np.nan
    box = boxes.interpolated(frame, known.frame, boxes.unwrapped(known.box_xyxy, tracklet.scene.period_px))
    return replace(track, frame=frame, track=np.full(len(frame), number), box_xyxy=box)


def mend_identities(
    seen: Observations, time_s: np.ndarray, root_m: np.ndarray, up: np.ndarray, camera: Camera, settings: RejoinSettings
) -> Observations:
    """Give the observations with one track for each person, numbered in order of appearance.

    `time_s` is per frame, and `root_m` is each row's rough place in the world.
    """
    crowding, redundant = overlaps(seen, camera.period_px)
    duration_s = np.gradient(time_s)[seen.frame]
    margin_px = np.concatenate([seen.box_xyxy[:, :2], np.array(camera.size) - seen.box_xyxy[:, 2:]], 1).min(1)
    scene = Scene(
        seen=seen,
        time_s=time_s[seen.frame],
        root_m=root_m,
        posed=seen.posed,
        crowding=crowding,
        duration_s=duration_s,
        clear_s=duration_s * np.exp(-crowding / _CROWDING_IOU),
        at_edge=(margin_px < _EDGE_SHARE * max(camera.size)) & (camera.period_px is None),
        up=up,
        period_px=camera.period_px,
    )

    tracklets, joiner = cut_tracks(scene, usable=scene.posed | ((seen.score > 0) & ~redundant)), Joiner(settings)
    for max_cost in _MAX_COSTS:
        for max_gap_s in settings.max_gaps_s:
            tracklets = joiner.join(tracklets, max_gap_s, max_cost)
        tracklets = merge_duplicates(tracklets)

    people = [tracklet for tracklet in tracklets if _is_person(tracklet, np.ptp(time_s))]
    clear = [person for person in people if scene.posed[person.rows].mean() > _CLEAR_POSED_SHARE]
    unclear = [person for person in people if scene.posed[person.rows].mean() <= _CLEAR_POSED_SHARE]
    people = joiner.join(clear, _LAST_MAX_GAP_S, _LAST_MAX_COST) + unclear

    people.sort(key=lambda person: (seen.frame[person.rows[0]], person.rows[0]))
    no_one = seen.rows(np.zeros(0, int))
    return Observations.joined([no_one, *(_as_track(person, number) for number, person in enumerate(people))])
