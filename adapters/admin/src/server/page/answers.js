// The answers that a view is drawn from, kept up to date.
// Queries read the log and the server runs few at once. So one is asked at a time, only when the log has moved,
// and after a rest in proportion to how long it took.

import { ask } from "./api.js";

const REST_PER_WORK = 4;
const REST_AFTER_ERROR_MS = 2000;
// It doubles for a query that has outlasted it, since one about a long history may need that.
const FIRST_PATIENCE_MS = 10_000;
const STALE_AFTER_MS = 8000;

const identity = ({ path, parameters }) => JSON.stringify([path, parameters]);

export class Answers {
  #held = new Map();
  #abort = new AbortController();
  #isAsking = false;

  // `wanted()` gives `{name: {path, parameters, isFixed}}`, and `version()` tells states of the log apart.
  constructor({ wanted, version, changed }) {
    Object.assign(this, { wanted, version, changed });
  }

  // `{data, error}`. Until a changed query is answered, they are those of the one before.
  get(name) {
    return this.#held.get(name) ?? {};
  }

  // It outlasts errors, so a query that is built from it does not swing back and forth.
  lastData(name) {
    return this.get(name).lastData;
  }

  get isBehind() {
    return Object.entries(this.wanted()).some(([name, query]) => this.get(name).identity !== identity(query));
  }

  // Whether something is shown that the log has long moved on from.
  get isStale() {
    return Object.entries(this.wanted()).some(([name, { isFixed }]) => {
      const { error, outdatedSince = Infinity } = this.get(name);
      return error?.mayPass || (!isFixed && performance.now() - outdatedSince > STALE_AFTER_MS);
    });
  }

  get notices() {
    return [...new Set([...this.#held.values()].flatMap(({ data }) => data?.notices ?? []))];
  }

  close() {
    this.#abort.abort();
  }

  async refresh() {
    for (const held of this.#held.values()) if (held.version !== this.version()) held.outdatedSince ??= performance.now();
    if (this.#isAsking) return;
    this.#isAsking = true;
    try {
      const asked = new Set();
      for (let next; !this.#abort.signal.aborted && (next = this.#next(asked));) {
        asked.add(next[0]);
        await this.#ask(...next);
      }
    } finally {
      this.#isAsking = false;
    }
  }

  #next(asked) {
    const wanted = Object.entries(this.wanted());
    const isOutdated = ([name, query]) => {
      const { error, version, restsUntil } = this.get(name);
      const hasMoved = version !== this.version() && (!query.isFixed || error);
      return !asked.has(name) && performance.now() >= restsUntil && (hasMoved || error?.mayPass);
    };
    return wanted.find(([name, query]) => this.get(name).identity !== identity(query)) ?? wanted.find(isOutdated);
  }

  async #ask(name, query) {
    const [began, before] = [performance.now(), this.get(name)];
    const held = { identity: identity(query), version: this.version(), patience: before.patience ?? FIRST_PATIENCE_MS };
    try {
      held.data = await ask(query.path, query.parameters, held.patience, this.#abort.signal);
    } catch (error) {
      held.error = error;
      if (error.mayPass && before.identity === held.identity) held.data = before.data;
    }
    held.lastData = held.data ?? before.lastData;
    const ended = performance.now();
    if (ended - began > held.patience / 2) held.patience *= 2;
    held.restsUntil = ended + (held.error?.mayPass ? REST_AFTER_ERROR_MS : REST_PER_WORK * (ended - began));
    this.#held.set(name, held);
    this.changed();
  }
}
