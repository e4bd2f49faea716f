"""Render a scene by casting rays, which works alike for flat and panoramic cameras."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.sparse
from embreex import mesh_construction, rtcore_scene
from scipy.spatial import ConvexHull

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.geometry import boxes, rotations
from dynacam.pipeline.geometry.cameras import Equirect
from dynacam.pipeline.skeleton import BONES
from dynacam.pipeline.synth.scene import Actor, Prop, Scene

_GROUND_TILE_M = 8.0
_GROUND_FADE_M = (45.0, 70.0)
"""The ground fades into the backdrop between these distances."""
_CORNERS = np.array([[x, y, z] for x in (-0.5, 0.5) for y in (0, 1) for z in (-0.5, 0.5)])
_BLOCK_FACES = ConvexHull(_CORNERS).simplices
# Each sample's x and y within the pixel, and its moment within the exposure.
_SAMPLES = np.array([[-0.125, -0.375, -0.33], [0.125, 0.375, 0.33], [0.375, -0.125, 0.1], [-0.375, 0.125, -0.1]])
_LARGE_PX = 25000
"""A person whose region has more pixels than this gets two samples per pixel instead of four."""
_OCCLUSION_GAP_M = 0.3
"""A pixel of a person counts as hidden only if something lies more than this far in front of it."""


@dataclass(frozen=True)
class _Hits:
    """Where rays meet a mesh, with a row for each ray that does."""

    rays: np.ndarray
    """The indices of the rays that hit."""
    distance_m: np.ndarray
    face: np.ndarray
    weights: np.ndarray
    """(N, 3): barycentric coordinates in the face."""


def _cast(vertices: np.ndarray, faces: np.ndarray, origin: np.ndarray, directions: np.ndarray) -> _Hits:
    tree = rtcore_scene.EmbreeScene()
    mesh_construction.TriangleMesh(tree, (vertices - origin).astype(np.float32), faces.astype(np.int32))
    found = tree.run(np.zeros(directions.shape, np.float32), np.ascontiguousarray(directions, np.float32), output=1)
    rays = np.flatnonzero(found["primID"] >= 0)
    u, v = found["u"][rays], found["v"][rays]
    return _Hits(rays, found["tfar"][rays], found["primID"][rays], np.stack([1 - u - v, u, v], -1))


def _sample(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.remap(image, pixels.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP))


def _block(prop: Prop) -> np.ndarray:
    return (_CORNERS * prop.size_m) @ rotations.exp(np.array([0, prop.heading, 0])).T + prop.centre_m


def _printed(prop: Prop, picture: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Look up the colours of a block's picture at points (N, 3) on the block."""
    x, y, _ = ((points_m - prop.centre_m) @ rotations.exp(np.array([0, prop.heading, 0])) / prop.size_m).T
    rows, columns = picture.shape[:2]
    row, column = np.clip((1 - y) * rows, 0, rows - 1), np.clip((0.5 - x) * columns, 0, columns - 1)
    return picture[row.astype(int), column.astype(int)]


