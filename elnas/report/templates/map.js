// The map with its controls: the layers, the legend, the tooltip and the links from the tables.

const SUSPECT_SHARE = 0.3; // how much of the view a suspect object fills
const SUSPECT_SCALE = 20; // the largest zoom for it, in CSS pixels per scene pixel

class MapExplorer {
  constructor(report, scenes) {
    this.layers = makeLayers(report);
    this.viewer = new Viewer(byId("map-canvas"), scenes, report.map.panels);
    this.layerName = "map";
    this.only = null; // the one legend entry that is shown alone
    this.suspectButtons = [...document.querySelectorAll("[data-suspect]")];
    this.suspect = null; // the index of the one that is shown

    const { rows, cols } = this.viewer.sheet;
    this.viewer.canvas.parentElement.style.aspectRatio = `${cols} / ${rows}`;
    new ResizeObserver(() => this.viewer.resize()).observe(this.viewer.canvas);
    this.viewer.resize();
    const pointAt = (point) => this.pointAt(point);
    // One finger scrolls the page, until the map is zoomed.
    const drags = (event) =>
      event.button === 0 && (event.pointerType !== "touch" || this.viewer.isZoomed);
    bindPointers(this.viewer, pointAt, drags);
    bindWheel(this.viewer, pointAt);
    bindKeys(this.viewer, pointAt);
    this.connectControls();
    if (scenes.length > 1) this.connectSceneList(byId("scene-choice"));
    this.showLayer("map");
  }

  connectControls() {
    const viewer = this.viewer;
    const on = (id, type, action) =>
      byId(id)?.addEventListener(type, (event) => {
        this.pointAt(null);
        action(event.target);
      });
    on("layers", "change", (input) => this.showLayer(input.value));
    on("opacity", "input", (input) => {
      viewer.opacity = input.value / 100;
    });
    on("zoom-in", "click", () => viewer.zoomAt(viewer.middle, ZOOM_STEP));
    on("zoom-out", "click", () => viewer.zoomAt(viewer.middle, 1 / ZOOM_STEP));
    on("zoom-fit", "click", () => viewer.fit());
    on("suspect-previous", "click", () => this.showSuspect(this.suspect - 1));
    on("suspect-next", "click", () => this.showSuspect(this.suspect + 1));
    on("suspect-back", "click", () => this.leaveSuspect());
    viewer.canvas.closest(".explorer").addEventListener("keydown", (event) => {
      if (event.key === "Escape" && this.suspect !== null) this.leaveSuspect();
    });
    this.suspectButtons.forEach((button, index) => {
      button.addEventListener("click", () => {
        this.showSuspect(index);
        viewer.canvas.closest(".explorer").scrollIntoView();
        viewer.canvas.focus({ preventScroll: true });
      });
    });
  }

  /** The list moves the view to a scene, and always names the one in the middle of the view. */
  connectSceneList(select) {
    const viewer = this.viewer;
    select.append(...viewer.shortNames.map((name, value) => element("option", { value }, name)));
    select.addEventListener("change", () => {
      this.pointAt(null);
      const value = select.value;
      if (value === "") return viewer.fit();
      viewer.frame(boxAround(viewer.panels.filter((panel) => panel.scene === +value)));
      select.value = value; // the middle may lie between two pieces of a long scene
    });
    viewer.onMove = () => {
      select.value = viewer.isFitted ? "" : (viewer.pixelAt(viewer.middle)?.scene ?? select.value);
    };
  }

  showLayer(name) {
    const sharesLegend = this.layers[name].entries === this.layers[this.layerName].entries;
    if (!sharesLegend) this.only = null;
    this.layerName = name;
    const input = document.querySelector(`#layers [value="${name}"]`);
    input.checked = true;
    byId("layer-note").textContent = input.dataset.note;
    byId("legend-entries").replaceChildren(...this.legend());
    this.paint();
  }

