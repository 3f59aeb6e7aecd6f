// Draws the scenes on a canvas, at any zoom, and finds the pixel under a point. The report and the
// page of `elnas label` both use it.
//
// A panel is a scene, or a piece of a long one, with a place (x, y) on one large sheet whose unit
// is a scene's pixel. That point of the sheet is drawn at offset + scale * (x, y) CSS pixels.

const MARGIN = 24; // around the whole sheet, in CSS pixels
const MAX_SCALE = 64;
const CAPTION_HEIGHT = 15;
const MARKER_RADIUS = 9;

class Viewer {
  constructor(canvas, scenes, panels) {
    this.canvas = canvas;
    this.setScenes(scenes, panels);
    this.size = { width: 0, height: 0 };
    this.scale = 1;
    this.offset = { x: 0, y: 0 };
    this.isFitted = true;
    this.opacity = 1; // of the layer over the scene
    this.outlined = null; // a box to outline: scene, top, left, rows, cols
    this.hovered = null; // the pixel that the tooltip describes
    this.marker = null; // the point that the keyboard or a finger reads, where no pointer shows it
    this.onMove = () => {};
    this.isDrawPending = false;
  }

  setScenes(scenes, panels) {
    this.scenes = scenes;
    this.panels = panels;
    this.sheet = boxAround(panels);
    this.shortNames = shortSceneNames(scenes);
  }

  /** Whether the view shows less than the whole sheet. */
  get isZoomed() {
    return this.scale > this.scaleFor(this.sheet) * 1.001;
  }

  get middle() {
    return { x: this.size.width / 2, y: this.size.height / 2 };
  }

  /** Adapts to the canvas's current size, keeping the centre of the view. */
  resize() {
    const before = this.middle;
    this.size = { width: this.canvas.clientWidth, height: this.canvas.clientHeight };
    this.canvas.width = Math.round(this.size.width * devicePixelRatio);
    this.canvas.height = Math.round(this.size.height * devicePixelRatio);
    if (this.isFitted) this.fit();
    else this.panBy(this.middle.x - before.x, this.middle.y - before.y);
    this.draw();
  }

  fit() {
    this.frame(this.sheet);
    this.setFitted(true);
  }

  /** Centres a box of the sheet, at `share` of the largest scale at which it fits. */
  frame(box, share = 1, maxScale = Infinity) {
    const wanted = Math.min(share * this.scaleFor(box), maxScale);
    this.scale = Math.max(wanted, this.scaleFor(this.sheet));
    this.offset.x = this.middle.x - this.scale * (box.x + box.cols / 2);
    this.offset.y = this.middle.y - this.scale * (box.y + box.rows / 2);
    this.setFitted(false);
  }

  /** Zooms by a factor, and keeps what lies under `point` in its place. */
  zoomAt(point, factor) {
    const fitted = this.scaleFor(this.sheet);
    const scale = Math.min(this.scale * factor, Math.max(MAX_SCALE, 4 * fitted));
    if (scale <= fitted * 1.001) return this.fit();
    const growth = scale / this.scale;
    this.scale = scale;
    this.panBy((point.x - this.offset.x) * (1 - growth), (point.y - this.offset.y) * (1 - growth));
  }

  /** Moves the view, but never so far that the sheet leaves its middle. */
  panBy(right, down) {
    const { x, y } = this.middle;
    this.offset.x = clamp(this.offset.x + right, x - this.scale * this.sheet.cols, x);
    this.offset.y = clamp(this.offset.y + down, y - this.scale * this.sheet.rows, y);
    this.setFitted(false);
  }

  /** Returns the stored pixel under a point, with its scene's number, or null. */
  pixelAt(point) {
    for (const panel of this.panels) {
      const { row, col } = this.toScene(panel, point);
      if (!holds(panel, row, col)) continue;
      const found = this.scenes[panel.scene].cutouts.map((cutout) => cutout.pixelAt(row, col));
      return { ...found.findLast(Boolean), scene: panel.scene }; // a close-up lies on top
    }
    return null;
  }

  /** Returns the point at which a panel draws the corner of a row and a column of its scene. */
  toCanvas(panel, row, col) {
    return {
      x: this.offset.x + this.scale * (panel.x + col - panel.left),
      y: this.offset.y + this.scale * (panel.y + row - panel.top),
    };
  }

