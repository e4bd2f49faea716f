"""The command line agrees with the code behind it, and answers without loading that."""

import subprocess
import sys
from pathlib import Path
from typing import get_args
from unittest import mock

import pytest
from helpers import command

from dynacam.benchmark.exporters.export import WRITERS
from dynacam.benchmark.importers import predictions, truth
from dynacam.benchmark.methods.catalog import BUNDLED
from dynacam.benchmark.methods.settings import Settings
from dynacam.benchmark.protocols.catalog import PROTOCOLS
from dynacam.cli import parser
from dynacam.cli.options import settings_from
from dynacam.trace_model.run_settings import PresetChoice, Training
from dynacam.trace_model.settings import PRESETS


def test_the_commands_lists_match_the_code():
    assert parser.TRUTH_FORMATS.split() == list(truth.READERS)
    assert parser.PREDICTION_FORMATS.split() == list(predictions.READERS)
    assert parser.EXPORT_FORMATS.split() == list(WRITERS)
    assert parser.PROTOCOLS.split() == [protocol.name for protocol in PROTOCOLS]
    assert parser.METHODS.split() == [method.name for method in BUNDLED]
    assert set(get_args(get_args(PresetChoice.__annotations__["preset"])[0])) == set(PRESETS)


def training(options):
    with mock.patch("dynacam.flows.training.train") as train:
        command("train", "a", "b", "--out", "run", *options.split())
    return train.call_args.args[0]


def test_the_options_of_train_reach_its_settings():
    datasets = Path("a"), Path("b")
    assert training("") == Training(datasets, PRESETS["small"])
    files = {"smpl": Path("s"), "backbone": Path("b"), "flow": Path("f"), "start_from": Path("r")}
    options = "--preset paper --seed 3 --fixed-clips --split all --shares 1 2.5 --smpl s --backbone b --flow f --from r"
    assert training(options) == Training(datasets, PRESETS["paper"], 3, False, None, (1, 2.5), **files)

    preset = training("--steps 7 --without world camera-motion").preset
    design = PRESETS["small"].architecture.model_copy(update={"world": False, "camera_motion": False})
    assert preset == PRESETS["small"].model_copy(update={"steps": 7, "architecture": design})
    preset = training("--without temporal").preset
    assert (preset.architecture, preset.stages) == (design.single_frame(), PRESETS["small"].stages[:1])


@pytest.mark.parametrize(
    ("start", "own", "subjects"), [("predict --method still", "--subjects 2", 2), ("leaderboard", "", None)]
)
def test_the_options_of_methods_reach_their_settings(tmp_path, start, own, subjects):
    def settings(*options):
        argv = [*start.split(), "data", "--out", "out", *map(str, options)]
        return settings_from(parser.parser_for(argv).parse_args(argv), Settings)

    assert settings() == Settings()
    options = f"{own} --no-intrinsics --first-boxes --online --models portable".split()
    found = settings(*options, "--checkpoint", tmp_path, "--smpl", tmp_path.parent)
    assert found == Settings(False, True, subjects, True, "portable", tmp_path, tmp_path.parent)


@pytest.mark.parametrize(
    "arguments",
    [
        "train data --seed -1",
        "train data --steps 0",
        "train data --shares x",
        "predict data --method still --subjects 0",
        "leaderboard data --checkpoint gone",
    ],
)
def test_a_bad_value_is_named_by_its_option(tmp_path, arguments):
    words = arguments.split()
    assert command(*words, "--out", tmp_path, status=2).startswith(f"dynacam: {words[-2]}: ")


def test_help_loads_no_framework():
    script = """if True:
        import sys
        from dynacam.cli.parser import parser_for

        parser_for([])
        assert not {"numpy", "pydantic"} & set(sys.modules)
        for name in ("build", "synth", "train", "predict", "leaderboard"):
            parser_for([name])
        assert not {"torch", "accelerate", "prefect", "av"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
