"""The network's parts against independent answers, and the shipped model on a scene that it has not seen."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import dynacam, shifted, texture
from safetensors.torch import save_file
from scoring import clip, scored

from dynacam.benchmark.methods.still import standing_still
from dynacam.pipeline import Labels, open_dataset
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import assumed_intrinsics
from dynacam.pipeline.models.downloads import HubRefusal
from dynacam.trace_model import inference, weights
from dynacam.trace_model.canvas import Canvas, depth_anchors
from dynacam.trace_model.data.dataset import ClipDataset
from dynacam.trace_model.data.sample import as_sample, mirrored
from dynacam.trace_model.geometry import Skeleton, project
from dynacam.trace_model.losses.image import aligned, focal
from dynacam.trace_model.losses.motion import world_losses
from dynacam.trace_model.losses.objective import Objective
from dynacam.trace_model.losses.targets import targets_of
from dynacam.trace_model.memory import Memory, MemorySettings
from dynacam.trace_model.network import flow
from dynacam.trace_model.network.blocks import Block3d
from dynacam.trace_model.network.trace import Carry, Trace
from dynacam.trace_model.network.volumes import Cells, Volume
from dynacam.trace_model.settings import PRESETS
from dynacam.trace_model.tracks import Rows, Smoothing, finish

collate = torch.utils.data.default_collate


@pytest.fixture(scope="module")
def shipped():
    return weights.load_network()


def sample_of(labels, size=(320, 192), body_name="dynacam-open-1"):
    image = texture(0, (320, 180))
    return as_sample([np.roll(image, 3 * k, 1) for k in range(len(labels.time_s))], labels, Canvas(size), body_name)


def test_the_code_is_the_papers_under_its_camera():
    canvas, root, k = Canvas((512, 512)), np.array([0.7, -0.4, 5.0]), 1 / np.tan(np.radians(25))
    assert assumed_intrinsics((512, 512))[0, 0] == pytest.approx(549, abs=1)
    assert canvas.root_of(
        k * np.array([1, root[1], root[0]]) / root[2], assumed_intrinsics((512, 512))
    ) == pytest.approx(root)
    assert depth_anchors(64)[[3, 53, 59, 63]] == pytest.approx([k, k / 10, k / 20, k / 100])


def test_the_skeleton_with_gradients_is_the_body(body):
    rng = np.random.default_rng(0)
    pose, betas, root = rng.normal(0, 0.4, (3, 24, 3)), rng.normal(size=(3, 10)), np.zeros((3, 3))
    joints, keypoints = Skeleton(body)(torch.tensor(rotations.exp(pose)).float(), torch.tensor(betas).float())
    assert np.abs(joints.numpy() - body.joints(pose, betas, root)).max() < 1e-5
    assert np.abs(keypoints.numpy() - body.keypoints(pose, betas, root)).max() < 1e-5


@pytest.mark.parametrize("flip", [False, True])
def test_a_sample_agrees_with_itself(body, flip):
    sample = sample_of(clip().frames(5, 9))
    sample = mirrored(sample) if flip else sample
    present = sample["present"]
    K, points = sample["K"][present.nonzero()[:, 1]], sample["keypoints_camera"][present]
    assert (
        project(points + sample["root_camera"][present][:, None], K) - sample["keypoints_2d"][present]
    ).abs().max() < 0.01
    posed = Skeleton(body)(rotations.exp(sample["pose"][present], torch), sample["betas"][present])[1]
    assert (posed - points).abs().max() < 0.005
    assert torch.allclose(sample["T_camera_world"][0], torch.eye(4), atol=1e-6)
    hips, box = sample["keypoints_2d"][present][:, 8], sample["box_xyxy"][present]
    assert ((hips > box[:, :2] - 2) & (hips < box[:, 2:] + 2)).all()


def test_rejected_rows_are_ignored_and_another_bodys_shape_is_masked():
    labels = clip().frames(0, 2)
    sample = sample_of(labels.with_arrays(accepted=np.arange(len(labels)) > 0), body_name="smpl")
    assert sample["present"].sum() == len(labels) - 1
    assert sample["ignore"][0].any() and not sample["ignore"][1].any()
    assert sample["has_pose"].any() and not sample["has_betas"].any()


def test_the_focal_loss_leaves_ignored_cells_alone():
    logit, heat = torch.zeros(4), torch.tensor([1, 0.5, 0, 0])
    assert focal(logit, heat, torch.tensor([1, 1, 1, 0])) == pytest.approx(np.log(2) / 4 * (2 + 0.5**4))


def test_the_trainers_procrustes_undoes_a_similarity_but_no_mirror():
    truth, known = torch.randn(3, 25, 3, generator=torch.manual_seed(0)), torch.arange(25).expand(3, 25) > 4
    points = 2 * truth @ rotations.exp(torch.randn(3, 3), torch) + 1 + 9 * ~known[..., None]
    assert (aligned(points, truth, known) - truth)[known].abs().max() < 1e-4
    assert (aligned(points * torch.tensor([-1, 1, 1]), truth, known) - truth)[known].abs().mean() > 0.3


def test_the_true_world_motion_has_no_loss(shipped, body):
    batch = collate([sample_of(clip().frames(0, 6))])
    targets, present = targets_of(batch, shipped), batch["present"]
    R_world_camera, turns = targets.rows("T_camera_world")[:, :3, :3].mT, rotations.exp(targets.rows("pose"), torch)
    path = targets.tracks(rotations.rotate(R_world_camera, targets.rows("root_camera")))
    steps = path.diff(dim=2, prepend=path[:, :, :1])[present]
    given = R_world_camera @ turns[:, 0], targets.rows("keypoints_camera") @ turns[:, 0], targets, shipped.canvas
    losses = world_losses(steps, *given)
    assert losses.pop("world_relative_rotation") < 0.015
    assert max(losses.values()) < 1e-4
    doubled = world_losses(2 * steps, *given)
    assert doubled["world_translation"] < 1e-4 < 0.01 < doubled["world_velocity"] < doubled["world_path"]


def test_a_batch_with_no_one_in_it_still_trains(body):
    labels, preset = clip().frames(0, 2), PRESETS["small"]
    batch = collate([sample_of(labels.with_arrays(accepted=np.zeros(len(labels), bool)))])
    total = Objective(Trace(preset.architecture), preset, body)(batch)[0]
    total.backward()
    assert total.isfinite() and total > 0


def test_reading_patches_equals_the_whole_volume():
    torch.manual_seed(0)
    volume, block = Volume(torch.randn(2, 3, 9, 10), torch.randn(2, 3, 8, 10)), Block3d(3)
    torch.nn.init.normal_(block.second.weight)
    whole = block(volume.front[:, :, None] + volume.above[:, :, :, None])
    found = block(volume.patches(Cells(*torch.tensor([[1], [3], [4], [6]]))))
    assert torch.allclose(found.flatten(), whole[1, :, 1, 2, 4], atol=1e-5)


def test_the_quick_resnet_is_timms(shipped):
    import timm

    reference, images = (
        timm.create_model("resnet18").eval(),
        torch.rand(1, 3, 64, 96, generator=torch.manual_seed(0)) * 255,
    )
    reference.load_state_dict(shipped.backbone.trunk.state_dict(), strict=False)
    found = []
    hook = shipped.backbone.coarse.register_forward_pre_hook(lambda module, given: found.append(given[0]))
    shipped.backbone(images)
    hook.remove()
    assert torch.allclose(
        found[0], reference.forward_intermediates(shipped.backbone.normalised(images))[1][3], atol=1e-3
    )


@torch.no_grad()
def test_chunks_carry_their_state_and_the_camera_is_read_from_flow(shipped):
    backdrop = texture(1, (480, 320))
    images = torch.tensor(np.array([shifted(backdrop, -2.5 * k, k, size=(320, 192)) for k in range(6)])).permute(
        0, 3, 1, 2
    )[None]
    step_s, K, carry = torch.full((1, 6), 1 / 30), torch.tensor(assumed_intrinsics((320, 192))[None]).float(), Carry()
    whole = shipped.maps(images, step_s, K, Carry())
    shipped.maps(images[:, :4], step_s[:, :4], K, carry)
    assert torch.allclose(shipped.maps(images[:, 4:], step_s[:, 4:], K, carry).mesh, whole.mesh[4:], atol=1e-3)
    assert (whole.camera.K[5] - K[0])[:2, 2].tolist() == pytest.approx([-12.5, 5], abs=0.4)


def test_papers_heads_have_the_published_size():
    with torch.device("meta"):
        network = Trace(PRESETS["paper"].architecture)
    heads = [p for name, p in network.named_parameters() if not name.startswith(("backbone.", "flow."))]
    assert sum(p.numel() for p in heads) == pytest.approx(17.4e6, rel=0.05)


def repeat_first_output(module):
    """Make a module compute once, and from then on return that output without a gradient."""
    module.register_forward_hook(lambda _, given, output: setattr(module, "forward", lambda *_: output.detach()))


def test_paper_gives_every_trainable_part_a_gradient_and_learns_a_fixed_batch(body, monkeypatch):
    """At a quarter of the published side, which changes only the width of the bird's-eye branches' first layers."""
    # RAFT has random weights here, so further iterations would not improve its flow.
    monkeypatch.setattr(flow, "_RAFT_ITERATIONS", 1)
    torch.manual_seed(0)
    paper = PRESETS["paper"]
    network = Trace(paper.architecture.model_copy(update={"canvas": (128, 128)}))
    trainable = {name: p for name, p in network.named_parameters() if p.requires_grad}
    assert not any(name.startswith("flow.") for name in trainable)
    for parameter in trainable.values():
        # Residuals start at zero, which would hide the layers before them for one step.
        if not parameter.any():
            parameter.data.normal_(std=1e-3)
    # The backbones are the slow part, so only the first step runs and trains them.
    repeat_first_output(network.flow)
    repeat_first_output(network.backbone)
    objective, batch = Objective(network, paper, body), collate([sample_of(clip().frames(0, 3), (128, 128))])
    optimiser = torch.optim.Adam(trainable.values(), 4e-4, fused=True)

    def losses():
        torch.manual_seed(0)
        total, terms = objective(batch)
        assert set(terms) == set(paper.weights)
        assert [name for name, term in terms.items() if not term.isfinite()] == []
        return total, {name: paper.weights[name] * term.item() for name, term in terms.items()}

    total, first = losses()
    total.backward()
    assert [name for name, p in trainable.items() if p.grad is None or not 0 < p.grad.abs().max() < np.inf] == []
    before = network.backbone.trunk.conv1.weight.clone()
    optimiser.step()
    assert not torch.equal(before, network.backbone.trunk.conv1.weight)
    for _ in range(2):
        optimiser.zero_grad()
        losses()[0].backward()
        optimiser.step()
    with torch.no_grad():
        last_total, last = losses()
    assert last_total < total and sum(last.values()) < 0.5 * sum(first.values())
    # The heat maps dominate that sum, so the bodies and the world paths must also improve on their own.
    for group in (("mpjpe", "pa_mpjpe", "pose", "projection"), "world_"):
        assert sum(last[name] - 0.95 * term for name, term in first.items() if name.startswith(group)) < 0, group


def test_paper_takes_a_bev_checkpoint_and_refuses_random_weights(tmp_path, monkeypatch):
    def refuse(repo, name):
        raise HubRefusal(f"the hub refuses {repo}")

    monkeypatch.setattr(weights, "from_hub", refuse)
    network = Trace(PRESETS["paper"].architecture.single_frame().model_copy(update={"canvas": (128, 128)}))
    with pytest.raises(InputError, match="Random weights will not be frozen"):
        weights.load_backbones(network, None, None)
    torch.save(
        {f"module.backbone.{k}": v * 0 + 2 for k, v in network.backbone.trunk.state_dict().items()},
        tmp_path / "BEV.pth",
    )
    weights.load_backbones(network, tmp_path / "BEV.pth", None)
    assert (network.backbone.trunk.conv2.weight == 2).all() and (network.backbone.mean == 127.5).all()
    save_file({"conv1.weight": torch.zeros(3)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="does not hold the weights"):
        weights.load_backbones(network, tmp_path / "other.safetensors", None)


def follow(columns, offsets, confidence=0.9, keep_first=False):
    """The memory's identities for people at these columns of the code, ten frames a second."""
    memory, found = Memory(MemorySettings(), keep_first), []
    for k, (now, moved) in enumerate(zip(columns, offsets, strict=True)):
        code = np.array([[0.2, 0, u] for u in now]).reshape(-1, 3)
        offset = None if moved is None else np.tile([0, 0, moved], (len(code), 1))
        found.append(memory.step(k / 10, code, offset, np.full(len(code), confidence), 2.0, np.zeros_like).tolist())
    return found


