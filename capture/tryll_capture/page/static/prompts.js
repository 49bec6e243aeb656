// The inspector's "Prompt & output": what each node was told and wrote, or how that changed.

import { diffPrompts } from "viewer/diff.js";
import { h, marked } from "viewer/dom.js";
import { amount, facts, plural } from "viewer/format.js";

/** @import { MessageDiff } from "viewer/diff.js" */
/** @import { Scene } from "viewer/inspector.js" */

const SIGNS = { same: "", removed: "− ", added: "+ ", changed: "± " };
const TAGS = { removed: "del", added: "ins" };
const LONG_HISTORY = 8;
const RECENT = 4;

/** @param {Scene} scene @returns {Child} */
export function promptsAndOutput(scene) {
  const { detail, nodes, words, diff } = scene;
  const prompted = nodes.some(({ prompt }) => prompt.length);
  const bodies = nodes.map((node) => [
    prompt(node.prompt, words, `${detail.turn.id} ${words}`),
    [...output(node, words), ...calls(detail.turn, node)],
  ]);
  const shown = nodes.map((node, i) => bodies[i].flat().some(Boolean) && [title(node), bodies[i]]);
  if (!shown.some(Boolean)) return;
  return [prompted && switcher(scene), prompted && diff ? changes(scene) : shown];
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

/** @param {Step} node */
function title({ name, model, prompt_tokens, cached_tokens, output_tokens }) {
  const about = facts(
    model,
    prompt_tokens !== null && `${amount(prompt_tokens)} in`,
    cached_tokens !== null && `${amount(cached_tokens)} cached`,
    output_tokens !== null && `${amount(output_tokens)} out`,
  );
  return h("h4", {}, name, h("small", {}, about));
}

/** A long history folds, unless it is being searched. @param {PromptMessage[]} messages @param {string} words @param {string} key */
function prompt(messages, words, key) {
  const rows = messages.map(({ role, content }) => message(role, marked(content, words)));
  if (rows.length <= LONG_HISTORY || words) return rows;
  const older = rows.splice(1, rows.length - 1 - RECENT);
  return rows.toSpliced(1, 0, folded(plural(older.length, "earlier message"), older, key));
}

/** @param {Step} node @param {string} words */
function output(node, words) {
  const wrote = node.fold?.summary ?? node.text;
  /** @param {string} role @param {string} text */
  const said = (role, text) => text && message(role, marked(text, words), "output");
  return [
    said("reasoning", node.reasoning),
    said(node.fold ? "summary" : "output", wrote),
    node.answer.trim() !== wrote.trim() && said("sent", node.answer),
    said("unparsed", node.parse_failure),
    ...node.replacements.map((swap) => said("replaced", `${swap.matched} → ${swap.replacement}`)),
    ...node.removals.map((cut) => said("filtered", `${cut.matched} (${cut.rule})`)),
    said(
      "result",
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
function changes({ nodes, other }) {
  if (typeof other === "string") return h("p.advice", {}, other);
  const earlier = other.nodes.filter(({ prompt }) => prompt.length);
  if (!earlier.length) return h("p.advice", {}, `No prompt is recorded for ${other.id}.`);
  const prompted = nodes.filter(({ prompt }) => prompt.length);
  const alone = prompted.length === 1 && earlier.length === 1;
  return prompted.map(({ name, prompt }) => {
    const index = alone ? 0 : earlier.findIndex((node) => node.name === name);
    const old = index < 0 ? undefined : earlier.splice(index, 1)[0];
    const diffs = diffPrompts(old?.prompt ?? [], prompt);
    const tally = /** @type {const} */ (["added", "removed", "changed"]).map((change) => {
      const count = diffs.filter((diff) => diff.change === change).length;
      return count && `${count} ${change}`;
    });
    const about = old ? facts(...tally) || "the same prompt" : `did not run in ${other.id}`;
    const names = old && old.name !== name ? `${old.name} → ${name}` : name;
    return [h("h4", {}, names, h("small", {}, about)), diffRows(diffs, other.id)];
  });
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
      const text = parts.map((p) => (p.change === "same" ? p.text : h(TAGS[p.change], {}, p.text)));
      return message(SIGNS[change] + role, text, change);
    });
    return run[0].change === "same"
      ? folded(plural(run.length, "unchanged message"), rows, key)
      : rows;
  });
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
