// "Where next": takes the view to the places whose labels would teach the model most.

const SUGGESTION_SCALE = 10; // CSS pixels per scene pixel, unless the user has zoomed in further
const REASONS = {
  novel: "It is unlike every label, and may be a new class.",
  edge: "Two classes meet here. Label each side.",
  uncertain: "The preview is unsure here.",
};

class Suggestions {
  constructor(app) {
    this.app = app;
    this.places = [];
    this.index = 0;
    this.key = null; // the scene and the revision that the places are for
    this.next = latestOnly(() => this.showNext());
    byId("suggest").addEventListener("click", () => this.next());
    this.clear();
  }

  clear() {
    this.app.viewer.outlined = null;
    this.app.viewer.requestDraw();
    setText(byId("suggestion"), "Finds where a label would help most.");
  }

  /** Goes to the next place. If the labels have changed, the places are chosen again first. */
  async showNext() {
    const { viewer, state } = this.app;
    const scene = viewer.panel.scene;
    const key = `${scene}/${state.revision}`;
    const note = byId("suggestion");
    this.index++;
    if (key !== this.key) {
      setText(note, "Searching…");
      try {
        this.places = await requestJson(withQuery("suggestions", { scene }));
      } catch (error) {
        return setText(note, error.message);
      }
      Object.assign(this, { key, index: 0 });
    }
    if (scene !== viewer.panel.scene) return;
    if (!this.places.length)
      return setText(note, "It needs two labelled classes, and room for more.");
    this.index %= this.places.length;
    const place = this.places[this.index];
    const box = { x: place.left, y: place.top, rows: place.rows, cols: place.cols };
    viewer.outlined = { scene, ...place };
    const isInPlainView = viewer.isFitted && viewer.scale >= SUGGESTION_SCALE && !viewer.marker;
    if (isInPlainView) viewer.requestDraw();
    else viewer.frame(box, 0.2, Math.max(viewer.scale, SUGGESTION_SCALE));
    this.app.inspector.show(viewer.marker && viewer.pixelAt(viewer.marker));
    setText(note, `Place ${this.index + 1} of ${this.places.length}. ${REASONS[place.reason]}`);
  }
}
