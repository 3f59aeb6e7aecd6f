// The report's viewer, drawing one scene from tiles, with a layer, the labels and the tool on top.

const MAX_LAYER_PIXELS = 1_100_000; // that the preview computes for one view

class PaintViewer extends Viewer {
  constructor(canvas, scenes, app) {
    super(canvas, scenes, [{ scene: 0, x: 0, y: 0, rows: 1, cols: 1 }]);
    this.app = app;
    this.isPeeking = false; // whether a key is held to show the scene alone
  }

  get panel() {
    return this.panels[0];
  }

  showScene(scene) {
    const { rows, cols } = this.scenes[scene];
    this.setScenes(this.scenes, [{ scene, top: 0, left: 0, rows, cols, x: 0, y: 0 }]);
    this.outlined = null;
    this.fit();
  }

  /** Returns [column, row] of a point of the canvas, with fractions. */
  scenePoint(point) {
    const { row, col } = this.toScene(this.panel, point);
    return [col, row];
  }

  /** Returns the pixel under a point of the canvas, or null outside the scene. */
  pixelAt(point) {
    const [col, row] = this.scenePoint(point).map(Math.floor);
    return holds(this.panel, row, col) ? { scene: this.panel.scene, row, col } : null;
  }

  /** Returns the part of the scene that is in view, as an area with this step. */
  visibleArea(step) {
    const { scene, rows, cols } = this.panel;
    const first = this.toScene(this.panel, { x: 0, y: 0 });
    const last = this.toScene(this.panel, { x: this.size.width, y: this.size.height });
    const top = Math.floor(clamp(first.row, 0, rows - 1) / step) * step;
    const left = Math.floor(clamp(first.col, 0, cols - 1) / step) * step;
    const bottom = clamp(Math.ceil(last.row), top + 1, rows);
    const right = clamp(Math.ceil(last.col), left + 1, cols);
    return { scene, top, left, rows: bottom - top, cols: right - left, step };
  }

  /** The whole scene in one tile. */
  get overviewArea() {
    const { scene, rows, cols } = this.panel;
    return { scene, top: 0, left: 0, rows, cols, step: powerOfTwo(Math.max(rows, cols) / TILE) };
  }

  /** The view, in about as much detail as the screen shows. */
  get imageArea() {
    return this.visibleArea(powerOfTwo(0.6 / (this.scale * Math.min(devicePixelRatio, 2))));
  }

  /** The view, in as much detail as the preview can compute quickly. */
  get layerArea() {
    const { rows, cols } = this.visibleArea(1);
    const forSpeed = Math.sqrt((rows * cols) / MAX_LAYER_PIXELS);
    return this.visibleArea(powerOfTwo(Math.max(0.6 / this.scale, forSpeed)));
  }

  drawPanel(ctx, panel) {
    const { tiles, layer, labels } = this.app.display;
    const drawLayer = ({ cutout }) => {
      if (cutout?.scene === panel.scene) this.drawImage(ctx, panel, cutout, cutout.image);
    };
    for (const tile of tiles.cutouts(panel.scene)) this.drawImage(ctx, panel, tile, tile.image);
    if (this.isPeeking) return;
    ctx.save();
    if (layer.cutout) this.desaturate(ctx, this.rectangle(panel, panel), 1.7 * this.opacity);
    ctx.globalAlpha = this.opacity;
    drawLayer(layer);
    ctx.globalAlpha = 1;
    ctx.shadowColor = "#000"; // sets the labels apart from a preview of the same colour
    ctx.shadowBlur = 3 * devicePixelRatio;
    drawLayer(labels);
    ctx.restore();
  }

  draw() {
    super.draw();
    this.app.tools.draw(this.canvas.getContext("2d"));
  }
}

/** Returns the smallest of 1, 2, 4 and so on that is at least `value`. */
function powerOfTwo(value) {
  return 2 ** Math.max(Math.ceil(Math.log2(value)), 0);
}
