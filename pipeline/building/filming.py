"""Put one synthetic take into a dataset."""

from itertools import islice

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.building.outputs import NO_CLIPS, clip_row, render_clips, save_clip_labels, save_labels, source_id
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.dataset.records import Row
from dynacam.pipeline.dataset.video_files import VideoFiles
from dynacam.pipeline.files import content_key
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.settings.synth import SynthSettings
from dynacam.pipeline.stage import StageRunner
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.video.decode import Video
from dynacam.pipeline.video.footage import Footage


def build_take(
    files: VideoFiles, take: Take, key: str, split: str, settings: SynthSettings, run: StageRunner
) -> list[Row]:
    """Film a take whose inputs have this `key`, and cut its clips. Gives their lines of the index.

    A travelling take is a clip as it stands. A fixed one is a source, and its video is kept too.
    """
    folder, name, travels = files.folder, files.video, take.layout == "travelling"
    video = folder.clip_video(f"{name}-c000") if travels else folder.kept_video(name)
    sources = [source_id(name, shot, take.shots) for shot in range(take.shots)]
    if not all([files.keep(path, key) for path in (video, *map(folder.source_labels, sources))]):
        with files.writing(video, key), run.timing("film"):
            shots = film(take, video, run.progress)
        for source, labels in zip(sources, shots, strict=True):
            named = labels.with_arrays(meta=labels.meta | {"source_id": source})
            save_labels(files, folder.source_labels(source), key, named)

    if travels:
        if not files.keep(folder.clip_labels(clip := video.parent.name), key):
            save_clip_labels(files, name, clip, key, Labels.load(folder.source_labels(name)))
        return [clip_row(files, name, clip, split)]

    footage, rows = Footage(Video(video), key), []
    for shot, source in enumerate(sources):
        labels = Labels.load(folder.source_labels(source))
        planned = plan_paths(labels, settings.frames, [take.seed, int(key[:8], 16), shot], moves=settings.moves)
        paths = {f"{source}-c{k:03d}": path for k, path in enumerate(islice(planned, settings.clips))}
        for clip, video_key in render_clips(files, footage, labels, paths, run).items():
            if not files.keep(folder.clip_labels(clip), clip_key := content_key(key, video_key)):
                save_clip_labels(files, source, clip, clip_key, clip_labels(labels, paths[clip], load_body()))
            rows.append(clip_row(files, source, clip, split))
        rows += [] if paths else [Row(source, name, split, "ok", NO_CLIPS)]
    return rows
