"""The guides' commands, and then what they left: the report, validation, exports and the release."""

import contextlib
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import jobs_in_this_process, texture
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pymotion.io.bvh import BVH
from pymotion.ops.skeleton import fk
from scoring import clip, write_model
from smplx.lbs import lbs

from dynacam.benchmark.exporters.export import export
from dynacam.benchmark.exporters.item import Options
from dynacam.benchmark.importers import convert
from dynacam.benchmark.importers.truth import import_truth
from dynacam.cli.main import main
from dynacam.flows import regenerate
from dynacam.pipeline import Labels, open_dataset
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.report.preview import preview
from dynacam.pipeline.settings.manifest import read_manifest
from dynacam.pipeline.skeleton import COCO17, SMPL_JOINTS, SMPL_PARENTS, SOLES
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.validation.dataset import validate
from dynacam.pipeline.validation.labels import check_labels
from dynacam.pipeline.validation.leaks import share_moments, tiny_frames
from dynacam.pipeline.video.decode import Video, decode
from dynacam.pipeline.viz.upright import R_Z_UP_Y_UP, tracks_of, upright

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def day(street, tmp_path_factory):
    """The folder in which the guides have been followed, and what each command printed."""
    folder, printed = tmp_path_factory.mktemp("private-place"), {}
    (folder / "footage").mkdir()
    shutil.copy(street[0], folder / "footage")
    with contextlib.chdir(folder):
        for line in re.findall(r"(?m)^dynacam (.*)$", (ROOT / "docs" / "guides.md").read_text()):
            # Other tests build with workers, but only this one regenerates with them.
            workers = jobs_in_this_process() if line.startswith("build") else contextlib.nullcontext()
            with workers, contextlib.redirect_stdout(out := io.StringIO()):
                assert main(shlex.split(line)) == 0, f"{line}\n{out.getvalue()}"
            printed["dry-run" if "--dry-run" in line else line.split()[0]] = out.getvalue()
            assert "--dry-run" not in line or not Path("data").exists()
    return folder, printed


def test_the_guides_commands_say_what_they_should(day):
    folder, printed = day
    assert "detector: detr-resnet-50" in printed["doctor"]
    assert re.search(r"street: it is new\n1 of 1 videos would be built: roughly [\d.]+ minutes", printed["dry-run"])
    assert "2 of 2 clips are accepted, with 48 frames" in printed["status"] and "observe" in printed["status"]
    page = (folder / "data" / "report.html").read_text()
    assert page.count("data:image/jpeg") == 2 and "speed (m/s)" in page and str(folder) not in page
    assert "my TRACE" in printed["leaderboard"]


def test_a_release_has_no_pixels_and_no_paths_and_gives_the_same_clips(day):
    folder = day[0]
    files = [path for path in (folder / "public").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".npz", ".json", ".md", ".sha256"}
    assert not any(
        b"private-place" in path.read_bytes() or "private-place".encode("utf-32-le") in path.read_bytes()
        for path in files
    )
    card = (folder / "public" / "README.md").read_text()
    assert all(text in card for text in ("CC-BY-4.0", "| street.mp4 |", "not stated", "Apache-2.0", "model-labelled"))
    assert (folder / "copy" / "checksums.sha256").read_text() == (folder / "data" / "checksums.sha256").read_text()
    assert open_dataset(folder / "copy").index.equals(open_dataset(folder / "data").index)


def test_wrong_missing_and_renamed_footage(day, tmp_path):
    def attempt(footage, release=day[0] / "public"):
        with jobs_in_this_process():
            return regenerate(release, [footage], tmp_path / "out").records[0].rows[0].reason

    assert "street.mp4 is not among the footage" in attempt(write_video(tmp_path / "other.mp4", [texture(0)] * 3))
    assert "is not the released street.mp4" in attempt(write_video(tmp_path / "street.mp4", [texture(0)] * 3))
    renamed = shutil.copy(day[0] / "footage" / "street.mp4", tmp_path / "renamed.mov")
    assert attempt(renamed) == ""
    (shutil.copytree(day[0] / "public", tmp_path / "public") / "clips/street-c001/labels.npz").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"street-c001/labels\.npz is missing or damaged"):
        attempt(renamed, tmp_path / "public")


def test_validate_and_status_name_damaged_files(day, tmp_path, capsys):
    folder = DatasetFolder(shutil.copytree(day[0] / "data", tmp_path / "data"))
    write_video(folder.clip_video("street-c000"), [texture(0)] * 5)
    folder.clip_labels("street-c001").unlink()
    found = "\n".join(map(str, validate(folder.root)))
    for text in (
        "video.mp4: it has changed",
        "has 5 frames, but its labels have 24",
        "is 320×240",
        "c001: its labels are missing",
    ):
        assert text in found
    assert main(["status", str(folder.root), "street-c001"]) == 0
    assert "clips/street-c001/labels.npz is missing" in capsys.readouterr().out
    assert main(["release", str(folder.root), "--out", str(tmp_path / "public")]) == 2


