"""An export or import replaces its own earlier files, and never touches the user's files or its inputs."""

import json
import multiprocessing
import os
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from helpers import command, dynacam, texture
from scoring import clip, walkers

from dynacam.benchmark.evaluate import evaluate
from dynacam.benchmark.exporters.export import WRITERS, export
from dynacam.benchmark.importers.convert import Options
from dynacam.benchmark.importers.predictions import READERS, import_predictions
from dynacam.benchmark.output_folder import SCRATCH, replacing_output
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.index import write_index
from dynacam.pipeline.dataset.records import Record, Row, write_record
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import sha256_of, write_json, write_text
from dynacam.pipeline.synth.awkward import write_video


def make_dataset(root, clips):
    folder = DatasetFolder(root)
    for name, (split, labels) in clips.items():
        labels.save(folder.clip_labels(name))
        write_video(folder.clip_video(name), [texture(0, (64, 48))] * len(labels.time_s))
        write_record(folder, Record(name, "synthetic", [Row(name, name, split, "ok", "", name, labels.meta["kind"])]))
    write_index(folder, {})
    return root


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    labels = clip().frames(0, 6)
    return make_dataset(tmp_path_factory.mktemp("dataset"), {"a": ("train", labels), "b": ("test", labels)})


@pytest.fixture
def out(dataset, tmp_path):
    """An earlier export of both clips."""
    export(dataset, "tum", tmp_path / "out")
    return tmp_path / "out"


def tree(folder):
    """Every file's hash and every folder, hidden ones included."""
    return {p.relative_to(folder).as_posix(): p.is_file() and sha256_of(p) for p in folder.rglob("*")}


def refused(folder, message, work, *arguments, **options):
    before = tree(folder)
    with pytest.raises(InputError, match=message):
        work(*arguments, **options)
    assert tree(folder) == before


@pytest.mark.parametrize("name", WRITERS)
def test_another_split_leaves_what_a_first_export_would(dataset, tmp_path, name):
    export(dataset, name, tmp_path / "used", split="train")
    for folder in ("used", "fresh"):
        export(dataset, name, tmp_path / folder, split="test")
    found = tree(tmp_path / "used")
    assert found.keys() == tree(tmp_path / "fresh").keys()
    listed = json.loads((tmp_path / "used/export.json").read_text())["files"]
    assert listed and listed == {path: digest for path, digest in found.items() if digest and path != "export.json"}


@pytest.mark.parametrize(("first", "second"), [("mot", "mot"), ("bvh", "bvh"), ("coco", "tum")])
def test_fewer_and_shorter_clips_with_renumbered_people_leave_nothing_behind(dataset, tmp_path, first, second):
    labels = clip().frames(0, 4)
    other = make_dataset(tmp_path / "other", {"a": ("test", replace(labels, person_id=labels.person_id + 50))})
    export(dataset, first, tmp_path / "used")
    for folder in ("used", "fresh"):
        export(other, second, tmp_path / folder)
    assert tree(tmp_path / "used") == tree(tmp_path / "fresh")


def test_the_users_files_stay_and_a_deleted_result_is_no_obstacle(dataset, out):
    mine = ["notes.txt", ".hidden", "a/plot.txt", "b/person_99.txt"]
    for name in mine:
        (out / name).write_text("mine")
    (out / "empty").mkdir()
    (out / "b/camera.txt").unlink()
    export(dataset, "tum", out, split="test")
    assert all((out / name).read_text() == "mine" for name in mine) and (out / "empty").is_dir()
    assert list(tree(out / "a")) == ["plot.txt"] and (out / "b/camera.txt").exists()
    assert not set(mine) & set(json.loads((out / "export.json").read_text())["files"])


@pytest.mark.parametrize("name", ["a/camera.txt", "b/camera.txt"])
def test_an_edited_result_is_neither_removed_nor_overwritten(dataset, out, name):
    (out / name).write_text((out / name).read_text().replace("0", "1"))
    refused(out, f"{name} has changed", export, dataset, "tum", out, split="test")


