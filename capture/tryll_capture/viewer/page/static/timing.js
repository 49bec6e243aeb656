// The inspector's timelines: within a turn, and of the side calls around it.

import { h } from "viewer/dom.js";
import { amount, duration, facts, kindWord } from "viewer/format.js";
import { linkToTurn } from "viewer/place.js";

/** @import { Scene } from "viewer/inspector.js" */

/** @param {Scene} scene */
export function timing({ detail: { turn, entry, wait }, nodes }) {
  const spans = [
    ...turn.nodes.map((node) => ({ ...node, kind: nodes.includes(node) ? "node" : "aside" })),
    ...turn.pauses.map((pause) => ({ ...pause, name: "game", kind: "pause", prefill_ms: null })),
  ].sort((a, b) => a.start_ms - b.start_ms);
  const total = Math.max(turn.duration_ms, ...spans.map((s) => s.start_ms + s.duration_ms)) || 1;
  const first = turn.ttft_ms !== null && `left: ${share(turn.ttft_ms, total)}`;
  const rows = spans.map(({ name, kind, start_ms, duration_ms, prefill_ms }) => [
    h("span.who", { title: name }, kind === "pause" ? h("em", {}, "waiting on game") : name),
    h(
      "div.track",
      {
        title: facts(`from ${duration(start_ms)}`, prefill_ms && `prefill ${duration(prefill_ms)}`),
      },
      h(
        `div.bar.${kind}`,
        { style: `left: ${share(start_ms, total)}; width: ${share(duration_ms, total)}` },
        prefill_ms && h("div.prefill", { style: `width: ${share(prefill_ms, duration_ms)}` }),
      ),
      first && h("div.first", { style: first }),
    ),
    h("span.took", {}, duration(duration_ms)),
  ]);
  const speed = entry.card?.tokens_per_s;
  const legend = [
    h("span", {}, `${duration(turn.duration_ms)} ${turn.complete ? "in all" : "so far"}`),
    turn.ttft_ms !== null && h("span", {}, h("i.first"), `first token ${duration(turn.ttft_ms)}`),
    turn.ttft_ms === null && entry.card?.ttft_ms && h("span", {}, "not streamed"),
    turn.nodes.some((node) => node.prefill_ms) && h("span", {}, h("i.prefill"), "prefill"),
    speed && h("span", {}, `${amount(speed)} tokens/s`),
    turn.timing_source === "client" && h("span", {}, "measured between messages"),
  ];
  return (
    (turn.complete || rows.length > 0) && [
      h("div.waterfall", {}, rows),
      h("p.legend", {}, legend),
      turn.complete && split(wait),
    ]
  );
}

/** The parts of the player's wait, which add up to the whole. @param {TurnDetail["wait"]} wait */
function split(wait) {
  const parts = wait.filter(([part, ms]) => ms !== 0 || !["paused", "other"].includes(part));
  const bars = parts.map(
    ([part, ms]) => ms && h(`i.${part}`, { style: `flex: ${ms}`, title: part }),
  );
  const figures = parts.map(([part, ms]) =>
    h(
      "li",
      {},
      h(`i.${part}`),
      `${part} `,
      ms === null ? h("em", {}, "unknown") : h("b", {}, duration(ms)),
    ),
  );
  return h("div.wait", {}, h("div.parts", {}, bars), h("ul.legend", {}, figures));
}

/** @param {Scene} scene */
export function sideCalls({ detail: { timeline, turn: own } }) {
  if (!timeline) return;
  const { steps, wait_ms, slowest, sentence } = timeline;
  const total = Math.max(...steps.map((step) => step.start_ms + step.duration_ms));
  const rows = steps.map(({ turn, kind, start_ms, duration_ms, is_awaited }) => [
    turn === own.id
      ? h("span.who", {}, "this turn")
      : h(
          "a.who",
          { href: linkToTurn(turn), act: "visit", arg: turn, title: turn },
          kindWord(kind),
        ),
    h(
      "div.track",
      { title: `from ${duration(start_ms)}` },
      h(`div.bar.${is_awaited ? "node" : "aside"}`, {
        style: `left: ${share(start_ms, total)}; width: ${share(duration_ms, total)}`,
      }),
      h("div.first", { style: `left: ${share(wait_ms, total)}` }),
    ),
    h(turn === slowest ? "b.took" : "span.took", {}, duration(duration_ms)),
  ]);
  return [h("div.waterfall", {}, rows), h("p.legend", {}, `${sentence}.`)];
}

/** @param {number} ms @param {number} total */
function share(ms, total) {
  return `${Math.min((100 * ms) / (total || 1), 100)}%`;
}
