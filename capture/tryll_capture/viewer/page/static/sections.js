// The inspector's sections, but for prompts and timing. Each gives nothing when it has nothing to say.

import { h, marked } from "viewer/dom.js";
import { amount, duration, facts, plural } from "viewer/format.js";
import { jsonBlock } from "viewer/json.js";

/** @import { Scene } from "viewer/inspector.js" */

/** @param {Scene} scene */
export function route({ detail: { turn }, step }) {
  const chips = turn.nodes.map(({ name, type, exit }, index) => [
    h(
      "button.chip",
      { act: "step", arg: index, title: type, "aria-pressed": String(index === step) },
      name,
    ),
    (exit || index < turn.nodes.length - 1) &&
      h("span.exit", {}, exit === "default" ? "→" : `${exit} →`),
  ]);
  return chips.length > 0 && h("div.route", {}, chips, turn.complete && h("span.exit", {}, "end"));
}

/** @param {Scene} scene */
export function voice({ detail: { turn }, words }) {
  if (!turn.speech) return;
  const { heard, heard_ms, first_audio_ms, audio_ms, interrupted_ms } = turn.speech;
  /** @param {number | null} ms */
  const time = (ms) => (ms === null ? "" : duration(ms));
  const rows = Object.entries({
    heard: heard ?? "",
    "player spoke": time(heard_ms),
    "first audio": time(first_audio_ms),
    "audio sent": time(audio_ms),
    "interrupted at": time(interrupted_ms),
  });
  const played = Math.min((100 * (interrupted_ms ?? 0)) / (audio_ms || 1), 100);
  const bar = h(
    "div.track",
    { title: "The part of the audio that played before the player cut in" },
    h("div.bar.aside", { style: "width: 100%" }),
    h("div.bar", { style: `width: ${played}%` }),
    h("div.first", { style: `left: ${played}%` }),
  );
  const known = rows.filter(([, value]) => value);
  return [table(known, words), interrupted_ms !== null && audio_ms !== null && bar];
}

/** @param {Scene} scene */
export function parameters({ detail: { turn }, nodes, words }) {
  const offered = Object.fromEntries(
    turn.tools.map((tool) => [`${tool.name}()`, tool.description]),
  );
  const groups = [
    { name: "variables", parameters: turn.variables },
    ...nodes,
    { name: "tools offered", parameters: offered },
  ];
  const given = groups.filter(({ parameters }) => Object.keys(parameters).length);
  return (
    given.length > 0 &&
    h(
      "div.settings",
      {},
      given.map(({ name, parameters }) => [
        h("span.who", { title: name }, name),
        h(
          "div",
          {},
          Object.entries(parameters).map(([key, value]) =>
            h("span.setting", {}, h("span.key", {}, `${key} `), h("bdi", {}, marked(value, words))),
          ),
        ),
      ]),
    )
  );
}

/** @param {Scene} scene */
export function retrieval({ nodes, words }) {
  return nodes.flatMap(({ name, retrieval: found }) => {
    if (!found) return [];
    const limit = found.threshold !== null && `threshold ${amount(found.threshold)}`;
    const about = facts(
      found.source,
      plural(found.hits.length, "hit"),
      limit,
      found.removed && `${found.removed} removed`,
    );
    const hits = found.hits.map(({ id, text, distance, bm25_score }) => {
      const scores = facts(
        distance !== null && `distance ${distance.toFixed(3)}`,
        bm25_score !== null && `BM25 ${amount(bm25_score)}`,
      );
      return h(
        "div.hit",
        {},
        h("b", {}, id),
        h("small", {}, scores),
        h("div.text", {}, marked(text, words)),
      );
    });
    return [h("h4", {}, name, h("small", {}, about)), table([["query", found.query]], words), hits];
  });
}

/** @param {Scene} scene */
export function intent({ nodes, words }) {
  return nodes.flatMap(({ name, intent: found }) => {
    if (!found) return [];
    const margin = found.margin === null ? "" : `, ${found.margin.toFixed(3)} further`;
    const rows = Object.entries({
      query: found.query,
      intent: found.label || "none",
      rejected: found.rejected,
      reason: found.reason,
      distance: found.distance?.toFixed(3) ?? "",
      "runner-up": found.runner_up && found.runner_up + margin,
    });
    const odds = Object.entries(found.probabilities).map(([label, chance]) => [
      h("span.who", { title: label }, label),
      h("div.track", {}, h("div.bar.node", { style: `width: ${Math.min(chance, 1) * 100}%` })),
      h("span.took", {}, `${Math.round(chance * 100)}%`),
    ]);
    const told = table(
      rows.filter(([, value]) => value),
      words,
    );
    return [h("h4", {}, name), told, odds.length > 0 && h("div.waterfall", {}, odds)];
  });
}

/** @param {Scene} scene */
export function toolCalls({ detail: { turn }, step, words }) {
  const calls = turn.tool_calls.filter((call) => step < 0 || call.step === step);
  return calls.map(({ name, node, outcome, duration_ms, arguments: given, result, reason }) => {
    const about = facts(
      node,
      outcome.replace("_", " "),
      duration_ms !== null && duration(duration_ms),
    );
    return h(
      "div.call",
      {},
      h("h4", {}, `${name}()`, h("small", {}, about)),
      table(Object.entries(given), words),
      result !== null && h("div.result", {}, marked(result, words)),
      reason && h("div.problem", {}, reason),
    );
  });
}

/** @param {Scene} scene */
export function errors({ detail: { turn }, words }) {
  return turn.errors.map(({ code, name, message, node }) => {
    const title = h("b", {}, `${code ?? ""} ${name}`.trim() || "Error");
    return h(
      "div.failure",
      {},
      title,
      h("small", {}, node),
      h("div.text", {}, marked(message, words)),
    );
  });
}

/** What we guessed of a model server's call, and from what. @param {Scene} scene */
export function reading({ detail: { turn }, words }) {
  const evidence = Object.entries(turn.how_read);
  /** @type {Texts} */
  const guesses = { speaker: turn.character, kind: turn.kind, conversation: turn.conversation };
  const rows = evidence.map(([what, why]) => [
    h("dt", {}, what),
    h("dd", {}, guesses[what] && [h("b", {}, guesses[what]), " · "], marked(why, words)),
  ]);
  const cure = ["If this is wrong, ", h("code", {}, "[reading]"), " in tryll.toml corrects it."];
  return evidence.length > 0 && [h("dl", {}, rows), h("p.legend", {}, h("span", {}, cure))];
}

/** @param {Scene} scene */
export function rawCalls({ detail: { calls }, words }) {
  /** @param {string} title @param {string} json */
  const body = (title, json) => [
    h("p.who", {}, title),
    json ? jsonBlock(json, words) : h("em", {}, "not recorded"),
  ];
  return calls.map(({ about, request, response }) => [
    h("h4", {}, about),
    body("Request", request),
    body("Answer", response),
  ]);
}

/** @param {[string, string][]} rows @param {string} words */
function table(rows, words) {
  return h(
    "dl",
    {},
    rows.map(([key, value]) => [h("dt", {}, key), h("dd", {}, marked(value, words))]),
  );
}
