"""Build one video: survey it, build each of its shots, and record the result."""

from dynacam.pipeline.building.job import WorkerContext
from dynacam.pipeline.building.outputs import source_id
from dynacam.pipeline.building.source import SourceBuild, build_source
from dynacam.pipeline.building.video_job import VideoJob
from dynacam.pipeline.dataset.cache import write_timings
from dynacam.pipeline.dataset.records import UNAPPLIED, Record, Row, Scene, read_record
from dynacam.pipeline.dataset.recovery import DECISIONS_UNKNOWN
from dynacam.pipeline.dataset.video_files import VideoFiles, remove_video
from dynacam.pipeline.decisions.apply import REASONS
from dynacam.pipeline.decisions.decision import on_shot
from dynacam.pipeline.errors import InputError, Rejected
from dynacam.pipeline.labelling.cache import StageCache
from dynacam.pipeline.labelling.lost_frames import cut_where_lost
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.keyframes import frames_of
from dynacam.pipeline.settings.fields import Source
from dynacam.pipeline.video import scenes
from dynacam.pipeline.video.decode import Video
from dynacam.pipeline.video.footage import Footage, ShotFootage, survey_footage
from dynacam.pipeline.video.survey import Survey


def build_video(job: VideoJob, context: WorkerContext) -> None:
    """Bring one video's sources and clips up to date. Files that already are so are left alone."""
    files, run = VideoFiles(job.folder, job.id), StageCache(job.folder.cache, context.threads, context.progress)
    earlier = read_record(job.folder, job.replaces or job.id)
    earlier = earlier if earlier and earlier.footage_sha256 == job.hashes["path"] else None
    _refuse_to_undo_a_review(job, earlier)
    split = job.source.split or (earlier and earlier.facts.get("split")) or job.settings.splits.of(job.hashes["path"])

    footage = Footage(Video(job.source.path, job.source.fps), job.hashes["path"])
    survey = run(survey_footage, footage, job.source.given)
    footage = footage.as_surveyed(survey)
    if job.source.cameras is None and any(shot.camera_moves for shot in survey.shots):
        survey = run(cut_where_lost, footage, survey)
    _check_designed_paths(job.source, survey)

    rows, backgrounds = [], []
    unapplied = [f"{d}: the footage has no such frame" for d in job.decisions if d.frames[0] >= len(survey.time_s)]
    for number, shot in enumerate(survey.shots):
        name = source_id(job.id, number, len(survey.shots))
        decisions = on_shot(job.decisions, name, range(shot.start, shot.stop))
        try:
            built = build_source(
                SourceBuild(name, ShotFootage(footage, shot, survey), decisions, split, job, files, run)
            )
        except Rejected as rejection:
            rows.append(Row(name, job.id, split, "rejected", str(rejection)))
            # A drop or a trim that merely passes through these frames has lost nothing.
            whole = [decision for decision in decisions if decision.frames in {d.frames for d in job.decisions}]
            unapplied += [f"{decision}: that source has no labels now" for decision in whole]
        else:
            rows += built.rows
            unapplied += built.unapplied
            backgrounds.append(scenes.as_text(survey.backgrounds[number]))

    facts = job.facts | {
        "projection": "equirectangular" if survey.panoramic else "flat",
        "projection_from": survey.projection_from,
        "layout": survey.layout.record(),
        "shots": [[shot.start, shot.stop] for shot in survey.shots],
        **({UNAPPLIED: unapplied} if unapplied else {}),
        "split": split,
    }
    scene = Scene(tuple(backgrounds), job.source.split, earlier.scene.anchor if earlier else "")
    applied = [decision.model_dump(mode="json") for decision in job.decisions]
    if job.replaces:
        remove_video(job.folder, job.replaces)
    files.commit(Record(job.id, "footage", rows, {}, job.inputs, facts, applied, scene))
    write_timings(job.folder, job.id, run.seconds)


def _check_designed_paths(source: Source, survey: Survey) -> None:
    time_s, cuts = survey.time_s, [shot.start for shot in survey.shots]
    for number, design in enumerate(source.paths):
        frames = frames_of(design, time_s)
        if len(frames) < 2:
            raise InputError(f"paths[{number}] covers under two frames; the video ends at {time_s[-1]:.2f} s")
        if crossed := [cut for cut in cuts if frames[0] < cut <= frames[-1]]:
            raise InputError(f"paths[{number}] runs across the shot cut at {time_s[crossed[0]]:.2f} s")


def _refuse_to_undo_a_review(job: VideoJob, earlier: Record | None) -> None:
    """Refuse to relabel a video whose labels were reviewed, if the decisions did not come along with the dataset."""
    if earlier is None or DECISIONS_UNKNOWN not in earlier.inputs or job.decisions:
        return
    stored = (job.folder.source_labels(source) for source in {row.source for row in earlier.rows})
    if any(set(REASONS) & set(Labels.load(file)["rejection"].tolist()) for file in stored if file.exists()):
        raise InputError(
            "it was reviewed, but its decisions are not here; "
            "build it from its manifest, add that manifest's decisions to review.jsonl, or choose another --out"
        )