  toScene(panel, point) {
    const origin = this.toCanvas(panel, 0, 0);
    return { row: (point.y - origin.y) / this.scale, col: (point.x - origin.x) / this.scale };
  }

  scaleFor(box) {
    const { width, height } = this.size;
    return Math.min((width - 2 * MARGIN) / box.cols, (height - 2 * MARGIN) / box.rows);
  }

  setFitted(isFitted) {
    this.isFitted = isFitted;
    this.canvas.classList.toggle("zoomed", this.isZoomed);
    this.onMove();
    this.requestDraw();
  }

  requestDraw() {
    if (!this.isDrawPending) requestAnimationFrame(() => this.draw());
    this.isDrawPending = true;
  }

  draw() {
    this.isDrawPending = false;
    const ctx = this.canvas.getContext("2d");
    ctx.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    ctx.clearRect(0, 0, this.size.width, this.size.height);
    for (const panel of this.panels) {
      ctx.save();
      ctx.beginPath();
      ctx.rect(...this.rectangle(panel, panel));
      ctx.clip();
      this.drawPanel(ctx, panel);
      if (this.outlined?.scene === panel.scene) this.drawOutline(ctx, panel, this.outlined);
      if (this.hovered?.scene === panel.scene) this.drawHoveredPixel(ctx, panel);
      ctx.restore();
      if (this.panels.length > 1) this.drawCaption(ctx, panel);
    }
    if (this.marker) this.drawMarker(ctx, this.marker);
  }

  /** Draws each cutout's image, and the layer over it. */
  drawPanel(ctx, panel) {
    for (const cutout of this.scenes[panel.scene].cutouts) {
      const target = this.drawImage(ctx, panel, cutout, cutout.image);
      if (!target || !cutout.overlay) continue;

      // Under a layer the scene is pale and grey, so its colours don't look like classes.
      this.desaturate(ctx, target, this.opacity);
      ctx.save();
      ctx.globalAlpha = this.opacity;
      ctx.fillStyle = "#ffffff90";
      ctx.fillRect(...target);
      this.drawImage(ctx, panel, cutout, cutout.overlay);
      ctx.restore();
    }
  }

  /** Fades what is drawn in a rectangle towards grey, by an amount from 0 to 1. */
  desaturate(ctx, rectangle, amount) {
    ctx.save();
    ctx.globalAlpha = Math.min(amount, 1);
    ctx.globalCompositeOperation = "saturation";
    ctx.fillStyle = "#808080";
    ctx.fillRect(...rectangle);
    ctx.restore();
  }

  /** Draws the visible part of an image of a cutout. Returns the rectangle drawn, or null. */
  drawImage(ctx, panel, cutout, image) {
    const { top, left, rowStep, colStep } = cutout;
    const first = this.toScene(panel, { x: 0, y: 0 });
    const last = this.toScene(panel, { x: this.size.width, y: this.size.height });
    const [fromRow, rows] = visibleRange(first.row - top, last.row - top, rowStep, cutout.height);
    const [fromCol, cols] = visibleRange(first.col - left, last.col - left, colStep, cutout.width);
    if (!rows || !cols) return null;
    const source = [fromCol, fromRow, cols, rows];
    const target = this.rectangle(panel, {
      top: top + fromRow * rowStep,
      left: left + fromCol * colStep,
      rows: rows * rowStep,
      cols: cols * colStep,
    });
    ctx.imageSmoothingEnabled = this.scale * Math.min(rowStep, colStep) * devicePixelRatio < 1;
    ctx.drawImage(image, ...source, ...target);
    return target;
  }

  drawHoveredPixel(ctx, panel) {
    const { row, col, cutout } = this.hovered;
    const box = { top: row, left: col, rows: cutout.rowStep, cols: cutout.colStep };
    if (this.scale * box.rows >= 8) this.drawOutline(ctx, panel, box, 1);
  }

  drawOutline(ctx, panel, box, thickness = 2) {
    ctx.beginPath();
    ctx.rect(...this.rectangle(panel, box));
    strokeWithHalo(ctx, thickness);
  }

