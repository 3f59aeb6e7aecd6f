// The frame of an SVG chart over the bands: its scales, ticks and axis titles.

const PADDING = { top: 12, right: 14, bottom: 44, left: 68 };

/** Returns about `count` round numbers between two limits. */
function ticks([low, high], count, minStep = 0) {
  const rough = Math.max((high - low) / count, minStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function formatNumber(value, digits = 4) {
  return (value + 0).toLocaleString("en", { maximumSignificantDigits: digits });
}

/** Returns the min and max, padded by a share of their range. */
function limitsOf(values, share) {
  const low = values.reduce((least, value) => Math.min(least, value));
  const high = values.reduce((most, value) => Math.max(most, value));
  const padding = share * (high - low) || Math.abs(high) / 2 || 1;
  return [low - padding, high + padding];
}

class BandAxes {
  /** `spectra` gives the horizontal axis, and `limits` and `title` the vertical one. */
  constructor(width, height, spectra, limits, title) {
    this.width = width;
    this.height = height;
    this.spectra = spectra;
    this.across = limitsOf(spectra.positions, 0.015);
    this.up = limits;
    this.svg = svgElement("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" });
    this.svg.setAttribute("aria-label", title);
    this.bottom = height - PADDING.bottom;

    for (const value of ticks(this.up, Math.max(height / 60, 4.5))) {
      const y = this.y(value);
      this.add("line", {
        class: "grid",
        x1: PADDING.left,
        x2: width - PADDING.right,
        y1: y,
        y2: y,
      });
      const place = { x: PADDING.left - 6, y: y + 4, "text-anchor": "end" };
      this.add("text", place, formatNumber(value, 6));
    }
    for (const value of ticks(this.across, width / 75, spectra.areWavelengths ? 0 : 1)) {
      this.addVertical(value, "grid");
      const place = { x: this.x(value), y: this.bottom + 17, "text-anchor": "middle" };
      this.add("text", place, String(+value.toPrecision(8)));
    }
    const middleX = (PADDING.left + width - PADDING.right) / 2;
    const middleY = (PADDING.top + this.bottom) / 2;
    const acrossTitle = spectra.areWavelengths ? "Wavelength, nm" : "Band, counted from 1";
    this.addTitle(acrossTitle, `translate(${middleX} ${height - 6})`);
    this.addTitle(title, `translate(13 ${middleY}) rotate(-90)`);
  }

  x(position) {
    const [low, high] = this.across;
    const span = this.width - PADDING.left - PADDING.right;
    return PADDING.left + (span * (position - low)) / (high - low);
  }

  y(value) {
    const [low, high] = this.up;
    return this.bottom - ((this.bottom - PADDING.top) * (value - low)) / (high - low);
  }

  add(tag, attributes, ...children) {
    return this.svg.appendChild(svgElement(tag, attributes, ...children));
  }

  addVertical(position, kind) {
    const x = this.x(position);
    return this.add("line", { class: kind, x1: x, x2: x, y1: PADDING.top, y2: this.bottom });
  }

  /** Returns the index of the band that is drawn nearest to x. */
  nearestBand(x) {
    const distances = this.spectra.positions.map((position) => Math.abs(this.x(position) - x));
    return distances.indexOf(Math.min(...distances));
  }

  /** Returns the points of a curve, as one list for each run of bands without a gap. */
  points(values) {
    const { positions, runs } = this.spectra;
    const all = values.map((value, band) => `${this.x(positions[band])},${this.y(value)}`);
    return runs.map(([start, stop]) => all.slice(start, stop));
  }

  addCurve(color, values, thickness, opacity) {
    const d = this.points(values)
      .map((run) => `M${run[0]}L${run.join("L")}`)
      .join("");
    const stroke = cssColor(color.map((part) => Math.round(0.8 * part))); // darker, for contrast
    return this.add("path", { class: "median", d, stroke, "stroke-width": thickness, opacity });
  }

  addSpread(color, low, high, opacity) {
    const upper = this.points(high);
    const outline = (run, number) => `M${[...run, ...upper[number].reverse()].join("L")}Z`;
    const d = this.points(low).map(outline).join("");
    this.add("path", { class: "spread", d, fill: cssColor(color), opacity });
  }

  addTitle(text, transform) {
    this.add("text", { class: "axis-title", transform, "text-anchor": "middle" }, text);
  }
}

/** Calls `draw` with an element's width, now and whenever that changes. */
function drawOnResize(container, draw) {
  let width = container.clientWidth;
  draw(width);
  new ResizeObserver(() => {
    if (container.clientWidth === width) return;
    width = container.clientWidth;
    requestAnimationFrame(() => draw(container.clientWidth));
  }).observe(container);
}
