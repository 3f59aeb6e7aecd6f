// The painting tools. They turn pointer and key events into edits, and draw what is in progress.
// Points are [column, row] in the scene, with fractions.

const BRUSH_SIZES = [1, 2, 3, 5, 7, 9, 13, 19, 27, 41, 61, 91, 141];
const FIRST_BRUSH_WIDTH = 9; // CSS pixels, with the first scene in full view
const CLOSING_DISTANCE = 8; // CSS pixels from a polygon's first or last corner
const MIN_POINT_DISTANCE = 2; // CSS pixels between the recorded points of a drag
const SLIDERS = { brush: "size", eraser: "size", wand: "tolerance", cluster: "clusters" };
const HINTS = {
  brush: "Drag to paint. Shift-click draws a straight line.",
  polygon: "Click the corners and then the first one again, or drag around an area.",
  wand: "Click to take similar spectra. With Shift, also those that don't touch.",
  cluster: "Click a cluster to label typical patches of it.",
  eraser: "Drag to remove labels.",
  pan: "Drag to move. With any tool, hold Space or use the right button.",
};

class Tools {
  constructor(app) {
    this.app = app;
    this.viewer = app.viewer;
    this.points = []; // of the stroke or the polygon in progress
    this.press = null; // the pointer that is drawing
    this.cursor = null;
    this.lastPoint = null; // where a straight line would start
    this.sent = []; // outbox entries, which are drawn until the labels layer has them
    this.isSpaceHeld = false;
    this.layerBeforeClusters = null;

    const canvas = this.viewer.canvas;
    canvas.addEventListener("pointerdown", (event) => this.onPress(event));
    canvas.addEventListener("pointermove", (event) => this.onMove(event));
    canvas.addEventListener("pointerup", (event) => this.onRelease(event));
    canvas.addEventListener("pointercancel", () => this.cancel());
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    byId("tools").addEventListener("change", () => this.select(this.name));
    byId("tool-options").addEventListener("input", () => this.showOptions());
    byId("all-clusters").addEventListener("click", () => this.takeAllClusters());
    byId("start-clusters").addEventListener("click", () => this.select("cluster"));
    byId("size").max = BRUSH_SIZES.length - 1;
  }

  get name() {
    return document.querySelector("#tools :checked").value;
  }

  get size() {
    return BRUSH_SIZES[byId("size").value];
  }

  get isBrush() {
    return this.name === "brush" || this.name === "eraser";
  }

  /** Whether the pointer that this event presses moves the view, and does not paint. */
  pans(event) {
    return event.button !== 0 || this.name === "pan" || this.isSpaceHeld;
  }

  /** Picks a brush size that suits the scene at its current zoom. */
  fitBrush() {
    const fits = BRUSH_SIZES.findLastIndex((size) => size * this.viewer.scale <= FIRST_BRUSH_WIDTH);
    byId("size").value = Math.max(fits, 0);
    this.showOptions();
  }

  /** Switches tools. The cluster tool shows the clusters for as long as it is in use. */
  select(name) {
    document.querySelector(`#tools [value="${name}"]`).checked = true;
    const display = this.app.display;
    if (name === "cluster" && display.layerName !== "clusters") {
      this.layerBeforeClusters = display.layerName;
      display.setLayer("clusters");
    } else if (name !== "cluster" && this.layerBeforeClusters) {
      if (display.layerName === "clusters") display.setLayer(this.layerBeforeClusters);
      this.layerBeforeClusters = null;
    }
    this.cancel();
    this.showOptions();
  }

  holdSpace(isHeld) {
    this.isSpaceHeld = isHeld;
    this.showOptions();
  }

  /** Moves the current tool's slider by a step up or down. */
  adjust(steps) {
    byId(SLIDERS[this.name])?.stepUp(steps);
    this.showOptions();
  }

