from itertools import islice

import cv2
import numpy as np
import pytest
from helpers import texture

from dynacam.pipeline.decisions.decision import Decision, on_shot
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.video.decode import Video, decode
from dynacam.pipeline.video.shot_finder import ShotFinder
from dynacam.pipeline.video.survey import survey

ROOM = cv2.GaussianBlur(texture(0), (0, 0), 3) // 3 + 140


def walker(x, phase):
    image = ROOM.copy()
    for side in (-1, 1):
        cv2.line(image, (round(x), 130), (round(x + side * 35 * np.sin(phase)), 215), (30, 30, 40), 18)
        cv2.line(image, (round(x), 70), (round(x + side * 45 * np.cos(phase)), 115), (90, 60, 50), 10)
    return cv2.line(image, (round(x), 45), (round(x), 130), (80, 30, 40), 32)


def take(x, speed, frames):
    return np.array([walker(x + speed * k, x + k / 8) for k in range(frames)], np.float32)


def mixed(first, second, start, length):
    share = np.clip((np.arange(len(first)) - start + 1) / (length + 1), 0, 1).astype(np.float32)[:, None, None, None]
    return first * (1 - share) + second * share


def parts(images):
    finder = ShotFinder()
    for image in images:
        finder.add(np.clip(image, 0, 255).astype(np.uint8))
    return finder.parts(np.zeros(len(images)))


def assert_covers(part, start, length):
    assert part.blended
    assert start - length / 2 - 2 <= part.start <= start + length / 8
    assert start + length * 7 / 8 <= part.stop <= start + 1.5 * length + 2


@pytest.mark.parametrize("length", [3, 10, 30])
def test_a_dissolve_in_which_only_the_person_changes_parts_two_shots(length):
    frames = length + 40
    first, between, second = parts(mixed(take(60, 1, frames), take(260, -1, frames), 20, length))
    assert not first.blended and not second.blended
    assert_covers(between, 20, length)


def test_a_dissolve_between_two_moments_of_real_footage_is_found(data):
    images = np.array([frame.thumbnail((416, 312)) for frame in islice(decode(Video(data / "pets09/vtest.avi")), 150)])
    assert len(parts(images)) == 1
    assert_covers(parts(mixed(images[:40], images[110:], 15, 10))[1], 15, 10)


@pytest.mark.parametrize("level", [0, 255])
def test_fades_belong_to_no_shot(tmp_path, level):
    shown = np.interp(np.arange(90), [0, 10, 35, 45, 48, 58], [0, 1, 1, 0, 0, 1])[:, None, None, None]
    images = (take(60, 2, 90) * shown + level * (1 - shown)).astype(np.uint8)
    shots = survey(Video(write_video(tmp_path / "a.mp4", images))).shots
    assert [shot.rejection for shot in shots] == ["a dissolve or a fade", None] * 2
    np.testing.assert_allclose([shot.start for shot in shots], [0, 10, 36, 58], atol=2)


def test_a_drop_across_a_newly_found_dissolve_holds_on_both_sides():
    early, late = (5, 0, 0, 9, 9), (70, 20, 0, 29, 9)
    drop = Decision(do="drop", source="a", footage="0", frames=(5, 70), people=([early, late],))
    (first,), (second,) = on_shot([drop], "a-s0", range(30)), on_shot([drop], "a-s2", range(40, 80))
    assert (first.frames, first.people, second.frames, second.people) == ((5, 29), ([early],), (40, 70), ([late],))
    assert on_shot([drop], "a-s3", range(80, 90)) == []


def test_fast_motion_blur_and_changing_light_are_no_dissolves():
    images, time = take(40, 2, 120), np.arange(120)[:, None, None, None]
    dip = 1 - 0.5 * np.clip(1 - np.abs(time % 40 - 20) / 8, 0, 1)
    lamp = cv2.GaussianBlur(cv2.circle(np.zeros((240, 320)), (160, 120), 80, 1, cv2.FILLED), (0, 0), 4)[..., None]
    blurred = images.reshape(-1, 4, *ROOM.shape).mean(1)
    for video in (images[::5], blurred, images * dip, images * (0.6 + lamp * (1 - dip))):
        assert not any(part.blended for part in parts(video))
