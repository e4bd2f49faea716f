"""The command line's grammar. It imports nothing heavy, so that `--help` answers at once."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# Spelt out here so that --help stays quick; a test holds them to the code.
TRUTH_FORMATS = "dynacam 3dpw dyna3dpw mupots emdb emdb1 emdb2 posetrack pennaction h36m 3dhp"
PREDICTION_FORMATS = "trace glamr bev bev-dpvo dpvo tum wham gvhmr tram slahmr mot"
EXPORT_FORMATS = "dynacam mot tum coco bvh gltf amass tracks csv"
PROTOCOLS = "dynacam dynacam-release motchallenge trace-mupots trace-dyna3dpw shot-cuts 3dpw emdb"
METHODS = "dynacam trace glamr-reimpl bev-vo bytetrack bev-bytetrack t3dp-reimpl still camera-frame true-camera"
_SPLITS = ["train", "val", "test"]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def _add_workers(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--workers", type=_positive, metavar="N", help=f"{what} to work on at once")
    parser.add_argument("--cluster", metavar="ADDRESS", help="work on this Ray cluster: HOST:PORT, or auto")


def _add_settings(parser: argparse.ArgumentParser, command: str, argv: Sequence[str], but: Sequence[str] = ()) -> None:
    """Add the options of a command's settings. Those take a moment to import, so only the chosen command gets them."""
    if argv[:1] == [command]:
        from dynacam.cli.options import add_options

        add_options(parser, command, but)


def _add_building(commands: Any, argv: Sequence[str]) -> None:
    build = commands.add_parser("build", help="label footage and cut moving-camera clips from it")
    build.add_argument(
        "inputs", type=Path, nargs="+", metavar="MANIFEST | VIDEO", help="or a folder of videos or frames"
    )
    synth = commands.add_parser("synth", help="render synthetic scenes with exact labels")
    for name, parser in {"build": build, "synth": synth}.items():
        parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the dataset's folder")
        _add_settings(parser, name, argv)
        _add_workers(parser, "videos")
        parser.add_argument("--prune", action="store_true", help="remove videos that this command does not name")
    build.add_argument("--dry-run", action="store_true", help="say what would be built, and estimate time and disk")


def _add_dataset_commands(commands: Any) -> None:
    def add(name: str, purpose: str, first: str | None = "folder", metavar: str = "DIR") -> Any:
        parser = commands.add_parser(name, help=purpose)
        parser.set_defaults(run=f"dataset_commands.{name}")
        if first:
            parser.add_argument(first, type=Path, metavar=metavar)
        return parser

    doctor = add("doctor", "say which models, body and device would be used", None)
    doctor.add_argument("--models", choices=["auto", "paper", "portable"], default="auto")
    preview = add("preview", "film a manifest's designed paths, before any labelling", "manifest", "MANIFEST")
    status = add("status", "sum up a dataset, or explain one clip")
    status.add_argument("name", nargs="?", metavar="CLIP", help="or a source or video")
    review = add("review", "look at clips and correct them, on a local page")
    review.add_argument("--port", type=int, default=0, metavar="N", help="default: any free one")
    review.add_argument("--no-browser", action="store_true", help="only print the address")
    add("validate", "check a dataset")
    release = add("release", "write what may be published of a dataset: no pixels")
    release.add_argument("--licence", metavar="TEXT", help="of the labels")
    regenerate = add("regenerate", "make a release's clips from your copy of its footage", "release", "RELEASE")
    regenerate.add_argument("footage", type=Path, nargs="+", metavar="FOOTAGE", help="files or folders")
    _add_workers(regenerate, "videos")
    for parser in (preview, release, regenerate):
        parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    for parser in (doctor, review):
        parser.add_argument("--smpl", type=Path, metavar="FILE", help="your SMPL model")


def _add_scoring_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--protocol", metavar="NAME", help=f"{PROTOCOLS} (default: dynacam; motchallenge for its text)")
    parser.add_argument("--split", choices=_SPLITS, help="default: all clips")


