"""Work that several methods share, and what they do with per-frame bodies."""

from functools import cache

import numpy as np
import torch
from scipy.interpolate import make_interp_spline
from scipy.ndimage import correlate1d, gaussian_filter1d

from dynacam.benchmark.methods.interface import Task
from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.fitting.paper import UNKNOWN_PERSON, label_clip
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.models.catalog import Model, ModelSet, choose
from dynacam.pipeline.odometry.points import Sightings, follow_points
from dynacam.pipeline.perception.detect import detect, detection_frames
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.perceive import load_detector, load_estimator, viewing_camera
from dynacam.pipeline.perception.pose import CropFollower, observe
from dynacam.pipeline.perception.track import Track, track
from dynacam.pipeline.reprojection import with_skeletons

_DEPTH_OUTLIER, _SLOPE_DAMPING = 0.1, 0.05
_START_WEIGHT, _UNSOUND_WEIGHT = 0.01, 0.1
_CUTTING_SIDES = [0, 1, 2]
"""Left, top and right. Missing feet do less harm."""
_EDGE, _LEAST_SOUND_S = 0.03, 0.25


@cache
def _models(model_set: ModelSet) -> tuple[Model, Model]:
    return choose("detector", model_set, None, {}), choose("pose", model_set, None, {})


def pose_model(task: Task) -> Model:
    return task.loaded(lambda: _models(task.settings.models))[1]


def tracks(task: Task) -> list[Track]:
    detector = task.loaded(lambda: load_detector(_models(task.settings.models)[0], task.threads))
    found = detect(task.frames(), detection_frames(task.time_s), detector, viewing_camera(task.size, False))
    return track(found, task.time_s, None)


def observations(task: Task) -> Observations:
    estimator, camera = (
        task.loaded(lambda: load_estimator(pose_model(task), task.threads)),
        viewing_camera(task.size, False),
    )
    wanted = detection_frames(task.time_s)
    return observe(task.frames(), task.shared(tracks), wanted, lambda: CropFollower(camera, estimator), task.threads)


def background_points(task: Task) -> Sightings:
    """Corners outside everyone's boxes."""
    seen = task.shared(observations)
    rows = groups(seen.frame)
    return follow_points(task.frames(), task.size, lambda frame: seen.box_xyxy[rows.get(frame, [])])


def bodies_under(task: Task, K: np.ndarray) -> Labels:
    """A body fitted to each row on its own, in that frame's camera. A row without a pose has none."""
    torch.set_num_threads(task.threads)
    nobody, T_camera_world = np.zeros(0, int), np.tile(np.eye(4), (len(K), 1, 1))
    known = Labels(
        task.time_s, nobody, nobody, None, np.array(task.size), K, None, T_camera_world, box_xyxy=np.zeros((0, 4))
    )
    labels = label_clip(task.shared(observations), known, "prohmr", None, load_body(), pose_model(task).family)
    # A pose model squeezes someone whom the edge cuts off into what it sees, which puts them much too far away.
    seen, track_of = task.shared(observations), labels.person_id - UNKNOWN_PERSON
    margins = np.hstack([seen.box_xyxy[:, :2], np.array(task.size) - 1 - seen.box_xyxy[:, 2:]])[:, _CUTTING_SIDES]
    cut = margins.min(1) < _EDGE * boxes.extent(seen.box_xyxy)[:, 1]
    whole = ~np.isin(track_of * len(K) + labels.frame, (seen.track * len(K) + seen.frame)[cut])
    return labels.with_arrays(person_id=track_of, accepted=labels.usable & whole, meta={"body_model": load_body().name})


def frame_bodies(task: Task) -> Labels:
    """In each frame's camera, whose intrinsics are taken to stay the first frame's."""
    return bodies_under(task, np.tile(task.camera.K, (len(task.time_s), 1, 1)))


def sound_rows(labels: Labels, rows: np.ndarray) -> np.ndarray:
    """Of one track's rows, those that the filter accepts, or else all that have a body."""
    bodied = rows[np.isfinite(labels["root_world"][rows, 0])]
    return bodied[labels.usable[bodied]] if labels.usable[bodied].sum() * labels.step_s > _LEAST_SOUND_S else bodied


