// The search of analysis/search.py and typography.py. The page needs its own, to mark the words
// and because an exported page has no Python. One table of cases tests both.

const APOSTROPHES = /[`\u00b4\u02b9\u02bb\u02bc\u2018-\u201b\u2032\u2039\u203a\uff40]/g;
const QUOTES = /[\u00ab\u00bb\u201c-\u201f\u2033]/g;
const DASHES = /[\u2010-\u2015\u2212]/g;
const INVISIBLE = /[\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe0e\ufe0f\ufeff]/g;
const MARKUP =
  /\*|~~|(?<![\p{L}\p{N}])[_`]|[_`](?![\p{L}\p{N}])|<\/?[A-Za-z#][\w-]{0,24}(?:[= ][^<>\n\0]{1,80})?>|<\/>|\[\/?[a-z_]{1,24}(?:(?:=| \w+=)[^[\]\n\0]{1,80})?\]/gu;
const SPACE = /[\p{White_Space}\x1c-\x1f]+/gu;
/** What folds as one: a run of spaces, or a letter with its marks. */
const UNIT = /[\p{White_Space}\x1c-\x1f]+|[^][\p{M}\u1160-\u11ff\uff9e\uff9f]*/gu;
const BEFORE = 40;
const AFTER = 120;

/** One spelling for any case, width, accent, quotation mark and white space. @param {string} text */
export function fold(text) {
  const quoted = text.replace(APOSTROPHES, "'").replace(QUOTES, '"');
  const plain = quoted.replace(DASHES, "-").replace(INVISIBLE, "").normalize("NFKC");
  // JavaScript has no case folding. This trip does the same but to the dotless i and final sigma.
  const lower = plain.replace(/[^ı]+/g, (run) => run.toLowerCase().toUpperCase().toLowerCase());
  return lower.replaceAll("ς", "σ").normalize("NFKC").replace(SPACE, " ");
}

/** Folded. What stands in double quotes is one word. @param {string} query */
export function wordsOf(query) {
  return [...fold(query).matchAll(/"([^"]+)"|([^ ]+)/g)].map(([, phrase, word]) => phrase ?? word);
}

/**
 * If the texts have every word between them, the first text that has one.
 * @param {[where: string, text: string][]} texts @param {string} query @returns {Match | undefined}
 */
export function find(texts, query) {
  const folded = fold(readings(texts.map(([, text]) => text).join("\0")).join("\0"));
  if (!wordsOf(query).every((word) => folded.includes(word))) return;
  for (const [where, text] of texts) {
    const [span] = spans(text, query);
    if (!span) continue;
    const [start, end] = [Math.max(span[0] - BEFORE, 0), span[1] + AFTER];
    const excerpt = `${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
    return { where, excerpt: excerpt.replace(/\p{Surrogate}/gu, "") };
  }
}

/** Each stretch of `text` that is a word of `query`, in order. @param {string} text @param {string} query */
export function spans(text, query) {
  const found = query ? readings(text).flatMap((reading) => spansIn(reading, query)) : [];
  return found.sort((a, b) => a[0] - b[0] || b[1] - a[1]);
}

/** With its markup, and with that made invisible, which keeps every offset. @param {string} text */
function readings(text) {
  return [...new Set([text, text.replace(MARKUP, (markup) => "\u200b".repeat(markup.length))])];
}

/** @param {string} text @param {string} query */
function spansIn(text, query) {
  const whole = fold(text);
  const words = wordsOf(query).filter((word) => whole.includes(word));
  if (!words.length) return [];
  // Folding changes lengths, so keep the unit of the text that each folded character came from.
  let [folded, last] = ["", ""];
  const origins = [];
  for (const { 0: unit, index } of text.matchAll(UNIT)) {
    const piece = /^[a-z ]$/.test(unit) ? unit : fold(unit);
    if (piece !== " " || last !== " ") folded += piece;
    last = piece || last;
    while (origins.length < folded.length) origins.push([index, index + unit.length]);
  }
  const found = [];
  for (const word of words) {
    for (let at = folded.indexOf(word); at >= 0; at = folded.indexOf(word, at + word.length)) {
      found.push([origins[at][0], origins[at + word.length - 1][1]]);
    }
  }
  return found;
}
