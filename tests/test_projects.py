"""Ordinary things that people do with their folders never lose or double a label or a decision."""

import json
import shutil

import numpy as np
import pytest
from helpers import command, contents, stages_run
from projects import build, clips, drop, dropped, film

from dynacam.pipeline import open_dataset
from dynacam.pipeline.dataset import records
from dynacam.pipeline.decisions import file as decisions_file
from dynacam.pipeline.labelling import versions
from dynacam.pipeline.review.session import Session
from dynacam.pipeline.validation.dataset import validate
from dynacam.pipeline.video import scenes
from dynacam.pipeline.video.decode import Video, decode


def results(dataset):
    return {name: digest for name, digest in contents(dataset).items() if name.startswith(("clips", "sources"))}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    film(folder / "card1" / "GOPR0001.mp4", 1)
    film(folder / "card2" / "GOPR0001.mp4", 2)
    build(folder, FIRST)
    return folder


FIRST, SECOND, NAME = "card1/GOPR0001.mp4", "card2/GOPR0001.mp4", "GOPR0001"


@pytest.fixture
def project(original, tmp_path):
    folder = shutil.copytree(original, tmp_path / "project")
    assert "nothing to do" in build(folder, FIRST)
    return folder


@pytest.mark.parametrize(("videos", "expected"), [((FIRST,), 1), ((FIRST, SECOND), 2)])
def test_a_record_is_read_once_before_the_jobs_and_once_after(project, monkeypatch, videos, expected):
    read, real = [], records.read_json
    monkeypatch.setattr(records, "read_json", lambda path: read.append(path.stem) or real(path))
    build(project, *videos)
    assert read.count(NAME) == expected


@pytest.mark.parametrize("same_path", [False, True])
def test_other_footage_under_the_same_name_is_another_source(project, same_path):
    before = results(project / "data")
    shutil.rmtree(project / "card1")
    if same_path:
        (project / "card2").rename(project / "card1")
    build(project, FIRST if same_path else SECOND)
    assert before.items() < results(project / "data").items() and len(clips(project / "data")) == 2


def test_an_id_is_never_taken_from_other_footage_unless_that_is_pruned(project):
    before = contents(project / "data")
    assert "already taken by other footage" in build(project, (SECOND, {"id": NAME}), status=2)
    assert contents(project / "data") == before
    build(project, (SECOND, {"id": NAME}), options=["--prune"])
    assert (
        clips(project / "data") == [f"{NAME}-c000"] and open_dataset(project / "data").footage(NAME) == project / SECOND
    )


def test_a_manifest_may_name_footage_that_is_not_at_hand(project):
    (project / FIRST).unlink()
    assert "not at hand; it keeps its clips" in build(project, FIRST, SECOND, options=["--prune"])
    assert len(clips(project / "data")) == 2
    assert "does not exist" in build(project, ("card1/never.mp4", {"keypoints": None}), status=2)


@pytest.mark.parametrize("lost", [".cache", "records"])
def test_a_copy_without_its_cache_is_whole(project, lost):
    shutil.copytree(project / "data", project / "copy", ignore=shutil.ignore_patterns(".cache", lost))
    build(project, SECOND, out="copy")
    assert results(project / "data").items() < results(project / "copy").items() and len(clips(project / "copy")) == 2
    said = build(project, FIRST, out="copy")
    assert ("nothing to do" in said) == (lost == ".cache") and not (project / "copy" / "set-aside").exists()


def test_a_failed_rebuild_keeps_the_earlier_clips(project):
    before = results(project / "data")
    keyframes = [{"time_s": time_s, "fov_deg": 20} for time_s in (50, 60)]
    assert "covers under two frames" in build(project, (FIRST, {"paths": [{"keyframes": keyframes}]}), status=1)
    assert results(project / "data") == before and [clip.id for clip in open_dataset(project / "data").clips()]
    build(project, FIRST)
    assert open_dataset(project / "data").index["status"].tolist() == ["ok"]


