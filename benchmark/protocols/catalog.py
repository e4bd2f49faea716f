"""List the protocols by name. A change that can move a score must raise that protocol's version."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from dynacam.benchmark.bodies import Bodies
from dynacam.benchmark.inputs import Case
from dynacam.benchmark.protocols import boxes_only, ours, pose_sets, release
from dynacam.benchmark.results import ClipScore
from dynacam.pipeline.errors import InputError

DEFAULT, DEFAULT_FOR_TEXT = "dynacam", "motchallenge"


@dataclass(frozen=True)
class Protocol:
    """A protocol says how one clip is scored, and which metric ranks the methods."""

    name: str
    version: int
    score: Callable[[Case, Bodies], ClipScore]
    ranked_by: str
    withheld: tuple[str, ...] = ()
    path_metrics: tuple[str, ...] = ()
    """A missed person is charged in the metrics whose names begin with these."""
    scores_rejected_clips: bool = False

    @property
    def stamp(self) -> str:
        return f"{self.name}/{self.version}"


PROTOCOLS = (
    Protocol(DEFAULT, 1, ours.score, "capped_traj_m", path_metrics=ours.PATH_METRICS),
    Protocol("dynacam-release", 1, release.score, "ate_m", scores_rejected_clips=True),
    Protocol(DEFAULT_FOR_TEXT, 1, boxes_only.motchallenge, "hota"),
    Protocol("trace-mupots", 1, partial(boxes_only.lenient, (1.1, 1.18)), "hota"),
    Protocol("trace-dyna3dpw", 1, partial(boxes_only.lenient, (1.0, 1.05)), "hota"),
    Protocol("shot-cuts", 1, boxes_only.across_cuts, "idf1", withheld=("mota", "hota")),
    Protocol("3dpw", 1, pose_sets.three_dpw, "pa_mpjpe_mm"),
    Protocol("emdb", 1, pose_sets.emdb, "w_mpjpe_mm"),
)


def protocol_named(name: str) -> Protocol:
    """Return the protocol with this name, or with this `name/version` stamp."""
    for protocol in PROTOCOLS:
        if name.lower() in (protocol.name, protocol.stamp):
            return protocol
    raise InputError(f"there is no protocol {name}; choose from {', '.join(p.name for p in PROTOCOLS)}")
