// Which items of an exported page a view lists. viewer/entries.py decides that for a served page.

import { find, fold, textsIn } from "viewer/search.js";
import { condition } from "viewer/where.js";

const MAX_EVENTS = 1000;

/**
 * Gives what makes an item into an entry of the view, or into nothing.
 * @param {View} view @param {Vocabulary} vocabulary @returns {(item: Item) => Entry | undefined}
 */
export function matcher(view, vocabulary) {
  const { filter, mode } = view;
  const conditions = filter.where.map((expression) => condition(expression, vocabulary));
  return ({ turn, event, searchable, chunks = [] }) => {
    const entry = turn?.entry ?? event;
    if (!entry || !isWithin(entry, filter)) return;
    const passes = searchable
      ? isWanted(entry, filter) && conditions.every((holds) => holds(searchable.fields))
      : isListed(entry, view);
    const match = passes && filter.search ? search(entry, searchable, view) : undefined;
    if (!passes || (filter.search && !match)) return;
    if (mode === "conversation") return { ...entry, match, events: [], more_events: 0 };
    let { events = [] } = entry;
    if (mode === "unmerged" && chunks.length) {
      events = [...events.filter((raw) => !raw.chunks), ...chunks].sort((a, b) => a.seq - b.seq);
    }
    const more_events = Math.max(events.length - MAX_EVENTS, 0);
    return { ...entry, match, more_events, events: events.toSpliced(MAX_EVENTS - 1, more_events) };
  };
}

/** @param {Entry} entry @param {Filter} filter */
function isWithin({ at = 0, agent = "", card, note }, filter) {
  const end = at + (card?.duration_ms ?? 0);
  if (end < Date.parse(filter.since) || at > Date.parse(filter.until)) return false;
  const chosen = filter.agent || String(filter.epoch || "");
  if (!chosen || `${agent}:`.startsWith(`${chosen}:`)) return true;
  const shared = note !== undefined && ["bookmark", "gap", "connection"].includes(note.kind);
  return shared && (!agent || chosen.startsWith(`${agent}:`));
}

/** For a turn. @param {Entry} entry @param {Filter} filter */
function isWanted({ card, character = "" }, { status, finding, tag, ...filter }) {
  if (!card) return false;
  const tags = Object.entries(card.tags).map((pair) => pair.map(fold));
  /** @param {string} written */
  const hasTag = (written) => {
    const [key, ...rest] = fold(written).split("=");
    const [, value = ""] = tags.find(([name]) => name === key.trim()) ?? [];
    return rest.length ? value === rest.join("=").trim() : value !== "";
  };
  return (
    (!status || status === card.status || (status === "failed" && card.failed)) &&
    (!finding || card.findings.some(({ kind }) => ["any", kind].includes(finding))) &&
    (!filter.character || nameKey(filter.character) === nameKey(character)) &&
    tag.every(hasTag)
  );
}

/** As in analysis/characters.py. @param {string} name */
function nameKey(name) {
  return fold(name)
    .trim()
    .replace(/ \(shared\)$/, "");
}

/** For an event outside turns. @param {Entry} entry @param {View} view */
function isListed({ note }, { filter, mode }) {
  if (filter.status || filter.finding || filter.where.length) return false;
  if (filter.character || filter.tag.length) return note?.kind === "gap";
  return mode !== "conversation" || (note && (note.kind !== "agent" || filter.agent !== ""));
}

/** @param {Entry} entry @param {Searchable | undefined} turn @param {View} view */
function search({ card, note, events = [] }, turn, { filter: { search: query, prompts }, mode }) {
  if (card?.id === query) return { where: "turn", excerpt: query };
  if (turn) return find(prompts ? [...turn.texts, ...turn.prompt_texts] : turn.texts, query);
  if (mode === "conversation") return note && find([[note.kind, note.text]], query);
  return find(
    events.flatMap(({ type, payload }) => textsIn(JSON.parse(payload), type)),
    query,
  );
}
