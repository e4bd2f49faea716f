"""The commands that make a dataset."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from dynacam import flows
from dynacam.cli.options import checked, given, settings_from
from dynacam.cli.report import list_problems, report
from dynacam.pipeline.building.inputs import Holdings
from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.settings.fields import Manifest, Settings, Source
from dynacam.pipeline.settings.manifest import SUFFIXES, init_manifest, read_manifest
from dynacam.pipeline.settings.synth import SynthSettings


def _manifest(args: Namespace) -> Manifest:
    """Join inputs and options. Options outrank a manifest's top level, and fill in what its sources leave open."""
    values: dict[str, Any] = {"sources": [{"path": path} for path in args.inputs]}
    written, may_be_absent = None, None
    if any(path.suffix.lower() in SUFFIXES for path in args.inputs):
        if len(args.inputs) > 1:
            raise InputError("give one manifest, or videos and folders, but not both")
        may_be_absent = Holdings(DatasetFolder(args.out.absolute())).has_footage_from
        written = read_manifest(args.inputs[0], may_be_absent)
        values = written.model_dump(exclude_defaults=True)
    if args.models is not None:
        values |= {"detector": None, "pose": None}
    for_sources = given(args, Source)
    values["sources"] = [for_sources | ({"fov_deg": None} if "intrinsics" in s else {}) | s for s in values["sources"]]
    manifest = checked(Manifest, values | given(args, Settings), may_be_absent=may_be_absent)
    return manifest.read_from(written.file, written.review) if written else manifest


def _dry_run(manifest: Manifest, out: Path, prune: bool) -> int:
    from dynacam.pipeline.building.forecast import forecast, wall_seconds

    found, notes = forecast(manifest, out, prune)
    stale = [each for each in found if each.reasons]
    for line in (*notes, *(f"{each.video}: {'; '.join(each.reasons)}" for each in stale)):
        print(line)
    minutes, size_mb = wall_seconds(found, available_cores()) / 60, sum(each.size_bytes for each in stale) / 1e6
    cost = f": roughly {minutes:.1f} minutes on this machine's {available_cores()} cores, and {size_mb:.0f} MB"
    print(f"{len(stale)} of {len(found)} videos would be built" + cost * bool(stale))
    return 0


def build(args: Namespace) -> int:
    if args.dry_run:
        return _dry_run(_manifest(args), args.out, args.prune)
    say = partial(print, flush=True)
    return report(flows.build(_manifest(args), args.out, args.workers, args.prune, say, args.cluster), args.out)


def synth(args: Namespace) -> int:
    settings = settings_from(args, SynthSettings)
    if settings.scenes + settings.travelling == 0:
        raise InputError("there is nothing to render: --scenes and --travelling are both 0")
    return report(flows.synth(settings, args.out, args.workers, args.prune, args.cluster), args.out)


def init(args: Namespace) -> int:
    path: Path = args.out or args.folder / "manifest.yaml"
    search = init_manifest(args.folder, path)
    list_problems(search.passed_over)
    print(f"{path} lists {len(search.footage)} sources. Edit it, then: dynacam build {path} --out DIR")
    return 0


def demo(args: Namespace) -> int:
    from dynacam.cli.demo import demo

    return demo(args.out, args.workers)