class Renderer:
    """Renders a scene's frames, with shadows, antialiasing and motion blur."""

    def __init__(self, scene: Scene, body: Body) -> None:
        self._scene, self._body = scene, body
        pixels = np.stack(np.meshgrid(*map(np.arange, scene.camera.size)), -1).astype(np.float32)
        self._rays = scene.camera.rays(pixels).astype(np.float32)
        self._ground_levels = [
            scene.ground,
            *(cv2.resize(scene.ground, (n, n), interpolation=cv2.INTER_AREA) for n in (256, 64)),
        ]
        corners = body.faces.ravel()
        incidence = (np.ones(len(corners)), (corners, np.arange(len(corners)) // 3))
        self._faces_of_vertex = scipy.sparse.csr_array(incidence, shape=(len(body.template), len(body.faces)))
        self._rest = np.hstack([body.template, self._normals(body.template)[:, 2:]])

    def frames(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each frame's RGB image, and the visible share of each actor."""
        scene = self._scene
        for k in range(len(scene.time_s)):
            if k == 0 or scene.travels:
                background, background_depth = self._background(k)
            images, visible = [], np.zeros(len(scene.actors))
            takes = scene.takes_at(k)
            for share, cast in takes:
                images.append(background.copy())
                unhidden = self._people(images[-1], background_depth.copy(), [scene.actors[a] for a in cast], k)
                visible[cast] = share * unhidden
            if len(takes) > 1:
                images = [np.average(images, 0, [share for share, _ in takes]).round().astype(np.uint8)]
            yield images[0], visible

    def _people(self, image: np.ndarray, depth: np.ndarray, actors: list[Actor], k: int) -> np.ndarray:
        """Draw some actors and their shadows. Return the share of each that nothing hides."""
        for actor in actors:
            self._shadow(image, depth, actor, k)
        distances = [np.linalg.norm(actor.motion.root_m[k] - self._scene.position_m[k]) for actor in actors]
        drawn = {a: self._draw(image, depth, actors[a], k) for a in np.argsort(distances)[::-1]}
        visible = []
        for where, own_depth in (drawn[a] for a in range(len(actors))):
            unhidden = own_depth <= depth[where] + _OCCLUSION_GAP_M
            visible.append(unhidden.sum() / max(np.isfinite(own_depth).sum(), 1))
        return np.array(visible)

    def _normals(self, vertices: np.ndarray) -> np.ndarray:
        a, b, c = vertices[self._body.faces].transpose(1, 0, 2)
        return rotations.unit(self._faces_of_vertex @ np.cross(b - a, c - a))

    def _light(self, normals: np.ndarray) -> np.ndarray:
        return 0.55 + 0.12 * normals[..., 1] + 0.5 * np.maximum(normals @ self._scene.sun, 0)

    def _background(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Render everything but the people in frame k. Return the image, and each pixel's distance to a prop."""
        scene, origin = self._scene, self._scene.position_m[k].astype(np.float32)
        rays = self._rays @ scene.R_camera_scene[k].astype(np.float32)
        sphere = Equirect(scene.backdrop.shape[1::-1])
        pixels = sphere.project(rays * np.array([-1, -1, 1], np.float32))
        pixels[..., 1] = np.clip(pixels[..., 1], 0, sphere.size[1] - 1)
        image = _sample(scene.backdrop, pixels).astype(np.float32)

        # The ground, from whichever mipmap levels suit each pixel's footprint on it.
        dip = np.maximum(-rays[..., 1], 1e-3)
        distance = origin[1] / dip
        floor = (origin + rays * distance[..., None])[..., ::2] / _GROUND_TILE_M % 1
        footprint = distance / scene.camera.px_per_rad / np.sqrt(dip) / _GROUND_TILE_M
        colour = scene.ground.mean((0, 1))
        for level in reversed(self._ground_levels):
            sharp = np.clip(2 - footprint * len(level), 0, 1)[..., None]
            colour = colour + sharp * (_sample(level, floor * len(level) - 0.5) - colour)
        cover = np.clip((_GROUND_FADE_M[1] - distance) / np.ptp(_GROUND_FADE_M), 0, 1).astype(np.float32)
        image += cover[..., None] * (colour - image)

        depth = np.full(distance.shape, 1e6, np.float32)
        for prop in scene.props:
            vertices = _block(prop)
            where = self._region(vertices, k, 40)
            directions = rays[where].reshape(-1, 3)
            if len(directions):
                hits = _cast(vertices, _BLOCK_FACES, origin, directions)
                a, b, c = vertices[_BLOCK_FACES].transpose(1, 0, 2)
                normals = rotations.unit(np.cross(b - a, c - a))[hits.face]
                normals *= -np.sign((normals * directions[hits.rays]).sum(-1, keepdims=True))
                points = origin + directions[hits.rays] * hits.distance_m[:, None]
                u, v = (np.stack([points[:, 0] + points[:, 2], points[:, 1] + points[:, 2]]) * 100).astype(int) % 1024
                paint = prop.colour * (scene.ground[v, u] / scene.ground.mean((0, 1)))
                if prop.picture is not None:
                    paint = _printed(prop, prop.picture, points)
                y, x = (np.broadcast_to(axis, rays[where].shape[:2]).ravel()[hits.rays] for axis in where)
                near = hits.distance_m < depth[y, x]
                image[y[near], x[near]] = (paint * self._light(normals)[:, None])[near]
                depth[y[near], x[near]] = hits.distance_m[near]
        return np.clip(cv2.GaussianBlur(image, (3, 3), 0.5), 0, 255).astype(np.uint8), depth

    def _in_camera(self, points: np.ndarray, k: int) -> np.ndarray:
        return (points - self._scene.position_m[k]) @ self._scene.R_camera_scene[k].T

    def _region(self, points: np.ndarray, k: int, margin_px: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the image's rows and columns around some points, as index arrays that broadcast together."""
        camera = self._scene.camera
        left, top, right, bottom = np.nan_to_num(boxes.around(self._in_camera(points, k)[None], camera)[0], nan=-99)
        rows = np.arange(max(int(top) - margin_px, 0), min(int(bottom) + margin_px, camera.size[1]))
        low, high = int(left) - margin_px, int(right) + margin_px
        if camera.period_px is None:
            return rows[:, None], np.arange(max(low, 0), min(high, camera.size[0]))
        return rows[:, None], np.arange(low, min(high, low + camera.period_px)) % camera.period_px

    def _shadow(self, image: np.ndarray, depth: np.ndarray, actor: Actor, k: int) -> None:
        """Darken the floor where the sun casts the shadow of an actor's skeleton."""
        scene, motion = self._scene, actor.motion
        points = self._body.keypoints(motion.pose[k : k + 1], actor.betas[None], motion.root_m[k : k + 1])[0]
        points -= scene.sun * points[:, 1:2] / scene.sun[1]
        where = self._region((points[:, None] + _CORNERS * [0.5, 0, 0.5]).reshape(-1, 3), k, 2)
        rays = self._rays[where] @ scene.R_camera_scene[k].astype(np.float32)
        if not rays.size:
            return
        # The shadow is drawn on a small map of the floor, which each ray then looks up.
        origin, px_per_m = points[:, ::2].min(0) - 0.4, 30
        plan = np.zeros((128, 128), np.float32)
        for ends in np.round((points[:, ::2] - origin) * px_per_m).astype(int)[np.array(BONES)].tolist():
            cv2.line(plan, *ends, 1.0, 4)
        distance = scene.position_m[k, 1] / np.maximum(-rays[..., 1:2], 1e-3)
        floor = ((scene.position_m[k] + rays * distance)[..., ::2] - origin) * px_per_m
        dark = cv2.remap(cv2.GaussianBlur(plan, (0, 0), 1.5), floor.astype(np.float32), None, cv2.INTER_LINEAR)
        image[where] = image[where] * (1 - 0.4 * dark * (distance[..., 0] < depth[where]))[..., None]

    def _draw(
        self, image: np.ndarray, depth: np.ndarray, actor: Actor, k: int
    ) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Blend one person into the image and the depth map. Return their region, and their own depth in it."""
        scene, body = self._scene, self._body
        moments = actor.motion.at(scene.time_s[k] + scene.shutter_s * _SAMPLES[:, 2])
        meshes = body.vertices(moments.pose, np.tile(actor.betas, (len(_SAMPLES), 1)), moments.root_m)
        normals = self._normals(meshes[2])
        meshes += normals * actor.outfit.thickness_m[:, None]
        where = self._region(meshes[:2].reshape(-1, 3), k, 3)
        rays = self._rays[where] @ scene.R_camera_scene[k].astype(np.float32)
        own = np.full(rays.shape[:2], np.inf, np.float32)
        if min(own.shape) < 2:
            return where, own
        per_row, per_column = rays[1, 0] - rays[0, 0], rays[0, 1] - rays[0, 0]
        surface = np.column_stack([self._rest, self._light(normals)]).astype(np.float32)[body.faces]
        count = 2 if own.size > _LARGE_PX else 4
        colour, cover = np.zeros((own.size, 3), np.float32), np.zeros(own.size, np.float32)
        behind = depth[where].ravel()
        for (dx, dy, _), mesh in zip(_SAMPLES[:count].tolist(), meshes, strict=False):
            sample_rays = rays + (dx * per_column + dy * per_row)
            hits = _cast(mesh, body.faces, scene.position_m[k], sample_rays.reshape(-1, 3))
            values = np.einsum("nc,ncv->nv", hits.weights, surface[hits.face])
            rest_point, rest_normal_z, light = values[:, :3], values[:, 3], values[:, 4]
            front = (hits.distance_m < behind[hits.rays]) / np.float32(count)
            albedo = actor.outfit.colours(rest_point, from_behind=rest_normal_z < -0.25)
            colour[hits.rays] += albedo * (light * front)[:, None]
            cover[hits.rays] += front
            own.reshape(-1)[hits.rays] = hits.distance_m
        blended = image[where] * (1 - cover).reshape(*own.shape, 1) + colour.reshape(*own.shape, 3)
        image[where], depth[where] = np.minimum(blended, 255), np.minimum(depth[where], own)
        return where, own