def test_a_build_never_takes_a_datasets_own_files_for_footage(project):
    synthetic = project / "synthetic"
    command("synth", "--out", synthetic, "--scenes", 0, "--travelling", 1, "--frames", 2)
    shutil.copy(synthetic / "clips/travelling-000-c000/video.mp4", project / "copied.mp4")
    before = contents(synthetic)
    for footage in (synthetic / "clips", project / "copied.mp4"):
        assert "choose another --out" in command("build", footage, "--out", synthetic, status=2)
    assert contents(synthetic) == before

    command("release", project / "data", "--out", project / "public")
    command("regenerate", project / "public", project / "card1", "--out", project / "theirs")
    assert "with the labels of a release" in build(project, FIRST, out="theirs", status=2)


@pytest.mark.parametrize("out", ["card1", "card1/data"])
def test_a_dataset_inside_its_footage_folder(project, out):
    entry = ("card1", {"keypoints": "card1/GOPR0001.json"})
    build(project, entry, out=out)
    command("export", project / out, "--format", "dynacam", "--out", project / "card1" / "export")
    assert "nothing to do" in build(project, entry, out=out) and clips(project / out) == [f"{NAME}-c000"]


def test_renamed_footage_and_a_new_id_keep_the_review(project):
    drop(project / "data", NAME, 0)
    Session(project / "data").decide(f"{NAME}-c000", "accept", 0, [])
    for suffix in (".mp4", ".json"):
        (project / FIRST).with_suffix(suffix).rename(project / f"renamed{suffix}")
    build(project, "renamed.mp4")
    assert clips(project / "data") == [f"{NAME}-c000"] and dropped(project / "data", NAME) == {0}
    said = build(project, ("renamed.mp4", {"id": "001"}))
    assert clips(project / "data") == ["001-c000"] and dropped(project / "data", "001") == {0}
    assert "not applied" not in said and [path.name for path in (project / "data/sources").iterdir()] == ["001"]
    assert Session(project / "data").clips()[0]["verdict"] == "accept"


def test_decisions_from_before_and_after_another_manifest_all_hold(project):
    drop(project / "data", NAME, 0)
    build(project, FIRST, SECOND, manifest="other.yaml")
    other = clips(project / "data")[1].removesuffix("-c000")
    drop(project / "data", other, 1)
    for manifest in ("other.yaml", "m.yaml"):
        build(project, FIRST, SECOND, manifest=manifest)
        assert (dropped(project / "data", NAME), dropped(project / "data", other)) == ({0}, {1})
    assert len(decisions_file.read(project / "data/review.jsonl").decisions) == 2


@pytest.mark.parametrize("part", ["", "data"])
def test_reviewing_a_copy_leaves_the_original_alone(project, part):
    drop(project / "data", NAME, 0)
    copy = shutil.copytree(project / part, (project / part).with_name("copy"))
    before = {path: path.read_bytes() for path in (project / "m.review.jsonl", project / "data/review.jsonl")}
    drop(dataset := copy if part else copy / "data", NAME, 1)
    build(dataset.parent, FIRST, out=dataset.name, status=1)
    assert dropped(dataset, NAME) == {0, 1} and all(path.read_bytes() == text for path, text in before.items())


def test_a_manifest_rebuilds_its_reviewed_dataset_from_nothing(project):
    drop(project / "data", NAME, 0)
    shutil.rmtree(project / "data")
    build(project, FIRST)
    assert dropped(project / "data", NAME) == {0}


@pytest.mark.parametrize("file", ["m.review.jsonl", "data/review.jsonl"])
def test_deleting_a_line_undoes_it_for_good_but_a_missing_file_undoes_nothing(project, file):
    drop(project / "data", NAME, 0)
    (project / "m.review.jsonl").rename(project / "away")
    build(project, FIRST)
    assert dropped(project / "data", NAME) == {0}
    (project / "away").rename(project / "m.review.jsonl")
    assert "nothing to do" in build(project, FIRST)
    (project / file).write_text("# mine\n")
    for _ in range(2):
        build(project, FIRST)
        assert dropped(project / "data", NAME) == set()
    assert '"do":"drop"' in (project / "m.review.jsonl").read_text() + (project / "data/review.jsonl").read_text()


