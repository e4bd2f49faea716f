"""Link a shot's clear rows into people, give them the doubtful rows, and keep those that show a person."""

from dataclasses import replace

import numpy as np

from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.fitting.identity.anchors import anchor_rows
from dynacam.pipeline.fitting.identity.cut import cut_tracks
from dynacam.pipeline.fitting.identity.duplicates import merge_duplicates
from dynacam.pipeline.fitting.identity.fill import with_spare_rows
from dynacam.pipeline.fitting.identity.join import Joiner
from dynacam.pipeline.fitting.identity.places import steadied
from dynacam.pipeline.fitting.identity.reunite import reunite
from dynacam.pipeline.fitting.identity.tracklet import Scene, Tracklet
from dynacam.pipeline.fitting.settings import RejoinSettings
from dynacam.pipeline.fitting.trust import looks_human, overlaps
from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.skeleton import LIMBS

_MAX_COSTS = (-3.0, -1.0, 1.0, 3.0)
"""The greatest cost of a join in each round. Sure joins come first, and give the later ones more to go on."""
_FRAGMENT_S = 1.0
"""A briefer chain of anchors is first offered to others, row by row."""
_EDGE_SHARE = 0.01
"""A box is at the picture's edge if it is within this share of the longer side."""
_CROWDING_IOU = 0.2
"""A row counts 1/e of its duration as clear if its box overlaps another by this much."""
_FULL_CONFIDENCE, _MIN_CLEAR_SHARE = 0.85, 0.1
"""Below this mean confidence of the limbs, a row counts less with its square, but no less than that share."""

_MIN_DURATION_S, _MIN_SHOT_SHARE = 0.6, 0.4
"""A person is seen for longer than this, or for more than that share of a brief shot."""


def _is_person(tracklet: Tracklet, shot_s: float) -> bool:
    """Say whether a tracklet lasts long enough, and convinces the models."""
    scene, rows = tracklet.scene, tracklet.rows
    lasts = scene.duration_s[rows].sum() > min(_MIN_DURATION_S, _MIN_SHOT_SHARE * shot_s)
    return bool(lasts) and looks_human(scene.seen.rows(rows))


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


def _linked(scene: Scene, rows: np.ndarray, settings: RejoinSettings) -> list[Tracklet]:
    """Cut the marked rows into tracklets, and join these in rounds."""
    tracklets, joiner = cut_tracks(scene, rows), Joiner(settings)
    for max_cost in _MAX_COSTS:
        for max_gap_s in settings.max_gaps_s:
            tracklets = joiner.join(tracklets, max_gap_s, max_cost)
        tracklets = merge_duplicates(tracklets)
    return tracklets


def _scene(seen: Observations, cameras: ShotCameras, root_m: np.ndarray, up: np.ndarray, crowding: np.ndarray) -> Scene:
    camera, time_s, origin_m = cameras.camera, cameras.time_s[seen.frame], cameras.centre_m[seen.frame]
    places, duration_s = steadied(seen, time_s, root_m, origin_m), np.gradient(cameras.time_s)[seen.frame]
    confidence = np.nan_to_num(seen.keypoints[:, LIMBS, 2]).mean(1)
    clear_share = np.exp(-crowding / _CROWDING_IOU) * np.clip((confidence / _FULL_CONFIDENCE) ** 2, _MIN_CLEAR_SHARE, 1)
    margin_px = np.concatenate([seen.box_xyxy[:, :2], np.array(camera.size) - seen.box_xyxy[:, 2:]], 1).min(1)
    return Scene(
        seen=seen,
        time_s=time_s,
        root_m=places.root_m,
        measured=places.measured,
        origin_m=origin_m,
        posed=seen.posed,
        crowding=crowding,
        duration_s=duration_s,
        clear_s=duration_s * clear_share,
        at_edge=(margin_px < _EDGE_SHARE * max(camera.size)) & (camera.period_px is None),
        up=up,
        period_px=camera.period_px,
    )


def mend_identities(
    seen: Observations, cameras: ShotCameras, root_m: np.ndarray, up: np.ndarray, settings: RejoinSettings
) -> Observations:
    """Give the observations with one track for each person, numbered in order of appearance.

    `root_m` is each row's rough place in the world.
    """
    crowding, redundant = overlaps(seen, cameras.camera.period_px)
    scene = _scene(seen, cameras, root_m, up, crowding)
    usable, shot_s = scene.posed | ((seen.score > 0) & ~redundant), np.ptp(cameras.time_s)
    linked = reunite(_linked(scene, anchor_rows(scene, usable), settings), settings)
    linked = [one for one in linked if scene.duration_s[one.rows].sum() > min(_FRAGMENT_S, _MIN_SHOT_SHARE * shot_s)]
    completed, spare = with_spare_rows(scene, linked, usable)
    candidates = merge_duplicates(completed + _linked(scene, spare, settings))
    people = [candidate for candidate in candidates if _is_person(candidate, shot_s)]

    people.sort(key=lambda person: (seen.frame[person.rows[0]], person.rows[0]))
    no_one = seen.rows(np.zeros(0, int))
    return Observations.joined([no_one, *(_as_track(person, number) for number, person in enumerate(people))])
