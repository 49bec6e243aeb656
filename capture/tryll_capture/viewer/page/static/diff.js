// The difference between two prompts, to the word. Python says what is compared (analysis/diff.py),
// but the comparing is done here, since an exported page must compare any two of its turns.

import Diff from "viewer/vendor/jsdiff.js";

/** @typedef {"same" | "removed" | "added"} Change */
/** @typedef {{change: Change, text: string}} Part */
/** @typedef {{change: Change | "changed", role: string, parts: Part[]}} MessageDiff */

/** @template T @typedef {Record<Change, T[]>} Block what stayed, and then what differs */

/** @type {Change[]} */
const CHANGES = ["same", "removed", "added"];
const WORDS = /\s+|[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}_]+|[^]/gu;
const LINES = /[^\n]*\n|[^\n]+/g;
/** Two messages that share less than this are different messages, not one that was edited. */
const ALIKE = 0.4;
/** The time grows with the square of this. Past it, a stretch counts as replaced whole. */
const MAX_EDITS = 2000;

/** @param {PromptMessage[]} old @param {PromptMessage[]} now @returns {MessageDiff[]} */
export function diffPrompts(old, now) {
  return align(old, now, ({ role, content }) => `${role}\n${content}`).flatMap((block) => [
    ...block.same.map((message) => whole("same", message)),
    ...replaced(block.removed, block.added),
  ]);
}

/** @param {PromptMessage[]} old @param {PromptMessage[]} now @returns {MessageDiff[]} */
function replaced(old, now) {
  /** @type {MessageDiff[]} */
  const diffs = [];
  let next = 0;
  for (const message of old) {
    const index = now.findIndex(({ role }, at) => at >= next && role === message.role);
    const parts = index < 0 ? [] : diffTexts(message.content, now[index].content);
    const shared = parts.reduce((sum, p) => sum + (p.change === "same" ? p.text.length : 0), 0);
    if (
      index >= 0 &&
      shared >= ALIKE * Math.min(message.content.length, now[index].content.length)
    ) {
      diffs.push(...now.slice(next, index).map((skipped) => whole("added", skipped)));
      diffs.push({ change: "changed", role: message.role, parts });
      next = index + 1;
    } else {
      diffs.push(whole("removed", message));
    }
  }
  return [...diffs, ...now.slice(next).map((message) => whole("added", message))];
}

/** By line, and within the lines that differ by word. @param {string} old @param {string} now */
function diffTexts(old, now) {
  /** @param {string} a @param {string} b @param {RegExp} unit */
  const by = (a, b, unit) => align([...(a.match(unit) ?? [])], [...(b.match(unit) ?? [])], String);
  /** @type {Part[]} */
  const parts = [];
  for (const lines of by(old, now, LINES)) {
    parts.push({ change: "same", text: lines.same.join("") });
    for (const block of phrases(by(lines.removed.join(""), lines.added.join(""), WORDS))) {
      for (const change of CHANGES) parts.push({ change, text: block[change].join("") });
    }
  }
  return parts.filter(({ text }) => text);
}

/** A lone space that two changes share would cut a phrase into confetti. @param {Block<string>[]} blocks */
function phrases(blocks) {
  const joined = blocks.slice(0, 1);
  for (const block of blocks.slice(1)) {
    const last = joined[joined.length - 1];
    if (block.same.join("") === " " && block.removed.length + block.added.length > 0) {
      last.removed = last.removed.concat(" ", block.removed);
      last.added = last.added.concat(" ", block.added);
    } else {
      joined.push(block);
    }
  }
  return joined;
}

/** @template T @param {T[]} old @param {T[]} now @param {(item: T) => string} key */
function align(old, now, key) {
  const runs = new Diff().diff(old.map(key), now.map(key), { maxEditLength: MAX_EDITS });
  /** @type {Block<T>[]} */
  const blocks = [{ same: [], removed: runs ? [] : old, added: runs ? [] : now }];
  let [i, j] = [0, 0];
  for (const { count, added, removed } of runs ?? []) {
    const last = blocks[blocks.length - 1];
    if (added) last.added = now.slice(j, j + count);
    else if (removed) last.removed = old.slice(i, i + count);
    else blocks.push({ same: old.slice(i, i + count), removed: [], added: [] });
    if (!added) i += count;
    if (!removed) j += count;
  }
  return blocks;
}

/** @param {Change} change @param {PromptMessage} message @returns {MessageDiff} */
function whole(change, { role, content }) {
  return { change, role, parts: [{ change: "same", text: content }] };
}
