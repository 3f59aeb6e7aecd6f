// The map with its controls: the layers, the legend, the tooltip and the links from the tables.

const SUSPECT_SHARE = 0.3; // how much of the view a suspect object fills
const SUSPECT_SCALE = 20; // the largest zoom for it, in CSS pixels per scene pixel

class MapExplorer {
  constructor(report, scenes) {
    this.layers = makeLayers(report);
    this.viewer = new Viewer(byId("map-canvas"), scenes, report.map.panels);
    this.layerName = "map";
    this.only = null; // the one legend entry that is shown alone

    const { rows, cols } = this.viewer.sheet;
    this.viewer.canvas.parentElement.style.aspectRatio = `${cols} / ${rows}`;
    new ResizeObserver(() => this.viewer.resize()).observe(this.viewer.canvas);
    this.viewer.resize();
    for (const bind of [bindPointers, bindWheel, bindKeys]) {
      bind(this.viewer, (point) => this.pointAt(point));
    }
    this.connectControls();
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
    on("zoom-fit", "click", () => {
      viewer.fit();
      if (byId("scene-choice")) byId("scene-choice").value = "";
    });
    on("scene-choice", "change", (select) => {
      if (select.value === "") return viewer.fit();
      viewer.frame(boxAround(viewer.panels.filter((panel) => panel.scene === +select.value)));
    });
    for (const button of document.querySelectorAll("[data-suspect]")) {
      button.addEventListener("click", () => this.showSuspect(JSON.parse(button.dataset.suspect)));
    }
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
    if (layer.ramp) {
      const style = `background: linear-gradient(to right, ${layer.ramp.map(cssColor)})`;
      const ends = ["0%", "50%", "100%"].map((text) => element("span", {}, text));
      return [
        element("div", { class: "ramp", style }),
        element("div", { class: "ramp-ends" }, ...ends),
      ];
    }
    return Object.entries(layer.entries).map(([value, item]) => {
      const button = element("button", { value }, nameTag(item));
      button.addEventListener("click", () => {
        this.only = this.only === +value ? null : +value;
        this.paint();
      });
      return button;
    });
  }

  /** Describes the pixel under a point in a tooltip at `tipAt`. With null, hides it. */
  pointAt(point, tipAt = point) {
    const pixel = point && this.viewer.pixelAt(point);
    this.viewer.hovered = pixel;
    this.viewer.requestDraw();
    if (pixel) showTip(byId("map-tip"), tipAt, this.placeOf(pixel), this.classesOf(pixel));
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
    const lines = this.viewer.scenes.length > 1 ? [scene.name] : [];
    lines.push(`row ${row}, column ${col}${cutout.isReduced ? " (shown reduced)" : ""}`);
    if (scene.transform) {
      const coordinate = ([perColumn, perRow, origin]) =>
        (origin + perColumn * (col + 0.5) + perRow * (row + 0.5)).toFixed(scene.decimals);
      lines.push(`x ${coordinate(scene.transform)}, y ${coordinate(scene.transform.slice(3))}`);
    }
    return lines;
  }

  /** Zooms to a labelled object, outlines it, and describes a misclassified pixel in it. */
  showSuspect({ scene, place: [row, col], box: [top, left, rows, cols] }) {
    const viewer = this.viewer;
    const panel = viewer.panels.find((item) => item.scene === scene && holds(item, row, col));
    const x = panel.x + col + 0.5 - panel.left - cols / 2;
    const y = panel.y + row + 0.5 - panel.top - rows / 2;
    this.only = null;
    this.showLayer("labels");
    viewer.outlined = { scene, top, left, rows, cols };
    viewer.frame({ x, y, rows, cols }, SUSPECT_SHARE, SUSPECT_SCALE);
    viewer.canvas.scrollIntoView({ block: "center" });
    viewer.canvas.focus({ preventScroll: true });
    this.pointAt(viewer.middle, { x: 0, y: 0 });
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
