import json
import os
import pickle
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch
from helpers import BIN, dynacam, given_keypoints
from scoring import scored

from dynacam.pipeline import open_dataset
from dynacam.pipeline.errors import InputError
from dynacam.trace_model import inference, weights
from dynacam.trace_model.run_settings import Training
from dynacam.trace_model.settings import PRESETS
from dynacam.trace_model.trainer import train

SMALL = PRESETS["small"]


def narrow(steps, canvas=(96, 64)):
    stages = tuple(stage.model_copy(update={"batch": 2, "frames": 3}) for stage in SMALL.stages)
    design = SMALL.architecture.model_copy(update={"canvas": canvas})
    return SMALL.model_copy(update={"architecture": design, "stages": stages, "steps": steps})


def log_of(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


def test_small_overfits_one_clip(synthetic, tmp_path, body):
    (own,) = open_dataset(synthetic).clips()
    train(
        Training((synthetic,), narrow(170, (192, 112)), fresh=False, split=None, augment=False, validations=1), tmp_path
    )
    losses = [line["pa_mpjpe"] for line in log_of(tmp_path)]
    assert sum(losses[130:140]) < 0.6 * sum(losses[:10])
    frames = zip(own.labels.time_s, own.frames(), strict=True)
    scores = scored(own.labels, inference.run(weights.load_network(tmp_path), frames, body, own.labels.K[0]))
    assert scores["coverage"] > 0.8 and scores["pa_mpjpe_mm"] < 80
    assert (tmp_path / "curves.png").exists() and list((tmp_path / "samples").glob("*.jpg"))


def test_a_killed_run_ends_exactly_as_an_undisturbed_one(synthetic, tmp_path):
    job = Training((synthetic,), narrow(14), split=None, save_every_s=0, validations=0)
    script = "import pickle, sys; from dynacam.trace_model.trainer import train; train(*pickle.load(sys.stdin.buffer))"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as process:
        process.stdin.write(pickle.dumps((job, tmp_path / "killed")))
        process.stdin.close()
        log = tmp_path / "killed" / "log.jsonl"
        while process.poll() is None and not (log.exists() and log.read_text().count("\n") >= 5):
            time.sleep(0.01)
        process.kill()
    assert 3 <= weights.read(tmp_path / "killed" / "state.safetensors")[1]["step"] < 14

    for name in ("killed", "whole"):
        train(replace(job, save_every_s=600), tmp_path / name)
    (killed, facts), (whole, _) = (weights.read(tmp_path / name / "model.safetensors") for name in ("killed", "whole"))
    assert all(torch.equal(killed[name], value) for name, value in whole.items())
    assert [line["step"] for line in log_of(tmp_path / "killed")] == list(range(1, 15))
    assert len(facts["set of data"]) == 1 and facts["preset"]["steps"] == 14
    with pytest.raises(InputError, match="another seed"):
        train(Training((synthetic,), narrow(14), split=None, seed=1), tmp_path / "whole")


def test_two_processes_train_one_model_and_validate_it(synthetic, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={20000 + os.getpid() % 9000}",
    ]
    command = [
        "train",
        synthetic,
        "--out",
        tmp_path,
        "--steps",
        "4",
        "--split",
        "all",
        "--without",
        "world",
        "--val",
        synthetic,
    ]
    done = subprocess.run(
        [*launch, "--no-python", BIN / "dynacam", *command], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    tensors, facts = weights.read(tmp_path / "model.safetensors")
    assert (facts["number of processes"], facts["step"]) == (2, 4)
    assert not any(name.startswith("world.") for name in tensors)
    assert "val coverage" in log_of(tmp_path)[-1]


def test_one_flow_goes_from_a_manifest_to_scores(street, tmp_path):
    video, truth = street
    given_keypoints(truth, tmp_path / "people.json")
    sources = [
        {"path": str(video), "id": split, "split": split, "keypoints": "people.json"} for split in ("train", "test")
    ]
    (tmp_path / "m.yaml").write_text(json.dumps({"models": "portable", "clips": 1, "frames": 12, "sources": sources}))
    done = dynacam("train", tmp_path / "m.yaml", "--out", tmp_path / "run", "--steps", 2, "--without", "temporal")
    assert done.returncode == 0, done.stderr
    board = json.loads((tmp_path / "run" / "scores" / "0-m" / "leaderboard.json").read_text())
    assert {entry["method"] for entry in board["rankings"][0]["entries"]} == {"trace", "still"}
