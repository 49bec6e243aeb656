// The right pane: everything that is known of the selected turn.

import { author, statusTag } from "viewer/cards.js";
import { actions, byId, copy, fill, h } from "viewer/dom.js";
import { dollars, facts, moment } from "viewer/format.js";
import { eventJson, indented, jsonBlock } from "viewer/json.js";
import { linkTo, readPlace } from "viewer/place.js";
import { promptsAndOutput } from "viewer/prompts.js";
import * as sections from "viewer/sections.js";
import { sideCalls, timing } from "viewer/timing.js";
import { reasons } from "viewer/why.js";

/** @import { Inquiry } from "viewer/why.js" */

/**
 * @typedef {object} Scene
 * @property {TurnDetail} detail
 * @property {number} step the one run of a node that is looked at, or -1
 * @property {Step[]} nodes those that are looked at
 * @property {string} words to mark
 * @property {string} diff empty, `previous` or a turn
 * @property {TurnDetail | string} other the turn to compare with, or why there is none
 * @property {string[]} choices turns to suggest
 * @property {Inquiry} [inquiry] if it is about this turn
 * @property {string} upstream the server for experiments, if there is one
 */

const WHY = "Why";
const PROMPT = "Prompt & output";
const RAW = "Raw JSON";
const CALL = "Raw call";
/** @type {[string, (scene: Scene) => Child][]} */
const SECTIONS = [
  [WHY, reasons],
  ["Route", sections.route],
  ["Timing", timing],
  ["Timeline", sideCalls],
  ["Speech", sections.voice],
  ["Parameters", sections.parameters],
  [PROMPT, promptsAndOutput],
  ["Retrieval", sections.retrieval],
  ["Intent", sections.intent],
  ["Tool calls", sections.toolCalls],
  ["Errors", sections.errors],
  ["How it was read", sections.reading],
  [CALL, sections.rawCalls],
  [RAW, rawJson],
];
/** The prompt comes next to the sources that light up in it. */
const WHILE_ASKING = SECTIONS.toSorted(
  ([a], [b]) => [PROMPT, WHY].indexOf(b) - [PROMPT, WHY].indexOf(a),
);
const LOADING = "Loading the other turn…";
const NO_EARLIER =
  "This agent has no earlier prompt here. Name a turn, or choose “compare” on one.";

export class Inspector {
  /** @type {TurnDetail | undefined} */
  detail;
  /** @type {Inquiry | undefined} */
  inquiry;
  /** It ends what is being done for the inquiry. */
  #work = new AbortController();
  #inquiries = 0;
  #redraw;
  #pane = byId("inspector");
  /** What `detail` answers. Empty when the turn has changed since. */
  #asked = { id: "", diff: "" };
  #problem = "";
  /** The turn that `diff` names, or why there is none. @type {{diff: string, turn: TurnDetail | string}} */
  #other = { diff: "", turn: "" };
  #step = -1;
  #closed = new Set([CALL, RAW]);
  /** @type {unknown[]} */
  #drawn = [];