def shifted_in_3d(labels, by):
    changes = {name: labels[name] + by[:, None] for name in ("joints_world", "keypoints_world")}
    return labels.with_arrays(root_world=labels.root_world + by, keypoints_2d=None, **changes)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c.with_arrays(time_s=c.time_s[::-1]), "time_s does not rise"),
        (lambda c: c.with_arrays(person_id=0 * c.person_id), "appears twice"),
        (lambda c: c.with_arrays(T_camera_world=c.T_camera_world * 2), "not a rotation"),
        (lambda c: c.with_arrays(K=c.K * [[1.1], [1], [1]]), "px from the projection"),
        (
            lambda c: c.with_arrays(keypoints_observed=np.pad(c.keypoints_2d + 60, ((0, 0), (0, 0), (0, 1)))),
            "from the observed",
        ),
        (
            lambda c: c.with_arrays(image_size=np.array([400, 300]), K=c.K[[0] * 45], meta={}),
            "does not belong to a 400×300",
        ),
        (lambda c: shifted_in_3d(c, np.outer(c.frame > 9, [1, 0, 0])), "m/s at frame 10"),
        (lambda c: shifted_in_3d(c, np.outer(c.frame, [0.03, 0, 0])), "feet hardly ever rest"),
        (lambda c: shifted_in_3d(c, np.outer(c.frame >= 0, [0, -0.5, 0])), "m from the ground"),
    ],
)
def test_each_fault_in_labels_is_found(spoil, message):
    assert list(check_labels(clip(frames=45))) == []
    assert any(message in text for _, text in check_labels(spoil(clip(frames=45))))


def test_both_defects_of_the_released_dynacam_are_found(tmp_path):
    """Its windows vary in size while the principal point stays the source frame's, and some folders have no labels."""
    window = np.array([[[300, 60], [820 + 25 * k, 580 + 25 * k]] for k in range(4)])
    entry = {
        key: np.zeros((1, 4, *shape)) for key, shape in {"poses": (24, 3), "betas": (10,), "world_grots": (3,)}.items()
    }
    entry |= {"frame_ids": np.arange(4), "person_id": [0], "world_trans": np.tile([0, 0, 5.0], (1, 4, 1))}
    entry |= {"kp2ds": np.tile(np.linspace([340, 100, 1], [340, 700, 1], 25), (1, 4, 1, 1))}
    entry |= {"camera_intrinsics": np.tile(convert.matrix_of(900, 900, 640, 360), (4, 1, 1))}
    entry |= {"camera_extrinsics": np.tile(np.eye(3, 4), (4, 1, 1))}
    for name in ("a", "b", "bare"):
        (folder := tmp_path / "video_frames" / "translation_train" / name).mkdir(parents=True)
        for k in range(4):
            cv2.imwrite(str(folder / f"{k:06d}.png"), np.zeros((520 + 25 * k,) * 2, np.uint8))
    (tmp_path / "annotations").mkdir()
    np.savez(
        tmp_path / "annotations" / "translation_train.npz", annots={"a": entry | {"seq_bboxes": window}, "b": entry}
    )
    import_truth("dynacam", tmp_path, tmp_path / "out", convert.Options())
    found = "\n".join(map(str, validate(tmp_path / "out")))
    assert "error: a: its frames vary in size, from 520×520 to 595×595" in found
    assert "error: a: its intrinsics were not its pictures' (principal point (640, 360))" in found
    assert "error: b: the principal point (640, 360) does not belong to a 596×596 picture" in found
    assert "error: bare: it has frames, but no labels" in found


def test_a_recoded_part_is_a_leak_but_another_moment_of_the_scene_is_not(street, tmp_path):
    images = [cv2.resize(frame.rgb, (320, 180), interpolation=cv2.INTER_AREA) for frame in decode(Video(street[0]))]
    parts = {
        "whole": street[0],
        "start": write_video(tmp_path / "a.mp4", images[:14]),
        "end": write_video(tmp_path / "b.avi", images[22:], codec="mpeg4"),
    }
    whole, start, end = (tiny_frames(Video(file)) for file in parts.values())
    assert share_moments(whole, start) and share_moments(end, whole) and not share_moments(start, end)


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    clip().save(file := tmp_path_factory.mktemp("exact") / "a" / "labels.npz")
    return file.parents[1], Labels.load(file)


def test_people_stand_upright_on_the_floor(exact):
    labels = upright(exact[1])
    assert np.median(labels.keypoints_world[:, SOLES, 1].min(1)) == pytest.approx(0.02, abs=0.03)
    assert np.median(labels.joints_world[:, 15, 1]) > 1.3 and (labels.root_world[:, 2] < 0).all()


