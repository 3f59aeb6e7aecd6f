// Loads what the canvas draws: tiles of the scene, and layers that cover the current view.
//
// An area is { scene, top, left, rows, cols, step }: every `step`th pixel of a window. A loaded
// image is a cutout, as the viewer draws it.

const TILE = 256;
const MAX_TILES = 500;
const PARALLEL_TILES = 2;

/** Returns the image of an area as a cutout, or null if the server has nothing to show. */
async function loadCutout(path, area, query) {
  const response = await request(withQuery(path, { ...area, ...query }));
  if (response.status === 204) return null;
  const image = await createImageBitmap(await response.blob());
  const { scene, top, left, step } = area;
  const { width, height } = image;
  return { scene, top, left, rowStep: step, colStep: step, width, height, image };
}

/** Returns the tiles that cover an area, those in its middle first. */
function tilesOf(area) {
  const side = TILE * area.step;
  const starts = (first, length) => {
    const count = Math.ceil((first + length) / side) - Math.floor(first / side);
    return Array.from({ length: count }, (_, i) => (Math.floor(first / side) + i) * side);
  };
  const tiles = starts(area.top, area.rows).flatMap((top) =>
    starts(area.left, area.cols).map((left) => ({ ...area, top, left, rows: side, cols: side })),
  );
  const middle = (box) => [box.top + box.rows / 2, box.left + box.cols / 2];
  const distance = (tile) => Math.hypot(...middle(tile).map((at, i) => at - middle(area)[i]));
  return tiles.sort((first, second) => distance(first) - distance(second));
}

function tileKey({ scene, step, top, left }) {
  return `${scene}/${step}/${top}/${left}`;
}

/** The scene's tiles. An old tile stays on screen until its replacement has arrived. */
class TileCache {
  constructor(onLoad, onError) {
    this.onLoad = onLoad;
    this.onError = onError;
    this.tiles = new Map();
    this.loading = new Set();
    this.wanted = [];
    this.queue = [];
  }

  get isBusy() {
    return this.loading.size > 0;
  }

  /** Loads a coarse overview and then the view's tiles. `style` has the bands and the gamma. */
  show(overview, view, style) {
    this.style = style;
    this.wanted = tilesOf(view);
    this.queue = [...tilesOf(overview), ...this.wanted];
    this.loadNext();
  }

  loadNext() {
    const styleKey = JSON.stringify(this.style);
    this.queue = this.queue.filter((area) => this.tiles.get(tileKey(area))?.styleKey !== styleKey);
    for (const area of this.queue) {
      if (this.loading.size === PARALLEL_TILES) return;
      if (!this.loading.has(tileKey(area))) this.load(area, styleKey);
    }
  }

  async load(area, styleKey) {
    const key = tileKey(area);
    this.loading.add(key);
    try {
      const cutout = await loadCutout("tile", area, this.style);
      this.tiles.delete(key);
      this.tiles.set(key, { ...cutout, styleKey });
      if (this.tiles.size > MAX_TILES) this.tiles.delete(this.tiles.keys().next().value);
    } catch (error) {
      this.queue = this.queue.filter((other) => tileKey(other) !== key);
      this.onError(error);
    }
    this.loading.delete(key);
    this.loadNext();
    this.onLoad();
  }

  /** Returns the cutouts to draw, in order. Other zoom levels fill in for missing tiles. */
  cutouts(scene) {
    const own = this.wanted.map((area) => this.tiles.get(tileKey(area)));
    const ready = own.filter((tile) => tile?.scene === scene);
    if (ready.length === own.length) return ready;
    const others = [...this.tiles.values()].filter((tile) => tile.scene === scene);
    return [...others.sort((first, second) => second.rowStep - first.rowStep), ...ready];
  }
}

/** One image over the view, which is loaded again when the view, the layer or the labels change. */
class ViewLayer {
  constructor(onChange) {
    this.onChange = onChange;
    this.cutout = null;
    this.error = null;
    this.name = null; // of the layer in `cutout`
    this.version = null; // of the labels or the model in `cutout`
    this.wantedKey = null;
    this.loadedKey = null;
    this.load = latestOnly((...args) => this.fetch(...args));
  }

  get isBusy() {
    return this.wantedKey !== this.loadedKey;
  }

  show(area, query, version) {
    const key = JSON.stringify([area, query, version]);
    if (key === this.wantedKey && !this.error) return;
    this.wantedKey = key;
    this.load(key, area, query, version);
  }

  async fetch(key, area, query, version) {
    try {
      const cutout = query.layer === "none" ? null : await loadCutout("layer", area, query);
      Object.assign(this, { cutout, version, name: query.layer, error: null });
    } catch (error) {
      this.error = error;
      if (this.name !== query.layer) this.cutout = null;
    }
    this.loadedKey = key;
    this.onChange();
  }
}