def test_motion_offsets_keep_identities_through_a_whip_pan():
    columns = [[0.0, 0.2], [0.2, 0.4]]
    assert follow(columns, [0, 0.2])[1] == [0, 1]
    assert follow(columns, [None, None])[1][0] == 1


def test_the_memory_drops_doubles_and_forgets_all_but_subjects():
    assert follow([[0.0, 0.01]], [0]) == [[0, -1]]
    assert follow([[0.0]], [0], confidence=0.3) == [[-1]]
    away = [[0.0], *[[]] * 40, [0.0]]
    assert follow(away, [0] * 42)[-1] == [1]
    assert follow(away, [0] * 42, keep_first=True)[-1] == [0]


def test_world_steps_let_someone_walk_behind_the_first_camera():
    frame, angle = np.delete(np.arange(120), range(50, 60)), np.arange(120) * 2 * np.pi / 120
    circle = 3 * np.column_stack([np.sin(angle), 0 * angle, np.cos(angle)])
    velocity, count = np.diff(circle, axis=0, prepend=circle[:1]) * 30, len(frame)
    turns = np.tile(np.eye(3), (count, 24, 1, 1))
    rows = Rows(
        frame,
        0 * frame,
        np.ones(count),
        np.tile([0, 0, 3.0], (count, 1)),
        turns,
        np.zeros((count, 10)),
        velocity[frame],
        turns[:, 0],
    )
    track, path = finish(rows, np.arange(120) / 30, 1 / 30, Smoothing(), online=False, anchored=False)
    assert np.abs(path - circle).max() < 0.06 and path[60, 2] < -2.9
    assert (track.confidence == 0).sum() == 10


