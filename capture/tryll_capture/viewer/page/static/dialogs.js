// Asking the user for something. A dialog closes only once what it asked for has been done.

import { byId, fill, h, tell } from "viewer/dom.js";

const MAX_TEXT = 16_384;

/**
 * @param {object} dialog
 * @param {string} dialog.title
 * @param {string} dialog.verb on the button that confirms
 * @param {Child} dialog.body
 * @param {(values: Texts) => Promise<unknown>} dialog.submit is given each field's value by its id
 * @param {boolean} [dialog.dangerous]
 * @param {boolean} [dialog.staysOpen] to show what came of it, and be submitted again
 */
export function ask({ title, verb, body, submit, dangerous = false, staysOpen = false }) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const cancel = h(
    "button",
    { type: "button", autofocus: dangerous },
    staysOpen ? "Close" : "Cancel",
  );
  const confirm = h(dangerous ? "button.danger" : "button.primary", {}, verb);
  const problem = h("p.refusal", { role: "alert" });
  const footer = h("footer", {}, cancel, confirm);
  const form = h("form", {}, h("h2", { id: "question" }, title), body, problem, footer);
  const close = () => {
    if (!form.isConnected) return; // another dialog has taken its place
    dialog.close();
    fill(dialog);
  };
  cancel.onclick = dialog.oncancel = close;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (confirm.ariaDisabled === "true") return;
    confirm.ariaDisabled = "true";
    const fields = /** @type {NodeListOf<HTMLInputElement>} */ (
      form.querySelectorAll("input, select")
    );
    try {
      await submit(Object.fromEntries([...fields].map(({ id, value }) => [id, value])));
      fill(problem);
      if (!staysOpen) close();
    } catch (error) {
      const why = `Failed: ${/** @type {Error} */ (error).message}`;
      if (form.isConnected) fill(problem, why);
      else tell(why);
    }
    confirm.ariaDisabled = "false";
  };
  dialog.replaceChildren(form);
  dialog.showModal();
  form.querySelector("input")?.select();
}

/** @param {string} id @param {string} label @param {Record<string, string | boolean>} attributes */
export function input(id, label, attributes) {
  const usual = { id, maxlength: MAX_TEXT, autocomplete: "off" };
  return labelled(id, label, h("input", { ...usual, ...attributes }));
}

/** An option with no text is left out. @param {string} id @param {string} label @param {[string, string | false][]} options */
export function choice(id, label, options, chosen = options[0][0]) {
  const listed = options.map(
    ([value, text]) => text && h("option", { value, selected: value === chosen }, text),
  );
  return labelled(id, label, h("select", { id }, listed));
}

/** @param {string} id @param {string} label @param {Child} control */
function labelled(id, label, control) {
  return h("div.field", {}, h("label", { for: id }, label), control);
}
