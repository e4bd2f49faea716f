"""Each hard layout holds the difficulty that it is named after."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from helpers import scene_truth

from dynacam.pipeline.building.synthetic import plan_takes
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.motion.library import described_as
from dynacam.pipeline.settings.synth import LayoutName, SynthSettings
from dynacam.pipeline.skeleton import ANKLES, HIPS, KNEES, LEGS, NECK, PELVIS
from dynacam.pipeline.synth.layouts import LAYOUTS
from dynacam.pipeline.synth.raycast import Renderer
from dynacam.pipeline.synth.situations import SITUATIONS
from dynacam.pipeline.synth.staging import Material, compose


def scene_of(body, layout, variant=0, time_s=None, captures=()):
    time_s = np.arange(120) / 30 if time_s is None else time_s
    return compose(layout, variant, time_s, Material(list(captures)), body, np.random.default_rng(variant))


def knee_bend_deg(truth):
    hip, knee, ankle = (truth.keypoints_world[:, part] for part in (HIPS, KNEES, ANKLES))
    return np.degrees(np.arccos((rotations.unit(knee - hip) * rotations.unit(ankle - knee)).sum(-1)))


def surface_height_m(props, points):
    """The height of the highest block under each point, or of the floor."""
    height = np.zeros(points.shape[:-1])
    for prop in props:
        local = (points - prop.centre_m) @ rotations.exp(np.array([0, prop.heading, 0]))
        height = np.maximum(height, prop.size_m[1] * (np.abs(local) < prop.size_m / 2)[..., ::2].all(-1))
    return height


def test_layouts_are_made_when_named_and_not_otherwise(tmp_path):
    def ids(**given):
        return [job.id for job in plan_takes(SynthSettings(**given), DatasetFolder(tmp_path), [])]

    assert ids(scenes=5) == ["panorama-000", "street-000", "plaza-000", "solo-000", "panorama-001"]
    assert ids(layouts=["poster", "stairs"]) == ["poster-000", "stairs-000"]
    assert ids(layouts=["poster", "solo", "poster"], scenes=3) == ["poster-000", "solo-000", "poster-001"]
    assert {*get_args(LayoutName), "travelling"} == set(LAYOUTS)


@pytest.mark.parametrize("layout", SITUATIONS)
def test_the_shortest_shot_has_its_people(body, layout):
    scene = scene_of(body, layout, time_s=np.arange(10) / 120)
    assert len(scene.truth(body, np.ones((10, len(scene.actors))))) >= 10 * LAYOUTS[layout].people


def test_the_frame_or_a_counter_hides_the_subject_s_legs(body):
    truth = scene_truth("waist_up")
    subject = truth.keypoints_2d[truth.person_id == 0]
    assert truth.accepted.all() and (subject[:, KNEES, 1] > 540).all() and (subject[:, NECK, 1] > 0).all()
    _, (subject, bystander) = next(Renderer(scene_of(body, "counter"), body).frames())
    assert 0.3 < subject < 0.7 and bystander == 1


def test_a_poster_shows_a_person_who_is_not_in_the_truth(body):
    scene = scene_of(body, "poster")
    poster = scene.props[-1]
    blank = replace(poster, picture=np.broadcast_to(poster.picture[0, 0], poster.picture.shape))
    with_person, without = (
        next(Renderer(replace(scene, actors=[], props=[prop]), body).frames())[0] for prop in (poster, blank)
    )
    y, x = np.nonzero(np.abs(with_person.astype(int) - without).max(-1) > 70)
    assert np.ptp(y) > 80 and np.ptp(y) > 2 * np.ptp(x) and len(scene.actors) == 1


def test_still_people_barely_move_and_the_upright_one_has_straight_knees():
    upright, seated = scene_truth("upright"), scene_truth("seated")
    for truth in (upright, seated):
        moved_m = np.ptp(truth.keypoints_world, axis=0).max(1)
        assert moved_m[LEGS].max() < 1e-9 and 0.005 < moved_m.max() < 0.08
    assert knee_bend_deg(upright).max() < 5 and knee_bend_deg(seated).min() > 60


def test_sitting_down_ends_on_the_seat(body):
    scene = scene_of(body, "sitting_down")
    hips = scene.actors[0].motion.root_m
    assert hips[0, 1] - hips[-1, 1] > 0.25 and 0.05 < hips[-1, 1] - surface_height_m(scene.props, hips[-1]) < 0.15


@pytest.mark.parametrize(("variant", "capture"), [(0, None), (1, None), (0, "83_35"), (1, "114_08")])
def test_feet_rest_on_the_stairs(body, request, variant, capture):
    captures = [request.getfixturevalue("data") / "cmu_more" / f"{capture}.bvh.gz"] if capture else []
    scene = scene_of(body, "stairs", variant, captures=captures)
    motion, betas = scene.actors[0].motion, scene.actors[0].betas
    mesh = body.vertices(motion.pose[::3], np.tile(betas, (40, 1)), motion.root_m[::3], body.outline_vertices)
    clearance_m = (mesh[..., 1] - surface_height_m(scene.props, mesh)).min(1)
    assert motion.name == (capture or "stairs")
    assert (motion.root_m[-1, 1] - motion.root_m[0, 1]) * (-1) ** variant > 0.3
    assert np.median(np.abs(clearance_m)) < 0.03


def test_children_are_short_and_have_larger_heads_for_their_size():
    truth = scene_truth("children")
    adult, child = (truth.keypoints_world[truth.person_id == person][0] for person in (0, 1))
    trunk, head = (
        np.linalg.norm(child[a] - child[b]) / np.linalg.norm(adult[a] - adult[b]) for a, b in ((NECK, PELVIS), (17, 18))
    )
    assert trunk < 0.8 and head > 1.1 * trunk


def test_a_dissolve_mixes_two_takes_and_accepts_neither_meanwhile(body):
    scene = scene_of(body, "dissolve", time_s=np.array([0.0, 1.0, 2.0]))
    mixed = list(Renderer(scene, body).frames())[1][0]
    alone = [list(Renderer(replace(scene, actors=[replace(a, fade=None)]), body).frames())[1][0] for a in scene.actors]
    assert np.abs(mixed - np.mean(alone, 0)).max() <= 0.5
    truth = scene.truth(body, np.ones((3, 2)))
    assert truth.person_id.tolist() == [0, 0, 1, 1] and truth.accepted.tolist() == [True, False, False, True]


def test_captures_are_found_by_their_descriptions(tmp_path):
    files = [tmp_path / f"{name}.bvh.gz" for name in "abc"]
    assert described_as(files, "sit") == []
    (tmp_path / "index.csv").write_text("clip,split,Description\na,test,Sitting down\nb,test,opposite\nc,test,\n")
    assert described_as(files, "sit") == files[:1]
