// The Train button, with the progress and the result of `elnas run`.

class Training {
  constructor(app) {
    this.app = app;
    this.status = null;
    byId("train").addEventListener("click", () => this.start());
    byId("cancel").addEventListener("click", () => this.post("cancel", {}));
    byId("run-folder").textContent = `in ${app.project.runFolder}`;
  }

  /** Waits for strokes that are still on their way, since the run copies the labels. */
  async start() {
    const { connection } = this.app;
    while (connection.status === "online" && connection.outbox.some((e) => e.revision === null)) {
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
    await this.post("train", { scored: byId("scored").checked });
  }

  async post(path, body) {
    try {
      this.app.connection.receive(await requestJson(path, body));
    } catch (error) {
      this.app.notify(error.message);
    }
  }

  render() {
    const { run, revision, classes } = this.app.state;
    const isRunning = run.status === "running";
    const hasEnded = this.status === "running" && !isRunning;
    if (hasEnded && run.status === "finished") {
      this.app.display.setLayer("model");
      this.app.notify("Training has finished. This is the model's map.");
    }
    this.status = run.status;
    byId("train").hidden = byId("scored-control").hidden = isRunning;
    byId("train").disabled = classes.filter((item) => item.pixels).length < 2;
    byId("cancel").hidden = byId("progress").hidden = !isRunning;
    if (run.percent === null) byId("progress").removeAttribute("value");
    else byId("progress").value = run.percent;
    setText(byId("stage"), stageText(run));
    byId("stage").classList.toggle("failed", run.status === "failed");
    byId("log-section").hidden = !run.log.length;
    setText(byId("log"), run.log.join("\n"));
    byId("result").hidden = !run.result || isRunning;
    byId("outdated").hidden = revision === run.result?.revision;
    if (run.result) setText(byId("score"), scoreText(run.result));
    if (hasEnded) byId("model-section").scrollIntoView({ block: "nearest" });
  }
}

function stageText({ status, stage, seconds }) {
  if (status === "failed") return stage;
  if (status === "cancelled") return "Cancelled.";
  if (status !== "running") return "";
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} · ${stage}`;
}

function scoreText({ macroF1, interval, verdict, unscored }) {
  if (macroF1 === null) return `Trained, without a score. ${unscored}`;
  const percent = (share) => (100 * share).toFixed(1);
  const range = interval ? ` (${interval.map(percent).join(" to ")})` : "";
  const caveat = verdict === "leaks" ? "but it leaks" : verdict;
  return `Macro-F1 ${percent(macroF1)}${range} on your labels, ${caveat}.`;
}
