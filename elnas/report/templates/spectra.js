// The charts of the classes' spectra and of band importance.

const LEVELS = { median: "median", low: "10th percentile", high: "90th percentile" };
const MAX_IN_TIP = 12;

class SpectraChart {
  constructor(spectra, firstSelected, readPositions) {
    this.spectra = spectra;
    this.selected = new Set(spectra.classes.filter((item) => firstSelected.includes(item.id)));
    this.readPositions = readPositions; // of a model that reads only a few bands
    this.showsDifference = false;
    this.container = byId("spectra-chart");

    byId("spectra-classes").append(...spectra.classes.map((item) => this.chip(item)));
    byId("spectra-classes").after(csvButton("spectra", () => this.rows()));
    byId("spectra-view").addEventListener("change", (event) => {
      this.showsDifference = event.target.value === "difference";
      this.draw();
    });
    this.container.addEventListener("pointermove", (event) =>
      this.pointAt(pointIn(this.container, event)),
    );
    this.container.addEventListener("pointerleave", () => this.pointAt(null));
    drawOnResize(this.container, () => this.draw());
  }

  /** Returns the button that shows or hides a class's spread. */
  chip(item) {
    const button = element("button", { "aria-pressed": this.selected.has(item) }, nameTag(item));
    button.addEventListener("click", () => {
      if (!this.selected.delete(item)) this.selected.add(item);
      button.setAttribute("aria-pressed", this.selected.has(item));
      this.draw();
    });
    return button;
  }

  /** Returns what is subtracted from each band: zero, or the average of the selected classes. */
  baseline() {
    const items = this.selected.size > 1 ? [...this.selected] : this.spectra.classes;
    const average = (band) =>
      items.reduce((sum, item) => sum + item.median[band], 0) / items.length;
    return this.spectra.positions.map((_, band) => (this.showsDifference ? average(band) : 0));
  }

  draw() {
    const baseline = this.baseline();
    const shown = (values) => values.map((value, band) => value - baseline[band]);
    const isZoomed = this.showsDifference && this.selected.size > 0;
    const others = isZoomed ? [] : this.spectra.classes.filter((item) => !this.selected.has(item));
    const curves = [...this.selected].flatMap((item) => [item.low, item.high]);
    curves.push(...others.map((item) => item.median));

    const width = this.container.clientWidth;
    const unit = this.spectra.calibrated ? "Reflectance" : "Value in the scene's units";
    const title = this.showsDifference ? "Difference from the average" : unit;
    const limits = limitsOf(curves.flatMap(shown), 0.04);
    this.axes = new BandAxes(width, clamp(width / 2.8, 280, 420), this.spectra, limits, title);
    for (const position of this.readPositions) this.axes.addVertical(position, "read-band");
    for (const item of others) this.drawMedian(item, shown(item.median), 1, 0.3);
    for (const item of this.selected) this.drawSpread(item, shown(item.low), shown(item.high));
    for (const item of this.selected) this.drawMedian(item, shown(item.median), 2.2, 1);
    this.container.querySelector("svg").replaceWith(this.axes.svg);
  }

  /** Returns the points of a curve, as one list for each run of bands without a gap. */
  points(values) {
    const { positions, runs } = this.spectra;
    const all = values.map(
      (value, band) => `${this.axes.x(positions[band])},${this.axes.y(value)}`,
    );
    return runs.map(([start, stop]) => all.slice(start, stop));
  }

  drawMedian(item, values, thickness, opacity) {
    const d = this.points(values)
      .map((run) => `M${run[0]}L${run.join("L")}`)
      .join("");
    const stroke = cssColor(item.color.map((part) => Math.round(0.8 * part))); // for contrast
    this.axes.add("path", { class: "median", d, stroke, "stroke-width": thickness, opacity });
  }

  drawSpread(item, low, high) {
    const upper = this.points(high);
    const outline = (run, number) => `M${[...run, ...upper[number].reverse()].join("L")}Z`;
    const d = this.points(low).map(outline).join("");
    const opacity = 0.26 / Math.sqrt(this.selected.size); // keeps overlapping spreads readable
    this.axes.add("path", { class: "spread", d, fill: cssColor(item.color), opacity });
  }

  /** Lists the selected classes' medians in the band nearest to a point. Null hides them. */
  pointAt(point) {
    this.container.querySelector(".rule")?.remove();
    byId("spectra-tip").hidden = true;
    if (!point) return;
    const { positions, areWavelengths } = this.spectra;
    const distances = positions.map((position) => Math.abs(this.axes.x(position) - point.x));
    const band = distances.indexOf(Math.min(...distances));
    const items = [...this.selected].sort(
      (first, second) => second.median[band] - first.median[band],
    );
    const pairs = items.map((item) => [formatNumber(item.median[band]), nameTag(item)]);
    const place = areWavelengths ? `${positions[band]} nm` : `band ${positions[band]}`;
    this.axes.addVertical(positions[band], "rule");
    showTip(byId("spectra-tip"), point, [`medians at ${place}`], pairs.slice(0, MAX_IN_TIP));
  }

  /** Returns the CSV's rows: one for each band, with three columns for each class. */
  rows() {
    const { positions, areWavelengths, classes } = this.spectra;
    const columns = classes.flatMap((item) =>
      Object.entries(LEVELS).map(([level, words]) => [`${item.name}, ${words}`, ...item[level]]),
    );
    columns.unshift([areWavelengths ? "Wavelength, nm" : "Band", ...positions]);
    return columns[0].map((_, row) => columns.map((column) => column[row]));
  }
}

/** Draws a bar over each group of bands, on the same horizontal axis as the spectra. */
function drawBandGroups(spectra, groups) {
  const container = byId("bands-chart");
  const percents = groups.map((group) => 100 * group.share);
  drawOnResize(container, (width) => {
    const limits = [0, 1.05 * Math.max(...percents)];
    const axes = new BandAxes(width, 250, spectra, limits, "Importance, %");
    const bandWidth = clamp((width - PADDING.left) / spectra.positions.length - 2, 3, 14);
    groups.forEach((group, number) => {
      const [first, last] = group.wavelengths ?? group.bands;
      const x = axes.x(first) - bandWidth / 2;
      const y = axes.y(percents[number]);
      const box = {
        x,
        y,
        width: axes.x(last) - axes.x(first) + bandWidth,
        height: axes.bottom - y,
      };
      const title = svgElement("title", {}, `${group.name}: ${percents[number].toFixed(1)}%`);
      axes.add("rect", { class: "band-bar", ...box }, title);
    });
    container.replaceChildren(axes.svg);
  });
}
