// The URL's fragment holds all that says what is shown, so that a link or a reload shows the same.

/** A window such as the last five minutes moves in steps, since each has the turns counted again. */
const WINDOW_STEP_MS = 5000;

/** The changes that clear every filter. */
export const UNFILTERED = {
  q: "",
  where: "",
  character: "",
  /** A line for each tag. */
  tag: "",
  recording: "",
  agent: "",
  show: "",
  time: "",
  /** Instants with their zone, so that a link means the same turns anywhere. */
  from: "",
  to: "",
};

export const NOWHERE = {
  /** The name of a file that was opened in the page, and its size. */
  file: "",
  bytes: "",
  turn: "",
  diff: "",
  ...UNFILTERED,
  prompts: "",
  sort: "",
  mode: "",
};

/** @typedef {typeof NOWHERE} Place */

export function readPlace() {
  const given = new URLSearchParams(location.hash.slice(1));
  const place = { ...NOWHERE };
  for (const key of keysOf(place)) place[key] = given.get(key) ?? "";
  if (!["duration_ms", "ttft_ms"].includes(place.sort)) place.sort = "";
  return place;
}

/** @param {Partial<Place>} place */
export function linkTo(place) {
  const given = Object.entries(place).filter(([, value]) => value);
  return `#${new URLSearchParams(given)}`.replaceAll("%3A", ":");
}

/** For another tab, in which the same filters and file are to hold. @param {string} turn */
export function linkToTurn(turn) {
  return linkTo({ ...readPlace(), turn });
}

/** @param {Place} place */
export function isFiltered(place) {
  return keysOf(UNFILTERED).some((key) => place[key]);
}

/** It is the same for two places with the same list of turns. @param {Place} place */
export function listKey(place) {
  return linkTo({ ...place, turn: "", diff: "" });
}

/** @param {Place} place */
export function tagsOf(place) {
  return place.tag.split("\n").filter(Boolean);
}

/** @param {Place} place @returns {View} */
export function viewOf(place) {
  const [kind, word = ""] = place.show.split(":");
  const [since, until] = timesOf(place).map((at) => (at > 0 ? new Date(at).toISOString() : ""));
  const conditions = place.where.split(";").map((condition) => condition.trim());
  return {
    filter: {
      agent: place.agent.includes(":") ? place.agent : "",
      epoch: /^\d{1,15}$/.test(place.agent) ? Number(place.agent) : 0,
      turn: "",
      last: 0,
      since,
      until,
      character: place.character,
      tag: tagsOf(place),
      where: conditions.filter(Boolean),
      search: place.q.trim(),
      prompts: place.prompts === "yes",
      status: kind === "status" ? word : "",
      finding: kind === "finding" ? word : "",
      kind: kind === "kind" ? word : "",
      tool: "",
      node: "",
    },
    recording: place.recording,
    mode: place.mode === "merged" || place.mode === "unmerged" ? place.mode : "conversation",
  };
}

/** In Unix milliseconds. A bound that is not given is not above 0. @param {Place} place */
function timesOf({ time, from, to }) {
  if (time === "between") return [Date.parse(from), Date.parse(to)];
  const now = Date.now() - (Date.now() % WINDOW_STEP_MS);
  return [Number(time) > 0 ? now - Number(time) * 60_000 : 0, 0];
}

/** @template {object} T @param {T} object */
function keysOf(object) {
  return /** @type {(keyof T)[]} */ (Object.keys(object));
}
