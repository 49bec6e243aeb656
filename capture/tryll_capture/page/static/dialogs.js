// Asking the user: for a word, for leave to erase, and what to export.

import { byId, field, fill, h } from "viewer/dom.js";
import { plural } from "viewer/format.js";

/** @import { Viewer } from "viewer/viewer.js" */

const MAX_TEXT = 16_384;
/** @type {Texts} */
const FORMATS = {
  "agent-log": "Tryll's own log, with every event",
  html: "this viewer as one page, for a bug report",
  "turn-trace": "a line of JSON for each turn",
  "execution-trace": "each turn's steps, for an optimiser",
  readback: "each turn as a list of steps",
  "agent-actions": "a line of JSON for each action",
  reflection: "plain text, for a model to read",
};

/** The text that was given, or null. @param {string} title @param {string} verb @param {string} value */
export async function askForText(title, verb, value, required = true) {
  const attributes = { id: "answer", value, required, maxlength: MAX_TEXT, "aria-label": title };
  const asking = ask(title, verb, h("input", { ...attributes, autocomplete: "off" }));
  field("answer").select();
  return (await asking)?.answer ?? null;
}

/** @param {string} title @param {string} verb @param {string} consequence */
export async function confirmErasure(title, verb, consequence) {
  const asking = ask(title, verb, h("p", {}, consequence), true);
  byId("cancel").focus();
  return (await asking) !== null;
}

/** The query string for an export, or null. @param {Viewer} viewer */
export async function askForExport({ overview, selected, feed: { filter } }) {
  const agent = overview?.agents.find(({ key }) => key === filter.agent);
  const since = filter.since > 0 && new Date(filter.since).toISOString();
  const who =
    agent?.label ??
    (filter.agent && `${filter.agent.includes(":") ? "agent" : "connection"} ${filter.agent}`);
  const filtered = new URLSearchParams({
    ...(filter.agent && { [filter.agent.includes(":") ? "agent" : "epoch"]: filter.agent }),
    ...(since && { since }),
  });
  const when = since && `since ${new Date(filter.since).toLocaleString()}`;
  /** @type {[string, string | false][]} */
  const scopes = [
    [`${filtered}`, `${filtered}` && `Only ${[who, when].filter(Boolean).join(", ")}`],
    ["", `Everything (${plural(overview?.turns ?? 0, "turn")})`],
    ["last=20", "The newest 20 turns"],
    [`${new URLSearchParams({ turn: selected })}`, selected && `Turn ${selected}`],
  ];
  /** @type {[string, string][]} */
  const formats = (overview?.formats ?? []).map((name) => [
    name,
    [name, FORMATS[name]].filter(Boolean).join(": "),
  ]);
  const given = await ask("Export", "Download", [
    choice("format", "Format", formats),
    choice("scope", "Turns", scopes),
    choice("redaction", "Redaction", [
      ["", "None: it holds player input and prompts"],
      ["redact=true", "Secrets and e-mail addresses"],
      ["redact_text=true", "Secrets and all conversation text"],
    ]),
    choice("tokens", "Tokens", [
      ["", "Merged"],
      ["coalesce=false", "An event for each"],
    ]),
    Boolean(filter.text || filter.status || filter.finding || filter.until) &&
      h("p.advice", {}, "A search, a status and an end time do not narrow an export."),
  ]);
  return (
    given &&
    new URLSearchParams(`format=${given.format}&${given.scope}&${given.redaction}&${given.tokens}`)
  );
}

/** @param {string} id @param {string} label @param {[string, string | false][]} options */
function choice(id, label, options) {
  const listed = options.map(([value, text]) => text && h("option", { value }, text));
  return h("div.field", {}, h("label", { for: id }, label), h("select", { id }, listed));
}

/**
 * The value of each field by its id, or null if the user backs out.
 * @param {string} title @param {string} verb @param {Child} body
 * @returns {Promise<Texts | null>}
 */
function ask(title, verb, body, dangerous = false) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const cancel = h("button", { id: "cancel", type: "button" }, "Cancel");
  const confirm = h(dangerous ? "button.danger" : "button.primary", {}, verb);
  const form = h(
    "form",
    {},
    h("h2", { id: "question" }, title),
    body,
    h("footer", {}, cancel, confirm),
  );
  dialog.replaceChildren(form);
  dialog.showModal();
  return new Promise((resolve) => {
    /** @param {Texts | null} values */
    const finish = (values) => {
      resolve(values);
      dialog.close();
      fill(dialog);
    };
    cancel.onclick = dialog.oncancel = () => finish(null);
    form.onsubmit = (event) => {
      event.preventDefault();
      const fields = /** @type {NodeListOf<HTMLInputElement>} */ (
        form.querySelectorAll("input, select")
      );
      finish(Object.fromEntries([...fields].map(({ id, value }) => [id, value])));
    };
  });
}
