// The search box, the filters and the switch to raw events, kept in step with the URL.

import { byId, field, fill, h } from "viewer/dom.js";
import { statusWord } from "viewer/format.js";

const TYPING_MS = 200;
const FIELDS = /** @type {const} */ (["q", "show", "time", "from", "to"]);

/** A search that is still being typed. */
let typing = 0;

/** @param {(changes: Partial<Place>) => void} go */
export function watchToolbar(go) {
  const send = () => {
    stopTyping();
    const values = Object.fromEntries(FIELDS.map((name) => [name, field(name).value]));
    const span = values.time === "between" ? {} : { from: "", to: "" };
    go({ ...values, ...span, prompts: field("prompts").checked ? "" : "no" });
  };
  byId("toolbar").addEventListener("input", ({ target }) => {
    stopTyping();
    if (target === byId("q")) typing = setTimeout(send, TYPING_MS);
    else send();
  });
  byId("toolbar").addEventListener("submit", (event) => event.preventDefault());
}

export function stopTyping() {
  clearTimeout(typing);
  typing = 0;
}

/** @param {Place} place @param {Overview} [overview] */
export function drawToolbar(place, overview) {
  const { statuses = [], findings = {}, coalesced = false } = overview ?? {};
  /** @param {string} value @param {string} text */
  const option = (value, text) => h("option", { value }, text);
  const kinds = Object.entries({ any: "Any finding", ...findings });
  fill(
    byId("show"),
    option("", "Any status"),
    h(
      "optgroup",
      { label: "Status" },
      statuses.map((s) => option(`status:${s}`, statusWord(s))),
    ),
    h(
      "optgroup",
      { label: "Finding" },
      kinds.map(([kind, title]) => option(`finding:${kind}`, title)),
    ),
  );
  for (const name of typing ? [] : FIELDS) {
    if (field(name).value !== place[name]) field(name).value = place[name];
  }
  field("prompts").checked = place.prompts !== "no";
  byId("between").hidden = place.time !== "between";
  byId("as-conversation").ariaPressed = String(!place.mode);
  byId("as-events").ariaPressed = String(place.mode !== "");
  byId("merging").hidden = !place.mode;
  byId("merging").title = coalesced
    ? "This was exported merged; --no-coalesce keeps every token"
    : "";
  field("merged").checked = coalesced || place.mode !== "unmerged";
  field("merged").disabled = coalesced;
}
