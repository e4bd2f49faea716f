"""`dynacam demo`: the main job on real footage, and on a synthetic panorama whose truth is known."""

from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from ruamel.yaml import YAML

from dynacam.benchmark.label_error import Comparison
from dynacam.cli.demo_footage import R_FLAT_PANORAMA, prepare
from dynacam.cli.report import report
from dynacam.flows import build
from dynacam.pipeline import Dataset, Labels, load_body, open_dataset
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import atomic
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.viz.overlay import write_overlay
from dynacam.pipeline.viz.top_down import plot_paths

_TAKES = {
    "synthetic-panorama": Take("panorama", number=0, seed=0, frames=100),
    "synthetic-walk": Take("travelling", number=3, seed=0, frames=100),
}


def path_gap_m(flat: Labels, panorama: Labels) -> float:
    """Measure how far apart two sources put the same people, on average and with no alignment."""
    a, b = (labels.rows(labels["accepted"]) for labels in (flat, panorama))
    apart = np.linalg.norm(a["root_world"][:, None] - b["root_world"], axis=-1)
    nearest = np.where(a.frame[:, None] == b.frame, apart, np.inf).min(1)
    return float(nearest[np.isfinite(nearest)].mean())


def _plot(flat: Labels, panorama: Labels, made: dict[str, tuple[Labels, Labels]], path: Path) -> None:
    figure = Figure(figsize=(12.8, 4.4), layout="constrained")
    pairs = {"Sports2D clip, from above": ((flat, "from the flat video"), (panorama, "from its panorama"))}
    pairs |= {name: ((found, "labels"), (truth, "exact truth")) for name, (truth, found) in made.items()}
    for axes, (title, (solid, dashed)) in zip(
        figure.subplots(1, len(pairs), squeeze=False)[0], pairs.items(), strict=True
    ):
        up = np.array(solid[0].meta["ground"]["up"])
        plot_paths(axes, solid[0], up, solid[1])
        plot_paths(axes, dashed[0], up, dashed[1], dashed=True)
        axes.set_title(title)
    figure.savefig(path, dpi=100)


def _show(dataset: Dataset, ids: list[str], truths: dict[str, Path]) -> None:
    """Draw the flat video, its panorama, and those of the synthetic sources that the folder's manifest lists."""
    out, built = dataset.root, set(dataset.index["source"])
    flat, panorama = map(dataset.source, ids)
    made = {name: (Labels.load(truth), dataset.source(name)) for name, truth in truths.items() if name in built}
    panorama = panorama.with_arrays(root_world=panorama["root_world"] @ R_FLAT_PANORAMA.T)
    _plot(flat, panorama, made, out / "trajectories.png")
    clips = [
        dataset.clip(clip) for source in (*ids, *made) for clip in dataset.index.query("source == @source")["clip"]
    ]
    still = write_overlay(clips, load_body(), out / "overlay.mp4", tile_px=512)
    cv2.imencode(".jpg", still[..., ::-1])[1].tofile(out / "overlay.jpg")

    print(f"The flat video and its panorama put people {path_gap_m(flat, panorama):.2f} m apart on average.")
    for name, (truth, found) in made.items():
        comparison = Comparison(truth, found)
        errors, (in_view, accepted, _, _) = comparison.errors(comparison.accepted).means(), comparison.filter_counts()
        print(
            f"Label error on {name}: path {errors['path_m']:.3f} m, "
            f"PA-MPJPE {1000 * errors['pa_mpjpe_m']:.0f} mm, with {accepted / in_view:.0%} of people accepted."
        )
    print(f"Overlay video:   {out / 'overlay.mp4'}\nTrajectory plot: {out / 'trajectories.png'}")


def demo(out: Path, workers: int | None) -> int:
    text, manifest = files("dynacam.manifests").joinpath("demo.yaml").read_text(encoding="utf-8"), out / "demo.yaml"
    sources = YAML().load(text)["sources"]
    flat, panorama, *synthetic = (out / source["path"] for source in sources)
    if out.is_file() or (out.exists() and any(out.iterdir()) and not manifest.exists()):
        raise InputError(f"{out} already holds something else; choose another --out")
    if not manifest.exists():
        with atomic(manifest) as scratch:
            scratch.write_text(text, encoding="utf-8")

    print(
        "Preparing footage. The first panorama is the Sports2D clip placed on a sphere, not a 360° recording.",
        flush=True,
    )
    prepare(flat, panorama, sources[0]["fov_deg"])
    truths = {video.stem: video.with_suffix(".truth.npz") for video in synthetic}
    for video in synthetic:
        if not (video.exists() and truths[video.stem].exists()):
            film(_TAKES[video.stem], video)[0].save(truths[video.stem])
    status = report(build(manifest, out, workers), out)
    if status == 0:
        _show(open_dataset(out), [flat.stem, panorama.stem], truths)
    return status