  paint() {
    for (const scene of this.viewer.scenes) {
      for (const cutout of scene.cutouts) cutout.paint(this.layers[this.layerName], this.only);
    }
    for (const button of document.querySelectorAll("#legend-entries button")) {
      button.setAttribute("aria-pressed", +button.value === this.only);
    }
    this.viewer.requestDraw();
  }

  legend() {
    const layer = this.layers[this.layerName];
    if (layer.ramp) return rampLegend(layer.ramp, ["0%", "50%", "100%"]);
    return Object.entries(layer.entries).map(([value, item]) => {
      const button = element("button", { value }, nameTag(item));
      button.addEventListener("click", () => {
        this.only = this.only === +value ? null : +value;
        this.paint();
      });
      return button;
    });
  }

  /** Describes the pixel under a point in a tooltip. With null, hides it. */
  pointAt(point) {
    const pixel = point && this.viewer.pixelAt(point);
    this.viewer.hovered = pixel;
    this.viewer.requestDraw();
    if (pixel) showTip(byId("map-tip"), point, this.placeOf(pixel), this.classesOf(pixel));
    else byId("map-tip").hidden = true;
  }

  classesOf({ cutout, index }) {
    const { map, confidence, labels, heldOut, roles } = cutout.values;
    const tag = (number) => nameTag(this.layers.map.entries[number]);
    const pairs = [["Map", map[index] ? tag(map[index]) : "no data"]];
    if (map[index]) pairs.push(["Confidence", `${confidence[index]}%`]);
    pairs.push(["Label", labels[index] ? tag(labels[index]) : "none"]);
    if (heldOut?.[index]) pairs.push(["Held-out class", tag(heldOut[index])]);
    if (roles[index]) pairs.push(["Role", this.layers.roles.entries[roles[index]].name]);
    return pairs;
  }

  placeOf({ scene: number, cutout, row, col }) {
    const scene = this.viewer.scenes[number];
    const lines = this.viewer.scenes.length > 1 ? [`${number + 1}. ${scene.name}`] : [];
    lines.push(`row ${row}, column ${col}${cutout.isReduced ? " (shown reduced)" : ""}`);
    if (scene.transform) lines.push(coordinatesText(scene, row, col));
    return lines;
  }

  /** Zooms to a labelled object, and describes one of its wrong pixels beside the map. */
  showSuspect(index) {
    const viewer = this.viewer;
    const count = this.suspectButtons.length;
    this.suspect = (index + count) % count;
    const { scene, place, box } = JSON.parse(this.suspectButtons[this.suspect].dataset.suspect);
    const [row, col] = place;
    const [top, left, rows, cols] = box;
    const panel = viewer.panels.find((item) => item.scene === scene && holds(item, row, col));
    const x = panel.x + col + 0.5 - panel.left - cols / 2;
    const y = panel.y + row + 0.5 - panel.top - rows / 2;
    this.only = null;
    this.showLayer("labels");
    viewer.outlined = { scene, top, left, rows, cols };
    viewer.frame({ x, y, rows, cols }, SUSPECT_SHARE, SUSPECT_SCALE);
    const pixel = viewer.pixelAt(viewer.middle);
    viewer.hovered = pixel;
    byId("suspect-title").textContent = `Label ${this.suspect + 1} of ${count} to check`;
    byId("suspect-readout").replaceChildren(...readout(this.placeOf(pixel), this.classesOf(pixel)));
    byId("suspect").hidden = false;
  }

  /** Shows the whole map again, and scrolls back to the object's row in the table. */
  leaveSuspect() {
    const button = this.suspectButtons[this.suspect];
    this.suspect = null;
    this.viewer.outlined = null;
    byId("suspect").hidden = true;
    this.viewer.fit();
    button.scrollIntoView({ block: "center" });
    button.focus({ preventScroll: true });
  }
}

async function startMap(report) {
  const scenes = [];
  for (const scene of report.map.scenes) {
    scenes.push({ ...scene, cutouts: await Promise.all(scene.cutouts.map(Cutout.load)) });
  }
  new MapExplorer(report, scenes);
  byId("map-canvas").removeAttribute("aria-busy");
}
