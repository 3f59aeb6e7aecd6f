// The map's pixels and layers. `elnas/report/map_data.py` writes the data that this reads.

const CONFIDENCE_RAMP = [
  [20, 10, 60],
  [90, 20, 110],
  [185, 55, 85],
  [245, 140, 60],
  [252, 243, 205],
];

async function unpack(base64, count) {
  const packed = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = await new Response(stream).arrayBuffer();
  return bytes.byteLength === count ? new Uint8Array(bytes) : new Uint16Array(bytes);
}

/**
 * A subsampled window of a scene: every `rowStep`th row from `top`, and likewise for the columns.
 *
 * `values` has an array for each of map, confidence, labels, roles and heldOut. A class is its
 * 1-based index in the list of classes, and 0 means none.
 */
class Cutout {
  static async load(data) {
    const cutout = Object.assign(new Cutout(), data, { values: {}, image: new Image() });
    cutout.image.src = data.picture;
    for (const [name, packed] of Object.entries(data.packed)) {
      cutout.values[name] = await unpack(packed, data.width * data.height);
    }
    await cutout.image.decode();
    return cutout;
  }

  /** Returns the stored pixel that represents a row and column, or null outside the cutout. */
  pixelAt(row, col) {
    const down = Math.floor((row - this.top) / this.rowStep);
    const across = Math.floor((col - this.left) / this.colStep);
    if (down < 0 || across < 0 || down >= this.height || across >= this.width) return null;
    return {
      cutout: this,
      index: down * this.width + across,
      row: this.top + down * this.rowStep,
      col: this.left + across * this.colStep,
    };
  }

  /** Colours `this.overlay` by a layer. With `only`, pixels of any other value stay clear. */
  paint(layer, only) {
    this.overlay = null;
    if (!layer.value) return;
    const colors = new ImageData(this.width, this.height);
    for (let index = 0; index < this.width * this.height; index++) {
      const value = layer.value(this.values, index);
      if (value === 0 || (only !== null && value !== only)) continue;
      colors.data.set(layer.entries[value].color, 4 * index);
      colors.data[4 * index + 3] = 255;
    }
    this.overlay = element("canvas", { width: this.width, height: this.height });
    this.overlay.getContext("2d").putImageData(colors, 0, 0);
  }
}

/** Returns the colour at a share of the way along a ramp of evenly spaced colours. */
function rampColor(ramp, share) {
  const position = share * (ramp.length - 1);
  const below = ramp[Math.floor(position)];
  const above = ramp[Math.ceil(position)];
  return below.map((part, channel) => Math.round(part + (above[channel] - part) * (position % 1)));
}

/** Returns the elements of a colour bar, with evenly spaced labels below it. */
function rampLegend(ramp, labels) {
  const style = `background: linear-gradient(to right, ${ramp.map(cssColor)})`;
  return [
    element("div", { class: "ramp", style }),
    element("div", { class: "ramp-ends" }, ...labels.map((text) => element("span", {}, text))),
  ];
}

/**
 * Returns the layers by name. A layer's `value` gives a pixel's key among its `entries`, each of
 * which has a colour, or 0 where the layer shows nothing.
 */
function makeLayers(report) {
  const numbered = (items) => Object.fromEntries(items.map((item, index) => [index + 1, item]));
  const keyed = (items) => Object.fromEntries(items.map((item) => [item.id, item]));
  const classes = numbered(report.classes);
  const [right, wrong] = report.verdicts;
  const shades = Array.from({ length: 101 }, (_, percent) => ({
    color: rampColor(CONFIDENCE_RAMP, percent / 100),
  }));
  return {
    map: { entries: classes, value: (values, index) => values.map[index] },
    scene: { entries: {} },
    labels: { entries: classes, value: (values, index) => values.labels[index] },
    confidence: {
      entries: numbered(shades),
      ramp: CONFIDENCE_RAMP,
      value: (values, index) => (values.map[index] ? values.confidence[index] + 1 : 0),
    },
    errors: {
      entries: keyed(report.verdicts),
      value(values, index) {
        if (!values.heldOut[index]) return 0;
        return values.heldOut[index] === values.labels[index] ? right.id : wrong.id;
      },
    },
    roles: { entries: keyed(report.map.roles), value: (values, index) => values.roles[index] },
  };
}
