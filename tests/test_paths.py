from itertools import islice

import numpy as np
import pytest
from helpers import scene_truth

from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Equirect, Pinhole, fov_from_focal, intrinsics
from dynacam.pipeline.paths.keyframes import designed_path
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.reprojection import projected
from dynacam.pipeline.settings.fields import FLAT_MOVES, PANORAMA_MOVES, DesignedPath

FLAT = Pinhole(intrinsics(1000.0, (1280, 720)), (1280, 720))


def planned(labels, count, seed=0, length=60):
    return list(islice(plan_paths(labels, length, [seed]), count))


@pytest.mark.parametrize("fps", [7, 30, 60])
@pytest.mark.parametrize("layout", ["panorama", "street", "plaza", "solo"])
def test_planned_paths_are_smooth_stay_inside_and_keep_their_subject(body, layout, fps):
    labels = scene_truth(layout, frames=4 * fps, fps=fps, seed=fps)
    source, paths = labels.camera.at(0), planned(labels, 14, seed=fps, length=3 * fps)
    moves = set(PANORAMA_MOVES if layout == "panorama" else FLAT_MOVES)
    assert moves - {"handover"} <= {path.move for path in paths} <= moves
    for path in paths:
        corners = boxes.outline(np.array([0, 0, *path.camera.size]) - 0.5, 1)
        rays = path.camera.rays(corners[None]) @ path.R_view_source
        if layout != "panorama":
            assert (
                np.abs(source.project(rays) - (np.array(source.size) - 1) / 2) <= np.array(source.size) / 2 + 1e-3
            ).all()
        view_rad = np.linalg.norm(rays[:, 0] - rays[:, 3], axis=-1).min()
        assert np.abs(np.diff(rays, 2, axis=0)).max() * fps**2 / view_rad < 10
        assert np.abs(np.diff(rays, 1, axis=0)).max() * fps / view_rad > 0.002

        clip, part = clip_labels(labels, path, body), labels.frames(path.start, path.stop)
        there, shown = (set(x.frame[np.isin(x.person_id, path.subjects) & x.accepted]) for x in (part, clip))
        assert len(shown) >= 0.95 * len(there) > 0


def test_paths_depend_on_the_seed_alone():
    labels = scene_truth("street")
    first, again, other = planned(labels, 2), planned(labels, 5), planned(labels, 2, seed=1)
    assert all(np.array_equal(a.camera.K, b.camera.K) for a, b in zip(first, again, strict=False))
    assert not np.array_equal(first[0].camera.K, other[0].camera.K)


def test_a_long_source_is_cut_where_its_people_are():
    labels = scene_truth("street", frames=60)
    frames = {key: np.concatenate([value] * 20) for key, value in labels.arrays("T").items()}
    labels = labels.with_arrays(frame=labels.frame + 700, **frames | {"time_s": np.arange(1200) / 30})
    assert all(685 <= path.start <= 735 and path.stop - path.start == 40 for path in planned(labels, 6, length=40))


@pytest.mark.parametrize("layout", ["panorama", "street"])
def test_clip_labels_are_the_sources_seen_through_the_clips_camera(body, layout):
    source = scene_truth(layout)
    source = source.with_arrays(
        keypoints_observed=np.concatenate([source.keypoints_2d, np.ones((len(source), 25, 1))], -1)
    )
    for path in planned(source, 7):
        clip = clip_labels(source, path, body)
        np.testing.assert_array_equal(clip.source_frame, np.arange(path.start, path.stop))
        row = {(f, p): k for k, (f, p) in enumerate(zip(source.frame, source.person_id, strict=True))}
        rows = [row[f + path.start, p] for f, p in zip(clip.frame, clip.person_id, strict=True)]
        np.testing.assert_array_equal(clip.root_world, source.root_world[rows])
        by_hand = np.einsum("nij,nkj->nki", (clip.K @ clip.T_camera_world[:, :3, :3])[clip.frame], clip.keypoints_world)
        shown = clip.in_view
        np.testing.assert_allclose(clip.keypoints_2d[shown], (by_hand[..., :2] / by_hand[..., 2:])[shown], atol=0.01)
        np.testing.assert_allclose(clip.keypoints_observed[shown, :, :2], clip.keypoints_2d[shown], atol=0.05)
        assert (clip.box_xyxy >= 0).all() and (clip.box_xyxy[:, 2:] < clip.image_size).all()
        assert not (clip.accepted & ~clip.in_view).any()
        if path.kind == "translating":
            np.testing.assert_allclose(clip.T_camera_world, np.tile(np.eye(4), (60, 1, 1)), atol=1e-12)


def test_a_designed_turn_passes_through_its_keyframes():
    keys = [
        {"time_s": 1, "yaw_deg": 170, "fov_deg": 60},
        {"time_s": 2, "yaw_deg": 200, "pitch_deg": -10, "roll_deg": 5, "fov_deg": 40},
    ]
    path = designed_path(DesignedPath(keyframes=keys), Equirect((2000, 1000)), np.arange(90) / 30, (640, 360))
    assert (path.start, path.stop) == (30, 61)
    np.testing.assert_allclose(path.R_view_source[-1], rotations.from_angles(*np.radians([200, -10, 5])), atol=1e-9)
    np.testing.assert_allclose(fov_from_focal(path.camera.K[[0, -1], 0, 0], 640), [60, 40])


def test_a_designed_window_may_not_leave_the_source():
    keys = [
        {"time_s": 0, "x_px": 400, "y_px": 300, "width_px": 640},
        {"time_s": 2, "x_px": 1100, "y_px": 300, "width_px": 640},
    ]
    with pytest.raises(InputError, match=r"leaves the source image at 1\.60 s"):
        designed_path(DesignedPath(keyframes=keys), FLAT, np.arange(90) / 30, (640, 360))


def test_clips_of_a_tilted_panorama_are_level(body):
    level, R = scene_truth("panorama", frames=30), rotations.from_angles(0, 0.4, 0.3)
    tilted = projected(level.with_arrays(T_camera_world=rotations.rigid(R) @ level.T_camera_world), body)
    up = np.array(level.meta["ground"]["up"])
    for path in islice(plan_paths(tilted, 30, [0], moves=["follow", "pan_past"]), 2):
        clip = clip_labels(tilted, path, body)
        assert np.abs(clip.T_camera_world[:, 0, :3] @ up).max() < 0.02
        assert clip.in_view[clip.person_id == path.subjects[0]].sum() == 30
