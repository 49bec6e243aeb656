// The conditions of analysis/where.py, for an exported page. Python has read the fields already.

import { fold } from "viewer/search.js";

/** @type {Partial<Record<string, (value: number, limit: number) => boolean>>} */
const ORDERS = {
  "<": (value, limit) => value < limit,
  "<=": (value, limit) => value <= limit,
  ">": (value, limit) => value > limit,
  ">=": (value, limit) => value >= limit,
};

/**
 * It throws if the expression makes no sense.
 * @param {string} expression @param {Vocabulary} vocabulary
 * @returns {(fields: Record<string, (string | number)[]>) => boolean}
 */
export function condition(expression, { number_fields, text_fields }) {
  /** @param {string} why */
  const refusal = (why) => new Error(`${expression}: ${why}`);
  const parts = /^([^=!<>~]+)(==|!=|!~|<=|>=|=|<|>|~)(.*)$/.exec(fold(expression));
  if (!parts) throw refusal("write FIELD OP VALUE, as in ttft_ms>500 or var.mood=angry");
  const field = parts[1].trim();
  const negated = parts[2].startsWith("!");
  const operator = parts[2].replace("!", "").replace("==", "=");
  const text = parts[3].trim().replace(/^(['"])(.*)\1$/s, "$2");
  const [number, order] = [numberOf(text), ORDERS[operator]];
  const [isNumber, isText] = [number_fields.includes(field), text_fields.includes(field)];
  if (!isNumber && !isText && !/^(var|tag)\../.test(field)) {
    const known = [...number_fields, ...text_fields, "var.NAME", "tag.NAME"].join(", ");
    throw refusal(`there is no field '${field}'; the fields are ${known}`);
  }
  if (isText && order) throw refusal(`${field} is text; use =, !=, ~ (contains) or !~`);
  if (isNumber && operator === "~")
    throw refusal(`${field} is a number; use =, !=, <, <=, > or >=`);
  if ((isNumber || order) && Number.isNaN(number)) throw refusal(`'${text}' is not a number`);

  /** @param {string | number} given */
  const holds = (given) => {
    // A game's floats have 32 bits, so its 0.1 is not ours.
    const isFloat = typeof given === "number" && !Number.isInteger(given);
    const value = isFloat && Math.abs(given - number) <= 1e-7 * Math.abs(given) ? number : given;
    if (order) return order(numberOf(value), number);
    if (operator === "~") return fold(String(value)).includes(text);
    return typeof value === "string" ? fold(value).trim() === text : value === number;
  };
  return (fields) => (fields[field] ?? []).some(holds) !== negated;
}

/** NaN for what is none. @param {string | number} value */
function numberOf(value) {
  return /^\s*[-+]?[\d.]+(e[-+]?\d+)?\s*$/i.test(String(value)) ? Number(value) : NaN;
}
