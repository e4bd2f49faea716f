import * as THREE from "./three.min.js";

const $ = (id) => document.getElementById(id);
const [video, overlay, slider] = ["video", "overlay", "slider"].map($);
const LISTED = 60;
const ACTIONS = { a: "accept", r: "reject", "[": "trim-before", "]": "trim-after", d: "drop", m: "merge", s: "split", u: "undo" };
const state = { clips: [], at: 0, clip: null, details: null, frames: [], people: [], chosen: [], model: null, mixer: null, drawn: null };
let queue = Promise.resolve();

const scene = new THREE.Scene();
scene.background = new THREE.Color(0x1d222b);
// The floor's lines are a metre long each, since software renderers drop a line that passes behind the eye.
const floor = [];
for (let x = -40; x < 40; x++) {
  for (let z = -60; z < 20; z++) {
    floor.push(...[[0, 0], [1, 0], [0, 0], [0, 1]].map(([dx, dz]) => new THREE.Vector3(x + dx, 0, z + dz)));
  }
}
const chalk = new THREE.LineBasicMaterial({ color: 0x465066 });
scene.add(new THREE.LineSegments(new THREE.BufferGeometry().setFromPoints(floor), chalk));
scene.add(new THREE.HemisphereLight(0xffffff, 0x555566, 2.5));
const eye = new THREE.PerspectiveCamera(45, 1, 0.1, 500);
const renderer = new THREE.WebGLRenderer({ antialias: true });
$("space").append(renderer.domElement);
const controls = new THREE.OrbitControls(eye, renderer.domElement);
const redraw = () => { state.drawn = null; };
controls.addEventListener("change", redraw);
new ResizeObserver(([{ contentRect: { width, height } }]) => {
  renderer.setSize(width, height, false);
  eye.aspect = width / height;
  eye.updateProjectionMatrix();
  redraw();
}).observe($("space"));

