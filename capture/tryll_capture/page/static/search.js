// Finding words in an exported page, which has no Python. It answers as page/search.py does.

import { pattern } from "viewer/dom.js";

const PROMPTS = ["debug_info.nodes", "debug_info.interaction"];
const BEFORE = 40;
const AFTER = 120;

/** @param {Entry} entry with its merged events @param {WholeFilter} filter @returns {Match | undefined} */
export function find({ card, events = [] }, { text: words, prompts }) {
  if (card?.id === words) return { where: "turn", excerpt: words };
  const wanted = new RegExp(pattern(words), "iu");
  const score = { type: "LogScore", payload: JSON.stringify({ note: card?.note }) };
  for (const { type, payload } of [...events, score]) {
    for (const [path, written] of texts(JSON.parse(payload), "", prompts ? [] : PROMPTS)) {
      const text = written.normalize();
      const hit = wanted.exec(text);
      if (!hit) continue;
      const [start, end] = [Math.max(hit.index - BEFORE, 0), hit.index + hit[0].length + AFTER];
      const excerpt = `${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
      return { where: `${type}.${path}`, excerpt };
    }
  }
}

/** @param {unknown} value @param {string} path @param {string[]} skipped @returns {Generator<[string, string]>} */
function* texts(value, path, skipped) {
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) yield* texts(item, `${path}[${index}]`, skipped);
  } else if (value && typeof value === "object") {
    for (const [key, item] of Object.entries(value)) {
      const inner = path ? `${path}.${key}` : key;
      if (!skipped.includes(inner)) yield* texts(item, inner, skipped);
    }
  } else if (typeof value === "string") {
    yield [path, value];
    if (value.startsWith("{") && value.includes("\\")) yield* texts(parsed(value), path, skipped);
  }
}

/** A tool's arguments, with escapes. @param {string} text */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
