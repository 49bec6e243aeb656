// The search box, the filters and the switch to raw events, kept in step with the URL.

import { byId, field, fill, h } from "viewer/dom.js";
import { statusWord } from "viewer/format.js";

/** @import { Place } from "viewer/place.js" */

export const FAILED = "status:failed";

const TYPING_MS = 200;
const FIELDS = /** @type {const} */ (["q", "show", "time", "sort"]);
/** Each with the millisecond of its second that it stands for. */
const BOUNDS = /** @type {const} */ ([
  ["from", 0],
  ["to", 999],
]);

/** A search that is still being typed. */
let typing = 0;

/** @param {(changes: Partial<Place>) => void} go */
export function watchToolbar(go) {
  const send = () => {
    stopTyping();
    const values = Object.fromEntries(FIELDS.map((name) => [name, field(name).value]));
    const span = values.time === "between" ? {} : { from: "", to: "" };
    go({ ...values, ...span, prompts: field("prompts").checked ? "yes" : "" });
  };
  byId("toolbar").addEventListener("input", ({ target }) => {
    stopTyping();
    if (target === byId("q")) typing = setTimeout(send, TYPING_MS);
    else if (FIELDS.some((name) => target === byId(name)) || target === byId("prompts")) send();
  });
  for (const [name, ms] of BOUNDS) {
    byId(name).addEventListener("input", () => {
      const at = Date.parse(field(name).value) + ms;
      go({ [name]: at ? new Date(at).toISOString() : "" });
    });
  }
  // Half a condition is an error, so this one waits for Enter.
  for (const name of ["change", "search"]) {
    byId("where").addEventListener(name, () => go({ where: field("where").value }));
  }
  byId("toolbar").addEventListener("submit", (event) => event.preventDefault());
}

export function stopTyping() {
  clearTimeout(typing);
  typing = 0;
}

/** @param {Place} place @param {Overview} [overview] */
export function drawToolbar(place, overview) {
  const { coalesced = false, vocabulary } = overview ?? {};
  const {
    statuses = [],
    findings = {},
    kinds: purposes = [],
    number_fields = [],
    text_fields = [],
  } = vocabulary ?? {};
  /** @param {string} value @param {string} text */
  const option = (value, text) => h("option", { value }, text);
  const kinds = Object.entries({ any: "Any finding", ...findings });
  fill(
    byId("show"),
    option("", "Any status"),
    option(FAILED, "Failed in any way"),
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
    h(
      "optgroup",
      { label: "Kind" },
      purposes.map((kind) => option(`kind:${kind}`, kind.replace("_", "-"))),
      option("kind:side", "Any side call"),
    ),
  );
  for (const name of typing ? [] : FIELDS) {
    if (field(name).value !== place[name]) field(name).value = place[name];
  }
  for (const [name] of BOUNDS) {
    const shown = localTime(place[name]);
    if (shown !== localTime(field(name).value)) field(name).value = shown;
  }
  if (field("where").defaultValue !== place.where) {
    field("where").value = field("where").defaultValue = place.where;
  }
  const fields = [...number_fields, ...text_fields, "var.NAME", "tag.NAME"].join(", ");
  byId("where").title = `Conditions, with ; between them. The fields are ${fields}`;
  byId("failed").ariaPressed = String(place.show === FAILED);
  field("prompts").checked = place.prompts === "yes";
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

/** As an input shows it: in this browser's zone, to the second. @param {string} instant */
function localTime(instant) {
  const at = new Date(instant);
  const shifted = at.getTime() - at.getTimezoneOffset() * 60_000;
  return shifted ? new Date(shifted).toISOString().slice(0, 19) : "";
}
