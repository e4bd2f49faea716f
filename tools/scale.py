"""How time and memory grow with length, crowd and sources, and where a whole build's time goes. For docs/speed.md."""

import multiprocessing
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from measuring import arguments, print_machine, print_table

from dynacam.pipeline import Labels, load_body
from dynacam.pipeline.build.job import Workshop, available_cores, run_job
from dynacam.pipeline.build.plan import plan_jobs
from dynacam.pipeline.dataset.settings import Manifest
from dynacam.pipeline.dataset.store import Store
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.synth.raycast import Renderer
from dynacam.pipeline.synth.staging import Material, compose
from dynacam.pipeline.video.decode import Video, decode
from dynacam.pipeline.video.encode import encoder

BIN = Path(sys.executable).parent
# By the innermost function that matches.
PARTS = {
    "Loading models": r"compile_model|read_model|read_graph",
    "Model inference": r"openvino/|_ask \(",
    "Decoding": r"_whole \(|_of_file \(|(rgb|thumbnail|to_planes) \(.*video/frames",
    "Encoding": r"video/encode",
    "Imports": r"importlib",
    "Prefect": r"prefect/|uvicorn/|sqlalchemy/|asyncio/",
    "Fitting": r"fitting/(source|paper)",
    "Crops and tracking": r"perception/(perceive|pose)",
    "Warping": r"clips/render",
    "Survey": r"video/survey",
}


def saved(path: Path, images: Iterable[np.ndarray], size: tuple[int, int], count: int) -> Path:
    if not path.exists():
        with encoder(path, size, np.arange(count) / 30, crf=20) as write:
            for image in islice(images, count):
                write(image)
    return path


def repeated(layout: str, size: tuple[int, int], frames: int, work: Path) -> Path:
    """Two seconds of a scene, played back and forth."""
    if not (video := work / f"{layout}.mp4").exists():
        film(Take(layout, 0, seed=31, frames=60), video)
    images = list(decode(Video(video)))
    return saved(
        work / f"{layout}-{frames}.mp4", (f.thumbnail(size) for f in cycle(images + images[::-1])), size, frames
    )


def crowd(scenes: int, work: Path) -> Path:
    body, time_s = load_body(), np.arange(60) / 30
    every = [compose("plaza", 0, time_s, Material(), body, np.random.default_rng([32, k])) for k in range(scenes)]
    scene = replace(every[0], actors=[actor for one in every for actor in one.actors])
    return saved(
        work / f"crowd-{scenes}.mp4", (image for image, _ in Renderer(scene, body).frames()), scene.camera.size, 60
    )


def growth(name: str, work: Path) -> list[str]:
    """In one worker with one thread, once its models are loaded. Clips grow with the length."""
    if name == "Crowd":
        videos = [crowd(scenes, work) for scenes in (1, 10)]
    else:
        shape = ("street", (1280, 720), 120) if name == "Length" else ("panorama", (5760, 2880), 30)
        videos = [repeated(*shape[:2], shape[2] * times, work) for times in (1, 10)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return [name, *fresh.submit(_measured, videos, name == "Crowd").result()]


def _measured(videos: list[Path], per_row: bool) -> list[str]:
    found = []
    for video, times in ((videos[0], 1), (videos[0], 1), (videos[1], 1 if per_row else 10)):
        with tempfile.TemporaryDirectory() as folder:
            store, start = Store(Path(folder)), time.perf_counter()
            (job,) = plan_jobs(
                Manifest.model_validate({"models": "portable", "clips": times, "sources": [video]}), store
            )[1]
            run_job(job, Workshop(store))
            spent, labels = time.perf_counter() - start, Labels.load(store.source_labels(job.id))
            print(video.name, getattr(store.record(job.id), "seconds", None), file=sys.stderr)
        units = len(labels) if per_row else len(labels.time_s)
        found.append((units, 1000 * spent / units))
    unit, peak_gb = "row" if per_row else "frame", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    cells = [f"{ms:.0f} ms per {unit}, of {units}" for units, ms in found[1:]]
    return [*cells, f"{found[2][1] / found[1][1]:.2f}", f"{peak_gb:.1f} GB"]


def _pieces(data: Path, work: Path) -> list[Path]:
    """Twenty real videos of 40 frames."""
    names = ["videos/intel_one_by_one.mp4", "pets09/vtest.avi", *(f"pose2sim/cam0{k}.mp4" for k in range(1, 5))]
    starts = [
        (0, 45),
        (0, 190),
        *((1, 400 + 39 * k) for k in range(10)),
        *((2 + k // 2, 50 * (k % 2)) for k in range(8)),
    ]
    for k, (name, start) in enumerate(starts):
        if not (path := work / f"piece-{k}.mp4").exists():
            frames = list(islice(decode(Video(data / names[name])), start, start + 40))
            with encoder(path, frames[0].rgb.shape[1::-1], np.array([frame.time_s for frame in frames])) as write:
                for frame in frames:
                    write(frame.planes)
    return [work / f"piece-{k}.mp4" for k in range(len(starts))]


def sources(data: Path, work: Path) -> None:
    """The whole command, sampled by py-spy."""
    videos, rows = _pieces(data, work), []
    for chosen in ([videos[2], videos[12]], videos):
        shutil.rmtree(out := work / "built", ignore_errors=True)
        spy = [
            BIN / "py-spy",
            "record",
            "--subprocesses",
            "--nonblocking",
            "-r",
            "25",
            "-f",
            "raw",
            "-o",
            work / "stacks",
            "--",
        ]
        before, start = np.array(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        command = [*spy, BIN / "dynacam", "build", *chosen, "--out", out, "--models", "portable"]
        subprocess.run(list(map(str, command)), capture_output=True, check=False)
        wall_s = time.perf_counter() - start
        busy = (np.array(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before).sum() / wall_s / available_cores()
        rows.append([len(chosen), f"{wall_s:.0f} s", f"{wall_s / len(chosen):.1f} s", f"{busy:.0%}"])
    print_table(["Sources", "Time", "Per source", "Cores busy"], rows)
    shares: Counter[str] = Counter()
    for line in (work / "stacks").read_text(encoding="utf-8").splitlines():
        stack, count = line.rsplit(" ", 1)
        found = (name for call in stack.split(";")[::-1] for name, sign in PARTS.items() if re.search(sign, call))
        shares["Imports" if "_find_and_load" in stack else next(found, "The rest")] += int(count)
    print_table(["Part", "Share"], [[name, f"{count / shares.total():.1%}"] for name, count in shares.most_common()])


def main() -> None:
    args = arguments(__doc__, ["growth", "sources"], "out/scale")
    args.work.mkdir(parents=True, exist_ok=True)
    print_machine()
    if "growth" in args.only:
        with ProcessPoolExecutor(min(available_cores(), 3), multiprocessing.get_context("spawn")) as pool:
            rows = list(pool.map(growth, ["Length of a 5.7K panorama", "Length", "Crowd"], [args.work] * 3))
        print_table(["Ten times the", "Usual", "Large", "Ratio", "Peak memory"], rows)
    if "sources" in args.only:
        sources(args.data, args.work)


if __name__ == "__main__":
    main()
