// Numbers and times, for people.

const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
export function amount(value) {
  return (Math.abs(value) >= 100 ? WHOLE : SHORT).format(value);
}

/** @param {number} count @param {string} noun */
export function plural(count, noun) {
  return `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** As turns/details.py writes it. The page needs its own for what it works out. @param {number} ms */
export function duration(ms) {
  if (ms >= 120_000) return `${amount(ms / 60_000)} min`;
  if (ms >= 999.5) return `${amount(ms / 1000)} s`;
  return `${ms < 10 ? Number(ms.toFixed(1)) : Math.round(ms)} ms`;
}

/** As turns/details.py writes it. @param {number} usd */
export function dollars(usd) {
  const digits = usd === 0 || usd >= 0.1 ? 2 : 1 - Math.floor(Math.log10(usd));
  return `$${usd.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** @param {string} kind */
export function kindWord(kind) {
  return { other: "side call", warm_up: "warm-up" }[kind] ?? kind;
}

/** @param {number} bytes */
export function size(bytes) {
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KiB` : `${amount(bytes / 2 ** 20)} MiB`;
}

/** Local time. @param {number} at Unix milliseconds */
export function clock(at, precise = false) {
  const time = new Date(at).toTimeString().slice(0, 8);
  return precise ? `${time}.${String(at % 1000).padStart(3, "0")}` : time;
}

/** Like `clock`, with the day unless that is today. @param {number} at */
export function moment(at) {
  const today = new Date(at).toDateString() === new Date().toDateString();
  return today ? clock(at) : `${DAY.format(at)} ${clock(at)}`;
}

/** @param {(string | false | 0 | null | undefined)[]} parts */
export function facts(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/** @param {string} path */
export function baseName(path) {
  return path.split(/[\\/]/).at(-1) ?? "";
}

/** @param {string} status */
export function statusWord(status) {
  return status === "pausetimedout" ? "pause timed out" : status;
}