def test_a_build_says_which_decisions_it_cannot_apply(project):
    drop(project / "data", NAME, 0)
    assert f"decisions on {NAME} are not applied" in build(project, SECOND)
    assert f"decisions on {NAME} are not applied" in build(project, SECOND, options=["--prune"])
    build(project, FIRST)
    assert dropped(project / "data", NAME) == {0}


def test_overlapping_cuts_share_a_split_and_a_leak_is_not_released(tmp_path):
    cuts = {"a.mp4": (0, 12), "b.mp4": (8, 20), "c.mp4": (16, 24)}
    for name, (start, stop) in cuts.items():
        film(tmp_path / name, 1, start, stop)
    film(tmp_path / "elsewhere.mp4", 2)

    def splits(*videos, **settings):
        build(tmp_path, *videos, **settings)
        return dict(open_dataset(tmp_path / "data").index[["video", "split"]].values)

    first = splits("c.mp4", splits={"train": 0.34, "val": 0.33, "test": 0.33})["c"]
    assert splits(*cuts, splits={"train": 0.34, "val": 0.33, "test": 0.33}) == dict.fromkeys("abc", first)
    found = splits(("a.mp4", {"split": "val"}), ("elsewhere.mp4", {"split": "test"}))
    assert found == {"a": "val", "b": "val", "c": "val", "elsewhere": "test"}
    command("release", tmp_path / "data", "--out", tmp_path / "public")

    splits(("a.mp4", {"split": "train"}), ("b.mp4", {"split": "test"}), ("c.mp4", {"split": "test"}))
    assert [
        (problem.level, problem.message) for problem in validate(tmp_path / "data") if problem.where == "splits"
    ] == [
        ("error", "a (train) and b (test) show the same footage"),
        ("warning", "a (train) and c (test) show the same scene, at other moments"),
    ]
    (tmp_path / "b.mp4").unlink()
    assert "the splits leak" in command("release", tmp_path / "data", "--out", tmp_path / "leaky", status=2)
    assert not (tmp_path / "leaky").exists()