def test_bvh_as_another_library_reads_it(exact, tmp_path):
    export(exact[0], "bvh", tmp_path)
    for person, track in tracks_of(upright(exact[1])).items():
        (file := BVH()).load(str(tmp_path / "a" / f"person_{person}_from_{track.frame[0]:06d}.bvh"))
        turns, positions, parents, offsets, *_ = file.get_data()
        joints, names = fk(turns, positions[:, 0], offsets, parents)[0], list(file.data["names"])
        assert np.abs(joints[:, [names.index(name) for name in SMPL_JOINTS]] - track.joints_world).max() < 1e-3


@pytest.mark.parametrize(("body_model", "bound_m"), [("smpl", 1e-3), ("dynacam-open-1", 0.02)])
def test_amass_as_smplx_poses_it(exact, tmp_path, body_model, bound_m):
    """SMPL's own shapes pass through. Another body's are refitted, which keeps only the hips exactly."""
    smpl = write_model(tmp_path / "smpl.npz")
    exact[1].with_arrays(meta=exact[1].meta | {"body_model": body_model}).save(tmp_path / "a.npz")
    export(tmp_path / "a.npz", "amass", tmp_path / "out", Options(smpl))
    (person, track), model = next(iter(tracks_of(upright(exact[1])).items())), np.load(smpl)
    motion = np.load(next((tmp_path / "out" / "a").glob(f"person_{person}_*.npz")))
    given = [
        np.tile(motion["betas"][:10], (len(track), 1)),
        np.pad(motion["poses"][:, :66], ((0, 0), (0, 6))),
        model["v_template"],
    ]
    given += [model["shapedirs"], np.zeros((207, 6890 * 3)), model["J_regressor"]]
    joints = lbs(
        *(torch.tensor(a).float() for a in given), torch.tensor(SMPL_PARENTS), torch.tensor(model["weights"]).float()
    )[1]
    off = joints.numpy() + motion["trans"][:, None] - track.joints_world @ R_Z_UP_Y_UP.T
    assert np.abs(off).max() < bound_m and np.abs(off[:, 1:3].mean(1)).max() < 1e-3
    assert motion["poses"].shape[1] == 156 and motion["mocap_framerate"] == pytest.approx(30)
    assert any("shapes are zero" in note for note in export(exact[0], "amass", tmp_path / "plain").notes)


def test_coco_and_csv_as_other_libraries_read_them(exact, tmp_path):
    folder, labels = exact
    export(folder, "csv", tmp_path / "csv")
    table = pd.read_csv(tmp_path / "csv" / "a" / "people.csv")
    assert (
        np.abs(table[["left_knee_x_m", "left_knee_y_m", "left_knee_z_m"]] - labels.joints_world[:, 4]).max(axis=None)
        < 1e-5
    )
    assert pd.read_csv(tmp_path / "csv" / "a" / "camera.csv")["T_camera_world_0_2"].tolist() == pytest.approx(
        labels.T_camera_world[:, 0, 2], abs=1e-5
    )

    export(folder, "coco", tmp_path / "coco")
    truth = COCO(tmp_path / "coco" / "annotations" / "person_keypoints_test.json")
    points = np.pad(labels.keypoints_2d[:, COCO17] + 0.5, ((0, 0), (0, 0), (0, 1))).reshape(-1, 51).tolist()
    found = [
        {"image_id": int(frame) + 1, "category_id": 1, "keypoints": own, "score": 1}
        for frame, own, in_view in zip(labels.frame, points, labels.in_view, strict=True)
        if in_view
    ]
    score = COCOeval(truth, truth.loadRes(found), "keypoints")
    for stage in (score.evaluate, score.accumulate, score.summarize):
        stage()
    assert score.stats[0] == pytest.approx(1)


def test_a_preview_shows_the_designed_view_without_any_model(street, tmp_path):
    keys = [{"time_s": 0.4 * k, "x_px": 400 + 200 * k, "y_px": 360, "width_px": 640} for k in range(2)]
    (tmp_path / "m.yaml").write_text(
        json.dumps({"sources": [{"path": str(street[0]), "paths": [{"keyframes": keys}]}]})
    )
    (file,) = preview(read_manifest(tmp_path / "m.yaml"), tmp_path / "out")
    frames, source = [frame.rgb for frame in decode(Video(file))], next(decode(Video(street[0]))).rgb
    assert len(frames) == 7 and np.abs(frames[0][:, 640:].astype(int) - source[180:540, 80:720]).mean() < 6


@pytest.mark.parametrize("name", ["mpii", "panoramas"])
def test_the_papers_manifests_find_their_footage(name, tmp_path, capsys):
    (folder := tmp_path / "footage" / name / "000001").mkdir(parents=True)
    for k in range(3):
        cv2.imwrite(str(folder / f"{k:08d}.jpg"), texture(k, (256, 128)))
    manifest = shutil.copy(ROOT / "manifests" / f"{name}.yaml", tmp_path)
    assert main(["build", manifest, "--out", str(tmp_path / "out"), "--dry-run"]) == 0
    assert "000001: it is new" in capsys.readouterr().out and read_manifest(Path(manifest)).recipe == "paper"