  showOptions() {
    for (const control of document.querySelectorAll("[data-tools]")) {
      control.hidden = !control.dataset.tools.split(" ").includes(this.name);
    }
    byId("size-text").textContent = `${this.size} px`;
    for (const id of ["tolerance", "clusters"]) byId(`${id}-text`).textContent = byId(id).value;
    byId("hint").textContent = byId("hint").title = HINTS[this.name];
    this.viewer.canvas.classList.toggle("pans", this.pans({ button: 0 }));
    this.app.display.loadLayers();
    this.viewer.requestDraw();
  }

  hover(point) {
    this.cursor = point && this.viewer.scenePoint(point);
    this.viewer.requestDraw();
  }

  onPress(event) {
    if (!event.isPrimary) return this.cancel(); // a second finger makes it a pinch
    if (this.pans(event)) return;
    const point = this.viewer.scenePoint(pointIn(this.viewer.canvas, event));
    this.press = { id: event.pointerId, point, isDrag: false };
    if (this.isBrush) this.points = this.strokeTo(point, event.shiftKey);
    this.viewer.requestDraw();
  }

  onMove(event) {
    if (event.pointerId !== this.press?.id) return;
    const point = this.viewer.scenePoint(pointIn(this.viewer.canvas, event));
    const press = this.press;
    this.cursor = point;
    if (this.name === "polygon" && !press.isDrag) {
      if (this.distance(point, press.point) < CLOSING_DISTANCE) return;
      press.isDrag = true;
      press.isLasso = !this.points.length;
      this.points.push(press.point);
    }
    const last = this.points.at(-1);
    if (last && this.distance(point, last) >= MIN_POINT_DISTANCE) this.points.push(point);
    this.viewer.requestDraw();
  }

  onRelease(event) {
    const press = this.press;
    if (event.pointerId !== press?.id) return;
    this.press = null;
    if (this.isBrush) this.finishStroke();
    else if (press.isLasso) this.finishPolygon();
    else if (!press.isDrag) this.click(press.point, event.shiftKey);
  }

  /** Uses the tool at the keyboard's marker. Without a marker, it closes a polygon. */
  onEnter(withShift) {
    if (!this.viewer.marker) return this.finishPolygon();
    const point = this.viewer.scenePoint(this.viewer.marker);
    if (!this.isBrush) return this.click(point, withShift);
    this.points = this.strokeTo(point, withShift);
    this.finishStroke();
  }

  strokeTo(point, isLine) {
    return isLine && this.lastPoint ? [this.lastPoint, point] : [point];
  }

  finishStroke() {
    const edit = { kind: "brush", points: this.points, size: this.size };
    this.lastPoint = this.points.at(-1);
    this.paint(this.name === "eraser" ? { ...edit, class_id: 0 } : edit);
  }

  finishPolygon() {
    if (this.name !== "polygon" || this.points.length < 3) return;
    this.paint({ kind: "polygon", points: this.points }, "That polygon adds no pixel.");
  }

  click(point, withShift) {
    if (this.name === "polygon") return this.addCorner(point);
    const [col, row] = point.map(Math.floor);
    if (!holds(this.viewer.panel, row, col)) return;
    const unchanged = "Nothing was added: those pixels have labels already, or no data.";
    if (this.name === "cluster") {
      this.paint({ kind: "cluster", row, col, count: +byId("clusters").value }, unchanged);
    } else if (this.name === "wand") {
      const { top, left, rows, cols } = this.viewer.visibleArea(1);
      const view = [top, left, top + rows, left + cols];
      const tolerance = +byId("tolerance").value;
      this.paint({ kind: "wand", row, col, view, tolerance, connected: !withShift }, unchanged);
    }
  }

  /** Adds a corner. One on the first or the last corner, as from a double click, closes it. */
  addCorner(point) {
    const ends = this.points.length ? [this.points[0], this.points.at(-1)] : [];
    if (ends.some((end) => this.distance(point, end) < CLOSING_DISTANCE)) this.finishPolygon();
    else this.points.push(point);
    this.viewer.requestDraw();
  }