def test_real_scenes_are_told_apart_and_found_again(data):
    def background(name, start, stop, change=lambda image: image):
        frames = (frame for frame in decode(Video(data / name)) if frame.index % 5 == 0)
        chosen = [
            frame.thumbnail((256, 192)) for frame, k in zip(frames, range(stop // 5), strict=False) if k >= start // 5
        ]
        return scenes.background_of([scenes.tiny_picture(np.ascontiguousarray(change(image))) for image in chosen])

    names = ["pets09/vtest.avi", "pose2sim/cam01.mp4", "pose2sim/cam02.mp4", "faults/poster_absent.mp4"]
    early = [background(name, 0, 20) for name in names]
    late = [background(name, 20, 40, lambda image: image[:, ::-1] // 2) for name in names]
    assert set(scenes.same_scenes(early, late)) == {(k, k) for k in range(len(names))}
    stills = [scenes.tiny_picture(next(decode(Video(file))).rgb) for file in sorted(data.glob("panoramas/*.jpg"))]
    assert set(scenes.same_scenes(stills, stills)) == {(k, k) for k in range(11)}


@pytest.mark.parametrize(
    ("entry", "settings", "reason"),
    [
        ({}, {"seed": 1}, "seed changed"),
        ({"stature_m": 1.8}, {}, "stature_m changed"),
        ({"licence": "CC0"}, {}, "licence changed"),
        ({"split": "test"}, {}, "split changed"),
        ({"id": "other"}, {}, f"its id changed from {NAME}"),
        ({}, {"recipe": "paper"}, "recipe changed"),
        ({}, {"fitter": "prohmr"}, None),
        ({"clips": 1}, {"clips": 9}, None),
    ],
)
def test_a_dry_run_gives_the_true_reason_and_changes_nothing(project, entry, settings, reason):
    shutil.rmtree(project / "data/.cache")
    before = contents(project / "data")
    said = build(project, (FIRST, entry), options=["--dry-run"], **settings).splitlines()
    assert said[-2].partition(": ")[2] == reason if reason else said == ["0 of 1 videos would be built"]
    assert contents(project / "data") == before


def test_retrained_regressors_renew_the_labels(project, tmp_path, monkeypatch):
    assets = shutil.copytree(versions.ASSETS, tmp_path / "assets")
    (assets / "track_regressor.safetensors").write_bytes(b"retrained")
    monkeypatch.setattr(versions, "ASSETS", assets)
    versions.shipped_weights.cache_clear()
    try:
        assert f"{NAME}: DynaCam's regressors changed\n" in build(project, FIRST, options=["--dry-run"])
        build(project, FIRST)
        assert "fit" in stages_run(project / "data", NAME)
    finally:
        versions.shipped_weights.cache_clear()


def test_a_record_from_someone_else_cannot_reach_outside_the_dataset(project):
    file = project / "data" / "records" / f"{NAME}.json"
    record = json.loads(file.read_text())
    record["outputs"]["clips/../../m.yaml"] = {"key": "", "sha256": contents(project)["m.yaml"]}
    file.write_text(json.dumps(record))
    build(project, FIRST, seed=1)
    assert (project / "m.yaml").exists() and clips(project / "data") == [f"{NAME}-c000"]


@pytest.fixture
def released(data, tmp_path):
    """A project as version 0.2.0 wrote it, somewhere else. Its one decision drops person 0."""
    folder = shutil.copytree(data / "released" / "0.2.0", tmp_path / "lab", copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*/")):
        path.chmod(0o755)
    return folder


def test_a_released_project_opens_whole_and_untouched(released):
    before = contents(released)
    dataset = open_dataset(released / "data")
    assert [len(list(clip.frames())) for clip in dataset.clips()] == [16, 16] and dropped(dataset.root, "balance") == {
        0
    }
    assert dataset.footage("balance") == released / "balance.mp4"
    assert not [problem for problem in validate(dataset.root) if problem.level == "error"]
    assert "redoes" not in command("status", dataset.root)
    assert "balance: an older DynaCam built it\n" in command(
        "build", released / "lab.yaml", "--out", dataset.root, "--dry-run"
    )
    command("release", dataset.root, "--out", released.parent / "public")
    assert contents(released) == before


@pytest.mark.parametrize("cache", [True, False])
def test_a_released_project_keeps_its_decision_through_a_rebuild(released, cache):
    dataset, decided = released / "data", (released / "lab.review.jsonl").read_bytes()
    if not cache:
        shutil.rmtree(dataset / ".cache")
    Session(dataset).decide("balance-c000", "accept", 0, [])
    inputs = [released / "lab.yaml"] if cache else [released / "balance.mp4", "--clips", 2, "--frames", 16]
    command("build", *inputs, "--out", dataset)
    labels = open_dataset(dataset).source("balance")
    assert dropped(dataset, "balance") == {0} and set(labels.person_id[labels.accepted]) == {1}
    assert len(clips(dataset)) == 2 and not (dataset / "set-aside").exists()
    assert [decision.do for decision in decisions_file.read(dataset / "review.jsonl").decisions] == ["drop", "accept"]
    assert (released / "lab.review.jsonl").read_bytes() == decided


def test_a_released_dataset_without_its_decisions_is_added_to_but_not_relabelled(released):
    shutil.rmtree(released / "data/.cache")
    (released / "lab.review.jsonl").unlink()
    before = results(released / "data")
    film(released / "new.mp4", 1)
    build(released, "new.mp4")
    assert "its decisions are not here" in command(
        "build", released / "balance.mp4", "--out", released / "data", status=1
    )
    assert before.items() < results(released / "data").items() and len(clips(released / "data")) == 3


class Model:
    """A project, and what must be true of it. Footage is known by the place that it shows."""

    def __init__(self, folder, footage, rng):
        self.folder, self.rng, self.steps = folder, rng, 0
        self.files = {place: f"card{place}/GOPR0001" for place in range(3)}
        shutil.copytree(footage, folder)
        self.out, self.ids, self.labels, self.decided, self.applied, self.left_behind = "data", {}, {}, {}, {}, {}

    @property
    def dataset(self):
        return self.folder / self.out

    def build(self, everything=False):
        places = [place for place in self.files if everything or self.rng.random() < 0.6] or [0]
        seed, manifest = int(self.rng.integers(2)), self.rng.choice(["m.yaml", "other.yaml"])
        build(self.folder, *(f"{self.files[p]}.mp4" for p in places), out=self.out, manifest=manifest, seed=seed)
        dataset = open_dataset(self.dataset)
        for place in places:
            (name,) = [
                r.id for r in dataset.records if dataset.footage(r.id) == self.folder / f"{self.files[place]}.mp4"
            ]
            assert self.ids.setdefault(place, name) == name
            self.labels.setdefault(place, dataset.source(name).root_world)
            self.applied[place] = self.decided.get(place, set())

    def review(self):
        if undecided := [place for place in self.ids if place not in self.decided]:
            place, person = undecided[0], int(self.rng.integers(2))
            drop(self.dataset, self.ids[place], person)
            Session(self.dataset).decide(f"{self.ids[place]}-c000", "accept", 0, [])
            self.decided[place] = {person}

    def rename(self):
        place, name = int(self.rng.integers(3)), f"renamed {self.steps}/GOPR0001"
        (self.folder / name).parent.mkdir()
        for suffix in (".mp4", ".json"):
            (self.folder / (self.files[place] + suffix)).rename(self.folder / (name + suffix))
        self.files[place] = name

    def delete_cache(self):
        shutil.rmtree(self.dataset / ".cache", ignore_errors=True)

    def move(self):
        self.folder = self.folder.rename(self.folder.with_name(f"moved {self.steps}"))

    def copy(self):
        self.left_behind[self.folder] = contents(self.folder)
        self.folder = shutil.copytree(self.folder, self.folder.with_name(f"copy {self.steps}"))

    def move_dataset(self):
        self.out = self.dataset.rename(self.folder / f"data {self.steps}").name

    def check(self):
        dataset = open_dataset(self.dataset)
        assert sorted(clips(self.dataset)) == sorted(f"{name}-c000" for name in self.ids.values())
        assert sorted(path.name for path in (self.dataset / "sources").iterdir()) == sorted(self.ids.values())
        for place, name in self.ids.items():
            np.testing.assert_array_equal(dataset.source(name).root_world, self.labels[place])
            assert dropped(self.dataset, name) == self.applied[place]
        assert len(decisions_file.read(self.dataset / "review.jsonl").decisions) == 2 * len(self.decided)
        assert not (self.dataset / "set-aside").exists()


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cards")
    for place in range(3):
        film(folder / f"card{place}" / "GOPR0001.mp4", place)
    return folder


@pytest.mark.parametrize("seed", range(4))
def test_no_run_of_ordinary_actions_loses_or_doubles_anything(cards, tmp_path, seed):
    model = Model(tmp_path / "project", cards, rng := np.random.default_rng(seed))
    actions = [model.build] * 3 + [model.review] * 2 + [model.rename, model.delete_cache, model.move, model.copy]
    model.build()
    for model.steps in range(20):
        rng.choice([*actions, model.move_dataset])()
        model.check()
    model.build(everything=True)
    model.check()
    assert model.decided and all(contents(folder) == files for folder, files in model.left_behind.items())
