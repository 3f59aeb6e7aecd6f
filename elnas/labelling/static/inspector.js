// The pixel under the pointer: its classes in the status line, and its spectrum beside theirs.

class Inspector {
  constructor(app) {
    this.app = app;
    this.pixel = null;
    this.details = {}; // the server's answer for the last pixel that was read
    this.spectra = null;
    this.spectraRevision = null;
    this.load = latestOnly(() => this.loadPixel());
    this.loadSpectra = latestOnly(() => this.fetchSpectra());
    drawOnResize(byId("spectrum"), () => this.drawChart());
  }

  /** Reads a pixel. With null, the status line is cleared and the last spectrum stays. */
  show(pixel) {
    if (JSON.stringify(pixel) === JSON.stringify(this.pixel)) return;
    this.pixel = pixel;
    this.drawReadout();
    this.load();
  }

  /** Catches up with the labels. */
  refresh() {
    if (this.spectraRevision === this.app.state.revision) return;
    this.spectraRevision = this.app.state.revision;
    this.loadSpectra();
  }

  async fetchSpectra() {
    // A failure here also fails the preview, whose caption reports it.
    this.spectra = await requestJson("spectra").catch(() => this.spectra);
    this.drawChart();
    this.load();
  }

  async loadPixel() {
    if (!this.pixel || !this.spectra) return;
    this.details = await requestJson(withQuery("pixel", this.pixel)).catch(() => ({}));
    this.drawReadout();
    this.drawChart();
  }

  drawReadout() {
    const parts = [];
    if (this.pixel) {
      const { scene, row, col } = this.pixel;
      const { label, preview, confidence, isNovel, model, spectrum } = this.details;
      const add = (title, item, ...rest) => item && parts.push([title, nameTag(item), ...rest]);
      parts.push([`row ${row}, column ${col}`]);
      if (label !== undefined && !spectrum) parts.push(["no data"]);
      add("Label ", this.app.classOf(label));
      const percent = ` ${Math.round(100 * confidence)}%`;
      add("Preview ", this.app.classOf(preview), percent, isNovel ? ", novel" : "");
      add("Model ", model);
      const grid = this.app.project.scenes[scene];
      if (grid.transform) parts.push([coordinatesText(grid, row, col)]);
    }
    byId("readout").replaceChildren(...parts.map((part) => element("span", {}, ...part)));
  }

  /** Draws each class's median, the current class's spread, and the pixel's spectrum in black. */
  drawChart() {
    const { spectra, details } = this;
    const own = details.spectrum ?? [];
    const container = byId("spectrum");
    const values = [
      ...(spectra?.classes.flatMap((item) => [...item.low, ...item.high]) ?? []),
      ...own,
    ];
    if (!values.length) {
      container.replaceChildren(element("p", { class: "note" }, "Point at a pixel."));
      return;
    }
    const title = spectra.calibrated ? "Reflectance" : "Value";
    const limits = limitsOf(values, 0.04);
    const axes = new BandAxes(
      container.clientWidth,
      container.clientHeight,
      spectra,
      limits,
      title,
    );
    for (const item of spectra.classes) {
      const isCurrent = item.id === this.app.classes.current;
      if (isCurrent) axes.addSpread(item.color, item.low, item.high, 0.25);
      axes.addCurve(item.color, item.median, isCurrent ? 2.2 : 1.4, 1);
    }
    if (own.length) axes.addCurve([0, 0, 0], own, 1.4, 1).id = "pixel-spectrum";
    container.replaceChildren(axes.svg);
  }
}
