// The inspector's "Prompt & output": what each node was told and wrote, or how that changed.

import { speech } from "viewer/cards.js";
import { diffPrompts } from "viewer/diff.js";
import { h, marked } from "viewer/dom.js";
import { amount, facts, plural } from "viewer/format.js";
import { lit } from "viewer/why.js";

/** @import { MessageDiff, Part } from "viewer/diff.js" */
/** @import { Scene } from "viewer/inspector.js" */

const SIGNS = { same: "", removed: "− ", added: "+ ", changed: "± " };
const TAGS = { removed: "del", added: "ins" };
const LONG_HISTORY = 8;
const RECENT = 4;
/** How many characters of unchanged text stay in sight on each side of a change. */
const CONTEXT = 120;
/** @type {Texts} */
const BLANKS = { "\n": "↵\n", "\r": "␍", "\t": "→\t", " ": "·" };

/** @param {Scene} scene @returns {Child} */
export function promptsAndOutput(scene) {
  const { detail, nodes, words, diff, upstream } = scene;
  const prompted = detail.turn.nodes.some(({ prompt }) => prompt.length);
  const shown = nodes.map((node) => {
    const step = detail.turn.nodes.indexOf(node);
    const body = [...prompt(scene, step), ...output(node, words), ...calls(detail.turn, node)];
    const again =
      upstream &&
      node.prompt.length > 0 &&
      h("button.quiet", { act: "again", arg: step }, "Try again");
    return body.some(Boolean) && [title(node, again), body];
  });
  const comparable = prompted || diff !== "" || (detail.turn.has_diagnostics && detail.previous);
  if (!comparable && !shown.some(Boolean)) return;
  return [comparable && switcher(scene), diff ? changes(scene) : shown];
}

/** @param {Scene} scene */
function switcher({ detail, diff, choices }) {
  const against = diff === "previous" ? detail.previous : diff;
  /** @param {string} arg @param {string} text @param {boolean} on */
  const tab = (arg, text, on) =>
    h("button", { act: "diff", arg, "aria-pressed": String(on) }, text);
  return h(
    "div.switcher",
    {},
    h(
      "div.segments",
      {},
      tab("", "Prompt", !diff),
      tab(diff || "previous", "Changes", diff !== ""),
    ),
    diff && [
      h("label", { for: "against" }, "since"),
      h("input", {
        id: "against",
        list: "choices",
        value: against,
        placeholder: "turn id",
        "data-key": against,
      }),
      h(
        "datalist",
        { id: "choices" },
        choices.map((value) => h("option", { value })),
      ),
      diff !== "previous" && h("button.quiet", { act: "diff", arg: "previous" }, "use previous"),
    ],
  );
}

/** @param {Step} node @param {Child} button */
function title({ name, model, prompt_tokens, cached_tokens, output_tokens }, button) {
  const about = facts(
    model,
    prompt_tokens !== null && `${amount(prompt_tokens)} in`,
    cached_tokens !== null && `${amount(cached_tokens)} cached`,
    output_tokens !== null && `${amount(output_tokens)} out`,
  );
  return h("h4", {}, name, h("small", {}, about), button);
}

/** A long history folds, unless it is being searched. @param {Scene} scene @param {number} step */
function prompt({ detail: { turn }, words, inquiry }, step) {
  const messages = turn.nodes[step].prompt;
  const lights = messages.map(({ content }, index) => lit(inquiry, step, index, content));
  const rows = messages.map(({ role, content }, index) =>
    message(role, lights[index] ?? marked(content, words)),
  );
  if (rows.length <= LONG_HISTORY || words || lights.slice(1, -RECENT).some(Boolean)) return rows;
  const older = rows.splice(1, rows.length - 1 - RECENT);
  return rows.toSpliced(1, 0, folded(plural(older.length, "earlier message"), older, turn.id));
}

/** @param {Step} node @param {string} words */
function output(node, words) {
  const wrote = node.fold?.summary ?? node.text;
  /** @param {string} role @param {string} text */
  const said = (role, text) => text && message(role, speech(text, words), "output");
  return [
    said("reasoning", node.reasoning),
    said(node.fold ? "summary" : "output", wrote),
    node.answer.trim() !== wrote.trim() && said("sent", node.answer),
    said("unparsed", node.parse_failure),
    ...node.replacements.map((swap) => said("replaced", `${swap.matched} → ${swap.replacement}`)),
    ...node.removals.map((cut) => said("filtered", `${cut.matched} (${cut.rule})`)),
    said(
      "details",
      Object.entries(node.output)
        .map((pair) => pair.join(": "))
        .join("\n"),
    ),
  ];
}

/** @param {Turn} turn @param {Step} node */
function calls({ nodes, tool_calls }, node) {
  const made = tool_calls.filter(({ step }) => step !== null && nodes[step] === node);
  return made.map(({ name }) => message("calls", h("code", {}, `${name}()`), "output"));
}