def _add_scoring(commands: Any) -> None:
    score = commands.add_parser("eval", help="score predictions against truth")
    score.set_defaults(run="scoring.eval")
    for name in ("truth", "predictions"):
        score.add_argument(name, type=Path, metavar=name.upper(), help="a folder, a labels.npz or MOT text")
    _add_scoring_options(score)
    score.add_argument("--smpl", type=Path, metavar="PATH", help="your SMPL model, or a folder of all three genders")
    score.add_argument("--json", action="store_true", help="print one JSON object")

    bring = commands.add_parser("import", help="read another project's truth or predictions")
    bring.set_defaults(run="scoring.import_")
    bring.add_argument("path", type=Path, metavar="PATH", help="a file, or a folder of them")
    bring.add_argument(
        "--format",
        required=True,
        choices=f"{TRUTH_FORMATS} {PREDICTION_FORMATS}".split(),
        metavar="NAME",
        help=f"truth: {TRUTH_FORMATS}; predictions: {PREDICTION_FORMATS}",
    )
    bring.add_argument("--out", type=Path, required=True, metavar="DIR")
    bring.add_argument("--dataset", type=Path, metavar="DIR", help="what the predictions are of")
    bring.add_argument("--name", help="the method's name on a leaderboard (default: the format's)")
    bring.add_argument("--smpl", type=Path, metavar="PATH", help="your body model, or a folder of all three genders")
    bring.add_argument(
        "--root", choices=["mid-hip", "transl"], default="mid-hip", help="what the released DynaCam's world_trans is"
    )
    bring.add_argument("--stride", type=_positive, metavar="N", help="frames per step of a TUM file (dpvo: 2)")

    export = commands.add_parser("export", help="write a dataset or predictions in another format")
    export.set_defaults(run="scoring.export")
    export.add_argument("folder", type=Path, metavar="DIR")
    export.add_argument("--format", required=True, choices=EXPORT_FORMATS.split())
    export.add_argument("--out", type=Path, required=True, metavar="DIR")
    export.add_argument("--split", choices=_SPLITS, help="default: all clips")
    export.add_argument("--into-split", choices=_SPLITS, help="put every clip into this split")
    export.add_argument("--predictions", type=Path, metavar="DIR", help="dynacam: add these in TRACE's layout")
    export.add_argument("--smpl", type=Path, metavar="FILE", help="refit shapes to your SMPL model")


def _add_methods(commands: Any, argv: Sequence[str]) -> None:
    train = commands.add_parser("train", help="train the re-implementation of TRACE")
    train.set_defaults(run="methods.train")
    train.add_argument("datasets", type=Path, nargs="+", metavar="DATASET", help="or a manifest, to build it first")
    train.add_argument("--out", type=Path, required=True, metavar="RUN", help="the same command goes on from there")
    _add_settings(train, "train", argv)
    train.add_argument("--val", type=Path, metavar="DATASET", help="to validate on (default: the val splits)")
    train.add_argument("--cluster", metavar="ADDRESS", help="build and score a manifest on this Ray cluster")

    predict = commands.add_parser("predict", help="run a method on a dataset or a video")
    predict.set_defaults(run="methods.predict")
    predict.add_argument("input", type=Path, metavar="DATASET | VIDEO")
    predict.add_argument("--method", required=True, metavar="NAME | MANIFEST", help=f"{METHODS}, or an outside command")
    predict.add_argument("--out", type=Path, required=True, metavar="DIR")
    predict.add_argument("--split", choices=_SPLITS, help="default: all clips")
    _add_settings(predict, "predict", argv)
    predict.add_argument("--fov", dest="fov_deg", type=float, metavar="DEG", help="a video's, at its first frame")
    predict.add_argument(
        "--box", type=float, nargs=4, action="append", metavar=("X1", "Y1", "X2", "Y2"), help="follow this person"
    )
    predict.add_argument("--overlay", action=argparse.BooleanOptionalAction, help="default: for a video only")

    board = commands.add_parser("leaderboard", help="run and rank methods")
    board.set_defaults(run="methods.leaderboard")
    board.add_argument("dataset", type=Path, metavar="DATASET")
    board.add_argument("--out", type=Path, required=True, metavar="DIR")
    board.add_argument(
        "--predictions", nargs="+", default=[], metavar="[NAME=]PATH", help="folders, or the JSON of dynacam eval"
    )
    board.add_argument(
        "--methods", nargs="*", metavar="NAME | MANIFEST", help="to run (default: all, unless --predictions is given)"
    )
    _add_scoring_options(board)
    _add_settings(board, "leaderboard", argv, but=["subjects"])
    _add_workers(board, "clips")


def parser_for(argv: Sequence[str]) -> argparse.ArgumentParser:
    """Make the parser for these arguments. Each command names the function that runs it, as `module.function`."""
    parser = argparse.ArgumentParser(
        prog="dynacam",
        description="Make moving-camera clips with 3D bodies and world trajectories from flat and panoramic video.",
        epilog="Exit status: 0 done, 1 some work failed (the rest is kept), 2 bad usage or input.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="build a small dataset and draw its labels")
    demo.add_argument("--out", type=Path, default=Path("out/demo"), metavar="DIR", help="default: out/demo")
    demo.add_argument("--workers", type=_positive, metavar="N", help="videos to work on at once")

    init = commands.add_parser("init", help="write a manifest for the footage in a folder")
    init.add_argument("folder", type=Path, metavar="FOLDER")
    init.add_argument("--out", type=Path, metavar="FILE", help="default: FOLDER/manifest.yaml")

    _add_building(commands, argv)
    _add_dataset_commands(commands)
    _add_scoring(commands)
    _add_methods(commands, argv)
    return parser
