// A longest common subsequence in linear space, by Myers' "An O(ND) Difference Algorithm".
//
// A path through the grid of two sequences goes right to remove an item, down to add one, and
// along a diagonal, for free, where they agree. Diagonal k holds the points with x - y = k.

/** After this many edits from each end, a good place to split is taken instead of the best. */
const MAX_EDITS = 3000;

/** The index in `old` and in `now` of each item that stays. @param {string[]} old @param {string[]} now */
export function commonPairs(old, now) {
  const numbers = new Map([...old, ...now].map((item, index) => [item, index]));
  const [a, b] = [old, now].map((items) => Int32Array.from(items, (i) => numbers.get(i) ?? 0));
  /** @type {[number, number][]} */
  const pairs = [];

  /** @param {number} x @param {number} y @param {number} xEnd @param {number} yEnd */
  function solve(x, y, xEnd, yEnd) {
    while (x < xEnd && y < yEnd && a[x] === b[y]) pairs.push([x++, y++]);
    let tail = 0;
    for (; x < xEnd && y < yEnd && a[xEnd - 1] === b[yEnd - 1]; tail++)
      [xEnd, yEnd] = [xEnd - 1, yEnd - 1];
    if (x < xEnd && y < yEnd) {
      const [right, down] = middle(a.subarray(x, xEnd), b.subarray(y, yEnd));
      solve(x, y, x + right, y + down);
      solve(x + right, y + down, xEnd, yEnd);
    }
    for (let step = 0; step < tail; step++) pairs.push([xEnd + step, yEnd + step]);
  }

  solve(0, 0, a.length, b.length);
  return pairs;
}

/** A point on a shortest path, for sequences that differ at both ends. @param {Int32Array} a @param {Int32Array} b */
function middle(a, b) {
  const [forward, backward] = [new Frontier(a, b), new Frontier(a.toReversed(), b.toReversed())];
  for (let edits = 0; edits <= MAX_EDITS; edits++) {
    const ahead = forward.advance(edits, backward);
    if (ahead) return ahead;
    const behind = backward.advance(edits, forward);
    if (behind) return [a.length - behind[0], b.length - behind[1]];
  }
  return forward.furthest;
}

/** How far paths from one corner have come. */
class Frontier {
  furthest = [0, 0];

  /** @param {Int32Array} a @param {Int32Array} b */
  constructor(a, b) {
    this.a = a;
    this.b = b;
    /** The greatest x on each diagonal, or -1. Diagonal 0 is at `zero`. */
    this.reach = new Int32Array(a.length + b.length + 3).fill(-1);
    this.zero = b.length + 1;
  }

  /** Allow one more edit. Gives the point at which a path meets one of `other`. @param {number} edits @param {Frontier} other */
  advance(edits, other) {
    const { a, b, reach, zero } = this;
    for (let k = -edits; k <= edits; k += 2) {
      if (k < -b.length || k > a.length) continue;
      const [left, above] = [reach[zero + k - 1], reach[zero + k + 1]];
      const byRemoving = left >= 0 && left < a.length ? left + 1 : -1;
      const byAdding = above - k <= b.length ? above : -1;
      let x = edits ? Math.max(byRemoving, byAdding) : 0;
      if (x < 0) continue;
      while (x < a.length && x - k < b.length && a[x] === b[x - k]) x += 1;
      reach[zero + k] = x;
      if (2 * x - k > this.furthest[0] + this.furthest[1]) this.furthest = [x, x - k];
      const opposite = other.reach[zero + a.length - b.length - k];
      if (opposite >= 0 && x + opposite >= a.length) return [x, x - k];
    }
  }
}
