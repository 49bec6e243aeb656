// The top bar and the warnings under it.

import { byId, fill, h } from "viewer/dom.js";
import { turnsAndCalls } from "viewer/ends.js";
import { baseName, facts, moment, plural } from "viewer/format.js";

/** @type {Texts} */
const SIGNS = { capturing: "●", idle: "○", paused: "❚❚", discarded: "⊘", lost: "✕", file: "▤" };

/**
 * @param {object} header
 * @param {string} header.state a key of SIGNS
 * @param {string} header.words the state in words
 * @param {Overview} [header.overview]
 * @param {Survey} [header.survey] of every turn
 * @param {(string | false | 0 | null | undefined)[]} [header.details]
 * @param {Child[]} [header.alarms] what stops the page from being current
 * @param {string[]} [header.warnings]
 */
export function drawHeader({
  state,
  words,
  overview,
  survey,
  details = [],
  alarms = [],
  warnings = [],
}) {
  const {
    file = "",
    recordings = [],
    project = "",
    turns = 0,
    exported_at = "",
    redacted,
    evicted,
  } = overview ?? {};
  const name = recordings.length
    ? plural(recordings.length, "recording")
    : baseName(file) || project;
  const exported = Date.parse(exported_at);
  const about = facts(
    overview &&
      !recordings.length &&
      (survey?.side_calls.length ? turnsAndCalls(survey) : plural(turns, "turn")),
    evicted?.turns && `${plural(evicted.turns, "turn")} evicted`,
    exported && `exported ${moment(exported)}`,
    redacted && "redacted",
    ...details,
  );
  const title = facts(state !== "file" && words, name, "tryll-capture");
  if (document.title !== title) document.title = title;
  byId("state").dataset.state = state;
  fill(byId("state"), h("span", { "aria-hidden": "true" }, SIGNS[state]), words);
  fill(byId("summary"), h("bdi", { title: file }, name), h("span", { title: about }, about));
  fill(
    byId("banners"),
    alarms.map((alarm) => alarm && h("p.alarm", {}, alarm)),
    [...warnings, ...(overview?.warnings ?? [])].map((warning) => h("p.warning", {}, warning)),
  );
}
