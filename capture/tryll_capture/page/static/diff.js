// The difference between two prompts, to the word. It is here and not in Python because an
// exported page must compare any two of its turns.

/** @typedef {"same" | "removed" | "added"} Change */
/** @typedef {{change: Change, text: string}} Part */
/** @typedef {{change: Change | "changed", role: string, parts: Part[]}} MessageDiff */

/** @template T @typedef {Record<Change, T[]>} Block what stayed, and then what differs */

/** @type {Change[]} */
const CHANGES = ["same", "removed", "added"];
const MAX_CELLS = 4_000_000;
const WORDS = /\s+|[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}_]+|[^]/gu;
const LINES = /[^\n]*\n|[^\n]+/g;
/** Two messages that share less than this are different messages, not one that was edited. */
const ALIKE = 0.4;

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

/**
 * By a longest common subsequence. A middle that is too long for that counts as replaced whole.
 * @template T @param {T[]} old @param {T[]} now @param {(item: T) => string} key
 */
function align(old, now, key) {
  const [a, b] = [old.map(key), now.map(key)];
  const shortest = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shortest && a[head] === b[head]) head += 1;
  while (tail < shortest - head && a.at(-1 - tail) === b.at(-1 - tail)) tail += 1;
  const [aEnd, bEnd] = [a.length - tail, b.length - tail];
  const longest = commonLengths(a.slice(head, aEnd), b.slice(head, bEnd));
  /** @type {Block<T>} */
  let block = { same: old.slice(0, head), removed: [], added: [] };
  const blocks = [block];
  for (let i = head, j = head; i < aEnd || j < bEnd; ) {
    if (i < aEnd && j < bEnd && a[i] === b[j]) {
      if (block.removed.length + block.added.length > 0) {
        block = { same: [], removed: [], added: [] };
        blocks.push(block);
      }
      block.same.push(old[i++]);
      j += 1;
    } else if (
      j === bEnd ||
      (i < aEnd && longest(i - head + 1, j - head) >= longest(i - head, j - head + 1))
    ) {
      block.removed.push(old[i++]);
    } else {
      block.added.push(now[j++]);
    }
  }
  return [...blocks, { same: old.slice(aEnd), removed: [], added: [] }];
}

/** How much `a` from `i` on and `b` from `j` on have in common. @param {string[]} a @param {string[]} b */
function commonLengths(a, b) {
  const width = b.length + 1;
  if (a.length * width > MAX_CELLS) return () => 0;
  const table = new Uint16Array((a.length + 1) * width);
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1, at = i * width + j; j >= 0; j--, at--) {
      table[at] =
        a[i] === b[j] ? table[at + width + 1] + 1 : Math.max(table[at + width], table[at + 1]);
    }
  }
  return (/** @type {number} */ i, /** @type {number} */ j) => table[i * width + j];
}

/** @param {Change} change @param {PromptMessage} message @returns {MessageDiff} */
function whole(change, { role, content }) {
  return { change, role, parts: [{ change: "same", text: content }] };
}
