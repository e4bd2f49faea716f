// What the review page uses of three.js. `make viewer` bundles it.
export { AnimationMixer, BufferGeometry, CameraHelper, Color, Group, HemisphereLight } from "three";
export { LineBasicMaterial, LineSegments, PerspectiveCamera, Scene, Vector3, WebGLRenderer } from "three";
export { GLTFLoader } from "three/addons/loaders/GLTFLoader.js";
export { OrbitControls } from "three/addons/controls/OrbitControls.js";
