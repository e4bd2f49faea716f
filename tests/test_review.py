"""Decisions on labels, through builds, and in a real browser."""

import json
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from helpers import BIN, command, given_keypoints, scene_truth, stages_run
from playwright.sync_api import expect, sync_playwright

from dynacam.pipeline import Labels, open_dataset
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.index import write_index
from dynacam.pipeline.dataset.records import read_record, write_record
from dynacam.pipeline.decisions import apply
from dynacam.pipeline.decisions import file as decisions_file
from dynacam.pipeline.decisions.apply import UnappliedDecision
from dynacam.pipeline.decisions.decision import Decision
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.review.session import Session
from dynacam.pipeline.skeleton import SMPL_JOINTS
from dynacam.pipeline.viz.upright import upright


def build(folder, status=0):
    command("build", folder / "m.yaml", "--out", folder / "data", status=status)
    return read_record(DatasetFolder(folder / "data"), "street")


def read_decisions(path):
    return decisions_file.read(path).decisions


@pytest.fixture(scope="module")
def original(street, tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    given_keypoints(street[1], folder / "people.json")
    source = {"path": str(street[0]), "keypoints": "people.json", "size": [480, 270]}
    (folder / "m.yaml").write_text(json.dumps({"models": "portable", "clips": 2, "frames": 30, "sources": [source]}))
    assert build(folder).succeeded
    return folder


@pytest.fixture
def folder(original, tmp_path):
    build(copy := shutil.copytree(original, tmp_path / "copy"))
    return copy


@pytest.fixture(scope="module")
def labels():
    truth = scene_truth("street", 2, frames=40)
    return truth.with_arrays(source_frame=truth.source_frame + 100)


def decision(labels, do, *people, frames=(100, 139)):
    return Decision(
        do=do, source="s", footage="abc", frames=frames, people=[apply.described(labels, p) for p in people]
    )


def test_a_decision_follows_its_person_through_new_numbers_and_new_boxes(labels):
    noise = np.random.default_rng(0).normal(0, 1.5, labels.box_xyxy.shape)
    rebuilt = labels.with_arrays(person_id=(labels.person_id + 1) % 4, box_xyxy=labels.box_xyxy + noise)
    found = apply.review(rebuilt, [decision(labels, "drop", 1)], "abcdef")
    assert found.unapplied == () and np.array_equal(found.labels.rejection == apply.DROPPED, labels.person_id == 1)


@pytest.mark.parametrize("change", ["gone", "exchanged", "twin", "footage", "shot"])
def test_a_decision_that_no_longer_fits_touches_no_one(labels, change):
    own, later = labels.person_id == 1, labels.frame > 20
    rebuilt = {
        "gone": labels.rows(~own),
        "exchanged": labels.with_arrays(
            person_id=np.where(later & (labels.person_id < 2), 1 - labels.person_id, labels.person_id)
        ),
        "twin": labels.rows(np.r_[np.arange(len(labels)), np.flatnonzero(own)]),
        "shot": labels.frames(0, 30),
    }.get(change, labels)
    found = apply.review(rebuilt, [decision(labels, "drop", 1)], "other" if change == "footage" else "abc")
    assert len(found.unapplied) == 1 and found.labels is rebuilt


def test_a_merge_undoes_a_split_but_never_joins_two_people(labels):
    parted = apply.review(labels, [split := decision(labels, "split", 2, frames=(120, 139))], "abc").labels
    assert np.array_equal(parted.person_id == 4, (labels.person_id == 2) & (labels.frame >= 20))
    assert np.array_equal(
        apply.review(labels, [split, decision(parted, "merge", 2, 4)], "abc").labels.person_id, labels.person_id
    )
    assert "different places" in apply.review(labels, [decision(labels, "merge", 0, 1)], "abc").unapplied[0]


@pytest.mark.parametrize("text", [None, "", "# mine\n", "\ufeffLINE\r\n\r\n# mine"])
def test_the_file_takes_a_further_decision_however_it_was_left(labels, tmp_path, text):
    one, file = decision(labels, "drop", 0), tmp_path / "review.jsonl"
    if text is not None:
        file.write_text(text.replace("LINE", one.model_dump_json()), encoding="utf-8", newline="")
    decisions_file.read(file).adding([one]).write(file)
    assert read_decisions(file) == [one] * (1 + ("LINE" in (text or "")))
    assert ("# mine" in file.read_text()) == ("# mine" in (text or ""))
    file.write_text("\n" + one.model_dump_json().replace("drop", "dorp"))
    with pytest.raises(InputError, match="line 2: do: "):
        read_decisions(file)


def test_decisions_reach_every_clip_survive_rebuilds_and_can_be_undone(folder):
    session, dataset = Session(folder / "data"), DatasetFolder(folder / "data")
    before = {clip.id: clip.labels for clip in open_dataset(dataset.root).clips()}
    (first, second), video = before, dataset.clip_video("street-c001").read_bytes()
    (person, *_) = set(before[first].person_id.tolist()) & set(before[second].person_id.tolist())
    session.decide(first, "drop", 0, [person])
    with pytest.raises(UnappliedDecision, match="choose two"):
        session.decide(first, "merge", 0, [person])
    reason = "street: its review decisions have changed\n"
    assert reason in command("status", dataset.root)
    assert command("build", folder / "m.yaml", "--out", dataset.root, "--dry-run").startswith(reason)

    build(folder)
    assert "fit" not in stages_run(dataset.root, "street")
    for clip in before:
        labels = Labels.load(dataset.clip_labels(clip))
        assert np.array_equal(labels.accepted, before[clip].accepted & (labels.person_id != person))
    assert dataset.clip_video(second).read_bytes() == video

    # Another stature means a new fit.
    (folder / "m.yaml").write_text((folder / "m.yaml").read_text().replace('"size"', '"stature_m": 1.8, "size"'))
    assert "unapplied_decisions" not in build(folder).facts
    source = open_dataset(dataset.root).source("street")
    assert not source.accepted[source.person_id == person].any()

    session = Session(folder / "data")
    session.decide(first, "trim-after", 19, [])
    for _ in range(2):
        session.decide(second, "reject", 0, [])
    assert all(row["rejection"] for row in session.details(second)["rows"])
    rows = {row.clip: row for row in build(folder, status=1).rows}
    assert (rows[first].frames, rows[second].status, rows[second].reason) == (20, "rejected", "rejected in review")
    assert sum(1 for _ in open_dataset(dataset.root).clip(first).frames()) == 20

    (folder / "m.review.jsonl").write_text("")
    shutil.rmtree(dataset.cache)
    build(folder)
    assert "fit" not in stages_run(dataset.root, "street")
    source = open_dataset(dataset.root).source("street")
    assert not set(source.rejection) & set(apply.REASONS) and len(Labels.load(dataset.clip_labels(first)).time_s) == 30


@contextmanager
def served(folder):
    with subprocess.Popen(
        [BIN / "dynacam", "review", folder / "data", "--no-browser"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def test_other_sites_can_neither_read_nor_write(folder):
    def status(url, data=None, **headers):
        try:
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(urllib.request.Request(url, data, headers))
                .status
            )
        except urllib.error.HTTPError as error:
            return error.code

    wish = json.dumps({"action": "reject", "clip": "street-c000"}).encode()
    with served(folder) as url:
        origin = url.rsplit("/", 2)[0]
        assert [status(url + "clips"), status(origin + "/clips"), status(url + "clips", Host="example.com")] == [
            200,
            404,
            400,
        ]
        assert [status(url + "decide", wish), status(url + "decide", wish, Origin="http://example.com")] == [403, 403]
        assert status(url + "video?clip=../../m.yaml") == 404
        assert not (folder / "m.review.jsonl").exists()
        assert status(url + "decide", wish, Origin=origin) == 200


JOINTS_BY_THREE = """async ([clip, time, names]) => {
  const THREE = await import("./three.min.js");
  const gltf = await new THREE.GLTFLoader().loadAsync(`scene?clip=${clip}`);
  const mixer = new THREE.AnimationMixer(gltf.scene);
  mixer.clipAction(gltf.animations[0]).play();
  mixer.setTime(time);
  gltf.scene.updateMatrixWorld();
  const [mesh, ...joints] = names.map((name) => gltf.scene.getObjectByName(name));
  const vertices = [0, 400, 800].map((k) => mesh.getVertexPosition(k, new THREE.Vector3()).toArray());
  return [joints.map((joint) => joint.getWorldPosition(new THREE.Vector3()).toArray()), vertices];
}"""


def test_the_page_in_a_browser_with_5000_clips(folder, body, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on the PATH")
    dataset = DatasetFolder(folder / "data")
    record, description = read_record(dataset, "street"), dataset.description()
    padding = [replace(record.rows[0], clip=f"more-{k}", quality=1.0) for k in range(4998)]
    write_record(dataset, replace(record, rows=record.rows + padding))
    write_index(dataset, description)
    worst, other = (row.clip for row in sorted(record.rows, key=lambda row: row.quality))

    with served(folder) as url, sync_playwright() as driver:
        options = ["--enable-unsafe-swiftshader", "--disable-background-networking", "--no-proxy-server"]
        page, errors = driver.chromium.launch(executable_path=chromium, args=options).new_page(), []
        page.on("pageerror", errors.append)
        expect.set_options(timeout=60_000)
        page.goto(url)
        expect(page.locator("#title")).to_have_text(worst)
        expect(page.locator("#about")).to_contain_text("1 of 5000")
        assert page.locator("nav button").count() < 100

        def press(keys, message):
            for key in keys.split():
                page.keyboard.press(key)
            expect(page.locator("#message")).to_contain_text(message)

        page.locator("#slider").fill("12")
        expect(page.locator("#clock")).to_have_text("frame 12")
        page.locator("#slider").blur()
        press("d", "choose one person")
        press("1 s", "split in street")
        people = page.locator("#people span").count()
        press(f"1 {people} m", "merge in street")
        press("2 d", "drop in street")
        page.screenshot(path=tmp_path / "review.png")
        press("u", "undone: drop")
        press("]", "trim in street")
        press("u", "undone: trim")
        press("a", "accept in")
        expect(page.locator("#title")).to_have_text(other)

        labels = upright(Labels.load(dataset.clip_labels(other)))
        row = np.flatnonzero(labels.accepted & (labels.frame == 9))[0]
        name = f"person_{labels.person_id[row]}"
        given = [other, labels.time_s[9] - labels.time_s[0], [name, *(f"{name}_{joint}" for joint in SMPL_JOINTS)]]
        joints, vertices = page.evaluate(JOINTS_BY_THREE, given)
        assert errors == []
    assert np.abs(joints - labels.joints_world[row]).max() < 1e-3
    own = labels.rows(np.array([row]))
    assert np.abs(vertices - body.vertices(own.pose, own.betas, own.root_world)[0, [0, 400, 800]]).max() < 1e-3
    assert [found.do for found in read_decisions(folder / "m.review.jsonl")] == ["split", "merge", "accept"]
