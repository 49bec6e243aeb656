// The data inside an exported page, answering the queries that a server would.

import { matcher } from "viewer/matching.js";
import { fold } from "viewer/search.js";

const PAGE = 40;
const SLICE_MS = 50;
const SLOWEST = 200;

/** @implements {Source} */
export class Embedded {
  /** @param {EmbeddedItem[]} items */
  constructor(items) {
    this.overview = items.at(-1)?.overview;
    this.items = items.filter(seqOf).sort((a, b) => seqOf(a) - seqOf(b));
  }

  /** Nothing changes here, but a sorted list asks for its entries in this way. @type {Source["news"]} */
  async news({ stamp, view, held }) {
    const shown = this.#matcher(view);
    if (stamp) return { stamp };
    const lacking = new Set(held.flatMap(([seq, version]) => (version ? [] : [seq])));
    const wanted = this.items.filter((item) => item.turn && lacking.has(seqOf(item)));
    const changed = wanted.flatMap((item) => shown(item) ?? []);
    return { stamp: "exported", overview: this.overview, changed };
  }

  /** @type {Source["page"]} */
  async page({ view, before, after }) {
    const shown = this.#matcher(view);
    const last_seq = seqOf(this.items.at(-1) ?? {});
    const deadline = performance.now() + SLICE_MS;
    const beyond =
      after === null
        ? this.items.filter((item) => !before || seqOf(item) < before).reverse()
        : this.items.filter((item) => seqOf(item) > after);
    const entries = [];
    for (const item of beyond) {
      const entry = shown(item);
      if (entry) entries.push(entry);
      if (item !== beyond.at(-1) && (entries.length === PAGE || performance.now() > deadline)) {
        const reached = seqOf(item);
        return { entries, reached, done: false, last_seq, behind: reached / last_seq };
      }
    }
    return { entries, reached: after === null ? 0 : last_seq, done: true, last_seq, behind: 0 };
  }

  /** @type {Source["turn"]} */
  async turn({ id }) {
    const found = this.items.find(({ turn }) => turn?.turn.id === id)?.turn;
    if (!found) throw new Error(`turn ${id} is not in this page`);
    return found;
  }

  /** Those that were prepared and share two words with the phrase, or its only one. @type {Source["why"]} */
  async why({ id, phrase }) {
    const { whys = [] } = this.items.find(({ turn }) => turn?.turn.id === id) ?? {};
    const folded = fold(phrase);
    const near = whys.filter(({ words }) => {
      const shared = words.filter((word) => folded.includes(word));
      return !phrase || !words.length || shared.length > 1 || shared[0] === folded;
    });
    const { step = 0, refusal = "" } = near[0]?.why ?? {};
    const trails = new Map(
      near.map(({ why: { clues } }) => [`${clues[0]?.message} ${clues[0]?.span}`, clues]),
    );
    return { phrase, step, refusal, clues: [...trails.values()].flat() };
  }

  /** @type {Source["survey"]} */
  async survey({ view, sort }) {
    const shown = this.#matcher({ ...view, mode: "conversation" });
    const turns = this.items.flatMap((item) => {
      const {
        seq = 0,
        at = 0,
        character = "",
        recording = "",
        card,
      } = (item.turn && shown(item)) ?? {};
      return card
        ? [{ ...card, seq, at, character, recording, complete: item.turn?.turn.complete }]
        : [];
    });
    /** @param {"duration_ms" | "ttft_ms"} key */
    const slowest = (key) =>
      turns
        .filter((turn) => turn[key] !== null)
        .sort((a, b) => (b[key] ?? 0) - (a[key] ?? 0) || b.seq - a.seq)
        .slice(0, SLOWEST)
        .map(({ seq }) => seq);
    const lines = turns.filter(({ kind }) => kind === "dialogue");
    const points = (view.filter.kind ? turns : lines).filter(({ complete }) => complete);
    const costs = turns.flatMap(({ cost_usd }) => cost_usd ?? []);
    const tags = turns.flatMap((turn) => Object.entries(turn.tags).map((t) => JSON.stringify(t)));
    return {
      partial: false,
      turns: turns.length,
      side_calls: counted(turns.map(({ kind }) => kind).filter((kind) => kind !== "dialogue")),
      cost_usd: costs.length ? costs.reduce((sum, usd) => sum + usd) : null,
      priced: costs.length,
      cost_per_hour_usd: null,
      points,
      plotted: points.length,
      slowest: sort ? slowest(sort) : [],
      characters: counted(lines.map(({ character }) => character)),
      tags: counted(tags).map(([tag, count]) => [JSON.parse(tag)[0], JSON.parse(tag)[1], count]),
      recordings: counted(turns.map(({ recording }) => recording).filter(Boolean)),
    };
  }

  /** @param {View} view */
  #matcher(view) {
    if (!this.overview) throw new Error("this page has been cut short; export it again");
    return matcher(view, this.overview.vocabulary);
  }
}

/** @param {EmbeddedItem} item */
function seqOf({ turn, event }) {
  return (turn?.entry ?? event)?.seq ?? 0;
}

/** The commonest first. @param {string[]} keys @returns {[string, number][]} */
function counted(keys) {
  const counts = new Map();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}
