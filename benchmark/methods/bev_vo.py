"""A re-implementation of BEV+DPVO: per-frame bodies, carried into the world by sparse patch odometry."""

from dynacam.benchmark.methods import stages
from dynacam.benchmark.methods.interface import Task
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.odometry.bundle import Odometry, odometry
from dynacam.pipeline.odometry.scale import scale_by_feet, under_cameras


def patch_odometry(task: Task) -> tuple[Odometry, float]:
    """With its metres per unit. DPVO does not mask people; doing so only helps it."""
    found = odometry(task.shared(stages.background_points), task.camera, task.time_s)
    return found, scale_by_feet(found, stages.steadied(task.shared(stages.frame_bodies)), task.camera)


def run(task: Task) -> Labels:
    found, scale = task.shared(patch_odometry)
    cameras = stages.poses_of(found.R_camera_world, scale * found.centre)
    return stages.steadied(under_cameras(task.shared(stages.frame_bodies), cameras))
