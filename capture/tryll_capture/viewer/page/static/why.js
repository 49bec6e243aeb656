// Why?: the user selects words of an answer, and the inspector shows where they came from.

import { actions, byId, h } from "viewer/dom.js";
import { linkToTurn } from "viewer/place.js";

/** @import { Scene } from "viewer/inspector.js" */
/** @import { Viewer } from "viewer/viewer.js" */

/**
 * @typedef {object} Inquiry the last question, and all that has come of it
 * @property {string} id of the turn
 * @property {Why} [why] not until it is answered
 * @property {Proof} [proof]
 * @property {string} [plan] of the experiment that could be run
 * @property {string} [progress] while that runs
 * @property {string} [problem]
 */

/** Where an answer is shown: in the conversation, and in the inspector. */
const ANSWERS = ".line.answer .text, .line.output .text, .line.call code, #inspector .output .text";
const NOWHERE = "These words are nowhere in the prompt, nor is any wording near them.";
const NOT_PREPARED =
  "No line of the prompt was found to share these words. An exported page looks for two key words together; `tryll-capture why` looks further.";

/** @param {Viewer} viewer */
export function watchSelection(viewer) {
  const button = byId("why");
  document.addEventListener("selectionchange", () => {
    const box = selectedWords(viewer)?.range.getBoundingClientRect();
    button.hidden = !box;
    if (box)
      button.style.cssText = `left: ${Math.min(box.right, innerWidth - 60)}px; top: ${box.bottom + 4}px`;
  });
  button.addEventListener("mousedown", (event) => event.preventDefault()); // it keeps the selection
  actions.why = async () => {
    const { id = viewer.selected, phrase = "" } = selectedWords(viewer) ?? {};
    if (!id) return;
    getSelection()?.removeAllRanges();
    actions.pane("inspector");
    viewer.go({ turn: id, diff: "" });
    const update = viewer.inspector.inquire(id);
    try {
      const why = await viewer.feed.source.why({ id, phrase });
      update({ why });
      byId("inspector").scrollTop = 0;
      if (!why.refusal) await actions.plan?.("");
    } catch (error) {
      update({ problem: /** @type {Error} */ (error).message });
    }
  };
}

/** @param {Viewer} viewer */
function selectedWords(viewer) {
  const selection = getSelection();
  const phrase = selection?.toString().trim();
  if (!selection || !phrase) return;
  const range = selection.getRangeAt(0);
  const { startContainer: start } = range;
  const answer = (start instanceof Element ? start : start.parentElement)?.closest(ANSWERS);
  if (!answer) return;
  const id = answer.closest("[data-turn]")?.getAttribute("data-turn") ?? viewer.selected;
  // A triple click selects up to the start of whatever follows.
  const inside = range.cloneRange();
  if (!answer.contains(range.endContainer)) inside.setEnd(answer, answer.childNodes.length);
  return { id, phrase: inside.toString().trim(), range: inside };
}

/** The inspector's section. @param {Scene} scene @returns {Child} */
export function reasons({ inquiry, upstream }) {
  if (!inquiry) return;
  const { why, proof, problem } = inquiry;
  const refusal = h("p.problem", { role: "status" }, why?.refusal || problem);
  if (!why || why.refusal) return [!why && !problem && h("p", {}, "Looking…"), refusal];
  const isExported = !actions.plan;
  return [
    why.phrase && h("h4", {}, h("q", {}, why.phrase)),
    unproven(why.clues, proof).map((each) => clue(each, "source")),
    !why.clues.length && h("p.text", {}, isExported ? NOT_PREPARED : NOWHERE),
    proof ? verdict(proof) : offer(inquiry, upstream),
    refusal,
  ];
}

/** Without the sources, and their chains, that are now shown as causes. @param {Clue[]} clues @param {Proof} [proof] */
function unproven(clues, proof) {
  const place = (/** @type {Clue} */ { depth, message, span }) => `${depth} ${message} ${span}`;
  const proven = proof?.causes.map(place) ?? [];
  let isProven = false;
  return clues.filter((each) => {
    if (!each.depth) isProven = proven.includes(place(each));
    return !isProven;
  });
}

/** @param {Inquiry} inquiry @param {string} upstream */
function offer({ plan, progress }, upstream) {
  if (progress) return h("p.offer", {}, h("button", { act: "stopCause" }, "Stop"), progress);
  if (plan) return h("p.offer", {}, h("button.primary", { act: "cause" }, "Find the cause"), plan);
  const command = h("code", {}, "tryll-capture view --upstream URL");
  return (
    !upstream &&
    h("p.advice", {}, "A source is not yet a cause. ", command, " finds that by experiment.")
  );
}

/** @param {Proof} proof */
function verdict({ conclusion, causes, notes }) {
  return h(
    "div.proof",
    {},
    causes.map((each) => clue(each, "cause")),
    h("p.text", {}, h("b", {}, conclusion)),
    notes.map((note) => h("p.text.legend", {}, note)),
  );
}

/** @param {Clue} clue @param {"source" | "cause"} kind */
function clue({ text, where, origin, writer, depth }, kind) {
  const title = depth ? "Before that" : kind === "cause" ? "Cause" : "Source";
  const at = writer ? origin.lastIndexOf(writer) : -1;
  const link = h("a", { href: linkToTurn(writer), act: "visit", arg: writer }, writer);
  return h(
    `div.clue.${depth ? "earlier" : kind}`,
    { style: `margin-left: ${Math.min(depth, 6) * 14}px` },
    h("b", {}, title),
    h("small", {}, where),
    h("div.text", { dir: "auto" }, text),
    h("p.who", {}, at < 0 ? origin : [origin.slice(0, at), link, origin.slice(at + writer.length)]),
  );
}

/**
 * A message with its sources and causes lit, or nothing if it has none.
 * @param {Inquiry | undefined} inquiry @param {number} step @param {number} index @param {string} content
 */
export function lit(inquiry, step, index, content) {
  if (inquiry?.why?.step !== step) return;
  const causes = inquiry.proof?.causes ?? [];
  const here = [...causes, ...inquiry.why.clues].filter((c) => !c.depth && c.message === index);
  if (!here.length) return;
  const letters = [...content];
  const parts = [];
  let done = 0;
  for (const each of here.toSorted((a, b) => a.span[0] - b.span[0])) {
    const [start, end] = each.span;
    if (start < done) continue;
    const mark = causes.includes(each) ? "mark.cause" : "mark.source";
    parts.push(
      letters.slice(done, start).join(""),
      h(mark, {}, letters.slice(start, end).join("")),
    );
    done = end;
  }
  return [...parts, letters.slice(done).join("")];
}
