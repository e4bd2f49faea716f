from itertools import islice, pairwise

import numpy as np
import pytest
from helpers import scene_truth
from scipy.signal import periodogram
from scipy.spatial.transform import Rotation

from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Equirect, Pinhole, fov_from_focal, intrinsics
from dynacam.pipeline.paths.keyframes import designed_path
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.paths.style import Recording, Style
from dynacam.pipeline.paths.tremor import BAND_SPEEDS_DEG_S, BANDS_HZ, tremor_rad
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
    assert moves - {"handover", "lose"} <= {path.move for path in paths} <= moves
    for path in paths:
        corners = boxes.outline(np.array([0, 0, *path.camera.size]) - 0.5, 1)
        rays = path.camera.rays(corners[None]) @ path.R_view_source
        if layout != "panorama":
            assert (
                np.abs(source.project(rays) - (np.array(source.size) - 1) / 2) <= np.array(source.size) / 2 + 1e-3
            ).all()
        view_rad = np.linalg.norm(rays[:, 0] - rays[:, 3], axis=-1).min()
        assert path.move in ("whip", "lose") or np.abs(np.diff(rays, 2, axis=0)).max() * fps**2 / view_rad < 10
        assert np.abs(np.diff(rays, 1, axis=0)).max() * fps / view_rad > 0.002

        clip, part = clip_labels(labels, path, body), labels.frames(path.start, path.stop)
        there, shown = (set(x.frame[np.isin(x.person_id, path.subjects) & x.accepted]) for x in (part, clip))
        assert path.move == "lose" or len(shown) >= 0.95 * len(there) > 0


def speed_deg_s(path, fps=30):
    R = Rotation.from_matrix(path.R_view_source)
    return np.degrees((R[1:] * R[:-1].inv()).magnitude()) * fps


def whole_share(clip):
    box = clip.box_xyxy[clip.person_id == clip.meta["subjects"][0]]
    return ((box[:, :2] > 0).all(1) & (box[:, 2:] < clip.image_size - 1).all(1)).sum() / len(clip.time_s)


@pytest.mark.parametrize(("layout", "least_deg_s"), [("street", 5), ("solo", 5), ("panorama", 15)])
def test_default_clips_turn_briskly_behind_one_lens_and_keep_their_subject_whole(body, layout, least_deg_s):
    sources = [scene_truth(layout, variant, frames=100) for variant in range(3)]
    paths = [(source, path) for seed, source in enumerate(sources) for path in planned(source, 10, seed, 100)]
    assert np.median([speed_deg_s(path).mean() for _, path in paths]) > least_deg_s
    plain = [
        np.ptp(path.camera.K, axis=0).max() == 0 and np.allclose(2 * path.camera.K[0, :2, 2] + 1, path.camera.size)
        for _, path in paths
    ]
    assert np.mean(plain) >= 0.75
    kept = [whole_share(clip_labels(s, path, body)) for s, path in paths if path.move not in ("lose", "handover")]
    assert np.mean(np.array(kept) >= 0.9) >= 0.9


def test_motion_sets_the_speed_and_a_whip_is_sudden():
    labels = scene_truth("panorama", frames=100)

    def speeds(move, motion="natural"):
        return np.array([*map(speed_deg_s, islice(plan_paths(labels, 100, [0], None, [move], Style(motion)), 6))])

    gentle, natural, wild = (speeds("track", motion).mean() for motion in ("gentle", "natural", "wild"))
    assert 1.4 * gentle < natural < wild / 1.4
    assert (speeds("whip").max(1) > 100).all() and np.median(speeds("whip")) < 20


@pytest.mark.parametrize("layout", ["panorama", "plaza"])
def test_a_lost_subject_is_found_again(body, layout):
    labels = scene_truth(layout, frames=100)
    clip = clip_labels(labels, path := next(plan_paths(labels, 100, [0], moves=["lose"])), body)
    shown = np.isin(range(100), clip.frame[clip.person_id == path.subjects[0]])
    assert path.move == "lose" and shown[:10].all() and shown[-10:].all() and not shown.all()


def test_tremor_has_the_speed_that_it_is_given_in_each_octave():
    time_s = np.arange(60 * 200) / 200
    velocity = np.degrees(np.gradient(tremor_rad(time_s, np.random.default_rng(0)), time_s, axis=0))
    hz, power = periodogram(velocity, 200, axis=0)
    found = [np.sqrt(power[(hz >= a) & (hz < b)].sum() * hz[1]) for a, b in pairwise(BANDS_HZ)]
    np.testing.assert_allclose(found, BAND_SPEEDS_DEG_S, rtol=0.2)


@pytest.mark.parametrize("name", ["camera.txt", "labels.npz"])
def test_a_replay_turns_as_the_recorded_camera_did(tmp_path, name):
    labels = scene_truth("panorama", frames=60)
    R = rotations.from_angles(1 + 0.2 * np.sin(3 * labels.time_s), 0.05 * labels.time_s, 0.02 * np.cos(labels.time_s))
    labels.with_arrays(T_camera_world=rotations.rigid(R)).save(tmp_path / "labels.npz")
    np.savetxt(
        tmp_path / "camera.txt", np.c_[labels.time_s + 9, np.ones((60, 3)), Rotation.from_matrix(R.mT).as_quat()]
    )
    path = next(plan_paths(labels, 60, [0], moves=["replay"], style=Style(recording=Recording.read(tmp_path / name))))
    np.testing.assert_allclose(path.R_view_source @ path.R_view_source[0].T, R @ R[0].T, atol=1e-5)
    with pytest.raises(InputError, match="needs a recorded camera"):
        next(plan_paths(labels, 60, [0], moves=["replay"]))


@pytest.mark.parametrize("flaw", ["still", "small", "cut", "unsure"])
def test_the_better_of_two_people_is_filmed(flaw):
    good = scene_truth("solo", frames=30)
    middle = np.tile(boxes.centre(good.box_xyxy), 2)
    changes = {
        "still": {"joints_world": good.joints_world * 0},
        "small": {"box_xyxy": middle + (good.box_xyxy - middle) / 4},
        "cut": {"box_xyxy": good.box_xyxy - good.box_xyxy[:, 1:2] * [0, 1, 0, 1]},
        "unsure": {"quality": good.quality / 2},
    }
    other = good.with_arrays(person_id=good.person_id + 1, **changes[flaw]).arrays("N")
    both = good.with_arrays(**{key: np.concatenate([good[key], value]) for key, value in other.items()})
    assert np.mean([planned(both, 1, seed, 30)[0].subjects == (0,) for seed in range(20)]) >= 0.85


def test_paths_depend_on_the_seed_alone():
    labels = scene_truth("street")
    first, again, other = planned(labels, 2), planned(labels, 5), planned(labels, 2, seed=1)
    views = [[path.camera.K @ path.R_view_source for path in paths[:2]] for paths in (first, again, other)]
    assert np.array_equal(views[0], views[1])
    assert not np.array_equal(views[0][0], views[2][0])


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
