// One entry of the conversation: a turn, a note or a raw event.

import { h, marked } from "viewer/dom.js";
import {
  amount,
  clock,
  dollars,
  duration,
  facts,
  kindWord,
  moment,
  plural,
  statusWord,
} from "viewer/format.js";
import { eventJson, jsonBlock } from "viewer/json.js";
import { linkToTurn } from "viewer/place.js";

/**
 * @typedef {object} Look how an entry is to be drawn
 * @property {string} character
 * @property {boolean} beginsRecording the entry before it is of another recording
 * @property {boolean} byFirstToken the list is sorted by that time
 * @property {string} words to mark
 * @property {boolean} selected
 * @property {boolean} expanded
 * @property {boolean} live a daemon is recording
 * @property {boolean} evictions whether to tell of them
 * @property {number[]} unfolded the events whose JSON is shown
 */

const PREVIEW = 300;
const SHORT = 36;
const HUES = 6;
/** What page/present.py writes where a gap took part of an answer. */
const HOLE = "[… not recorded …]";
const SIGNS = { bookmark: "⚑", gap: "⋯", connection: "⇄", agent: "◇", error: "✕" };
/** @type {Texts} */
const STATUS_SIGNS = { success: "✓", error: "✕", cancelled: "⊘", streaming: "●" };
/** @type {Texts} */
const ARROWS = { out: "→", in: "←" };

/** @param {FeedEntry} entry @param {Look} look */
export function entryElement(entry, look) {
  const { card, note, events = [], evicted_before } = entry;
  const evicted = look.evictions && evicted_before;
  const plain = events.length > 0 && (note?.kind === "agent" || note?.kind === "connection");
  return h(
    "div.entry",
    {},
    look.beginsRecording && entry.recording && noteRow("recording", "▤", entry.recording),
    evicted && noteRow("evicted", "✂", `${plural(evicted, "turn")} evicted here`),
    card && turnCard(entry, card, look),
    note && !plain && noteOf(entry, note, look),
    !card && rawRows(entry, look),
    !card && !note && matchRow(entry, look),
  );
}

/** @param {string} kind @param {string} sign @param {Child} text @param {number} [at] */
export function noteRow(kind, sign, text, at) {
  const time = at !== undefined && h("time", {}, moment(at));
  return h(`div.note.${kind}`, {}, h("span.sign", {}, sign), h("span.text", {}, text), time);
}

/** A colour of its own helps the eye, but the name is always there. @param {string} name */
export function characterName(name) {
  const hue = [...name].reduce((sum, letter) => sum + (letter.codePointAt(0) ?? 0), 0) % HUES;
  return h("bdi.name", { "data-hue": hue, title: name }, name);
}

/** A side call is nobody's line, so it goes by its kind. @param {Card} card @param {string} character */
export function author({ kind }, character) {
  return kind === "dialogue" ? characterName(character) : h("span.kind", {}, kindWord(kind));
}

/** What a character said, with the search's words and any hole marked. @param {string} text @param {string} words */
export function speech(text, words) {
  return text
    .split(HOLE)
    .map((part, i) => [i > 0 && h("span.hole", {}, HOLE), marked(part, words)]);
}

/** @param {Card} card @param {boolean} live */
export function statusTag(card, live) {
  const status = card.open && live ? "streaming" : card.status;
  const word = status === "streaming" ? "running" : statusWord(status);
  return h("span.status", { "data-status": status }, `${STATUS_SIGNS[status] ?? "△"} ${word}`);
}

/** @param {FeedEntry} entry @param {Note} note @param {Look} look */
function noteOf({ at, agent = "" }, note, look) {
  const who = agent.includes(":") && [characterName(look.character), " "];
  const { kind, text, turn } = note;
  const link = turn && [" ", h("a.id", { href: linkToTurn(turn), act: "visit", arg: turn }, turn)];
  return noteRow(kind, SIGNS[kind], [who, marked(text, look.words), link], at);
}

/** @param {FeedEntry} entry @param {Card} card @param {Look} look */
function turnCard(entry, card, look) {
  const streaming = card.open && look.live;
  const raw = look.expanded && Boolean(entry.events?.length);
  return h(
    "article.turn",
    {
      act: "choose",
      arg: card.id,
      "data-turn": card.id,
      "data-side": card.kind !== "dialogue",
      "data-expanded": look.expanded,
      "data-streaming": streaming,
      "aria-current": look.selected && "true",
    },
    heading(entry, card, look),
    raw ? rawRows(entry, look) : look.expanded ? unfolded(card, look) : folded(card, look),
    matchRow(entry, look),
  );
}

/** @param {FeedEntry} entry @param {Card} card @param {Look} look */
function heading({ at = 0 }, card, look) {
  const { id, ttft_ms, tokens_per_s, score } = card;
  const calls = card.lines.filter((line) => line.kind === "call").map((line) => line.name);
  const speed = facts(
    ttft_ms !== null && `first token ${duration(ttft_ms)}`,
    tokens_per_s && `${amount(tokens_per_s)} tokens/s`,
    card.cost_usd !== null && dollars(card.cost_usd),
  );
  const took =
    look.byFirstToken && ttft_ms !== null
      ? `first token ${duration(ttft_ms)}`
      : duration(card.duration_ms);
  const fold = { act: "fold", arg: id, tabindex: -1, "aria-expanded": String(look.expanded) };
  return h(
    "header",
    {},
    h("button.fold", { ...fold, "aria-label": `Turn ${id}` }),
    author(card, look.character),
    h("a.id", { href: linkToTurn(id), act: "choose", arg: id, tabindex: -1 }, id.split("@")[0]),
    h(
      "span.tags",
      {},
      card.status !== "success" && statusTag(card, look.live),
      badges(card.findings),
      card.bookmarks.length > 0 && h("span.tag", { title: card.bookmarks.join("\n") }, "⚑"),
      score !== null && h("span.tag", { title: card.note }, `score ${score}`),
      !look.expanded && [...new Set(calls)].map((name) => h("span.tag", {}, `${name}()`)),
    ),
    h(
      "button.compare",
      { act: "compare", arg: id, tabindex: -1, hidden: look.selected },
      "compare",
    ),
    h("span.took", { title: speed }, !(card.open && look.live) && took),
    h("time", {}, moment(at)),
  );
}

