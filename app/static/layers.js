// An answer and its evidence on the two viewers, with the list that switches them and is their legend.

import { button, byId, make, swatch } from "./dom.js";
import { address } from "./server.js";
import { settings } from "./settings.js";
import { COLOURS, L, pin, placedPicture, shape, toLatLng } from "./viewer.js";

// The server's colours: inferno, of the value squared.
const HEAT = "linear-gradient(90deg, #000004, #0b0724 25%, #57106e 50%, #bc3754 71%, #f98e09 87%, #fcffa4)";
const PICTURE = "linear-gradient(90deg, #6b8f4e, #b7a98c)";
const STEP_MS = 700;
const PALETTE = ["#00ff78", "#ffffff", "#ff8a00", "#b28dff", "#00e6ff", "#ffe600"];
export const backendColour = (name) => PALETTE[Object.keys(settings.backends).indexOf(name) % PALETTE.length];

const boxCorners = ({ x1, y1, x2, y2 }) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];

export class Layers {
  chosen = {}; // What the visitor switched, by name; it holds from one click to the next.

  constructor(photo, map, onmove) {
    Object.assign(this, { photo, map, onmove });
    [this.onPhoto, this.onMap] = [photo, map].map(({ viewer }) => L.layerGroup().addTo(viewer));
    const fade = () => [photo, map].forEach(({ viewer }) => (viewer.getPane("evidence").style.opacity = byId("opacity").value));
    (byId("opacity").oninput = fade)();
  }

  // `others` are the answers of a comparison.
  show(answer, record, others = []) {
    clearInterval(this.playing);
    Object.assign(this, { answer, record, playing: null });
    this.steps = answer?.layers.filter((layer) => layer.score !== null) ?? [];
    this.step = this.steps.length - 1;
    this.entries = answer ? [...this.answerEntries(record), ...this.evidenceEntries(answer), ...this.otherEntries(others)] : [];
    byId("layers").replaceChildren(...this.entries.flatMap((entry) => this.row(entry)));
    this.draw();
  }

  isOn = (entry) => this.chosen[entry.name] ?? entry.on;

  // The evidence that a picture is exported with.
  get topLayer() {
    return this.entries.findLast((entry) => entry.layer && this.isOn(entry))?.layer().name ?? null;
  }

  draw() {
    this.onPhoto.clearLayers();
    this.onMap.clearLayers();
    for (const entry of this.entries.filter(this.isOn)) {
      for (const drawn of entry.draw()) drawn.addTo(entry.photo ? this.onPhoto : this.onMap);
    }
    for (const entry of this.entries) if (entry.key) entry.key.hidden = !this.isOn(entry);
    if (!this.record || this.record.x === null) return;
    const point = this.map.fromFile([this.record.x, this.record.y]);
    pin(point, "answer", "The answer. Drag it to move it.", (to) => this.onmove(this.map.toFile(to))).addTo(this.onMap);
  }

  row(entry) {
    const onchange = ({ target }) => {
      this.chosen[entry.name] = target.checked;
      this.draw();
    };
    entry.box = make("input", { type: "checkbox", checked: Boolean(this.isOn(entry)), onchange });
    const [low, high] = entry.layer?.().heat ? entry.layer().key : [];
    entry.key = low && make("small", { className: "key" }, low, swatch(HEAT), high);
    return [make("label", {}, entry.box, swatch(entry.swatch), entry.name), entry.key, ...(entry.controls?.(entry) ?? [])].filter(Boolean);
  }

  answerEntries(record) {
    if (record.x === null) return [];
    const { fromFile, map } = this.map;
    const [colour, point] = [COLOURS[record.status], fromFile([record.x, record.y])];
    const box = () => [shape(boxCorners(record).map(fromFile), colour, { weight: 3 })];
    const outline = () => [shape(record.outline.map(fromFile), COLOURS.frame, { weight: 1 })];
    const style = { color: COLOURS.click, weight: 1.5, fillOpacity: 0.1, interactive: false };
    const circle = () => [L.circle(toLatLng(point), { radius: record.radius_m / map.metresPerPixel, ...style })];
    return [
      record.x1 !== null && { name: "Box", swatch: colour, on: true, draw: box },
      record.outline.length && { name: "Outline", swatch: COLOURS.frame, on: true, draw: outline },
      record.radius_m !== null && { name: "Error circle (90%)", swatch: COLOURS.click, on: true, draw: circle },
      record.bearing_deg !== null && { name: "Camera, view and bearing", swatch: COLOURS.camera, on: true, draw: () => this.camera(record, point) },
    ].filter(Boolean);
  }

