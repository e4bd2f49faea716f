"""Put one synthetic take into a dataset."""

from functools import partial
from itertools import islice

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.building.outputs import Outputs, source_id
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.files import content_key
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.video.decode import Reader, Video


def build_take(name: str, take: Take, key: str, split: str, clips: int, frames: int, context: WorkerContext) -> Outputs:
    """A travelling take is a clip as it stands. A fixed one is a source, and is kept as a video too."""
    store, outputs, travels = context.store, Outputs(name, split, context), take.layout == "travelling"
    video = store.clip_video(f"{name}-c000") if travels else store.kept_video(name)
    files = {
        source: store.source_labels(source) for source in (source_id(name, k, take.shots) for k in range(take.shots))
    }
    if not all([outputs.is_fresh(path, key) for path in (video, *files.values())]):
        with context.timing("film"):
            shots = film(take, video, context.progress)
        for (source, path), labels in zip(files.items(), shots, strict=True):
            labels.with_arrays(meta={**labels.meta, "source_id": source}).save(path)
            store.stamp(path, key)
        store.stamp(video, key)

    reader = Reader(Video(video), context.threads)
    for shot, (source, file) in enumerate(files.items()):
        labels = Labels.load(file)
        if travels:
            outputs.add_clip(source, video.parent.name, key, partial(Labels.load, file))
            continue
        planned = islice(plan_paths(labels, frames, [take.seed, int(key[:8], 16), shot]), clips)
        paths = {f"{source}-c{k:03d}": path for k, path in enumerate(planned)}
        for clip, video_key in outputs.render(reader, key, labels, paths).items():
            outputs.add_clip(
                source, clip, content_key(key, video_key), partial(clip_labels, labels, paths[clip], load_body())
            )
        if not paths:
            outputs.add_source(source, "ok", "no clips were asked for")
    return outputs