/** @param {Scene} scene */
function changes({ detail, nodes, other: earlier }) {
  if (typeof earlier === "string") return h("p.advice", {}, earlier);
  const [turn, other] = [detail.turn, earlier.turn];
  /** @param {TurnDetail} of @param {Step} node */
  const setup = (of, node) => of.setups[of.turn.nodes.indexOf(node)];
  const unknown = [turn, other].find(({ has_diagnostics }) => !has_diagnostics);
  if (unknown) return h("p.advice", {}, `No prompt is recorded for ${unknown.id}.`);
  // Every node is paired first, so that looking at one of them changes no pair.
  const pairs = pairPrompts(other.nodes, turn.nodes).filter(([, now]) =>
    now ? nodes.includes(now) : nodes.length === turn.nodes.length,
  );
  if (!pairs.length) return h("p.advice", {}, "There is no prompt here to compare.");
  return pairs.map(([old, now]) => {
    const diffs = diffPrompts(old?.prompt ?? [], now?.prompt ?? []);
    const beside = old && now ? diffPrompts(setup(earlier, old), setup(detail, now)) : [];
    diffs.push(...beside.filter(({ change }) => change !== "same"));
    const tally = /** @type {const} */ (["added", "removed", "changed"]).map((change) => {
      const count = diffs.filter((diff) => diff.change === change).length;
      return count && `${count} ${change}`;
    });
    const lacking = `no prompt in ${old ? turn.id : other.id}`;
    const about = facts(...tally, !(old && now) && lacking) || "the same prompt";
    const names = [...new Set([old?.name, now?.name])].filter(Boolean).join(" → ");
    return [h("h4", {}, names, h("small", {}, about)), diffRows(diffs, other.id)];
  });
}

/**
 * By name, as in analysis/diff.py. A lone prompt on each side is a pair if its nodes are of one type.
 * @param {Step[]} old @param {Step[]} now @returns {(Step | undefined)[][]}
 */
function pairPrompts(old, now) {
  const [before, after] = [old, now].map((nodes) => nodes.filter(({ prompt }) => prompt.length));
  if (before.length === 1 && after.length === 1 && before[0].type === after[0].type) {
    return [[before[0], after[0]]];
  }
  const pairs = after.map((node) => {
    const index = before.findIndex(({ name }) => name === node.name);
    return [index < 0 ? undefined : before.splice(index, 1)[0], node];
  });
  return [...pairs, ...before.map((node) => [node, undefined])];
}

/** @param {MessageDiff[]} diffs @param {string} key */
function diffRows(diffs, key) {
  /** @type {MessageDiff[][]} */
  const runs = [];
  for (const diff of diffs) {
    const run = runs.at(-1);
    if (diff.change === "same" && run?.[0].change === "same") run.push(diff);
    else runs.push([diff]);
  }
  return runs.map((run) => {
    const rows = run.map(({ change, role, parts }) => {
      const text = change === "changed" ? edits(parts, key) : parts[0].text;
      return message(SIGNS[change] + role, text, change);
    });
    return run[0].change === "same"
      ? folded(plural(run.length, "unchanged message"), rows, key)
      : rows;
  });
}

/** A changed message, with what is far from any change folded. @param {Part[]} parts @param {string} key */
function edits(parts, key) {
  return parts.map(({ change, text }, index) => {
    if (change !== "same") return h(TAGS[change], {}, visible(text));
    const letters = [...text];
    const start = index === 0 ? 0 : CONTEXT;
    const end = letters.length - (index === parts.length - 1 ? 0 : CONTEXT);
    if (end - start < CONTEXT) return text;
    const [before, middle, after] = [[0, start], [start, end], [end]].map((edges) =>
      letters.slice(...edges).join(""),
    );
    return [before, folded(plural(end - start, "unchanged character"), middle, key), after];
  });
}

/** Line breaks get a sign, and so does a change that would otherwise show as nothing. @param {string} text */
function visible(text) {
  const unseen = /[^\s\p{C}]/u.test(text) ? /[\r\n]/g : /[^]/gu;
  const code = (/** @type {string} */ sign) => sign.codePointAt(0)?.toString(16).toUpperCase();
  return text.replace(unseen, (sign) => BLANKS[sign] ?? `‹U+${code(sign)?.padStart(4, "0")}›`);
}

/** @param {string} summary @param {Child} rows @param {string} key */
function folded(summary, rows, key) {
  return h("details.folded", { "data-key": key }, h("summary", {}, summary), rows);
}

/** @param {string} role @param {Child} text */
function message(role, text, kind = "told") {
  return h(
    `div.message.${kind}`,
    {},
    h("span.who", {}, role),
    h("div.text", { dir: "auto" }, text),
  );
}
