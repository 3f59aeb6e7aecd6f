// The list of classes: choosing, adding, naming, colouring and deleting them.

class ClassList {
  constructor(app) {
    this.app = app;
    this.list = byId("classes");
    this.current = null; // the id of the class that the tools paint
    this.renaming = null; // the id of the class whose name is being typed
    this.shownKey = null;
    byId("add-class").addEventListener("click", () => this.add());
  }

  get items() {
    return this.app.state.classes;
  }

  select(id) {
    this.current = id;
    if (["eraser", "pan"].includes(this.app.tools.name)) this.app.tools.select("brush");
    this.render();
    this.list.querySelector('[aria-pressed="true"]').scrollIntoView({ block: "nearest" });
    this.app.inspector.drawChart();
  }

  selectAt(index) {
    if (this.items[index]) this.select(this.items[index].id);
  }

  add() {
    this.app.send({ kind: "add-class" }, () => {
      this.selectAt(this.items.length - 1);
      this.startRenaming(this.current);
    });
  }

  /** Redraws the list if it has changed, but never while a name is being typed. */
  render() {
    if (!this.app.classOf(this.current)) this.current = this.items[0].id;
    byId("first-step").hidden = this.items.filter((item) => item.pixels).length >= 2;
    const key = JSON.stringify([this.items, this.current]);
    if (key === this.shownKey || this.renaming !== null) return;
    this.shownKey = key;
    const focused = this.list.contains(document.activeElement) && document.activeElement.id;
    this.list.replaceChildren(...this.items.map((item, index) => this.row(item, index)));
    if (focused) byId(focused)?.focus();
  }

  row(item, index) {
    const { id, name } = item;
    const control = (tag, action, attributes, ...children) =>
      element(tag, { id: `${action}-${id}`, class: action, ...attributes }, ...children);
    const describe = (text) => ({ title: text, "aria-label": `${text}: ${name}` });
    const hex = item.color.map((part) => part.toString(16).padStart(2, "0")).join("");
    const color = control("input", "color", { type: "color", ...describe("Colour") });
    const select = control("button", "select", { "aria-pressed": id === this.current }, name);
    const rename = control("button", "rename", describe("Rename (F2)"), "✎");
    const remove = control("button", "delete", describe("Delete with its labels"), "✕");
    color.value = `#${hex}`;
    color.addEventListener("change", () => {
      const parts = [1, 3, 5].map((at) => parseInt(color.value.slice(at, at + 2), 16));
      this.app.send({ kind: "recolour", class_id: id, color: parts });
    });
    select.addEventListener("click", (event) => {
      if (event.detail === 2) this.startRenaming(id);
      else this.select(id);
    });
    rename.addEventListener("click", () => this.startRenaming(id));
    remove.addEventListener("click", () => {
      const tell = () => this.app.notify(`Deleted ${name}. Undo brings it back.`);
      this.app.send({ kind: "delete-class", class_id: id }, tell);
    });
    const note = id === this.app.state.background ? "background · " : "";
    const pixels = note + item.pixels.toLocaleString("en");
    const count = element("span", { class: "note", title: "Labelled pixels" }, pixels);
    const key = element("kbd", {}, index < 9 ? String(index + 1) : "");
    return element("div", { class: "class" }, key, color, select, count, rename, remove);
  }

  /** Turns a name into a text field. Enter or leaving it keeps the new name, and Escape the old. */
  startRenaming(id) {
    const button = byId(`select-${id}`);
    if (!button) return;
    const { name } = this.app.classOf(id);
    const input = element("input", { type: "text", maxlength: 200, "aria-label": "Class name" });
    this.renaming = id;
    input.value = name;
    button.replaceWith(input);
    input.focus();
    input.select();
    input.addEventListener("keydown", (event) => {
      if (event.key === "Escape") input.value = name;
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.stopPropagation();
      this.app.viewer.canvas.focus();
    });
    input.addEventListener("blur", () => {
      if (!document.hasFocus() && document.activeElement === input) return; // another window
      this.renaming = null;
      input.replaceWith(button);
      if (input.value.trim() && input.value !== name) this.rename(id, input.value);
    });
  }

  rename(id, name) {
    const before = new Map(this.items.map((item) => [item.id, item.pixels]));
    const wasCurrent = id === this.current;
    this.app.send({ kind: "rename", class_id: id, name }, () => {
      if (this.app.classOf(id)) return;
      this.app.notify(`Merged into ${name}. Undo separates them again.`);
      const grown = this.items.find((item) => item.pixels > before.get(item.id));
      if (wasCurrent && grown) this.select(grown.id);
    });
  }
}
