// What the canvas shows: the scene's image, the layer over it, and the caption that explains it.

const SETTLE_DELAY = 120; // ms without a pan or zoom, after which the layers are loaded
const ONE_BAND = "One band";
const COMPONENTS = "Components";
const NEEDS_LABELS = "Paint two classes, and a preview appears.";

const CAPTIONS = {
  none: { shown: "", empty: "" },
  preview: {
    shown: "Preview from quick models. The trained model will differ.",
    empty: NEEDS_LABELS,
  },
  doubt: {
    shown: "Preview's doubt between two classes",
    empty: NEEDS_LABELS,
    ends: ["sure", "a tie"],
  },
  novelty: {
    shown: "Preview's novelty: unlike every label",
    empty: NEEDS_LABELS,
    ends: ["slightly", "very"],
  },
  clusters: { shown: "Clusters of similar spectra. Their colours are not classes.", empty: "" },
  model: { shown: "The trained model's map", empty: "No model yet. Press Train." },
};

class Display {
  constructor(app) {
    this.app = app;
    const onChange = () => this.onChange();
    const onTile = () => {
      this.loadLayers();
      this.onChange();
    };
    this.tiles = new TileCache(onTile, (error) => error.status && app.notify(error.message));
    this.layer = new ViewLayer(onChange);
    this.labels = new ViewLayer(onChange);
    this.info = null; // the scene's bands and colour composites
    this.timer = null;
    for (const id of ["view", "band", "brightness"]) {
      byId(id).addEventListener("input", () => this.loadTiles());
    }
    byId("layers").addEventListener("change", () => this.loadLayers());
    byId("opacity").addEventListener("input", onChange);
  }

  get layerName() {
    return document.querySelector("#layers :checked").value;
  }

  setLayer(name) {
    document.querySelector(`#layers [value="${name}"]`).checked = true;
    this.loadLayers();
  }

  /** Fills the list of images for a new scene, and keeps the user's choice if the scene has it. */
  setScene(info) {
    this.info = info;
    const view = byId("view");
    const before = view.value;
    const names = [...Object.keys(info.composites), COMPONENTS, ONE_BAND];
    view.replaceChildren(...names.map((name) => element("option", {}, name)));
    view.value = names.includes(before) ? before : names[0];
    byId("band").max = info.bands.length - 1;
    if (!before) byId("band").value = Math.floor(info.bands.length / 2);
  }

  /** Loads tiles at once, and the layers when the view has stopped moving. */
  onMove() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.timer = null;
      this.loadLayers();
    }, SETTLE_DELAY);
    this.loadTiles();
  }

  loadTiles() {
    if (!this.info) return;
    const view = byId("view").value;
    const band = +byId("band").value;
    const bands = view === ONE_BAND ? [band] : (this.info.composites[view] ?? []);
    byId("band-control").hidden = view !== ONE_BAND;
    byId("band-title").textContent = this.info.bands[band];
    byId("view").title = `${bands.map((own) => this.info.bands[own]).join(", ") || view} (V)`;
    const style = { bands: bands.join(" "), gamma: 2 ** (byId("brightness").value / 4) };
    const { overviewArea, imageArea } = this.app.viewer;
    this.tiles.show(this.info.hasSlowOverview ? imageArea : overviewArea, imageArea, style);
    this.onChange();
  }

  loadLayers() {
    const { viewer, state } = this.app;
    if (!this.info || this.timer) return;
    this.labels.show(viewer.imageArea, { layer: "labels" }, state.revision);
    if (this.tiles.isBusy && !this.layer.name) return; // the first picture comes first
    const layer = this.layerName;
    if (layer === "clusters") {
      this.layer.show(viewer.layerArea, { layer, clusters: byId("clusters").value });
    } else {
      const version = [state.revision, layer === "model" && state.run.result?.version];
      this.layer.show(viewer.layerArea, { layer }, version);
    }
    this.onChange();
  }

  get isBusy() {
    return Boolean(this.timer) || [this.tiles, this.layer, this.labels].some((own) => own.isBusy);
  }

  onChange() {
    const { viewer, project } = this.app;
    viewer.opacity = byId("opacity").value / 100;
    viewer.requestDraw();
    const { name, cutout, error, isBusy } = this.layer;
    const caption = CAPTIONS[name ?? "none"];
    let text = cutout ? caption.shown : caption.empty;
    if (isBusy && name !== this.layerName) text = "Computing…";
    if (error) text = `This layer failed: ${error.message}`;
    setText(byId("badge-text"), text);
    const hasRamp = caption.ends && text === caption.shown;
    const ramp = () => project.ramps[name].map((color) => color.with(3, color[3] / 255));
    byId("badge-legend").replaceChildren(...(hasRamp ? rampLegend(ramp(), caption.ends) : []));
    byId("badge").classList.toggle("busy", isBusy);
    if (name && !isBusy) this.app.inspector.refresh(); // after the preview, which matters more
    this.app.showBusy();
  }
}

/** Sets an element's text only if it differs, so that a screen reader does not repeat it. */
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
