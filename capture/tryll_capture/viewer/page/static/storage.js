// What the browser keeps for this address. Where it blocks storage, only this tab remembers.

const memory = new Map();

/** @param {string} name @returns {string} */
export function recall(name) {
  try {
    return localStorage.getItem(name) ?? "";
  } catch {
    return memory.get(name) ?? "";
  }
}

/** @param {string} name @param {string} value */
export function keep(name, value) {
  try {
    localStorage.setItem(name, value);
  } catch {
    memory.set(name, value);
  }
}
