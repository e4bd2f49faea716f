"""Posters and still limbs, in drawn and encoded videos whose motion is known."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import fit, observe, scene_truth, texture

from dynacam.pipeline.cameras.shot_cameras import fixed_cameras
from dynacam.pipeline.fitting.holding import held_still
from dynacam.pipeline.fitting.likenesses import sort_figures
from dynacam.pipeline.fitting.quality import judge_clip
from dynacam.pipeline.labels import groups
from dynacam.pipeline.perception.appearance import PARTS
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.picture_watcher import PictureWatcher
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.video.decode import Video, decode
from dynacam.pipeline.video.survey import Shot, Survey

FPS, FRAMES, SIZE = 15, 60, (320, 240)
TIME_S = np.arange(FRAMES) / FPS
ROOM, CLOTH = texture(0) // 2 + 100, texture(1) // 2
ANKLE = 11
# fmt: off
STANDING = np.array([
    [0, 50], [0, 70], [-15, 70], [-24, 98], [-28, 125], [15, 70], [24, 98], [28, 125], [0, 125], [-9, 125], [-12, 162],
    [-14, 200], [9, 125], [12, 162], [14, 200], *[[0, 48]] * 4, *[[14, 204]] * 3, *[[-14, 204]] * 3,
], float)
# fmt: on


def figure(x, lean_px=0.0):
    """Keypoints (FRAMES, 25, 2) of someone whose feet are at x, and whose head is `lean_px` beside them."""
    x, lean_px = (np.broadcast_to(value, FRAMES)[:, None] for value in (x, lean_px))
    return STANDING + (x + lean_px * (204 - STANDING[:, 1]) / 156)[..., None] * [1, 0]


def drawn(image, points):
    mask = np.zeros(SIZE[::-1], np.uint8)
    for chain in ([0, 1, 8], [4, 3, 2, 5, 6, 7], [11, 10, 9, 2], [14, 13, 12, 5]):
        cv2.polylines(mask, [((points[chain] - [points[8, 0] - 160, 0]) * 16).astype(np.int32)], False, 255, 14, 16, 4)
    shift = np.array([[1, 0, points[8, 0] - 160], [0, 1, 0]])
    cloth, cover = (cv2.warpAffine(layer.astype(np.float32), shift, SIZE) for layer in (CLOTH, mask / 255))
    return image + (cloth - image) * cover[..., None]


def watched(tmp_path, figures, answers=None, shift_px=0.0, panoramic=False, camera_moves=False):
    """Film figures with noise, flicker and frequent key frames, and watch them where a pose model says they are."""
    rng, images, shift_px = np.random.default_rng(0), [], np.broadcast_to(shift_px, FRAMES)
    for k in range(FRAMES):
        image = ROOM.astype(np.float32)
        for points in figures:
            image = drawn(image, points[k])
        image = cv2.warpAffine(image, np.array([[1, 0, shift_px[k]], [0, 1, 0]]), SIZE, borderMode=cv2.BORDER_WRAP)
        image = image * (1 + 0.06 * np.sin(2 * k) - 0.003 * k) + 3 * rng.standard_normal(image.shape, np.float32)
        images.append(image.clip(0, 255).astype(np.uint8))
    video = write_video(tmp_path / "a.mp4", images, fps=FPS, gop_size=8)

    shifts = np.tile(shift_px, len(figures))[:, None, None] * [1, 0]
    truth, rows = np.concatenate(figures) + shifts, FRAMES * len(figures)
    seen = Observations(
        frame=np.arange(rows) % FRAMES,
        track=np.arange(rows) // FRAMES,
        box_xyxy=np.hstack([truth.min(1) - 8, truth.max(1) + 8]),
        score=np.ones(rows),
        keypoints=np.dstack([np.concatenate(answers or figures) + shifts, np.full((rows, 25), 0.9)]),
        cue_m=np.full((rows, 25, 3), np.nan),
        appearance=np.zeros((rows, PARTS, 3)),
    )
    shot = Shot(0, FRAMES, None)
    survey = Survey(SIZE, panoramic, "given", TIME_S, np.tile(np.eye(3), (FRAMES, 1, 1)), [shot])
    survey.drift[:, 0, 2] = shift_px * survey.thumbnail_size[0] / SIZE[0]
    watcher, by_frame = PictureWatcher(survey, seen, camera_moves), groups(seen.frame)
    with ThreadPoolExecutor(1) as pool:
        for frame in decode(Video(video)):
            watcher.add(frame, by_frame[frame.index], pool)
    return watcher.completed(), fixed_cameras(survey, shot, Hints())


@pytest.mark.parametrize("shift_px", [0.0, 3 * np.sin(TIME_S)], ids=["fixed", "drifting"])
def test_a_poster_is_told_from_someone_who_sways_by_a_centimetre(tmp_path, shift_px):
    seen, _ = watched(tmp_path, [figure(80), figure(230, np.sin(1.5 * TIME_S))], shift_px=shift_px)
    people, likenesses = sort_figures(seen, TIME_S, None)
    np.testing.assert_array_equal(people.box_xyxy, seen.box_xyxy[FRAMES:])
    np.testing.assert_allclose(likenesses.box_xyxy, seen.box_xyxy[:FRAMES])


def test_under_a_moving_camera_a_poster_is_told_from_someone_who_moves_an_arm(tmp_path):
    waving = figure(210)
    waving[:, [3, 4], 0] += 2 * np.sin(1.5 * TIME_S)[:, None]
    seen, _ = watched(tmp_path, [figure(60), waving], shift_px=15 * TIME_S, camera_moves=True)
    people, likenesses = sort_figures(seen, TIME_S, None, camera_moves=True)
    np.testing.assert_array_equal(people.box_xyxy, seen.box_xyxy[FRAMES:])
    np.testing.assert_allclose(likenesses.box_xyxy, seen.box_xyxy[:FRAMES])
    assert np.isnan(seen.still_s).all()


def test_a_walker_whose_corners_lie_on_the_background_is_no_poster():
    truth = scene_truth("solo", frames=60)
    seen = replace(observe(truth)[0], deformation=np.zeros(len(truth)))
    assert not len(sort_figures(seen, truth.time_s, None, camera_moves=True).likenesses)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_poster_stays_one_when_someone_walks_in_front_of_it(tmp_path, swapped):
    seen, _ = watched(tmp_path, [figure(160), figure(40 + 60 * TIME_S)])
    if swapped:
        seen = replace(seen, track=np.where(seen.frame < 30, seen.track, 1 - seen.track))
        seen = seen.rows(np.lexsort((seen.frame, seen.track)))
    people, likenesses = sort_figures(seen, TIME_S, None)
    assert len(likenesses) == FRAMES and np.ptp(likenesses.box_xyxy, axis=0).max() < 20
    assert len(people) >= FRAMES - 10 and len(np.unique(people.frame)) == len(people)


def test_someone_who_freezes_and_then_walks_away_is_a_person(tmp_path):
    seen, _ = watched(tmp_path, [figure(100 + 150 * (TIME_S - 3.4).clip(0))])
    assert not len(sort_figures(seen, TIME_S, None).likenesses)


def test_a_likeness_keeps_its_box_and_changes_nothing_else(body):
    seen, survey, shot = observe(scene_truth("solo", frames=20))
    poster = seen.rows(np.zeros(len(seen), int))
    poster.keypoints[..., :2] -= 100
    poster = replace(poster, frame=seen.frame, box_xyxy=poster.box_xyxy - 100, deformation=np.zeros(len(seen)))
    both, cameras = (
        Observations.joined([poster, replace(seen, track=seen.track + 1)]),
        fixed_cameras(survey, shot, Hints()),
    )
    alone, labels = fit(seen, cameras, Hints(), body), fit(both, cameras, Hints(), body)
    ignored = labels.rows(labels.rejection == "not_a_person")
    assert len(ignored) == len(seen) and np.isnan(ignored.pose).all() and not ignored.accepted.any()
    np.testing.assert_allclose(ignored.box_xyxy, poster.box_xyxy.clip(0), atol=1e-3)
    np.testing.assert_array_equal(labels.joints_world[labels.person_id == 0], alone.joints_world)
    assert judge_clip(labels) == judge_clip(alone)


@pytest.mark.parametrize("panoramic", [False, True], ids=["flat", "panorama"])
def test_a_keypoint_does_not_jump_while_the_picture_is_still(tmp_path, panoramic):
    truth, neighbour = figure(100), figure(160 + 10 * np.sin(6 * TIME_S))
    answers = truth + np.random.default_rng(0).normal(0, 1.5, truth.shape)
    answers[20:35, ANKLE] += [-25, -30]
    answers[45, ANKLE, 0] += 55
    held = held_still(*watched(tmp_path, [truth, neighbour], [answers, neighbour], panoramic=panoramic)).keypoints
    np.testing.assert_allclose(held[:FRAMES, ANKLE, :2], truth[:, ANKLE], atol=1)
    np.testing.assert_allclose(held[:FRAMES, [ANKLE, 0], 2], [[0.9 * 44 / 60, 0.9]] * FRAMES, atol=0.02)


@pytest.mark.parametrize(
    "travel_px", [2 * TIME_S, 8 * TIME_S, 6.0 * (np.arange(FRAMES) // 4)], ids=["creeping", "slow", "repeated frames"]
)
def test_real_motion_is_kept(tmp_path, travel_px):
    truth = figure(100 + travel_px)
    held = held_still(*watched(tmp_path, [truth])).keypoints
    assert np.abs(held[..., :2] - truth).max() < 2.5 and held[..., 2].min() > 0.89


def test_limbs_that_walk_behind_a_counter_are_not_held(tmp_path):
    truth = figure(60 + 50 * TIME_S)
    shown = truth.copy()
    shown[..., 1] = shown[..., 1].clip(max=125)
    seen, cameras = watched(tmp_path, [shown], [truth])
    assert np.isfinite(seen.still_s).all()
    np.testing.assert_allclose(held_still(seen, cameras).keypoints[..., :2], truth, atol=0.01)


def test_observations_without_the_pictures_evidence_load_as_unknown(tmp_path):
    seen = observe(scene_truth("solo", frames=3))[0]
    np.savez(tmp_path / "seen.npz", **dict(list(vars(seen).items())[:7]))
    loaded = Observations.load(tmp_path / "seen.npz")
    assert loaded.still_s.shape == (3, 25) and np.isnan(loaded.still_s).all() and np.isnan(loaded.deformation).all()
