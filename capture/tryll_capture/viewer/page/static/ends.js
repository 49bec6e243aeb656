// What stands before the first entry and after the last: progress, evictions, and nothing found.

import { noteRow } from "viewer/cards.js";
import { byId, fill, h } from "viewer/dom.js";
import { amount, dollars, facts, plural } from "viewer/format.js";
import { isFiltered } from "viewer/place.js";

/** @import { Viewer } from "viewer/viewer.js" */

/** @param {Viewer} viewer */
export function drawEnds(viewer) {
  const { feed, overview, place, failure, frame } = viewer;
  const filtered = isFiltered(place);
  const whole = !feed.hasOlder && !feed.behind;
  const none = !feed.turns.length && !feed.entries.some(({ match }) => match);
  const wider = place.q && !place.prompts && h("button", { act: "prompts" }, "Search prompts too");
  fill(byId("older"), feed.hasOlder && !failure && progress(viewer));
  fill(byId("evictions"), !feed.hasOlder && overview && evictions(overview));
  fill(
    byId("found"),
    facts(count(viewer), viewer.listed.survey && cost(viewer.listed.survey)),
    filtered && h("button.quiet", { act: "unfilter" }, "Show all"),
  );
  fill(
    byId("vacancy"),
    whole && none && feed.stamp && filtered && [h("p", {}, "Nothing matches."), wider],
    whole && overview?.turns === 0 && (!filtered || place.file) && frame.welcome(),
  );
}

/** @param {Viewer} viewer */
function progress({ feed, place }) {
  if (place.sort) return "Sorting…";
  const searched = Math.floor(100 - 100 * feed.unsearched);
  return isFiltered(place) && feed.started ? `Searching… ${searched}%` : "Loading…";
}

/** @param {Viewer} viewer */
function count({ feed, place, sorted, listed: { survey } }) {
  const { slowest = [], turns = 0 } = sorted?.survey ?? {};
  if (slowest.length < turns) {
    return `The slowest ${amount(slowest.length)} of ${plural(turns, "turn")}`;
  }
  if (!isFiltered(place)) return;
  return survey ? turnsAndCalls(survey) : `${plural(feed.turns.length, "turn")} so far`;
}

/** @param {Survey} survey */
export function turnsAndCalls({ turns, side_calls }) {
  const calls = side_calls.reduce((sum, [, count]) => sum + count, 0);
  const counts = [
    (turns > calls || !calls) && plural(turns - calls, "turn"),
    calls && plural(calls, "side call"),
  ];
  return counts.filter(Boolean).join(" and ");
}

/** @param {Survey} survey */
function cost({ turns, cost_usd, priced, cost_per_hour_usd }) {
  if (cost_usd === null) return;
  const unpriced = turns > priced ? ` and ${amount(turns - priced)} with no price` : "";
  const hourly = cost_per_hour_usd !== null && `${dollars(cost_per_hour_usd)} an hour of play`;
  return facts(dollars(cost_usd) + unpriced, hourly);
}

/** @param {Overview} overview */
function evictions({ evicted: { turns, observations } }) {
  const lost = `${plural(turns, "turn")} and ${plural(observations, "event")} in all`;
  return (
    observations > 0 && noteRow("evicted", "✂", `Retention has evicted ${lost}, oldest first`)
  );
}
