import pytest

from dynacam.pipeline.dataset.inputs import name_sources
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key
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
    assert init_manifest(folder, folder / "m.yaml") == 4
    found = [source.path.relative_to(folder).as_posix() for source in read_manifest(folder / "m.yaml").sources]
    assert found == ["a.mp4", "frames", "sub/A.MOV", "sub/é.mp4"]
    with pytest.raises(InputError, match="already exists"):
        init_manifest(folder, folder / "m.yaml")


def test_colliding_stems_get_a_hash_and_keep_it(folder):
    (folder / "frames-s1.mp4").touch()
    named = name_sources([Source(path=folder), Source(path=folder / "sub/é.mp4", id="named")], {})
    hashed = {
        f"{stem}-{content_key(name)[:6]}"
        for stem, name in [("a", "a.mp4"), ("A", "sub/A.MOV"), ("frames-s1", "frames-s1.mp4")]
    }
    assert set(named) == {"named", "frames", *hashed}
    taken = {name: source.path for name, source in named.items()}
    assert set(name_sources([Source(path=folder / "a.mp4")], taken)) < hashed
    assert list(name_sources([Source(path=folder / "sub/A.MOV")], {"a": folder / "a.mp4"})) != ["A"]


def test_splits_follow_their_shares():
    splits = [Splits().of(content_key(k)) for k in range(3000)]
    assert [splits.count(name) / 3000 for name in ("train", "val", "test")] == pytest.approx([0.8, 0.1, 0.1], abs=0.02)
