"""The first stage of the fit: give everyone a first body, find the up direction and the lens, and mend identities."""

from dataclasses import dataclass, replace

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.cameras.lens import zoomed
from dynacam.pipeline.cameras.shot_cameras import ShotCameras
from dynacam.pipeline.fitting.bias import rig_for
from dynacam.pipeline.fitting.calibrate import Calibration, calibrate, sample_rows
from dynacam.pipeline.fitting.evidence import Evidence, gather
from dynacam.pipeline.fitting.given_limbs import matched_limbs, with_given_limbs
from dynacam.pipeline.fitting.ground import MEAN_STATURE_M
from dynacam.pipeline.fitting.holding import held_still
from dynacam.pipeline.fitting.identity.mend import mend_identities
from dynacam.pipeline.fitting.lift import Lifted, lift
from dynacam.pipeline.fitting.likenesses import sort_figures
from dynacam.pipeline.fitting.pose_space import Rig
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.fitting.threads import one_blas_thread
from dynacam.pipeline.fitting.trust import trusted
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import groups
from dynacam.pipeline.perception.given_bodies import GivenBodies
from dynacam.pipeline.perception.observations import Observations

MAX_LOG_FOCAL_SPREAD = 0.27
"""The people fix the focal length if they leave its logarithm less uncertain than this."""
MIN_SEEN_ROWS = 3
"""A track gets a body only if this many of its rows have keypoints."""
_TOP_AND_BOTTOM = [1, 5]
"""The middles of a box's top and bottom, in an outline of two points per side."""


@dataclass(frozen=True)
class LiftedTrack:
    """One person, from the first row that has keypoints to the last."""

    rows: np.ndarray
    """The rows of the observations that the track covers."""
    evidence: Evidence
    lifted: Lifted


@dataclass(frozen=True)
class People:
    """Everyone in a shot, with a first body in each frame."""

    seen: Observations
    """The trusted observations, with mended identities. They include people who have only a box."""
    cameras: ShotCameras
    """The shot's cameras, with the focal length that the people gave, if they gave one."""
    rig: Rig
    tracks: list[LiftedTrack]
    calibration: Calibration | None
    """None if there are no tracks."""
    likenesses: Observations
    """The boxes of posters and statues, which take no part in the fit."""


def lift_tracks(seen: Observations, cameras: ShotCameras, rig: Rig, lens_known: bool = True) -> list[LiftedTrack]:
    """Give a first body to each row of every track that has enough keypoints."""
    evidence, tracks = gather(seen, cameras.time_s, cameras.camera, cameras.R_camera_world, cameras.centre_m), []
    for rows in groups(seen.track).values():
        with_keypoints = rows[evidence.confidence[rows].any(1)]
        if len(with_keypoints) >= MIN_SEEN_ROWS:
            rows = np.arange(with_keypoints[0], with_keypoints[-1] + 1)
            tracks.append(LiftedTrack(rows, *lift(evidence.rows(rows), rig, lens_known)))
    return tracks


def _calibrate(seen: Observations, tracks: list[LiftedTrack], cameras: ShotCameras, find_focal: bool) -> Calibration:
    """Calibrate on a sample of all tracks' rows."""
    rows = np.concatenate([track.rows for track in tracks])
    evidence = Evidence.joined([track.evidence for track in tracks])
    sample = sample_rows(seen.track[rows], evidence)
    evidence, sampled, R_camera_world = evidence.rows(sample), seen.rows(rows[sample]), cameras.R_camera_world

    def evidence_at(focal_factor: float) -> Evidence:
        if focal_factor == 1:
            return evidence
        camera = zoomed(cameras.camera, focal_factor)
        return gather(sampled, cameras.time_s, camera, R_camera_world, cameras.centre_m).relabelled(evidence.order)

    lifted = Lifted.joined([track.lifted for track in tracks]).rows(sample)
    return calibrate(evidence_at, lifted, sampled.track, cameras.camera.period_px is not None, find_focal)


def _rough_roots(seen: Observations, tracks: list[LiftedTrack], cameras: ShotCameras) -> np.ndarray:
    """Place each row in the world, along its box's middle: as far away as its body, or else as a standing adult."""
    pixels = boxes.outline(seen.box_xyxy, 2)[:, _TOP_AND_BOTTOM]
    top, bottom = np.unstack(cameras.camera.at(seen.frame).rays(pixels) @ cameras.R_camera_world[seen.frame], axis=1)
    distance_m = MEAN_STATURE_M / np.linalg.norm(top - bottom, axis=1)
    for track in tracks:
        distance_m[track.rows] = np.linalg.norm(track.lifted.root_m, axis=1)
    return rotations.unit(top + bottom) * distance_m[:, None] + cameras.centre_m[seen.frame]


def _with_given_bodies(people: People, given: GivenBodies) -> People:
    tracks = people.tracks
    seen = people.seen.rows(np.concatenate([track.rows for track in tracks]))
    points = np.concatenate([track.lifted.points for track in tracks])
    limbs = matched_limbs(given, seen, points, people.cameras.camera.period_px)
    each = np.split(limbs, np.cumsum([len(track.rows) for track in tracks[:-1]]).astype(int))
    lifted = (with_given_limbs(track.lifted, own, people.rig) for track, own in zip(tracks, each, strict=True))
    return replace(people, tracks=[replace(track, lifted=own) for track, own in zip(tracks, lifted, strict=True)])


@one_blas_thread
def lift_people(
    seen: Observations,
    cameras: ShotCameras,
    body: Body,
    pose_family: str,
    settings: FitSettings,
    given: GivenBodies | None = None,
) -> People:
    """Lift a shot's tracks to 3D, calibrate the camera from them and mend their identities.

    A focal length that is only a prior is replaced if the people show a better one. The tracks are lifted again
    after each change of the lens or of the identities. Another program's bodies are `given` to the final tracks.
    """
    seen, likenesses = sort_figures(seen, cameras.time_s, cameras.camera.period_px, cameras.motion != "fixed")
    rig, seen = rig_for(body, pose_family), trusted(held_still(seen, cameras), cameras.camera)
    find_focal = cameras.lens_is_free
    tracks = lift_tracks(seen, cameras, rig, lens_known=cameras.focal_from != "prior")
    if not tracks:
        return People(seen, cameras, rig, tracks, None, likenesses)

    first = _calibrate(seen, tracks, cameras, find_focal)
    if find_focal and first.log_focal_spread < MAX_LOG_FOCAL_SPREAD:
        cameras = replace(cameras, camera=zoomed(cameras.camera, first.focal_factor), focal_from="people")
        tracks = lift_tracks(seen, cameras, rig)

    roots_m = _rough_roots(seen, tracks, cameras)
    seen = mend_identities(seen, cameras, roots_m, first.up, settings.rejoin)
    tracks = lift_tracks(seen, cameras, rig)
    if not tracks:
        return People(seen, cameras, rig, tracks, None, likenesses)
    log_focal_spread = first.log_focal_spread if find_focal else cameras.log_focal_spread
    calibration = replace(_calibrate(seen, tracks, cameras, find_focal=False), log_focal_spread=log_focal_spread)
    people = People(seen, cameras, rig, tracks, calibration, likenesses)
    return people if given is None else _with_given_bodies(people, given)
