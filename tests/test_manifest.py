from pathlib import Path

import pytest

from dynacam.pipeline.building.naming import Found, name_videos
from dynacam.pipeline.dataset.records import Record
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key
from dynacam.pipeline.footage_files import search_footage
from dynacam.pipeline.settings.fields import Source, Splits
from dynacam.pipeline.settings.manifest import init_manifest, read_manifest

GOOD = "clips: 2\nsources:\n  - a.mp4\n  - path: sub/é.mp4\n    fov_deg: 70\n"


@pytest.fixture
def folder(tmp_path):
    for name in ("a.mp4", "sub/é.mp4", "sub/A.MOV", "sub/notes.txt", "frames/1.jpg", "frames/2.jpg", ".hidden/b.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_paths_are_relative_to_the_manifest(folder, encoding, newline):
    (folder / "m.yaml").write_text(GOOD, encoding=encoding, newline=newline)
    manifest = read_manifest(folder / "m.yaml")
    assert [(s.path, s.fov_deg) for s in manifest.sources] == [(folder / "a.mp4", None), (folder / "sub/é.mp4", 70)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD.replace("70", "700"), r"line 5: sources\[1\].fov_deg: .*170"),
        (GOOD.replace("70", ".nan"), r"line 5: sources\[1\].fov_deg: .*finite"),
        (GOOD.replace("fov_deg", "fov"), r"line 5: sources\[1\].fov: .*did you mean fov_deg"),
        (GOOD.replace("a.mp4", "gone.mp4"), r"line 3: sources\[0\].path: .*gone.mp4 does not exist"),
        (GOOD.replace("2", "many"), r"line 1: clips: .*integer"),
        (GOOD.replace("2", "true"), r"line 1: clips: .*number"),
        (GOOD + "    id: ../escape\n", r"line 6: sources\[1\].id"),
        (
            GOOD + "    paths:\n      - keyframes:\n          - {time_s: 0, fov_deg: 50}\n          - {time_s: 1}\n",
            r"line 9: .*keyframes\[1\]: give either",
        ),
        (GOOD + "clips: 3\n", r"line 6: not valid YAML: .*duplicate"),
        (GOOD + "\tseed: 1\n", r"line 6: not valid YAML"),
        ("", "sources: Field required"),
        ("- a.mp4\n", "expected fields"),
        ("a: " + "[" * 5000, "nests too deeply"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(9)),
            "expands to more than",
        ),
    ],
    ids=range(14),
)
def test_an_error_names_the_line_and_field(folder, text, message):
    (folder / "m.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_manifest(folder / "m.yaml")


def test_init_lists_videos_and_frame_folders_and_overwrites_nothing(folder):
    assert len(init_manifest(folder, folder / "m.yaml").footage) == 4
    found = [source.path.relative_to(folder).as_posix() for source in read_manifest(folder / "m.yaml").sources]
    assert found == ["a.mp4", "frames", "sub/A.MOV", "sub/é.mp4"]
    with pytest.raises(InputError, match="already exists"):
        init_manifest(folder, folder / "m.yaml")


@pytest.mark.parametrize("text", ["001", "2024-05-01", "2024-13-45", "1.10", "1e3", "0x1F", "true", "1_000", "10:30"])
def test_text_that_looks_like_something_else_stays_as_it_is_written(tmp_path, text):
    (tmp_path / text).touch()
    name = text.replace(":", "")
    entry = f"  - path: {text}\n    id: {name}\n    credit: {text}\n    fps: 1e1\n"
    (tmp_path / "m.yaml").write_text(f"clips: 007\nreview: {text}\nsources:\n  - {text}\n{entry}")
    manifest = read_manifest(tmp_path / "m.yaml")
    assert [source.path.name for source in manifest.sources] == [text, text] and manifest.review.name == text
    assert (manifest.sources[1].id, manifest.sources[1].credit, manifest.sources[1].fps) == (name, text, 10)
    assert manifest.clips == 7


def test_a_search_takes_every_kind_of_video_and_names_what_it_passes_over(tmp_path):
    videos = ["a.asf", "b.VOB", "c.m2v", "d.h264", "e.gif", "made/f.gif"]
    others = [
        "g.lrv",
        "notes.txt",
        "made/1.png",
        "made/2.png",
        "export/export.json",
        "export/x/1.png",
        "export/x/2.png",
    ]
    for name in videos + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    search = search_footage(tmp_path)
    assert {path.relative_to(tmp_path).as_posix() for path in search.footage} == {*videos, "made"}
    assert len(search.passed_over) == 2 and "g.lrv" in search.passed_over[0] and "export" in search.passed_over[1]


def ids(found, held=()):
    """`found` holds a file's name, its hash and maybe its id; `held` an id and a hash."""
    videos = [
        Found(Source.model_construct(path=Path(name), id=(given or [None])[0]), sha) for name, sha, *given in found
    ]
    records = [Record(name, "footage", [], facts={"sha256": {"path": sha}}) for name, sha in held]
    return [(name, named.replaces) if named.replaces else name for name, named in name_videos(videos, records).items()]


@pytest.mark.parametrize(
    ("found", "held", "expected"),
    [
        ([("a.mp4", "1"), ("sub/A.MOV", "2"), ("b.mp4", "3")], [], ["a-1", "A-2", "b"]),
        (
            [("a.mp4", "1"), ("a-s1.mp4", "2"), ("b-s1.mp4", "3"), ("b-s2.mp4", "4")],
            [],
            ["a", "a-s1-2", "b-s1", "b-s2"],
        ),
        ([("a.mp4", "2")], [("a", "1")], ["a-2"]),
        ([("a.mp4", "2")], [("a-s0", "1")], ["a-2"]),
        ([("b.mp4", "1"), ("a.mp4", "2")], [("a", "1"), ("b", "2")], ["a", "b"]),
        ([("a.mp4", "1", "new")], [("a", "1")], [("new", "a")]),
        ([("a.mp4", "1", "x")], [("x", "1"), ("y", "1")], ["x"]),
        ([("a.mp4", "1", "a"), ("a.mp4", "1", "again")], [("a", "1")], ["a", "again"]),
    ],
)
def test_ids_follow_content_and_never_clash(found, held, expected):
    assert ids(found, held) == expected


@pytest.mark.parametrize("held", [[("cam", "1")], [("CAM", "1")], [("cam-s0", "1")]])
def test_an_id_that_other_footage_has_is_refused(held):
    with pytest.raises(InputError, match="already taken by other footage"):
        ids([("a.mp4", "2", "cam")], held)


def test_splits_follow_their_shares():
    splits = [Splits().of(content_key(k)) for k in range(3000)]
    assert [splits.count(name) / 3000 for name in ("train", "val", "test")] == pytest.approx([0.8, 0.1, 0.1], abs=0.02)