  removeCorner() {
    this.points.pop();
    this.viewer.requestDraw();
  }

  cancel() {
    this.points = [];
    this.press = null;
    this.viewer.requestDraw();
  }

  takeAllClusters() {
    const count = +byId("clusters").value;
    this.app.send({ kind: "all-clusters", scene: this.viewer.panel.scene, count }, () => {
      this.select("brush");
      this.app.notify("Now name the classes. Give two the same name to merge them.");
    });
  }

  /** Sends an edit for the current scene and class. `unchanged` is shown if it has no effect. */
  paint(fields, unchanged) {
    byId("toast").hidden = true;
    const edit = { scene: this.viewer.panel.scene, class_id: this.app.classes.current, ...fields };
    const entry = this.app.send(edit, (title) => {
      if (!title && unchanged) this.app.notify(unchanged);
      if (!title) this.viewer.requestDraw();
    });
    if (entry && edit.points) this.sent.push(entry);
    if (this.app.display.layerName === "model") this.app.display.setLayer("preview");
    this.cancel();
  }

  /** Returns how far apart two points of the scene are on screen. */
  distance(first, second) {
    return this.viewer.scale * Math.hypot(first[0] - second[0], first[1] - second[1]);
  }

  draw(ctx) {
    const shown = this.app.display.labels.version;
    this.sent = this.sent.filter((entry) => entry.revision === null || entry.revision > shown);
    ctx.save();
    ctx.lineCap = ctx.lineJoin = "round";
    for (const { edit } of this.sent) {
      if (edit.scene === this.viewer.panel.scene) this.drawShape(ctx, edit);
    }
    const class_id = this.name === "eraser" ? 0 : this.app.classes.current;
    if (this.isBrush) {
      if (this.points.length)
        this.drawShape(ctx, { points: this.points, size: this.size, class_id });
      if (this.cursor && !this.isSpaceHeld) this.drawBrushOutline(ctx);
    } else if (this.points.length) {
      this.trace(ctx, [...this.points, this.cursor ?? this.points.at(-1)]);
      ctx.globalAlpha = 0.4;
      ctx.fillStyle = this.colorOf(class_id);
      ctx.fill("evenodd");
      ctx.globalAlpha = 1;
      strokeWithHalo(ctx, 1);
      this.drawCircle(ctx, this.points[0], CLOSING_DISTANCE / 2);
    }
    ctx.restore();
  }

  /** Draws a brush stroke, or without a size a polygon. */
  drawShape(ctx, { points, size, class_id }) {
    ctx.fillStyle = ctx.strokeStyle = this.colorOf(class_id);
    this.trace(ctx, size ? points.map((point) => snapToBrush(point, size)) : points);
    if (!size) return ctx.fill("evenodd");
    ctx.lineWidth = Math.max(size * this.viewer.scale, 1);
    ctx.stroke();
  }

  drawBrushOutline(ctx) {
    const radius = Math.max((this.size * this.viewer.scale) / 2, 2);
    this.drawCircle(ctx, snapToBrush(this.cursor, this.size), radius);
  }

  drawCircle(ctx, [col, row], radius) {
    const { x, y } = this.viewer.toCanvas(this.viewer.panel, row, col);
    ctx.beginPath();
    ctx.arc(x, y, radius, 0, 2 * Math.PI);
    strokeWithHalo(ctx, 1);
  }

  trace(ctx, points) {
    ctx.beginPath();
    for (const [col, row] of [points[0], ...points]) {
      const { x, y } = this.viewer.toCanvas(this.viewer.panel, row, col);
      ctx.lineTo(x, y);
    }
  }

  colorOf(classId) {
    const item = this.app.classOf(classId);
    return item ? cssColor(item.color) : "#ffffff99";
  }
}

/** Snaps a point as `shapes.brush` does: to a pixel's centre, or for an even size to its corner. */
function snapToBrush(point, size) {
  return point.map((at) => (size % 2 ? Math.floor(at) + 0.5 : Math.round(at)));
}
