// What stands before the first entry and after the last: progress, evictions, and nothing found.

import { noteRow } from "viewer/cards.js";
import { byId, fill, h } from "viewer/dom.js";
import { plural } from "viewer/format.js";
import { isFiltered } from "viewer/place.js";

/** @import { Viewer } from "viewer/viewer.js" */

/** @param {Viewer} viewer */
export function drawEnds({ feed, overview, place, failure, frame }) {
  const filtered = isFiltered(place);
  const searched = Math.floor(100 - (100 * feed.before) / (feed.lastSeq || 1));
  const waiting = filtered && feed.started ? `Searching… ${searched}%` : "Loading…";
  const whole = !feed.hasOlder && !feed.behind;
  const none = !feed.turns.length && !feed.entries.some(({ match }) => match);
  const found = `${plural(feed.turns.length, "turn")}${whole ? "" : " so far"}`;
  fill(byId("older"), feed.hasOlder && !failure && waiting);
  fill(byId("evictions"), !feed.hasOlder && overview && evictions(overview));
  fill(byId("found"), filtered && [found, h("button.quiet", { act: "unfilter" }, "Show all")]);
  fill(
    byId("vacancy"),
    whole && none && filtered && h("p", {}, "Nothing matches."),
    whole && !filtered && overview?.turns === 0 && frame.welcome(),
  );
}

/** @param {Overview} overview */
function evictions({ evicted: { turns, observations } }) {
  const lost = `${plural(turns, "turn")} and ${plural(observations, "event")} in all`;
  return (
    observations > 0 && noteRow("evicted", "✂", `Retention has evicted ${lost}, oldest first`)
  );
}
