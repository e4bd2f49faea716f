"""Look up methods by name: bundled ones, those that a package adds, and outside programs."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from dynacam.benchmark.methods import outside, still
from dynacam.benchmark.methods.interface import Method, Task
from dynacam.benchmark.methods.settings import Settings
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import content_key, sha256_of
from dynacam.pipeline.fitting.settings import FitSettings
from dynacam.pipeline.labelling.versions import LABELLING_STAGES, shipped_weights, versions_of
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.models.catalog import choose

ENTRY_POINT_GROUP = "dynacam.methods"
VERSION = 3
"""Raise this when a bundled method would give another result."""


def _lazy(name: str) -> Callable[[Task], Labels]:
    """Wrap `module.function` so that it is imported only when it runs. Most methods load PyTorch."""
    module, _, function = name.partition(".")
    return lambda task: getattr(task.loaded(lambda: import_module(f"{__package__}.{module}")), function)(task)


@cache
def _perception(settings: Settings) -> Any:
    """Return the version of a method that depends on the labeller's detector and pose model."""
    models = [choose(role, settings.models, None, {}).name for role in ("detector", "pose")]
    baselines = [sha256_of(file) for file in sorted((Path(__file__).parents[1] / "assets").glob("*.safetensors"))]
    labeller = versions_of(*LABELLING_STAGES), FitSettings.for_moving_camera().record()
    return [VERSION, *models, content_key(labeller, shipped_weights("world"), shipped_weights("paper"), baselines)]


def _checkpoint(settings: Settings) -> Any:
    """Check that the TRACE checkpoint loads, and return a version that includes its hash."""
    from dynacam.trace_model.weights import checkpoint_file, load_network

    load_network(settings.checkpoint)
    return [VERSION, sha256_of(checkpoint_file(settings.checkpoint))]


def _on_perception(name: str, function: str, note: str, **more: Any) -> Method:
    return Method(name, _lazy(function), note, shares_labeller=True, version=_perception, **more)


BUNDLED = (
    _on_perception("dynacam", "own.run", "the camera from the background, then world refinement"),
    Method("trace", _lazy("trace.run"), "re-implementation of TRACE", can_be_online=True, version=_checkpoint),
    _on_perception("glamr-reimpl", "glamr.run", "re-implementation of GLAMR"),
    _on_perception("bev-vo", "bev_vo.run", "re-implementation of BEV+DPVO: per-frame bodies and patch odometry"),
    _on_perception("bytetrack", "plain.bytetrack", "the detector with ByteTrack; boxes only"),
    Method("bev-bytetrack", _lazy("trace.bev_bytetrack"), "a BEV-style network with ByteTrack", version=_checkpoint),
    _on_perception("t3dp-reimpl", "t3dp.run", "re-implementation of T3DP", can_be_online=True),
    Method("still", _lazy("plain.still"), still.NOTE, "control"),
    _on_perception("camera-frame", "plain.camera_frame", "per-frame bodies; the camera is the world", role="control"),
    _on_perception("true-camera", "plain.true_camera", "per-frame bodies under the true cameras", role="oracle"),
)


def default_names() -> list[str]:
    """List the bundled methods, then those that installed packages add."""
    return [*(method.name for method in BUNDLED), *sorted(entry_points(group=ENTRY_POINT_GROUP).names)]


def method_named(name: str) -> Method:
    """Return a bundled or installed method, or the outside program that a YAML file declares."""
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        return outside.method_of(Path(name))
    for method in BUNDLED:
        if method.name == name:
            return method
    for point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        if not isinstance(added := point.load(), Method):
            raise InputError(f"the entry point {point.value} is not a Method")
        return added
    raise InputError(f"there is no method {name}; choose from {', '.join(default_names())}, or give a manifest")
