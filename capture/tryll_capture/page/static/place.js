// The URL's fragment holds the turn, the comparison and the filters.

/** @type {Place} */
const NOWHERE = {
  turn: "",
  diff: "",
  q: "",
  prompts: "",
  agent: "",
  show: "",
  time: "",
  from: "",
  to: "",
  mode: "",
};

/** The changes that clear every filter. */
export const UNFILTERED = { q: "", agent: "", show: "", time: "", from: "", to: "" };

export function readPlace() {
  const given = new URLSearchParams(location.hash.slice(1));
  const place = { ...NOWHERE };
  for (const key of keysOf(place)) place[key] = given.get(key) ?? "";
  return place;
}

/** @param {Partial<Place>} place */
export function linkTo(place) {
  const given = Object.entries(place).filter(([, value]) => value);
  return `#${new URLSearchParams(given)}`.replaceAll("%3A", ":");
}

/** @param {Place} place */
export function isFiltered(place) {
  return keysOf(UNFILTERED).some((key) => place[key]);
}

/** It is the same for two places with the same conversation. @param {Place} place */
export function filterKey(place) {
  return linkTo({ ...place, turn: "", diff: "" });
}

/** @param {Place} place @returns {WholeFilter} */
export function filterOf(place) {
  const [kind, word = ""] = place.show.split(":");
  const minutes = Number(place.time);
  const between = place.time === "between";
  /** @param {string} time */
  const unix = (time) => (between && Date.parse(time)) || 0;
  return {
    text: place.q.trim(),
    prompts: place.prompts !== "no",
    agent: /^\d{1,18}(:\d{1,20})?$/.test(place.agent) ? place.agent : "",
    status: kind === "status" ? word : "",
    finding: kind === "finding" ? word : "",
    since: Math.max(minutes > 0 ? Math.round(Date.now() - minutes * 60_000) : unix(place.from), 0),
    until: unix(place.to) && Math.max(unix(place.to) + 999, 1),
    mode: place.mode === "merged" || place.mode === "unmerged" ? place.mode : "conversation",
  };
}

/** @template {object} T @param {T} object */
function keysOf(object) {
  return /** @type {(keyof T)[]} */ (Object.keys(object));
}
