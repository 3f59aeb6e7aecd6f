// The charts of the classes' spectra and of band importance.

const LEVELS = { median: "median", low: "10th percentile", high: "90th percentile" };
const MAX_IN_TIP = 12;

class SpectraChart {
  constructor(spectra, firstSelected, readPositions) {
    this.spectra = spectra;
    this.selected = new Set(spectra.classes.filter((item) => firstSelected.includes(item.id)));
    this.readPositions = readPositions; // of a model that reads only a few bands
    this.showsDifference = false;
    this.band = null; // the one that the tooltip describes
    this.container = byId("spectra-chart");

    byId("spectra-classes").append(...spectra.classes.map((item) => this.chip(item)));
    byId("spectra-classes").after(csvButton("spectra", () => this.rows()));
    byId("spectra-view").addEventListener("change", (event) => {
      this.showsDifference = event.target.value === "difference";
      this.draw();
    });
    this.bindReadout();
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
    for (const item of others) this.axes.addCurve(item.color, shown(item.median), 1, 0.3);
    const opacity = 0.26 / Math.sqrt(this.selected.size); // keeps overlapping spreads readable
    for (const item of this.selected) {
      this.axes.addSpread(item.color, shown(item.low), shown(item.high), opacity);
    }
    for (const item of this.selected) this.axes.addCurve(item.color, shown(item.median), 2.2, 1);
    this.container.querySelector("svg").replaceWith(this.axes.svg);
    this.showBand(null);
  }

  /** A mouse, a finger and the arrow keys each pick a band to read. */
  bindReadout() {
    const chart = this.container;
    for (const type of ["pointerdown", "pointermove"]) {
      chart.addEventListener(type, (event) => {
        const point = pointIn(chart, event);
        this.showBand(this.axes.nearestBand(point.x), point.y);
      });
    }
    chart.addEventListener("pointerleave", (event) => {
      if (event.pointerType === "mouse") this.showBand(null);
    });
    chart.addEventListener("blur", () => this.showBand(null));
    chart.addEventListener("keydown", (event) => {
      const last = this.spectra.positions.length - 1;
      const step = event.shiftKey ? 10 : 1;
      const moves = { ArrowLeft: -step, ArrowRight: step, Home: -Infinity, End: Infinity };
      if (!(event.key in moves)) return;
      event.preventDefault();
      this.showBand(clamp((this.band ?? -1) + moves[event.key], 0, last), 0);
    });
  }

  /** Lists the selected classes' values in a band, as the chart draws them. Null hides them. */
  showBand(band, y) {
    this.band = band;
    this.container.querySelector(".rule")?.remove();
    byId("spectra-tip").hidden = true;
    if (band === null) return;
    const { positions, areWavelengths } = this.spectra;
    const baseline = this.baseline()[band];
    const items = [...this.selected].sort(
      (first, second) => second.median[band] - first.median[band],
    );
    const pairs = items.map((item) => [formatNumber(item.median[band] - baseline), nameTag(item)]);
    const what = this.showsDifference ? "differences from the average" : "medians";
    const place = areWavelengths ? `${positions[band]} nm` : `band ${positions[band]}`;
    const point = { x: this.axes.x(positions[band]), y };
    this.axes.addVertical(positions[band], "rule");
    showTip(byId("spectra-tip"), point, [`${what} at ${place}`], pairs.slice(0, MAX_IN_TIP));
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
