// The photo's viewer. Its places are pixels of the upright, full-size photo.

import { address } from "./server.js";
import { L, isInside, makeViewer, pin, showWhole, toBounds, toPoint } from "./viewer.js";

export class PhotoViewer {
  constructor(element, onclick) {
    this.viewer = makeViewer(element);
    [this.picture, this.mark] = [L.layerGroup().addTo(this.viewer), L.layerGroup().addTo(this.viewer)];
    this.viewer.on("click", ({ latlng }) => {
      const point = toPoint(latlng).map((value) => Math.round(value * 100) / 100);
      if (this.photo && isInside(point, this.photo.size)) onclick(point);
    });
    this.viewer.on("zoomend", () => this.sharpen());
  }

  show(photo) {
    [this.photo, this.sharp] = [photo, false];
    this.picture.clearLayers();
    this.showClick(null);
    if (!photo) return;
    this.add({});
    showWhole(this.viewer, photo.size);
  }

  add(query) {
    const url = address("photo", { file: JSON.stringify(this.photo.file), ...query });
    L.imageOverlay(url, toBounds([0, 0, ...this.photo.size]), { pane: "picture", alt: "The photo" }).addTo(this.picture);
  }

  // The full size is fetched only once the preview has no more to show.
  sharpen() {
    if (!this.photo || this.sharp) return;
    const [side, preview] = [Math.max(...this.photo.size), this.photo.previewSide];
    this.sharp = side > preview && side * 2 ** this.viewer.getZoom() * devicePixelRatio > preview;
    if (this.sharp) this.add({ full: true });
  }

  showClick(point) {
    this.mark.clearLayers();
    if (point) pin(point, "click", "Your click").addTo(this.mark);
  }
}
