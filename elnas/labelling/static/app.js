// Starts the labelling page, and holds the server's state for its parts.

const TOAST_TIME = 5000; // ms

class App {
  constructor(project, state) {
    this.project = project;
    this.state = state;
    this.connection = new Connection(project.key, this);
    this.viewer = new PaintViewer(byId("canvas"), project.scenes, this);
    this.display = new Display(this);
    this.tools = new Tools(this);
    this.classes = new ClassList(this);
    this.inspector = new Inspector(this);
    this.suggestions = new Suggestions(this);
    this.training = new Training(this);
    this.bindViewer();
    this.bindControls();
    bindShortcuts(this);
  }

  async start() {
    this.viewer.resize();
    const remembered = Math.floor(+location.hash.slice(1)) || 1; // so that a reload stays there
    await this.showScene(clamp(remembered, 1, this.project.scenes.length) - 1);
    this.tools.fitBrush();
    this.setState(this.state);
    this.connection.start();
    this.viewer.canvas.focus({ preventScroll: true });
  }

  bindViewer() {
    const viewer = this.viewer;
    const pointAt = (point) => {
      this.tools.hover(point);
      this.inspector.show(point && viewer.pixelAt(point));
    };
    bindPointers(viewer, pointAt, (event) => this.tools.pans(event));
    bindWheel(viewer, pointAt);
    bindKeys(viewer, pointAt);
    viewer.onMove = () => this.display.onMove();
    new ResizeObserver(() => viewer.resize()).observe(viewer.canvas);
  }

  bindControls() {
    const viewer = this.viewer;
    const clicks = {
      "zoom-in": () => viewer.zoomAt(viewer.middle, ZOOM_STEP),
      "zoom-out": () => viewer.zoomAt(viewer.middle, 1 / ZOOM_STEP),
      "zoom-fit": () => viewer.fit(),
      undo: () => this.stepHistory("undo"),
      redo: () => this.stepHistory("redo"),
      "scene-previous": () => this.stepScene(-1),
      "scene-next": () => this.stepScene(1),
    };
    for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
    const isList = this.project.scenes.length > 1;
    const choice = byId("scene-choice");
    choice.append(...this.project.scenes.map((_, value) => element("option", { value })));
    choice.addEventListener("change", () => this.showScene(+choice.value));
    byId("scene-list").hidden = !isList;
    byId("scene-name").hidden = isList;
  }

  async showScene(scene) {
    const { name } = this.project.scenes[scene];
    byId("scene-choice").value = scene;
    byId("scene-name").textContent = name;
    document.title = `${name} · elnas label`;
    if (this.project.scenes.length > 1) history.replaceState(null, "", `#${scene + 1}`);
    this.display.info = null;
    this.tools.cancel();
    this.tools.lastPoint = null;
    this.suggestions.clear();
    this.viewer.showScene(scene);
    try {
      const info = await requestJson(withQuery("scene", { scene }));
      if (scene !== this.viewer.panel.scene) return;
      if (info.hasSlowOverview) {
        this.viewer.zoomAt(this.viewer.middle, 1 / this.viewer.scale);
        this.notify("This is the middle of the scene. Zooming out decodes more of the file.");
      }
      this.display.setScene(info);
      this.display.onMove();
    } catch (error) {
      this.notify(error.message);
    }
  }

  stepScene(steps) {
    const count = this.project.scenes.length;
    if (count > 1) this.showScene((this.viewer.panel.scene + steps + count) % count);
  }

  stepHistory(kind) {
    if (kind === "undo" && this.tools.points.length) return this.tools.removeCorner();
    const verb = kind === "undo" ? "Undid" : "Redid";
    this.send({ kind }, (title) => this.notify(`${verb} the ${title}.`));
  }

  peek(isPeeking) {
    this.viewer.isPeeking = isPeeking;
    this.viewer.requestDraw();
  }

  classOf(id) {
    return this.state.classes.find((item) => item.id === id);
  }

  send(edit, onApplied) {
    const entry = this.connection.send(edit, onApplied);
    if (!entry) this.notify("This page is out of date, and takes no more changes.");
    return entry;
  }

  setState(state) {
    const before = this.state;
    this.state = state;
    this.classes.render();
    this.training.render();
    for (const [kind, keys] of Object.entries({ undo: "Ctrl+Z", redo: "Ctrl+Y" })) {
      byId(kind).disabled = !state[kind];
      byId(kind).title = state[kind] ? `The ${state[kind]} (${keys})` : "";
    }
    state.sceneLabels.forEach((count, scene) => {
      const text = `${this.viewer.shortNames[scene]} · ${plural(count, "label")}`;
      setText(byId("scene-choice").options[scene], text);
    });
    const hasFailed = [this.display.layer, this.display.labels].some(
      (own) => own.error?.status === 0,
    );
    const hasNewModel = state.run.result?.version !== before.run.result?.version;
    if (state.revision !== before.revision || hasNewModel) this.display.loadLayers();
    if (hasFailed) this.display.onMove(); // the server is back
  }

  /** Says whether everything is saved, and if not, why. */
  showStatus() {
    const problem = this.connection.problem();
    const isSaving = this.connection.outbox.length > 0;
    const isUnsaved = problem && (isSaving || this.state.saveError);
    const hasFile = this.state.revision > 0 || this.state.sceneLabels.some(Boolean);
    const saved = `${hasFile ? "✓ Saved in" : "Saves to"} ${this.project.output}`;
    setText(byId("saved"), isUnsaved ? "Not saved" : isSaving ? "Saving…" : saved);
    byId("saved").classList.toggle("unsaved", Boolean(isUnsaved));
    setText(byId("alert"), problem ?? "");
    byId("alert").hidden = !problem;
    this.showBusy();
  }

  showBusy() {
    const isSending = this.connection.outbox.some((entry) => entry.revision === null);
    const isBusy = !this.display.info || this.display.isBusy || isSending;
    if (isBusy) document.body.setAttribute("aria-busy", "true");
    else document.body.removeAttribute("aria-busy");
  }

  notify(text) {
    const toast = byId("toast");
    toast.textContent = text;
    toast.hidden = false;
    clearTimeout(this.toastTimer);
    this.toastTimer = setTimeout(() => (toast.hidden = true), TOAST_TIME);
  }
}

Promise.all([requestJson("project"), requestJson("state")]).then(([project, state]) =>
  new App(project, state).start(),
);
