// The keys, and the dialog that lists them. Panning and zooming are the viewer's own keys.

/** Returns [keys, description, action] for each shortcut. The action gets the key and the event. */
function shortcuts(app) {
  const { tools, classes, display } = app;
  const toolKeys = { B: "brush", P: "polygon", W: "wand", C: "cluster", E: "eraser", H: "pan" };
  const step = (key, down) => (key === down ? -1 : 1);
  return [
    [
      Object.keys(toolKeys),
      "Brush, polygon, wand, cluster, eraser, pan",
      (key) => tools.select(toolKeys[key]),
    ],
    [
      ["[", "]"],
      "Brush size, wand tolerance or number of clusters",
      (key) => tools.adjust(step(key, "[")),
    ],
    [[..."123456789"], "Choose a class", (key) => classes.selectAt(key - 1)],
    [["A"], "Add a class", () => classes.add()],
    [
      ["F2"],
      "Rename the class. The name of another class merges them",
      () => classes.startRenaming(classes.current),
    ],
    [["Ctrl+Z"], "Undo", (_, event) => app.stepHistory(event.shiftKey ? "redo" : "undo")],
    [["Ctrl+Y"], "Redo", () => app.stepHistory("redo")],
    [["←", "↑", "→", "↓"], "Pan and show the marker; with Shift, by one pixel"],
    [
      ["Enter"],
      "Use the tool at the marker, or close the polygon",
      (_, event) => tools.onEnter(event.shiftKey),
    ],
    [["Backspace"], "Remove the polygon's last corner", () => tools.removeCorner()],
    [["Escape"], "Drop the polygon", () => tools.cancel()],
    [["+", "-", "0"], "Zoom in, zoom out, show everything"],
    [["Space"], "Hold to pan with any tool", () => tools.holdSpace(true)],
    [["S"], "Hold to see the scene alone", () => app.peek(true)],
    [
      ["V"],
      "Next image; with Shift, the previous one",
      (_, event) => cycleView(event.shiftKey ? -1 : 1),
    ],
    [[",", "."], "Previous and next band", (key) => stepBand(step(key, ","))],
    [
      ["L"],
      "Next layer; with Shift, the previous one",
      (_, event) => cycleLayer(event.shiftKey ? -1 : 1),
    ],
    [["N"], "Where next", () => app.suggestions.next()],
    [
      ["PageUp", "PageDown"],
      "Previous and next scene",
      (key) => app.stepScene(step(key, "PageUp")),
    ],
    [["Ctrl+Enter"], "Train", () => app.training.start()],
    [["?"], "This list", () => byId("help").showModal()],
  ];

  function cycleView(steps) {
    const view = byId("view");
    view.selectedIndex = (view.selectedIndex + steps + view.length) % view.length;
    display.loadTiles();
  }

  function stepBand(steps) {
    byId("view").value = ONE_BAND;
    byId("band").stepUp(steps);
    display.loadTiles();
  }

  function cycleLayer(steps) {
    const names = Object.keys(CAPTIONS);
    display.setLayer(names.at((names.indexOf(display.layerName) + steps) % names.length));
  }
}

/** Returns a key's name as `shortcuts` lists it. Command counts as Ctrl, and AltGr as nothing. */
function keyName(event) {
  const key = event.key === " " ? "Space" : event.key.replace(/^.$/, (own) => own.toUpperCase());
  return (event.ctrlKey && !event.altKey) || event.metaKey ? `Ctrl+${key}` : key;
}

function bindShortcuts(app) {
  const canvas = app.viewer.canvas;
  const table = shortcuts(app);
  for (const [keys, description] of table) {
    const shown = keys.length === 9 ? ["1–9"] : keys;
    const tags = shown.flatMap((key) => [element("kbd", {}, key), " "]);
    byId("help-keys").append(element("dt", {}, ...tags), element("dd", {}, description));
  }
  byId("help-open").addEventListener("click", () => byId("help").showModal());
  byId("help-close").addEventListener("click", () => byId("help").close());

  addEventListener("keydown", (event) => {
    const key = keyName(event);
    const action = table.find(([keys]) => keys.includes(key))?.[2];
    const isTyping = event.target.matches("[type=text], select") || byId("help").open;
    const isForControl = ["Enter", "Space"].includes(key) && !event.target.matches("canvas, body");
    const isBrowserKey = event.altKey && /^[A-Z]$/.test(key);
    if (!action || isTyping || isForControl || isBrowserKey) return;
    event.preventDefault();
    action(key, event);
  });
  addEventListener("keyup", (event) => {
    if (keyName(event) === "Space") app.tools.holdSpace(false);
    if (keyName(event) === "S") app.peek(false);
  });
  addEventListener("blur", () => {
    app.tools.holdSpace(false);
    app.peek(false);
  });

  // After a control is used by mouse, the keys go back to the scene.
  addEventListener("click", (event) => {
    const keepsFocus = document.activeElement.matches(
      "[type=text], [type=color], select, dialog *",
    );
    if (event.detail && !keepsFocus && getSelection().isCollapsed)
      canvas.focus({ preventScroll: true });
  });
  for (const select of document.querySelectorAll("select")) {
    let isByPointer = false;
    select.addEventListener("pointerdown", () => (isByPointer = true));
    select.addEventListener("keydown", () => (isByPointer = false));
    select.addEventListener("change", () => isByPointer && canvas.focus());
  }
}
