// Elements are made here and nowhere else, and a string can only ever become a text node.

import { spans } from "viewer/search.js";

const SVG = new Set(["svg", "path"]);
const TOAST_MS = 8000;

/**
 * An element. `act` and `arg` name what a click on it does: see `actions`.
 * @param {string} selector a tag and its classes, as in `span.badge`
 * @param {Record<string, string | number | boolean | undefined>} [attributes]
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = /** @type {HTMLElement} */ (
    SVG.has(tag)
      ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag)
  );
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) continue;
    const key = name === "act" || name === "arg" ? `data-${name}` : name;
    setAttribute(element, key, value === true ? "" : String(value));
  }
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** An input or a select. @param {string} id */
export function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * Make `parent` hold `children` by changing only what differs, which keeps the focus, the
 * user's selection and a half-made click alive while tokens stream in.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const old = [...parent.childNodes];
  const fresh = nodesOf(children);
  fresh.forEach((node, index) => (old[index] ? morph(old[index], node) : parent.append(node)));
  for (const node of old.slice(fresh.length)) node.remove();
}

/** Whether a `details` is open is the user's business. @param {ChildNode} old @param {Node} fresh */
export function morph(old, fresh) {
  if (old instanceof Text && fresh instanceof Text) {
    if (!fresh.data.startsWith(old.data)) old.data = fresh.data;
    else if (fresh.length > old.length) old.appendData(fresh.data.slice(old.length));
  } else if (old instanceof Element && fresh instanceof Element && isSame(old, fresh)) {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else setAttribute(old, name, value);
    }
    fill(old, [...fresh.childNodes]);
  } else {
    old.replaceWith(fresh);
  }
}

/** `text`, with the words of a search marked. @param {string} text @param {string} query @returns {Child} */
export function marked(text, query) {
  const parts = [];
  let done = 0;
  for (const [start, end] of spans(text, query)) {
    if (end <= done) continue;
    parts.push(text.slice(done, start), h("mark", {}, text.slice(Math.max(start, done), end)));
    done = end;
  }
  return [...parts, text.slice(done)];
}

/** What clicks and keys can do, by name. @type {Record<string, (arg: string) => unknown>} */
export const actions = {};

let toast = 0;

/** Say something in passing. @param {string} text */
export function tell(text) {
  clearTimeout(toast);
  fill(byId("toast"), text);
  toast = setTimeout(() => fill(byId("toast")), TOAST_MS);
}

/** @param {string} text */
export function copy(text) {
  navigator.clipboard.writeText(text).then(
    () => tell("Copied."),
    () => tell("The browser does not allow copying."),
  );
}

document.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target).closest("[data-act]");
  const elsewhere = event.ctrlKey || event.metaKey || event.shiftKey;
  if (!target || (elsewhere && target.hasAttribute("href"))) return;
  if (target.ariaDisabled === "true") return;
  if (target.hasAttribute("href")) event.preventDefault();
  actions[target.getAttribute("data-act") ?? ""]?.(target.getAttribute("data-arg") ?? "");
});

/** @param {Element} old @param {Element} fresh */
function isSame(old, fresh) {
  return old.tagName === fresh.tagName && identity(old) === identity(fresh);
}

/** A control never turns into another, or it would keep the focus and take the next Enter. @param {Element} element */
function identity(element) {
  const { key, act, arg } = /** @type {HTMLElement} */ (element).dataset;
  return key ?? `${act} ${arg}`;
}

/** The policy forbids a style attribute. @param {Element} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  if (name === "style") /** @type {HTMLElement} */ (element).style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Child[]} children @returns {Node[]} */
function nodesOf(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return nodesOf(child);
    return child ? [typeof child === "string" ? new Text(child) : child] : [];
  });
}
