// Talks to the server. An edit stays in the browser's storage until the server has saved it, so it
// survives a reload, a full disk and a killed server.

const POLL_INTERVAL = 700; // ms; this is how a second tab and a run's progress come in

/** An answer other than success. `status` is 0 if the server did not answer at all. */
class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Fetches a path below the page's address, which holds the token. A body makes it a POST. */
async function request(path, body) {
  const headers = { "content-type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  const response = await fetch(path, options).catch(() => {
    throw new RequestError("The server does not answer.", 0);
  });
  if (response.ok) return response;
  const isJson = response.headers.get("content-type") === "application/json";
  const message = isJson ? (await response.json()).error : await response.text();
  throw new RequestError(message, response.status);
}

async function requestJson(path, body) {
  return (await request(path, body)).json();
}

function withQuery(path, query) {
  return `${path}?${new URLSearchParams(query)}`;
}

/** Wraps an async function so that calls never overlap. Of the waiting ones, only the last runs. */
function latestOnly(task) {
  let waiting = null;
  let isRunning = false;
  return async (...args) => {
    waiting = args;
    if (isRunning) return;
    isRunning = true;
    try {
      while (waiting) {
        const current = waiting;
        waiting = null;
        await task(...current);
      }
    } finally {
      isRunning = false;
    }
  };
}

class Connection {
  /** `app` gets each new state, changes of the connection's status, and notices for the user. */
  constructor(key, app) {
    this.prefix = `elnas-label:${key}:`;
    this.app = app;
    this.status = "online"; // or "offline", or "replaced" once another server has the port
    this.outbox = []; // the edits that are not known to be saved, oldest first
    this.count = 0;
    this.flush = latestOnly(() => this.sendOutbox());
    addEventListener("beforeunload", (event) => {
      if (this.outbox.length && this.status !== "replaced") event.preventDefault();
    });
  }

  /** Takes over the edits that an earlier page left unsaved, and starts polling. */
  start() {
    const keys = this.withStorage((storage) => Object.keys(storage)) ?? [];
    for (const key of keys.filter((name) => name.startsWith(this.prefix)).sort()) {
      const edit = JSON.parse(localStorage.getItem(key));
      this.outbox.push({ id: key.slice(this.prefix.length), edit, revision: null });
    }
    if (this.outbox.length) this.app.notify(`Recovered ${plural(this.outbox.length, "change")}.`);
    this.flush();
    this.poll();
  }

  /**
   * Queues an edit, and returns its entry. The entry's `revision` is set once the server has
   * applied or refused it. `onApplied` gets the change's title, or null if nothing changed.
   */
  send(edit, onApplied) {
    if (this.status === "replaced") return null;
    const order = `${Date.now()}-${String(this.count++).padStart(6, "0")}`;
    const id = `${order}-${Math.random().toString(36).slice(2)}`;
    const entry = { id, edit, onApplied, revision: null };
    this.withStorage((storage) => storage.setItem(this.prefix + id, JSON.stringify(edit)));
    this.outbox.push(entry);
    this.app.showStatus();
    this.flush();
    return entry;
  }

  async sendOutbox() {
    for (const entry of this.outbox.filter((item) => item.revision === null)) {
      let answer;
      try {
        answer = await requestJson("edit", { id: entry.id, edit: entry.edit });
      } catch (error) {
        if (!error.status || error.status === 403) return this.fail(error);
        entry.revision = -1;
        this.forget((item) => item === entry);
        this.app.notify(error.message);
        this.app.viewer.requestDraw();
        continue;
      }
      entry.revision = answer.state.revision;
      this.receive(answer.state);
      entry.onApplied?.(answer.change);
    }
  }

  async poll() {
    const state = await requestJson("state").catch((error) => this.fail(error));
    if (state) {
      this.receive(state);
      this.flush();
    }
    if (this.status !== "replaced") setTimeout(() => this.poll(), POLL_INTERVAL);
  }

  receive(state) {
    this.status = "online";
    if (state.revision < this.app.state.revision) return; // overtaken by a later answer
    this.app.setState(state);
    const isApplied = (entry) => entry.revision !== null && entry.revision <= state.revision;
    this.forget((entry) => !state.saveError && isApplied(entry));
  }

  fail(error) {
    this.status = error.status === 403 ? "replaced" : "offline";
    this.app.showStatus();
  }

  forget(isDone) {
    for (const entry of this.outbox.filter(isDone)) {
      this.withStorage((storage) => storage.removeItem(this.prefix + entry.id));
    }
    this.outbox = this.outbox.filter((entry) => !isDone(entry));
    this.app.showStatus();
  }

  /** Storage can be full or disabled. Edits then last only as long as this tab. */
  withStorage(action) {
    try {
      return action(localStorage);
    } catch {
      this.hasStorageFailed = true;
    }
  }

  /** Returns why the labels are not saved and what to do about it, or null if all is well. */
  problem() {
    const changes = plural(this.outbox.length, "unsaved change");
    const keeper = this.hasStorageFailed ? "Only this tab has" : "This browser keeps";
    const kept = this.outbox.length ? ` ${keeper} ${changes}.` : "";
    if (this.status === "replaced") {
      return `elnas label was restarted. Open the new address that it printed.${kept}`;
    }
    if (this.status === "offline") {
      const restart = `start it again with --port ${location.port}, and open its new address`;
      return `The server does not answer. If it has stopped, ${restart}.${kept}`;
    }
    const error = this.app.state.saveError;
    return error && `Not saved: ${error}${kept} Saving resumes as soon as it can.`;
  }
}

function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
