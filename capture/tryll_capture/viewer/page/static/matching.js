// Which items of an exported page a view lists. Python decides that for a served page
// (server/entries.py), and for this one has judged all that does not depend on what the user types.

import { find, fold } from "viewer/search.js";
import { condition } from "viewer/where.js";

const MAX_EVENTS = 1000;

/**
 * Gives what makes an item into an entry of the view, or into nothing.
 * @param {View} view @param {Vocabulary} vocabulary @returns {(item: EmbeddedItem) => FeedEntry | undefined}
 */
export function matcher(view, vocabulary) {
  const { filter, mode } = view;
  const conditions = filter.where.map((expression) => condition(expression, vocabulary));
  return ({ turn, event, searchable, chunks = [] }) => {
    const entry = turn?.entry ?? event;
    if (!entry || !searchable || !isWithin(entry, view)) return;
    const passes = turn
      ? isWanted(entry, searchable, filter) &&
        conditions.every((holds) => holds(searchable.fields ?? {}))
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

/** @param {FeedEntry} entry @param {View} view */
function isWithin({ at = 0, agent = "", recording, card, note }, { filter, ...view }) {
  if (view.recording && view.recording !== recording) return false;
  const end = at + (card?.duration_ms ?? 0);
  if (end < Date.parse(filter.since) || at > Date.parse(filter.until)) return false;
  const chosen = filter.agent || String(filter.epoch || "");
  if (!chosen || `${agent}:`.startsWith(`${chosen}:`)) return true;
  const shared = note !== undefined && ["bookmark", "gap", "connection"].includes(note.kind);
  return shared && (!agent || chosen.startsWith(`${agent}:`));
}

/** For a turn. @param {FeedEntry} entry @param {Searchable} searchable @param {Filter} filter */
function isWanted({ card, character = "" }, { passes = [] }, { status, finding, kind, ...filter }) {
  const chosen = Object.entries({ status, finding, kind }).filter(([, choice]) => choice);
  const tags = Object.entries(card?.tags ?? {}).map((pair) => fold(pair.join("=")));
  return (
    chosen.every((pair) => passes.includes(pair.join(":"))) &&
    [fold(character), ""].includes(fold(filter.character)) &&
    filter.tag.every((tag) => tags.includes(fold(tag)))
  );
}

/** For an event outside turns. @param {FeedEntry} entry @param {View} view */
function isListed({ note }, { filter, mode }) {
  if (filter.status || filter.finding || filter.kind || filter.where.length) return false;
  if (filter.character || filter.tag.length) return note?.kind === "gap";
  return mode !== "conversation" || (note && (note.kind !== "agent" || filter.agent !== ""));
}

/** @param {FeedEntry} entry @param {Searchable} searchable @param {View} view */
function search({ card, note }, { texts, prompt_texts = [] }, { filter, mode }) {
  if (card?.id === filter.search) return { where: "turn", excerpt: card.id };
  if (note && mode === "conversation") return find([[note.kind, note.text]], filter.search);
  return find(filter.prompts ? [...texts, ...prompt_texts] : texts, filter.search);
}
