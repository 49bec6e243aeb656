// JSON is shown from its text and never parsed, so that a 64-bit id keeps every digit.

import { h, marked } from "viewer/dom.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*":?|\{\}|\[\]|[{}[\],]|[^"{}[\],]+/g;
const DEPTHS = new Map(Object.entries({ "{": 1, "[": 1, "}": -1, "]": -1 }));
const MAX_COLOURED = 200_000;

/** A whole event, as the export has it. @param {Raw} event */
export function eventJson(event) {
  return `${event.envelope.slice(0, -1)},"payload":${event.payload}}`;
}

/** @param {string} compact */
export function indented(compact) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(depth)}`;
  return compact.replace(TOKEN, (token) => {
    const change = DEPTHS.get(token) ?? 0;
    depth += change;
    if (change) return change > 0 ? token + line() : line() + token;
    if (token === ",") return token + line();
    return token.endsWith(":") ? `${token} ` : token;
  });
}

/** @param {string} compact @param {string} words to mark */
export function jsonBlock(compact, words) {
  const text = indented(compact);
  if (text.length > MAX_COLOURED) return h("pre.json", {}, text);
  const parts = text.split(/^( *"[^"\\]*":)/m);
  const shown = parts.map((part, i) => (i % 2 ? h("span.key", {}, part) : marked(part, words)));
  return h("pre.json", {}, shown);
}
