"""Past a limit, a file is refused within a small allowance of memory. Damaged text gets a message, never a crash."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pytest
from helpers import given_keypoints, scene_truth

from dynacam.benchmark.exporters.item import Item, Options
from dynacam.benchmark.exporters.motion import write_bvh
from dynacam.pipeline import Labels, load_body, pickles
from dynacam.pipeline.decisions.file import read as read_decisions
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.mot import read_mot
from dynacam.pipeline.motion.bvh import read_bvh
from dynacam.pipeline.number_text import read_numbers
from dynacam.pipeline.perception.external import read_external
from dynacam.pipeline.settings.manifest import read_manifest

CAPPED = """
import resource, sys, psutil
from pathlib import Path
from dynacam.pipeline.foreign.fields import Fields
from dynacam.pipeline import Labels
from dynacam.pipeline.settings.manifest import read_manifest
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.mot import read_mot
from dynacam.pipeline.video.survey import Video, survey
import h5py
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (300 << 20),) * 2)
readers = {".npz": Labels.load, ".yaml": read_manifest, ".png": lambda path: survey(Video(path)), ".txt": read_mot}
for path in map(Path, sys.argv[1:]):
    try:
        readers.get(path.suffix, Fields.of)(path)
    except InputError as error:
        print(error)
"""


def _png(side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(bytes(9999))) + chunk(b"IEND")


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_what_is_too_large_is_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "huge.png").write_bytes(_png(15_000))
    (tmp_path / "long.yaml").write_text("sources:\n" + "- a.mp4\n" * 600_000)
    aliases = [f"a{k + 1}: &a{k + 1} [{', '.join([f'*a{k}'] * 9)}]" for k in range(12)]
    (tmp_path / "aliases.yaml").write_text("\n".join(["a0: &a0 [1]", *aliases]))
    with zipfile.ZipFile(tmp_path / "claims.npz", "w") as archive, archive.open("time_s.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**10,)})
    with zipfile.ZipFile(tmp_path / "inflates.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("time_s.npy", bytes(100))
        archive.infolist()[0].file_size = 3 << 30
    with h5py.File(tmp_path / "chunks.mat", "w") as file:
        file.create_dataset("joints", (10**5, 10**5), float, chunks=True)
    for name in ("sparse.txt", "sparse.json", "sparse.pkl"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(3 << 30)
    (tmp_path / "late.txt").write_text("1e11,1,0,0,5,5\n")
    limits = {"huge.png": "8192×8192", "long.yaml": "4 MiB", "aliases.yaml": "1,000,000", "late.txt": "1,000,000"}
    files = sorted(tmp_path.iterdir())
    run = subprocess.run([sys.executable, "-c", CAPPED, *files], capture_output=True, text=True, timeout=60)
    assert run.returncode == 0, run.stderr
    for file, line in zip(files, run.stdout.splitlines(), strict=True):
        assert file.name in line and limits.get(file.name, "2 GiB") in line


@pytest.mark.parametrize("seed", range(40))
def test_a_table_of_numbers_reads_back_however_it_is_saved(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = (rng.normal(0, 300, (rng.integers(1, 6), 7))).round(rng.integers(4))
    separator, end, quote = (
        rng.choice([",", ";", "\t", " ", ", "]),
        rng.choice(["\n", "\r\n", "\r"]),
        rng.choice(["", '"']),
    )
    mark = rng.choice([".", ","]) if separator in ";\t" else "."
    lines = [separator.join(f"{quote}{value}{quote}".replace(".", mark) for value in row) for row in table.tolist()]
    lines.insert(rng.integers(len(lines) + 1), rng.choice(["", separator * 6]))
    text = rng.choice(["", "\ufeff"]) + rng.choice(["", f"Results{end}", f"# a comment{end}"]) + end.join(lines)
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert list(read_numbers(tmp_path / "a.csv", 7, "a, b").values()) == table.tolist()


def _labels(path):
    scene_truth("solo", frames=2).save(path)


def _keypoints(path):
    given_keypoints(scene_truth("solo", frames=2), path)


def _bvh(path):
    list(write_bvh([Item("a", scene_truth("solo", frames=2), None, "test", True)], path.parent / "out", Options()))
    next((path.parent / "out").rglob("*.bvh")).rename(path)


def _text(text):
    return lambda path: path.write_text(text)


MANIFEST = """clips: 2
sources:
  - path: .
    intrinsics: {fx: 500, fy: 500, cx: 3, cy: 4}
    paths: [{keyframes: [{time_s: 0, fov_deg: 40}, {time_s: 1, fov_deg: 50, yaw_deg: 3}]}]
"""
DECISION = json.dumps({"do": "drop", "source": "a", "footage": "01", "frames": [0, 5], "people": [[[0, 1, 2, 3, 4]]]})
PARSERS = {
    "a.txt": (_text("1,1,10.5,20,30,40,1,-1,-1,-1\n2,1,11,20,30,40,1,-1,-1,-1\n"), read_mot),
    "a.yaml": (_text(MANIFEST), read_manifest),
    "a.jsonl": (_text(DECISION + "\n"), read_decisions),
    "a.json": (_keypoints, lambda path: read_external(None, path, (2000, 2000), 2)),
    "labels.npz": (_labels, Labels.load),
    "objects.npz": (lambda path: np.savez(path, a=np.array({"b": [np.arange(3), np.float32(1)]})), pickles.load),
    "a.bvh": (_bvh, lambda path: read_bvh(path, load_body())),
}
TOKENS = [
    b"nan",
    b"-",
    b"1e999",
    b"9" * 30,
    b"null",
    b"[]",
    b"{}",
    b'"',
    b"\n",
    b",",
    b":",
    b"\x00",
    b"\xff",
    b"}",
    b"",
]


@pytest.mark.parametrize("name", PARSERS)
def test_a_damaged_file_is_read_or_gets_a_message(tmp_path, name):
    (write, read), path, rng = PARSERS[name], tmp_path / name, np.random.default_rng(0)
    write(path)
    whole, refused = path.read_bytes(), 0
    read(path)
    for k in range(200):
        start = rng.integers(len(whole))
        stop = len(whole) if k % 10 == 0 else start + rng.integers(6)
        (path := tmp_path / f"{k}{name}").write_bytes(whole[:start] + TOKENS[rng.integers(len(TOKENS))] + whole[stop:])
        try:
            read(path)
        except InputError as error:
            refused += path.name in str(error)
    assert refused > 20
