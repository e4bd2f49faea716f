"""A re-implementation of BEV+DPVO: per-frame bodies, carried into the world by sparse patch odometry."""

from dynacam.benchmark.methods import stages
from dynacam.benchmark.methods.interface import Task
from dynacam.pipeline.labelling.moving_camera import follow_background
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.odometry.bundle import odometry
from dynacam.pipeline.odometry.scale import scale_by_feet, under_cameras


def run(task: Task) -> Labels:
    shared, bodies = stages.SharedStages(task), task.shared(stages.frame_bodies)
    # DPVO does not mask people; doing so only helps it.
    points = shared(follow_background, stages.shot_of(task), task.shared(stages.observations))
    found = odometry(points, task.camera, task.time_s)
    assert found.depths is not None
    centre_m = scale_by_feet(found.depths, stages.steadied(bodies)) * found.centre
    return stages.steadied(under_cameras(bodies, stages.poses_of(found.R_camera_world, centre_m)))