/** One for each kind of finding. @param {Badge[]} findings */
function badges(findings) {
  return [...new Set(findings.map(({ title }) => title))].map((title) => {
    const texts = findings.filter((finding) => finding.title === title).map(({ text }) => text);
    return h("span.badge", { title: texts.join("\n") }, title);
  });
}

/** @param {Card} card @param {Look} look */
function folded({ kind: purpose, input, addresser, lines }, { words }) {
  const last = lines.findLast(({ kind }) => kind === "answer") ?? lines.at(-1);
  const voices = lines.flatMap(({ speaker, text }) => (speaker ? [`${speaker}: ${text}`] : []));
  const { kind = "", text = "" } = last ?? {};
  const isShown = ["answer", "output", "error"].includes(kind);
  const reply = isShown && (voices.join(" ") || text).slice(0, PREVIEW);
  const asked = input === null ? "(not recorded)" : `${addresser && `${addresser}: `}${input}`;
  return h(
    "p.preview",
    {},
    purpose === "dialogue" && h("bdi.input", {}, marked(asked.slice(0, PREVIEW), words)),
    reply && h(`bdi.${kind}`, {}, speech(reply, words)),
  );
}

/** @param {Card} card @param {Look} look */
function unfolded(card, { words, live }) {
  const { kind, input, addresser, spoken, lines, open, note, bookmarks } = card;
  const said = input === null ? h("em", {}, "not recorded") : marked(input, words);
  const waiting = open && live && kind === "dialogue" && lines.at(-1)?.kind !== "answer";
  return h(
    "div.lines",
    {},
    kind === "dialogue" && row("input", addresser || (spoken ? "heard" : "player"), said),
    kind !== "dialogue" && input && row("given", "given", marked(clipped(input), words)),
    lines.map((line) => step(line, words)),
    waiting && row("answer", "", ""),
    note && row("remark", "note", marked(note, words)),
    bookmarks.map((text) => row("remark", "⚑", text)),
  );
}

/** @param {CardLine} line @param {string} words */
function step({ kind, text, name = "", result, problem, speaker }, words) {
  if (kind === "answer")
    return row(kind, speaker ? characterName(speaker) : "reply", speech(text, words));
  if (kind === "output") return row(kind, "output", speech(text, words));
  if (kind === "speech") return row(kind, "voice", text);
  if (kind === "error") return row(kind, "error", marked(text, words));
  if (kind === "pause") return row(kind, "pause", `${name}: ${text}`);
  return row(kind, "tool", [
    h("code", {}, h("b", {}, marked(name, words)), marked(`(${text})`, words)),
    result !== undefined && h("div.result", {}, marked(result, words)),
    problem && h("div.problem", {}, problem),
  ]);
}

/** @param {string} kind @param {Child} who @param {Child} text */
function row(kind, who, text) {
  return h(`div.line.${kind}`, {}, h("span.who", {}, who), h("div.text", { dir: "auto" }, text));
}

/** Where the words were found, unless that is in plain sight. @param {FeedEntry} entry @param {Look} look */
function matchRow({ match, card, note }, { words, expanded }) {
  if (!match || note) return;
  const isSpoken = card && ["input", "answer"].includes(match.where);
  if (isSpoken && (expanded || match.excerpt.length < SHORT)) return;
  const place = match.where.replace(/^diagnostics.*\.diagnostics\./, "");
  const where = h("span.where", { title: match.where }, place);
  return h("p.match", {}, where, h("bdi", {}, marked(match.excerpt, words)));
}

/** @param {FeedEntry} entry @param {Look} look */
function rawRows({ events = [], more_events }, look) {
  const rows = events.map((event) => rawRow(event, look));
  const rest = `${plural(more_events ?? 0, "more event")} here; \`export --no-coalesce\` has them all`;
  if (more_events) rows.splice(-1, 0, h("p.more", {}, rest));
  return rows;
}

/** @param {Raw} event @param {Look} look */
function rawRow(event, { words, unfolded }) {
  const open = unfolded.includes(event.seq);
  return h(
    "div.event",
    { "data-kind": event.kind },
    h(
      "button",
      { act: "event", arg: event.seq, "aria-expanded": String(open) },
      h("span.seq", {}, String(event.seq)),
      h("time", {}, clock(event.at, true)),
      h("span.dir", { title: event.kind }, ARROWS[event.dir] ?? "·"),
      h("b", {}, event.type, event.chunks > 1 && ` ×${event.chunks}`),
      h("bdi.payload", {}, marked(gist(event), words)),
    ),
    open && jsonBlock(eventJson(event), words),
  );
}

/** The start of the payload, past the ids that every event has. @param {Raw} event */
function gist({ payload }) {
  return payload
    .slice(1, -1)
    .slice(0, PREVIEW)
    .replace(/^("(request|agent)_id":\d+,)+/, "");
}

/** @param {string} text */
function clipped(text) {
  return text.length > PREVIEW ? `${text.slice(0, PREVIEW)}…` : text;
}