  camera(record, point) {
    const from = this.map.fromFile([record.camera_x, record.camera_y]);
    const reach = Math.hypot(point[0] - from[0], point[1] - from[1]) * 0.6;
    const arc = Array.from({ length: 49 }, (_, index) => {
      const turn = ((record.heading_deg - this.map.map.upHeading + (index / 48 - 0.5) * record.fov_deg) * Math.PI) / 180;
      return [from[0] + reach * Math.sin(turn), from[1] - reach * Math.cos(turn)];
    });
    const wedge = shape(record.fov_deg < 360 ? [from, ...arc] : arc, COLOURS.camera, { weight: 1, fill: true, fillOpacity: 0.15 });
    return [wedge, shape([from, point], COLOURS.camera), pin(from, "camera", "The camera")];
  }

  evidenceEntries(answer) {
    const url = (name) => address("layer", { answer: answer.token, name });
    const picture = (layer) => placedPicture(url(layer.name), layer.size, layer.matrix);
    const dot = (point) => L.circleMarker(toLatLng(point), { radius: 2, stroke: false, fillColor: COLOURS.camera, fillOpacity: 1, interactive: false });
    const step = () => this.steps[this.step];
    return [
      answer.footprint && { name: "What the photo covers", swatch: COLOURS.frame, on: true, draw: () => [shape(answer.footprint, COLOURS.frame)] },
      answer.matches && { name: "Matches", swatch: COLOURS.camera, draw: () => answer.matches.map(dot) },
      this.steps.length && {
        name: "Response at each step", swatch: HEAT, on: true, layer: step, controls: (entry) => [this.stepControls(entry)],
        draw: () => [picture(step()), shape(step().box, COLOURS.camera, { dashArray: "4 4" })],
      },
      ...answer.layers.filter((layer) => layer.score === null).map((layer) => ({
        name: layer.name, swatch: layer.heat ? HEAT : PICTURE, on: layer.name === "Attention", layer: () => layer, draw: () => [picture(layer)],
      })),
      ...answer.photoLayers.map((name) => ({
        name: `${name} (photo)`, swatch: HEAT, photo: true, draw: () => [placedPicture(url(name), this.photo.photo.size, [[1, 0, 0], [0, 1, 0]])],
      })),
    ].filter(Boolean);
  }

  stepControls(entry) {
    const slider = make("input", { id: "step", type: "range", min: 1, max: this.steps.length, ariaLabel: "Step" });
    const label = make("small", { id: "step-label" });
    const describe = () => {
      slider.value = this.step + 1;
      label.textContent = `step ${this.step + 1}, score ${this.steps[this.step].score.toFixed(2)}`;
    };
    const go = (step) => {
      this.step = step;
      this.chosen[entry.name] = entry.box.checked = true;
      describe();
      this.draw();
    };
    const play = () => {
      clearInterval(this.playing);
      go(0);
      this.playing = setInterval(() => (this.step + 1 < this.steps.length ? go(this.step + 1) : clearInterval(this.playing)), STEP_MS);
    };
    slider.oninput = () => {
      clearInterval(this.playing);
      go(slider.value - 1);
    };
    describe();
    const verdict = make("small", { id: "steps-verdict" }, this.answer.stepsAgree ? "All steps agree on the object." : "The steps disagree.");
    return make("div", { className: "row" }, button("Play", play), slider, label, verdict);
  }

  otherEntries(others) {
    const drawn = ({ record }) => {
      const colour = backendColour(record.backend);
      const dot = L.circleMarker(toLatLng(this.map.fromFile([record.x, record.y])), { radius: 4, color: colour, interactive: false });
      return record.x1 === null ? [dot] : [dot, shape(boxCorners(record).map(this.map.fromFile), colour)];
    };
    const placed = others.flatMap((other) => other.candidates?.slice(0, 1) ?? []).filter(({ record }) => record.x !== null);
    const swatch = `linear-gradient(90deg, ${Object.keys(settings.backends).map(backendColour)})`;
    return placed.length ? [{ name: "Every backend's box", swatch, on: true, draw: () => placed.flatMap(drawn) }] : [];
  }
}
