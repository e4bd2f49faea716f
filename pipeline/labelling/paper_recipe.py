"""The paper's order: perceive and fit on each finished clip, with the same stages as a source."""

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.decisions.apply import with_rejections
from dynacam.pipeline.fitting.paper import label_clip
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.labelling.shot import perceive
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.stage import StageRunner
from dynacam.pipeline.video.footage import Footage, ShotFootage


def label_clip_anew(
    clip: Footage, by_geometry: Labels, fitter: str, stature_m: float | None, models: Models, run: StageRunner
) -> Labels:
    """Label a rendered clip frame by frame. `by_geometry` gives its cameras, identities and review decisions."""
    seen = perceive(ShotFootage.of_clip(clip, by_geometry.size, by_geometry.time_s), models, run)
    with run.timing("fit clips"):
        body = load_body(models.smpl)
        labels = label_clip(seen, by_geometry, fitter, stature_m, body, models.pose.family, run.progress)
    return with_rejections(labels, by_geometry)
