// What the page knows of the open session, kept up to date.

import { address } from "./route.js";
import { source } from "./source.js";

export const SOURCES = ["system", "tools", "user", "injected", "model", "tool"];

export class Recording {
  rows = new Map(); // by seq, in the order of arrival
  threads = new Map();
  inFlight = new Set();
  findings = [];
  notes = []; // what the findings cannot cover
  breaks = new Map();
  tab = "dialogue"; // kept when the reader moves to another call
  kinds = new Set(); // the dialogue's filter

  constructor(folder) {
    this.folder = folder;
    this.read = source.open(folder);
  }

  /** Resolves to the numbers of the calls that changed, or null if nothing did. */
  async update() {
    const index = await this.read.index(this.index?.version);
    if (!index) return null;
    if (index.whole) this.rows.clear();
    for (const row of index.rows) this.rows.set(row.seq, row);
    this.threads = new Map(index.threads.map((thread) => [thread.id, thread]));
    this.inFlight = new Set(index.inFlight);
    this.index = index;
    return new Set(index.rows.map((row) => row.seq));
  }

  async updateFindings() {
    const { findings, breaks, notes } = await this.read.findings();
    Object.assign(this, { findings, notes });
    this.breaks = new Map(breaks.map((found) => [found.seq, found]));
  }

  link(seq, place = {}) {
    return address({ folder: this.folder, seq, tab: this.tab, ...place });
  }

  turnOf(call) {
    return [...this.rows.values()].filter((row) => (call.thread ? row.thread === call.thread && row.turn === call.turn : row.seq === call.seq));
  }

  state(row) {
    return this.inFlight.has(row.seq) ? "in-flight" : row.damage ? "damaged" : row.outcome;
  }
}
