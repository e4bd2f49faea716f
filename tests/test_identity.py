"""Mending identities, on people whose places, boxes and colours are written down here."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import observe, scene_truth

from dynacam.pipeline.cameras.shot_cameras import fixed_cameras
from dynacam.pipeline.fitting.identity.mend import mend_identities
from dynacam.pipeline.fitting.identity.motion import motion_cost
from dynacam.pipeline.fitting.identity.tracklet import End
from dynacam.pipeline.fitting.settings import RejoinSettings
from dynacam.pipeline.fitting.trust import trusted
from dynacam.pipeline.geometry.cameras import Equirect
from dynacam.pipeline.perception.appearance import PARTS
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.video.survey import Shot, Survey

UP, TIME_S = np.array([0.0, -1, 0]), np.arange(450) / 30
CAMERAS = fixed_cameras(
    Survey((1280, 720), False, "given", TIME_S, np.tile(np.eye(3), (450, 1, 1)), [Shot(0, 450, None)]),
    Shot(0, 450, None),
    Hints(fov_deg=60),
)
RED, BLUE = (110, 170, 150), (60, 140, 80)


def rows_of(track, frames, x_m, y_m=0.5, size_m=(0.6, 1.7), colour=RED, posed=True, score=0.95, distance_factor=1.0):
    """One stretch of a track, 10 m from the camera, and its rough places."""
    frame = np.arange(*frames)
    count = len(frame)
    root_m = np.column_stack([np.broadcast_to(value, count) for value in (x_m, y_m, 10.0)])
    half_m = np.array([*size_m, 0]) / 2
    box = np.hstack([CAMERAS.camera.project(root_m + sign * half_m) for sign in (-1, 1)])
    keypoints = np.tile([0, 0, 0.9 * posed], (count, 25, 1))
    cue_m, appearance = np.full((count, 25, 3), np.nan), np.tile(np.array(colour, float), (count, PARTS, 1))
    seen = Observations(frame, np.full(count, track), box, np.full(count, score), keypoints, cue_m, appearance)
    return seen, root_m * distance_factor


def mended(*stretches):
    seen, root_m = zip(*stretches, strict=True)
    return mend_identities(Observations.joined(seen), CAMERAS, np.vstack(root_m), UP, RejoinSettings())


def test_someone_who_somersaults_off_a_wall_stays_one_person():
    """The tucked body is placed far too deep, then lost; the tracker starts anew twice before the landing."""
    flight_s = np.arange(36) / 30
    x_m, y_m = 1.5 * flight_s, -1.3 - 4.3 * flight_s + 9.81 / 2 * flight_s**2
    people = mended(
        rows_of(0, (0, 90), 0.0, -1.3),
        rows_of(0, (90, 94), x_m[:4], y_m[:4], (1.4, 1.2), distance_factor=40),
        rows_of(0, (94, 102), x_m[4:12], y_m[4:12], (0.9, 0.9), posed=False, distance_factor=1.9),
        rows_of(1, (112, 124), x_m[22:34], y_m[22:34], (1.0, 1.3)),
        rows_of(2, (128, 170), 1.9 + np.arange(42) / 30),
    )
    assert set(people.track) == {0} and people.frame.tolist() == list(range(170))


@pytest.mark.parametrize(("colour", "count"), [(RED, 1), (BLUE, 2)])
def test_whoever_comes_out_of_hiding_is_the_same_person_only_in_the_same_clothes(colour, count):
    people = mended(
        rows_of(0, (0, 90), np.linspace(-3, 0, 90)), rows_of(1, (330, 420), np.linspace(0.6, 3, 90), colour=colour)
    )
    assert len(set(people.track)) == count


def test_someone_who_leaves_the_picture_is_not_taken_for_the_next_to_enter():
    people = mended(rows_of(0, (0, 90), np.linspace(2, 5.6, 90)), rows_of(1, (330, 420), np.linspace(5.6, 2, 90)))
    assert len(set(people.track)) == 2


def test_a_track_that_slides_onto_a_small_thing_does_not_take_its_person_along():
    x_m = np.arange(150) / 30 - 2
    people = mended(
        rows_of(0, (0, 60), x_m[:60]),
        rows_of(0, (60, 130), 0.0, -0.1, (0.4, 0.5), posed=False, score=0.4, distance_factor=3.4),
        rows_of(1, (80, 150), x_m[80:]),
    )
    assert set(people.track) == {0}
    np.testing.assert_allclose(people.box_xyxy, rows_of(0, (0, 150), x_m)[0].box_xyxy, atol=1e-6)


def test_someone_who_is_only_detected_for_a_long_while_keeps_their_rows():
    x_m = np.arange(300) / 40 - 4
    people = mended(
        rows_of(0, (0, 60), x_m[:60]),
        rows_of(0, (60, 240), x_m[60:240], posed=False),
        rows_of(0, (240, 300), x_m[240:]),
    )
    assert set(people.track) == {0} and len(people) == 300 and people.score.all()


def test_the_cost_of_a_motion_does_not_depend_on_where_the_world_s_origin_is():
    def cost(origin_m, offset_m):
        ends = (End(origin_m + [0, 0, 10] + step, np.zeros(3), 0.3, 1.0, origin_m) for step in (0, np.array(offset_m)))
        return motion_cost(*ends, 0.2, UP)

    for offset_m in ([0, 0, 1.0], [1.0, 0, 0], [4.0, 0, 0]):
        assert cost(np.array([40.0, 0, -10]), offset_m) == pytest.approx(cost(np.zeros(3), offset_m))
    assert cost(np.zeros(3), [0, 0, 1.0]) < cost(np.zeros(3), [1.0, 0, 0]) < cost(np.zeros(3), [4.0, 0, 0]) == np.inf


def test_a_whole_body_fitted_to_legs_at_the_pictures_top_is_not_trusted():
    truth = scene_truth("solo", frames=10)
    seen = observe(truth)[0]
    top, bottom = seen.box_xyxy[0, 1::2]
    # In rows 0 and 1 only the lower half is in view. The pose is squeezed into it in row 0, and is right in row 1.
    seen.box_xyxy[:2, 1::2] = 0, (bottom - top) / 2
    seen.keypoints[0, :, 1] = (seen.keypoints[0, :, 1] - top) / 2
    seen.keypoints[1, :, 1] -= (top + bottom) / 2
    seen.keypoints[1, seen.keypoints[1, :, 1] < 0, 2] = 0
    assert trusted(seen, truth.camera).posed.tolist() == [False] + [True] * 9


def test_two_tracks_on_either_side_of_a_seam_do_not_both_keep_one_pose():
    truth = scene_truth("solo", frames=5)
    seen, period_px = observe(truth)[0], 3000
    twin = replace(
        seen,
        track=seen.track + 1,
        box_xyxy=seen.box_xyxy + np.array([period_px, 0, period_px, 0]),
        keypoints=seen.keypoints + np.array([period_px, 0, 0]),
    )
    assert trusted(Observations.joined([seen, twin]), Equirect((period_px, period_px // 2))).posed.sum() == len(seen)
