"""Implement the default protocol. It charges every true row, so leaving out what is hard does not pay."""

import numpy as np

from dynacam.benchmark import metrics
from dynacam.benchmark.bodies import Bodies, vertex_error
from dynacam.benchmark.inputs import Case
from dynacam.benchmark.matching import Matching, match_tracks
from dynacam.benchmark.overlaps import same_frame
from dynacam.benchmark.points import body_family, cameras_of, comparable_joints, in_camera
from dynacam.benchmark.results import ClipScore
from dynacam.pipeline.body.model import Body
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.alignment import distance, procrustes_error, similarity
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.motion.sequence import CONTACT_SPEED_M_S
from dynacam.pipeline.skeleton import SOLES

CAP_M = 2.0
PATH_METRICS = ("capped_traj_m", "traj_m", "velocity_", "ate_m", "ape")
DISTANCES_M = {"under 5 m": 0.0, "5 to 12 m": 5.0, "over 12 m": 12.0}
_ANCHORS = 32
_SHORTEST_RTE_PATH_M = 0.5
_PLOTTED_POINTS = 50


def capped_errors(error: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """Return each frame's capped Traj cost, from one person's position errors (T, 3).

    The path is anchored at whichever candidate frame gives the lowest cost. If the anchor were the first matched frame,
    withholding a bad first frame would pay. The candidates depend only on the truth, so withholding can only remove
    choices and add to the cost.
    """
    anchors = np.unique(np.linspace(0, len(error) - 1, _ANCHORS).astype(int))
    costs = np.minimum(distance(error[anchors[matched[anchors]], None], error), CAP_M)
    costs = np.vstack([np.where(matched, costs, CAP_M), np.full(len(error), CAP_M)])
    return np.asarray(costs[costs.sum(1).argmin()])


def _first_axes(truth: Labels, predicted: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Return each file's camera rotation at the first frame where both know theirs."""
    true, found = cameras_of(truth)[:, :3, :3], cameras_of(predicted)[:, :3, :3]
    known = np.isfinite(true + found).all((1, 2))
    return (true[known.argmax()], found[known.argmax()]) if known.any() else (np.eye(3), np.eye(3))


def _flattening(truth: Labels, R_true: np.ndarray) -> np.ndarray:
    """Return the matrix that removes height if the truth knows only ground positions, and otherwise the identity."""
    if truth.meta.get("root_height") != "unknown":
        return np.eye(3)
    up = R_true @ truth.meta["ground"]["up"]
    return np.eye(3) - np.outer(up, up)


def _orientations(labels: Labels, rows: np.ndarray, R_axes: np.ndarray) -> np.ndarray | None:
    return None if labels.pose is None else R_axes @ rotations.exp(labels.pose[rows, 0].astype(float))


def _paths(out: ClipScore, found: Matching, axes: tuple[np.ndarray, np.ndarray]) -> None:
    """Add the metrics of people's root paths, and the paths to plot."""
    truth, predicted, flat = found.truth, found.predicted, _flattening(found.truth, axes[0])
    true_roots, roots = truth["root_world"] @ axes[0].T @ flat, np.full((len(truth), 3), np.nan)
    if predicted.root_world is not None:
        roots[found.partner >= 0] = predicted.root_world[found.partner[found.partner >= 0]] @ axes[1].T @ flat
    known, placed = np.isfinite(true_roots).all(1), np.isfinite(roots).all(1)
    band = np.digitize(distance(in_camera(truth, truth["root_world"][:, None])[:, 0]), list(DISTANCES_M.values())) - 1
    capped = np.full(len(truth), np.nan)
    for rows in groups(truth.person_id).values():
        if not len(rows := rows[known[rows]]):
            continue
        rows = rows[np.argsort(truth.frame[rows])]
        true, matched = true_roots[rows], placed[rows]
        # A gap holds the last position, so someone who is never matched stands still.
        held = rows[np.maximum.accumulate(np.where(matched, np.arange(len(rows)), matched.argmax()))]
        path = roots[held] if matched.any() else 0 * true
        error = path - true - (path - true)[matched.argmax()]
        follows = np.diff(truth.frame[rows]) == 1
        step = distance(np.diff(error, axis=0))[follows]
        capped[rows] = capped_errors(error, matched)
        out.add("traj_m", distance(error))
        out.add("velocity_m_per_frame", step)
        out.add("velocity_m_per_s", step / np.diff(truth.time_s[truth.frame[rows]])[follows])

        R_true = _orientations(truth, rows, axes[0])
        R = _orientations(predicted, found.partner[held], axes[1]) if matched.any() else None
        hint = 0.0 if R is None or R_true is None else np.nan_to_num(R_true @ R.mT).mean(0)
        ate, ape = metrics.ate_ape(path, R, true, R_true, similarity(path, true, hint=hint))
        out.add("ate_m", ate)
        out.add("ape", ape)
        if matched.any():
            out.add("rte_percent", 100 * metrics.root_translation_error(path, true, _SHORTEST_RTE_PATH_M))
        every = -(-len(rows) // _PLOTTED_POINTS)
        out.paths.append(np.round([true[::every, ::2], (true + error)[::every, ::2]], 3).tolist())

    out.add("capped_traj_m", capped)
    if known.any():
        out.add("capped_traj_m", CAP_M * found.false_rows, count=0)
    for k, name in enumerate(DISTANCES_M):
        out.add(f"capped_traj_m@{name}", capped[band == k])
    both = np.flatnonzero(known & placed)
    a, b = (both[rows] for rows in same_frame(truth.frame[both], truth.frame[both]))
    a, b = a[a < b], b[a < b]
    out.add("people_distance_m", np.abs(distance(roots[a], roots[b]) - distance(true_roots[a], true_roots[b])))


def _bodies(out: ClipScore, found: Matching, axes: tuple[np.ndarray, np.ndarray], bodies: Bodies) -> None:
    """Add the pose and joint metrics. They cover only matched rows, which is why coverage is shown beside them."""
    rows = np.flatnonzero(found.partner >= 0)
    rows = rows[np.lexsort((found.truth.frame[rows], found.truth.person_id[rows]))]
    truth, predicted = found.truth.rows(rows), found.predicted.rows(found.partner[rows])
    if (joints := comparable_joints(truth, predicted)) is None:
        return
    true, points, hips, out.stamps["joints"] = joints[0].astype(float), joints[1].astype(float), *joints[2:]
    R_true, R = (cameras_of(labels)[labels.frame, :3, :3] for labels in (truth, predicted))
    if truth.T_camera_world is None or predicted.T_camera_world is None:
        R_true, R = (np.broadcast_to(own, R.shape) for own in axes)
    a, b = ((p - p[:, hips].mean(1, keepdims=True)) @ own.mT for p, own in ((points, R), (true, R_true)))
    whole = np.isfinite(a + b).all((1, 2))
    out.add("mpjpe_mm", 1000 * distance(a, b).mean(1))
    out.add("pa_mpjpe_mm", 1000 * procrustes_error(a[whole], b[whole]))

    in_world = truth.root_world is not None and predicted.root_world is not None
    meshes = body_family(truth) == body_family(predicted) and all(
        labels.pose is not None and labels.betas is not None for labels in (truth, predicted)
    )
    by_models: dict[str, tuple[Body, Body, list[np.ndarray]]] = {}
    for person, own in groups(truth.person_id).items():
        if not len(own := own[whole[own]]):
            continue
        if in_world:
            first, aligned = metrics.world_joint_errors(points[own], true[own])
            out.add("w_mpjpe_mm", 1000 * first)
            out.add("wa_mpjpe_mm", 1000 * aligned)
            unbroken = truth.frame[own][3:] - truth.frame[own][:-3] == 3
            out.add("jitter_10m_per_s3", metrics.jitter(points[own], 1 / truth.step_s)[unbroken])
        models = bodies.of(truth, person), bodies.of(predicted, predicted.person_id[own[0]])
        if meshes and models[0] is not None and models[1] is not None:
            by_models.setdefault(models[0].name, (models[0], models[1], []))[2].append(own)
    for *pair, tracks in by_models.values():
        sides, own = [], np.concatenate(tracks)
        for body, labels, R_camera in zip(pair, (truth, predicted), (R_true, R), strict=True):
            turns = rotations.exp(labels["pose"][own])
            turns[:, 0] = R_camera[own] @ turns[:, 0]
            sides.append((body, turns, labels["betas"][own]))
        out.add("pve_mm", 1000 * vertex_error(sides))
    if in_world and truth.keypoints_world is not None and predicted.keypoints_world is not None:
        soles = predicted.keypoints_world[:, SOLES], truth.keypoints_world[:, SOLES]
        slid = metrics.foot_sliding(*soles, truth.frame, truth.person_id, CONTACT_SPEED_M_S * truth.step_s)
        out.add("foot_sliding_mm_per_frame", 1000 * slid)


def _cameras(out: ClipScore, true: np.ndarray, found: np.ndarray) -> None:
    """Add the cameras' rotation error, and their ATE if the true camera travels."""
    known = np.isfinite(true + found).all((1, 2))
    if known.any():
        R_true, R = (T[known, :3, :3] for T in (true, found))
        out.add("camera_rotation_deg", metrics.angle_deg(R @ R[0].T, R_true @ R_true[0].T))
        truth, path = (-rotations.rotate(T[known, :3, :3].mT, T[known, :3, 3]) for T in (true, found))
        if np.ptp(truth, axis=0).max() > 1e-3:
            out.add("camera_ate_m", metrics.ate_ape(path, None, truth, None, similarity(path, truth))[0])


def score(case: Case, bodies: Bodies) -> ClipScore:
    """Score one clip's paths, bodies, cameras and tracking."""
    found, out, axes = match_tracks(case.truth, case.predicted), ClipScore(), _first_axes(case.truth, case.predicted)
    covered = found.partner >= 0
    if found.truth.root_world is not None:
        _paths(out, found, axes)
        if found.predicted.root_world is not None:
            covered &= np.append(np.isfinite(found.predicted.root_world).all(1), False)[found.partner]
    out.add("coverage", covered)
    _bodies(out, found, axes, bodies)
    if case.truth.T_camera_world is not None and case.predicted.T_camera_world is not None:
        _cameras(out, case.truth.T_camera_world, case.predicted.T_camera_world)
    if found.by_boxes:
        out.to_track = found.truth, found.predicted
        out.add("false_tracks", found.false_tracks, count=0)
    elif len(found.predicted):
        out.stamps["matching"] = "matched by identity for lack of boxes"
    return out