  /** @param {() => void} redraw */
  constructor(redraw) {
    this.#redraw = redraw;
    actions.step = (index) => {
      this.#step = this.#step === Number(index) ? -1 : Number(index);
      redraw();
    };
    actions.section = (name) => {
      if (!this.#closed.delete(name)) this.#closed.add(name);
      redraw();
    };
    actions.copyJson = () => this.detail && copy(indented(turnJson(this.detail)));
    actions.copyLink = () => {
      const link = linkTo({ ...readPlace(), turn: this.detail?.turn.id });
      copy(new URL(link, location.href).href);
    };
  }

  /** Fetch what is not yet here. @param {Source} source @param {string} id @param {string} diff */
  async load(source, id, diff) {
    const last = this.#asked;
    if (!id) return this.forget();
    if (id === last.id && diff === last.diff) return;
    const detail = await orWhyNot(source.turn({ id }));
    const against = typeof detail === "string" ? "" : diff === "previous" ? detail.previous : diff;
    const other = against ? await orWhyNot(source.turn({ id: against })) : NO_EARLIER;
    if (last !== this.#asked) return; // it was forgotten meanwhile
    if (id !== this.detail?.turn.id) this.#step = -1;
    [this.detail, this.#problem] = typeof detail === "string" ? [undefined, detail] : [detail, ""];
    this.#other = { diff, turn: other };
    this.#asked = { id, diff };
  }

  /** Begin a new inquiry. @param {string} id */
  inquire(id) {
    this.#dropInquiry();
    this.inquiry = { id };
    this.#closed.delete(WHY);
    this.#redraw();
    return this.updater();
  }

  /** What adds to the present inquiry, and does nothing once another has taken its place. */
  updater() {
    const number = this.#inquiries;
    return (/** @type {Partial<Inquiry>} */ news) => {
      if (number !== this.#inquiries || !this.inquiry) return;
      this.inquiry = { ...this.inquiry, ...news };
      this.#redraw();
    };
  }

  beginWork() {
    this.stopWork();
    this.#work = new AbortController();
    return this.#work.signal;
  }

  stopWork() {
    this.#work.abort();
  }

  #dropInquiry() {
    this.stopWork();
    this.#inquiries += 1;
    this.inquiry = undefined;
  }

  /** @param {News} news */
  hear({ gone = [], changed = [] }) {
    const seq = this.detail?.entry.seq;
    const touched = !seq || gone.includes(seq) || changed.some((entry) => entry.seq === seq);
    if (touched) this.#asked = { id: "", diff: "" };
  }

  forget() {
    this.#dropInquiry();
    this.detail = undefined;
    this.#other = { diff: "", turn: "" };
    this.#problem = "";
    this.#asked = { id: "", diff: "" };
  }

  /** @param {{words: string, diff: string, choices: string[], character?: string, live: boolean, editable: boolean, upstream: string}} given */
  draw({ words, diff, choices, character, live, editable, upstream }) {
    const { detail } = this;
    const step = this.#step;
    const other = this.#other.diff === diff ? this.#other.turn : LOADING;
    const inquiry = this.inquiry?.id === detail?.turn.id ? this.inquiry : undefined;
    const state = [
      inquiry,
      upstream,
      detail,
      other,
      this.#problem,
      step,
      [...this.#closed].join(),
      words,
      diff,
      character,
      live,
      editable,
    ];
    if (state.every((part, index) => part === this.#drawn[index])) return;
    this.#drawn = state;
    if (!detail?.entry.card)
      return fill(this.#pane, h("p.vacant", {}, this.#problem || "No turn is selected."));
    const { turn, entry } = detail;
    const nodes = turn.nodes.filter((_, index) => step < 0 || index === step);
    const scene = { detail, step, nodes, words, diff, other, choices, inquiry, upstream };
    fill(
      this.#pane,
      h(
        "header",
        {},
        h(
          "h2",
          {},
          author(detail.entry.card, character ?? entry.character ?? ""),
          h("span.id", {}, turn.id),
        ),
        statusTag(detail.entry.card, live),
        h(
          "span.actions",
          {},
          turn.nodes.some(({ prompt }) => prompt.length) &&
            h(
              "button.quiet",
              { act: "why", title: "Select words of the answer to ask about just those" },
              "Sources",
            ),
          editable && h("button.quiet", { act: "score" }, "Score"),
          h("button.quiet", { act: "copyLink" }, "Copy link"),
        ),
        h("small", {}, about(turn, detail.entry.card)),
      ),
      remarks(turn),
      h(
        "ul.findings",
        {},
        detail.entry.card.findings.map(({ title, text }) =>
          h("li", {}, h("span.badge", {}, title), " ", text),
        ),
      ),
      advice(detail, live),
      h(
        "div",
        {},
        detail.advice.map((text) => h("p.advice", {}, text)),
      ),
      (inquiry ? WHILE_ASKING : SECTIONS).map(([name, body]) => this.#section(name, body, scene)),
    );
  }

  /** @param {string} name @param {(scene: Scene) => Child} body @param {Scene} scene */
  #section(name, body, scene) {
    const open = !this.#closed.has(name);
    const isCostly = name === RAW || (name === CALL && scene.detail.calls.length > 0);
    const content = (open || !isCostly) && body(scene);
    const empty = !isCostly && ![content].flat().some(Boolean);
    const toggle = h("button", { act: "section", arg: name, "aria-expanded": String(open) }, name);
    return h(
      "section",
      { "aria-label": name, hidden: empty },
      h("h3", {}, toggle),
      open && content,
    );
  }
}

/** @param {Turn} turn @param {Card} card */
function about({ started_at, model, translated_from, upstream }, { cost_usd }) {
  const cost = cost_usd === null ? translated_from && "cost unknown" : dollars(cost_usd);
  return facts(moment(started_at), model, translated_from, upstream, cost);
}

/** What people have said of it. @param {Turn} turn */
function remarks({ tags, score, note }) {
  const chips = Object.entries(tags).map(([key, value]) =>
    h("button.tag", { act: "tag", arg: `${key}=${value}` }, `${key}=${value}`),
  );
  const scored = score !== null && h("p.text", {}, h("b", {}, `Score ${score} `), note);
  return h("div.remarks", {}, chips, scored);
}

/** @param {TurnDetail} detail @param {boolean} live */
function advice({ turn, entry }, live) {
  const hidden = turn.has_diagnostics || entry.card?.findings.some(({ kind }) => kind === "busy");
  const text =
    entry.card?.open && live
      ? "The prompt and the rest of the diagnostics come when the turn ends."
      : !turn.complete
        ? "Diagnostics come with a turn's end, and this turn has none on record."
        : [
            "This turn has no diagnostics, so there is no prompt, retrieval or timing by node. Record with ",
            h("code", {}, "tryll-capture run --diagnostics"),
            ", or turn on ",
            h("code", {}, "enable_diagnostics"),
            " for the agent. Either applies to agents that are created afterwards.",
          ];
  return h("p.advice", { hidden }, !hidden && text);
}

/** @param {Scene} scene */
function rawJson({ detail, words }) {
  const left = detail.entry.more_events;
  return [
    h("button.quiet.copy", { act: "copyJson" }, "Copy"),
    left && h("p.more", {}, `${left} events before the last are left out.`),
    jsonBlock(turnJson(detail), words),
  ];
}

/** @param {TurnDetail} detail */
function turnJson({ entry: { events = [] } }) {
  return `[${events.map(eventJson).join(",")}]`;
}

/** A refusal is an answer, and any other failure is tried again. @param {Promise<TurnDetail>} asking */
function orWhyNot(asking) {
  return asking.catch((/** @type {Error & {status?: number}} */ error) => {
    if ((error.status ?? 400) !== 400) throw error;
    return `${error.message.replace(/^./, (c) => c.toUpperCase()).split(";")[0]}. It may have been evicted or erased.`;
  });
}