def resampled(values: np.ndarray, known_s: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Linear between the known times, and held beyond them."""
    spline = make_interp_spline(known_s, values, k=min(len(known_s) - 1, 1))
    return np.asarray(spline(np.clip(time_s, known_s[0], known_s[-1])))


def _trend(values: np.ndarray, weight: np.ndarray, sigma_frames: float, start: np.ndarray) -> np.ndarray:
    """A robust straight line through each frame's neighbours, which stays near `start` where they say little.

    Unlike a mean, it keeps the pace at a track's ends.
    """
    offsets = np.arange(-int(3 * sigma_frames) - 1, int(3 * sigma_frames) + 2) / sigma_frames
    kernels, found = [np.exp(-np.square(offsets) / 2) * offsets**power for power in range(3)], start
    for _ in range(4):
        trust = weight / (1 + np.square((values - found) / _DEPTH_OUTLIER)) ** 2
        sums = trust + _START_WEIGHT, trust * values + _START_WEIGHT * start
        (s0, s1, s2), (v0, v1, _) = ([correlate1d(v, k, mode="constant") for k in kernels] for v in sums)
        s2 = s2 + _SLOPE_DAMPING * s0
        found = (s2 * v0 - s1 * v1) / (s0 * s2 - s1 * s1)
    return np.asarray(found)


def _distances(measured: np.ndarray, weight: np.ndarray, sigma_frames: float) -> np.ndarray:
    """From coarse to fine, so that a whole run of wrong depths is outvoted by the rest of the track."""
    known = np.isfinite(measured)
    depth, weight = np.log(np.where(known, measured, 1)), np.where(known, weight, 0)
    found = np.full(len(depth), np.quantile(depth[known], 0.5, weights=weight[known], method="inverted_cdf"))
    for widening in (4, 2, 1):
        found = _trend(depth, weight, widening * sigma_frames, found)
    return np.asarray(np.exp(found))


def steadied(labels: Labels, depth_s: float = 0.65, across_s: float = 0.04, pose_s: float = 0.06) -> Labels:
    """Gaps bridged, and noise smoothed over these times. The defaults suit per-frame bodies best."""
    root, pose, betas = (labels[key].astype(float) for key in ("root_world", "pose", "betas"))
    T, per_s = labels["T_camera_world"][labels.frame], 1 / labels.step_s
    centre = -rotations.rotate(T[:, :3, :3].mT, T[:, :3, 3])

    def smooth(values: np.ndarray, seconds: float) -> np.ndarray:
        return np.asarray(gaussian_filter1d(values, seconds * per_s + 1e-3, axis=0, mode="nearest"))

    for rows in groups(labels.person_id).values():
        if len(good := sound_rows(labels, rows)):
            times = labels.time_s[labels.frame[good]], labels.time_s[labels.frame[rows]]
            sight = resampled(root[good], *times) - centre[rows]
            if labels.box_xyxy is not None:
                # Where there is no body, the box still shows which way the person went.
                middle = boxes.centre(labels.box_xyxy[rows]).astype(float)[:, None]
                rays = (labels.camera.at(labels.frame[rows]).rays(middle) @ T[rows, :3, :3])[:, 0]
                aside = np.nan_to_num(rays - resampled(rays[np.isin(rows, good)], *times))
                sight += aside * np.linalg.norm(sight, axis=1, keepdims=True)
            weight = np.where(labels.usable[rows], labels["quality"][rows] ** 2, _UNSOUND_WEIGHT)
            distance = _distances(np.linalg.norm(root[rows] - centre[rows], axis=1), weight, depth_s * per_s)
            root[rows] = centre[rows] + rotations.unit(smooth(rotations.unit(sight), across_s)) * distance[:, None]
            pose[rows] = rotations.log(rotations.nearest(smooth(resampled(rotations.exp(pose[good]), *times), pose_s)))
            betas[rows] = betas[good[0]]
    return as_prediction(with_skeletons(labels.with_arrays(root_world=root, pose=pose, betas=betas), load_body()))


def as_prediction(labels: Labels) -> Labels:
    """Without the labeller's verdicts: a method stands by every row."""
    return labels.with_arrays(accepted=None, rejection=None, source_frame=None, keypoints_observed=None)


def poses_of(R_camera_world: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return rotations.rigid(R_camera_world, -rotations.rotate(R_camera_world, centre))