def test_fresh_samples_are_reproducible_and_never_repeat(synthetic):
    first, again, other = (ClipDataset([synthetic], None, size=(160, 96), seed=seed) for seed in (0, 0, 1))
    sample = first[7]
    assert sample["images"].shape == (10, 3, 96, 160)
    assert all(torch.equal(value, again[7][key]) for key, value in sample.items())
    samples = [data[k] for data in (first, other) for k in range(4)]
    assert len({(own["K"] @ own["T_camera_world"][:, :3]).numpy().tobytes() for own in samples}) == 8


def test_the_shipped_model_beats_standing_still_and_online_never_looks_back(synthetic, shipped, body):
    own = next(open_dataset(synthetic).clips())
    frames, K = list(zip(own.labels.time_s, own.frames(), strict=True)), own.labels.K[0]
    found = inference.run(shipped, frames, body, K)
    scores = scored(own.labels, found)
    assert scores["idf1"] > 0.8
    assert scores["traj_m"] < 0.6 * scored(own.labels, standing_still(own.labels))["traj_m"]

    online = inference.Options(online=True)
    whole, start = (inference.run(shipped, part, body, K, online) for part in (frames[:24], frames[:16]))
    assert np.allclose(whole.frames(0, 16).root_world, start.root_world, atol=1e-4)
    assert len(inference.run(shipped, frames[:3], body, K, replace(online, memory=MemorySettings(2, 2)))) == 0


def test_predict_follows_the_chosen_subject_of_a_bare_video(synthetic, tmp_path):
    own = next(open_dataset(synthetic).clips())
    subject = own.labels.rows(own.labels.person_id == own.labels.meta["subjects"][0])
    done = dynacam("predict", own.video, "--method", "trace", "--box", *subject.box_xyxy[0], "--out", tmp_path)
    assert done.returncode == 0 and done.stderr == "", done.stderr
    found = Labels.load(tmp_path / "clips" / own.id / "labels.npz")
    assert len(set(found.person_id)) == 1 and scored(subject, found)["coverage"] > 0.8
    assert (tmp_path / "clips" / own.id / "overlay.mp4").stat().st_size > 10_000
