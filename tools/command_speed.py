"""Time every command and the Python API on a small dataset and a large one. Run `scale.py` first, for its footage."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import av
from measuring import arguments, print_machine, print_table, seconds

from dynacam.cli.parser import EXPORT_FORMATS
from dynacam.pipeline import open_dataset

BUILD = "build {footage} --out {data} --models portable"
COMMANDS = {
    "--help": "--help",
    "doctor": "doctor --models portable",
    "init": "init {footage} --out {out}/manifest.yaml",
    "build, with nothing to do": BUILD,
    "build --dry-run": "build {footage} --out {out}/new --dry-run",
    "status": "status {data}",
    "validate": "validate {data}",
    **{f"export {name}": f"export {{data}} --format {name} --out {{out}}/{name}" for name in EXPORT_FORMATS.split()},
    "import dynacam": "import {out}/dynacam --format dynacam --out {out}/imported",
    "release": "release {data} --out {out}/release",
    "regenerate": "regenerate {out}/release {footage} --out {out}/again",
    "predict --method trace": "predict {data} --method trace --out {out}/trace",
    "eval": "eval {data} {out}/trace",
    "leaderboard --predictions": "leaderboard {data} --predictions {out}/trace --out {out}/board",
    "train --steps 10": "train {data} --split all --steps 10 --out {out}/run",
}


def run(template: str, **places: Path) -> None:
    words = [word.format(**places) for word in template.split()]
    done = subprocess.run([Path(sys.executable).with_name("dynacam"), *words], capture_output=True, text=True)
    if done.returncode > 1 or "Traceback" in done.stderr:
        sys.exit(f"{template}: {done.stderr}")


def read(data: Path) -> None:
    sum(1 for clip in open_dataset(data).clips() for _ in clip)


def read_with_pyav(data: Path) -> None:
    for clip in open_dataset(data).clips():
        with av.open(str(clip.video)) as container:
            sum(1 for frame in container.decode(video=0) if frame.to_ndarray(format="rgb24").size)


def main() -> None:
    work = arguments(__doc__, ["commands"], "out/scale").work
    print_machine()
    columns = {}
    for videos in ([work / "piece-2.mp4"], sorted(work.glob("piece-*.mp4"))):
        (footage := work / f"footage-{len(videos)}").mkdir(exist_ok=True)
        for video in videos:
            shutil.copy2(video, footage)
        run(BUILD, footage=footage, data=(data := work / f"data-{len(videos)}"))
        with tempfile.TemporaryDirectory() as out:
            calls = {
                f"`{name}`": partial(run, text, footage=footage, data=data, out=Path(out))
                for name, text in COMMANDS.items()
            }
            calls |= {
                "Python: every frame with its labels": partial(read, data),
                "PyAV alone": partial(read_with_pyav, data),
            }
            clips = list(open_dataset(data).clips())
            columns[f"{len(clips)} clips, {sum(map(len, clips))} frames"] = [
                f"{seconds(c):.2f}" for c in calls.values()
            ]
    print_table(["Seconds", *columns], list(zip(calls, *columns.values(), strict=True)))


if __name__ == "__main__":
    main()