def test_an_edit_made_during_the_export_is_noticed(dataset, out, monkeypatch):
    def write(items, scratch, options):
        (out / "a/camera.txt").write_text("mine")
        yield from ()

    monkeypatch.setitem(WRITERS, "tum", write)
    with pytest.raises(InputError, match="has changed"):
        export(dataset, "tum", out)
    assert (out / "a/camera.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["b/seqinfo.ini", "b/gt"])
def test_a_foreign_file_where_a_result_belongs_is_refused(dataset, out, name):
    (out / name).write_text("mine")
    refused(out, f"{name} was not written by this command", export, dataset, "mot", out)


def test_links_are_not_followed(dataset, out, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (out / "images").symlink_to(tmp_path / "elsewhere")
    refused(tmp_path, "images was not written", export, dataset, "coco", out)
    (out / "a").rename(tmp_path / "moved")
    (out / "a").symlink_to(tmp_path / "moved")
    refused(tmp_path, "out/a has changed", export, dataset, "tum", out, split="test")


@pytest.mark.parametrize("text", ['{"format": "tum", "notes": []}', "[]", '{"files": ["a"]}', "{"])
def test_a_marker_without_a_list_is_refused(dataset, out, text):
    (out / "export.json").write_text(text)
    refused(out, "choose an empty folder", export, dataset, "tum", out)


def test_the_command_refuses_in_one_line(dataset, out):
    (out / "a/camera.txt").write_text("mine")
    done = dynacam("export", dataset, "--format", "tum", "--split", "test", "--out", out)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1 and "a/camera.txt" in done.stderr


def test_listed_names_cannot_leave_the_folder(dataset, out, tmp_path):
    (mine := tmp_path / "mine.txt").write_text("mine")
    for name in ("../mine.txt", "a/../../mine.txt", str(mine), "", "export.json"):
        write_json(out / "export.json", {"files": {name: sha256_of(mine)}})
        refused(tmp_path, "cannot be its file", export, dataset, "tum", out)


def test_a_clip_given_through_its_parent_folder_is_written_inside_out(tmp_path, monkeypatch):
    walkers().save(tmp_path / "walk/labels.npz")
    (tmp_path / "walk/here").mkdir()
    monkeypatch.chdir(tmp_path / "walk/here")
    export(Path("../labels.npz"), "csv", tmp_path / "out")
    assert (tmp_path / "out/walk/people.csv").exists()


def test_inputs_are_never_written_to(dataset, tmp_path):
    data, found = shutil.copytree(dataset, tmp_path / "data"), tmp_path / "found"
    (tmp_path / "link").symlink_to(data / "clips")
    for name in ("data/clips", "data/clips/new", "data/sources", "data/.cache/records/new", "link/new"):
        refused(tmp_path, "inside the input", export, data, "tum", tmp_path / name)
    refused(tmp_path, "did not write", export, data, "tum", data)
    export(data, "tum", data / "exports")

    walkers().save(tmp_path / "walk.npz")
    export(tmp_path / "walk.npz", "mot", found)
    refused(tmp_path, "inside the input", export, found, "csv", found)
    shutil.copy(found / "walk.txt", found / f"{next(data.glob('clips/*')).name}.txt")
    refused(tmp_path, "inside the input", export, data, "dynacam", found / "new", predictions=found)
    refused(tmp_path, "would change the input", export, found / "walk.txt", "csv", found)
    walkers().save(found / "run/labels.npz")
    refused(tmp_path, "would change the input", export, found / "run", "csv", found)


def test_a_failed_export_keeps_the_earlier_one_and_a_failed_first_one_leaves_nothing(dataset, out, tmp_path):
    data = shutil.copytree(dataset, tmp_path / "data")
    (data / "clips/b/labels.npz").write_text("broken")
    for folder in (out, tmp_path / "new/folder"):
        refused(tmp_path, "labels.npz", export, data, "csv", folder)


def test_a_second_export_is_refused_while_one_is_running(dataset, out):
    with replacing_output(out, "export.json", []) as scratch:
        write_json(scratch / "export.json", {})
        refused(out, "another command", export, dataset, "tum", out)


def write_files(out, files):
    with replacing_output(out, "export.json", []) as scratch:
        for name, text in files.items():
            write_text(scratch / name, text)
        write_json(scratch / "export.json", {})


OLD = {"a/stale": "1", "b/changed": "2", "b/same": "3", "c": "4"}
NEW = {"b/changed": "5", "b/same": "3", "c/new": "6"}


def stopping_at(step, stop):
    """A stand-in for `Path.replace` that calls `stop` before that many renames have been made."""
    steps, rename = count(), Path.replace
    return lambda *paths: stop() if next(steps) == step else rename(*paths)


def interrupt():
    raise KeyboardInterrupt


def test_an_interrupt_at_any_rename_restores_the_earlier_output(tmp_path, monkeypatch):
    write_files(tmp_path, OLD)
    before = tree(tmp_path)
    for step in count():
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", stopping_at(step, interrupt))
            try:
                write_files(tmp_path, NEW)
            except KeyboardInterrupt:
                assert tree(tmp_path) == before
            else:
                break
    assert step > len(OLD) + 2 * len(NEW)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("earlier", [OLD, None])
def test_after_a_kill_at_any_rename_the_next_run_restores_the_earlier_output(tmp_path, earlier):
    def killed():
        Path.replace = stopping_at(step, lambda: os._exit(9))
        write_files(out, NEW)

    write_files(tmp_path / "fresh", NEW)
    for step in count():
        (out := tmp_path / str(step)).mkdir()
        if earlier:
            write_files(out, earlier)
        before = tree(out)
        (process := multiprocessing.get_context("fork").Process(target=killed)).start()
        process.join()
        if process.exitcode != 9:
            break
        with pytest.raises(KeyboardInterrupt), replacing_output(out, "export.json", []):
            interrupt()
        assert tree(out) == before
        write_files(out, NEW)
        assert tree(out) == tree(tmp_path / "fresh")
    assert process.exitcode == 0 and step > 2 * len(NEW)


def test_a_killed_exports_scratch_files_are_not_imported(out):
    shutil.copytree(out / "a", out / SCRATCH / "new/half")
    assert set(READERS["tum"].find(out)) == {"a", "b"}


def test_an_import_adds_to_earlier_ones_and_drops_a_clip_that_now_fails(dataset, out, tmp_path):
    found = tmp_path / "found"
    shutil.copytree(out / "a", out / "c")
    import_predictions("tum", out, found, Options())
    (found / "notes.md").write_text("mine")
    shutil.rmtree(out / "c")
    (out / "a/camera.txt").write_text("broken")
    outcome = import_predictions("tum", out, found, Options())
    assert outcome["a"] and not outcome["b"]
    assert {path.parent.name for path in found.glob("clips/*/labels.npz")} == {"b", "c"} and (
        found / "notes.md"
    ).exists()
    shutil.rmtree(found / "clips/c")
    assert evaluate(dataset, found).method == {"method": "tum", "format_version": 1, "imported_from": "tum"}


def test_an_import_spares_its_inputs_and_what_it_did_not_write(dataset, out, tmp_path):
    found = tmp_path / "found"
    refused(tmp_path, "did not write", import_predictions, "tum", out, out, Options())
    import_predictions("tum", out, found, Options())
    refused(found, "another method", import_predictions, "tum", out, found, Options(), name="other")
    (tmp_path / "bad.txt").write_text("broken")
    refused(found, "bad", import_predictions, "tum", tmp_path / "bad.txt", found, Options())


@pytest.mark.parametrize("name", sorted(set(WRITERS) - {"dynacam"}))
def test_a_format_without_a_place_for_predictions_refuses_them(dataset, tmp_path, name):
    refused(tmp_path, "--predictions is only for", export, dataset, name, tmp_path / "out", predictions=dataset)


def test_predictions_of_other_clips_are_refused(dataset, tmp_path):
    clip().save(file := tmp_path / "unknown.npz")
    refused(tmp_path, "has no predictions for", export, dataset, "dynacam", tmp_path / "out", predictions=file)


def test_an_option_that_changes_nothing_is_noted(dataset, tmp_path):
    options = ["--into-split", "val", "--smpl", tmp_path / "smpl.npz"]
    said = command("export", dataset, "--format", "tum", "--out", tmp_path / "out", *options)
    assert "--into-split changes nothing" in said and "--smpl changes nothing" in said