async function ask(path, options) {
  const response = await fetch(path, options);
  if (!response.ok) throw new Error((await response.json()).message);
  return response;
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Keys take effect in the order they were pressed, each on what the one before has left.
function later(work) {
  queue = queue.then(work).catch((error) => { $("message").textContent = error.message; });
}

function frameNow() {
  return Math.max(state.details.time_s.findLastIndex((time) => time <= video.currentTime + 1e-3), 0);
}

function seek(frame) {
  const times = state.details.time_s;
  video.pause();
  video.currentTime = times[Math.min(Math.max(frame, 0), times.length - 1)] + 2e-3;
}

// Only the clips near the current one are in the page, however many there are.
function list() {
  const first = Math.max(state.at - 12, 0);
  $("list").replaceChildren(...state.clips.slice(first, first + LISTED).map((clip, k) => {
    const button = element("button", "", clip.verdict ?? "");
    button.append(element("span", clip.id), element("span", clip.verdict ?? clip.quality.toFixed(2)));
    if (first + k === state.at) button.setAttribute("aria-current", "true");
    button.onclick = () => { button.blur(); later(() => open(first + k)); };
    return button;
  }));
  $("people").replaceChildren(...state.people.map((person, k) => {
    const label = element("span", `${k < 9 ? `[${k + 1}] ` : ""}person ${person}`, state.chosen.includes(person) ? "chosen" : "");
    label.style.color = `rgb(${state.details.colours[person]})`;
    return label;
  }));
  redraw();
}

function stage(gltf, aim) {
  state.model?.traverse((node) => { node.geometry?.dispose(); node.material?.dispose(); node.skeleton?.dispose(); });
  state.model?.removeFromParent();
  state.model = new THREE.Group().add(gltf.scene);
  state.mixer = new THREE.AnimationMixer(gltf.scene);
  const action = state.mixer.clipAction(gltf.animations[0]).play();
  // Looping would show the first pose at the very last frame.
  action.getClip().duration += 1;
  const [camera] = gltf.cameras;
  camera.far = 1.5;
  camera.updateProjectionMatrix();
  state.model.add(new THREE.CameraHelper(camera));
  gltf.scene.traverse((node) => { node.frustumCulled = false; });
  scene.add(state.model);
  if (!aim) return;
  const [middle, place] = [gltf.userData.middle, gltf.userData.camera].map((point) => new THREE.Vector3(...point));
  const reach = Math.max(middle.distanceTo(place), 3);
  controls.target.copy(middle).lerp(place, 0.25);
  eye.position.copy(place).add(new THREE.Vector3(0.4 * reach, 0.35 * reach, 0.6 * reach));
  controls.update();
}

async function open(at) {
  state.at = Math.min(Math.max(at, 0), state.clips.length - 1);
  const clip = state.clips[state.at], query = `?clip=${encodeURIComponent(clip.id)}`, moved = clip !== state.clip;
  if (moved) state.chosen = [];
  const [details, glb] = await Promise.all([
    ask(`details${query}`).then((response) => response.json()),
    ask(`scene${query}`).then((response) => response.arrayBuffer()),
  ]);
  stage(await new THREE.GLTFLoader().parseAsync(glb, ""), moved);
  Object.assign(state, { clip, details, frames: details.time_s.map(() => []) });
  for (const row of details.rows) state.frames[row.frame].push(row);
  state.people = Object.keys(details.colours).map(Number).sort((a, b) => a - b);
  clip.verdict = details.verdict;
  [overlay.width, overlay.height] = details.size;
  slider.max = details.time_s.length - 1;
  if (moved) {
    video.src = `video${query}`;
    video.play().catch(() => {});
  }
  $("title").textContent = clip.id;
  const unapplied = details.unapplied.map((line) => `not applied: ${line}`);
  $("about").textContent = [`${state.at + 1} of ${state.clips.length}`, `quality ${clip.quality.toFixed(2)}`, clip.reason, ...unapplied].filter(Boolean).join(" · ");
  list();
}

function choose(person) {
  if (person === undefined) return;
  state.chosen = state.chosen.includes(person) ? state.chosen.filter((other) => other !== person) : [...state.chosen, person].slice(-2);
  list();
}

async function decide(action) {
  const body = JSON.stringify({ action, clip: state.clip.id, frame: frameNow(), people: state.chosen });
  const { message } = await (await ask("decide", { method: "POST", body })).json();
  state.chosen = [];
  if (action === "undo") {
    const verdicts = await (await ask("clips")).json();
    state.clips.forEach((clip, k) => { clip.verdict = verdicts[k].verdict; });
  }
  const judged = action === "accept" || action === "reject";
  if (judged) state.clip.verdict = action;
  await open(state.at + judged);
  $("message").textContent = message;
}

function draw() {
  requestAnimationFrame(draw);
  if (!state.details || state.drawn === frameNow()) return;
  const frame = (state.drawn = frameNow()), { bones, colours, time_s: times } = state.details;
  const pen = overlay.getContext("2d"), unit = overlay.width / 500;
  pen.clearRect(0, 0, overlay.width, overlay.height);
  pen.font = `${11 * unit}px system-ui`;
  for (const { person, box, points, rejection } of state.frames[frame]) {
    pen.strokeStyle = pen.fillStyle = rejection ? "#bbb" : `rgb(${colours[person]})`;
    pen.lineWidth = unit * (state.chosen.includes(person) ? 3 : 0.7);
    pen.strokeRect(box[0], box[1], box[2] - box[0], box[3] - box[1]);
    pen.fillText(`${person} ${rejection}`, box[0], Math.max(box[1] - 3 * unit, 11 * unit));
    pen.lineWidth = 1.5 * unit;
    pen.beginPath();
    for (const [a, b] of bones.filter((ends) => ends.every((k) => points[k][0] > -1e4))) {
      pen.moveTo(...points[a]);
      pen.lineTo(...points[b]);
    }
    pen.stroke();
  }
  state.mixer.setTime(times[frame] + 1e-4);
  renderer.render(scene, eye);
  slider.value = frame;
  $("clock").textContent = `frame ${frame}`;
}

slider.oninput = () => seek(Number(slider.value));
slider.onchange = () => slider.blur();
$("list").onwheel = (event) => later(() => open(state.at + Math.sign(event.deltaY)));
overlay.onclick = ({ offsetX, offsetY }) => {
  const scale = Math.min(overlay.clientWidth / overlay.width, overlay.clientHeight / overlay.height);
  const x = (offsetX - overlay.clientWidth / 2) / scale + overlay.width / 2;
  const y = (offsetY - overlay.clientHeight / 2) / scale + overlay.height / 2;
  choose(state.frames[frameNow()].find(({ box }) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3])?.person);
};
addEventListener("keydown", (event) => {
  const { key } = event, jump = { ArrowDown: 1, ArrowUp: -1, PageDown: 25, PageUp: -25 }[key];
  const step = { ArrowRight: 1, ArrowLeft: -1 }[key], altGr = event.getModifierState("AltGraph");
  if ((event.ctrlKey || event.metaKey) && !altGr) return;
  if (jump) later(() => open(state.at + jump));
  else if (step) later(() => seek(frameNow() + step * (event.shiftKey ? 10 : 1)));
  else if (key === " ") later(() => (video.paused ? video.play() : video.pause()));
  else if (/^[1-9]$/.test(key)) later(() => choose(state.people[key - 1]));
  // A held key must not judge clips that no one has seen.
  else if (key in ACTIONS && !event.repeat) later(() => decide(ACTIONS[key]));
  else return;
  event.preventDefault();
});

later(async () => {
  state.clips = await (await ask("clips")).json();
  await open(state.clips.findIndex((clip) => !clip.verdict));
  draw();
});
