"""A re-implementation of BEV+DPVO: per-frame bodies, carried into the world by sparse patch odometry."""

from dynacam.benchmark.methods import stages
from dynacam.benchmark.methods.interface import Task
from dynacam.pipeline.labelling.moving_camera import follow_background, solve_travel
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.odometry.scale import under_cameras


def run(task: Task) -> Labels:
    shared, bodies = stages.SharedStages(task), task.shared(stages.frame_bodies)
    # DPVO does not mask people; doing so only helps it.
    points = shared(follow_background, stages.shot_of(task), task.shared(stages.observations))
    travel = shared(solve_travel, points, bodies, task.camera, stages.models_of(task))
    return stages.steadied(under_cameras(bodies, stages.poses_of(travel.R_camera_world, travel.centre_m)))
