"""The parts of a synthetic scene. The scene's own frame is y-up, with the floor at y = 0."""

from dataclasses import dataclass

import numpy as np

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Camera, Pinhole
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.motion.sequence import UP, Motion, planted
from dynacam.pipeline.reprojection import projected, with_skeletons
from dynacam.pipeline.synth.outfit import Outfit

SEEN_SHARE = 0.3
"""A person is labelled as seen when at least this share of them is not hidden."""
DISSOLVE = "dissolve"
"""The rejection of a row whose frame mixes two takes."""
R_LEVEL_SCENE = np.diag([-1.0, -1.0, 1.0])
"""The rotation of a level camera that looks along the scene's +z."""


@dataclass(frozen=True)
class Actor:
    """One person in a scene."""

    act: str
    motion: Motion
    """The motion in the scene's frame, already scaled to this shape."""
    betas: np.ndarray
    outfit: Outfit
    fade: np.ndarray | None = None
    """(T,): in a dissolve, the share of each frame that comes from this actor's take. The shares sum to 1."""

    def planted(self, body: Body) -> np.ndarray:
        """Mark which of the person's sole points are planted in each frame, as (T, 4)."""
        betas = np.tile(self.betas, (len(self.motion.pose), 1))
        return planted(body.keypoints(self.motion.pose, betas, self.motion.root_m), self.motion.time_s)


@dataclass(frozen=True)
class Prop:
    """A block that stands on the floor."""

    centre_m: np.ndarray
    size_m: np.ndarray
    colour: np.ndarray
    heading: float = 0.0
    picture: np.ndarray | None = None
    """An RGB picture that covers the side which faces −z before the block is turned."""


@dataclass(frozen=True)
class Scene:
    """Everything needed to render one shot and to label it exactly."""

    time_s: np.ndarray
    camera: Camera
    R_camera_scene: np.ndarray
    """(T, 3, 3)"""
    position_m: np.ndarray
    """(T, 3): the camera's position."""
    actors: list[Actor]
    props: list[Prop]
    backdrop: np.ndarray
    """An equirectangular RGB picture of what lies at infinity."""
    ground: np.ndarray
    """A square RGB texture that tiles the floor."""
    sun: np.ndarray
    """The direction towards the light."""
    shutter_s: float

    @property
    def travels(self) -> bool:
        return bool(np.ptp(self.position_m, axis=0).any())

    def takes_at(self, k: int) -> list[tuple[float, list[int]]]:
        """List the takes that frame k mixes, each as its share of the picture and the indices of its actors."""
        fading = [(float(actor.fade[k]), [a]) for a, actor in enumerate(self.actors) if actor.fade is not None]
        return [take for take in fading if take[0] > 0] or [(1.0, list(range(len(self.actors))))]

    def truth(self, body: Body, visible: np.ndarray) -> Labels:
        """Return the exact labels. `visible` is (T, actors): the share of each person that nothing hides."""
        T_camera_scene = rotations.rigid(self.R_camera_scene, -rotations.rotate(self.R_camera_scene, self.position_m))
        R_world_scene, t_world_scene = T_camera_scene[0, :3, :3], T_camera_scene[0, :3, 3]
        motions = [actor.motion.turned(R_world_scene) for actor in self.actors]
        frames = len(self.time_s)
        frame, person = np.divmod(np.arange(frames * len(motions)), len(motions))
        labels = Labels(
            time_s=self.time_s,
            frame=frame,
            person_id=person,
            source_frame=np.arange(frames),
            image_size=np.array(self.camera.size),
            K=np.tile(self.camera.K, (frames, 1, 1)) if isinstance(self.camera, Pinhole) else None,
            T_camera_world=T_camera_scene @ np.linalg.inv(T_camera_scene[0]),
            pose=np.array([motion.pose for motion in motions])[person, frame],
            root_world=np.array([motion.root_m for motion in motions])[person, frame] + t_world_scene,
            betas=np.array([actor.betas for actor in self.actors])[person],
            joint_estimated=np.array([motion.animated for motion in motions])[person],
            pose_error_m=np.zeros(len(frame)),
            position_error_m=np.zeros(len(frame)),
            contact=np.array([actor.planted(body) for actor in self.actors], float)[person, frame],
            seen=visible.ravel() >= SEEN_SHARE,
            accepted=np.ones(len(frame), bool),
            quality=np.ones(len(frame)),
            meta={
                "labels_from": "exact",
                "body_model": body.name,
                "ground": {
                    "up": (R_world_scene @ UP).tolist(),
                    "height_m": float(self.position_m[0, 1]),
                    "from": "exact",
                },
                "camera": {"motion": "travelling" if self.travels else "fixed", "from": "exact"},
                "focal_from": "exact",
                "scale_from": "exact",
                "acts": [actor.act for actor in self.actors],
            },
        )
        if fades := [actor.fade for actor in self.actors if actor.fade is not None]:
            share = np.array(fades)[person, frame]
            labels = labels.with_arrays(accepted=share == 1, rejection=np.where(share == 1, "", DISSOLVE))
            labels = labels.rows(share > 0)
        return projected(with_skeletons(labels, body), body)
