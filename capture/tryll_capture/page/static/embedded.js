// The data inside an exported page, answering the queries that a server would.

import { find } from "viewer/search.js";

const PAGE = 40;
const SLICE_MS = 50;
const MAX_EVENTS = 1000;

/** @typedef {Item & {entry: Entry}} Stored */

/** @implements {Source} */
export class Embedded {
  /** @param {Item[]} items */
  constructor(items) {
    this.overview = items.at(-1)?.overview;
    this.items = /** @type {Stored[]} */ (items.filter((item) => item.entry));
    this.items.sort((a, b) => a.entry.seq - b.entry.seq);
  }

  /** @type {Source["news"]} */
  async news({ stamp }) {
    if (!this.overview) throw new Error("this page has been cut short; export it again");
    return stamp ? { stamp } : { stamp: "exported", overview: this.overview };
  }

  /** @type {Source["page"]} */
  async page({ filter, before, after }) {
    const last_seq = this.items.at(-1)?.entry.seq ?? 0;
    const deadline = performance.now() + SLICE_MS;
    const beyond =
      after === undefined
        ? this.items.filter(({ entry }) => !before || entry.seq < before).reverse()
        : this.items.filter(({ entry }) => entry.seq > after);
    const entries = [];
    for (const item of beyond) {
      const entry = shown(item, filter);
      if (entry) entries.push(entry);
      if (item !== beyond.at(-1) && (entries.length === PAGE || performance.now() > deadline)) {
        return { entries, reached: item.entry.seq, done: false, last_seq };
      }
    }
    return { entries, reached: after === undefined ? 0 : last_seq, done: true, last_seq };
  }

  /** @type {Source["turn"]} */
  async turn({ id }) {
    const { entry, turn, previous = "" } = this.items.find((item) => item.turn?.id === id) ?? {};
    if (!entry || !turn) throw new Error(`turn ${id} is not in this page`);
    return { entry, turn, previous };
  }

  /** @type {Source["plot"]} */
  async plot({ filter }) {
    const points = this.items.flatMap(({ entry, turn }) =>
      turn?.complete && entry.card && isWithin(entry, filter)
        ? [{ ...entry.card, at: turn.started_at }]
        : [],
    );
    return { points, turns: points.length, partial: false };
  }
}

/** @param {Stored} item @param {WholeFilter} filter @returns {Entry | undefined} */
function shown({ entry, chunks = [] }, filter) {
  const { card, note } = entry;
  if (!isWithin(entry, filter) || (filter.status && card?.status !== filter.status)) return;
  if (
    filter.finding &&
    !card?.findings.some(({ kind }) => ["any", kind].includes(filter.finding))
  ) {
    return;
  }
  const match = filter.text ? find(entry, filter) : undefined;
  if (filter.text && !match) return;
  if (filter.mode === "conversation" && note?.kind === "agent" && !filter.agent.includes(":"))
    return;
  if (filter.mode === "conversation" && (card || note)) return { ...entry, match, events: [] };
  if (filter.mode === "conversation" && !match) return;
  let events = entry.events ?? [];
  if (filter.mode === "unmerged" && chunks.length) {
    events = [...events.filter((event) => !event.chunks), ...chunks].sort((a, b) => a.seq - b.seq);
  }
  const more_events = Math.max(events.length - MAX_EVENTS, 0);
  return { ...entry, match, more_events, events: events.toSpliced(MAX_EVENTS - 1, more_events) };
}

/** @param {Entry} entry @param {WholeFilter} filter */
function isWithin({ at = 0, agent = "", note }, filter) {
  if (at < filter.since || (filter.until && at > filter.until)) return false;
  if (!filter.agent || `${agent}:`.startsWith(`${filter.agent}:`)) return true;
  const shared = note !== undefined && ["bookmark", "gap", "connection"].includes(note.kind);
  return shared && (!agent || filter.agent.startsWith(`${agent}:`));
}