  /** Draws crosshairs that leave the point itself clear. */
  drawMarker(ctx, { x, y }) {
    ctx.beginPath();
    for (const [right, down] of Object.values(ARROWS)) {
      ctx.moveTo(x + right * MARKER_RADIUS, y + down * MARKER_RADIUS);
      ctx.lineTo(x + 2 * right * MARKER_RADIUS, y + 2 * down * MARKER_RADIUS);
    }
    strokeWithHalo(ctx, 2);
  }

  /** Draws a panel's caption above it, truncated to its width. */
  drawCaption(ctx, panel) {
    const above = this.panels.filter((other) => other.y < panel.y);
    const room = above.length ? this.scale * (panel.y - boxAround(above).rows) : Infinity;
    const [x, y, width] = this.rectangle(panel, panel);
    if (room < CAPTION_HEIGHT || width < 40) return;
    ctx.font = "11px system-ui, sans-serif";
    ctx.fillStyle = "#39444c";
    let text = this.caption(panel);
    while (ctx.measureText(text).width > width) text = text.slice(0, -2) + "…";
    ctx.fillText(text, x, y - 4);
  }

  caption(panel) {
    const scene = this.scenes[panel.scene];
    const words = this.scenes.length > 1 ? [this.shortNames[panel.scene]] : [];
    if (panel.rows < scene.rows) words.push(`rows ${panel.top}–${panel.top + panel.rows - 1}`);
    if (panel.cols < scene.cols) words.push(`columns ${panel.left}–${panel.left + panel.cols - 1}`);
    return words.join(", ");
  }

  /** Returns x, y, width and height in whole screen pixels, for a box of a panel's scene. */
  rectangle(panel, box) {
    const snap = (value) => Math.round(value * devicePixelRatio) / devicePixelRatio;
    const first = this.toCanvas(panel, box.top, box.left);
    const last = this.toCanvas(panel, box.top + box.rows, box.left + box.cols);
    const [x, y] = [snap(first.x), snap(first.y)];
    return [x, y, Math.max(snap(last.x) - x, 1), Math.max(snap(last.y) - y, 1)];
  }
}

/** Strokes the current path in black on white, which shows on any colour. */
function strokeWithHalo(ctx, thickness) {
  ctx.strokeStyle = "#fff";
  ctx.lineWidth = thickness + 2;
  ctx.stroke();
  ctx.strokeStyle = "#000";
  ctx.lineWidth = thickness;
  ctx.stroke();
}

/**
 * Returns a name for each scene that stays distinct when its end is cut off: its number, and the
 * words of its name after those that all the names begin with.
 */
function shortSceneNames(scenes) {
  const words = scenes.map((scene) => scene.name.split(/(?<=[\s_/-])/));
  let shared = 0;
  const isShared = (own) => own.length > shared + 1 && own[shared] === words[0][shared];
  while (words.every(isShared)) shared++;
  const gap = shared ? "…" : "";
  return words.map((own, index) => `${index + 1}. ${gap}${own.slice(shared).join("")}`);
}

/** Returns the box of the sheet that holds these panels. */
function boxAround(panels) {
  const x = Math.min(...panels.map((panel) => panel.x));
  const y = Math.min(...panels.map((panel) => panel.y));
  const cols = Math.max(...panels.map((panel) => panel.x + panel.cols)) - x;
  const rows = Math.max(...panels.map((panel) => panel.y + panel.rows)) - y;
  return { x, y, rows, cols };
}

/** Returns the coordinates of a pixel's centre in a georeferenced scene's CRS. */
function coordinatesText(scene, row, col) {
  const coordinate = ([perColumn, perRow, origin]) =>
    (origin + perColumn * (col + 0.5) + perRow * (row + 0.5)).toFixed(scene.decimals);
  return `x ${coordinate(scene.transform)}, y ${coordinate(scene.transform.slice(3))}`;
}

function holds(panel, row, col) {
  const { top, left, rows, cols } = panel;
  return row >= top && row < top + rows && col >= left && col < left + cols;
}

/** Returns the first index and the count of the stored rows or columns between two positions. */
function visibleRange(start, stop, step, count) {
  const first = clamp(Math.floor(start / step), 0, count);
  return [first, clamp(Math.ceil(stop / step), 0, count) - first];
}
